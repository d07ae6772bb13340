"""Jobs that this host's job router has sent to another queue, or may send there."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, string
from htcondor_medic.conditions.facts import Facts, Growth, RouteFit
from htcondor_medic.conditions.job_ad import needs_a_slot, status_of, waiting_since
from htcondor_medic.conditions.rules.unmatched import for_machines_seen
from htcondor_medic.conditions.verdict import Condition, Verdict, held_for
from htcondor_medic.conditions.words import WAIT, cite, quoted
from htcondor_medic.facts.holds import Code
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import duration, safe, safe_name, some

READS = ("HoldReason", "HoldReasonCode", "RoutedFromJobId", "RoutedToJobId")

_ROUTES_WITHIN = 60
_MAX_TOLD = 6
_NEEDS_A_ROUTE = Advice(
    Who.UNKNOWN, "Submit it again so that it meets one route's REQUIREMENTS, or ask the admin for a route."
)


def routed(job: Ad, facts: Facts, judge: Callable[[Ad, Facts], Verdict]) -> Verdict | None:
    """A routed job has the diagnosis of its copy. The copy's commands would be for another queue, so it has none."""
    if not (copy := facts.copies.get(job_id(job))) or status_of(job) not in (JobStatus.IDLE, JobStatus.HELD):
        return None
    verdict, where = copy.verdict, f"job {copy.job} of the schedd {safe_name(copy.schedd)}"
    if status_of(job) == JobStatus.HELD:  # the router copies a hold to the job, and a release to the copy
        verdict = judge(job, facts._replace(copies={}))
        return verdict._replace(reason=f"{verdict.reason} It was routed, and its copy is {where}.")
    advice = verdict.advice
    if advice.commands:
        advice = Advice(advice.who, "For the next step, ask cq --why about the copy, in its own queue.")
    reason = f"It was routed, and its copy is {where}. Of that copy: {verdict.reason}"
    return verdict._replace(reason=reason, advice=advice, node="", is_of_copy=True)


def unrouted(job: Ad, facts: Facts, judge: Callable[[Ad, Facts], Verdict]) -> Verdict | None:
    """A job that no machine of its own pool takes, and so needs a route."""
    pool, fit, routes = facts.pool, facts.fits.get(job_id(job)), facts.routes.get(job_id(job))
    if not (pool and fit and routes and needs_a_slot(job)) or fit.willing:
        return None
    if taking := [route for route in routes if not route.unmet]:
        return _waits_for_router(job, facts, taking)
    reason = _refusals(routes)
    if not any(route.may_change for route in routes):
        facts = facts._replace(pool=pool.without(Growth.ROUTER))
    if pool.machines:
        verdict = judge(job, facts._replace(routes={}))
        return verdict._replace(reason=f"{verdict.reason} {reason}")
    topic = " ".join(route.unmet for route in routes)
    verdict = Verdict(Condition.NO_MATCH, "NoRoute", False, reason, _NEEDS_A_ROUTE, topic=topic)
    return for_machines_seen(verdict, fit, facts)


def is_held_unrouted(job: Ad) -> bool:
    """By the policy of HTCondor-CE, whose reason lists three causes."""
    is_by_policy = status_of(job) == JobStatus.HELD and integer(job, "HoldReasonCode") == Code.SystemPolicy
    return is_by_policy and "no matching routes" in string(job, "HoldReason")


def held_unrouted(job: Ad, facts: Facts) -> Verdict | None:
    """Tells those causes apart, as far as the routes show them now."""
    if not is_held_unrouted(job):
        return None
    routes, waited = facts.routes.get(job_id(job), ()), "It was held because the job router did not take it in time"
    taking = [route for route in routes if not route.unmet]
    if not routes:
        reason = f"{waited}: {quoted(string(job, 'HoldReason'))}"
        advice = Advice(Who.UNKNOWN, "On the compute element, cq --why for this job alone says which it is.")
        verdict = Verdict(Condition.HELD, "NotRouted", False, reason, advice)
    elif not taking:
        verdict = Verdict(Condition.HELD, "NoRoute", False, f"{waited}. {_refusals(routes)}", _NEEDS_A_ROUTE)
    elif all(route.limit for route in taking):
        step = "Raise that limit, or wait for the route's other jobs. Then release the job:"
        verdict = held_for("RouteLimit", Who.ADMIN, f"{waited}. {_limits(taking)}", step)
    else:
        reason = f"{waited}. {_fits(taking)}, which is not at its limit now."
        step = "See in the JobRouterLog whether the route was full, throttled or failing. Then release the job:"
        verdict = held_for("NotRouted", Who.ADMIN, reason, step)
    return verdict._replace(topic=verdict.reason, evidence=cite(job, "HoldReasonCode", "HoldReason"))


def _refusals(routes: Sequence[RouteFit]) -> str:
    return " ".join(["No route of the job router takes it.", *map(_refusal, routes[:_MAX_TOLD])])


def _limits(routes: Sequence[RouteFit]) -> str:
    limits = safe(some([f"{route.name} ({route.limit})" for route in routes], _MAX_TOLD))
    return f"Each route that takes it is at its limit: {limits}."


def _fits(routes: Sequence[RouteFit]) -> str:
    return f"It fits the route {safe(some([route.name for route in routes], 3))}"


def _refusal(route: RouteFit) -> str:
    values = safe(", ".join(f"{name} = {value}" for name, value in route.values.items()), 200)
    return f"{safe(route.name, 60)} requires {safe(route.unmet, 200)}" + (f" (it has {values})." if values else ".")


def _waits_for_router(job: Ad, facts: Facts, routes: Sequence[RouteFit]) -> Verdict:
    takes = _fits(routes)
    for finding in facts.findings:
        if finding.daemon == "job_router" and finding.host == facts.router_host and not finding.resolved:
            reason = f"{takes}, and waits for the job router. {finding.reason}"
            return Verdict(finding.fault, finding.cause, False, reason, finding.advice, topic=finding.id)
    if all(route.limit for route in routes):
        advice = Advice(Who.NOBODY, "Wait for the route's other jobs. Only the admin can raise that limit.")
        return Verdict(Condition.LIMIT, "Route", True, _limits(routes), advice)
    waited = facts.now - waiting_since(job, facts.now)
    reason = f"{takes}, and has been idle for {duration(waited)}."
    if waited < _ROUTES_WITHIN:
        return Verdict(Condition.NEW, "Routing", True, reason, WAIT)
    advice = Advice(
        Who.UNKNOWN, "If the router's next poll does not take it, ask the admin to look for it in the JobRouterLog."
    )
    return Verdict(Condition.UNEXPLAINED, "NotRouted", None, reason, advice, quiet=True)
