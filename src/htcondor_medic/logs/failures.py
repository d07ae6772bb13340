"""The failures that the logs have shown, as one bounded series for each fault, cause and place."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from htcondor_medic.logs.attempts import Attempt
from htcondor_medic.logs.line import Line
from htcondor_medic.model import Evidence
from htcondor_medic.text import safe, safe_error

MAX_SERIES = 1000
"""Of each fault, so that a flood of one cannot push out another."""
MAX_SAVED_SERIES = 20_000
"""Where each job has a log of its own, each has its own series too."""
MAX_JOBS = 50_000
"""Jobs that are followed by id, over all series."""
LONE_FAILURE = 900
"""How long a live series waits for its failure to repeat."""
_LONGEST_BURST = 5
"""Failures that follow one another without a pause are a new burst after so many seconds."""

K = TypeVar("K")


class Quote(NamedTuple):
    """A line that is kept as evidence."""

    source: str
    number: int | None
    text: str
    time: float | None

    @staticmethod
    def of(line: Line) -> Quote:
        return Quote(line.source, line.number, line.text[:800], line.time)

    @property
    def evidence(self) -> Evidence:
        return Evidence(safe(self.source), self.number, safe(self.text))


@dataclass
class JobFailures:
    times: int = 0
    last: float | None = None
    error: str = ""
    first: float | None = None


@dataclass
class FailureSeries:
    """One failure, as one log repeats it."""

    fault: str
    cause: str
    log: str
    host: str | None
    daemon: str | None
    facts: dict[str, str] = field(default_factory=dict)
    """Values for the blanks in the cause's reason and advice."""
    jobs: dict[str, JobFailures] = field(default_factory=dict)
    open_jobs: set[str] = field(default_factory=set)
    """Those that have not run, ended or been held since."""
    count: int = 0
    bursts: int = 0
    """Failures that come together, as when a host goes down under many jobs, are one burst."""
    burst_order: int = 0
    """How many attempts had begun when the last burst began."""
    burst_time: float = 0
    first: float | None = None
    last: float | None = None
    dated: bool = False
    gap: float = 0
    """The time between the last two bursts."""
    longest: float = 0
    """The longest that a job ran before it failed."""
    conclusive: bool = False
    """For failures that also happen in a healthy pool: the log has shown that this one is more than that."""
    behind_ccb: bool = False
    had_started: bool = False
    """A job had begun to run before one of these failures."""
    over: bool = False
    ended: float | None = None
    quotes: list[Quote] = field(default_factory=list)
    """The first two lines and the latest two."""

    @property
    def writer(self) -> str:
        return self.log.rpartition(":")[2]

    @property
    def key(self) -> str:
        return f"{self.fault}|{self.cause}|{self.log}|{self.host}|{self.daemon}"

    def lifetime(self, period: float) -> float:
        """The seconds without a failure after which it has stopped."""
        repeating = max(2.5 * self.gap, 1.5 * period + 2) + 2 * self.longest
        return LONE_FAILURE if self.bursts < 2 else repeating


def subject_of_series(host: str | None, daemon: str | None) -> str:
    """Tells one fault's findings apart."""
    return f"{host} {daemon}"


def host_of_subject(subject: str) -> str:
    return subject.rpartition(" ")[0]


def subject_of_cluster(host: str | None, cluster: str) -> str:
    """The same, for a fault that has a finding for each cluster."""
    return f"{host} {cluster}"


