"""The attributes of a job that the rules read, as plain values."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from htcondor_medic.attributes import OF_JOBS, Ad, JobStatus, Universe, integer, is_dag, number, string
from htcondor_medic.condor.classads import to_plain

POLICIES = ("OnExitRemove", "PeriodicRelease", "PeriodicHold")
"""These are kept as the text of their expressions."""

LEFT_QUEUE = "left the queue"
"""No attribute, but a key that is set to True in the ad of a job from the history."""

ASKS_THE_SAME = "asks the same"
"""A key that is set to True in the ad of a factory whose jobs all have the same requests and requirements."""

READS = (
    *("ClusterId", "ProcId", "GlobalJobId", "TotalSubmitProcs", "Owner", "User", "AccountingGroup", "AutoClusterId"),
    *("JobStatus", "JobUniverse", "Managed", "QDate", "EnteredCurrentStatus", "JobCoolDownExpiration", "DeferralTime"),
    *("JobStartDate", "CompletionDate", "RemoteHost", "LastRemoteHost", "NumShadowStarts", "NumHolds", "Cmd", "Iwd"),
    *("ExitBySignal", "ExitCode", "ExitSignal", "ConcurrencyLimits", "Arguments", "DAG_NodesTotal", "DAGManJobId"),
    *("JobMaterializeNextProcId", "JobFactoryTotalProcs", "JobBatchName", "DAG_JobsSubmitted", *OF_JOBS),
)
"""What any rule may read through this module, `words` or `groups`, and what the queries and the answers read."""


def from_classad(ad: Any, attributes: Sequence[str]) -> Ad:
    """These attributes of a `classad2.ClassAd`, as plain values."""
    values = to_plain(ad, attributes)
    return {**values, **{name: str(ad.lookup(name)) for name in POLICIES if name in ad}}


def from_json(ad: Mapping[str, Any]) -> Ad:
    """From the `-json` output of HTCondor's tools, which gives expressions as text."""
    values = {name: value for name, value in ad.items() if value is not None}
    for name in POLICIES:
        if name in values:
            value = values[name]
            values[name] = value[len("/Expr(") : -len(")/")] if isinstance(value, str) else str(value).lower()
    return values


def status_of(job: Ad) -> int:
    return integer(job, "JobStatus")


def is_active(job: Ad) -> bool:
    return status_of(job) in (JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT)


def has_left_queue(job: Ad) -> bool:
    return job.get(LEFT_QUEUE) is True


def is_dagman(job: Ad) -> bool:
    return is_dag(job) and job.get("JobUniverse", Universe.SCHEDULER) == Universe.SCHEDULER


def is_factory(job: Ad) -> bool:
    """Whether this is a cluster's own ad, which stands for the jobs that the schedd has not made yet."""
    return "ProcId" not in job and "JobMaterializeNextProcId" in job


def runs_on_access_point(job: Ad) -> bool:
    return integer(job, "JobUniverse") in (Universe.SCHEDULER, Universe.LOCAL)


def runs_in_other_system(job: Ad) -> bool:
    return integer(job, "JobUniverse") == Universe.GRID or string(job, "Managed") == "External"


def needs_a_slot(job: Ad) -> bool:
    is_idle = status_of(job) == JobStatus.IDLE and not is_factory(job)
    return is_idle and not runs_on_access_point(job) and not runs_in_other_system(job)


def waiting_since(job: Ad, now: float) -> float:
    """When an idle job last became free to start."""
    times = (number(job, name) for name in ("QDate", "EnteredCurrentStatus", "JobCoolDownExpiration", "DeferralTime"))
    return max((time for time in times if time <= now), default=now)


def submitter_of(job: Ad) -> str:
    """The name under which the negotiator accounts for the job."""
    user, group = string(job, "User"), string(job, "AccountingGroup")
    return f"{group}@{user.rpartition('@')[2]}" if group else user


def kind_of(job: Ad) -> tuple[str, int] | None:
    """The job's user and autocluster.

    Jobs of one user and autocluster match the same slots, and the first of them gets each match.
    """
    return (string(job, "User"), integer(job, "AutoClusterId")) if "AutoClusterId" in job else None


def has_failed(job: Ad) -> bool:
    """Whether its last complete run ended badly. ExitSignal can be left from an eviction, so ExitBySignal decides."""
    return job.get("ExitBySignal") is True or integer(job, "ExitCode") != 0


def times_held(job: Ad) -> int:
    """How often the job has been held.

    The schedd counts a hold that ends a run up to three times, so each run that has ended counts for one at most.
    """
    ended_runs = integer(job, "NumShadowStarts") - is_active(job)
    return min(integer(job, "NumHolds"), ended_runs) if ended_runs > 0 else integer(job, "NumHolds")


def concurrency_limits(ad: Ad) -> dict[str, float]:
    """How much of each limit a job needs, or a claimed slot holds: "matlab:2, db" is 2 and 1."""
    found = re.findall(r"([\w.]+)(?::(\d+(?:\.\d+)?))?", string(ad, "ConcurrencyLimits").lower())
    return {name: float(needed or 1) or 1 for name, needed in found}


def dag_file(dag: Ad) -> str:
    """The path of a DAG's first file, after which DAGMan names its own files. Empty if it is not known."""
    found = re.search(r"-Dag (?:'((?:[^']|'')*)'|(\S+))", string(dag, "Arguments"))
    return os.path.join(string(dag, "Iwd"), found[2] or found[1].replace("''", "'")) if found else ""
