"""`notify.json`: which notifications have been delivered, and which are still due."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from htcondor_medic.errors import MedicError
from htcondor_medic.pool.changes import Announced

FORMAT = 1

Message = dict[str, Any]


class UncheckedSince(TypedDict):
    what: str
    since: float
    told: bool


class FailedDelivery(TypedDict):
    """Of the last delivery."""

    at: float
    error: str
    hangs: int
    """How many times in a row the program has not ended."""
    program: list[str]


@dataclass
class Memory:
    announced: dict[str, Announced] = field(default_factory=dict)
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each announced finding as it was last seen, for the message that says it has cleared."""
    unchecked: dict[str, UncheckedSince] = field(default_factory=dict)
    undelivered: dict[str, Message] = field(default_factory=dict)
    """For each announced finding whose delivery has failed: its message, in case it ends before the next try."""
    failure: FailedDelivery | None = None


def decode(content: bytes, path: Path) -> Memory:
    """Reads the memory from a file's content. Raises `ValueError` if it is damaged."""
    try:
        data, memory = json.loads(content), Memory()
        if data["version"] > FORMAT:
            raise MedicError(
                f"{path} is from a newer version of htcondor-medic: upgrade, or name another --notify-memory"
            )
        for entry in data["announced"]:
            finding = entry["finding"]
            name, blame = finding["id"], finding["blame"]
            words = name, finding["fault"], finding["cause"], blame["kind"], blame["name"]
            if not all(isinstance(word, str) for word in words):
                raise TypeError(name)
            marks = frozenset((reporter, fault, host, schedd) for reporter, fault, host, schedd in entry["marks"])
            memory.announced[name] = Announced(marks, float(entry["seen_at"]), bool(entry["out_of_sight"]))
            memory.findings[name] = finding
            if message := entry.get("undelivered"):
                memory.undelivered[name] = {**message, "subject": str(message["subject"])}
        for name, gap in data.get("unchecked", {}).items():
            memory.unchecked[name] = UncheckedSince(
                what=str(gap["what"]), since=float(gap["since"]), told=bool(gap["told"])
            )
        if last := data.get("failure"):
            memory.failure = FailedDelivery(
                at=float(last["at"]), error=str(last["error"]), hangs=int(last["hangs"]), program=last["program"]
            )
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(error) from None
    return memory


def encode(memory: Memory) -> str:
    entries = [
        {
            "marks": sorted(entry.marks, key=str),
            "seen_at": entry.seen_at,
            "out_of_sight": entry.not_shown,
            "finding": memory.findings[name],
            "undelivered": memory.undelivered.get(name),
        }
        for name, entry in memory.announced.items()
    ]
    data = {"version": FORMAT, "announced": entries, "unchecked": memory.unchecked, "failure": memory.failure}
    return json.dumps(data) + "\n"
