"""Reads what a live log has gained since the last pass, over rotation and truncation."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import zlib
from pathlib import Path
from typing import BinaryIO, NamedTuple

from htcondor_medic.condor.deadline import Budget
from htcondor_medic.errors import MedicError
from htcondor_medic.logs import timestamps
from htcondor_medic.logs.scanner import Scanner

MAX_GAIN = 24 << 20
"""Of a log that has gained more than this, only the newest part is read."""
BACKLOG = 1 << 20
"""How far back the first pass reads."""
_BLOCK = 1 << 19
_HEAD = 256
_UNSTAMPED = 1 << 16


class Position(NamedTuple):
    """Where a pass stopped. The file is known by its inode and its first bytes, since inodes are used again."""

    inode: int
    head: int
    offset: int
    line: int | None
    modified: float


def follow(path: Path, position: Position | None, scanner: Scanner, budget: Budget) -> tuple[Position, str]:
    """Scans the new lines. Gives the new position, and what was skipped, in words."""
    with contextlib.ExitStack() as files:
        current = files.enter_context(_open(path))
        stretches: list[tuple[Path, BinaryIO, int, int | None]] = [(path, current, 0, 1)]
        lost = False
        if position and _is_same(current, position):
            stretches = [(path, current, position.offset, position.line)]
        elif position:
            rotated = _rotated(path, position, files)
            resumed = [(old, file, position.offset, position.line) for old, file in rotated if _is_same(file, position)]
            newer = [
                (old, file, 0, 1)
                for old, file in rotated
                if not _is_same(file, position) and os.fstat(file.fileno()).st_mtime > position.modified
            ]
            stretches, lost = [*resumed[-1:], *newer, *stretches], bool(newer and not resumed)

        sizes = [os.fstat(file.fileno()).st_size for _, file, _, _ in stretches]
        gained = sum(size - offset for size, (_, _, offset, _) in zip(sizes, stretches))
        skipped = excess = max(0, gained - (MAX_GAIN if position else BACKLOG))
        for size, (name, file, offset, line) in zip(sizes, stretches):
            leap = min(excess, size - offset)
            excess -= leap
            file.seek(offset + leap)
            if leap:
                file.readline(_BLOCK)
                line = None
            offset, line = _scan(file, size, name.name, line, scanner, budget)
            if offset < size and not budget.left:
                skipped, offset, line = skipped + size - offset, size, None
        status = os.fstat(current.fileno())
        reached = Position(status.st_ino, _head(current, offset), offset, line, status.st_mtime)
        if gained and not _has_timestamps(current, offset, scanner.time_format):
            return reached, "its lines start with no time that can be read; check DEBUG_TIME_FORMAT"
    if lost:
        return reached, "it was rotated and deleted before it could be read; raise its MAX_*_LOG"
    if skipped and position:
        return reached, f"skipped {skipped / 1e6:.1f} MB of the {gained / 1e6:.1f} MB that it gained"
    return reached, ""


def _scan(
    file: BinaryIO, size: int, source: str, line: int | None, scanner: Scanner, budget: Budget
) -> tuple[int, int | None]:
    """Reads a file's new lines. Stops before a last line that is still being written."""
    offset = file.tell()
    while offset < size and budget.left:
        data = file.read(min(_BLOCK, size - offset))
        whole = data.rfind(b"\n") + 1 or (len(data) if len(data) == _BLOCK else 0)
        if not whole:
            break
        lines = scanner.scan(data[:whole].decode(errors="replace"), source, line)
        line = None if line is None else line + lines
        offset = file.seek(offset + whole)
    return offset, line


def _has_timestamps(file: BinaryIO, end: int, time_format: str) -> bool:
    """Whether the lines before `end` could be read. A stack dump or an ad has no timestamps, but is not this long."""
    start = max(0, end - _UNSTAMPED)
    lines = os.pread(file.fileno(), end - start, start).decode(errors="replace").splitlines()
    return not lines or any(timestamps.read(line, time_format) for line in reversed(lines))


def _open(path: Path) -> BinaryIO:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise MedicError(f"{path} is not a file")
    return open(descriptor, "rb")


def _head(file: BinaryIO, offset: int) -> int:
    return zlib.crc32(os.pread(file.fileno(), min(_HEAD, offset), 0))


def _is_same(file: BinaryIO, position: Position) -> bool:
    status = os.fstat(file.fileno())
    if status.st_size < position.offset or _head(file, position.offset) != position.head:
        return False
    return status.st_ino == position.inode or position.offset >= _HEAD  # a copy, as logrotate makes


def _rotated(path: Path, position: Position, files: contextlib.ExitStack) -> list[tuple[Path, BinaryIO]]:
    """The log's older files that were written to since the last pass, oldest first, and opened."""
    dated, opened = [], []
    for name in os.listdir(path.parent):
        if name.startswith(path.name) and re.fullmatch(r"\.old|[.-]\d[\dT]*", name[len(path.name) :]):
            with contextlib.suppress(FileNotFoundError):  # the daemon deletes the oldest as it rotates
                dated.append(((path.parent / name).stat().st_mtime, name))
    for _, name in sorted(entry for entry in dated if entry[0] >= position.modified)[-10:]:
        with contextlib.suppress(FileNotFoundError):
            opened.append((path.parent / name, files.enter_context(_open(path.parent / name))))
    return opened
