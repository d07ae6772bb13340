"""How a job must end, and whether it did, by its event log and its ad in the history."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

REMOVED, COMPLETED = 3, 4
_ROUTINE = ("006", "040")
"""Updates of the image size, and file transfers."""


@dataclass(frozen=True)
class Ending:
    status: int
    events: str
    """A regular expression for the codes in its event log, joined by spaces."""
    exit_code: int | None = None
    leaves: Path | None = None
    """A file that it must have written."""


# The codes: 000 submitted, 001 started, 004 evicted, 005 terminated, 009 removed, 012 held, 013 released.
RUNS_ONCE = Ending(COMPLETED, "000 001 005", exit_code=0)
SUCCEEDS = Ending(COMPLETED, "000 (?!.*012).*005", exit_code=0)
FAILS = Ending(COMPLETED, "000 (?!.*012).*005", exit_code=1)
NEVER_RUNS = Ending(REMOVED, "000( 012 013)* 009")
REMOVED_WHILE_RUNNING = Ending(REMOVED, "000 001 004 009")
REMOVED_WHILE_HELD = Ending(REMOVED, "000 .*012 009")


@dataclass(frozen=True)
class Submitted:
    event: str
    ap: object
    job: str
    log: Path
    must: Ending


def events_of(log, job):
    text = log.read_text(errors="replace") if log.exists() else ""
    cluster, proc = map(int, job.split("."))
    return [code for code in re.findall(rf"(?m)^(\d{{3}}) \({cluster:03}\.{proc:03}\.", text) if code not in _ROUTINE]


def differences(submitted, ad):
    """How the job's end differs from the one that it must have. `ad` is from the history, or None."""
    must, events = submitted.must, " ".join(events_of(submitted.log, submitted.job))
    if not re.fullmatch(must.events, events):
        yield f"its events are {events}, not {must.events}"
    if must.leaves and not must.leaves.exists():
        yield f"it did not write {must.leaves.name}"
    if ad is None:
        yield "it has not left the queue"
        return
    if ad["JobStatus"] != must.status:
        yield f"its JobStatus is {ad['JobStatus']}, not {must.status}"
    if must.exit_code is not None and ad.get("ExitCode") != must.exit_code:
        yield f"its ExitCode is {ad.get('ExitCode')}, not {must.exit_code}"
    if ad.get("MedicLastAction"):
        yield f"healing acted on it: {ad['MedicLastAction']}"
