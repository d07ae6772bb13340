"""`switches.json` in the watcher's directory. The commands write it, and the watcher adds what the others have."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from htcondor_medic import files
from htcondor_medic.errors import MedicError
from htcondor_medic.overrides import Kind, Override, latest

FORMAT = 1
NAME = "switches.json"


def load(directory: Path) -> list[Override]:
    path = directory / NAME
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise MedicError(f"{path} is from a newer release; upgrade again, or move it away")
        return [override for override in map(Override.from_ad, data["switches"]) if override]
    except FileNotFoundError:
        return []
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise MedicError(f"{path} is damaged; repair it or move it away") from None


def add(directory: Path, overrides: Iterable[Override], now: float) -> list[Override]:
    """Gives all that are kept. The newest pause always stays, since a host may still have an older one."""
    files.make_directory(directory)
    with files.locked(directory / "switches.lock", wait=10):
        before = load(directory)
        kept = [one for one in latest([*before, *overrides]) if one.kind is Kind.PAUSE or not one.has_expired(now)]
        if set(kept) != set(before):
            text = json.dumps({"format": FORMAT, "switches": [one.to_ad() for one in kept]}, indent=1)
            files.write_atomically(directory / NAME, text + "\n", inherit_owner=True)
    return kept
