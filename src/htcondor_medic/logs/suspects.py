"""The hosts on which the logs show jobs failing at once, and how their clusters did elsewhere."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from htcondor_medic.attributes import cluster_of
from htcondor_medic.facts.bad_host import FEWEST_HOST_FAILURES, Comparison, Standing, compared_from, standing
from htcondor_medic.logs.attempts import Attempts, FailedAttempt, Failure

HOST_FAILURES = (Failure.SCRATCH_DIR, Failure.NO_CONNECTION_BACK, Failure.STARTER_DIES)
"""These say nothing about the job's own program or input."""


class Suspect(NamedTuple):
    """A host on which no job has run well since these failures began."""

    host: str
    failed: Sequence[FailedAttempt]
    comparisons: dict[str, Comparison]
    """By cluster."""
    others_run_well: bool
    """Jobs that started earlier do run well there."""
    standing: Standing
    good_start: float = 0
    """When a job last started well there."""
    nodes: Collection[str] = ()
    """If it is a site: the hosts there."""
    failing_nodes: Sequence[str] = ()
    """The latest to fail first."""

    @property
    def hosts(self) -> Collection[str]:
        return self.nodes or (self.host,)

    @property
    def trials(self) -> int:
        """The failures that could be compared: each job of a cluster that runs elsewhere, and each other cluster."""
        return sum(one.failed_here if one.well_elsewhere else 1 for one in self.comparisons.values())


def host_failures(failed: Sequence[FailedAttempt], runs_elsewhere: Callable[[str], bool]) -> set[str]:
    """The jobs whose failures prove a fault of the host without any odds. `runs_elsewhere` is asked of each cluster.

    Jobs that lose their starters all at once, as in a reboot, prove nothing: one must start after another has failed.
    """
    counted = [one for one in failed if one.how in HOST_FAILURES and runs_elsewhere(cluster_of(one.job))]
    jobs = {attempt.job for attempt in counted}
    repeated = any(attempt.time >= counted[0].ended for attempt in counted[1:])
    return jobs if repeated and len(jobs) >= FEWEST_HOST_FAILURES else set()


def suspects(attempts: Attempts) -> list[Suspect]:
    """Each host that has failed several jobs since one last ran well there."""
    names = [name for name, host in attempts.hosts.items() if len(host.failed) >= FEWEST_HOST_FAILURES]
    if not names:
        return []
    running_well, undecided = attempts.running_well(), attempts.undecided_by_cluster()
    return [_suspect(attempts, name, name in running_well, undecided) for name in names]


def _suspect(attempts: Attempts, host: str, running_well: bool, undecided: Counter[str]) -> Suspect:
    failed = sorted(attempts.hosts[host].failed, key=lambda attempt: attempt.time)
    others_run_well = running_well or attempts.hosts[host].good_until >= failed[0].time
    compared = _by_cluster(attempts, failed, others_run_well, undecided)
    by_host = host_failures(failed, lambda cluster: _runs_elsewhere(attempts, cluster, host, compared[cluster]))
    found = Standing.BAD if by_host else standing(list(compared.values()), attempts.good_runs)
    return Suspect(host, failed, compared, others_run_well, found, attempts.hosts[host].good_start or 0)


def suspect_site(
    attempts: Attempts, name: str, hosts: Collection[str], by_host: Mapping[str, Sequence[FailedAttempt]], good: float
) -> Suspect:
    """A site's hosts, taken as one. Only the odds count, since pilots are often killed with their starters."""
    failed = sorted((one for own in by_host.values() for one in own), key=lambda attempt: attempt.time)
    good_until = max(attempts.hosts[host].good_until for host in hosts if host in attempts.hosts)
    others_run_well = good_until >= failed[0].time or not attempts.running_well().isdisjoint(hosts)
    compared = _by_cluster(attempts, failed, others_run_well, attempts.undecided_by_cluster())
    found = standing(list(compared.values()), attempts.good_runs)
    latest = sorted(by_host, key=lambda host: -by_host[host][-1].time)
    return Suspect(name, failed, compared, others_run_well, found, good, hosts, latest)


def _by_cluster(
    attempts: Attempts, failed: Sequence[FailedAttempt], others_run_well: bool, undecided: Counter[str]
) -> dict[str, Comparison]:
    since = compared_from([attempt.time for attempt in failed], others_run_well)
    by_cluster: dict[str, list[FailedAttempt]] = {}
    for attempt in failed:
        by_cluster.setdefault(cluster_of(attempt.job), []).append(attempt)
    return {cluster: _compare(attempts, own, since, undecided[cluster]) for cluster, own in by_cluster.items()}


def _compare(attempts: Attempts, own: Sequence[FailedAttempt], since: float, undecided: int) -> Comparison:
    """Compares one cluster's failures here with its jobs elsewhere.

    The totals as they were at a failure's start tell how the cluster's jobs have done since.
    """
    totals, later = attempts.clusters.get(cluster_of(own[0].job)), [one for one in own if one.time >= since]
    jobs = len({attempt.job for attempt in own})
    if not totals or not later:
        return Comparison(jobs, 0, 0)
    starts, failures = (0, 0) if totals.first >= since else (later[0].starts_before, later[0].failures_before)
    well = (totals.starts - starts) - (totals.failures - failures) - undecided
    return Comparison(jobs, max(0, totals.failures - failures - len(later)), max(0, well))


def _runs_elsewhere(attempts: Attempts, cluster: str, host: str, comparison: Comparison) -> bool:
    """What a cluster did before it began to fail on other hosts too is no proof."""
    totals = attempts.clusters.get(cluster)
    earlier = totals and not comparison.failed_elsewhere and set(totals.good_hosts) - {host}
    return bool(comparison.well_elsewhere or earlier)


def among_all_jobs(attempts: Attempts, suspect: Suspect) -> Comparison:
    """Compares the host with every job that started elsewhere meanwhile. A log does not say if those are alike."""
    since = compared_from([attempt.time for attempt in suspect.failed], suspect.others_run_well)
    undecided = attempts.undecided_by_cluster()
    others = [
        (totals.failures, totals.starts - undecided[name])
        for name, totals in attempts.clusters.items()
        if totals.last >= since and name not in suspect.comparisons
    ]
    failed, started = sum(failures > 0 for failures, _ in others), sum(starts > 0 for _, starts in others)
    only_here = sum(not one.failed_elsewhere for one in suspect.comparisons.values())
    return Comparison(only_here, failed + len(suspect.comparisons) - only_here, max(0, started - failed))
