"""A schedd's running jobs that no slot runs. Only a suspect is looked at, and its startd has the last word."""

from __future__ import annotations

from functools import partial

from htcondor_medic.attributes import Ad, job_id, number
from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.condor.classads import is_job, quote
from htcondor_medic.condor.deadline import gather
from htcondor_medic.diagnose.faults.orphaned_claim import subject
from htcondor_medic.diagnose.scene import UnbackedJob
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import MAX_PEERS, Look
from htcondor_medic.observe.processes import Family
from htcondor_medic.store.state import Memory

FAULT = "GhostJob"
_JOB = (
    *("ClusterId", "ProcId", "RemoteHost", "PublicClaimId", "StartdIpAddr"),
    *("ShadowBday", "JobCurrentStartDate", "JobDisconnectedDate"),
)
_SLOT = ("PublicClaimId", "Activity", "EnteredCurrentActivity", "MyCurrentTime")


def unbacked(look: Look, name: str, family: Family, memory: Memory, now: float) -> list[UnbackedJob]:
    by_startd: dict[str, list[Ad]] = {}
    for job in _suspects(look, name, family, memory):
        startd = Address.parse(str(job.get("StartdIpAddr", "")))
        if startd and not startd.brokered:
            by_startd.setdefault(job["StartdIpAddr"], []).append(job)
    asked = sorted(by_startd, key=lambda at: not any(job_id(job) in memory.ghosts for job in by_startd[at]))[:MAX_PEERS]
    if len(asked) < len(by_startd):
        look.miss(
            f"jobs on {len(by_startd) - len(asked)} hosts", f"only {MAX_PEERS} startds are asked in one pass", FAULT
        )

    found: list[UnbackedJob] = []
    unsure: list[str] = []
    calls = {address: partial(look.client.ads, "Startd", _SLOT, at=address) for address in asked}
    for address, slots in gather(look.budget.up_to(look.patience), calls).items():
        jobs = by_startd[address]
        if isinstance(slots, MedicError) or not slots:
            look.miss(f"jobs on {host_of(jobs[0]['RemoteHost'])}", str(slots or "its startd listed no slots"), FAULT)
            unsure += map(job_id, jobs)
            continue
        by_claim = {subject(slot["PublicClaimId"], 0): slot for slot in slots if "PublicClaimId" in slot}
        for job in jobs:
            slot = by_claim.get(subject(job["PublicClaimId"], 0))
            if not slot or slot.get("Activity") == "Idle":
                idle_for = slot and number(slot, "MyCurrentTime") - number(slot, "EnteredCurrentActivity")
                idle_since = now - max(0, idle_for or 0) if slot else None
                found.append(UnbackedJob(job_id(job), job, family.by_job().get(job_id(job)), idle_since))
    memory.ghosts = [*(job.id for job in found), *unsure]
    return found


def _suspects(look: Look, name: str, family: Family, memory: Memory) -> list[Ad]:
    """Jobs on slots that the collector shows as idle, jobs whose shadow is stopped, and the last pass's ghosts."""
    if family.schedd and not family.shadows:
        return []
    jobs, idle = set(memory.ghosts), []
    if any(shadow.stopped for shadow in family.shadows):
        jobs.update(job for job, process in family.by_job().items() if process.stopped)
    with look.at("the slots of running jobs"):
        least = int(min(30, look.settings.grace_for(FAULT) / 4))
        constraint = (
            f'Activity == "Idle" && State == "Claimed" && RemoteScheddName == {quote(name)}'
            f" && time() - LastHeardFrom + MyCurrentTime - EnteredCurrentActivity >= {least}"
        )
        idle = [ad["Name"] for ad in look.collector("Startd", ("Name",), constraint)][:200]
    if not jobs and not idle:
        return []
    which = f"({is_job(sorted(jobs)[:2000])} || member(RemoteHost, {quote(idle)}))"
    running = f"JobStatus == 2 && JobUniverse != 11 && isString(PublicClaimId) && isString(RemoteHost) && {which}"
    return [job for job in look.own(lambda client: client.jobs(look.daemon, _JOB, running)) if "ShadowBday" in job]
