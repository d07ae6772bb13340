"""Reads the history. SQLite does the sums, and no lock is held while a caller prints."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from htcondor_medic.errors import MedicError
from htcondor_medic.store.history import opened, version_of

_IN_PERIOD = "(until IS NULL OR until >= :since)"
_SUMS = (
    "count(*), count(*) - count(until), total(seconds), total(core_hours), total(gpu_hours), total(jobs),"
    " total(actions)"
)
_COSTLIEST = "total(core_hours) DESC, total(jobs) DESC, total(seconds) DESC"
_RECORDS_AT_ONCE = 100


class Sums(NamedTuple):
    name: str
    incidents: int
    open: int
    seconds: float
    core_hours: float
    gpu_hours: float
    jobs: float
    actions: float


class HistorySummary(NamedTuple):
    """Of the incidents that were open at some time in a period. Each counts in full. The costliest come first."""

    since: float
    watched: float
    """For how many seconds of the period the watcher saw the pool."""
    last_watched: int | None
    by_cause: list[Sums]
    by_place: list[Sums]
    worst: list[dict[str, Any]]

    @property
    def total(self) -> Sums:
        return Sums._make(["", *(sum(getattr(row, name) for row in self.by_cause) for name in Sums._fields[1:])])


class IncidentSpan(NamedTuple):
    fault: str
    since: int
    seconds: int
    core_hours: float


def summary(path: Path, since: float, *, places: int, worst: int) -> HistorySummary:
    """With at most so many places and single incidents."""
    values = {"since": since, "places": places, "worst": worst}
    queries = (
        "SELECT total(until - max(since, :since)), (SELECT max(until) FROM watched) FROM watched WHERE until >= :since",
        f"SELECT fault || ' (' || cause || ')', {_SUMS} FROM incidents INDEXED BY by_cause WHERE {_IN_PERIOD}"
        f" GROUP BY fault, cause ORDER BY {_COSTLIEST}",
        f"SELECT place, {_SUMS} FROM incidents INDEXED BY by_place WHERE {_IN_PERIOD}"
        f" GROUP BY place ORDER BY {_COSTLIEST} LIMIT :places",
        f"SELECT json FROM (SELECT * FROM incidents NOT INDEXED WHERE {_IN_PERIOD}"
        " ORDER BY core_hours DESC, jobs DESC, seconds DESC LIMIT :worst) CROSS JOIN records USING (number)"
        " ORDER BY core_hours DESC, jobs DESC, seconds DESC",
    )
    with opened(path) as database:
        _begin(database, path)
        watched, by_cause, by_place, records = (database.execute(query, values).fetchall() for query in queries)
    seconds, last = watched[0]
    causes, hosts = list(map(Sums._make, by_cause)), list(map(Sums._make, by_place))
    return HistorySummary(since, seconds, last, causes, hosts, [json.loads(text) for (text,) in records])


def spans(path: Path, since: float) -> list[IncidentSpan]:
    with opened(path) as database:
        _begin(database, path)
        query = f"SELECT fault, since, seconds, core_hours FROM incidents WHERE {_IN_PERIOD}"
        return list(map(IncidentSpan._make, database.execute(query, {"since": since})))


def watched(path: Path, since: float) -> list[tuple[int, int]]:
    """The starts and ends of the times at which the watcher saw the pool."""
    with opened(path) as database:
        _begin(database, path)
        return database.execute(
            "SELECT max(since, :since), until FROM watched WHERE until >= :since ORDER BY until", {"since": int(since)}
        ).fetchall()


def records(path: Path, since: float) -> Iterator[bytes]:
    """The incidents in the order in which they were found, a batch at a time: JSON objects with commas between."""
    query = (
        "SELECT CAST(group_concat(json, ',' || char(10)) AS BLOB) FROM incidents NOT INDEXED"
        f" CROSS JOIN records USING (number) WHERE number BETWEEN :first AND :last AND {_IN_PERIOD}"
    )
    with opened(path) as database:
        ends = "SELECT (SELECT min(number) FROM incidents), (SELECT max(number) FROM incidents)"
        [(lowest, highest)] = database.execute(ends).fetchall()
        for first in range(lowest or 1, (highest or 0) + 1, _RECORDS_AT_ONCE):
            values = {"since": since, "first": first, "last": first + _RECORDS_AT_ONCE - 1}
            [(batch,)] = database.execute(query, values).fetchall()
            if batch:
                yield batch


def _begin(database: sqlite3.Connection, path: Path) -> None:
    database.execute("BEGIN")
    if not version_of(database):
        raise MedicError(f"{path} is empty: the watcher has not recorded a pass yet")
