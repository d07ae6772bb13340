"""Joins a fault's series of failures into one account for each host, over all the logs that saw it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from htcondor_medic.attributes import job_order
from htcondor_medic.condor.address import Address
from htcondor_medic.detect.counting import count_failures
from htcondor_medic.detect.fault import Fault
from htcondor_medic.logs.attempts import KEPT_FOR
from htcondor_medic.logs.failures import FailureSeries, JobFailures, subject_of_series
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.routine import OWN_HOST
from htcondor_medic.model import MAX_EVIDENCE, Evidence, FindingFields, Symptom, abridged
from htcondor_medic.observe.execute_points import ExecutePoint
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.schedd import Schedd
from htcondor_medic.text import date_and_time, duration, safe_error

if TYPE_CHECKING:
    from typing_extensions import Unpack

NOTABLE_SKEW = 30
_AHEAD, _BEHIND = 55, -240
"""The least live skew that is mentioned. A stalled startd sends its ad minutes late, which looks like a slow clock."""


class Skew(NamedTuple):
    """How far a StartLog's clock is ahead of the ShadowLog's."""

    seconds: float
    host: str


@dataclass(frozen=True)
class HostFailures:
    fault: Fault
    host: str | None
    series: tuple[FailureSeries, ...]
    """The one that names the cause comes first."""
    resolved: bool
    skew: float
    skew_of_logs: Mapping[str, Skew]
    is_saved: bool = False
    is_untried: bool = False
    """The failures have stopped, and nothing has succeeded since."""

    @property
    def subject(self) -> str:
        return subject_of_series(self.host, self.series[0].daemon)

    @property
    def cause(self) -> str:
        return self.series[0].cause

    @property
    def bursts(self) -> int:
        """As the log that saw most has it, so that a failure in two logs is not counted twice."""
        return _most((series.log, series.bursts) for series in self.series)

    @property
    def count(self) -> int:
        return count_failures(self.series) if self.is_saved else _most((one.log, one.count) for one in self.series)

    @property
    def first(self) -> float | None:
        return min((one.first for one in self.series if one.dated and one.first is not None), default=None)

    @property
    def last(self) -> float:
        return max(series.last or 0 for series in self.series)

    @property
    def facts(self) -> dict[str, str]:
        return {name: value for series in reversed(self.series) for name, value in series.facts.items()}

    @functools.cached_property
    def jobs(self) -> dict[str, JobFailures]:
        return {job: failures for series in reversed(self.series) for job, failures in series.jobs.items()}

    @functools.cached_property
    def open_jobs(self) -> dict[str, int]:
        """How often each job has failed that has not run since."""
        times: dict[str, int] = {}
        for series in self.series:
            for job in series.open_jobs:
                times[job] = times.get(job, 0) + series.jobs[job].times
        return times

    def symptom(
        self,
        *,
        cause: str | None = None,
        facts: Mapping[str, object] | None = None,
        also: Iterable[str] = (),
        seen_by: Schedd | None = None,
        error: str = "",
        **fields: Unpack[FindingFields],
    ) -> Symptom:
        """What the logs show, with `fields` in place of theirs."""
        sentences = list(also)
        if abs(self.skew) >= NOTABLE_SKEW:
            way = "ahead of" if self.skew > 0 else "behind"
            sentences.append(f"That host's clock is about {duration(abs(self.skew))} {way} the schedd's.")
        if self.is_untried:
            sentences.append(f"It last failed at {date_and_time(self.last)}, and has not been seen to work since.")
        from_logs = FindingFields(
            daemon=self.series[0].daemon,
            schedd=seen_by.name if seen_by else None,
            jobs=tuple(self.jobs),
            since=None if self.first is None else int(self.first),
            count=self.count,
            last_seen=int(self.last) if self.is_saved and self.first is not None else None,
            resolved=self.resolved,
            evidence=self._timeline(),
        )
        from_logs.update(fields)
        from_logs["jobs"] = tuple(sorted(from_logs["jobs"], key=job_order))
        known = {**own_address(seen_by), **self.facts, **(facts or {})}
        finding = self.fault.finding(cause or self.cause, self.host, known, also=sentences, **from_logs)
        return Symptom(finding, self.subject, error=safe_error(error, 240))

    def _timeline(self) -> tuple[Evidence, ...]:
        """Each log's first and last lines, in the order in which they really happened."""
        times: dict[Evidence, float] = {}
        for part in (slice(1), slice(-1, None), slice(1, 2)):
            for series in self.series[:MAX_EVIDENCE]:
                for quote in series.quotes[part]:
                    times[quote.evidence] = _true_time(series, quote.time, self.skew_of_logs)
        return tuple(sorted(abridged(times), key=lambda item: (times[item], item.source, item.line or 0)))


def own_address(schedd: Schedd | None) -> dict[str, str]:
    """As facts. A connection goes to the schedd's port, and comes from any port of its host."""
    address = Address.parse(schedd.address) if schedd else None
    return {
        "own_address": str(address or "the schedd's address"),
        "own_ip": address.ip if address else "the schedd's host",
    }


