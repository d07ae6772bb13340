"""The watcher's history of incidents, in SQLite. Each pass is one transaction, so a crash leaves the last whole pass.

It uses a rollback journal, since a write-ahead log cannot be read by an account that cannot write beside it.
"""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from htcondor_medic.errors import MedicError

FILE_NAME = "history.sqlite"
KEPT_FOR = 400 * 86400
MAX_BYTES = 256 << 20
_BUSY_TIMEOUT = 5
_DROPPED_AT_ONCE = 100

TABLES_OF_VERSION_2 = (
    # The incidents that are planned work.
    "planned (number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE)",
    # Sums over all the incidents that there have ever been, so they only grow.
    """totals (
        fault TEXT NOT NULL, planned INTEGER NOT NULL, incidents INTEGER NOT NULL, core_hours REAL NOT NULL,
        gpu_hours REAL NOT NULL, actions INTEGER NOT NULL, PRIMARY KEY (fault, planned))""",
    # The core time that the pool had while the watcher saw it, by the start of each hour.
    "capacity (hour INTEGER PRIMARY KEY, core_hours REAL NOT NULL)",
    # Whose jobs each incident has hit, but for planned work. It repeats `until`, so that a summary needs no join.
    """owners (
        number INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE, owner TEXT NOT NULL, until INTEGER,
        jobs INTEGER NOT NULL, PRIMARY KEY (number, owner)) WITHOUT ROWID""",
)
_MIGRATIONS = [
    [
        # The figures, in narrow rows that a year's summary can scan.
        """CREATE TABLE incidents (
            number INTEGER PRIMARY KEY, fault TEXT NOT NULL, cause TEXT NOT NULL, place TEXT NOT NULL,
            since INTEGER NOT NULL, until INTEGER, seconds INTEGER NOT NULL,
            core_hours REAL NOT NULL, gpu_hours REAL NOT NULL, jobs INTEGER NOT NULL, actions INTEGER NOT NULL)""",
        "CREATE INDEX by_end ON incidents (until)",
        "CREATE INDEX by_cause ON incidents (fault, cause, until, seconds, core_hours, gpu_hours, jobs, actions)",
        "CREATE INDEX by_place ON incidents (place, until, seconds, core_hours, gpu_hours, jobs, actions)",
        # Each incident as `history --json` prints it.
        "CREATE TABLE records (number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, json TEXT NOT NULL)",
        # What the next pass needs to follow an incident that is open, or has just ended.
        "CREATE TABLE followed (number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, json TEXT NOT NULL)",
        # When the watcher saw the pool. The lack of incidents at other times means nothing.
        "CREATE TABLE watched (since INTEGER NOT NULL, until INTEGER NOT NULL)",
    ],
    [
        *(f"CREATE TABLE {table}" for table in TABLES_OF_VERSION_2),
        "CREATE INDEX by_owner ON owners (owner, until, jobs)",
        "INSERT INTO totals SELECT fault, 0, count(*), total(core_hours), total(gpu_hours), total(actions)"
        " FROM incidents GROUP BY fault",
    ],
]
"""The statements that lead to each version from the one before. The file's `user_version` says how many it has had."""
VERSION = len(_MIGRATIONS)


class DamagedHistory(MedicError):
    """The file is not a sound database."""


class Lost(TypedDict):
    """The hours are sums over the incident. The others are the most at any one time."""

    slots: int
    cores: int
    core_hours: float
    jobs: int
    gpus: int
    gpu_hours: float


class RecordedAction(TypedDict):
    time: int
    daemon: str
    host: str
    text: str
    certain: bool
    """False if a hook of a release before 0.3.0 had several findings that the action may have been for."""


def _nothing_lost() -> Lost:
    return Lost(slots=0, cores=0, core_hours=0, jobs=0, gpus=0, gpu_hours=0)


