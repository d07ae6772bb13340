"""Judges an idle job in the pool that takes it or, if none does, in the one that comes nearest."""

from __future__ import annotations

from collections.abc import Callable

from htcondor_medic.attributes import Ad, job_id
from htcondor_medic.conditions.analysis.results import Fit
from htcondor_medic.conditions.facts import Facts, FarPool, Growth
from htcondor_medic.conditions.job_ad import submitter_of
from htcondor_medic.conditions.machine_words import machine_groups
from htcondor_medic.conditions.rules.faults import reach_of
from htcondor_medic.conditions.rules.unmatched import hosts_down
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.condor.address import Address
from htcondor_medic.facts.matchmaking import is_alive
from htcondor_medic.model import Finding, Reach
from htcondor_medic.text import counted, safe

READS = ("FlockTo",)

Judge = Callable[[Ad, Facts], Verdict]
_ONLY_WAITS = (Condition.BUSY, Condition.NEW, Condition.UNEXPLAINED)


def in_every_pool(job: Ad, facts: Facts, judge: Judge) -> Verdict:
    """The verdict, with a sentence and the machines of each pool that was asked about the job."""
    name, home = job_id(job), facts.fits.get(job_id(job))
    if not (home and facts.pool) or (home.willing and not any(name in pool.fits for pool in facts.far_pools)):
        return judge(job, facts)
    if home.willing:
        verdict = judge(job, facts)
    elif takers := [pool for pool in facts.far_pools if pool.fits.get(name, Fit()).willing]:
        best = min(takers, key=lambda pool: (bool(_fault_of(pool, facts)), not pool.fits[name].free))
        verdict = _taken(job, facts, best, judge)
    else:
        verdict = _taken_nowhere(job, facts, home, judge)
    machines = [*machine_groups(home.groups)]
    for pool in facts.far_pools:
        machines += (one._replace(pool=pool.name) for one in machine_groups(pool.fits.get(name, Fit()).groups))
    return verdict._replace(
        reason=" ".join([verdict.reason, *(_sentence(job, pool, facts) for pool in facts.far_pools)]),
        machines=tuple(sorted(machines, key=lambda group: group.takes_it is False)),
    )


def _taken(job: Ad, facts: Facts, pool: FarPool, judge: Judge) -> Verdict:
    verdict = _judged_in(pool, job, facts, judge)
    if verdict.diagnosis in _ONLY_WAITS and (finding := _fault_of(pool, facts)):
        reason = f"Only another pool takes it. {finding.reason}"
        return Verdict(finding.fault, finding.cause, False, reason, finding.advice, topic=finding.id)
    if verdict.diagnosis in _ONLY_WAITS and not pool.lists_schedd:
        return verdict._replace(waiting_helps=None, quiet=True)
    # The schedd turns to one pool after another, which can take many minutes.
    return verdict._replace(quiet=verdict.quiet or submitter_of(job) not in pool.submitters)


def _taken_nowhere(job: Ad, facts: Facts, home: Fit, judge: Judge) -> Verdict:
    name = job_id(job)
    is_sure = "FlockTo" not in job and all(
        name in pool.fits
        and pool.state
        and not (pool.state.incomplete or pool.state.may_grow or pool.fits[name].sleeping)
        for pool in facts.far_pools
    )
    if is_sure and facts.pool:
        facts = facts._replace(pool=facts.pool.without(Growth.FLOCKING))
    # A host that has run the job's like may be in any of the pools.
    facts = facts._replace(fits={name: home._replace(absent=())})
    nearest = min(facts.far_pools, key=lambda pool: _distance(pool.fits.get(name)))
    if hosts_down(facts) or _distance(nearest.fits.get(name)) >= _distance(home):
        return judge(job, facts)
    return _judged_in(nearest, job, facts, judge)


def _distance(fit: Fit | None) -> float:
    """The analysis is slow to import, and `cq` does not need it."""
    from htcondor_medic.conditions.analysis.machines import distance

    return sum(map(distance, fit.groups[0].obstacles)) if fit and fit.groups else float("inf")


def _judged_in(pool: FarPool, job: Ad, facts: Facts, judge: Judge) -> Verdict:
    """By the same rules as at home, with that pool's machines and negotiator, and without the home pool's faults."""
    assert pool.state and facts.pool
    state = pool.state._replace(may_grow=facts.pool.may_grow, incomplete=pool.state.incomplete or facts.pool.incomplete)
    findings = [one for one in facts.findings if one.schedd and reach_of(one) is not Reach.ALL_IDLE_JOBS]
    fits = {job_id(job): pool.fits[job_id(job)]._replace(absent=())}
    verdict = judge(job, facts._replace(pool=state, fits=fits, findings=findings, routes={}))
    if "MedicFault" in job:
        return verdict
    return verdict._replace(
        reason=f"In the pool {safe(pool.name, 100)}: {verdict.reason}", topic=pool.name + verdict.topic
    )


def _fault_of(pool: FarPool, facts: Facts) -> Finding | None:
    host = (Address.parse(pool.name) or Address("")).host.lower()
    found = (one for one in facts.findings if (one.host or "").lower() == host and not one.resolved)
    return next((one for one in found if reach_of(one) in (Reach.FLOCKED_JOBS, Reach.NO_COLLECTOR)), None)


def _sentence(job: Ad, pool: FarPool, facts: Facts) -> str:
    subject, fit = f"The pool {safe(pool.name, 100)}", pool.fits.get(job_id(job))
    if not (pool.state and fit):
        finding = _fault_of(pool, facts)
        return f"{subject} could not be asked" + (f". {finding.reason}" if finding else f": {safe(pool.error, 200)}.")
    if not pool.lists_schedd:
        served = "does not list this schedd"
    elif submitter_of(job) not in pool.submitters:
        served = "lists this schedd, is not offered its owner's jobs now,"
    elif submitter_of(job) in pool.failed_submitters:
        served = "lists this schedd, failed to negotiate for its owner,"
    elif is_alive(pool.state.matchmaking, facts.now):
        served = "lists this schedd, negotiates for its owner,"
    else:
        served = "lists this schedd, has finished no negotiation cycle lately,"
    return f"{subject} {served} and has {counted(fit.willing, 'machine') if fit.willing else 'no machine'} for it."
