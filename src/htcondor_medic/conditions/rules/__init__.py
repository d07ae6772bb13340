"""The rules, in the order in which they are tried. The first verdict stands."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from htcondor_medic.attributes import Ad
from htcondor_medic.commands import edited_attribute
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.rules import (
    dags,
    ended,
    factories,
    faults,
    held,
    limits,
    matchmaking,
    mismatch,
    not_yet,
    offers,
    one_host,
    refused,
    restarting,
    running,
    summarised,
    unexplained,
    waiting,
)
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.model import Advice, Who

Rule = Callable[[Ad, Facts], "Verdict | None"]


def judge(job: Ad, facts: Facts) -> Verdict:
    verdict = next(filter(None, (rule(job, facts) for rule in RULES)), None) or unexplained.remaining(job, facts)
    attribute = edited_attribute(verdict.advice.commands)
    if attribute.lower() in facts.policy.protected:
        advice = Advice(
            Who.ADMIN, f"The site does not let owners change {attribute}. Change it, if the job may have that."
        )
        return verdict._replace(advice=advice)
    return verdict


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
    # Jobs that have stopped.
    dags.ended,
    ended.removed,
    ended.completed,
    restarting.held_and_released,
    held.held,
    running.suspended,
    # Idle jobs that cannot start anywhere.
    not_yet.deferred,
    faults.stalled_matchmaking,
    faults.unreachable_collector,
    matchmaking.no_collector,
    matchmaking.no_negotiator,
    matchmaking.schedd_left_out,
    matchmaking.no_machines,
    faults.same_kind,
    faults.on_broken_machines,
    faults.needs_lost_host,
    summarised.rejected,
    mismatch.too_big,
    mismatch.no_match,
    refused.machines_closed,
    refused.refused_by_policy,
    # Jobs that start, and may not finish.
    running.disconnected,
    restarting.reruns,
    restarting.never_starts,
    restarting.evicted,
    lambda job, facts: dags.running(job, facts, judge),
    limits.transfer_queue,
    running.no_cpu,
    running.running,
    running.being_prepared,
    # Idle jobs that could start.
    not_yet.cooling_down,
    limits.of_access_point_jobs,
    limits.of_schedd,
    limits.concurrency,
    limits.group_quota,
    limits.ceiling,
    waiting.fragmented,
    waiting.busy,
    waiting.new,
    limits.fair_share,
)
