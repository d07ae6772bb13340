"""Each job's attempts to run: where they go well, and where they fail at once.

Routine failures cost no lasting memory: a host keeps only those that began after the last job that ran well there.
"""

from __future__ import annotations

import enum
import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from htcondor_medic.attributes import cluster_of
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.notes import put_bounded

MAX_ATTEMPTS = 200_000
MAX_CLUSTERS = 20_000
MAX_HOSTS = 20_000
MAX_FAILED = 100_000
"""Failed attempts, over all hosts. Beyond this the hosts with the fewest lose theirs."""
KEPT_FOR = 86400
"""How long a live hook remembers a host's failures when nothing succeeds there."""
_LONGEST_FAILURE = 300

Key = tuple[str, str]
"""A log and a job."""


class Failure(str, enum.Enum):
    """How an attempt failed. The values are stored, and are public as the causes of a bad host."""

    SCRATCH_DIR = "ScratchDir"
    NO_CONNECTION_BACK = "NoConnectionBack"
    STARTER_DIES = "StarterDies"
    STARTER_ERROR = "StarterError"
    HELD = "JobsHeld"
    EXIT = "JobsExitAtOnce"


class Attempt(NamedTuple):
    host: str | None
    time: float | None
    order: int
    """How many attempts of any job have begun, with this one."""
    starts_before: int = 0
    failures_before: int = 0
    """Its cluster's totals when it began."""
    order_at_end: int = 0
    seemed_good: bool = False
    """It had lasted long enough to count as running well."""


_attempt = functools.partial(tuple.__new__, Attempt)
"""Quicker than the constructor, for the millions in a large log."""


class FailedAttempt(NamedTuple):
    job: str
    time: float
    """When it began."""
    ended: float
    how: Failure
    starts_before: int
    failures_before: int


@dataclass
class ClusterTotals:
    first: float
    last: float
    starts: int = 0
    """Without those that were evicted or removed too early to tell anything."""
    failures: int = 0
    longest_failure: float = 0
    good_hosts: list[str] = field(default_factory=list)
    """Up to two of those where it has run well."""


@dataclass
class HostRecord:
    failed: list[FailedAttempt] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    """Of the latest few failures."""
    good_start: float | None = None
    """When the latest job that ran well here began."""
    good_until: float = 0
    """When a job that ran well here last ended."""
    longest_failure: float = 0


