"""The record of findings and actions: JSON lines, each on disk before the call that writes it returns.

Actions have files of their own, so that a flood of findings cannot push out what the limits are counted from.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any, TypedDict, cast

from htcondor_medic.clock import ClockReading
from htcondor_medic.files import give_to_directory_owner

FORMAT = 1
MAX_FILE = 1 << 19
GENERATIONS = 4


class _EveryEntry(TypedDict):
    format: int
    time: float
    uptime: float
    boot: str
    event: str
    id: str
    """The finding's, or for an intent and its outcome the action's."""
    fault: str
    text: str


class Details(TypedDict, total=False):
    """The keys that only some entries have."""

    details: dict[str, Any]
    finding: str
    cause: str
    host: str | None
    reason: str
    evidence: list[dict[str, Any]]
    slots: list[str]
    jobs: list[str]
    subjects: list[str]
    by_hand: bool
    worked: bool
    claim: str
    release: str
    shadows: list[int]
    startds: list[str]
    schedd: str | None


class Entry(_EveryEntry, Details):
    pass


_ACTIONS = ("intent", "outcome")
_FIELDS: dict[str, type | tuple[type, ...]] = {
    "time": (int, float),
    "uptime": (int, float),
    "boot": str,
    "event": str,
    "id": str,
    "fault": str,
    "text": str,
}


class Journal:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.newer = False
        """It has entries in a format that this release does not know."""
        self.damaged = 0
        """Lines that are not entries, such as the one that a crash cut short."""

    def write(
        self, now: ClockReading, event: str, name: str, fault: str, text: str, more: Details | None = None
    ) -> Entry:
        entry = {"format": FORMAT, "time": round(now.wall, 3), "uptime": now.uptime, "boot": now.boot}
        entry.update({"event": event, "id": name, "fault": fault, "text": text, **(more or {})})
        files = self._files("actions" if event in _ACTIONS else "findings")
        self._rotate(files, keep_last_hour=event in _ACTIONS)
        descriptor = os.open(files[-1], os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        try:
            size = os.fstat(descriptor).st_size
            if not size:
                os.fchmod(descriptor, 0o644)
                give_to_directory_owner(descriptor, self._directory)
            torn = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
            data = b"\n" * torn + json.dumps(entry).encode() + b"\n"
            while data:
                data = data[os.write(descriptor, data) :]
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        if not size:
            self._sync_directory()
        return cast(Entry, entry)

    def actions(self) -> list[Entry]:
        """Intents and outcomes, in the order of writing."""
        return self._read("actions")

    def everything(self) -> list[Entry]:
        return sorted([*self._read("findings"), *self._read("actions")], key=lambda entry: entry["time"])

    def _read(self, kind: str) -> list[Entry]:
        entries = []
        for path in self._files(kind):
            try:
                lines = path.read_bytes().splitlines()
            except (FileNotFoundError, NotADirectoryError):
                continue
            for line in filter(None, lines):
                entry = _parse(line)
                if isinstance(entry.get("format"), int) and entry["format"] > FORMAT:
                    self.newer = True
                elif all(isinstance(entry.get(name), kinds) for name, kinds in _FIELDS.items()):
                    entries.append(cast(Entry, entry))
                else:
                    self.damaged += 1
        return entries

    def _files(self, kind: str) -> list[Path]:
        """The files of one kind, oldest first."""
        return [self._directory / f"{kind}{f'.{age}' if age else ''}.jsonl" for age in reversed(range(GENERATIONS))]

    def _rotate(self, files: list[Path], keep_last_hour: bool) -> None:
        if not files[-1].exists() or files[-1].stat().st_size < MAX_FILE:
            return
        if keep_last_hour and files[0].exists() and 0 <= time.time() - files[0].stat().st_mtime < 3600:
            return  # the hourly limit bounds what can be added meanwhile
        for older, newer in zip(files, files[1:]):
            with contextlib.suppress(FileNotFoundError):
                newer.replace(older)

    def _sync_directory(self) -> None:
        descriptor = os.open(self._directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def age(entry: Entry, now: ClockReading) -> float:
    """Seconds since an entry was written: by uptime, or after a reboot by the clock."""
    if entry["boot"] == now.boot:
        return float(max(0, now.uptime - entry["uptime"]))
    return float(max(now.uptime, now.wall - entry["time"]))


def _parse(line: bytes) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}
