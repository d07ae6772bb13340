"""Finds the faults' messages in the text of a log, and hands each to its handler."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from htcondor_medic.diagnose.fault import Message
from htcondor_medic.diagnose.faults import MESSAGES
from htcondor_medic.logs import timestamps
from htcondor_medic.logs.history import Ledger, Line

MAX_LINE = 8192
"""Only so many characters of an entry are read."""

EVENT = re.compile(
    rf"\d{{3}} \((?P<cluster>\d{{1,10}})\.(?P<proc>-?\d{{1,10}})\.-?\d{{1,10}}\)(?: {{1,4}}{timestamps.STAMP})?"
)
"""The first line of an event in a job's log."""
_SHADOW_PREFIX = re.compile(r"\((\d{1,10}\.\d{1,10})\) ?\(\d+(?:>\d+)?\):")
_NEW_ENTRY = re.compile(r"\d{3} \(\d|\.\.\.|Caught signal")
_ATTRIBUTE = re.compile(r"\w+ = ")
_BODY = re.compile(r".*(?:\n[ \t].*)*")
_MOST_LINES = 80
_MOST_PHRASES = 6
_BEFORE, _AFTER = 40, 400
"""How many of an entry's phrases are tried, and how near to one its pattern must start: a line's cost is linear."""
_VARYING = b"0123456789abcdef./:-"
"""A line without these is its shape. A log has few shapes, and each needs to be searched for the phrases only once."""
_YEAR = 366 * 86400


@functools.cache
def phrases() -> re.Pattern[str]:
    return re.compile(_trie(message.phrase for message in MESSAGES))


@functools.cache
def _phrase_shapes() -> re.Pattern[bytes]:
    shapes = (message.phrase.encode().translate(None, _VARYING).decode() for message in MESSAGES)
    return re.compile(_trie(set(shapes)).encode())


@functools.lru_cache(maxsize=2048)
def _may_hold_a_phrase(shape: bytes) -> bool:
    return bool(_phrase_shapes().search(shape))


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


_line = functools.partial(tuple.__new__, Line)
_BY_PHRASE: dict[str, Message] = {message.phrase: message for message in MESSAGES}


@functools.cache
def _finder(phrase: str, long: bool = False) -> Callable[..., re.Match[str] | None]:
    pattern = _BY_PHRASE[phrase].pattern
    return re.compile(f".{{0,{_BEFORE + _AFTER}}}?(?:{pattern})").match if long else re.compile(pattern).search


def messages(text: str) -> Iterator[int]:
    """Where the faults' messages start in a run of entries."""
    for hit in phrases().finditer(text):
        if len(hit[0]) > 8 or _finder(hit[0])(text, hit.start(), hit.end() + 80):
            yield hit.start()


class Scanner:
    """Reads one log into a ledger."""

    def __init__(self, ledger: Ledger, origin: str, writer: str | None = None, time_format: str = "") -> None:
        self.ledger = ledger
        self.origin = origin
        self.writer = writer
        self.last = timestamps.Stamp(None, False)
        self.window: tuple[float, float] | None = None
        """When a live log's new lines must have been written, whatever the time zone or format makes of them."""
        self.time_format = time_format
        self._search = phrases().search
        self._has_enough: bool | None = None

    def scan(self, text: str, source: str, number: int | None) -> int:
        """Whole lines as a daemon wrote them, the first of which has this number. Gives how many there were."""
        shapes = text.encode(errors="replace").translate(None, _VARYING).split(b"\n")
        wanted = {shape for shape in set(shapes) if _may_hold_a_phrase(shape[:MAX_LINE])}
        lines, done, live = text.split("\n") if wanted else [], 0, self.ledger.live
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
                done, end = at + 1, min(len(lines), at + _MOST_LINES)
                while done < end and not (
                    _NEW_ENTRY.match(lines[done]) or timestamps.read(lines[done], self.time_format)
                ):
                    done += 1
                entry = " ".join(" ".join(lines[at:done])[:MAX_LINE].split())
            if self.enter(entry, source, None if number is None else number + at, stamp) and self._has_enough:
                wanted.discard(shapes[at])
                if not wanted:
                    break
        return len(shapes) - 1

    def enter(self, entry: str, source: str, number: int | None, stamp: timestamps.Stamp | None) -> bool:
        """One entry. Says whether it was one of the faults' messages."""
        writer, job, ledger = self.writer, None, self.ledger
        hit = self._search(entry)
        if stamp is None and (event := EVENT.match(entry)):
            stamp, writer, job = timestamps.stamp_of(event), "job", f"{int(event['cluster'])}.{abs(int(event['proc']))}"
        elif "):" in entry and hit and (shadow := _SHADOW_PREFIX.search(entry, 0, hit.start())):
            if writer == "shadow" or not ledger.live:
                writer, job = "shadow", shadow[1]
        elif stamp is None and entry.startswith(("--", "ERROR:", "SECMAN")) and self.last.time is not None:
            writer = None  # a tool's output
        time, dated = self.last = self.last if stamp is None else stamp if stamp[1] else self._in_its_year(stamp)
        if self.window:
            time, dated = time if time and self.window[0] <= time <= self.window[1] else self.window[1], True
        elif time is None and ledger.live:
            return False
        tried = 0
        while hit and tried < _MOST_PHRASES:
            phrase, start = hit[0], hit.start()
            if match := _finder(phrase, len(entry) > _AFTER)(entry, start - _BEFORE if start > _BEFORE else 0):
                facts = match.groupdict()
                if not all(facts.values()):
                    facts = {name: fact for name, fact in facts.items() if fact}
                line = _line((entry, f"{self.origin}:{writer}", source, number, time, dated, job, writer))
                self._has_enough = _BY_PHRASE[phrase].handler(ledger, line, facts)
                return True
            hit, tried = self._search(entry, hit.end()), tried + 1
        return False

    def _in_its_year(self, stamp: timestamps.Stamp) -> timestamps.Stamp:
        """A log that gives no year goes on from December into January."""
        if stamp.time is None or self.last.time is None or self.last.dated:
            return stamp
        years = round((self.last.time - stamp.time) / _YEAR)
        return timestamps.Stamp(stamp.time + years * _YEAR, False)
