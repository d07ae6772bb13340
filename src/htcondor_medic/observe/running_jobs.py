"""A schedd's running jobs that no slot runs. Only suspects are looked at, and their startds are asked directly."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, JobStatus, Universe, job_id, number, string
from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.condor.classads import is_job, quote
from htcondor_medic.condor.deadline import gather
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.processes import Process
from htcondor_medic.observe.schedd import SCHEDD, Schedd
from htcondor_medic.observe.slots import claim_of

_JOB = (
    *("ClusterId", "ProcId", "RemoteHost", "PublicClaimId", "StartdIpAddr"),
    *("ShadowBday", "JobCurrentStartDate", "JobDisconnectedDate", "TerminationPending"),
)
_SLOT = (
    "Name",
    "State",
    "Activity",
    "EnteredCurrentActivity",
    "MyCurrentTime",
    "PublicClaimId",
    "JobId",
    "RemoteScheddName",
)
_MOST_PASSES = 3
_LONGEST_ACTIVATION = 120
"""A shadow retries for about so long when the startd tells it to wait."""


class JobWithoutSlot(NamedTuple):
    """The schedd shows it as running, on a claim that its startd says is idle or does not have."""

    ad: Ad
    shadow: Process | None
    idle_since: float | None
    """None if the startd has no such claim."""


class JobsWithoutSlots(NamedTuple):
    jobs: Sequence[JobWithoutSlot]
    shadow_retries: float = 150
    """How long a healthy shadow may go on retrying to activate its claim, or to write the job's end to the queue."""


class _Memory(TypedDict, total=False):
    suspects: list[str]
    passes_to_skip: int
    """Before the collector is next asked."""


def subject_of(job: Ad) -> str:
    return f"{job_id(job)} {int(started_at(job))}"


def started_at(job: Ad) -> float:
    return max(number(job, "ShadowBday"), number(job, "JobCurrentStartDate"))


def slots_of_claims(context: PassContext, startds: Sequence[str]) -> dict[str, dict[str, Ad] | MedicError]:
    """Each startd's slots, by `claim_of`. A startd behind CCB is not asked."""
    daemons = context.daemons
    direct = [text for text in startds if (address := Address.parse(text)) and not address.brokered]
    calls = {address: partial(daemons.client.ads, "Startd", _SLOT, at=address) for address in direct}
    return {
        address: {claim_of(slot): slot for slot in slots}
        if slots and not isinstance(slots, MedicError)
        else MedicError(str(slots or "its startd listed no slots"))
        for address, slots in gather(daemons.budget.up_to(daemons.timeout), calls).items()
    }


def _observe(context: PassContext, seen: Observations) -> JobsWithoutSlots:
    memory: _Memory = context.memory.of("running_jobs")
    schedd, earlier, config = seen[SCHEDD], set(memory.get("suspects", ())), context.config
    cleanup = config.number("SHADOW_MAX_JOB_CLEANUP_RETRIES", 5) * config.number("SHADOW_JOB_CLEANUP_RETRY_DELAY", 30)
    retries = max(cleanup, _LONGEST_ACTIVATION)
    by_startd: dict[str, list[Ad]] = {}
    for job in _suspects(context, schedd, earlier, _is_due(context, memory, retries)):
        if (startd := Address.parse(string(job, "StartdIpAddr"))) and not startd.brokered:
            by_startd.setdefault(job["StartdIpAddr"], []).append(job)
    startds = sorted(by_startd, key=lambda at: earlier.isdisjoint(map(job_id, by_startd[at])))
    if skipped := [job for at in startds[MAX_PEERS:] for job in by_startd[at]]:
        why = f"only {MAX_PEERS} startds are asked in one pass"
        context.mark_unchecked(f"jobs on {len(startds) - MAX_PEERS} hosts", why, set(map(subject_of, skipped)))

    found, unsure = [], []
    for address, slots in slots_of_claims(context, startds[:MAX_PEERS]).items():
        jobs = by_startd[address]
        if isinstance(slots, MedicError):
            context.mark_unchecked(f"jobs on {host_of(jobs[0]['RemoteHost'])}", str(slots), set(map(subject_of, jobs)))
            unsure += jobs
            continue
        for job in jobs:
            slot = slots.get(claim_of(job))
            if slot and slot.get("Activity") != "Idle":
                continue
            idle_for = slot and max(0, number(slot, "MyCurrentTime") - number(slot, "EnteredCurrentActivity"))
            shadow = schedd.processes.by_job().get(job_id(job))
            found.append(JobWithoutSlot(job, shadow, time.time() - (idle_for or 0) if slot else None))
    memory["suspects"] = [job_id(job) for job in (*(one.ad for one in found), *unsure)]
    if found and not schedd.processes.schedd:
        raise MedicError("some have no slot, and this account cannot see what their shadows are doing")
    return JobsWithoutSlots(found, retries)


def _is_due(context: PassContext, memory: _Memory, retries: float) -> bool:
    """Whether this pass asks the collector, which reads every slot's ad to answer.

    A slot tells since when it is idle, so it is enough to ask once in the time that a finding takes anyway.
    """
    is_due = context.by_hand or memory.get("passes_to_skip", 0) <= 0
    passes = min(_MOST_PASSES, int((retries + context.settings.shortest_grace) / context.settings.period))
    memory["passes_to_skip"] = passes - 1 if is_due else memory["passes_to_skip"] - 1
    return is_due


def _suspects(context: PassContext, schedd: Schedd, earlier: set[str], ask_collector: bool) -> list[Ad]:
    """Jobs on slots that the collector shows as idle, jobs whose shadow is stopped, and the last pass's suspects."""
    processes, settings = schedd.processes, context.settings
    if processes.schedd and not processes.shadows:
        return []
    jobs, idle = set(earlier), []
    if any(shadow.stopped for shadow in processes.shadows):
        jobs.update(job for job, process in processes.by_job().items() if process.stopped)
    with context.checking("the slots of running jobs"):
        least = int(min(30, settings.shortest_grace / 4))
        constraint = (
            f'Activity == "Idle" && State == "Claimed" && RemoteScheddName == {quote(schedd.name)}'
            f" && time() - LastHeardFrom + MyCurrentTime - EnteredCurrentActivity >= {least}"
        )
        slots = context.daemons.collector("Startd", ("Name",), constraint) if ask_collector else []
        idle = [slot["Name"] for slot in slots[:200]]
    if not jobs and not idle:
        return []
    running = (
        f"JobStatus == {JobStatus.RUNNING} && JobUniverse != {Universe.PARALLEL} && ShadowBday isnt undefined"
        " && isString(PublicClaimId) && isString(RemoteHost)"
        f" && ({is_job(sorted(jobs)[:2000])} || member(RemoteHost, {quote(idle)}))"
    )
    return context.daemons.jobs(_JOB, running)


JOBS_WITHOUT_SLOTS = Probe("the running jobs", _observe, needs=[SCHEDD])
