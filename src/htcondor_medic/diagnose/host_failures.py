"""Turns the ledger's streaks into troubles: one for each host, joined across the logs that saw it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from htcondor_medic.attributes import job_order
from htcondor_medic.diagnose import routine
from htcondor_medic.diagnose.fault import Fault
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.logs.history import JobFailures, Ledger, Streak
from htcondor_medic.model import MAX_EVIDENCE, Evidence, Finding, abridged
from htcondor_medic.text import duration

LONE_FAILURE = 900
"""How long a live ledger waits for a failure to repeat."""
NOTABLE_SKEW = 30
_LATE_UPDATE = 55
"""A stalled startd sends its ad this late at most, which looks like a slow clock."""


@dataclass(frozen=True)
class Trouble:
    fault: Fault
    host: str | None
    streaks: tuple[Streak, ...]
    """The one that names the cause comes first."""
    resolved: bool
    skew: float
    skewed_logs: Mapping[str, tuple[float, str]] = field(default_factory=dict)

    @property
    def cause(self) -> str:
        return self.streaks[0].cause

    @property
    def rounds(self) -> int:
        """As the log that saw most has it, so that a failure in two logs is not counted twice."""
        return self._most("rounds")

    @property
    def first(self) -> float | None:
        return min((streak.first for streak in self.streaks if streak.dated and streak.first is not None), default=None)

    @property
    def facts(self) -> dict[str, str]:
        return {name: value for streak in reversed(self.streaks) for name, value in streak.facts.items()}

    @functools.cached_property
    def jobs(self) -> dict[str, JobFailures]:
        return {job: failures for streak in reversed(self.streaks) for job, failures in streak.jobs.items()}

    def finding(
        self,
        scene: Scene,
        *,
        cause: str | None = None,
        jobs: Iterable[str] | None = None,
        facts: Mapping[str, object] | None = None,
        also: str = "",
        **fields: Any,
    ) -> Finding:
        if abs(self.skew) >= NOTABLE_SKEW:
            way = "ahead of" if self.skew > 0 else "behind"
            also += f"{'; ' if also else ''}that host's clock is about {duration(abs(self.skew))} {way} the schedd's"
        fields = {
            "daemon": self.streaks[0].daemon,
            "schedd": scene.name if scene.role == "schedd" else None,
            "jobs": tuple(sorted(self.jobs if jobs is None else jobs, key=job_order)),
            "since": None if self.first is None else int(self.first),
            "count": self._most("count"),
            "resolved": self.resolved,
            "evidence": self._timeline(),
            "subject": f"{self.host} {self.streaks[0].daemon}",
            **fields,
        }
        known = {"own_address": scene.address or "the schedd's address", **self.facts, **(facts or {})}
        return self.fault.finding(cause or self.cause, self.host, known, also=also, **fields)

    def _timeline(self) -> tuple[Evidence, ...]:
        """Each log's first and last lines, in the order in which they really happened."""
        times: dict[Evidence, float] = {}
        for part in (slice(1), slice(-1, None), slice(1, 2)):
            for streak in self.streaks[:MAX_EVIDENCE]:
                ahead = self.skewed_logs.get(streak.log, (0, ""))[0]
                for item, (*_, time) in zip(streak.evidence[part], streak.lines[part]):
                    times[item] = (time or 0) - ahead
        return tuple(sorted(abridged(times), key=lambda item: (times[item], item.source, item.line or 0)))

    def _most(self, measure: str) -> int:
        by_log: dict[str, int] = {}
        for streak in self.streaks:
            by_log[streak.log] = by_log.get(streak.log, 0) + getattr(streak, measure)
        return max(by_log.values())


