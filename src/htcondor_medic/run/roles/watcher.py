"""The watcher's stages. Each runs on every watcher, whether it leads or not."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from htcondor_medic import __version__
from htcondor_medic.condor.classads import Expression
from htcondor_medic.condor.expressions import expression_in
from htcondor_medic.errors import MedicError
from htcondor_medic.model import Report
from htcondor_medic.observe import daemon_ads
from htcondor_medic.observe.context import NOT_RETESTED, PassContext
from htcondor_medic.observe.late_hosts import LATE_HOSTS
from htcondor_medic.observe.pool_ads import NEWER_REPORTS, POOL_QUERY, POOL_REPORTS, PoolQuery
from htcondor_medic.observe.probe import Probe
from htcondor_medic.observe.roster import OVERRIDES
from htcondor_medic.observe.watcher_ads import read_requests, read_watchers
from htcondor_medic.overrides import Override, latest
from htcondor_medic.pool.leadership import LEADERSHIP, WATCHERS
from htcondor_medic.pool.missed import MISSED
from htcondor_medic.pool.view import view_of
from htcondor_medic.publish import ads, watcher_ad
from htcondor_medic.reports.watchers import Watcher, Watchers, findings_to_ad, overrides_to_ad
from htcondor_medic.run.costs_stage import COSTS
from htcondor_medic.run.history_stage import HISTORY
from htcondor_medic.run.loop import SAVING, PassResult, Stage, Storage
from htcondor_medic.run.notification_stage import NOTIFICATIONS
from htcondor_medic.run.plan import Plan
from htcondor_medic.settings import EXPECT
from htcondor_medic.store import overrides as override_file

_MAX_OFF = 1000


def _given(context: PassContext, storage: Storage) -> dict[Probe[Any], object]:
    """Supplies the watchers' ads, the overrides and the query.

    The watchers' ads are read first. A collector that hangs must not use up the time that it takes to say so.
    """
    query = PoolQuery(timeout=context.daemons.own_timeout)
    try:
        watchers = read_watchers(context.config, context.daemons.timeout, by_tool=True)
    except MedicError:  # the probes report that, and this watcher leads
        watchers, query = Watchers(), query._replace(timeout=2)
    with context.checking(EXPECT.name):
        if expected := expression_in(context.config, EXPECT.name):
            query = query._replace(expected=expected)
        elif len(context.config.words("COLLECTOR_HOST")) == 1:
            query = query._replace(of_first_slots=daemon_ads.SLOT_ATTRIBUTES, of_masters=daemon_ads.MASTER_ATTRIBUTES)
    return {POOL_QUERY: query, WATCHERS: watchers, OVERRIDES: _overrides(context, storage.directory.path, watchers)}


def _overrides(context: PassContext, directory: Path, watchers: Watchers) -> list[Override]:
    """Reads this watcher's overrides, and copies other hosts'. A full disk must not end a silence or the pause."""
    others = watchers.overrides
    with contextlib.suppress(MedicError):  # the host that has sent one waits for it, and reports the failure
        others += read_requests(context.config, context.daemons.timeout) if watchers.all else []
    for read in (partial(override_file.add, overrides=others, now=context.now.wall), override_file.load):
        with context.checking("the silences and the pause"):
            return latest([*read(directory), *others])
    return latest(others)


def _view_the_pool(result: PassResult) -> None:
    """Makes the view that `pool` will show, and drops those of the watcher's own findings that it leaves out."""
    context, probes = result.context, result.probes
    others = probes.need(LEADERSHIP).others
    if pool := probes.value(POOL_REPORTS):
        reports = [*pool.reports, *probes.need(MISSED)]
        pool = replace(pool, reports=[one for one in reports if one.finding.fault not in context.settings.disabled])
    findings = [*others.on_own_hosts(), *result.report.findings]
    view = view_of(pool, findings, context.unchecked, context.now.wall, watchers=Watchers([_as_watcher(result)]))
    own = {
        (fault, host): why
        for fault, by_host in context.memory.take(NOT_RETESTED).items()
        for host, why in by_host.items()
    }
    result.view = replace(view, not_retested={**view.not_retested, **own})
    shown = {one.finding.id: one.finding for one in view.problems if one.reports[0].reporter.daemon == "watcher"}
    result.symptoms = [
        one._replace(finding=replace(one.finding, silenced=shown[one.finding.id].silenced))
        for one in result.symptoms
        if one.finding.id in shown
    ]


def _as_watcher(result: PassResult) -> Watcher:
    unchecked = "; ".join(map(str, result.context.unchecked))
    return replace(result.probes.need(LEADERSHIP).own, unchecked=unchecked, overrides=result.probes.need(OVERRIDES))


def _advertise(result: PassResult) -> None:
    """Each pass replaces the whole ad."""
    own, view, probes = _as_watcher(result), result.view, result.probes
    findings = [problem.finding for problem in view.problems] if view else result.report.findings
    status = Report(tuple(findings), (*(view.unchecked if view else ()), *result.context.unchecked)).status
    off = [host for host in probes.value(LATE_HOSTS) or () if host.off_since is not None]
    reports = probes.value(NEWER_REPORTS) or {}
    ad = {
        "MedicVersion": __version__,
        "MedicCheckedAt": int(time.time()),
        "MedicStaleAfter": result.context.settings.stale_after,
        "MedicStatus": Expression(f'time() - MedicCheckedAt < MedicStaleAfter ? "{status.value}" : "Unknown"'),
        "MedicUnchecked": own.unchecked or None,
        **ads.of_findings(finding for finding in findings if not finding.silenced),
        "MedicWatchingSince": own.since,
        "MedicNotifies": own.notifies,
        "MedicLeads": probes.need(LEADERSHIP).leads,
        **findings_to_ad(result.report.findings),
        **overrides_to_ad(own.overrides),
        "MedicOff": [{"Host": host.name, "Since": host.off_since} for host in off[:_MAX_OFF]],
        "MedicScheddReports": [{**report, "Name": name} for name, report in reports.items()] or None,
        **result.attributes,
    }
    watcher_ad.advertise(result.context.config, ad)


PLAN = Plan(
    [Stage("the pool", _view_the_pool), COSTS, HISTORY, NOTIFICATIONS, SAVING, Stage("the watcher's ad", _advertise)],
    _given,
)
