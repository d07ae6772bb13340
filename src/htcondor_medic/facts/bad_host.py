"""How likely it is that a healthy host fails so many jobs in a row, given how like jobs do on other hosts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from htcondor_medic.attributes import cluster_of
from htcondor_medic.logs.attempts import Attempts, FailedAttempt, Failure

HOST_FAILURES = (Failure.SCRATCH_DIR, Failure.NO_CONNECTION_BACK, Failure.STARTER_DIES)
"""These say nothing about the job's own program or input."""
FEWEST_JOBS, FEWEST_HOST_FAILURES = 5, 3
WORST_ODDS = 1 / 20
FALSE_ALARMS_A_WEEK = 1 / 20
SAME_TIME = 60
"""Jobs that start within a negotiation cycle of each other start at the same time."""


class Comparison(NamedTuple):
    """One kind of job."""

    failed_here: int
    """Different jobs, since one bad input fails on every retry."""
    failed_elsewhere: int
    well_elsewhere: int


class Suspect(NamedTuple):
    """A host on which no job has run well since these failures began."""

    host: str
    failed: Sequence[FailedAttempt]
    comparisons: dict[str, Comparison]
    """By cluster."""
    others_run_well: bool
    """Jobs that started earlier do run well there."""
    proven: bool
    """The comparisons rule out chance."""


def chance(comparisons: Iterable[Comparison]) -> float:
    """Laplace's rule of succession: the chance of that many failures in a row, at the rate seen elsewhere.

    A kind that has run well nowhere says nothing about the host.
    """
    log_chance = sum(
        math.lgamma(bad + 1 + here) - math.lgamma(bad + 1) - math.lgamma(bad + good + 2 + here)
        + math.lgamma(bad + good + 2)
        for here, bad, good in comparisons
        if good > 0
    )  # fmt: skip
    return math.exp(log_chance)


def rules_out_chance(comparisons: Sequence[Comparison], good_runs: float) -> bool:
    """Each job that runs well starts a new series that could reach the limit, so the limit falls with their number."""
    jobs = sum(comparison.failed_here for comparison in comparisons if comparison.well_elsewhere > 0)
    return jobs >= FEWEST_JOBS and chance(comparisons) <= min(WORST_ODDS, FALSE_ALARMS_A_WEEK / max(1, good_runs))


def host_failures(failed: Sequence[FailedAttempt], runs_elsewhere: Callable[[str], bool]) -> set[str]:
    """The jobs whose failures prove a fault of the host without any odds. `runs_elsewhere` is asked of each cluster.

    Jobs that lose their starters all at once, as in a reboot, prove nothing: one must start after another has failed.
    """
    counted = [one for one in failed if one.how in HOST_FAILURES and runs_elsewhere(cluster_of(one.job))]
    jobs = {attempt.job for attempt in counted}
    repeated = any(attempt.time >= counted[0].ended for attempt in counted[1:])
    return jobs if repeated and len(jobs) >= FEWEST_HOST_FAILURES else set()


def compared_from(starts: Sequence[float], others_run_well: bool) -> float:
    """From when jobs elsewhere are like those that failed here, whose `starts` are in order.

    A host that also runs jobs well may only have the pool's one free slot, through which a cluster's bad inputs all
    pass. Then only a job that was started later than those inputs proves anything.
    """
    return starts[min(2, len(starts) - 1)] + 1 if others_run_well else starts[0] - SAME_TIME


def suspects(attempts: Attempts) -> list[Suspect]:
    names = [name for name, host in attempts.hosts.items() if len(host.failed) >= FEWEST_HOST_FAILURES]
    if not names:
        return []
    running_well, undecided = attempts.running_well(), attempts.undecided_by_cluster()
    return [_suspect(attempts, name, name in running_well, undecided) for name in names]


def _suspect(attempts: Attempts, host: str, running_well: bool, undecided: Counter[str]) -> Suspect:
    failed = sorted(attempts.hosts[host].failed, key=lambda attempt: attempt.time)
    others_run_well = running_well or attempts.hosts[host].good_until >= failed[0].time
    since = compared_from([attempt.time for attempt in failed], others_run_well)
    by_cluster: dict[str, list[FailedAttempt]] = {}
    for attempt in failed:
        by_cluster.setdefault(cluster_of(attempt.job), []).append(attempt)
    compared = {cluster: _compare(attempts, own, since, undecided[cluster]) for cluster, own in by_cluster.items()}
    by_host = host_failures(failed, lambda cluster: _runs_elsewhere(attempts, cluster, host, compared[cluster]))
    proven = bool(by_host) or rules_out_chance(list(compared.values()), attempts.good_runs)
    return Suspect(host, failed, compared, others_run_well, proven)


def _compare(attempts: Attempts, own: Sequence[FailedAttempt], since: float, undecided: int) -> Comparison:
    """The totals as they were at a failure's start tell how the cluster's jobs have done since."""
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
