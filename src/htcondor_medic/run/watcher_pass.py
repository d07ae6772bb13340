"""What the watcher's stages work on."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypedDict

from htcondor_medic import __version__
from htcondor_medic.condor.classads import Expression
from htcondor_medic.model import Report, Unchecked, merge
from htcondor_medic.observe.late_hosts import LATE_HOSTS
from htcondor_medic.observe.pool_ads import POOL_REPORTS
from htcondor_medic.overrides import Kind, Override, in_force, with_silences
from htcondor_medic.pool.problems import PoolFinding, worst_pool_finding_first
from htcondor_medic.pool.view import View, view_of
from htcondor_medic.reports.hooks import PoolReports
from htcondor_medic.reports.watchers import (
    Watcher,
    WatcherFinding,
    Watchers,
    as_watcher_finding,
    findings_to_ad,
    overrides_to_ad,
)
from htcondor_medic.run.loop import PassResult
from htcondor_medic.settings import NOTIFY
from htcondor_medic.store.unsaved import Unsaved

_MAX_OFF = 1000


class _Memory(TypedDict, total=False):
    since: int


class WatcherPass:
    def __init__(
        self, result: PassResult, directory: Path, watchers: Watchers, overrides: Sequence[Override], unsaved: Unsaved
    ) -> None:
        self.unsaved = unsaved
        self.context, self.probes, self.unknown = result.context, result.probes, result.unknown
        self.attributes = result.attributes
        """What the stages want in the watcher's ad. Each pass replaces the whole ad."""
        self.directory = directory
        self.watchers = watchers
        """The ads as they were before this pass, this watcher's own among them."""
        self.overrides = overrides
        self.stale_after = int(3 * self.context.settings.period + 30)
        self._findings = result.findings
        self.others = Watchers([one for one in watchers.all if one.host != self.context.host])
        self._since = self._watching_since()

    @cached_property
    def leads(self) -> bool:
        """Whether this is the one watcher that sends the news and decides for the pool."""
        other, own = self.others.leader, self._as_watcher
        if not other or own.notifies != other.notifies:
            return not other or own.notifies
        is_seen = any(one.host == own.host and one.is_fresh for one in self.watchers.all)
        return is_seen and own.seniority < other.seniority

    @property
    def pause(self) -> Override | None:
        return next(iter(in_force(self.overrides, Kind.PAUSE, self.context.now.wall)), None)

    @cached_property
    def silences(self) -> list[Override]:
        return in_force(self.overrides, Kind.SILENCE, self.context.now.wall)

    @cached_property
    def own_findings(self) -> list[WatcherFinding]:
        """What no hook has reported, worst first."""
        now, found = self.context.now.wall, self._findings
        own = [one for one in found if isinstance(one, WatcherFinding)]
        own += [as_watcher_finding(one, now) for one in merge(f for f in found if not isinstance(f, PoolFinding))]
        of_hooks = {(one.fault, one.cause, one.host) for one in found if type(one) is PoolFinding}
        own = [one for one in own if (one.fault, one.cause, one.host) not in of_hooks]
        return sorted(with_silences(own, self.silences), key=worst_pool_finding_first)

    @property
    def own_unchecked(self) -> tuple[Unchecked, ...]:
        """Without what the hooks could not check, which their own ads say."""
        seen, gaps = self.probes.observe([POOL_REPORTS])
        of_hooks = {gap.unchecked for gap in gaps} if seen else set()
        return tuple(gap for gap in self.context.unchecked if gap not in of_hooks)

    @cached_property
    def view(self) -> View:
        """The whole pool, as `condor_medic pool` will show it. Silenced findings are in it, marked."""
        pool = self.probes.value(POOL_REPORTS) or PoolReports()
        of_hooks = [one for one in self._findings if type(one) is PoolFinding]
        findings = {one.id: one for one in (*self.others.on_own_hosts(), *self.own_findings, *of_hooks)}
        return view_of(
            pool,
            with_silences(findings.values(), self.silences),
            self.context.unchecked,
            self.context.now.wall,
            None,
            Watchers([self._as_watcher]),
        )

    def to_ad(self) -> dict[str, object]:
        own = self._as_watcher
        status = Report(tuple(self.view.groups), (*self.view.unchecked, *self.own_unchecked)).status
        return {
            "MedicVersion": __version__,
            "MedicCheckedAt": int(time.time()),
            "MedicStaleAfter": self.stale_after,
            "MedicStatus": Expression(f'time() - MedicCheckedAt < MedicStaleAfter ? "{status.value}" : "Unknown"'),
            "MedicUnchecked": own.unchecked or None,
            "MedicWatchingSince": own.since,
            "MedicNotifies": own.notifies,
            "MedicLeads": self.leads,
            **findings_to_ad(self.own_findings),
            **overrides_to_ad(self.overrides),
            "MedicOff": [{"Host": host, "Since": since} for host, since in self._off()[:_MAX_OFF]],
            **self.attributes,
        }

    @property
    def _as_watcher(self) -> Watcher:
        context = self.context
        unchecked = "; ".join(f"{gap.what}: {gap.why}" for gap in self.own_unchecked)
        notifies = bool(context.config.get(NOTIFY.name))
        return Watcher(
            context.host or "",
            self._since,
            notifies,
            True,
            int(context.now.wall),
            unchecked=unchecked,
            overrides=self.overrides,
        )

    def _off(self) -> list[tuple[str, int]]:
        return [
            (host.name, host.off_since) for host in self.probes.value(LATE_HOSTS) or () if host.off_since is not None
        ]

    def _watching_since(self) -> int:
        """It starts again whenever the others could not see this watcher, since one of them has then taken the lead."""
        memory: _Memory = self.context.memory.of("watcher")
        if "since" not in memory or not any(
            one.host == self.context.host and one.is_fresh for one in self.watchers.all
        ):
            memory["since"] = int(self.context.now.wall)
        return memory["since"]


class WatcherStage(NamedTuple):
    """Its failure leaves `what` unchecked, and does not stop the later stages."""

    what: str
    run: Callable[[WatcherPass], None]
