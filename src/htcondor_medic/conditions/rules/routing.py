"""Jobs that this host's job router has sent to another queue, or may send there."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from htcondor_medic.attributes import Ad, JobStatus, job_id
from htcondor_medic.conditions.facts import Facts, Growth, RouteFit
from htcondor_medic.conditions.job_ad import needs_a_slot, status_of, waiting_since
from htcondor_medic.conditions.rules.unmatched import for_machines_seen
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import WAIT
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import duration, safe, safe_name, some

READS = ("RoutedFromJobId", "RoutedToJobId")

_ROUTES_WITHIN = 60
_MAX_TOLD = 6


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
    reason = " ".join(["No route of the job router takes it.", *map(_refusal, routes[:_MAX_TOLD])])
    if not any(route.may_change for route in routes):
        facts = facts._replace(pool=pool.without(Growth.ROUTER))
    if pool.machines:
        verdict = judge(job, facts._replace(routes={}))
        return verdict._replace(reason=f"{verdict.reason} {reason}")
    advice = Advice(
        Who.UNKNOWN, "Submit it again so that it meets one route's REQUIREMENTS, or ask the admin for a route."
    )
    topic = " ".join(route.unmet for route in routes)
    return for_machines_seen(Verdict(Condition.NO_MATCH, "NoRoute", False, reason, advice, topic=topic), fit, facts)


def _refusal(route: RouteFit) -> str:
    values = safe(", ".join(f"{name} = {value}" for name, value in route.values.items()), 200)
    return f"{safe(route.name, 60)} requires {safe(route.unmet, 200)}" + (f" (it has {values})." if values else ".")


def _waits_for_router(job: Ad, facts: Facts, routes: Sequence[RouteFit]) -> Verdict:
    takes = f"It fits the route {safe(some([route.name for route in routes], 3))}"
    for finding in facts.findings:
        if finding.daemon == "job_router" and finding.host == facts.router_host and not finding.resolved:
            reason = f"{takes}, and waits for the job router. {finding.reason}"
            return Verdict(finding.fault, finding.cause, False, reason, finding.advice, topic=finding.id)
    if all(route.limit for route in routes):
        limits = safe(some([f"{route.name} ({route.limit})" for route in routes], _MAX_TOLD))
        advice = Advice(Who.NOBODY, "Wait for the route's other jobs. Only the admin can raise that limit.")
        return Verdict(Condition.LIMIT, "Route", True, f"Each route that takes it is at its limit: {limits}.", advice)
    waited = facts.now - waiting_since(job, facts.now)
    reason = f"{takes}, and has been idle for {duration(waited)}."
    if waited < _ROUTES_WITHIN:
        return Verdict(Condition.NEW, "Routing", True, reason, WAIT)
    advice = Advice(
        Who.UNKNOWN, "If the router's next poll does not take it, ask the admin to look for it in the JobRouterLog."
    )
    return Verdict(Condition.UNEXPLAINED, "NotRouted", None, reason, advice, quiet=True)