def live_failures(
    seen: Observations, history: LogHistory, fault: Fault, points: Mapping[str, ExecutePoint] | None = None
) -> list[HostFailures]:
    """A fault's failures in the live logs, by host.

    The latest failure names the cause, so that a cause that has been fixed is not named.
    """
    found, order = [], list(fault.causes)
    for host, group in _by_host(history, history.failures.of(fault.name), seen.host):
        latest = max(series.last or 0 for series in group)
        if seen.now - latest > KEPT_FOR:
            seen.not_retested(fault.name, host, f"nothing has been tried there for {duration(KEPT_FOR)}")
            continue
        is_awaited = (fault.name, subject_of_series(host, group[0].daemon)) in seen.awaiting_success
        is_untried = is_awaited and all(seen.now - (one.last or 0) > one.lifetime(seen.period) for one in group)
        group.sort(key=lambda one: (latest - (one.last or 0) > 1.5 * one.gap + 2, order.index(one.cause)))
        skew = (points or {}).get(host or "", ExecutePoint()).skew
        skew = 0 if _BEHIND < skew < _AHEAD else round(skew / 60) * 60
        found.append(HostFailures(fault, host, tuple(group), False, skew, {}, is_untried=is_untried))
    return found


def saved_failures(
    history: LogHistory, fault: Fault, series: Iterable[FailureSeries] | None = None
) -> list[HostFailures]:
    found, order, skews = [], list(fault.causes), _skew_of_logs(history)
    for host, group in _by_host(history, history.failures.of(fault.name) if series is None else series, None):
        group.sort(key=lambda one: (one.over, order.index(one.cause)))
        skew = next((skew.seconds for skew in skews.values() if history.host_at(skew.host) == host), 0)
        found.append(HostFailures(fault, host, tuple(group), _recovered(group, skews), skew, skews, True))
    return found


def _by_host(
    history: LogHistory, all_series: Iterable[FailureSeries], own_host: str | None
) -> list[tuple[str | None, list[FailureSeries]]]:
    """Groups series by host and daemon.

    A series that names no host is about the host of its own log, unless that is a shadow's.
    """
    groups: dict[tuple[str | None, str | None], list[FailureSeries]] = {}
    for series in all_series:
        is_own = history.live or series.writer != "shadow" or series.cause == "ShadowError" or not series.jobs
        host = series.host or own_host or (history.notes.of_log(series.log, OWN_HOST) if is_own else None)
        groups.setdefault((host and history.host_at(host), series.daemon), []).append(series)
    for (host, daemon), nameless in list(groups.items()):
        named = [key for key in groups if key[0] and key[1] == daemon] if host is None else []
        if len(named) == 1 and not {one.log for one in nameless} & {one.log for one in groups[named[0]]}:
            groups[named[0]] += groups.pop((host, daemon))
    return [(host, group) for (host, _), group in groups.items()]


def _most(counts: Iterable[tuple[str, int]]) -> int:
    by_log: dict[str, int] = {}
    for log, count in counts:
        by_log[log] = by_log.get(log, 0) + count
    return max(by_log.values())


def _true_time(series: FailureSeries, time: float | None, skews: Mapping[str, Skew]) -> float:
    return (time or 0) - (skews[series.log].seconds if series.log in skews else 0)


def _recovered(group: list[FailureSeries], skews: Mapping[str, Skew]) -> bool:
    """Whether every log shows recovery, or one shows it after the last failure in any."""
    if all(series.over for series in group):
        return True
    if any(series.last is None for series in group) or len({series.dated for series in group}) > 1:
        return False
    last = max(_true_time(series, series.last, skews) for series in group)
    failing = {job for series in group for job in series.jobs}
    failing -= {job for series in group if series.over for job in series.jobs}
    return not failing and any(one.over and _true_time(one, one.ended, skews) > last + 2 for one in group)


def _skew_of_logs(history: LogHistory) -> dict[str, Skew]:
    """From the job starts that a StartLog and a ShadowLog both record."""
    by_shadow: dict[str, list[tuple[float, str]]] = {}
    for start in history.job_starts["shadow"]:
        by_shadow.setdefault(start.job, []).append((start.time, start.host or ""))
    by_startd: dict[tuple[str, str], list[float]] = {}
    for start in history.job_starts["startd"]:
        by_startd.setdefault((start.log, start.job), []).append(start.time)
    offsets: dict[str, list[Skew]] = {}
    for (log, job), times in by_startd.items():
        if len(times) == len(by_shadow.get(job, ())):
            pairs = zip(times, by_shadow[job])
            offsets.setdefault(log, []).extend(Skew(there - here, host) for there, (here, host) in pairs)
    return {
        log: min(found)
        for log, found in offsets.items()
        if max(found).seconds - min(found).seconds <= 3 and abs(min(found).seconds) < 86400
    }
