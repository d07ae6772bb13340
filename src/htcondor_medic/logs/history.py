"""What the logs have said so far, folded into a bounded record. Live hooks keep it from pass to pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from htcondor_medic.attributes import cluster_of
from htcondor_medic.model import Evidence
from htcondor_medic.text import safe

MAX_STREAKS = 1000
MAX_JOBS = 50_000
"""Jobs followed by name, over all streaks; and attempts followed at once."""
MAX_NOTES = 5000
_LONGEST_ROUND = 5
"""Failures that follow one another without a pause are a new round after so many seconds."""

V = TypeVar("V")


class Line(NamedTuple):
    """One entry of a log, with its continuation lines joined."""

    text: str
    log: str
    """The same for all the files of one log, over rotation."""
    source: str
    number: int | None
    time: float | None
    dated: bool
    """Whether `time` has a real year."""
    job: str | None
    writer: str | None
    """The daemon that wrote it, in lower case, or "job" for a job's event log."""


@dataclass
class JobFailures:
    times: int = 0
    last: float | None = None
    done: bool = False
    """It has since run, ended or been held."""
    words: str = ""


@dataclass
class Streak:
    """One trouble, as one log repeats it."""

    fault: str
    cause: str
    log: str
    host: str | None
    daemon: str | None
    facts: dict[str, str] = field(default_factory=dict)
    jobs: dict[str, JobFailures] = field(default_factory=dict)
    count: int = 0
    rounds: int = 0
    """Failures that come together, as when a host goes down under many jobs, are one round."""
    round_tick: int = 0
    round_time: float = 0
    first: float | None = None
    last: float | None = None
    dated: bool = False
    gap: float = 0
    """The time between the last two rounds."""
    longest: float = 0
    """The longest that a job ran before it failed."""
    over: bool = False
    ended: float | None = None
    lines: list[list[Any]] = field(default_factory=list)
    """The first two and the latest, each as its source, number, text and time."""

    @property
    def key(self) -> str:
        return f"{self.fault}|{self.cause}|{self.log}|{self.host}|{self.daemon}"

    @property
    def evidence(self) -> list[Evidence]:
        return [Evidence(safe(source), number, safe(text)) for source, number, text, _ in self.lines]

    @property
    def open_jobs(self) -> dict[str, JobFailures]:
        return {job: failures for job, failures in self.jobs.items() if not failures.done}


class Attempt(NamedTuple):
    """A job's present try at running."""

    host: str | None
    time: float | None
    tick: int


