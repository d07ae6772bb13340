"""The overrides that stop healing on a host without a reconfig: its own, and its copy of the pool's."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.clock import ClockReading
from htcondor_medic.files import make_directory, write_atomically
from htcondor_medic.text import safe

_NAME, _POOL_NAME = "pause.json", "pool-pause.json"
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, RecursionError)


class PoolPause(NamedTuple):
    """The fields are stored under these names."""

    at: float
    by: str
    reason: str
    until: int | None
    lifted: bool


def pause(directory: Path, reason: str, who: str, seconds: float | None, now: ClockReading) -> None:
    make_directory(directory)
    note = {"format": 1, "reason": reason, "by": who, "seconds": seconds, "from": now.to_json()}
    write_atomically(directory / _NAME, json.dumps(note) + "\n", inherit_owner=True)


def resume(directory: Path) -> bool:
    """Says whether there was a pause to end."""
    try:
        (directory / _NAME).unlink()
    except FileNotFoundError:
        return False
    return True


def keep_pool_pause(directory: Path, seen: PoolPause) -> None:
    """Stores the pool-wide pause, unless it is older than the stored one."""
    with contextlib.suppress(*_UNREADABLE):
        if _pool_pause(directory).at >= seen.at:
            return
    make_directory(directory)
    write_atomically(
        directory / _POOL_NAME, json.dumps({"format": 1, "pause": seen._asdict()}) + "\n", inherit_owner=True
    )


def why_paused(directory: Path, now: ClockReading) -> str | None:
    """Why healing is paused. None if healing may go on. A pause that cannot be read counts as a pause."""
    return _why_paused_here(directory, now) or _why_pool_is_paused(directory, now.wall)


def _pool_pause(directory: Path) -> PoolPause:
    return PoolPause(**json.loads((directory / _POOL_NAME).read_bytes())["pause"])


def _why_pool_is_paused(directory: Path, now: float) -> str | None:
    try:
        kept = _pool_pause(directory)
        is_over = kept.lifted or (kept.until is not None and now >= kept.until)
        return None if is_over else safe(f"for the whole pool, {kept.by} said: {kept.reason}", 200)
    except FileNotFoundError:
        return None
    except _UNREADABLE:
        return f"{directory / _POOL_NAME} cannot be read"


def _why_paused_here(directory: Path, now: ClockReading) -> str | None:
    try:
        note = json.loads((directory / _NAME).read_bytes())
        start = ClockReading.from_json(note["from"])
        elapsed = now.elapsed(start)
        if note["seconds"] is not None and (now.wall - start.wall if elapsed is None else elapsed) >= note["seconds"]:
            return None
        return safe(f"{note['by']} said: {note['reason']}", 200)
    except FileNotFoundError:
        return None
    except _UNREADABLE:
        return f"{directory / _NAME} cannot be read"
