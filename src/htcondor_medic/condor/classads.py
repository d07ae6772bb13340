"""Between Python's values and ClassAds. Text stays text in every ad and constraint."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from htcondor_medic.attributes import Ad
from htcondor_medic.text import job_runs, printable, shorten

MAX_TEXT = 700

AS_TEXT = ("Requirements", "MachineMaxVacateTime", "JobMaxVacateTime", "KillSigTimeout")
"""`to_plain` gives these as the text of their expressions, since their values depend on the other ad of a match."""

_BACKSLASH = r'substr("\\x", 0, 1)'
"""One backslash in both ClassAd syntaxes. Daemons read constraints in the old one, and `classad2` reads the new."""


class Expression(str):
    """ClassAd syntax that we wrote ourselves, to be passed on as it is."""


def plain(text: str) -> str:
    """Text as it survives HTCondor: cron output and job edits both mangle backslashes, newlines and non-ASCII."""
    return shorten(printable(text).encode("ascii", "replace").decode().replace("\\", "/"), MAX_TEXT)


def literal(value: object) -> str:
    """A value to publish. Its text is made `plain`."""
    return _write(value, lambda text: _string(plain(text)))


def quote(value: object) -> str:
    """A value to compare with in a constraint. Its text stays exact."""
    return _write(value, _exact_string)


def _write(value: object, write_text: Callable[[str], str]) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, Expression):
        return str(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (int, float)):
        return format(value)
    if isinstance(value, str):
        return write_text(value)
    if isinstance(value, Mapping):
        return "[" + "; ".join(f"{name} = {_write(item, write_text)}" for name, item in value.items()) + "]"
    if isinstance(value, (list, tuple)):
        return "{" + ", ".join(_write(item, write_text) for item in value) + "}"
    raise TypeError(f"no ClassAd literal for {type(value).__name__}")


def _string(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'


def _exact_string(text: str) -> str:
    parts = [_string(part) for part in re.sub("[\0\n\r\ud800-\udfff]", "?", text).split("\\")]
    return f"strcat({f', {_BACKSLASH}, '.join(parts)})" if parts[1:] else parts[0]


def is_job(jobs: Iterable[str]) -> str:
    """A constraint for just these jobs, which costs the schedd about the same however many they are."""
    runs = job_runs(jobs)
    if len(runs) > 8:  # a nested ad is a hash table
        table = ";".join(f"j{cluster}_{proc}=1" for cluster, low, high in runs for proc in range(low, high + 1))
        listed = f'[{table}][strcat("j", ClusterId, "_", ProcId)] =?= 1'
        return f"(ClusterId >= {runs[0][0]} && ClusterId <= {runs[-1][0]} && {listed})"
    return any_of(
        f"ClusterId == {cluster} && " + (f"ProcId == {low}" if low == high else f"ProcId >= {low} && ProcId <= {high}")
        for cluster, low, high in runs
    )


def has_any(attribute: str, values: set[int]) -> str:
    """A constraint for the ads in which this attribute is one of these numbers, none of which is negative.

    Indexing a list by the number's remainder turns most ads away, for less than member() or strcat() would cost.
    """
    modulus = min(20 * len(values), 1000) + 1
    remainders = {value % modulus for value in values}
    by_remainder = ",".join(str(int(at in remainders)) for at in range(modulus))
    table = ";".join(f"n{value}=1" for value in sorted(values))  # a nested ad is a hash table
    return f'({{{by_remainder}}}[{attribute} % {modulus}] =?= 1 && [{table}][strcat("n", {attribute})] =?= 1)'


def any_of(terms: Iterable[str]) -> str:
    """The terms joined by "||", as a balanced tree: a long chain would pass the evaluator's depth limit."""
    level = [f"({term})" for term in terms] or ["false"]
    while len(level) > 1:
        level = ["(" + " || ".join(level[at : at + 16]) + ")" for at in range(0, len(level), 16)]
    return level[0]


def to_plain(ad: Any, attributes: Sequence[str]) -> Ad:
    """The named attributes of a `classad2.ClassAd`, evaluated in that ad alone, as plain values."""
    values, present = {}, set(map(str.lower, ad))  # asking for one that is absent is slow
    for name in [name for name in attributes if name.lower() in present]:
        try:
            value = str(ad.lookup(name)) if name in AS_TEXT else _evaluate(ad, name)
        except Exception:  # the bindings have no Python value for it
            continue
        if value is not None:
            values[name] = value
    return values


def _evaluate(ad: Any, name: str) -> object:
    try:
        return _plain_value(ad.eval(name))
    except UnicodeDecodeError as error:  # the only way in which the bindings give a string's bytes
        return error.object.decode(errors="replace")


def _plain_value(value: Any) -> object:
    if type(value) in (str, int, float, bool):  # not isinstance: the bindings' Undefined is an int
        return value
    if isinstance(value, list):
        return [_plain_value(item) for item in value]
    return to_plain(value, list(value.keys())) if hasattr(value, "keys") else None
