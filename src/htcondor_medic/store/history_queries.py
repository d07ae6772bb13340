"""Reads the history. SQLite does the sums, and no lock is held while a caller prints."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from htcondor_medic.errors import MedicError
from htcondor_medic.store.history import TABLES_OF_VERSION_2, opened, version_of

_IN_PERIOD = "(until IS NULL OR until >= :since)"
_UNPLANNED = f"{_IN_PERIOD} AND number NOT IN planned"
PLANNED_WORK = "Planned work"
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
    """Of the incidents that were open at some time in a period. Each counts in full. The costliest come first.

    Planned work is only in `planned`.
    """

    since: float
    watched: float
    """For how many seconds of the period the watcher saw the pool."""
    last_watched: int | None
    by_cause: list[Sums]
    by_place: list[Sums]
    by_owner: list[tuple[str, int, int]]
    """Each owner, how many incidents have hit their jobs, and how many jobs."""
    worst: list[dict[str, Any]]
    planned: Sums
    capacity: float
    """The core-hours that the pool had while it was watched. 0 unless they are known for all of that time."""

    @property
    def total(self) -> Sums:
        return Sums._make(["", *(sum(getattr(row, name) for row in self.by_cause) for name in Sums._fields[1:])])


class Totals(NamedTuple):
    """Of all the incidents of one fault that the history has ever had."""

    fault: str
    planned: bool
    incidents: int = 0
    core_hours: float = 0
    gpu_hours: float = 0
    actions: int = 0


class IncidentSpan(NamedTuple):
    fault: str
    since: int
    seconds: int
    core_hours: float


def summary(path: Path, since: float, *, places: int, worst: int) -> HistorySummary:
    """Sums up the incidents since a time, with at most so many places, owners and single incidents."""
    values = {"since": since, "places": places, "worst": worst}
    queries = (
        "SELECT total(until - max(since, :since)), (SELECT max(until) FROM watched) FROM watched WHERE until >= :since",
        f"SELECT fault || ' (' || cause || ')', {_SUMS} FROM incidents INDEXED BY by_cause WHERE {_UNPLANNED}"
        f" GROUP BY fault, cause ORDER BY {_COSTLIEST}",
        f"SELECT place, {_SUMS} FROM incidents INDEXED BY by_place WHERE {_UNPLANNED}"
        f" GROUP BY place ORDER BY {_COSTLIEST} LIMIT :places",
        f"SELECT owner, count(*), sum(jobs) FROM owners WHERE {_IN_PERIOD} GROUP BY owner"
        " ORDER BY sum(jobs) DESC, owner LIMIT :places",
        f"SELECT json FROM (SELECT * FROM incidents NOT INDEXED WHERE {_UNPLANNED}"
        " ORDER BY core_hours DESC, jobs DESC, seconds DESC LIMIT :worst) CROSS JOIN records USING (number)"
        " ORDER BY core_hours DESC, jobs DESC, seconds DESC",
        f"SELECT '{PLANNED_WORK}', {_SUMS} FROM planned CROSS JOIN incidents USING (number) WHERE {_IN_PERIOD}",
        # A history that an earlier release began has no capacity for its earlier time.
        "SELECT total(core_hours * min(1, (hour + 3600 - :since) / 3600.0)) FROM capacity WHERE hour + 3600 > :since"
        " AND (SELECT min(hour) FROM capacity) <= (SELECT max(:since, min(since)) + 3600 FROM watched)",
    )
    with opened(path) as database:
        _begin(database, path)
        results = [database.execute(query, values).fetchall() for query in queries]
    [(seconds, last)], by_cause, by_place, owners, records, [planned], [(capacity,)] = results
    causes, hosts = list(map(Sums._make, by_cause)), list(map(Sums._make, by_place))
    incidents = [json.loads(text) for (text,) in records]
    return HistorySummary(since, seconds, last, causes, hosts, owners, incidents, Sums._make(planned), capacity)


def totals(path: Path) -> list[Totals] | None:
    """Reads the totals. None until the watcher of this release has recorded a pass."""
    with opened(path) as database:
        if version_of(database) < 2:
            return None
        rows = database.execute("SELECT * FROM totals").fetchall()
    return [Totals(fault, bool(planned), *figures) for fault, planned, *figures in rows]


def spans(path: Path, since: float) -> list[IncidentSpan]:
    """Reads when each incident was open. Planned work has `PLANNED_WORK` as its fault, and no cost."""
    with opened(path) as database:
        _begin(database, path)
        query = (
            f"SELECT fault, since, seconds, core_hours FROM incidents WHERE {_UNPLANNED} UNION ALL SELECT"
            f" '{PLANNED_WORK}', since, seconds, 0 FROM planned CROSS JOIN incidents USING (number) WHERE {_IN_PERIOD}"
        )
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
    if version_of(database) == 1:  # a reader may not be able to migrate the file
        database.execute("PRAGMA temp_store = MEMORY")
        for table in TABLES_OF_VERSION_2:
            database.execute(f"CREATE TEMP TABLE {table}")
