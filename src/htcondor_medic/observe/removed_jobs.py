"""A schedd's jobs in X, with what each may be waiting for."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from htcondor_medic.attributes import Ad, job_id, number
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.config import constant
from htcondor_medic.diagnose.faults.stuck_removal import DEFAULT_VACATE_TIME, is_dag
from htcondor_medic.diagnose.scene import RemovedJob
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import Look
from htcondor_medic.observe.processes import Family
from htcondor_medic.store.state import Memory

FAULT = "StuckRemoval"
MAX_JOBS = 20_000
_JOB = (
    *("ClusterId", "ProcId", "JobUniverse", "EnteredCurrentStatus", "ShadowBday", "RemoteHost", "LeaveJobInQueue"),
    *("StageInStart", "StageInFinish", "Managed", "RoutedToJobId", "RoutedFromJobId", "RoutedBy", "Cmd"),
    *("DAG_NodesTotal", "JobMaxVacateTime", "KillSigTimeout", "StartdIpAddr", "PublicClaimId"),
)
_SLOT = ("Name", "MachineMaxVacateTime", "MaxJobRetirementTime")


def removed(look: Look, family: Family, memory: Memory, only: str = "true") -> list[RemovedJob]:
    """Leaves out, in the schedd, those that were only just removed and those that merely stay by request."""
    least = int(look.settings.grace_for(FAULT) / 2)
    constraint = (
        f"JobStatus == 3 && {only} && (time() - EnteredCurrentStatus >= {least} || EnteredCurrentStatus > time() + 5)"
        ' && (ShadowBday isnt undefined || Managed =?= "External" || LeaveJobInQueue =!= true)'
    )
    ads = look.own(lambda client: client.jobs(look.daemon, _JOB, constraint, MAX_JOBS))
    if len(ads) >= MAX_JOBS:
        look.miss("some removed jobs", f"only {MAX_JOBS:,} are examined in one pass")
    with_nodes = _dags_with_nodes(look, [ad["ClusterId"] for ad in ads if is_dag(ad)])
    granted = _vacate_times(look, [ad for ad in ads if "RemoteHost" in ad], memory.vacate_times)
    memory.vacate_times = granted
    local = look.config.number("MachineMaxVacateTime", DEFAULT_VACATE_TIME)
    return [
        RemovedJob(
            id=job_id(ad),
            ad=ad,
            process=family.by_job().get(job_id(ad)) if "ShadowBday" in ad else None,
            vacate_time=granted.get(job_id(ad)) if "RemoteHost" in ad else max(local, _asked_for(ad)),
            has_nodes=ad["ClusterId"] in with_nodes,
        )
        for ad in ads
    ]


def backlog(look: Look, jobs: int) -> float:
    """How long the schedd's own throttles take over so many removals."""
    throttles = (("JOB_STOP_DELAY", "JOB_STOP_COUNT"), ("JOB_IS_FINISHED_INTERVAL", "JOB_IS_FINISHED_COUNT"))
    return sum(look.config.number(delay, 0) * jobs / max(1, look.config.number(count, 1)) for delay, count in throttles)


def _dags_with_nodes(look: Look, dags: list[int]) -> set[int]:
    if not dags:
        return set()
    constraint = f"member(DAGManJobId, {quote(dags)}) && JobStatus != 4"
    return {ad["DAGManJobId"] for ad in look.own(lambda client: client.jobs(look.daemon, ("DAGManJobId",), constraint))}


def _vacate_times(look: Look, jobs: Sequence[Ad], known: dict[str, float]) -> dict[str, float]:
    """The vacate time is the slot's setting. The collector has it, and for a flocked job the schedd's claim does."""
    times = {job_id(job): known[job_id(job)] for job in jobs if job_id(job) in known}
    wanted = sorted({str(job["RemoteHost"]) for job in jobs if job_id(job) not in times})[:2000]
    slots: dict[str, Ad] = {}
    if wanted:
        with contextlib.suppress(MedicError):
            slots = {ad["Name"]: ad for ad in look.collector("Startd", _SLOT, f"member(Name, {quote(wanted)})")}
    if missing := [name for name in wanted if name not in slots]:
        with contextlib.suppress(MedicError):
            constraint = f"member(Name, {quote(missing)})"
            claims = look.own(lambda client: client.ads("Startd", _SLOT, constraint, look.daemon.address))
            slots = {**{ad["Name"]: ad for ad in claims}, **slots}
    for job in jobs:
        slot = slots.get(str(job["RemoteHost"]), {})
        granted = constant(slot.get("MachineMaxVacateTime", ""))
        if granted is not None and job_id(job) not in times:
            # A job that asks for longer may have it out of its retirement time.
            retirement = constant(slot.get("MaxJobRetirementTime", "0"))
            spare = _asked_for(job) if retirement is None else retirement
            times[job_id(job)] = max(granted, min(_asked_for(job), granted + spare))
    return times


def _asked_for(job: Ad) -> float:
    return max(number(job, "JobMaxVacateTime"), number(job, "KillSigTimeout"))
