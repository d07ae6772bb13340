"""Gathers the facts that some jobs need, and no others. What fails is listed as unchecked; the rest still counts."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions import job_ad
from htcondor_medic.conditions.facts import Facts, Outage, PoolState, Queue, ScheddPolicy
from htcondor_medic.conditions.gather import pool, queue
from htcondor_medic.conditions.gather.ahead import few_clusters
from htcondor_medic.conditions.gather.jobs import Jobs
from htcondor_medic.conditions.gather.machines import Machines, match_jobs
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.rules.evictions import last_eviction
from htcondor_medic.conditions.rules.faults import has_failed_on_a_host
from htcondor_medic.conditions.rules.running import may_use_no_cpu
from htcondor_medic.condor.collectors import choose_collector
from htcondor_medic.condor.deadline import Budget, gather
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.model import Unchecked
from htcondor_medic.text import duration, safe

_SCHEDD, _SUBMITTERS, _ENDED_NODES = "the schedd's limits", "the owners' limits", "the DAGs' history"
_CENTRAL_MANAGER, _MACHINES, _CPUS = "matchmaking", "which machines fit", "the running jobs' use of CPU"
_SAME_KIND, _CONCURRENCY, _STARTS = "similar jobs", "concurrency limits", "the machines' latest jobs"
_OFF, _RIVALS = "the machines that are turned off", "other users' jobs"
_UPLOADS, _USER_LIMITS = "the owners' transfers", "the limits on users"
_BLACK_HOLES, _POLICY = "the machines on which the jobs failed", "the schedd's policy"
"""What is asked for, in the words that report a failure."""

_MAX_DAGS, _MAX_RUNNING, _MAX_HOSTS = 50, 100, 300
_ADVERTISES_WITHIN = 30
_FIRST_ROUND = 0.75
"""The share of the time that the first round of queries may take."""


class Survey(NamedTuple):
    facts: Facts
    unchecked: Sequence[Unchecked]
    slots_read: int = 0


def survey(
    source: Source, jobs: Jobs, budget: Budget, *, asked: Collection[str] | None = None, ask_pool: bool = True
) -> Survey:
    """Where someone has `asked` about these of the jobs, it is thorough: it reads more, to say more about them."""
    thorough = asked is not None
    ads = [group.ad for group in jobs.groups]
    if ask_pool and jobs.to_match and not source.collector:
        source = source._replace(collector=choose_collector(source.client, source.config))
    idle = [job for job in ads if job_ad.needs_a_slot(job)]
    of_asker = [job for job in idle if job_id(job) in (asked or ())]
    results, unchecked = _ask(budget.left * _FIRST_ROUND, _first_round(source, jobs, of_asker, thorough, ask_pool))
    manager, machines = results.get(_CENTRAL_MANAGER), results.get(_MACHINES)
    if manager and machines:
        calls = _second_round(source, jobs, idle, manager, machines)
        if waiting := few_clusters(job for job in of_asker if job_id(job) in machines.ahead):
            calls[_RIVALS] = partial(_rivals, source, waiting, manager, machines)
        later, also_unchecked = _ask(budget.left, calls)
        results, unchecked = {**results, **later}, {**unchecked, **also_unchecked}

    alike = [*(ads if jobs.is_job_by_job else ()), *results.get(_SAME_KIND, ())]
    negotiated = max((number(job, name) for job in (*ads, *alike) for name in _NEGOTIATED), default=0)
    schedd, cpus = results.get(_SCHEDD, {"Name": source.schedd.name}), results.get(_CPUS, {})
    facts = Facts(
        time.time(),
        results.get(_BLACK_HOLES, ()),
        queue=Queue(
            schedd,
            results.get(_SUBMITTERS, {}),
            members=_members(ads),
            has_all_members=jobs.is_job_by_job,
            ended_nodes=results.get(_ENDED_NODES, {}),
            same_kind=_by_kind(alike),
            offers=queue.offers_per_cycle(source, schedd),
            ahead=machines.ahead if machines else {},
            uploads=results.get(_UPLOADS, {}),
            user_limits=results.get(_USER_LIMITS, {}),
        ),
        pool=_pool(source, schedd, idle, negotiated, results) if manager and machines else None,
        outage=_outage(source, unchecked.get(_CENTRAL_MANAGER), negotiated),
        fits=machines.fits if manager and machines else {},
        cpus_in_use={job_id(job): cpus[name] for job in ads if (name := string(job, "GlobalJobId")) in cpus},
        policy=results.get(_POLICY, ScheddPolicy()),
    )
    gaps = [] if facts.outage else [Unchecked(what, safe(str(error))) for what, error in unchecked.items()]
    return Survey(facts, gaps, machines.slots_read if machines else 0)


_PILOTS = "whether pilots join the pool"
_NEGOTIATED = ("LastRejMatchTime", "LastMatchTime")


def _ask(seconds: float, calls: Mapping[str, Callable[[], Any]]) -> tuple[dict[str, Any], dict[str, MedicError]]:
    answers = gather(seconds, calls)
    failures = {what: answer for what, answer in answers.items() if isinstance(answer, MedicError)}
    return {what: answer for what, answer in answers.items() if what not in failures}, failures


def _first_round(
    source: Source, jobs: Jobs, asked: Sequence[Ad], thorough: bool, ask_pool: bool
) -> dict[str, Callable[[], Any]]:
    ads = [group.ad for group in jobs.groups]
    calls: dict[str, Callable[[], Any]] = {}
    waiting = [job for job in ads if job_ad.status_of(job) == JobStatus.IDLE or job.get("TransferQueued") is True]
    if waiting or any(map(job_ad.is_dagman, ads)):
        calls[_SCHEDD] = partial(queue.read_schedd, source)
    if any(job_ad.status_of(job) in (JobStatus.IDLE, JobStatus.HELD) or "NumHolds" in job for job in ads):
        calls[_POLICY] = partial(queue.read_policy, source)
    if any(map(job_ad.runs_on_access_point, waiting)):
        calls[_SUBMITTERS] = partial(queue.read_submitters, source)
    if dags := [job for job in ads if job_ad.is_dagman(job) and (thorough or queue.may_have_failed_nodes(job))]:
        calls[_ENDED_NODES] = partial(queue.read_ended_nodes, source, dags[:_MAX_DAGS])
    if ask_pool and any(map(job_ad.needs_a_slot, waiting)):
        calls[_CENTRAL_MANAGER] = partial(pool.read_central_manager, source)
        calls[_MACHINES] = partial(match_jobs, source, jobs.to_match, asked)
    if ask_pool and any(map(has_failed_on_a_host, ads)):
        calls[_BLACK_HOLES] = partial(pool.read_black_holes, source)
    if ask_pool and thorough and (inactive := [job for job in ads if may_use_no_cpu(job, time.time())]):
        calls[_CPUS] = partial(pool.read_cpus_in_use, source, inactive[:_MAX_RUNNING])
    return calls


def _second_round(
    source: Source, jobs: Jobs, idle: Sequence[Ad], manager: pool.CentralManager, machines: Machines
) -> dict[str, Callable[[], Any]]:
    """What is needed only once it is known which machines would take each job."""
    calls: dict[str, Callable[[], Any]] = {}
    now, matchmaking = time.time(), manager.matchmaking
    wanted = [(job, fit) for job in idle if (fit := machines.fits.get(job_id(job))) and fit.willing]
    limits = {name for job, _ in wanted for name in job_ad.concurrency_limits(job)}
    kinds = {
        kind for job, fit in wanted if (kind := job_ad.kind_of(job)) and (fit.free or limits or jobs.is_job_by_job)
    }
    if kinds:
        calls[_SAME_KIND] = partial(queue.read_same_kind, source, kinds, now - matchmaking.time_to_start)
    if limits:
        calls[_CONCURRENCY] = partial(pool.read_concurrency, source, manager.negotiator_address, limits)
    if crowded := [(job, fit.crowding) for job, fit in wanted if fit.crowding]:
        hosts = list(dict.fromkeys(host for _, crowding in crowded for host in crowding.hosts))[:_MAX_HOSTS]
        since = min(job_ad.waiting_since(job, now) for job, _ in crowded) + matchmaking.time_to_start
        calls[_STARTS] = partial(pool.read_last_starts, source, hosts, since)
    if any(fit.obstacle for fit in machines.fits.values()):
        calls[_OFF] = partial(pool.read_turned_off, source)
    if not machines.total:
        calls[_PILOTS] = partial(pool.read_has_only_pilots, source)
    overdue = (
        job for job, fit in wanted if fit.free and now - job_ad.waiting_since(job, now) > matchmaking.time_to_start
    )
    if (users := {string(job, "User") for job in overdue}) and source.schedd.release >= queue.HAS_USER_LIMITS:
        calls[_UPLOADS] = partial(queue.read_uploads, source, users)
        calls[_USER_LIMITS] = partial(queue.read_user_limits, source)
    return calls


def _rivals(
    source: Source, waiting: Sequence[Sequence[Ad]], manager: pool.CentralManager, machines: Machines
) -> dict[str, list[str]]:
    """Reads, for each of these jobs, the other submitters who hold it back."""
    rivals = {}
    for job, *others in waiting:
        hosts = [host for group in machines.fits[job_id(job)].groups if not group.obstacles for host in group.hosts]
        names = pool.read_rivals(
            source, manager.accounting, job_ad.submitter_of(job), hosts, bool(last_eviction(job, time.time()))
        )
        rivals.update(dict.fromkeys(map(job_id, [job, *others]), names))
    return rivals


def _pool(source: Source, schedd: Ad, idle: Sequence[Ad], negotiated: float, results: Mapping[str, Any]) -> PoolState:
    manager: pool.CentralManager = results[_CENTRAL_MANAGER]
    machines: Machines = results[_MACHINES]
    last_cycle = max(manager.matchmaking.last_cycle or 0, max(number(job, "LastRejMatchTime") for job in idle))
    return PoolState(
        manager.matchmaking._replace(last_cycle=last_cycle or None, last_with_schedd=negotiated),
        machines.total,
        manager.lists_schedd or queue.age_of_schedd(schedd) < _ADVERTISES_WITHIN,
        manager.negotiator_host or "the central manager",
        incomplete=_why_incomplete(source, schedd, manager, machines),
        may_grow=why_it_may_grow(source, schedd, machines) or ("pilots join this pool" if results.get(_PILOTS) else ""),
        accounting=manager.accounting,
        concurrency=results.get(_CONCURRENCY, {}),
        last_starts=results.get(_STARTS, {}),
        turned_off=results.get(_OFF, ()),
        rivals=results.get(_RIVALS, {}),
    )


def _why_incomplete(source: Source, schedd: Ad, manager: pool.CentralManager, machines: Machines) -> str:
    """Why some of the pool's ads may be missing.

    After a collector restarts, each daemon is missing until its next update.
    """
    interval = max(source.config.number(knob, 300) for knob in ("UPDATE_INTERVAL", "SCHEDD_INTERVAL"))
    age, schedd_age = manager.collector_age, queue.age_of_schedd(schedd)
    has_restarted = schedd_age > age + 30
    if 0 < age < (interval + 10 if has_restarted else min(interval, 10) + 5):
        return f"The collector started {duration(age)} ago, and may not have heard from every daemon yet."
    return "" if machines.is_complete else "The pool has more kinds of slots than were read."


def why_it_may_grow(source: Source, schedd: Ad, machines: Machines) -> str:
    flocks = "EffectiveFlockList" in schedd or integer(schedd, "TotalFlockedJobs")
    if flocks or (source.is_local and source.config.get("FLOCK_TO")):
        return "the schedd flocks to other pools"
    if source.settings.on_demand:
        return "this pool gets its machines on demand"
    if source.is_local and "JOB_ROUTER" in source.config.get("DAEMON_LIST").upper():
        return "a job router may send the job elsewhere"
    return "pilots join this pool" if machines.has_pilots else ""


def _outage(source: Source, error: MedicError | None, negotiated: float) -> Outage | None:
    """The collector's outage, if this error shows one.

    A collector that is only slow for us still serves the negotiator.
    """
    if error is None or isinstance(error, Denied):
        return None
    is_refused = bool(re.search("Failed to connect|[Cc]onnection refused", str(error)))
    if time.time() - negotiated < (5 if is_refused else 2 * source.config.number("NEGOTIATOR_INTERVAL", 60) + 10):
        return None
    return Outage(source.collector or source.config.get("COLLECTOR_HOST"), safe(str(error), 300), is_refused)


def _members(ads: Sequence[Ad]) -> dict[int, list[Ad]]:
    """The DAGs' nodes and the factories' jobs, by cluster id.

    A DAG is older than its nodes, so a forged DAGManJobId makes no loop.
    """
    jobs = [job for job in ads if not (job_ad.is_factory(job) or job_ad.has_left_queue(job))]
    nodes = (job for job in jobs if 0 < integer(job, "DAGManJobId") < integer(job, "ClusterId"))
    made = (job for job in jobs if "JobMaterializeNextProcId" in job and not job_ad.is_dagman(job))
    return {**queue.by_number("ClusterId", made), **queue.by_number("DAGManJobId", nodes)}


def _by_kind(ads: Sequence[Ad]) -> dict[tuple[str, int], list[Ad]]:
    """Of each kind, only the jobs that can tell something: one with a fault, the last rejected, the last started."""
    kinds: dict[tuple[str, int], list[Ad]] = {}
    for job in ads:
        if kind := job_ad.kind_of(job):
            kinds.setdefault(kind, []).append(job)
    return {
        kind: [
            max(jobs, key=lambda job: "MedicFault" in job and job_ad.needs_a_slot(job)),
            max(jobs, key=lambda job: number(job, "LastRejMatchTime")),
            max(jobs, key=lambda job: job_ad.is_active(job) * number(job, "JobCurrentStartDate")),
        ]
        for kind, jobs in kinds.items()
    }
