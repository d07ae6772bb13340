"""The switch that stops healing on a host without a reconfig: a file in the state directory."""

from __future__ import annotations

import json
from pathlib import Path

from htcondor_medic.clock import ClockReading
from htcondor_medic.files import make_directory, write_atomically
from htcondor_medic.text import safe

_NAME = "pause.json"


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


def why_paused(directory: Path, now: ClockReading) -> str | None:
    """None if healing may go on. A pause that cannot be read counts as a pause."""
    try:
        note = json.loads((directory / _NAME).read_bytes())
        start = ClockReading.from_json(note["from"])
        elapsed = now.elapsed(start)
        if note["seconds"] is not None and (now.wall - start.wall if elapsed is None else elapsed) >= note["seconds"]:
            return None
        return safe(f"{note['by']} said: {note['reason']}", 200)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return f"{directory / _NAME} cannot be read"
