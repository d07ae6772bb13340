"""Finds the known messages in the text of a log, and hands each to its handler."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from htcondor_medic.logs import timestamps
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import Message, Messages

MAX_LINE = 8192
"""Only so many characters of an entry are read."""

EVENT = re.compile(
    rf"\d{{3}} \((?P<cluster>\d{{1,10}})\.(?P<proc>-?\d{{1,10}})\.-?\d{{1,10}}\)(?: {{1,4}}{timestamps.STAMP})?"
)
"""The first line of an event in a job's log."""
_HEADER = re.compile(
    r" ?(?:[.,]\d{1,9})? *(?:\([^()\s.]{1,80}\) ?){0,8}"
    r"(?:\((?:(?P<job>\d{1,10}\.\d{1,10})|\?\.\?)\) ?\(\d{1,10}(?:>\d{1,10})?\): ?)?"
).match
"""What follows the time: the fields of the debug flags, and in a ShadowLog the job and the pid."""
_NEW_ENTRY = re.compile(r"\d{3} \(\d|\.\.\.|Caught signal")
_ATTRIBUTE = re.compile(r"\w+ = ")
_BODY = re.compile(r".*(?:\n[ \t].*)*")
_MOST_LINES = 80
_PHRASE_WITHIN = 200
"""A message's phrase ends within so many characters of the header."""
_VARYING = b"0123456789abcdef./:-"
"""A line without these is its shape. A log has few shapes, and each needs to be searched for the phrases only once."""
_YEAR = 366 * 86400

_line = functools.partial(tuple.__new__, Line)


class MessageIndex:
    """Finds messages by their phrases. Patterns are compiled on first use, since most passes need few."""

    def __init__(self, tables: Sequence[Messages]) -> None:
        self.messages = [message for table in tables for message in table.lines]
        self.candidates = functools.lru_cache(maxsize=None)(self._candidates)
        self.may_hold_a_phrase = functools.lru_cache(maxsize=2048)(self._may_hold_a_phrase)

    @functools.cached_property
    def phrases(self) -> re.Pattern[str]:
        return re.compile(_trie({message.phrase for message in self.messages}))

    def positions(self, text: str) -> Iterator[int]:
        """Where messages may start in a run of entries."""
        for hit in self.phrases.finditer(text):
            if len(hit[0]) > 8 or any(match(text, hit.start()) for match, _ in self.candidates(hit[0], None, False)):
                yield hit.start()

    @functools.cached_property
    def _shapes(self) -> re.Pattern[bytes]:
        shapes = {message.phrase.encode().translate(None, _VARYING).decode() for message in self.messages}
        return re.compile(_trie(shapes).encode())

    def _may_hold_a_phrase(self, shape: bytes) -> bool:
        return bool(self._shapes.search(shape))

    def _candidates(
        self, phrase: str, writer: str | None, live: bool
    ) -> list[tuple[Callable[..., re.Match[str] | None], Message]]:
        """The messages that a phrase may belong to.

        The search gives the longest phrase, so the messages of the shorter ones that it starts with count too.
        """
        return [
            (re.compile(message.pattern).match, message)
            for message in self.messages
            if phrase.startswith(message.phrase) and message.may_come_from(writer) and not (live and message.saved_only)
        ]


def words_of(entry: str) -> str:
    """An entry of a daemon's log without its time and its header."""
    stamp = timestamps.read(entry)
    return entry[_HEADER(entry, stamp.end if stamp else 0).end() :]  # type: ignore[union-attr]  # it always matches


def _trie(words: Iterable[str]) -> str:
    """A pattern for the longest of the words, with their shared beginnings written once."""
    tails: dict[str, list[str]] = {}
    for word in words:
        tails.setdefault(word[:1], []).append(word[1:])
    optional = tails.pop("", None) is not None
    branches = [
        re.escape(head + rest[0]) if len(rest) == 1 else re.escape(head) + _trie(rest) for head, rest in tails.items()
    ]
    return "".join(branches) if len(branches) < 2 and not optional else f"(?:{'|'.join(branches)}){'?' * optional}"


