"""A schedd offers the negotiator only so many of a submitter's jobs in a cycle, and always the first ones.

So jobs that cannot start use up the offers, and the jobs behind them are never looked at.
"""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic import commands
from htcondor_medic.attributes import integer, number
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import needs_a_slot, submitter_of
from htcondor_medic.conditions.rules.limits import last_rejection
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import some

READS = ("JobPrio",)

Judged = list[tuple[Group, Verdict]]

_MAY_BE_BEHIND = (Condition.BUSY, Condition.NEW, Condition.UNEXPLAINED)


def find_jobs_behind(judged: Judged, facts: Facts) -> Judged:
    offered: dict[str, Judged] = {}
    for group, verdict in judged:
        if needs_a_slot(group.ad) and last_rejection(group.ad, facts):
            offered.setdefault(submitter_of(group.ad), []).append((group, verdict))
    return [
        (group, _behind(group, verdict, offered.get(submitter_of(group.ad), ()), facts) or verdict)
        for group, verdict in judged
    ]


def _behind(group: Group, verdict: Verdict, offered: Sequence[tuple[Group, Verdict]], facts: Facts) -> Verdict | None:
    job, offers = group.ad, facts.queue and facts.queue.offers
    is_starting = verdict.cause == "Starting"
    if not (offers and offered and needs_a_slot(job)) or verdict.diagnosis not in _MAY_BE_BEHIND or is_starting:
        return None
    if last_rejection(job, facts):
        return None
    # Jobs that only wait for a full pool keep nothing back, unless there is room for this one.
    has_room = verdict.diagnosis == Condition.UNEXPLAINED and not verdict.quiet
    ahead = [
        (other, its)
        for other, its in offered
        if (-integer(other.ad, "JobPrio"), other.span.last) < (-integer(job, "JobPrio"), group.span.first)
        and (has_room or its.diagnosis not in _MAY_BE_BEHIND)
    ]
    if sum(other.span.size for other, _ in ahead) < offers.jobs:
        return None
    priority = int(max(number(other.ad, "JobPrio") for other, _ in ahead)) + 1
    clusters = some(list(dict.fromkeys(str(other.span.first[0]) for other, _ in ahead)))
    diagnoses = some(list(dict.fromkeys(its.diagnosis for _, its in ahead)))
    return Verdict(
        Condition.LIMIT,
        "BehindOtherJobs",
        waiting_helps=False if all(its.waiting_helps is False for _, its in ahead) else None,
        reason=f"It is never offered for a match. The schedd offers only the first {offers.jobs:,} of a submitter's"
        f" idle jobs ({offers.knob}), and those do not start: cluster {clusters} ({diagnoses}).",
        advice=Advice(
            Who.OWNER,
            "Fix, hold or remove those jobs, or put this one before them:",
            commands.SET_PRIORITY(priority=priority),
        ),
    )
