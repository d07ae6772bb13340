"""The jobs that the queries gave, each with the verdict that marks it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from htcondor_medic.attributes import Ad, Universe, integer, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.groups import Group, Span
from htcondor_medic.conditions.job_ad import from_json, is_factory, status_of
from htcondor_medic.conditions.rules import judge
from htcondor_medic.conditions.verdict import Condition, Verdict

from .arguments import Request
from .queries import GROUPS, OF_CLUSTER, ON_REQUEST

if TYPE_CHECKING:
    from htcondor_medic.store.conditions import Mark, StoredConditions

_MAY_KNOW_LESS_THAN_THE_HOOK = (
    *(Condition.UNEXPLAINED, Condition.RESTARTING, Condition.RUNNING),
    *(Condition.DEFERRED, Condition.COOLING_DOWN),
)


class Job:
    """One job, or a group of one cluster's jobs. A DAG may have no verdict, and serve only to find its nodes' row."""

    def __init__(self, group: Group, verdict: Verdict | None) -> None:
        self.group, self.ad, self.id = group, group.ad, group.span.first
        self.verdict = verdict
        self.is_dag = group.ad.get("JobUniverse") == Universe.SCHEDULER
        self.is_factory = is_factory(group.ad)

    @property
    def schedd(self) -> str:
        return string(self.ad, "GlobalJobId").partition("#")[0].lower()


def judge_jobs(
    ads: Sequence[Ad], stored: StoredConditions | None, facts: Facts, *, tells_holds_apart: bool = False
) -> list[Job]:
    """Judges each ad, or takes the hook's verdict where the ad shows too little. Gives the jobs in order of id."""
    marks: dict[tuple[str, int | None, int | None], list[Mark]] = {}
    for mark in stored.marks if stored else ():
        marks.setdefault((mark.owner, mark.status, mark.autocluster), []).append(mark)
    jobs = []
    for ad in map(from_json, ads):
        of_ad = judge(ad, facts)
        key = string(ad, "Owner"), status_of(ad), integer(ad, "AutoClusterId") if "AutoClusterId" in ad else None
        own_marks = marks.get(key, ()) if of_ad.diagnosis in _MAY_KNOW_LESS_THAN_THE_HOOK else ()
        verdicts: dict[Mark | None, Verdict | None] = {None: of_ad if of_ad.is_marked else None}
        on_request = of_ad.diagnosis == Condition.HELD and ad.get("HoldReasonCode") in ON_REQUEST
        for group in _groups_of(ad, are_alike=tells_holds_apart and on_request):
            own = next((mark for mark in own_marks if mark.has(group.span.first)), None) if own_marks else None
            if own and own not in verdicts:
                verdicts[own] = verdict if (verdict := own.verdict()).is_marked else None
            is_alike = own and own.has(group.span.last) and "AutoClusterId" in ad
            jobs.append(Job(group._replace(is_alike=True) if is_alike else group, verdicts[own]))
    return sorted(jobs, key=lambda job: job.id)


def _groups_of(ad: Ad, *, are_alike: bool) -> Iterator[Group]:
    """The jobs that an ad stands for. The ad's own job is always alike."""
    own, shared = Group.of(ad), {name: value for name, value in ad.items() if name not in OF_CLUSTER}
    for span, group in ad.get(GROUPS) or ():
        of_cluster = {name: group[name] for name in OF_CLUSTER if group.get(name) is not None}
        yield Group({**shared, **of_cluster, "ProcId": span.first[1]}, span, are_alike or span == own.span)
    if not ad.get(GROUPS):
        yield own


def paused_factories(stored: StoredConditions, request: Request) -> list[Job]:
    """The listed factories that the hook has marked.

    condor_q has no row for a factory whose jobs have all left, so the selection is repeated here.
    """
    if request.has("constraint", "run", "idle", "hold", "held", "io", "grid", "jobads") or "--problems" in request.own:
        return []
    jobs = []
    for mark in stored.marks:
        (cluster, first), (_, last) = mark.ranges[0]
        if mark.status is None and _is_selected(mark.owner, cluster, request):
            ad = {"ClusterId": cluster, "Owner": mark.owner, "JobMaterializeNextProcId": first}
            jobs.append(Job(Group(ad, Span((cluster, first), (cluster, last), last - first + 1)), mark.verdict()))
    return jobs


def _is_selected(owner: str, cluster: int, request: Request) -> bool:
    if request.words:
        return owner in request.words or str(cluster) in request.words
    if request.has("allusers", "all-users") or os.geteuid() == 0:
        return True
    import pwd

    try:
        return pwd.getpwnam(owner).pw_uid == os.geteuid()
    except KeyError:
        return False
