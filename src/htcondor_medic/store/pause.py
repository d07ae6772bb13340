"""The switch that stops healing on a host without a reconfig: a file in the state folder."""

from __future__ import annotations

import json
from pathlib import Path

from htcondor_medic.diagnose.tracker import Moment
from htcondor_medic.files import write_atomically
from htcondor_medic.store.state import make_folder
from htcondor_medic.text import safe

_NAME = "pause.json"


def pause(folder: Path, reason: str, who: str, seconds: float | None, now: Moment) -> None:
    make_folder(folder)
    note = {"format": 1, "reason": reason, "by": who, "seconds": seconds, "from": vars(now)}
    write_atomically(folder / _NAME, json.dumps(note) + "\n", inherit_owner=True)


def resume(folder: Path) -> bool:
    """Says whether there was a pause to end."""
    try:
        (folder / _NAME).unlink()
    except FileNotFoundError:
        return False
    return True


def why_paused(folder: Path, now: Moment) -> str | None:
    """None if healing may go on. A pause that cannot be read counts as a pause."""
    try:
        note = json.loads((folder / _NAME).read_bytes())
        start = Moment(**note["from"])
        elapsed = now.elapsed(start)
        if note["seconds"] is not None and (now.wall - start.wall if elapsed is None else elapsed) >= note["seconds"]:
            return None
        return safe(f"{note['by']} said: {note['reason']}", 200)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return f"{folder / _NAME} cannot be read"