@dataclass(eq=False)
class Incident:
    finding: dict[str, Any]
    """As `pool --json` last showed it."""
    since: int
    seen_at: float
    """The last pass that showed it."""
    marks: list[Any] = field(default_factory=list)
    """Who reported what, which decides when it is over."""
    not_shown: bool = False
    until: int | None = None
    lost: Lost = field(default_factory=_nothing_lost)
    actions: list[RecordedAction] = field(default_factory=list)
    number: int | None = None
    """None until it is stored."""
    planned: bool = False
    """It has been silenced from its start."""
    unlisted_actions: int = 0
    acted_at: dict[str, int] = field(default_factory=dict)
    """The time of the last action that has been counted, for each hook."""
    not_retested: str | None = None
    """Why it has ended, if nothing was seen to work."""
    owners: Mapping[str, int] = field(default_factory=dict)
    """The most of its jobs that each has had at one time."""

    @property
    def action_count(self) -> int:
        return len(self.actions) + self.unlisted_actions

    def to_record(self) -> dict[str, Any]:
        hours = {"core_hours": round(self.lost["core_hours"], 3), "gpu_hours": round(self.lost["gpu_hours"], 3)}
        lost = {**self.lost, **hours}
        times = {"since": self.since, "until": self.until, "last_seen": int(self.seen_at)}
        kind = {"resolved": self.until is not None, "not_retested": self.not_retested, "planned": self.planned}
        actions = {"actions": self.actions, "action_count": self.action_count}
        return {**self.finding, **times, **kind, "lost": lost, "owners": self.owners, **actions}


