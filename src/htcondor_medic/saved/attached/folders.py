"""Lists the files at some paths, following links."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from htcondor_medic.model import Unchecked
from htcondor_medic.saved.attached.names import is_named_like_a_log, own_state

MAX_FILES = 200_000
"""Files and directories, under all the paths together."""
MAX_DEPTH = 100
STANDARD_INPUT = "-"


class File(NamedTuple):
    path: str
    size: int
    named: bool
    """It was asked for by name, and not merely found in a directory."""


def find(paths: Sequence[str]) -> tuple[list[File], list[Unchecked]]:
    """Each file once, however many names it has; and what could not be listed."""
    search = _Search()
    named = [file for path in paths if not _is_folder(path) for file in search.file(path, named=True)]
    inside = [file for path in paths if _is_folder(path) for file in search.folder(path)]
    ours = own_state(file.path for file in inside)
    return named + [file for file in inside if file.path not in ours], search.gaps


def _is_folder(path: str) -> bool:
    return path != STANDARD_INPUT and os.path.isdir(path)


class _Search:
    def __init__(self) -> None:
        self.gaps: list[Unchecked] = []
        self._seen: set[tuple[int, int]] = set()
        self._listed = 0

    def file(self, path: str, *, named: bool) -> Iterator[File]:
        try:
            status = None if path == STANDARD_INPUT else os.stat(path)
        except OSError as error:
            self.gaps.append(Unchecked(path, str(error.strerror)))
            return
        if status is None:
            yield File(path, 0, named)
        elif named or stat.S_ISREG(status.st_mode):
            yield from [File(path, status.st_size, named)] if self._is_new(status) else []
        elif is_named_like_a_log(path):
            self.gaps.append(Unchecked(path, "it is a pipe, a socket or a device; give its name to have it read"))

    def folder(self, top: str) -> Iterator[File]:
        waiting = [(top, 0)]
        while waiting:
            folder, depth = waiting.pop()
            if depth > MAX_DEPTH:
                self.gaps.append(Unchecked(top, f"it has directories that are over {MAX_DEPTH} levels deep"))
                continue
            try:
                names = sorted(os.listdir(folder)) if self._is_new(os.stat(folder)) else []
            except OSError as error:
                self.gaps.append(Unchecked(folder, str(error.strerror)))
                continue
            self._listed += len(names)
            if self._listed > MAX_FILES:
                self.gaps.append(Unchecked(top, f"it holds over {MAX_FILES:,} files; name the ones that matter"))
                return
            for path in (os.path.join(folder, name) for name in names):
                if os.path.isdir(path):
                    waiting.append((path, depth + 1))
                else:
                    yield from self.file(path, named=False)

    def _is_new(self, status: os.stat_result) -> bool:
        before = len(self._seen)
        self._seen.add((status.st_dev, status.st_ino))
        return len(self._seen) > before
