"""What a hook keeps between passes, in a folder of its own.

`state.jsonl` has two lines: a header with the format's number and a checksum, then the memory.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from htcondor_medic.condor.config import Config
from htcondor_medic.diagnose.tracker import Moment, Watch
from htcondor_medic.errors import MedicError
from htcondor_medic.files import give_to_folder_owner, write_atomically
from htcondor_medic.logs.history import Ledger
from htcondor_medic.logs.tail import Position
from htcondor_medic.settings import state_folder

FORMAT = 1


class Damaged(MedicError):
    """The state file is not as it was written."""


class Busy(MedicError):
    """Another pass has the folder."""


@dataclass
class Memory:
    moment: Moment | None = None
    watches: dict[str, Watch] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=lambda: Ledger(live=True))
    positions: dict[str, Position] = field(default_factory=dict)
    open_findings: dict[str, str] = field(default_factory=dict)
    """The fault of each finding that the journal has as open, by id."""
    rehearsed: list[str] = field(default_factory=list)
    """The findings whose dry run is in the journal."""
    addresses: dict[str, str] = field(default_factory=dict)
    """Each idle claim's schedd."""
    vouched: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    vacate_times: dict[str, float] = field(default_factory=dict)
    ghosts: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)


def encode(memory: Memory) -> str:
    data = {**vars(memory), "moment": memory.moment and vars(memory.moment), "ledger": memory.ledger.to_json()}
    body = json.dumps(data, separators=(",", ":"))
    return json.dumps({"format": FORMAT, "crc32": zlib.crc32(body.encode())}) + f"\n{body}\n"


def decode(content: bytes) -> Memory:
    header, _, body = content.rstrip(b"\n").partition(b"\n")
    try:
        head = json.loads(header)
        if head["format"] > FORMAT:
            raise MedicError(f"it is in format {head['format']}, from a newer release; upgrade again, or move it away")
        if head["crc32"] != zlib.crc32(body):
            raise ValueError
        data: dict[str, Any] = json.loads(body)
        data["moment"] = data["moment"] and Moment(**data["moment"])
        data["watches"] = {key: Watch(*row) for key, row in data["watches"].items()}
        data["positions"] = {key: Position(*row) for key, row in data["positions"].items()}
        data["ledger"] = Ledger.from_json(data["ledger"])
        return Memory(**{known.name: data[known.name] for known in fields(Memory) if known.name in data})
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Damaged("it is damaged") from None


class Store:
    """One hook's folder."""

    def __init__(self, config: Config, role: str) -> None:
        local = config.local_name.lower()
        self.folder = state_folder(config) / (f"{role}.{local}" if local else role)
        self.state = self.folder / "state.jsonl"
        self.verdict = self.folder / "verdict.json"

    @contextlib.contextmanager
    def locked(self, wait: float) -> Iterator[None]:
        """Keeps every other pass, and healing by hand, out. The lock dies with this process."""
        make_folder(self.folder)
        with open(os.open(self.folder / "lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "w") as lock:
            give_to_folder_owner(lock.fileno(), self.folder)
            end = time.monotonic() + wait
            while True:
                try:
                    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except (BlockingIOError, PermissionError):
                    if time.monotonic() >= end:
                        raise Busy("another pass is still at work; try again") from None
                    time.sleep(0.1)
            for draft in self.folder.glob(".*.tmp"):  # left by a pass that was killed
                draft.unlink()
            yield

    def load(self) -> Memory:
        try:
            return decode(self.state.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return Memory()

    def set_aside(self) -> None:
        self.state.replace(self.state.with_suffix(".damaged"))

    def save(self, memory: Memory) -> None:
        write_atomically(self.state, encode(memory), inherit_owner=True)


def make_folder(folder: Path) -> None:
    """Makes a folder that anyone may read, owned as its parent is."""
    if not folder.is_dir():
        make_folder(folder.parent)
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            os.fchmod(descriptor, 0o755)
            give_to_folder_owner(descriptor, folder.parent)
        finally:
            os.close(descriptor)
