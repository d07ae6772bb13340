"""The rules, in the order in which they are tried. The first verdict stands.

Each module here declares in `READS` the attributes of a job that it reads. The queries fetch just those.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

from htcondor_medic.attributes import Ad, job_id
from htcondor_medic.commands import edited_attribute
from htcondor_medic.conditions import job_ad, usage
from htcondor_medic.conditions.facts import Facts, Growth
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.machine_words import machine_groups
from htcondor_medic.conditions.rules import (
    credentials,
    dags,
    ended,
    factories,
    faults,
    flocking,
    held,
    limits,
    matchmaking,
    mismatch,
    not_yet,
    offers,
    one_host,
    refused,
    restarting,
    routing,
    running,
    summarised,
    unexplained,
    waiting,
)
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.model import Advice, Who

Rule = Callable[[Ad, Facts], "Verdict | None"]


_MODULES = [job_ad, usage, *(module for name, module in sys.modules.items() if name.startswith(f"{__name__}."))]
ATTRIBUTES = tuple(sorted({name for module in _MODULES for name in getattr(module, "READS", ())}))
"""Those of a job that any rule reads."""
_DECLARED = frozenset({*ATTRIBUTES, job_ad.LEFT_QUEUE, job_ad.ASKS_THE_SAME})


class _DeclaredOnly(dict[str, Any]):
    """A job's ad that refuses to look for an attribute that no query fetches, which would seem to be absent."""

    def __contains__(self, name: object) -> bool:
        assert name in _DECLARED, f"no rule declares that it reads {name}"
        return dict.__contains__(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        assert name in _DECLARED, f"no rule declares that it reads {name}"
        return dict.get(self, name, default)


def judge(job: Ad, facts: Facts) -> Verdict:
    """The first verdict that a rule gives. Advice to edit an attribute that the site protects goes to the admin."""
    job = _DeclaredOnly(job)
    if facts.pool and "FlockTo" in job:  # pools of its owner's choice, which are not asked
        facts = facts._replace(pool=facts.pool._replace(may_grow=[Growth.FLOCKING]))
    if facts.far_pools and job_ad.needs_a_slot(job):
        verdict = flocking.in_every_pool(job, facts, _first_verdict)
    else:
        verdict = _first_verdict(job, facts)
    if not verdict.machines and (fit := facts.fits.get(job_id(job))) and job_ad.needs_a_slot(job):
        verdict = verdict._replace(machines=machine_groups(fit.groups))
    edited = (edited_attribute([command]) for command in verdict.advice.commands)
    if attribute := next((name for name in edited if name.lower() in facts.policy.protected), ""):
        advice = Advice(
            Who.ADMIN, f"The site does not let owners change {attribute}. Change it, if the job may have that."
        )
        return verdict._replace(advice=advice)
    return verdict


def _first_verdict(job: Ad, facts: Facts) -> Verdict:
    return next(filter(None, (rule(job, facts) for rule in RULES)), None) or unexplained.remaining(job, facts)


def judge_all(groups: Iterable[Group], facts: Facts) -> list[tuple[Group, Verdict]]:
    """Judges each group, and then corrects the verdicts by comparing the jobs with each other."""
    judged = [(group, judge(group.ad, facts)) for group in groups if group.span.size]
    return factories.with_unmade_jobs(offers.find_jobs_behind(one_host.doubt_owners(judged), facts), facts)


RULES: tuple[Rule, ...] = (
    lambda job, facts: factories.unmade_jobs(job, facts, judge),
    # A fault of the pool comes first.
    faults.failed_on_black_hole,
    faults.named_in_ad,
    faults.on_lost_host,
    lambda job, facts: routing.routed(job, facts, _first_verdict),
    # Jobs that have stopped.
    dags.ended,
    ended.removed,
    ended.completed,
    restarting.held_and_released,
    routing.held_unrouted,
    held.held,
    running.suspended,
    # Idle jobs that cannot start anywhere.
    not_yet.deferred,
    lambda job, facts: routing.unrouted(job, facts, _first_verdict),
    faults.stalled_matchmaking,
    faults.unreachable_collector,
    matchmaking.no_collector,
    matchmaking.no_negotiator,
    matchmaking.schedd_left_out,
    matchmaking.no_machines,
    faults.same_kind,
    faults.on_broken_machines,
    summarised.rejected,
    refused.machines_down,
    mismatch.too_big,
    mismatch.too_few_gpus,
    mismatch.no_match,
    refused.machines_closed,
    refused.machines_broken,
    refused.refused_by_policy,
    # Jobs that start, and may not finish.
    running.disconnected,
    credentials.missing_proxy,
    restarting.reruns,
    restarting.never_starts,
    restarting.evicted,
    lambda job, facts: dags.running(job, facts, judge),
    limits.transfer_queue,
    credentials.expired_proxy,
    running.no_cpu,
    running.running,
    running.being_prepared,
    # Idle jobs that could start.
    not_yet.cooling_down,
    limits.of_access_point_jobs,
    limits.of_schedd,
    limits.of_user,
    limits.concurrency,
    limits.group_quota,
    limits.ceiling,
    waiting.fragmented,
    waiting.busy,
    waiting.new,
    limits.uploads,
    limits.fair_share,
    faults.free_only_on_faulty_hosts,
)
