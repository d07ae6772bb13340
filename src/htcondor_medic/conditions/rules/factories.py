"""The jobs that a factory (max_materialize, max_idle) has not made yet."""

from __future__ import annotations

from collections.abc import Callable

from htcondor_medic.attributes import Ad, integer, job_id, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import is_active, is_factory
from htcondor_medic.conditions.verdict import JOBS, Condition, Verdict
from htcondor_medic.conditions.words import cite, quoted
from htcondor_medic.model import Who
from htcondor_medic.text import counted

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
                Condition.PAUSED, "FactoryError", Who.OWNER, False, reason, advice, (), evidence, str(cluster)
            )
        commands = (("condor_release", JOBS),)
        verdict = Verdict(Condition.PAUSED, "Factory", Who.OWNER, False, reason, "To resume it:", commands, evidence)
        return verdict._replace(topic=str(cluster))
    members = facts.queue.members.get(cluster, ()) if facts.queue else ()
    limits = {"max_materialize": "JobMaterializeLimit", "max_idle": "JobMaterializeMaxIdle"}
    settings = [
        f"{word} = {integer(factory, name)}" for word, name in limits.items() if 0 < integer(factory, name) < 2**30
    ]
    reason = f"{left} It makes more as its other jobs start or end ({', '.join(settings) or 'within its limits'})."
    verdict = Verdict(
        Condition.LIMIT, "Factory", Who.NOBODY, True, reason, "Wait.", (), evidence, str(cluster), quiet=True
    )
    if not (facts.queue and facts.queue.has_all_members):
        return verdict
    if not members:
        reason = f"{left} None of its jobs is in the queue, although its factory is not paused."
        advice = "If that lasts, ask the admin about MAX_JOBS_PER_OWNER and MAX_JOBS_SUBMITTED."
        return verdict._replace(who=Who.UNKNOWN, waiting_helps=None, reason=reason, advice=advice)
    if any(map(is_active, members)):
        return verdict
    first = judge(members[0], facts)
    if first.waiting_helps is True:
        return verdict
    advice = f"None of those is running. See job {job_id(members[0])}, which is {first.diagnosis}."
    return verdict._replace(who=first.who, waiting_helps=first.waiting_helps, advice=advice)
