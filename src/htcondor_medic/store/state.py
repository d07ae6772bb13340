"""What a hook keeps between passes.

`state.jsonl` has two lines: a header with the format's number and a checksum, then the state. The names in the file
are written out here and in `log_history`, so that renaming something in the code does not change the format.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from htcondor_medic.clock import ClockReading
from htcondor_medic.detect.tracker import SymptomAge
from htcondor_medic.errors import MedicError
from htcondor_medic.files import write_atomically
from htcondor_medic.logs.tail import Position
from htcondor_medic.observe.context import ProbeMemory
from htcondor_medic.store import log_history
from htcondor_medic.store.layout import Layout
from htcondor_medic.store.unsaved import Unsaved

FORMAT = 2

_AGE = Layout(
    SymptomAge, "fault subject cause since age observed_for confirmed_for unknown", timeout="htcondor_timeout"
)
_POSITION = Layout(Position, "inode head offset line modified")


class Damaged(MedicError):
    """The state file is not as it was written."""


@dataclass
class State:
    clock: ClockReading | None = None
    """Of the last pass."""
    ages: dict[str, SymptomAge] = field(default_factory=dict)
    memory: ProbeMemory = field(default_factory=ProbeMemory)
    open_findings: dict[str, str] = field(default_factory=dict)
    """The fault of each finding that the journal has as open, by id."""
    dry_runs: list[str] = field(default_factory=list)
    """The keys of the findings whose dry run is in the journal."""


def load(path: Path, unsaved: Unsaved | None = None) -> State:
    try:
        return decode((unsaved or Unsaved()).read(path))
    except (FileNotFoundError, NotADirectoryError):
        return State()


def save(path: Path, state: State) -> None:
    write_atomically(path, encode(state), inherit_owner=True)


def encode(state: State) -> str:
    data = {
        "clock": state.clock and state.clock.to_json(),
        "ages": {key: _AGE.write(age) for key, age in state.ages.items()},
        "history": log_history.write(state.memory.history),
        "positions": {log: _POSITION.write(position) for log, position in state.memory.positions.items()},
        "probes": state.memory.by_probe,
        "open_findings": state.open_findings,
        "dry_runs": state.dry_runs,
    }
    body = json.dumps(data, separators=(",", ":"))
    return json.dumps({"format": FORMAT, "crc32": zlib.crc32(body.encode())}) + f"\n{body}\n"


def decode(content: bytes) -> State:
    header, _, body = content.rstrip(b"\n").partition(b"\n")
    try:
        head = json.loads(header)
        if head["format"] > FORMAT:
            raise MedicError(f"it is in format {head['format']}, from a newer release; upgrade again, or move it away")
        if head["crc32"] != zlib.crc32(body):
            raise ValueError
        data: dict[str, Any] = json.loads(body)
        if head["format"] == 1:
            from htcondor_medic.store.format_1 import migrate

            data = migrate(data)
        positions = {log: _POSITION.read(stored) for log, stored in data["positions"].items()}
        return State(
            data["clock"] and ClockReading.from_json(data["clock"]),
            {key: _AGE.read(stored) for key, stored in data["ages"].items()},
            ProbeMemory(log_history.read(data["history"]), positions, data["probes"]),
            data["open_findings"],
            data["dry_runs"],
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Damaged("it is damaged") from None
