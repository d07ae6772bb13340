"""The rules for faults that make jobs start, fail and start again. They decide between the host and the job."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from htcondor_medic.attributes import cluster_of
from htcondor_medic.detect.counting import count_failures
from htcondor_medic.detect.fault import Fault
from htcondor_medic.detect.host_failures import HostFailures, live_failures, saved_failures
from htcondor_medic.logs.attempts import Attempts
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.model import Advice, Finding, Role, Who
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.execute_points import EXECUTE_POINTS
from htcondor_medic.observe.failing_jobs import FAILING_JOBS, restarts_on_errors
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD, Schedd

EVERYWHERE = "FailsEverywhere"
"""The cause that blames the job and no host."""
_BAD_HOSTS_AT_ONCE = 4
"""A host that has less than its share among so many is one of many on which those jobs fail now and then."""


def add_rules(
    fault: Fault, never_the_job: Collection[str], also: Callable[[LogHistory, HostFailures], str] = lambda *_: ""
) -> None:
    """`never_the_job` names the causes that no job can have of itself. `also` gives a clause for saved logs."""

    @fault.rule(Role.SCHEDD, needs=[SCHEDD, SHADOW_LOG, FAILING_JOBS, EXECUTE_POINTS])
    def _jobs_keep_restarting(seen: Observations) -> Iterator[Finding]:
        found = live_failures(seen[SHADOW_LOG], fault, seen.host, seen[EXECUTE_POINTS])
        broken = _broken_clusters(seen[SHADOW_LOG].attempts, found, never_the_job)
        everywhere = sum((Counter(failures.open_jobs) for failures in found), Counter[str]())

        def restarts(failures: HostFailures, job: str) -> bool:
            # A job that has lost one pilot after another has met no fault, so it must have failed here twice.
            times = everywhere[job] if cluster_of(job) in broken else failures.open_jobs.get(job, 0)
            return times >= 2 and job in failures.open_jobs and restarts_on_errors(seen[FAILING_JOBS].get(job, {}))

        return _by_cluster(found, restarts, broken, never_the_job, seen[SCHEDD])

    @fault.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
    def _in_saved_logs(seen: Observations) -> Iterator[Finding]:
        history = seen[SAVED_LOGS]
        found = saved_failures(history, fault)
        broken = _broken_clusters(history.attempts, found, never_the_job)
        spread = Counter[str]()
        for job, failed in (item for failures in found for item in failures.jobs.items()):
            spread[cluster_of(job)] += failed.times
        for failures in found:
            by_job = {job for job in failures.jobs if cluster_of(job) in broken and failures.cause not in never_the_job}
            if by_job:
                yield _of_jobs(replace(failures, host=None, skew=0), by_job, cause=EVERYWHERE)
            if len(by_job) < len(failures.jobs) or not by_job:  # an execute point's own logs name no job
                jobs = failures.jobs.keys() - by_job
                finding = _of_jobs(failures, jobs, also=also(history, failures))
                is_bad = _is_bad_host(history, failures, spread)
                yield _blaming_the_host(history, failures, finding) if is_bad else finding


def _of_jobs(failures: HostFailures, jobs: Collection[str], **fields: Any) -> Finding:
    first = next((one for job, one in failures.jobs.items() if job in jobs), None)
    facts = {"host": "an execute point that the log does not name"} if jobs and not failures.host else {}
    count = count_failures(failures.series, jobs)
    return failures.finding(jobs=jobs, facts=facts, quote=first.error if first else "", count=count, **fields)


def _is_bad_host(history: LogHistory, failures: HostFailures, spread: Mapping[str, int]) -> bool:
    """Jobs keep failing there, seldom anywhere else, and run well on another host. `spread` counts by cluster."""
    times = [one.times for one in failures.jobs.values()]
    is_repeated = max(times, default=0) >= 2 or sum(series.bursts for series in failures.series if series.jobs) >= 3
    if not (failures.host and is_repeated) or failures.cause == "ShadowError":
        return False
    clusters = set(map(cluster_of, failures.jobs))
    totals = filter(None, map(history.attempts.clusters.get, clusters))
    runs_elsewhere = any(history.host_at(host) != failures.host for one in totals for host in one.good_hosts)
    return runs_elsewhere and _BAD_HOSTS_AT_ONCE * sum(times) >= sum(spread[cluster] for cluster in clusters)


def _blaming_the_host(history: LogHistory, failures: HostFailures, finding: Finding) -> Finding:
    """Success elsewhere proves the blame, and no repair. Only a later good run on that host shows one."""
    records = (history.attempts.hosts.get(series.host or "") for series in failures.series)
    is_repaired = any(one and (one.good_start or 0) > failures.last for one in records)
    advice = finding.advice
    if advice.who is not Who.ADMIN:
        advice = Advice(
            Who.ADMIN,
            f"Read the StarterLog on {finding.host} and fix what the error names, or close that host to new jobs with"
            " START = false.",
        )
    reason = f"{finding.reason} Jobs of the same cluster run on other hosts, so the fault is this host's."
    return replace(finding, reason=reason, advice=advice, resolved=finding.resolved and is_repaired)


def _by_cluster(
    found: Sequence[HostFailures],
    counts: Callable[[HostFailures, str], bool],
    broken: Collection[str],
    never_the_job: Collection[str],
    schedd: Schedd,
) -> Iterator[Finding]:
    """A finding for each cluster, since an error is quoted only to the cluster that it was given to."""
    blamed: set[str] = set()
    for failures in found:
        clusters: dict[str, list[str]] = {}
        for job in failures.jobs:
            if job not in blamed and counts(failures, job):
                clusters.setdefault(cluster_of(job), []).append(job)
        for at, (cluster, jobs) in enumerate(clusters.items()):
            own = _met_by(failures, jobs)
            if by_job := cluster in broken and own.cause not in never_the_job:
                own = replace(own, host=None, skew=0)
                blamed.update(jobs)
            cause, quote, subject = EVERYWHERE if by_job else None, own.jobs[jobs[0]].error, f"{own.host} {cluster}"
            finding = own.finding(cause=cause, jobs=jobs, seen_by=schedd, quote=quote, subject=subject)
            yield replace(finding, count=0) if at else finding


def _met_by(failures: HostFailures, jobs: list[str]) -> HostFailures:
    """Jobs can fail on one host for different causes, and each is told its own."""
    return replace(failures, series=tuple(one for one in failures.series if not one.jobs.keys().isdisjoint(jobs)))


def _broken_clusters(attempts: Attempts, found: Sequence[HostFailures], never_the_job: Collection[str]) -> set[str]:
    """Those that have run well nowhere, and keep failing on two hosts or more, one of which runs other jobs well."""
    ran_well = {cluster for cluster, totals in attempts.clusters.items() if totals.good_hosts}
    good_hosts = {name for name, host in attempts.hosts.items() if host.good_start is not None}
    hosts: dict[str, set[str | None]] = {}
    for failures in found:
        for series in failures.series:
            for job in () if series.cause in never_the_job else series.jobs:
                hosts.setdefault(cluster_of(job), set()).add(failures.host)
    return {cluster for cluster, at in hosts.items() if cluster not in ran_well and len(at) >= 2 and at & good_hosts}
