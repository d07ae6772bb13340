"""Reads saved logs into a history: files, folders, rotated and compressed files, and standard input."""

from __future__ import annotations

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from htcondor_medic.errors import MedicError, describe
from htcondor_medic.logs import routine, timestamps
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.paste import excerpts
from htcondor_medic.logs.scanner import MAX_LINE, MessageIndex, Scanner
from htcondor_medic.model import Unchecked

BLOCK = 1 << 19
"""How much is read at a time."""
MAX_EXPANSION = 200
FREE_EXPANSION = 64 << 20
"""A compressed file may grow to this size, or to `MAX_EXPANSION` times its own."""

_ROTATED = re.compile(r"(?:\.(?:old|(?P<age>\d{1,3})|\d{8}T\d{6})|-\d{8})?(?P<packing>(?:\.(?:gz|bz2|xz|txt)){0,2})$")
_ENTRY_STARTS = (
    re.compile(r"\n(?=<c>|\{)"),
    re.compile(rf"\n(?=[\t >#]{{0,20}}(?:\d{{3}} \(\d|{timestamps.STAMP}))"),
)
_OPENERS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, MedicError)
_TOO_LONG = f"it has a line of over {BLOCK >> 10} KiB, of which only the first {MAX_LINE:,} characters were read"


@dataclass(frozen=True)
class SavedLog:
    path: str
    size: int
    named: bool
    """It was asked for by name, and not merely found in a folder."""


def find(paths: Sequence[str]) -> tuple[list[SavedLog], list[Unchecked]]:
    """The files to read, each once, with a log's older files before its newer."""
    found: dict[str, SavedLog] = {}
    gaps = []

    def unreadable(error: OSError) -> None:
        gaps.append(Unchecked(str(error.filename), str(error.strerror)))

    for path in paths:
        folders = os.walk(path, onerror=unreadable) if path != "-" and os.path.isdir(path) else None
        inside = (os.path.join(folder, name) for folder, _, names in folders or () for name in names)
        for file in filter(os.path.isfile, inside) if folders else [path]:
            try:
                size = 0 if file == "-" else os.path.getsize(file)
                found.setdefault(os.path.realpath(file), SavedLog(file, size, named=not folders))
            except OSError as error:
                unreadable(error)
    return sorted(found.values(), key=_order), gaps


def read(
    index: MessageIndex, logs: Sequence[SavedLog], advance: Callable[[int], None]
) -> tuple[LogHistory, list[Unchecked]]:
    """The history, and what could not be read. `advance` is told of each stretch of bytes that is done."""
    _keep_freed_memory()
    history, gaps, any_log = LogHistory(live=False), [], False
    scanners: dict[str, Scanner] = {}
    for log in logs:
        origin = _ROTATED.sub("", log.path)
        scanner = scanners.setdefault(
            origin, Scanner(index, history, origin, excerpts.writer_by_name(os.path.basename(origin)))
        )
        source, number, recognised = "(standard input)" if log.path == "-" else log.path, 1, False
        try:
            for block, whole in _blocks(log, advance):
                is_a_log, number = excerpts.read(scanner, block, source, number)
                recognised |= is_a_log
                if not recognised:
                    break
                if not whole and (gap := Unchecked(source, _TOO_LONG)) not in gaps:
                    gaps.append(gap)
            if not recognised and (log.named or (log.size and excerpts.writer_by_name(os.path.basename(origin)))):
                gaps.append(Unchecked(source, "there is no HTCondor log in it"))
        except EOFError:
            gaps.append(Unchecked(source, "the compressed file ends early"))
        except _UNREADABLE as error:
            gaps.append(Unchecked(source, describe(error).replace(f"{source}: ", "")))
        any_log |= recognised
    if not any_log and not gaps:
        gaps.append(Unchecked("the input", "there is no HTCondor log in it"))
    ends = [scanner.last.time for scanner in scanners.values() if scanner.last.time is not None]
    routine.decide_attempts(history, min(ends, default=0), at_least=600)
    return history, gaps


def _keep_freed_memory() -> None:
    """glibc would give each block's memory back and fault it in again, unless it has seen a larger chunk freed."""
    bytes(16 * BLOCK)


def _order(log: SavedLog) -> tuple[str, bool, float, int, str]:
    """A log's rotated files go by their first dates, or by name where they give no year. The current one is last."""
    suffix = _ROTATED.search(log.path)
    assert suffix  # it matches the empty end of any name
    current, first = suffix[0] == suffix["packing"], 0.0
    with contextlib.suppress(*_UNREADABLE):
        if (
            log.size
            and not current
            and (match := re.search(timestamps.STAMP, next(_blocks(log, lambda _: None, 4096))[0]))
        ):
            time, dated, _ = timestamps.stamp_of(match)
            first = time if time and dated else 0
    return log.path[: suffix.start()], current, first, -int(suffix["age"] or 0), log.path


def _blocks(log: SavedLog, advance: Callable[[int], None], size: int = BLOCK) -> Iterator[tuple[str, bool]]:
    """The text in stretches of whole entries, and whether nothing was left out of each.

    What came before a file breaks off is given before the error.
    """
    if log.path == "-" and sys.stdin is None:
        raise MedicError("it is closed")
    with open(sys.stdin.fileno() if log.path == "-" else log.path, "rb", buffering=0, closefd=log.path != "-") as file:
        meter = _Meter(file, advance)
        stream: Any = io.BufferedReader(meter, 1 << 16)
        opener = next((opener for magic, opener in _OPENERS.items() if stream.peek(6).startswith(magic)), None)
        stream = opener(stream) if opener else stream
        decoder = codecs.getincrementaldecoder(_encoding(stream.peek(64)[:64]))("replace")
        decoder_of_lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        text, total, skipping = "", 0, False
        try:
            while data := stream.read1(size):
                total += len(data)
                if opener and total > max(FREE_EXPANSION, MAX_EXPANSION * meter.total):
                    raise MedicError(
                        f"it unpacks to over {MAX_EXPANSION} times its size; unpack it first if it is a log"
                    )
                more = decoder_of_lines.decode(data)
                if skipping:
                    skipping, more = "\n" not in more, "".join(more.partition("\n")[1:])
                text += more
                if len(text) >= size:
                    cut = _boundary(text)
                    skipping = not cut
                    yield text[: cut or MAX_LINE], not skipping
                    text = text[cut:] if cut else ""
        except _UNREADABLE:
            yield text, True
            raise
        yield text + decoder_of_lines.decode(b"", final=True), True


def _boundary(text: str) -> int:
    """Where the last entry starts, or failing that the last line."""
    for reach in (2000, 40_000):
        for start in _ENTRY_STARTS:
            if found := [match.end() for match in start.finditer(text, max(0, len(text) - reach))]:
                return found[-1]
    return text.rfind("\n") + 1


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(head) > 8 and any(head[1::2]) != any(head[::2]):
        return "utf-16-be" if any(head[1::2]) else "utf-16-le"
    return "utf-8-sig"


class _Meter(io.RawIOBase):
    """Counts the bytes that are read from a file, compressed or not."""

    def __init__(self, file: io.FileIO, advance: Callable[[int], None]) -> None:
        self._file, self._advance = file, advance
        self.total = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer) or 0
        self.total += count
        self._advance(count)
        return count