class Failures:
    def __init__(self, *, keep_ended: bool) -> None:
        self.series: dict[str, FailureSeries] = {}
        self.overflowed_at: float | None = None
        """When a series or a job last had to be left out."""
        self._keep_ended = keep_ended
        self._by_fault: dict[str, set[str]] = {}
        self._by_job: dict[tuple[str, str], set[str]] = {}
        self._by_place: dict[tuple[str, str, str | None], set[str]] = {}

    def record(
        self,
        line: Line,
        fault: str,
        cause: str,
        host: str | None,
        *,
        daemon: str | None = None,
        job: str | None = None,
        attempt: Attempt | None = None,
        error: str = "",
        facts: Mapping[str, str | None] | None = None,
    ) -> FailureSeries:
        key = f"{fault}|{cause}|{line.log}|{host}|{daemon}"
        series = self.series.get(key) or self.add(FailureSeries(fault, cause, line.log, host, daemon, first=line.time))
        apart = line.time - series.last if line.time is not None and series.last is not None else None
        later = apart is None or abs(apart) > 1 or abs((line.time or 0) - series.burst_time) > _LONGEST_BURST
        if not series.bursts or (attempt.order > series.burst_order if attempt else later):
            series.bursts, series.burst_time = series.bursts + 1, line.time or 0
            series.burst_order = attempt.order_at_end if attempt else series.burst_order
            series.gap = max(apart or 0, series.gap * 0.8)
        series.had_started |= attempt is not None
        if attempt and attempt.time is not None and line.time is not None:
            series.longest = max(series.longest, line.time - attempt.time)
        series.count, series.last, series.dated, series.over = series.count + 1, line.time, line.dated, False
        series.facts.update({name: value[:300] for name, value in (facts or {}).items() if value is not None})
        series.quotes[2:] = [*series.quotes[2:][-1:], Quote.of(line)]
        if job:
            self.count_against(series, job, error)
        return series

    def add(self, series: FailureSeries) -> FailureSeries:
        most = MAX_SAVED_SERIES if self._keep_ended else MAX_SERIES
        if len(self._by_fault.get(series.fault, ())) >= most:
            self.overflowed_at = series.first or 0
            least_first = sorted(self.of(series.fault), key=lambda old: (not old.over, old.bursts > 1, old.last or 0))
            for old in least_first[: most // 10]:
                self.drop(old)
        self.series[series.key] = series
        self._by_fault.setdefault(series.fault, set()).add(series.key)
        self._by_place.setdefault((series.fault, series.log, series.host), set()).add(series.key)
        for job in series.jobs:
            self._by_job.setdefault((series.log, job), set()).add(series.key)
        return series

    def count_against(self, series: FailureSeries, job: str, error: str = "") -> None:
        """Says which job the latest failure of a series was."""
        if job not in series.jobs and len(self._by_job) >= MAX_JOBS:
            self.overflowed_at = series.last or 0
            return
        failures = series.jobs.setdefault(job, JobFailures(first=series.last))
        failures.times, failures.last = failures.times + 1, series.last
        series.open_jobs.add(job)
        failures.error = safe_error(error, 240) if error else failures.error
        self._by_job.setdefault((series.log, job), set()).add(series.key)

    def retract(self, key: str | None, job: str | None = None) -> None:
        """Takes back the latest failure of a series, because a later line has explained it."""
        if series := self.series.get(key or ""):
            series.count -= 1
            series.bursts = min(series.bursts, series.count)
            del series.quotes[-1:]
            if job in series.jobs:
                series.jobs[job].times -= 1
                if not series.jobs[job].times:
                    self._forget_job(series, job)
            if series.count <= 0:
                self.drop(series)

    def at(self, fault: str, log: str, host: str | None) -> list[FailureSeries]:
        keys = self._by_place.get((fault, log, host))
        return [self.series[key] for key in keys] if keys else []

    def of_job(self, log: str, job: str) -> list[FailureSeries]:
        keys = self._by_job.get((log, job))
        return [self.series[key] for key in keys] if keys else []

    def of(self, fault: str) -> list[FailureSeries]:
        return [series for series in self.series.values() if series.fault == fault]

    def job_recovered(self, log: str, job: str, time: float | None) -> None:
        for series in self.of_job(log, job):
            series.open_jobs.discard(job)
            if self._keep_ended and not series.open_jobs:
                self.end(series, time)

    def end(self, series: FailureSeries, time: float | None) -> None:
        """Ends a series. The log shows recovery. Over saved logs the series stays, to be reported as resolved."""
        if not self._keep_ended:
            self.drop(series)
        elif not series.over:
            series.over, series.ended = True, time

    def expire(self, log: str, now: float, period: float, keep: Callable[[FailureSeries], bool]) -> None:
        """Drops from a live log's series whatever has stopped happening, but for those to `keep`."""
        for series in [series for series in self.series.values() if series.log == log]:
            lifetime = series.lifetime(period)
            series.last = min(series.last or now, now)  # the clock may have been set back
            series.first = min(series.first or now, now)
            if now - series.last > lifetime:
                if not keep(series):
                    self.drop(series)
                continue
            for job, failures in list(series.jobs.items()):
                if now - (failures.last or now) > max(lifetime, LONE_FAILURE):
                    self._forget_job(series, job)
        if self.overflowed_at is not None and abs(now - self.overflowed_at) > 3 * period:
            self.overflowed_at = None

    def drop(self, series: FailureSeries) -> None:
        for job in list(series.jobs):
            self._forget_job(series, job)
        del self.series[series.key]
        _discard(self._by_fault, series.fault, series.key)
        _discard(self._by_place, (series.fault, series.log, series.host), series.key)

    def _forget_job(self, series: FailureSeries, job: str) -> None:
        del series.jobs[job]
        series.open_jobs.discard(job)
        _discard(self._by_job, (series.log, job), series.key)


def _discard(index: dict[K, set[str]], place: K, key: str) -> None:
    index[place].discard(key)
    if not index[place]:
        del index[place]
