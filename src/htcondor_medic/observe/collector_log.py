"""The CollectorLog. A large pool's may rotate several times between passes, so only what repeats is looked for."""

from __future__ import annotations

import contextlib

from htcondor_medic.condor.deadline import Budget
from htcondor_medic.logs import tail
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.message import Messages
from htcondor_medic.logs.scanner import MessageIndex, Scanner
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import log_of
from htcondor_medic.observe.probe import Observations, Probe

_WRITER = "collector"
_SECONDS = 1


def collector_log(messages: Messages) -> Probe[LogHistory]:
    """A probe for these messages. A failure is kept until a host's next two updates are due."""

    def read(context: PassContext, _: Observations) -> LogHistory:
        config, memory, now = context.config.of(_WRITER), context.memory, context.now.wall
        time_format = config.get("DEBUG_TIME_FORMAT").strip('"')
        scanner = Scanner(MessageIndex([messages]), memory.history, "", _WRITER, time_format)
        if path := config.path("COLLECTOR_LOG"):
            with contextlib.suppress(FileNotFoundError):  # it goes to syslog, or is being rotated
                reached = tail.follow(path, memory.positions.get(_WRITER), scanner, Budget(_SECONDS))
                memory.positions[_WRITER] = reached[0]
        oldest = now - 2.5 * context.update_interval
        memory.history.failures.expire(
            log_of(_WRITER), now, context.settings.period, lambda one: (one.last or 0) > oldest
        )
        return memory.history

    return Probe("the collector's log", read)
