"""What a schedd says beside the jobs that are judged."""

from __future__ import annotations

import contextlib
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from htcondor_medic.attributes import Ad, JobStatus, integer, number, string
from htcondor_medic.conditions import job_ad
from htcondor_medic.conditions.facts import UPLOADS_PER_USER, Offers, ScheddPolicy, Usage
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.rules import ATTRIBUTES
from htcondor_medic.condor.classads import any_of, has_any, quote
from htcondor_medic.condor.config import Config, evaluate
from htcondor_medic.errors import MedicError

MAX_ENDED = 500
RECENT, _MAX_FAILURES, _SCANNED_FOR_FAILURES = 86400, 100, 5000

_SCHEDD = (
    *("Name", "StatsLifetime", "TotalJobAds", "MaxJobsRunning", "ShadowsRunning", "TotalRunningJobs"),
    *("CurbMatchmaking", "MaxRunningSchedulerJobsPerOwner", "StartSchedulerUniverse", "StartLocalUniverse"),
    *("TotalSchedulerJobsRunning", "TotalLocalJobsRunning", "EffectiveFlockList", "TotalFlockedJobs"),
    *(f"TransferQueue{name}" for way in ("Up", "Down") for name in (f"Max{way}loading", f"Num{way}loading")),
    *("TransferQueueNumWaitingToUpload", "TransferQueueNumWaitingToDownload", "JobsUnmaterialized"),
    "CondorVersion",
)
_OF_SAME_KIND = (
    *("ClusterId", "ProcId", "User", "AutoClusterId", "JobStatus", "JobUniverse", "JobCurrentStartDate"),
    *("LastRejMatchTime", "LastRejMatchReason", "MedicFault", "MedicCause", "MedicReason", "MedicAdvice"),
)
_MAX_OF_SAME_KIND = 5000
_MAX_TRANSFORMS = 30
_LIMITS_EACH_USER = (25, 11, 0)
HAS_USER_LIMITS = (25, 4, 0)


def read_schedd(source: Source) -> Ad:
    """From the schedd itself, since the collector's copy is minutes old."""
    return next(iter(source.client.ads("Schedd", _SCHEDD, at=source.schedd.address)), {})


def age_of_schedd(schedd: Ad) -> float:
    """The seconds since the schedd started.

    Very old, if it is not known. After a reconfig, its ad has no DaemonStartTime until the next update.
    """
    return number(schedd, "StatsLifetime") if "StatsLifetime" in schedd else math.inf


def offers_per_cycle(source: Source, schedd: Ad) -> Offers | None:
    """The lowest limit on the jobs that the schedd offers. The defaults are taken for another host's schedd."""
    config = source.config.of("schedd") if source.is_local else Config({})
    limits = [Offers(integer(schedd, "MaxJobsRunning") - integer(schedd, "ShadowsRunning"), "MAX_JOBS_RUNNING")]
    is_enabled = config.evaluate("SCHEDD_ENABLE_PER_USER_MATCH_LIMITS") is not False
    if is_enabled and source.schedd.release >= _LIMITS_EACH_USER:
        knob = UPLOADS_PER_USER
        limits.append(Offers(int(config.number(knob, config.number("MAX_CONCURRENT_UPLOADS", 100) / 5)), knob))
    return min((limit for limit in limits if limit.jobs > 0), default=None)


def read_policy(source: Source) -> ScheddPolicy:
    return ScheddPolicy.of(partial(_knob, source))


def read_transforms(source: Source) -> dict[str, str]:
    """The schedd's job transforms, by name and in order. Empty if they cannot be read."""
    with contextlib.suppress(MedicError):
        names = re.findall(r"\w+", _knob(source, "JOB_TRANSFORM_NAMES"))[:_MAX_TRANSFORMS]
        return {name: _knob(source, f"JOB_TRANSFORM_{name}") for name in names}
    return {}


def read_flock_to(source: Source) -> list[str]:
    """The pools that every job may flock to."""
    pools = re.findall(r"[^\s,]+", _knob(source, "FLOCK_COLLECTOR_HOSTS"))
    return pools if pools and evaluate(_knob(source, "FLOCK_BY_DEFAULT")) is not False else []


def _knob(source: Source, name: str) -> str:
    if source.is_local:
        return source.config.of("schedd").get(name)
    return source.tools.knob(source.schedd.address, name) or ""


def read_user_limits(source: Source) -> dict[str, Usage]:
    """By user, and by project: the jobs that run and that may, where MaxJobsRunning is set."""
    limits = {}
    for options, name in (((), "User"), (("-projects",), "Name")):
        shape = ("-constraint", "MaxJobsRunning >= 0", "-af", name, "NumRunning", "MaxJobsRunning")
        aim = () if source.is_local else ("-name", source.schedd.address)
        rows = re.findall(r"(?m)^(\S+) (\d+) (\d+)$", source.tools.run("condor_qusers", *aim, *options, *shape))
        limits.update({who: Usage(int(used), int(allowed)) for who, used, allowed in rows})
    return limits


