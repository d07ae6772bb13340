"""The timestamps of HTCondor's logs, in every form that they have had."""

from __future__ import annotations

import functools
import re
import time
from typing import NamedTuple

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DATE = (
    r"\d{1,2}/\d{1,2}(?:/\d{2,4})?|\d{4}[-/]\d\d[-/]\d\d|\d\d\.\d\d\.\d{2,4}"
    rf"|(?:[A-Z][a-z][a-z] )?(?:{'|'.join(_MONTHS)}) {{1,2}}\d\d?"
)
STAMP = (
    rf"(?:(?P<minute>(?:{_DATE})[ T]{{1,2}}\d{{1,2}}:\d\d):(?P<second>\d\d)(?:[.,]\d{{1,9}})?"
    r"(?P<zone>Z|[+-]\d\d:?\d\d)?|\(?(?P<epoch>[12]\d{9})(?:\.\d{1,9})?\)?(?= ))"
)
_STAMP = re.compile(STAMP)
_SECONDS = {f":{second:02}": second for second in range(60)}
_NO_YEAR = 2000
"""A leap year, so that any day exists in it."""

_SHORTHANDS = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "r": "%I:%M:%S %p",
    "R": "%H:%M",
    "T": "%H:%M:%S",
    "x": "%m/%d/%y",
    "X": "%H:%M:%S",
}
"""The daemons run in the C locale."""
_SAME = {"e": "d", "k": "H", "l": "I", "h": "b", "B": "b", "P": "p"}
_FIELDS = {
    **dict.fromkeys("CdgHImMSuUVwWy", r"\d{1,2}"),
    **dict.fromkeys("aAbp", "[A-Za-z]{2,9}"),
    **dict.fromkeys("GY", r"\d{4}"),
    **dict.fromkeys("nt", ""),
    "j": r"\d{1,3}",
    "s": r"\d{9,10}",
    "z": r"[+-]\d{4}",
    "Z": r"[\w+-]{1,6}",
    "%": "%",
}
_DIRECTIVE = r"%[-_0^#]?\d{0,2}[EO]?(.)"


class Stamp(NamedTuple):
    time: float | None
    dated: bool
    """Whether `time` has a real year."""
    end: int = 0
    """Where it ends in its line."""


_stamp = functools.partial(tuple.__new__, Stamp)
"""Makes a `Stamp` without a call in Python, for the many lines of a large log."""


def stamp_of(match: re.Match[str]) -> Stamp:
    """From a match of `STAMP`."""
    minute, second, zone, epoch = match.group("minute", "second", "zone", "epoch")
    if not minute:
        return Stamp(float(epoch) if epoch else None, bool(epoch), match.end())
    start, dated = _minute(minute, zone)
    return Stamp(None if start is None else start + int(second), dated, match.end())


def read(line: str, time_format: str = "") -> Stamp | None:
    """The timestamp that a line starts with. `time_format` is the site's DEBUG_TIME_FORMAT, for a live log."""
    if time_format and (custom := _pattern(time_format).match(line)):
        stamp = _custom(custom.groupdict())
        if stamp.time is not None or not _STAMP.match(line):  # a format of bare digits fits a Unix time too
            return stamp._replace(end=custom.end())
    if (second := _SECONDS.get(line[14:17])) is not None and line[17:18] == " " and (minute := _usual(line[:14])):
        return _stamp((minute + second, True, 17))
    return stamp_of(match) if (match := _STAMP.match(line)) else None


@functools.lru_cache(maxsize=64)
def _usual(minute: str) -> float | None:
    """A short cut for the default format, up to its seconds."""
    return _minute(minute, None)[0] if re.fullmatch(r"\d\d/\d\d/\d\d \d\d:\d\d", minute) else None


@functools.lru_cache(maxsize=64)
def _minute(text: str, zone: str | None) -> tuple[float | None, bool]:
    *date, hour, minute = map(int, re.findall(r"\d+", text))
    if len(date) == 1:
        date.insert(0, next(number for number, name in enumerate(_MONTHS, 1) if name in text))
    dated = len(date) == 3
    month, day, year = (*date[1:], date[0]) if dated and date[0] > 31 else (*date, _NO_YEAR)[:3]
    if month > 12 or "." in text:
        month, day = day, month
    return _moment(year + 2000 if year < 100 else year, month, day, hour, minute, zone), dated


def _moment(year: int, month: int, day: int, hour: int, minute: int, zone: str | None) -> float | None:
    if not (1 <= month <= 12 and 1 <= day <= 31 and hour < 24 and minute < 60 and 1990 < year < 2200):
        return None
    if not zone:
        return _local_half_hour(year, month, day, hour, minute // 30 * 30) + minute % 30 * 60
    import calendar  # slow to import, and few logs name a zone

    offset = 0 if zone == "Z" else int(zone[0] + "1") * (int(zone[1:3]) * 3600 + int(zone[-2:]) * 60)
    return calendar.timegm((year, month, day, hour, minute, 0)) - offset


@functools.lru_cache(maxsize=64)
def _local_half_hour(year: int, month: int, day: int, hour: int, minute: int) -> float:
    """The Unix time at which a local half hour starts.

    mktime is slow, since it looks at the zone's file each time. Clocks change only at the half hour.
    """
    return time.mktime((year, month, day, hour, minute, 0, 0, 0, -1))


@functools.cache
def _pattern(time_format: str) -> re.Pattern[str]:
    """What `strftime` makes of the format, with a group for each directive, and what follows it in a log."""
    spelt_out = re.sub(_DIRECTIVE, lambda directive: _SHORTHANDS.get(directive[1], directive[0]), time_format)
    pieces, named = [], set()
    for piece in re.finditer(rf"{_DIRECTIVE}|\s+|.", spelt_out.strip()):
        name = _SAME.get(piece[1], piece[1])
        if name not in _FIELDS:
            pieces.append(r"\s{1,8}" if piece[0].isspace() else re.escape(piece[0]))
        else:
            group = f"P<{name}>" if name.isalpha() and name not in named else ":"
            pieces.append(rf"\s{{0,4}}(?{group}{_FIELDS[name]})")
            named.add(name)
    return re.compile(rf"\s{{0,4}}{''.join(pieces)}(?=[ .])")


def _custom(fields: dict[str, str]) -> Stamp:
    """What the format leaves out is taken from the present, or from just before it."""
    if "s" in fields:
        return Stamp(float(fields["s"]), True)
    numbers = {name: int(value) for name, value in fields.items() if value.isdecimal()}
    if (month := fields.get("b", "")[:3].title()) in _MONTHS:
        numbers["m"] = _MONTHS.index(month) + 1
    if "I" in numbers:
        numbers.setdefault("H", numbers["I"] % 12 + 12 * (fields.get("p", "").upper() == "PM"))
    if "y" in numbers:
        numbers.setdefault("Y", 2000 + numbers["y"])
    if "H" not in numbers or "M" not in numbers:
        return Stamp(None, False)
    now = time.time()
    for days_ago in (0, 1, 31, 366):
        then = time.localtime(now - days_ago * 86400)
        date = numbers.get("Y", then.tm_year), numbers.get("m", then.tm_mon), numbers.get("d", then.tm_mday)
        start = _moment(*date, numbers["H"], numbers["M"], fields.get("z"))
        if start is None or start <= now + 3600:
            break
    return Stamp(None if start is None else start + numbers.get("S", 0), True)
