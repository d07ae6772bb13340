"""The rules for faults that make jobs start, fail and start again. They decide between the host and the job."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from htcondor_medic.attributes import cluster_of
from htcondor_medic.detect.counting import count_failures
from htcondor_medic.detect.fault import Fault
from htcondor_medic.detect.host_failures import HostFailures, live_failures, saved_failures
from htcondor_medic.facts.bad_host import Standing
from htcondor_medic.facts.evictions import restarts_on_errors
from htcondor_medic.logs.attempts import Attempts
from htcondor_medic.logs.failures import subject_of_cluster
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.suspects import suspects
from htcondor_medic.model import Advice, Finding, Role, Symptom, Who
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.execute_points import EXECUTE_POINTS
from htcondor_medic.observe.failing_jobs import FAILING_JOBS
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD, Schedd

EVERYWHERE = "FailsEverywhere"
"""The cause that blames the job and no host."""


def add_rules(
    fault: Fault,
    never_the_job: Collection[str],
    also: Callable[[LogHistory, HostFailures], Iterable[str]] = lambda *_: (),
    needs: Sequence[Probe[Any]] = (),
) -> None:
    """Gives the fault its rules for a schedd and for saved logs.

    `never_the_job` names the causes that no job can have of itself. `also` gives further sentences for saved logs.
    """

    @fault.rule(Role.SCHEDD, needs=[SCHEDD, SHADOW_LOG, FAILING_JOBS, *needs, EXECUTE_POINTS])
    def _jobs_keep_restarting(seen: Observations) -> Iterator[Symptom]:
        found = live_failures(seen, seen[SHADOW_LOG], fault, seen[EXECUTE_POINTS])
        broken = _broken_clusters(seen[SHADOW_LOG].attempts, found, never_the_job)
        for failures in (one for one in found if not seen[FAILING_JOBS].keys() >= one.open_jobs.keys()):
            seen.not_retested(fault.name, failures.host, "its jobs have left the queue")
        everywhere = sum((Counter(failures.open_jobs) for failures in found), Counter[str]())

        def restarts(failures: HostFailures, job: str) -> bool:
            # A job that has lost one pilot after another has met no fault, so it must have failed here twice.
            times = everywhere[job] if cluster_of(job) in broken else failures.open_jobs.get(job, 0)
            return times >= 2 and job in failures.open_jobs and restarts_on_errors(seen[FAILING_JOBS].get(job, {}))

        return _by_cluster(found, restarts, broken, never_the_job, seen[SCHEDD])

    @fault.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
    def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
        history = seen[SAVED_LOGS]
        found = saved_failures(history, fault)
        broken = _broken_clusters(history.attempts, found, never_the_job)
        bad = {history.host_at(one.host) for one in suspects(history.attempts) if one.standing is Standing.BAD}
        for failures in found:
            by_job = {job for job in failures.jobs if cluster_of(job) in broken and failures.cause not in never_the_job}
            if by_job:
                yield _of_jobs(replace(failures, host=None, skew=0), by_job, cause=EVERYWHERE)
            if len(by_job) < len(failures.jobs) or not by_job:  # an execute point's own logs name no job
                jobs, sentences = failures.jobs.keys() - by_job, list(also(history, failures))
                if not _runs_only_elsewhere(history, failures):
                    yield _of_jobs(failures, jobs, also=sentences)
                    continue
                is_bad = failures.host in bad
                sentences.append(
                    f"Like jobs run on other hosts, so the fault {'is' if is_bad else 'may be'} this host's."
                )
                symptom = _of_jobs(failures, jobs, also=sentences)
                yield symptom.with_finding(advice=_with_the_host(symptom.finding, is_bad), resolved=False)


def _of_jobs(
    failures: HostFailures, jobs: Collection[str], cause: str | None = None, also: Iterable[str] = ()
) -> Symptom:
    error = next((one.error for job, one in failures.jobs.items() if job in jobs), "")
    facts = {"host": "an execute point that the log does not name"} if jobs and not failures.host else {}
    count = count_failures(failures.series, jobs)
    return failures.symptom(cause=cause, facts=facts, also=also, error=error, jobs=tuple(jobs), count=count)


def _runs_only_elsewhere(history: LogHistory, failures: HostFailures) -> bool:
    """Whether the failures repeat, their clusters run well on another host, and no job has run well here since."""
    if not failures.host or failures.cause == "ShadowError" or failures.bursts < 2:
        return False
    records = (history.attempts.hosts.get(series.host or "") for series in failures.series)
    if any(record and (record.good_start or 0) > failures.last for record in records):
        return False
    totals = filter(None, (history.attempts.clusters.get(cluster_of(job)) for job in failures.jobs))
    return any(history.host_at(host) != failures.host for one in totals for host in one.good_hosts)


def _with_the_host(finding: Finding, is_bad: bool) -> Advice:
    """The advice where the host is the cause, or one of two."""
    if finding.advice.who is Who.ADMIN:
        return finding.advice
    read = f"the StarterLog on {finding.host}"
    if is_bad:
        return Advice(Who.ADMIN, f"Read {read} and fix what the error names, or close that host with START = false.")
    return Advice(
        Who.UNKNOWN, f"If the error is about the job's own files, fix the job. If not, the admin must read {read}."
    )


def _by_cluster(
    found: Sequence[HostFailures],
    counts: Callable[[HostFailures, str], bool],
    broken: Collection[str],
    never_the_job: Collection[str],
    schedd: Schedd,
) -> Iterator[Symptom]:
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
            cause, error, count = EVERYWHERE if by_job else None, own.jobs[jobs[0]].error, 0 if at else own.count
            symptom = own.symptom(cause=cause, seen_by=schedd, error=error, jobs=tuple(jobs), count=count)
            yield symptom._replace(subject=subject_of_cluster(own.host, cluster))


def _met_by(failures: HostFailures, jobs: list[str]) -> HostFailures:
    """The failures that these jobs have met.

    Jobs can fail on one host for different causes, and each is told its own.
    """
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
