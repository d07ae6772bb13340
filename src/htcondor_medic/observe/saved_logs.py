"""Saved logs, as a probe."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import TOO_MANY
from htcondor_medic.observe.probe import Observations, Probe

if TYPE_CHECKING:
    from htcondor_medic.saved.attached.folders import File
    from htcondor_medic.saved.read import Contents


class SavedInput(NamedTuple):
    logs: Sequence[File] = ()
    advance: Callable[[int], None] = lambda _: None
    """Is told of each stretch of bytes that has been read."""


def _read(context: PassContext, seen: Observations) -> Contents:
    from htcondor_medic.conditions.job_ad import ATTRIBUTES  # the startd's hook needs neither of these
    from htcondor_medic.saved import read as saved

    contents = saved.read(context.messages, {*ATTRIBUTES, "ServerTime"}, *seen[SAVED_INPUT])
    for gap in contents.unread:
        context.mark_unchecked(gap.what, gap.why)
    if contents.history.failures.overflowed_at is not None:
        context.mark_unchecked("some failures", TOO_MANY)
    return contents


def _history(context: PassContext, seen: Observations) -> LogHistory:
    return seen[SAVED_CONTENTS].history


SAVED_INPUT = Probe("the input", lambda *_: SavedInput())
SAVED_CONTENTS = Probe("the input", _read, needs=[SAVED_INPUT])
SAVED_LOGS = Probe("the input", _history, needs=[SAVED_CONTENTS])
