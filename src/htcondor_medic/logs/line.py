"""A line of a log, as the handlers get it."""

from __future__ import annotations

from typing import NamedTuple


class Line(NamedTuple):
    """One entry of a log, with its continuation lines joined."""

    text: str
    log: str
    """The same for all the files of one log, over rotation."""
    source: str
    number: int | None
    time: float | None
    dated: bool
    """Whether `time` has a real year."""
    job: str | None
    writer: str | None
    """The daemon that wrote it, in lower case, or "job" for a job's event log. None if that is not known."""