class Ledger:
    def __init__(self, *, live: bool) -> None:
        self.live = live
        self.streaks: dict[str, Streak] = {}
        self.attempts: dict[tuple[str, str], Attempt] = {}
        self.worked: dict[tuple[str, str], float | None] = {}
        """When a job of a cluster last began an attempt on a host that went well, by cluster and host."""
        self.notes: dict[tuple[str, str], Any] = {}
        """What a later line needs to know of an earlier one, by log and topic."""
        self.tick = 0
        self.overflowed = False
        self._by_job: dict[tuple[str, str], set[str]] = {}
        self._by_place: dict[tuple[str, str, str | None], set[str]] = {}

    def note(
        self,
        line: Line,
        fault: str,
        cause: str,
        host: str | None,
        *,
        daemon: str | None = None,
        job: str | None = None,
        attempt: Attempt | None = None,
        words: str = "",
        **facts: str | None,
    ) -> Streak:
        """Enters one failure."""
        key = f"{fault}|{cause}|{line.log}|{host}|{daemon}"
        streak = self.streaks.pop(key, None) or Streak(fault, cause, line.log, host, daemon, first=line.time)
        self.add(streak)
        self.tick += 1
        apart = line.time - streak.last if line.time is not None and streak.last is not None else None
        later = apart is None or abs(apart) > 1 or abs((line.time or 0) - streak.round_time) > _LONGEST_ROUND
        if not streak.rounds or (attempt.tick >= streak.round_tick if attempt else later):
            streak.rounds, streak.round_tick, streak.round_time = streak.rounds + 1, self.tick, line.time or 0
            streak.gap = max(apart or 0, streak.gap * 0.8)
        if attempt and attempt.time is not None and line.time is not None:
            streak.longest = max(streak.longest, line.time - attempt.time)
        streak.count, streak.last, streak.dated, streak.over = streak.count + 1, line.time, line.dated, False
        streak.facts.update({name: value[:300] for name, value in facts.items() if value is not None})
        streak.lines[2:] = [*streak.lines[2:][-1:], [line.source, line.number, line.text[:800], line.time]]
        if job:
            self.blame(streak, job, words)
        return streak

    def add(self, streak: Streak) -> None:
        self.streaks[streak.key] = streak
        self._by_place.setdefault((streak.fault, streak.log, streak.host), set()).add(streak.key)
        if len(self.streaks) > MAX_STREAKS:
            self.overflowed = True
            self.drop(next(iter(self.streaks.values())))

    def blame(self, streak: Streak, job: str, words: str = "", times: int = 1) -> None:
        """Counts a streak's latest failure against a job."""
        if job not in streak.jobs and len(self._by_job) >= MAX_JOBS:
            self.overflowed = True
            return
        failures = streak.jobs.setdefault(job, JobFailures())
        failures.times, failures.last, failures.done = failures.times + times, streak.last, False
        failures.words = safe(words, 200) if words else failures.words
        self._by_job.setdefault((streak.log, job), set()).add(streak.key)

    def retract(self, key: str | None, job: str | None = None) -> None:
        """Takes back a streak's latest failure, which a later line has explained."""
        if streak := self.streaks.get(key or ""):
            streak.count -= 1
            streak.rounds = min(streak.rounds, streak.count)
            del streak.lines[-1:]
            if job in streak.jobs:
                streak.jobs[job].times -= 1
                if not streak.jobs[job].times:
                    self.forget(streak, job)
            if streak.count <= 0:
                self.drop(streak)

    def at(self, fault: str, log: str, host: str | None) -> list[Streak]:
        keys = self._by_place.get((fault, log, host))
        return [self.streaks[key] for key in keys] if keys else []

    def of_job(self, log: str, job: str) -> list[Streak]:
        keys = self._by_job.get((log, job))
        return [self.streaks[key] for key in keys] if keys else []

    def of(self, *faults: str) -> list[Streak]:
        return [streak for streak in self.streaks.values() if streak.fault in faults]

    def end(self, streak: Streak, time: float | None) -> None:
        """The log shows recovery. Over saved logs the streak stays, to be reported as resolved."""
        if self.live:
            self.drop(streak)
        elif not streak.over:
            streak.over, streak.ended = True, time

    def drop(self, streak: Streak) -> None:
        for job in list(streak.jobs):
            self.forget(streak, job)
        del self.streaks[streak.key]
        _discard(self._by_place, (streak.fault, streak.log, streak.host), streak.key)

    def forget(self, streak: Streak, job: str) -> None:
        del streak.jobs[job]
        _discard(self._by_job, (streak.log, job), streak.key)

    def begin(self, line: Line, job: str, host: str | None) -> None:
        self.tick += 1
        _put(self.attempts, (line.log, job), Attempt(host, line.time, self.tick), MAX_JOBS)

    def finish(self, line: Line) -> Attempt | None:
        """Ends the attempt of the line's job, and gives it."""
        return self.attempts.pop((line.log, line.job or ""), None)

    def fail(self, line: Line) -> Attempt | None:
        """As `finish`, for an attempt that has failed, though it may have lasted long enough to pass for a success."""
        attempt, cluster = self.finish(line), cluster_of(line.job or "")
        if attempt and attempt.host and self.worked.get((cluster, attempt.host)) == attempt.time:
            self.worked.pop((cluster, attempt.host), None)
        return attempt

    def succeed(self, job: str, attempt: Attempt) -> None:
        if attempt.host:
            _put(self.worked, (cluster_of(job), attempt.host), attempt.time, MAX_NOTES)

    def jot(self, log: str, topic: str, value: object) -> None:
        _put(self.notes, (log, topic), value, MAX_NOTES)

    def recall(self, line: Line, topic: str, within: float | None = None) -> Any:
        """A note. With `within`, it is a list that starts with a time, and counts only if that is so recent."""
        note = self.notes.get((line.log, topic))
        if note and within is not None and None not in (note[0], line.time) and abs(line.time - note[0]) > within:
            return None
        return note

    def to_json(self) -> dict[str, Any]:
        def flat(streak: Streak) -> dict[str, Any]:
            jobs = {job: list(vars(failures).values()) for job, failures in streak.jobs.items()}
            lines = [[source, number, safe(text), time] for source, number, text, time in streak.lines]
            return {
                **vars(streak),
                "jobs": jobs,
                "lines": lines,
                "facts": {k: safe(v) for k, v in streak.facts.items()},
            }

        return {
            "tick": self.tick,
            "streaks": [flat(streak) for streak in self.streaks.values()],
            "attempts": [[*key, *attempt] for key, attempt in self.attempts.items()],
            "worked": list(_rows(self.worked)),
            "notes": list(_rows(self.notes)),
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> Ledger:
        ledger = Ledger(live=True)
        ledger.tick = int(data["tick"])
        for fields in data["streaks"]:
            streak = Streak(**{**fields, "jobs": {job: JobFailures(*row) for job, row in fields["jobs"].items()}})
            ledger.add(streak)
            for job in streak.jobs:
                ledger._by_job.setdefault((streak.log, job), set()).add(streak.key)
        ledger.attempts = {(log, job): Attempt(*rest) for log, job, *rest in data["attempts"]}
        ledger.worked = {(cluster, host): time for cluster, host, time in data["worked"]}
        ledger.notes = {(log, topic): value for log, topic, value in data["notes"]}
        return ledger


def _put(table: dict[tuple[str, str], V], key: tuple[str, str], value: V, limit: int) -> None:
    """Enters a value. A table that is full loses its older half."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        for old in list(table)[: limit // 2]:
            del table[old]


def _discard(index: dict[Any, set[str]], place: object, key: str) -> None:
    index[place].discard(key)
    if not index[place]:
        del index[place]


def _rows(table: dict[tuple[str, str], Any]) -> Iterator[list[Any]]:
    return ([*key, value] for key, value in table.items())
