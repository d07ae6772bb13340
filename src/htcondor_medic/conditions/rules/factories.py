"""The jobs that a factory (max_materialize, max_idle) has not made yet."""

from __future__ import annotations

from collections.abc import Callable

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, integer, job_id, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import ASKS_THE_SAME, is_active, is_factory
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import WAIT, cite, quoted
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import counted

READS = (
    *("ClusterId", "JobMaterializeLimit", "JobMaterializeMaxIdle", "JobMaterializePauseReason"),
    "JobMaterializePaused",
)

_INVALID, _HELD = -1, 1
"""Values of JobMaterializePaused."""


def unmade_jobs(factory: Ad, facts: Facts, judge: Callable[[Ad, Facts], Verdict]) -> Verdict | None:
    if not is_factory(factory):
        return None
    cluster = integer(factory, "ClusterId")
    left = f"Cluster {cluster} has {counted(Group.of(factory).span.size, 'job')} that the schedd has not made yet."
    paused, why = integer(factory, "JobMaterializePaused"), string(factory, "JobMaterializePauseReason")
    evidence = cite(factory, "JobMaterializePaused", "JobMaterializeLimit", "JobMaterializeMaxIdle")
    if paused in (_HELD, _INVALID):
        reason = f"{left} Its factory {'is paused' if paused == _HELD else 'has stopped on an error'}"
        reason += f": {quoted(why)}" if why else "."
        if paused == _INVALID:
            advice = "Fix the submit file, remove the cluster, and submit it again."
            return Verdict(
                Condition.PAUSED, "FactoryError", False, reason, Advice(Who.OWNER, advice), evidence, str(cluster)
            )
        resume = commands.RESUME_FACTORY(cluster=cluster)
        verdict = Verdict(
            Condition.PAUSED, "Factory", False, reason, Advice(Who.OWNER, "To resume it:", resume), evidence
        )
        return verdict._replace(topic=str(cluster))
    members = facts.queue.members.get(cluster, ()) if facts.queue else ()
    limits = {"max_materialize": "JobMaterializeLimit", "max_idle": "JobMaterializeMaxIdle"}
    settings = [
        f"{word} = {integer(factory, name)}" for word, name in limits.items() if 0 < integer(factory, name) < 2**30
    ]
    reason = f"{left} It makes more as its other jobs start or end ({', '.join(settings) or 'within its limits'})."
    verdict = Verdict(Condition.LIMIT, "Factory", True, reason, WAIT, evidence, str(cluster), quiet=True)
    if not (facts.queue and facts.queue.has_all_members):
        return verdict
    if not members:
        reason = f"{left} None of its jobs is in the queue, although its factory is not paused."
        advice = "If that lasts, ask the admin about MAX_JOBS_PER_OWNER and MAX_JOBS_SUBMITTED."
        return verdict._replace(waiting_helps=None, reason=reason, advice=Advice(Who.UNKNOWN, advice))
    if any(map(is_active, members)):
        return verdict
    first = judge(members[0], facts)
    if first.waiting_helps is True:
        return verdict
    advice = f"None of those is running. See job {job_id(members[0])}, which is {first.diagnosis}."
    return verdict._replace(waiting_helps=first.waiting_helps, advice=Advice(first.who, advice))


def with_unmade_jobs(judged: list[tuple[Group, Verdict]], facts: Facts) -> list[tuple[Group, Verdict]]:
    """Where one edit cures all of a factory's jobs, those that it has yet to make share their answer."""
    shared: dict[int, Verdict] = {}
    for factory, own in judged if facts.queue and facts.queue.has_all_members else ():
        if factory.ad.get(ASKS_THE_SAME) is True and own.diagnosis == Condition.LIMIT:
            cluster = factory.span.first[0]
            made = [verdict for group, verdict in judged if group.span.first[0] == cluster and group is not factory]
            if made and all(_is_cured_by(verdict, made[0].advice) for verdict in made):
                shared[cluster] = made[0]._replace(topic=f"cluster {cluster}")
    return [(group, shared.get(group.span.first[0], verdict)) for group, verdict in judged]


def _is_cured_by(verdict: Verdict, advice: Advice) -> bool:
    fits_nowhere = verdict.diagnosis in (Condition.TOO_BIG, Condition.NO_MATCH)
    return fits_nowhere and verdict.advice == advice and commands.change_jobs(advice.commands)
