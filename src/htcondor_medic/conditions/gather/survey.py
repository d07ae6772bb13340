"""Gathers the facts that some jobs need, and no others. What fails is listed as unchecked; the rest still counts."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions import job_ad
from htcondor_medic.conditions.analysis.results import Fit
from htcondor_medic.conditions.facts import Copy, Facts, FarPool, Growth, Outage, PoolState, Queue, ScheddPolicy
from htcondor_medic.conditions.gather import pool, queue, routing
from htcondor_medic.conditions.gather.ahead import few_clusters
from htcondor_medic.conditions.gather.jobs import Jobs, Kinds, read_job_by_job
from htcondor_medic.conditions.gather.machines import Machines, match_jobs
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.rules import judge_all
from htcondor_medic.conditions.rules.evictions import last_eviction
from htcondor_medic.conditions.rules.faults import has_failed_on_a_host
from htcondor_medic.conditions.rules.routing import is_held_unrouted
from htcondor_medic.conditions.rules.running import may_use_no_cpu
from htcondor_medic.conditions.rules.waiting import has_waited_long
from htcondor_medic.condor.classads import is_job
from htcondor_medic.condor.collectors import FAR_ANSWERS_WITHIN, choose_collector
from htcondor_medic.condor.deadline import Budget, attempt, gather, within
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.model import Unchecked
from htcondor_medic.text import duration, safe

_SCHEDD, _SUBMITTERS, _ENDED_NODES = "the schedd's limits", "the owners' limits", "the DAGs' history"
_CENTRAL_MANAGER, _MACHINES, _CPUS = "matchmaking", "which machines fit", "the running jobs' use of CPU"
_SAME_KIND, _CONCURRENCY, _STARTS = "similar jobs", "concurrency limits", "the machines' latest jobs"
_OFF, _RIVALS = "the machines that are turned off", "other users' jobs"
_UPLOADS, _USER_LIMITS = "the owners' transfers", "the limits on users"
_ROUTES, _COPIES = "the job router's routes", "the routed copies"
_BLACK_HOLES, _POLICY = "the machines on which the jobs failed", "the schedd's policy"
"""What is asked for, in the words that report a failure."""

_MAX_DAGS, _MAX_RUNNING, _MAX_HOSTS = 50, 100, 300
_MAX_COPIES, _MAX_FAR_POOLS = 200, 8
_FAR_POOL_SECONDS = 10
"""For all that is read of a pool whose collector has answered at once."""
_ADVERTISES_WITHIN = 30
_FIRST_ROUND = 0.75
"""The share of the time that the first round of queries may take."""


class Survey(NamedTuple):
    facts: Facts
    unchecked: Sequence[Unchecked]
    slots_read: int = 0
    largest_pilot: Mapping[str, float] = {}
    offered: Sequence[Group] = ()
    """The jobs that the schedd offers instead of those that were asked about. The facts cover them too."""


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
    calls = _first_round(source, jobs, of_asker, thorough, ask_pool)
    if source.has_router:
        calls.update(_of_router(source, jobs, Budget(budget.left * _FIRST_ROUND**2), thorough))
    results, unchecked = _ask(budget.left * _FIRST_ROUND, calls)
    far_pools: list[FarPool] = []
    manager, machines = results.get(_CENTRAL_MANAGER), results.get(_MACHINES)
    if manager and machines:
        offered = machines.offered
        jobs = jobs._replace(groups=[*jobs.groups, *offered.groups], to_match=[*jobs.to_match, *offered.to_match])
        ads, idle = ([*own, *(group.ad for group in offered.groups)] for own in (ads, idle))
        far_pools, far_slots = _far_pools(source, jobs, machines, results.get(_SCHEDD, {}), of_asker, budget)
        taken = {job: fit for far in far_pools for job, fit in far.fits.items() if fit.willing}
        fits = {job: fit if fit.willing else taken.get(job, fit) for job, fit in machines.fits.items()}
        machines = machines._replace(slots_read=machines.slots_read + far_slots)
        calls = _second_round(source, jobs, idle, manager, machines._replace(fits=fits))
        if _SAME_KIND in results:
            calls.pop(_SAME_KIND, None)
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
        pool=_pool(source, schedd, idle, negotiated, results, bool(far_pools)) if manager and machines else None,
        outage=_outage(source, unchecked.get(_CENTRAL_MANAGER), negotiated),
        fits=machines.fits if manager and machines else {},
        cpus_in_use={job_id(job): cpus[name] for job in ads if (name := string(job, "GlobalJobId")) in cpus},
        policy=results.get(_POLICY, ScheddPolicy()),
        far_pools=far_pools,
        routes=results.get(_ROUTES, {}),
        router_host=source.config.get("FULL_HOSTNAME").lower(),
        copies=results.get(_COPIES, {}),
    )
    gaps = [] if facts.outage else [Unchecked(what, safe(str(error))) for what, error in unchecked.items()]
    if not machines:
        return Survey(facts, gaps)
    return Survey(facts, gaps, machines.slots_read, machines.largest, machines.offered.groups)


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
        calls[_MACHINES] = partial(match_jobs, source, jobs.to_match, asked, in_full=bool(asked))
        if jobs.is_job_by_job and (kinds := set(filter(None, map(job_ad.kind_of, asked)))):
            calls[_SAME_KIND] = partial(_same_kind, source, kinds)  # the second round would need it, and take longer
    if ask_pool and any(map(has_failed_on_a_host, ads)):
        calls[_BLACK_HOLES] = partial(pool.read_black_holes, source)
    if ask_pool and thorough and (inactive := [job for job in ads if may_use_no_cpu(job, time.time())]):
        calls[_CPUS] = partial(pool.read_cpus_in_use, source, inactive[:_MAX_RUNNING])
    return calls


def _same_kind(source: Source, kinds: Collection[tuple[str, int]]) -> list[Ad]:
    try:
        time_to_start = pool.read_central_manager(source).matchmaking.time_to_start
    except MedicError:  # another call reports that
        return []
    return queue.read_same_kind(source, kinds, time.time() - time_to_start)


def _of_router(source: Source, jobs: Jobs, budget: Budget, thorough: bool) -> dict[str, Callable[[], Any]]:
    calls: dict[str, Callable[[], Any]] = {}
    held = [job_id(one.ad) for one in jobs.groups if one.span.size == 1 and is_held_unrouted(one.ad)][:_MAX_COPIES]
    if jobs.to_match or held:
        calls[_ROUTES] = partial(routing.match_routes, source, jobs.to_match, held)
    waiting = (one.ad for one in jobs.groups if one.span.size == 1 and not job_ad.is_active(one.ad))
    named = ((string(job, "RoutedToJobId"), job_id(job)) for job in waiting if not job_ad.has_left_queue(job))
    if sources := dict([(copy, job) for copy, job in named if re.fullmatch(r"\d{1,9}\.\d{1,9}", copy)][:_MAX_COPIES]):
        calls[_COPIES] = partial(_copies, source, sources, budget, thorough)
    return calls


def _copies(source: Source, sources: Mapping[str, str], budget: Budget, thorough: bool) -> dict[str, Copy]:
    """Judges the copies in their own queue. `sources` has the routed jobs by the ids of their copies."""
    there = routing.destination(source)
    jobs = read_job_by_job(there, is_job(sources), _MAX_COPIES) or Jobs()
    facts = survey(there, jobs, budget, asked=sources if thorough else None).facts
    return {
        sources[name]: Copy(name, there.schedd.name, verdict)
        for group, verdict in judge_all(jobs.groups, facts)
        if sources.get(name := job_id(group.ad)) == group.ad.get("RoutedFromJobId")
    }


def _far_pools(
    source: Source, jobs: Jobs, home: Machines, schedd: Ad, asked: Sequence[Ad], budget: Budget
) -> tuple[list[FarPool], int]:
    """Matches the jobs that no machine takes at home in each pool of FLOCK_TO. Also counts the slots that were read.

    Where someone has asked, the others are matched too, if the schedd is known to flock.
    """
    is_known = _flocks(source, schedd)
    if source.is_local and not is_known:
        return [], 0
    wanted = [kind for kind in jobs.to_match if (asked and is_known) or not home.fits.get(kind[1][0], Fit()).willing]
    names = attempt(budget.up_to(FAR_ANSWERS_WITHIN), partial(queue.read_flock_to, source)) if wanted else []
    if isinstance(names, MedicError):
        return [], 0
    calls = {
        name: partial(_far_pool, source._replace(collector=name), wanted, schedd, asked)
        for name in names[:_MAX_FAR_POOLS]
    }
    answers = gather(min(budget.left * _FIRST_ROUND, _FAR_POOL_SECONDS), calls)
    found = [answers.get(name, MedicError(f"only the first {_MAX_FAR_POOLS} are")) for name in names]
    pools = [FarPool(name, str(one)) if isinstance(one, MedicError) else one[0] for name, one in zip(names, found)]
    return pools, sum(one[1] for one in found if not isinstance(one, MedicError))


def _far_pool(source: Source, to_match: Kinds, schedd: Ad, asked: Sequence[Ad]) -> tuple[FarPool, int]:
    submitters = within(FAR_ANSWERS_WITHIN, partial(pool.read_offered_submitters, source))
    manager, machines = pool.read_central_manager(source), match_jobs(source, to_match, in_full=bool(asked))
    # A job gets there only after a cycle at home, and the schedd's next update.
    cycle = manager.matchmaking.cycle + source.config.number("NEGOTIATOR_INTERVAL", 60)
    state = PoolState(
        manager.matchmaking._replace(cycle=cycle, failed_submitters=frozenset()),
        machines.total,
        manager=manager.negotiator_host or "its central manager",
        incomplete=_why_incomplete(source, schedd, manager, machines),
        may_grow=[Growth.PILOTS] * (machines.has_pilots or not machines.total),
        accounting=manager.accounting,
    )
    is_listed, failed = manager.lists_schedd or bool(submitters), manager.matchmaking.failed_submitters
    return FarPool(source.collector or "", "", state, machines.fits, is_listed, submitters, failed), machines.slots_read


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
    if crowded := [
        (job, fit.crowding) for job, fit in wanted if fit.crowding and has_waited_long(job, matchmaking, now)
    ]:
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


def _pool(
    source: Source, schedd: Ad, idle: Sequence[Ad], negotiated: float, results: Mapping[str, Any], flocks: bool
) -> PoolState:
    manager: pool.CentralManager = results[_CENTRAL_MANAGER]
    machines: Machines = results[_MACHINES]
    last_cycle = max(manager.matchmaking.last_cycle or 0, max(number(job, "LastRejMatchTime") for job in idle))
    growth = [*[Growth.FLOCKING] * flocks, *why_it_may_grow(source, schedd, machines)]
    return PoolState(
        manager.matchmaking._replace(last_cycle=last_cycle or None, last_with_schedd=negotiated),
        machines.total,
        manager.lists_schedd or queue.age_of_schedd(schedd) < _ADVERTISES_WITHIN,
        manager.negotiator_host or "the central manager",
        incomplete=_why_incomplete(source, schedd, manager, machines),
        may_grow=list(dict.fromkeys([*growth, *[Growth.PILOTS] * bool(results.get(_PILOTS))])),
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


def why_it_may_grow(source: Source, schedd: Ad, machines: Machines) -> list[Growth]:
    holds = {
        Growth.FLOCKING: _flocks(source, schedd),
        Growth.ON_DEMAND: source.settings.on_demand,
        Growth.ROUTER: source.has_router,
        Growth.PILOTS: machines.has_pilots,
    }
    return [growth for growth in Growth if holds[growth]]


def _flocks(source: Source, schedd: Ad) -> bool:
    is_set = source.is_local and source.config.of("schedd").get("FLOCK_COLLECTOR_HOSTS")
    return bool(is_set or "EffectiveFlockList" in schedd or integer(schedd, "TotalFlockedJobs"))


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
