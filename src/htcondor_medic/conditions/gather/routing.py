"""Which of the job router's routes take each job."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Sequence

from htcondor_medic.attributes import JobStatus, integer, string
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.facts import RouteFit
from htcondor_medic.conditions.gather.jobs import Kinds
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.condor import router
from htcondor_medic.condor.classads import is_job, quote, to_plain
from htcondor_medic.condor.clauses import clauses_of, is_true, reads, text_of, with_values
from htcondor_medic.condor.router import Route

_KEY = ("RouteName", "JobStatus", "RoutedBy")
_NOT_FIXED = re.compile(r"(?i)\b(?:time|eval|random|userMap)\s*\(|\b(?:CurrentTime|ServerTime|LastRejMatch\w+)\b")
"""A clause with these may become true by itself, or only the router can evaluate it."""


def destination(source: Source) -> Source:
    schedd, collector = router.destination(source.client, source.config, source.schedd)
    return source._replace(schedd=schedd, is_local=False, collector=collector)


def match_routes(source: Source, to_match: Kinds, held: Collection[str]) -> dict[str, tuple[RouteFit, ...]]:
    """By job id, with the `held` jobs as if they were idle. Empty if the routes are in a syntax that is not read."""
    if not (routes := router.routes_of(source.config)):
        return {}
    full, fits = _full(source, routes), {}
    for ad in source.client.job_classads(source.schedd, (), is_job(held), len(held)) if held else ():
        ad["JobStatus"] = JobStatus.IDLE.value
        to_match = [*to_match, (repr(ad), [f"{ad['ClusterId']}.{ad['ProcId']}"])]
    for text, ids in to_match:
        with contextlib.suppress(Exception):  # the bindings raise many kinds of error over what does not parse
            job = Job(text)
            fits.update(dict.fromkeys(ids, tuple(_fit(job, route, full.get(route.name, "")) for route in routes)))
    return fits


def _fit(job: Job, route: Route, limit: str) -> RouteFit:
    unmet = [clause for clause in clauses_of(route.requirements) if not is_true(clause, job.ad, job.ad)]
    if not unmet:
        return RouteFit(route.name, limit=limit)
    clause = min(unmet, key=lambda one: _may_change(one, job))
    used = reads(clause, job.ad)
    values = {name: job.text(name) or "undefined" for name in (*used.own, *used.other, *used.unset)}
    return RouteFit(route.name, with_values(clause, lambda _: None), values, _may_change(clause, job))


def _may_change(clause: str, job: Job) -> bool:
    used = reads(clause, job.ad)
    return bool(_NOT_FIXED.search(" ".join([clause, *(text_of(job.ad, name) for name in (*used.own, *used.other))])))


def _full(source: Source, routes: Sequence[Route]) -> dict[str, str]:
    """For each route that is at a limit: that setting. As in the router, a copy is idle unless it runs."""
    name = source.config.of(router.ROUTER).get("JOB_ROUTER_NAME")
    is_open = f"RoutedBy is {quote(name)} && !member(JobStatus, {quote([JobStatus.REMOVED, JobStatus.COMPLETED])})"
    total, idle = Counter[str](), Counter[str]()
    for group in source.client.group_classads(destination(source).schedd, _KEY, is_open):
        ad = to_plain(group, (*_KEY, "JobCount"))
        route, count = string(ad, "RouteName").lower(), integer(ad, "JobCount")
        total[route] += count
        idle[route] += count * (ad.get("JobStatus") != JobStatus.RUNNING)
    return {
        route.name: f"{setting} = {limit:g}"
        for route in routes
        for setting, limit, used in (("MaxIdleJobs", route.max_idle_jobs, idle), ("MaxJobs", route.max_jobs, total))
        if limit is not None and used[route.name.lower()] >= limit
    }
