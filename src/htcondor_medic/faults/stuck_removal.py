"""StuckRemoval. A job in X gets its vacate time, and a DAG runs its FINAL node; only what takes longer is stuck."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.attributes import Ad, Universe, integer, is_dag, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.detect.fault import Cause, Fault, Remedy, Unit
from htcondor_medic.model import Blame, Evidence, Healable, Role, Symptom, Who
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.removed_jobs import DEFAULT_VACATE_TIME, REMOVED_JOBS, RemovedJob, RemovedJobs
from htcondor_medic.observe.router import COPIES, ROUTER_FAILURES
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.text import date_and_time, job_ranges, some

SHADOW_WAITING = "ShadowWaiting"
_AGED_FROM_FIRST_SIGHT = ("DagmanHung", "Unknown")
"""A healthy job passes through these states long after its removal: between two nodes, or when leave_in_queue ends."""

FAULT = Fault(
    name="StuckRemoval",
    means="A removed job stays in X after all of HTCondor's own timeouts.",
    quiet_for="leave_in_queue; a job inside its vacate time; a removed DAG whose FINAL node, scripts or sub-DAGs still"
    " run",
    blames=Blame.SCHEDD,
    remedies={
        Role.SCHEDD: Remedy("force_remove", "forces the job out, as condor_rm -forcex does", Unit.CLUSTER, safe=True)
    },
    details="The timeouts are the vacate time, `KILLING_TIMEOUT` and the schedd's throttles. The vacate time is the"
    " longer of the slot's and the job's, each evaluated with both ads. It is not known if it depends on something"
    " that changes while a job runs, or if the slot's ad is gone. After 600 s such a job is reported as not checked,"
    " or as a finding if its shadow is stopped. It is never healed. A job with nothing to wait for gets"
    " `MAX_PERIODIC_EXPR_INTERVAL`, in which the schedd notices that its `leave_in_queue` has ended. On HTCondor 25,"
    " `DagmanHung` needs a stopped DAGMan whose arguments no other has.",
    causes={
        "ShadowHung": Cause(
            "The removed job is waiting for its shadow, pid {pid} on {host}, which is stopped.",
            "condor_rm -forcex ends the shadow and clears the job. {loss}.",
        ),
        SHADOW_WAITING: Cause(
            "The removed job is past its vacate time, and its shadow is still waiting for {host} to end it.",
            "Look at the starter on {host}. condor_rm -forcex clears the job here. {loss}.",
        ),
        "ShadowBusy": Cause(
            "The removed job is waiting for its shadow, pid {pid} on {host}, which runs a program or waits for a file.",
            "See what the shadow waits for: a hook, a mail program, a file server or an event log's lock. condor_rm"
            " -forcex ends it, and what it was writing may be lost.",
        ),
        "GridManager": Cause(
            "The removed grid job is waiting for the gridmanager to cancel it at the remote site.",
            "Read the GridmanagerLog. condor_rm -forcex clears the job here, and may leave it running there.",
        ),
        "Routed": Cause(
            "The removed job is waiting for the job router to release it.",
            "Read the JobRouterLog. condor_rm -forcex clears this job, and may leave its routed copy running.",
        ),
        "RoutedCopy": Cause(
            "Jobs were removed here, and the job router fails to remove their copies from the schedd {destination}:"
            " {copies}.",
            "The JobRouterLog on {host} has the error. Remove the copies with condor_rm in that queue.",
        ),
        "DagmanHung": Cause(
            "The removed DAG is waiting for DAGMan, pid {pid} on {host}, which is stopped or runs no node or script.",
            "Read the DAG's dagman.out. condor_rm -forcex would lose its FINAL node and its rescue file.",
            Who.OWNER,
        ),
        "ProcessRunning": Cause(
            "The removed job is waiting for its own process on {host}, which was told to end and has not.",
            "End the process. condor_rm -forcex kills it, and it cannot finish cleaning up.",
            Who.OWNER,
        ),
        "Unknown": Cause(
            "The removed job has no shadow and nothing else to wait for, but the schedd keeps it.",
            "Search the SchedLog for the job's id. condor_rm -forcex clears the job. {loss}.",
        ),
    },
)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, REMOVED_JOBS])
def still_in_x(seen: Observations) -> Iterator[Symptom]:
    for job in seen[REMOVED_JOBS].jobs:
        cause = _cause(job)
        if cause is None or (timeout := _timeout(job, cause, seen[REMOVED_JOBS])) is None:
            continue
        ad, removed_at = job.ad, integer(job.ad, "EnteredCurrentStatus")
        forceable = cause in ("ShadowHung", SHADOW_WAITING) and job.vacate_time is not None
        finding = FAULT.finding(
            cause,
            host_of(string(ad, "RemoteHost")) or seen.host if cause == SHADOW_WAITING else seen.host,
            {"pid": job.process and job.process.pid, "loss": _loss(ad, cause)},
            daemon="schedd",
            schedd=seen[SCHEDD].name,
            jobs=(job.id,),
            since=None if cause in _AGED_FROM_FIRST_SIGHT else removed_at or None,
            evidence=(Evidence("job queue", None, f"job {job.id} is in X since {date_and_time(removed_at)}"),),
        )
        is_safe = forceable and not _keeps_output(ad) and not _is_routed(ad)
        healable = Healable(in_mass_failure=cause == "ShadowHung") if is_safe else None
        yield Symptom(finding, job.subject, timeout + seen[REMOVED_JOBS].backlog, healable=healable)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, ROUTER_FAILURES])
def _copies_go_on(seen: Observations) -> Iterator[Symptom]:
    if copies := seen[ROUTER_FAILURES].orphans:
        facts = {"destination": seen[ROUTER_FAILURES].destination, "copies": some(job_ranges(copies), 12)}
        yield Symptom(FAULT.finding("RoutedCopy", seen.host, facts, daemon="schedd", schedd=seen[SCHEDD].name), COPIES)


def _cause(job: RemovedJob) -> str | None:
    """What the job is waiting for. None if that is as it should be."""
    ad, universe, process = job.ad, job.ad.get("JobUniverse"), job.process
    if ad.get("Managed") == "External":  # first, since the job router copies ShadowBday to a job that has no shadow
        return "GridManager" if universe == Universe.GRID and "RoutedToJobId" not in ad else "Routed"
    if universe in (Universe.SCHEDULER, Universe.LOCAL) and "ShadowBday" in ad:
        if not is_dag(ad):
            return "ProcessRunning"
        return "DagmanHung" if process and (process.stopped or not (process.children or job.has_nodes)) else None
    if "ShadowBday" in ad and universe != Universe.GRID:
        if process and process.stopped:
            return "ShadowHung"
        return "ShadowBusy" if process and process.at_work else SHADOW_WAITING
    return None if ad.get("LeaveJobInQueue") or is_dag(ad) else "Unknown"


def _timeout(job: RemovedJob, cause: str, removed: RemovedJobs) -> float | None:
    """How long HTCondor may take. None if that is not known."""
    if cause in (SHADOW_WAITING, "ShadowBusy"):
        return None if job.vacate_time is None else job.vacate_time + removed.killing_timeout
    if cause in ("ShadowHung", "ProcessRunning"):
        return DEFAULT_VACATE_TIME if job.vacate_time is None else job.vacate_time
    return removed.policy_interval if cause == "Unknown" else 0


def _loss(ad: Ad, cause: str) -> str:
    if _keeps_output(ad):
        return "The output that the queue keeps for it is lost"
    if _is_routed(ad):
        return "The job that it was routed from or to may go on"
    if cause == "Unknown":
        return "It has no process here, and no output in the queue"
    return "If the job still runs, it gets no more time to save its work"


def _keeps_output(ad: Ad) -> bool:
    return bool(ad.get("LeaveJobInQueue")) or "StageInStart" in ad or "StageInFinish" in ad


def _is_routed(ad: Ad) -> bool:
    return any(name in ad for name in ("RoutedToJobId", "RoutedFromJobId", "RoutedBy"))
