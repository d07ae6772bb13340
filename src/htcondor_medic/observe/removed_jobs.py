"""A schedd's jobs in X, with what each may be waiting for."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, JobStatus, integer, is_dag, job_id, number, string
from htcondor_medic.condor.classads import is_job, quote
from htcondor_medic.condor.expressions import constant, lasting_number
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.processes import Process
from htcondor_medic.observe.schedd import SCHEDD, Schedd, can_list_claims

DEFAULT_VACATE_TIME = 600
MAX_JOBS = 20_000
_MAX_SLOTS = 2000
_MAX_EVALUATED = 500
_ASKED_FOR = ("JobMaxVacateTime", "KillSigTimeout")
_JOB = (
    *("ClusterId", "ProcId", "JobUniverse", "EnteredCurrentStatus", "ShadowBday", "RemoteHost", "LeaveJobInQueue"),
    *("StageInStart", "StageInFinish", "Managed", "RoutedToJobId", "RoutedFromJobId", "RoutedBy", "Cmd"),
    *("DAG_NodesTotal", "Arguments", "StartdIpAddr", "PublicClaimId", *_ASKED_FOR),
)


class RemovedJob(NamedTuple):
    id: str
    ad: Ad
    process: Process | None
    """Its shadow or, in the scheduler and local universes, what the schedd runs for it."""
    vacate_time: float | None
    """The most that it may get; None if that is not known."""
    has_nodes: bool = False
    """Jobs of its DAG are still in the queue."""

    @property
    def subject(self) -> str:
        return f"{self.id} {integer(self.ad, 'EnteredCurrentStatus')}"


class RemovedJobs(NamedTuple):
    jobs: Sequence[RemovedJob]
    backlog: float = 0
    """Seconds that the schedd's own throttles need for them all."""
    killing_timeout: float = 30
    """How long a starter gets after the vacate time. No ad has it, so this is the access point's own setting."""
    policy_interval: float = 1200
    """The longest time between the schedd's looks at whether LeaveJobInQueue still holds."""


class _Memory(TypedDict, total=False):
    vacate_times: dict[str, float]
    """By job. The slot may be gone by the next pass."""


def read_removed(context: PassContext, schedd: Schedd, only: str = "true") -> RemovedJobs:
    """The schedd leaves out the jobs that were only just removed, and those that stay only by request."""
    config, settings = context.config, context.settings
    least = int(settings.shortest_grace / 2)
    constraint = (
        f"JobStatus == {JobStatus.REMOVED} && {only}"
        f" && (time() - EnteredCurrentStatus >= {least} || EnteredCurrentStatus > time() + 5)"
        ' && (ShadowBday isnt undefined || Managed =?= "External" || LeaveJobInQueue =!= true)'
    )
    client, own = context.daemons.client, context.daemons.own
    ads = context.daemons.call(
        lambda: [] if client.total(own, "Removed") == 0 else client.jobs(own, _JOB, constraint, MAX_JOBS)
    )
    if len(ads) >= MAX_JOBS:
        context.mark_unchecked("some removed jobs", f"only {MAX_JOBS:,} are read in one pass")
    with_nodes = _dags_with_nodes(context, [ad["ClusterId"] for ad in ads if is_dag(ad)])
    on_slots = _vacate_times(context, schedd, [ad for ad in ads if "RemoteHost" in ad])
    local = constant(config.get("MachineMaxVacateTime")) or DEFAULT_VACATE_TIME
    jobs = [
        RemovedJob(
            id=job_id(ad),
            ad=ad,
            process=_process_of(ad, schedd) if "ShadowBday" in ad else None,
            vacate_time=on_slots.get(job_id(ad)) if "RemoteHost" in ad else _longest(local, ad),
            has_nodes=ad["ClusterId"] in with_nodes,
        )
        for ad in ads
    ]
    if overdue := {job.subject for job in jobs if _cannot_be_judged(job, context.now.wall)}:
        context.mark_unchecked("some removed jobs", "the vacate time of their slots is not known", overdue)
    throttles = (("JOB_STOP_DELAY", "JOB_STOP_COUNT"), ("JOB_IS_FINISHED_INTERVAL", "JOB_IS_FINISHED_COUNT"))
    backlog = sum(config.number(delay, 0) * len(jobs) / max(1, config.number(count, 1)) for delay, count in throttles)
    policy_interval = config.number("MAX_PERIODIC_EXPR_INTERVAL", 1200)
    return RemovedJobs(jobs, backlog, config.number("KILLING_TIMEOUT", 30), policy_interval)


