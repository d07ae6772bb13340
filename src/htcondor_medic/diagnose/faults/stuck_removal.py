"""StuckRemoval. A job in X is owed its vacate time, and a DAG its FINAL node; only what outlasts those is stuck."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.attributes import Ad, number
from htcondor_medic.condor.address import host_of
from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.scene import RemovedJob, Scene
from htcondor_medic.model import Evidence, Finding

SCHEDULER, GRID, LOCAL = 7, 9, 12
"""Values of JobUniverse."""
DEFAULT_VACATE_TIME = 600

FAULT = Fault(
    name="StuckRemoval",
    means="A removed job stays in X after every wait that it is owed.",
    quiet_for="leave_in_queue; a job inside its vacate time; a removed DAG whose FINAL node or scripts still run",
    remedy="forces the job out of the queue, as condor_rm -forcex does",
    causes={
        "ShadowHung": Cause(
            "The removed job is waiting for its shadow, pid {pid} on {host}, which is stopped.",
            "Admin: condor_rm -forcex ends the shadow and clears the job, {loss}.",
        ),
        "ShadowWaiting": Cause(
            "The removed job is past its vacate time, and its shadow is still waiting for {host} to end it.",
            "Admin: look at the starter on {host}; condor_rm -forcex clears the job, {loss}.",
        ),
        "GridManager": Cause(
            "The removed grid job is waiting for the gridmanager to cancel it at the remote site.",
            "Admin: read the GridmanagerLog; condor_rm -forcex clears the job here, and may leave it running there.",
        ),
        "Routed": Cause(
            "The removed job is waiting for the job router to let go of it.",
            "Admin: read the JobRouterLog; condor_rm -forcex clears this job, and may leave its routed copy running.",
        ),
        "DagmanHung": Cause(
            "The removed DAG is waiting for DAGMan, pid {pid} on {host}, which runs no node and no script.",
            "Owner: read the DAG's dagman.out; condor_rm -forcex would lose its FINAL node and its rescue file.",
        ),
        "ProcessRunning": Cause(
            "The removed job is waiting for its own process on {host}, which has not ended on being told to.",
            "Owner: end the process; condor_rm -forcex kills it, and loses any cleaning up that it has left to do.",
        ),
        "Unknown": Cause(
            "The removed job has no shadow and nothing else to wait for, yet the schedd keeps it.",
            "Admin: search the SchedLog for the job's id; condor_rm -forcex clears the job, {loss}.",
        ),
    },
)


@FAULT.rule
def _still_in_x(scene: Scene) -> Iterator[Finding]:
    for job in scene.removed:
        cause = _cause(job)
        if cause is None:
            continue
        ad, kept = job.ad, keeps_output(job.ad)
        has_shadow = cause in ("ShadowHung", "ShadowWaiting")
        vacate_time = job.vacate_time if has_shadow or cause == "ProcessRunning" else 0
        if vacate_time is None:
            vacate_time = max(DEFAULT_VACATE_TIME, number(ad, "JobMaxVacateTime"))
        loss = "and loses the output that the queue keeps for it" if kept else "and nothing is lost"
        yield FAULT.finding(
            cause,
            host_of(str(ad.get("RemoteHost", ""))) or scene.host if cause == "ShadowWaiting" else scene.host,
            {"pid": job.process and job.process.pid, "loss": loss},
            daemon="schedd",
            schedd=scene.name,
            jobs=(job.id,),
            since=int(number(ad, "EnteredCurrentStatus")) or None,
            evidence=(Evidence("job queue", None, f"job {job.id} is in X since {ad.get('EnteredCurrentStatus')}"),),
            subject=f"{job.id} {int(number(ad, 'EnteredCurrentStatus'))}",
            owed=vacate_time + scene.removal_backlog,
            treatable=has_shadow and not kept and job.vacate_time is not None and not _is_routed(ad),
            proven=cause == "ShadowHung",
        )


def _cause(job: RemovedJob) -> str | None:
    """What the job is waiting for. None if that is as it should be."""
    ad, universe = job.ad, job.ad.get("JobUniverse")
    if universe in (SCHEDULER, LOCAL) and "ShadowBday" in ad:
        if not is_dag(ad):
            return "ProcessRunning"
        return "DagmanHung" if job.process and not job.process.children and not job.has_nodes else None
    if "ShadowBday" in ad and universe != GRID:
        return "ShadowHung" if job.process and job.process.stopped else "ShadowWaiting"
    if ad.get("Managed") == "External":
        return "GridManager" if universe == GRID and "RoutedToJobId" not in ad else "Routed"
    return None if ad.get("LeaveJobInQueue") or is_dag(ad) else "Unknown"


def is_dag(ad: Ad) -> bool:
    return "DAG_NodesTotal" in ad or "dagman" in str(ad.get("Cmd", "")).lower()


def keeps_output(ad: Ad) -> bool:
    return bool(ad.get("LeaveJobInQueue")) or "StageInStart" in ad or "StageInFinish" in ad


def _is_routed(ad: Ad) -> bool:
    return (
        any(name in ad for name in ("RoutedToJobId", "RoutedFromJobId", "RoutedBy")) or ad.get("Managed") == "External"
    )
