"""Saved logs, as a probe."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import TOO_MANY
from htcondor_medic.observe.probe import Observations, Probe

if TYPE_CHECKING:
    from htcondor_medic.logs.attached.folders import File


class SavedInput(NamedTuple):
    logs: Sequence[File] = ()
    advance: Callable[[int], None] = lambda _: None
    """Is told of each stretch of bytes that has been read."""


def _read(context: PassContext, seen: Observations) -> LogHistory:
    from htcondor_medic.logs import saved  # the hooks do not need it

    history, unread = saved.read(context.messages, *seen[SAVED_INPUT])
    for gap in unread:
        context.mark_unchecked(gap.what, gap.why)
    if history.failures.overflowed_at is not None:
        context.mark_unchecked("some failures", TOO_MANY)
    return history


SAVED_INPUT = Probe("the input", lambda *_: SavedInput())
SAVED_LOGS = Probe("the input", _read, needs=[SAVED_INPUT])