class Recorder:
    """One pass's changes."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def followed(self, ended_after: float) -> list[Incident]:
        """The open incidents, and those that ended after that time. Oldest first."""
        self._database.execute(
            "DELETE FROM followed WHERE (SELECT until FROM incidents WHERE number = followed.number) < ?", [ended_after]
        )
        rows = self._database.execute(
            "SELECT number, followed.json, records.json FROM followed CROSS JOIN records USING (number) ORDER BY number"
        )
        return [_incident(number, json.loads(state), json.loads(record)) for number, state, record in rows]

    def save(self, incident: Incident) -> None:
        finding, lost, database = incident.finding, incident.lost, self._database
        seconds = max(0, int(incident.until or incident.seen_at) - incident.since)
        self._add_to_totals(incident)
        incident.number = database.execute(
            "REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                *(incident.number, finding["fault"], finding["cause"], finding["blame"]["name"]),
                *(incident.since, incident.until, seconds),
                *(lost["core_hours"], lost["gpu_hours"], lost["jobs"], incident.action_count),
            ],
        ).lastrowid
        state = {"seen_at": incident.seen_at, "marks": incident.marks, "not_shown": incident.not_shown, "lost": lost}
        state["acted_at"] = incident.acted_at
        if incident.planned:
            database.execute("REPLACE INTO planned VALUES (?)", [incident.number])
        else:
            owners = ((incident.number, owner, incident.until, jobs) for owner, jobs in incident.owners.items())
            database.executemany("REPLACE INTO owners VALUES (?, ?, ?, ?)", owners)
        for table, data in (("records", incident.to_record()), ("followed", state)):
            database.execute(f"REPLACE INTO {table} VALUES (?, ?)", [incident.number, _to_json(data)])

    def _add_to_totals(self, incident: Incident) -> None:
        """Adds what it has gained since it was last saved."""
        figures = (1, incident.lost["core_hours"], incident.lost["gpu_hours"], incident.action_count)
        query = "SELECT 1, core_hours, gpu_hours, actions FROM incidents WHERE number = ?"
        saved = self._database.execute(query, [incident.number]).fetchone() or (0, 0, 0, 0)
        self._database.execute(
            "INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (fault, planned) DO UPDATE SET"
            " incidents = incidents + excluded.incidents, core_hours = core_hours + excluded.core_hours,"
            " gpu_hours = gpu_hours + excluded.gpu_hours, actions = actions + excluded.actions",
            [incident.finding["fault"], incident.planned, *(now - before for now, before in zip(figures, saved))],
        )

    def note_watched(self, now: float, longest_gap: float, cores: int = 0) -> None:
        """Records that the watcher has seen the pool, which has or should have so many `cores`."""
        [(last,)] = self._database.execute("SELECT max(until) FROM watched").fetchall()
        if cores and last is not None and 0 < int(now) - last <= longest_gap:
            self._database.execute(
                "INSERT INTO capacity VALUES (?, ?)"
                " ON CONFLICT (hour) DO UPDATE SET core_hours = core_hours + excluded.core_hours",
                [int(now) // 3600 * 3600, cores * (int(now) - last) / 3600],
            )
        extended = self._database.execute(
            "UPDATE watched SET until = max(until, :now) WHERE until = (SELECT max(until) FROM watched)"
            " AND until >= :now - :gap",
            {"now": int(now), "gap": longest_gap},
        )
        if not extended.rowcount:
            self._database.execute("INSERT INTO watched VALUES (?, ?)", [int(now), int(now)])

    def prune(self, now: float) -> None:
        """Drops what ended over `KEPT_FOR` ago, and then the oldest until the rest fits. Open incidents stay.

        A pass drops only so many for their age, so that a clock that is wrong for a while does not empty the history.
        """
        self._drop_oldest(ended_before=now - KEPT_FOR)
        while self._bytes_in_use() > MAX_BYTES and self._drop_oldest(ended_before=now):
            pass

    def _drop_oldest(self, ended_before: float) -> bool:
        """Whether there were any. Their time no longer counts as watched."""
        oldest = "SELECT until FROM incidents WHERE until < ? ORDER BY until LIMIT ?"
        ends = self._database.execute(oldest, [ended_before, _DROPPED_AT_ONCE]).fetchall()
        if ends:
            self._database.execute("DELETE FROM incidents WHERE until <= ?", ends[-1])
            self._database.execute("DELETE FROM watched WHERE until <= ?", ends[-1])
            self._database.execute("DELETE FROM capacity WHERE hour + 3600 <= ?", ends[-1])
            self._database.execute("UPDATE watched SET since = max(since, ?)", ends[-1])
        return bool(ends)

    def _bytes_in_use(self) -> int:
        pages, free, size = (_pragma(self._database, name) for name in ("page_count", "freelist_count", "page_size"))
        return (pages - free) * size


@contextlib.contextmanager
def recording(path: Path) -> Iterator[Recorder]:
    """All of the changes are on disk when it ends, or none is. A damaged file is moved aside, and reported."""
    if not path.exists():
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        os.fchmod(descriptor, 0o644)
        os.close(descriptor)
    try:
        with opened(path) as database:
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE")
            for version, statements in list(enumerate(_MIGRATIONS, 1))[version_of(database) :]:
                for statement in (*statements, f"PRAGMA user_version = {version}"):
                    database.execute(statement)
            yield Recorder(database)
            database.execute("COMMIT")
    except DamagedHistory as error:
        kept = path.replace(path.with_suffix(".damaged"))
        raise MedicError(f"{error}. It is kept as {kept.name}, and the history starts again") from None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens the history. The file must exist. An account that cannot write to it can still read."""
    try:
        database = sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=_BUSY_TIMEOUT, isolation_level=None, uri=True)
        with contextlib.closing(database):
            if (version := version_of(database)) > VERSION:
                raise MedicError(f"{path} is in format {version}, from a newer release; upgrade again, or move it away")
            yield database
    except sqlite3.Error as error:
        if type(error) is sqlite3.DatabaseError:  # its subclasses are a full disk, a lock and so on
            raise DamagedHistory(f"{path} is damaged ({error})") from None
        raise MedicError(f"{path}: {error}") from None


def version_of(database: sqlite3.Connection) -> int:
    """Gives the file's version, which is 0 until the first pass has been recorded."""
    return _pragma(database, "user_version")


def _to_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"))


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def _incident(number: int, state: dict[str, Any], record: dict[str, Any]) -> Incident:
    seen = state["seen_at"], state["marks"], state["not_shown"]
    incident = Incident(record, record["since"], *seen, record["until"], state["lost"], record["actions"], number)
    incident.planned, incident.not_retested = record.get("planned", False), record.get("not_retested")
    incident.unlisted_actions = record.get("action_count", len(incident.actions)) - len(incident.actions)
    incident.acted_at, incident.owners = state.get("acted_at", {}), record.get("owners", {})
    return incident