def _process_of(job: Ad, schedd: Schedd) -> Process | None:
    named = schedd.processes.by_job().get(job_id(job))
    return named or (schedd.processes.stopped_with(string(job, "Arguments")) if is_dag(job) else None)


def _cannot_be_judged(job: RemovedJob, now: float) -> bool:
    waiting = (
        "ShadowBday" in job.ad and job.ad.get("Managed") != "External" and not (job.process and job.process.stopped)
    )
    return waiting and job.vacate_time is None and now - number(job.ad, "EnteredCurrentStatus") > DEFAULT_VACATE_TIME


def _dags_with_nodes(context: PassContext, dags: list[int]) -> set[int]:
    constraint = f"member(DAGManJobId, {quote(dags)}) && JobStatus != {JobStatus.COMPLETED}"
    return {ad["DAGManJobId"] for ad in context.daemons.jobs(("DAGManJobId",), constraint)} if dags else set()


def _vacate_times(context: PassContext, schedd: Schedd, jobs: Sequence[Ad]) -> dict[str, float]:
    """Reads each job's vacate time.

    The collector has the slot's setting. For a flocked job, the schedd's copy of the slot's ad has it.
    """
    memory: _Memory = context.memory.of("removed_jobs")
    known, daemons = memory.get("vacate_times", {}), context.daemons
    times = memory["vacate_times"] = {job_id(job): known[job_id(job)] for job in jobs if job_id(job) in known}
    own_claims = [daemons.own.address] if can_list_claims(daemons.own.version, schedd.running_jobs) else []
    for source in (None, *own_claims):
        if left := [job for job in jobs if job_id(job) not in times][:_MAX_SLOTS]:
            with contextlib.suppress(MedicError):  # the time then stays unknown
                times.update(_from_slots(context, left, source))
    return times


def _from_slots(context: PassContext, jobs: Sequence[Ad], source: str | None) -> dict[str, float]:
    daemons, attributes = context.daemons, ("Name", "MachineMaxVacateTime")
    if source:
        slots = daemons.call(partial(daemons.client.ads, "Startd", attributes, _slots_of(jobs), source))
    else:
        slots = daemons.collector("Startd", attributes, _slots_of(jobs))
    expressions = {slot.get("Name"): string(slot, "MachineMaxVacateTime") for slot in slots}
    times, depends = {}, []
    for job in jobs:
        if expression := expressions.get(job["RemoteHost"]):
            if (granted := constant(expression)) is not None and (longest := _longest(granted, job)) is not None:
                times[job_id(job)] = longest
            else:
                depends.append(job)
    return (
        {**times, **daemons.call(partial(_evaluate, context, depends[:_MAX_EVALUATED], source))} if depends else times
    )


def _longest(granted: float, job: Ad) -> float | None:
    """The most vacate time that the job may get.

    A job that asks for more than the slot grants may get it from its retirement time.
    """
    asked = [constant(job[name]) for name in _ASKED_FOR if name in job]
    return None if None in asked else max([granted, *filter(None, asked)])


def _evaluate(context: PassContext, jobs: Sequence[Ad], source: str | None) -> dict[str, float]:
    """The startd evaluated the time with the job's ad when the job started."""
    client, times = context.daemons.client, {}
    slots = {slot["Name"]: slot for slot in client.classads("Startd", (), _slots_of(jobs), source)}
    for job in client.job_classads(context.daemons.own, (), is_job(map(job_id, jobs))):
        if (slot := slots.get(job.get("RemoteHost"))) is not None:
            values = [lasting_number("MachineMaxVacateTime", slot, job)]
            values += [lasting_number(name, job, slot) for name in _ASKED_FOR if name in job]
            if None not in values:
                times[job_id(job)] = max(value or 0 for value in values)
    return times


def _slots_of(jobs: Sequence[Ad]) -> str:
    return f"member(Name, {quote(sorted({str(job['RemoteHost']) for job in jobs}))})"


def _observe(context: PassContext, seen: Observations) -> RemovedJobs:
    return read_removed(context, seen[SCHEDD])


REMOVED_JOBS = Probe("the removed jobs", _observe, needs=[SCHEDD])
