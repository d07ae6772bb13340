"""The logs of this host's daemons. Each probe reads one log's new lines, and gives the history of all of them."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from htcondor_medic.attributes import cluster_of, number
from htcondor_medic.condor.deadline import Budget
from htcondor_medic.errors import MedicError
from htcondor_medic.logs import routine, tail
from htcondor_medic.logs.failures import (
    LONE_FAILURE,
    MAX_JOBS,
    MAX_SERIES,
    FailureSeries,
    subject_of_cluster,
    subject_of_series,
)
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.scanner import Scanner
from htcondor_medic.model import Role
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD

TOO_MANY = f"only {MAX_SERIES:,} hosts of one fault and {MAX_JOBS:,} failing jobs are followed at once"


def log_of(writer: str) -> str:
    """`Line.log` for a live log."""
    return f":{writer}"


def _read(writer: str, context: PassContext, _: Observations, *, may_be_missing: bool = False) -> LogHistory:
    """Reads a log's new lines, and expires what has stopped.

    A log that cannot be read still has a value, so that what the other logs show is reported.
    """
    history, now, gaps = context.memory.history, time.time(), len(context.gaps)
    with context.checking(f"the {writer}'s log"):
        _follow(writer, context, may_be_missing)
    history.notes.forget(log_of(writer), routine.AFTER_USERS_TEXT)
    if len(context.gaps) == gaps:  # a failure that was not looked for has not stopped
        if writer == "shadow":
            routine.decide_attempts(history, now, at_least=min(context.settings.period, 30))
            history.attempts.expire(now, context.elapsed or 0)
            history.evictions = [one for one in history.evictions if abs(now - (one.line.time or 0)) < LONE_FAILURE]
        history.failures.expire(log_of(writer), now, context.settings.period, _still_needed(context))
    if history.failures.overflowed_at is not None:
        context.mark_unchecked("some failures", TOO_MANY)
    return history


def _still_needed(context: PassContext) -> Callable[[FailureSeries], bool]:
    """Gives whether a series awaits a success, or has a job whose eviction may yet prove to be its next failure."""
    history, awaited = context.memory.history, context.awaiting_success
    evicted = {eviction.line.job for eviction in history.evictions}

    def is_needed(series: FailureSeries) -> bool:
        subjects = [subject_of_series(series.host or context.host, series.daemon)]
        record = history.attempts.hosts.get(series.host or "")
        if not (record and (record.good_start or 0) > (series.last or 0)):
            subjects += (subject_of_cluster(series.host, cluster_of(job)) for job in series.open_jobs)
        return any((series.fault, subject) in awaited for subject in subjects) or not evicted.isdisjoint(series.jobs)

    return is_needed


def _follow(writer: str, context: PassContext, may_be_missing: bool) -> None:
    config = context.config if writer == context.config.subsystem.lower() else context.config.of(writer)
    knob, positions = f"{writer.upper()}_LOG", context.memory.positions
    if config.evaluate("LOG_TO_SYSLOG") or config.get(knob).upper() == "SYSLOG":
        raise MedicError("it goes to syslog, which the hooks do not read; log to a file, or set MEDIC_DISABLE")
    if not (path := config.path(knob)):
        raise MedicError(f"{knob} is not set")
    if may_be_missing and not path.exists():
        return
    scanner = Scanner(context.messages, context.memory.history, "", writer, config.get("DEBUG_TIME_FORMAT").strip('"'))
    if writer in positions and context.elapsed is not None:
        scanner.window = (context.now.wall - context.elapsed - 60, time.time() + 1)
    budget = Budget(context.daemons.budget.up_to(max(3, context.settings.period / 6)))
    positions[writer], skipped = tail.follow(path, positions.get(writer), scanner, budget)
    if skipped:
        context.mark_unchecked(f"part of {path.name}", skipped)


def _read_shadows(context: PassContext, seen: Observations) -> LogHistory:
    return _read("shadow", context, seen, may_be_missing=not number(seen[SCHEDD].ad, "ShadowsStarted"))


def daemon_log(writer: str, *, may_be_missing: bool = False) -> Probe[LogHistory]:
    return Probe(f"the {writer}'s log", partial(_read, writer, may_be_missing=may_be_missing))


MASTER_LOG, STARTD_LOG, SCHEDD_LOG = daemon_log("master"), daemon_log("startd"), daemon_log("schedd")
SHADOW_LOG = Probe("the shadow's log", _read_shadows, needs=[SCHEDD])

OWN_LOGS: dict[Role, tuple[Probe[Any], ...]] = {
    Role.MASTER: (MASTER_LOG,),
    Role.WATCHER: (MASTER_LOG,),
    Role.STARTD: (MASTER_LOG, STARTD_LOG),
    Role.SCHEDD: (MASTER_LOG, SCHEDD_LOG),
}
"""For each role, the logs of its own daemon and of the master."""
