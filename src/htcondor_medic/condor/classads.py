"""Writes values in ClassAd syntax, so that text stays text in every ad and constraint."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from htcondor_medic.model import job_order
from htcondor_medic.text import printable, shorten

MAX_TEXT = 700


class Expression(str):
    """ClassAd syntax that we wrote ourselves, to be passed on as it is."""


def plain(text: str) -> str:
    """Text as it survives HTCondor: cron output and job edits both mangle backslashes, newlines and non-ASCII."""
    return shorten(printable(text).encode("ascii", "replace").decode().replace("\\", "/"), MAX_TEXT)


def literal(value: object) -> str:
    """A value to publish. Both ClassAd syntaxes, the old and the new, read the result alike."""
    if value is None:
        return "undefined"
    if isinstance(value, Expression):
        return str(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (int, float)):
        return repr(value)
    if isinstance(value, str):
        return '"' + plain(value).replace('"', '\\"') + '"'
    if isinstance(value, Mapping):
        return "[" + "; ".join(f"{name} = {literal(item)}" for name, item in value.items()) + "]"
    if isinstance(value, (list, tuple)):
        return "{" + ", ".join(map(literal, value)) + "}"
    raise TypeError(f"no ClassAd literal for {type(value).__name__}")


def is_job(jobs: Iterable[str]) -> str:
    """A constraint for just these jobs, which costs the schedd about the same however many they are."""
    ids = sorted(set(map(job_order, jobs)))
    runs: list[list[int]] = []
    for cluster, proc in ids:
        if runs and runs[-1][0] == cluster and runs[-1][2] == proc - 1:
            runs[-1][2] = proc
        else:
            runs.append([cluster, proc, proc])
    if len(runs) > 8:  # a nested ad is a hash table
        table = ";".join(f"j{cluster}_{proc}=1" for cluster, proc in ids)
        listed = f'[{table}][strcat("j", ClusterId, "_", ProcId)] =?= 1'
        return f"(ClusterId >= {ids[0][0]} && ClusterId <= {ids[-1][0]} && {listed})"
    return any_of(
        f"ClusterId == {cluster} && " + (f"ProcId == {low}" if low == high else f"ProcId >= {low} && ProcId <= {high}")
        for cluster, low, high in runs
    )


def any_of(terms: Iterable[str]) -> str:
    """The terms joined by "||", as a balanced tree: a long chain would pass the evaluator's depth limit."""
    level = [f"({term})" for term in terms] or ["false"]
    while len(level) > 1:
        level = ["(" + " || ".join(level[at : at + 16]) + ")" for at in range(0, len(level), 16)]
    return level[0]