def troubles(scene: Scene, fault: Fault, streaks: Iterable[Streak] | None = None) -> list[Trouble]:
    """A fault's troubles. A streak that names no host is about the host of its own log."""
    ledger, order = scene.ledger, list(fault.causes)
    groups: dict[tuple[str | None, str | None], list[Streak]] = {}
    for streak in ledger.of(fault.name) if streaks is None else streaks:
        if streak.cause in fault.causes:
            host = streak.host or scene.host or ledger.notes.get((streak.log, "host"))
            groups.setdefault((host and routine.host_at(ledger, host), streak.daemon), []).append(streak)
    for (host, daemon), nameless in list(groups.items()):
        hosts = [key for key in groups if key[0] and key[1] == daemon] if host is None else []
        if len(hosts) == 1 and not {streak.log for streak in nameless} & {streak.log for streak in groups[hosts[0]]}:
            groups[hosts[0]] += groups.pop((host, daemon))

    skews = {} if scene.live else _saved_skews(ledger)
    found = []
    for (host, _), group in groups.items():
        if scene.live:  # the latest failure names the cause, so that a cause that was put right is not named
            latest = max(streak.last or 0 for streak in group)
            group.sort(key=lambda s: (latest - (s.last or 0) > 1.5 * s.gap + 2, order.index(s.cause)))
            peer = scene.peers.get(host or "")
            skew = round(peer.skew / 60) * 60 if peer and abs(peer.skew) >= _LATE_UPDATE else 0.0
        else:
            group.sort(key=lambda streak: (streak.over, order.index(streak.cause)))
            skew = next((offset for offset, there in skews.values() if routine.host_at(ledger, there) == host), 0)
        found.append(Trouble(fault, host, tuple(group), _recovered(group, skews), skew, skews))
    return found


def expire(ledger: Ledger, now: float, period: float) -> None:
    """Drops from a live ledger whatever has stopped happening."""
    routine.settle(ledger, now, at_least=min(period, 30))
    for streak in list(ledger.streaks.values()):
        lifetime = LONE_FAILURE if streak.rounds < 2 else max(2.5 * streak.gap, 1.5 * period + 2) + 2 * streak.longest
        streak.last = min(streak.last or now, now)  # the clock may have been set back
        streak.first = min(streak.first or now, now)
        if now - streak.last > lifetime:
            ledger.drop(streak)
            continue
        for job, failures in list(streak.jobs.items()):
            if now - (failures.last or now) > max(lifetime, LONE_FAILURE):
                ledger.forget(streak, job)
    for key, time in list(ledger.worked.items()):
        if abs(now - (time or 0)) > 6 * 3600:
            del ledger.worked[key]


def _recovered(group: list[Streak], skews: Mapping[str, tuple[float, str]]) -> bool:
    """Whether every log shows recovery, or one shows it after the last failure in any."""
    if all(streak.over for streak in group):
        return True
    if any(streak.last is None for streak in group) or len({streak.dated for streak in group}) > 1:
        return False

    def true_time(streak: Streak, time: float | None) -> float:
        return (time or 0) - skews.get(streak.log, (0, ""))[0]

    last = max(true_time(streak, streak.last) for streak in group)
    unsettled = {job for streak in group for job in streak.jobs}
    unsettled -= {job for streak in group if streak.over for job in streak.jobs}
    return not unsettled and any(streak.over and true_time(streak, streak.ended) > last + 2 for streak in group)


def _saved_skews(ledger: Ledger) -> dict[str, tuple[float, str]]:
    """How far each StartLog's clock is ahead of the ShadowLog's, and its host, from job starts that both record."""
    starts: dict[str, list[tuple[float, str]]] = {}
    for job, time, _, host in ledger.notes.get(("anchors", "shadow"), ()):
        starts.setdefault(job, []).append((time, host or ""))
    activations: dict[tuple[str, str], list[float]] = {}
    for job, time, log, _ in ledger.notes.get(("anchors", "startd"), ()):
        activations.setdefault((log, job), []).append(time)
    offsets: dict[str, list[tuple[float, str]]] = {}
    for (log, job), times in activations.items():
        if len(times) == len(starts.get(job, ())):
            offsets.setdefault(log, []).extend((there - here, host) for there, (here, host) in zip(times, starts[job]))
    agreed = {log: sorted(found) for log, found in offsets.items()}
    return {
        log: found[0] for log, found in agreed.items() if found[-1][0] - found[0][0] <= 3 and abs(found[0][0]) < 86400
    }