class Scanner:
    """Reads one log into a history."""

    def __init__(
        self, index: MessageIndex, history: LogHistory, origin: str, writer: str | None = None, time_format: str = ""
    ) -> None:
        self.index = index
        self.history = history
        self.origin = origin
        self.writer = writer
        self.last = timestamps.Stamp(None, False)
        self.window: tuple[float, float] | None = None
        """When a live log's new lines must have been written, whatever the time zone or format makes of them."""
        self.time_format = time_format
        self._has_enough: bool | None = None
        """What the handlers of the last entry have returned, taken together."""

    def scan(self, text: str, source: str, number: int | None) -> int:
        """Reads a block of a log.

        Whole lines as a daemon wrote them, the first of which has this number. Gives how many there were.
        """
        shapes = text.encode(errors="replace").translate(None, _VARYING).split(b"\n")
        with_phrase = {shape for shape in set(shapes) if self.index.may_hold_a_phrase(shape[:MAX_LINE])}
        wanted = set(with_phrase)
        lines, done, live = text.split("\n") if wanted else [], 0, self.history.live
        for at in itertools.compress(range(len(lines)), map(wanted.__contains__, shapes)):
            if at < done:
                continue
            entry = lines[at][:MAX_LINE]
            stamp = timestamps.read(entry, self.time_format)
            if stamp is None and (live or entry[0] in " \t" or _ATTRIBUTE.match(entry)):
                continue  # the rest of a long entry, an event or an ad, which may quote a job's own text
            if stamp is None and entry[3:5] == " (":  # an event, whose first lines say all that matters
                entry = " ".join(_BODY.match("\n".join(lines[at : at + 4]))[0][:MAX_LINE].split())  # type: ignore[index]
            elif stamp is None or ('ERROR "' in entry and " at line " not in entry):
                done = self._end_of_entry(lines, at)
                entry = " ".join(" ".join(lines[at:done])[:MAX_LINE].split())
            enter = self._handle if stamp else self.enter
            if not enter(entry, source, None if number is None else number + at, stamp):
                continue
            if self._has_enough:
                wanted.discard(shapes[at])
            elif self._has_enough is None and len(wanted) < len(with_phrase):
                wanted |= with_phrase
        return len(shapes) - 1

    def enter(self, entry: str, source: str, number: int | None, stamp: timestamps.Stamp | None) -> bool:
        """One entry. Says whether it was a known message."""
        return self._handle(entry, source, number, stamp)

    def _handle(self, entry: str, source: str, number: int | None, stamp: timestamps.Stamp | None) -> bool:
        writer, job, history = self.writer, None, self.history
        if stamp is None and (event := EVENT.match(entry)):
            stamp, writer = timestamps.stamp_of(event), "job"
            job, start = f"{int(event['cluster'])}.{abs(int(event['proc']))}", event.end() + 1
        else:
            header = _HEADER(entry, stamp[2] if stamp else 0)
            start = header.end()  # type: ignore[union-attr]  # it always matches
            if header["job"] and (writer == "shadow" or not history.live):  # type: ignore[index]
                writer, job = "shadow", header["job"]  # type: ignore[index]
            elif stamp is None and entry.startswith(("--", "ERROR:", "SECMAN")) and self.last.time is not None:
                writer = None  # a tool's output
        time, dated, _ = self.last = self.last if stamp is None else stamp if stamp[1] else self._in_its_year(stamp)
        if self.window:
            time, dated = time if time and self.window[0] <= time <= self.window[1] else self.window[1], True
        elif time is None and history.live:
            return False
        hit = self.index.phrases.search(entry, start, start + _PHRASE_WITHIN)
        known, self._has_enough = False, True
        for match_at, message in self.index.candidates(hit[0], writer, history.live) if hit else ():
            if match := match_at(entry, start):
                found = match.groupdict()
                if not all(found.values()):
                    found = {name: value for name, value in found.items() if value}
                line = _line((entry, f"{self.origin}:{writer}", source, number, time, dated, job, writer))
                known = True
                if not (has_enough := message.handler(history, line, found)) and self._has_enough is not None:
                    self._has_enough = has_enough
        return known

    def _end_of_entry(self, lines: list[str], first: int) -> int:
        last = min(len(lines), first + _MOST_LINES)
        for at in range(first + 1, last):
            if _NEW_ENTRY.match(lines[at]) or timestamps.read(lines[at], self.time_format):
                return at
        return last

    def _in_its_year(self, stamp: timestamps.Stamp) -> timestamps.Stamp:
        """Gives a time its year. A log that gives no year goes on from December into January."""
        if stamp.time is None or self.last.time is None or self.last.dated:
            return stamp
        return stamp._replace(time=stamp.time + round((self.last.time - stamp.time) / _YEAR) * _YEAR)