class Attempts:
    def __init__(self) -> None:
        self.open: dict[Key, Attempt] = {}
        self.undecided: dict[Key, Attempt] = {}
        """The open attempts that are too young to count as running well, oldest first."""
        self.clusters: dict[str, ClusterTotals] = {}
        self.hosts: dict[str, HostRecord] = {}
        self.order = 0
        self.good_runs = 0.0
        """How many attempts have run well. A live hook lets this fade over a week."""
        self._failed_since_trim = 0

    def begin(self, key: Key, name: str, time: float | None, host: str | None) -> None:
        """Starts a job's attempt.

        `name` is the job's cluster. This and `succeed` take no `Line`, since a large log has millions of them.
        """
        if key in self.open:
            self._cut_short(key, time)
        self.order += 1
        if not (cluster := self.clusters.get(name)):
            put_bounded(self.clusters, name, cluster := ClusterTotals(time or 0, 0), MAX_CLUSTERS)
        self.open[key] = self.undecided[key] = _attempt(
            (host, time, self.order, cluster.starts, cluster.failures, 0, False)
        )
        cluster.starts += 1
        cluster.last = time or 0
        if len(self.open) > MAX_ATTEMPTS:
            for old in list(self.open)[: MAX_ATTEMPTS // 2]:
                del self.open[old]
                self.undecided.pop(old, None)

    def succeed(self, key: Key, name: str, time: float | None) -> None:
        """Ends a job's attempt, which has run well."""
        if attempt := self.open.pop(key, None):
            host = (
                self._ran_well(name, attempt) if self.undecided.pop(key, None) else self.hosts.get(attempt.host or "")
            )
            if host and time and time > host.good_until:
                host.good_until = time

    def end(self, line: Line) -> Attempt | None:
        """Ends the attempt of the line's job in any other way, and gives it. If it has failed, call `failed` next."""
        key = line.log, line.job or ""
        return self._cut_short(key, line.time) if key in self.open else None

    def _cut_short(self, key: Key, time: float | None) -> Attempt:
        attempt, undecided = self.open.pop(key), self.undecided.pop(key, None)
        if undecided and (cluster := self.clusters.get(cluster_of(key[1]))):
            cluster.starts -= 1
        if not undecided and (host := self.hosts.get(attempt.host or "")):
            host.good_until = max(host.good_until, time or 0)
        return attempt._replace(order_at_end=self.order, seemed_good=not undecided)

    def failed(self, line: Line, attempt: Attempt, how: Failure) -> None:
        """For an attempt that `end` has given."""
        if not (line.job and attempt.host) or attempt.time is None or line.time is None:
            return
        host, lasted = self.host(attempt.host), min(line.time - attempt.time, _LONGEST_FAILURE)
        if cluster := self.clusters.get(cluster_of(line.job)):
            cluster.starts += not attempt.seemed_good
            cluster.failures += 1
            cluster.longest_failure = max(cluster.longest_failure, lasted)
        if attempt.seemed_good and host.good_start in (attempt.time, None):
            host.good_start, host.good_until = None, 0
        host.longest_failure = max(0.9 * host.longest_failure, lasted)
        if host.good_start is None or attempt.time > host.good_start:
            host.failed.append(
                FailedAttempt(line.job, attempt.time, line.time, how, attempt.starts_before, attempt.failures_before)
            )
            host.lines = [*host.lines[-2:], line]
            self._trim()

    def decide(self, now: float, at_least: float) -> None:
        """Counts an attempt as running well once it has lasted much longer than those that failed."""
        decided = []
        for key, attempt in self.undecided.items():
            if attempt.time is None:
                continue
            if now - attempt.time <= at_least:
                break
            records = self.hosts.get(attempt.host or ""), self.clusters.get(cluster_of(key[1]))
            if now - attempt.time > 2 * max((one.longest_failure for one in records if one), default=0) + 2:
                decided.append(key)
        for key in decided:
            self._ran_well(cluster_of(key[1]), self.undecided.pop(key))

    def expire(self, now: float, elapsed: float) -> None:
        """Keeps a live hook's state small."""
        for key in [key for key, attempt in self.open.items() if abs(now - (attempt.time or 0)) > 3600]:
            del self.open[key]
            self.undecided.pop(key, None)
        self.clusters = {name: totals for name, totals in self.clusters.items() if abs(now - totals.last) < 6 * 3600}
        for name, host in list(self.hosts.items()):
            last = host.failed[-1].time if host.failed else max(host.good_start or 0, host.good_until)
            if abs(now - last) > (KEPT_FOR if host.failed else 6 * 3600):
                del self.hosts[name]
        self.good_runs *= max(0.0, 1 - elapsed / (7 * 86400))

    def host(self, name: str) -> HostRecord:
        if not (record := self.hosts.get(name)):
            put_bounded(self.hosts, name, record := HostRecord(), MAX_HOSTS)
        return record

    def clear(self, name: str, until: float) -> HostRecord:
        """Forgets the failures that began on this host by then."""
        host = self.hosts.get(name) or self.host(name)
        if host.good_start is None or until > host.good_start:
            host.good_start = until
            if host.failed:
                host.failed = [failed for failed in host.failed if failed.time > until]
                host.lines = host.lines if host.failed else []
        return host

    def running_well(self) -> set[str | None]:
        """The hosts that have such a job now."""
        return {attempt.host for key, attempt in self.open.items() if key not in self.undecided}

    def undecided_by_cluster(self) -> Counter[str]:
        return Counter(cluster_of(job) for _, job in self.undecided)

    def _ran_well(self, name: str, attempt: Attempt) -> HostRecord | None:
        self.good_runs += 1
        if not (host := attempt.host):
            return None
        cluster = self.clusters.get(name)
        if cluster and len(cluster.good_hosts) < 2 and host not in cluster.good_hosts:
            cluster.good_hosts.append(host)
        return self.clear(host, attempt.time or 0)

    def _trim(self) -> None:
        self._failed_since_trim += 1
        if self._failed_since_trim >= MAX_FAILED // 4:
            self._failed_since_trim, room = 0, MAX_FAILED
            for host in sorted(self.hosts.values(), key=lambda host: -len(host.failed)):
                del host.failed[: max(0, len(host.failed) - min(room, MAX_FAILED // 5))]
                room -= len(host.failed)