def read_uploads(source: Source, users: Collection[str]) -> dict[str, int]:
    """By user: how many jobs transfer their input, or wait to."""
    constraint = f"JobStatus == {JobStatus.RUNNING.value} && TransferringInput && member(User, {quote(sorted(users))})"
    return Counter(
        string(job, "User") for job in source.client.jobs(source.schedd, ["User"], constraint, _MAX_OF_SAME_KIND)
    )


def read_submitters(source: Source) -> dict[str, Ad]:
    ads = source.client.ads("Submitter", ["Name", "SchedulerJobsRunning"], at=source.schedd.address)
    return {string(ad, "Name"): ad for ad in ads}


def read_same_kind(source: Source, kinds: Collection[tuple[str, int]], since: float) -> list[Ad]:
    """Jobs of these kinds that have a fault, or were rejected or started after `since`."""
    is_news = f"LastRejMatchTime > {int(since)} || JobCurrentStartDate > {int(since)} || MedicFault isnt undefined"
    constraint = f"{has_any('AutoClusterId', {autocluster for _, autocluster in kinds})} && ({is_news})"
    return source.client.jobs(source.schedd, _OF_SAME_KIND, constraint, _MAX_OF_SAME_KIND)


def history_options(source: Source) -> list[str]:
    """Those that aim condor_history at the schedd."""
    return (
        []
        if source.is_local
        else ["-name", source.schedd.name, *(["-pool", source.collector] if source.collector else [])]
    )


def read_history(source: Source, constraint: str, limit: int, submitted_after: float = 0) -> list[Ad]:
    """Reads jobs that have left the queue.

    Newest first. The search ends at jobs that left the queue before `submitted_after`.
    """
    options = history_options(source)
    if submitted_after:
        # Removed jobs, and those with leave_in_queue, can reach the history long after they ended.
        left_at_once = 'CompletionDate > 0 && member(unparse(LeaveJobInQueue), {"false", ""})'
        options += ["-since", f"{left_at_once} && CompletionDate < {int(submitted_after)}"]
    ads = source.tools.history(ATTRIBUTES, constraint, limit, *options)
    return [{**job_ad.from_json(ad), job_ad.LEFT_QUEUE: True} for ad in ads]


def read_recent_failures(source: Source, owners: Sequence[str]) -> list[Ad]:
    """These owners' latest jobs that failed, or that a policy removed. A DAG stands for its nodes."""
    by_policy = 'JobStatus == 3 && regexp("PeriodicRemove|PERIODIC_REMOVE", RemoveReason)'
    failed = f"JobStatus == 4 && (ExitBySignal is true || (ExitCode ?: 0) != 0) || {by_policy}"
    recent = f"EnteredCurrentStatus > time() - {RECENT} && DAGManJobId is undefined"
    constraint = f"member(Owner, {quote(list(owners))}) && {recent} && ({failed})"
    options = [*history_options(source), "-scanlimit", str(_SCANNED_FOR_FAILURES)]
    ads = source.tools.history(ATTRIBUTES, constraint, _MAX_FAILURES, *options)
    return [{**job_ad.from_json(ad), job_ad.LEFT_QUEUE: True} for ad in ads]


def read_ended_nodes(source: Source, dags: Sequence[Ad]) -> dict[int, list[Ad]]:
    constraint = any_of(f"DAGManJobId == {integer(dag, 'ClusterId')}" for dag in dags)
    jobs = read_history(source, constraint, MAX_ENDED, min(number(dag, "QDate") for dag in dags))
    schedds = {_schedd_of(dag) for dag in dags}  # two schedds on one host may share a history
    return by_number("DAGManJobId", (job for job in jobs if _schedd_of(job) in schedds))


def may_have_failed_nodes(dag: Ad) -> bool:
    """Whether the DAG has submitted more jobs than its nodes account for, or ended badly."""
    if job_ad.status_of(dag) == JobStatus.COMPLETED:
        return job_ad.has_failed(dag)
    nodes = sum(integer(dag, f"DAG_Nodes{state}") for state in ("Done", "Queued", "Postrun", "Failed"))
    return job_ad.is_active(dag) and integer(dag, "DAG_JobsSubmitted") > nodes


def by_number(attribute: str, jobs: Iterable[Ad]) -> dict[int, list[Ad]]:
    found: dict[int, list[Ad]] = {}
    for job in jobs:
        found.setdefault(integer(job, attribute), []).append(job)
    return found


def _schedd_of(job: Ad) -> str:
    return string(job, "GlobalJobId").partition("#")[0]
