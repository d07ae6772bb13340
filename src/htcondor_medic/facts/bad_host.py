"""Whether a host is bad: how likely it is that a healthy one fails so many jobs in a row, given like jobs elsewhere."""

from __future__ import annotations

import enum
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from htcondor_medic.attributes import Ad, JobStatus, integer, number, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.facts import holds

AT_ONCE = 30
"""A job that exits with an error or is held within so many seconds may never really have run."""
FEWEST_JOBS, FEWEST_HOST_FAILURES = 5, 3
WORST_ODDS = 1 / 20
FALSE_ALARMS_A_WEEK = 1 / 20
SAME_TIME = 60
"""Jobs that start within a negotiation cycle of each other start at the same time."""

_REQUESTS = ("RequestCpus", "RequestMemory", "RequestGPUs")
ATTRIBUTES = (
    *("ClusterId", "ProcId", "User", "Cmd", "Requirements", "DAGManJobId", "TotalSubmitProcs", "JobStatus"),
    *("RemoteHost", "LastRemoteHost", "JobCurrentStartDate", "EnteredCurrentStatus"),
    *("ExitCode", "ExitBySignal", "VacateReasonCode", *holds.ATTRIBUTES, *_REQUESTS),
)
"""What the functions on jobs' ads read."""
_FAILED_START = (*holds.VACATE_ERRORS.values(), holds.Code.ReconnectFailed, None)
"""Older shadows give no reason for a lost starter."""

_STEERED = re.compile(r"^\((.*)\)&&ifThenElse\(time\(\)<int\(MY\.MedicAvoidUntil.*")

Program = tuple[str, str, str, int]
"""The user, the executable, the requirements and the DAG."""


class Standing(enum.Enum):
    CLEAR = enum.auto()
    SUSPECT = enum.auto()
    """Several jobs fail there and nowhere else, which their inputs could explain too."""
    BAD = enum.auto()


class Comparison(NamedTuple):
    """One kind of job. It counts different jobs, since one bad input fails on every retry."""

    failed_here: int
    failed_elsewhere: int
    well_elsewhere: int


def standing(comparisons: Sequence[Comparison], good_runs: float) -> Standing:
    """Judges a host by the kinds of job that have failed there since one last ran well.

    Each of the `good_runs` starts a new series that could reach the limit, so the limit falls with their number.
    """
    telling = [comparison for comparison in comparisons if comparison.well_elsewhere > 0]
    limit = min(WORST_ODDS, FALSE_ALARMS_A_WEEK / max(1, good_runs))
    if sum(one.failed_here for one in telling) >= FEWEST_JOBS and chance(telling) <= limit:
        return Standing.BAD
    only_here = sum(one.failed_here for one in telling if not one.failed_elsewhere)
    return Standing.SUSPECT if only_here >= FEWEST_HOST_FAILURES else Standing.CLEAR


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


def compared_from(starts: Sequence[float], others_run_well: bool) -> float:
    """From when jobs elsewhere are like those that failed here, whose `starts` are in order.

    A host that also runs jobs well may only have the pool's one free slot, through which a cluster's bad inputs all
    pass. Then only a job that was started later than those inputs proves anything.
    """
    return starts[min(2, len(starts) - 1)] + 1 if others_run_well else starts[0] - SAME_TIME


def program_of(job: Ad) -> Program:
    """Gives what like jobs share. The history file and the bindings spell one expression in different ways."""
    requirements = string(job, "Requirements").replace("=?=", "is").replace("=!=", "isnt")
    requirements = re.sub(r"\d+\.\d+(?:E[-+]\d+)?", lambda real: repr(float(real[0])), requirements)
    requirements = re.sub(r"[\s\\]", "", requirements)
    requirements = _STEERED.sub(r"\1", requirements)
    return string(job, "User"), string(job, "Cmd"), requirements, integer(job, "DAGManJobId")


def host_of_run(job: Ad) -> str:
    """Where the job runs, or last ran."""
    return host_of(string(job, "RemoteHost") or string(job, "LastRemoteHost"))


def failed_at_once(job: Ad) -> bool:
    lasted = number(job, "EnteredCurrentStatus") - number(job, "JobCurrentStartDate")
    if job.get("JobStatus") == JobStatus.RUNNING or lasted > 2 * AT_ONCE:  # the schedd takes a while to hold a job
        return False
    by_exit = integer(job, "ExitCode") != 0 or job.get("ExitBySignal") is True
    by_error = job.get("JobStatus") == JobStatus.IDLE and job.get("VacateReasonCode") in _FAILED_START
    return by_exit or by_error or holds.host_can_have_held(job)


def ran_well(job: Ad, started_before: float) -> bool:
    """Whether it ended well, or has been running since before that time."""
    if job.get("JobStatus") == JobStatus.RUNNING:
        return number(job, "JobCurrentStartDate") < started_before
    return job.get("JobStatus") == JobStatus.COMPLETED and not failed_at_once(job)


def compare(failed_here: Sequence[Ad], elsewhere: Sequence[Ad], started_before: float) -> list[Comparison]:
    """Compares the jobs of one program that failed on a host with those that ran on others.

    The jobs of a cluster that runs well elsewhere are compared with each other. Any other cluster counts as one job,
    since a mistake in its submit file fails all of it, and it may have gone whole to that host. It does not count
    if it asks for more than any job that ran well, since that host may then be the only one that it fits.
    """
    here = Counter(integer(job, "ClusterId") for job in failed_here)
    failed = Counter(integer(job, "ClusterId") for job in elsewhere if failed_at_once(job))
    good = [job for job in elsewhere if ran_well(job, started_before)]
    well = Counter(integer(job, "ClusterId") for job in good)
    most = {name: max((number(job, name) for job in good), default=0) for name in _REQUESTS}
    alike = {integer(job, "ClusterId") for job in failed_here if all(number(job, name) <= most[name] for name in most)}
    large = {integer(job, "ClusterId") for job in failed_here if integer(job, "TotalSubmitProcs") != 1}
    apart = large & well.keys()
    across = Comparison(
        len(alike - failed.keys() - apart), len(failed.keys() - apart), len(well.keys() - failed.keys() - apart)
    )
    return [across, *(Comparison(here[cluster], failed[cluster], well[cluster]) for cluster in sorted(apart))]
