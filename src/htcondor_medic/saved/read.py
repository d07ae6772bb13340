"""Reads saved logs into a history: each log's files in order, in blocks that fit in memory."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import webencodings

from htcondor_medic.conditions.rules import ATTRIBUTES
from htcondor_medic.logs import routine, timestamps
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.scanner import MAX_LINE, MessageIndex
from htcondor_medic.model import Unchecked
from htcondor_medic.saved.attached import archives
from htcondor_medic.saved.attached.archives import UNREADABLE, Archive, InputFile, OverLimit
from htcondor_medic.saved.attached.folders import File
from htcondor_medic.saved.attached.names import ROTATED, origin_of
from htcondor_medic.saved.jobs.dagman import Dag
from htcondor_medic.saved.jobs.records import JobRecords
from htcondor_medic.saved.paste import excerpts
from htcondor_medic.saved.scanner import PastedError, SavedScanner

BLOCK = 1 << 19
"""How much is read at a time."""

_ENTRY_STARTS = (
    re.compile(r"\n(?=<c>|\{)"),
    re.compile(rf"\n(?=[\t >#]{{0,20}}(?:\d{{3}} \(\d|{timestamps.STAMP}))"),
    re.compile(r"\n\n(?=\w+ = )"),
)
_TOO_LONG = f"it has a line of over {BLOCK >> 10} KiB, of which only the first {MAX_LINE:,} characters were read"
_NO_LOG = "there is no HTCondor log in it"


class Contents(NamedTuple):
    history: LogHistory
    jobs: JobRecords
    dags: list[Dag]
    unread: list[Unchecked]
    bare_listings: list[str]
    """The files that list jobs and give no reason for their status."""
    tool_errors: list[PastedError]
    """The errors of commands that show no fault."""


def read(index: MessageIndex, files: Sequence[File], advance: Callable[[int], None]) -> Contents:
    """Reads all the files. `advance` gets the size of each block that has been read from the disk."""
    _keep_freed_memory()
    reader = _Reader(index, JobRecords({*ATTRIBUTES, "ServerTime"}))
    if not reader.read_all(archives.source_of(file, advance) for file in files) and not reader.gaps:
        reader.gaps.append(Unchecked("the input", _NO_LOG))
    scanners = reader.scanners.values()
    routine.decide_attempts(reader.history, min(reader.history.ends.values(), default=0), at_least=600)
    for (_, job), hold in reader.history.holds.items():
        reader.jobs.add_shadow_hold(job, hold)
    dags = [scanner.dag for scanner in scanners if scanner.dag]
    listings = [scanner.origin for scanner in scanners if scanner.has_bare_listing]
    with_failures = {series.log.rpartition(":")[0] for series in reader.history.failures.series.values()}
    errors = [
        error
        for scanner in scanners
        for error in scanner.tool_errors.values()
        if not (error.is_known and scanner.origin in with_failures)
    ]
    return Contents(reader.history, reader.jobs, dags, list(dict.fromkeys(reader.gaps)), listings, errors)


class _Reader:
    """Reads files and archives with one scanner for each log. Each method says whether it found HTCondor's text."""

    def __init__(self, index: MessageIndex, jobs: JobRecords) -> None:
        self.index, self.jobs = index, jobs
        self.history = LogHistory(live=False)
        self.scanners: dict[str, SavedScanner] = {}
        self.gaps: list[Unchecked] = []

    def read_all(self, sources: Iterable[InputFile]) -> bool:
        return sum(map(self._read, sorted(sources, key=_order))) > 0

    def _read(self, source: InputFile) -> bool:
        found, gaps = False, len(self.gaps)
        try:
            with archives.opened(source) as content:
                if isinstance(content, Archive):
                    self.gaps += content.gaps
                    found = self.read_all(content.members)
                else:
                    for is_a_log in self._read_text(source, content):
                        if not (found := found or is_a_log):  # a log must be recognised in its first block
                            break
        except UNREADABLE as error:
            if isinstance(error, OverLimit) and source.layers:
                raise
            self.gaps.append(Unchecked(source.path, archives.why_unread(error)))
        is_expected = source.named or (source.size and excerpts.writer_by_name(os.path.basename(source.path)))
        if is_expected and not found and len(self.gaps) == gaps:
            self.gaps.append(Unchecked(source.path, _NO_LOG))
        return found

    def _read_text(self, source: InputFile, stream: io.BufferedReader) -> Iterator[bool]:
        origin, number, has_shown_a_log = origin_of(source.path), 1, False
        if origin not in self.scanners:
            writer = excerpts.writer_by_name(os.path.basename(origin))
            self.scanners[origin] = SavedScanner(self.index, self.history, self.jobs, origin, writer)
        for block, whole in _blocks(stream):
            is_a_log, number = excerpts.read(self.scanners[origin], block, source.path, number)
            if not (is_a_log or source.named or has_shown_a_log):
                self.scanners[origin].tool_errors.clear()  # they are another program's
            has_shown_a_log |= is_a_log
            yield is_a_log or bool(self.scanners[origin].tool_errors)
            if not whole:
                self.gaps.append(Unchecked(source.path, _TOO_LONG))


def _keep_freed_memory() -> None:
    """Frees one large chunk, after which glibc keeps each block's memory and need not fault it in again."""
    bytes(16 * BLOCK)


def _order(source: InputFile) -> tuple[str, bool, float, int, str]:
    """Sorts a log's rotated files by their first dates, or by name if they give no year. The current one is last."""
    suffix = ROTATED.search(source.path)
    assert suffix  # it matches the empty end of any name
    current = suffix[0] == suffix["packing"]
    first = _first_date(source) if source.size and not current else 0
    return source.path[: suffix.start()], current, first, -int(suffix["age"] or 0), source.path


def _first_date(source: InputFile) -> float:
    with contextlib.suppress(*UNREADABLE), archives.opened(source, with_archives=False) as content:
        if not isinstance(content, Archive) and (match := re.search(timestamps.STAMP, next(_blocks(content, 4096))[0])):
            time, dated, _ = timestamps.stamp_of(match)
            return time if time and dated else 0
    return 0


def _blocks(stream: io.BufferedReader, size: int = BLOCK) -> Iterator[tuple[str, bool]]:
    """Yields the text in blocks of whole entries, and whether nothing was left out of each.

    If a file is damaged, the text before the damage is yielded before the error is raised.
    """
    decoder, newlines = webencodings.IncrementalDecoder("utf-8"), io.IncrementalNewlineDecoder(None, translate=True)
    text, skipping = "", False
    try:
        while data := stream.read1(size):
            more = newlines.decode(decoder.decode(data))
            if skipping:
                skipping, more = "\n" not in more, "".join(more.partition("\n")[1:])
            text += more
            if len(text) >= size:
                cut = _boundary(text)
                skipping = not cut
                yield text[: cut or MAX_LINE], not skipping
                text = text[cut:] if cut else ""
    except UNREADABLE:
        yield text, True
        raise
    yield text + newlines.decode(decoder.decode(b"", final=True), final=True), True


def _boundary(text: str) -> int:
    """Where the last entry starts, or failing that the last line."""
    for reach in (2000, 40_000):
        for start in _ENTRY_STARTS:
            if found := [match.end() for match in start.finditer(text, max(0, len(text) - reach))]:
                return found[-1]
    return text.rfind("\n") + 1
