"""The rules for faults that make jobs start, fail and start again. They decide between the host and the job."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from htcondor_medic.attributes import cluster_of
from htcondor_medic.diagnose.fault import Fault
from htcondor_medic.diagnose.host_failures import HostFailures, live_failures, saved_failures
from htcondor_medic.logs.attempts import Attempts
from htcondor_medic.model import Finding, Role
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.execute_points import EXECUTE_POINTS
from htcondor_medic.observe.failing_jobs import FAILING_JOBS, restarts_on_errors
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD, Schedd

EVERYWHERE = "FailsEverywhere"
"""The cause that blames the job and no host."""


def add_rules(fault: Fault, never_the_job: Collection[str]) -> None:
    """`never_the_job` names the causes that no job can have of itself."""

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
        found = saved_failures(seen[SAVED_LOGS], fault)
        broken = _broken_clusters(seen[SAVED_LOGS].attempts, found, never_the_job)
        # An execute point's own logs do not say which job it was.
        yield from (failures.finding() for failures in found if not failures.jobs)
        yield from _by_cluster(found, lambda *_: True, broken, never_the_job, None)


def _by_cluster(
    found: Sequence[HostFailures],
    counts: Callable[[HostFailures, str], bool],
    broken: Collection[str],
    never_the_job: Collection[str],
    schedd: Schedd | None,
) -> Iterator[Finding]:
    """A finding for each cluster, since an error is quoted only to the cluster that it was given to."""
    blamed: set[str] = set()
    for failures in found:
        clusters: dict[str, list[str]] = {}
        for job in failures.jobs:
            if job not in blamed and counts(failures, job):
                clusters.setdefault(cluster_of(job), []).append(job)
        for at, (cluster, jobs) in enumerate(clusters.items()):
            own = _met_by(failures, jobs) if schedd else failures
            if by_job := cluster in broken and own.cause not in never_the_job:
                own = replace(own, host=None, skew=0)
                blamed.update(jobs if schedd else ())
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
