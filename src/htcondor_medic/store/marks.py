"""Turns verdicts into the marks that `cq` shows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from htcondor_medic.attributes import JobStatus, integer, string
from htcondor_medic.conditions.groups import Group, Span, joined
from htcondor_medic.conditions.job_ad import is_dagman, is_factory, kind_of, status_of
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.store.conditions import Mark


def marks_of(
    judged: Sequence[tuple[Group, Verdict]], was_unexplained: Callable[[str], bool]
) -> tuple[list[Mark], list[str]]:
    """The marks that `cq` cannot work out from the jobs' ads, and the kinds of job that are unexplained.

    A slot can come free just before a look, so Unexplained is marked only for a kind that an earlier look found so too.
    """
    alike: dict[tuple[str, int | None, int | None, str, str, str], tuple[Verdict, list[Span]]] = {}
    unexplained = set()
    for group, verdict in judged:
        job, kind = group.ad, kind_of(group.ad)
        is_beyond_ad = status_of(job) == JobStatus.IDLE or is_factory(job) or is_dagman(job)
        if not (verdict.is_marked and is_beyond_ad) or "MedicFault" in job:
            continue
        if verdict.diagnosis == Condition.UNEXPLAINED:
            unexplained.add(name := f"{kind[0]} {kind[1]}" if kind else str(integer(job, "ClusterId")))
            if not was_unexplained(name):
                continue
        where = string(job, "Owner"), None if is_factory(job) else status_of(job), kind[1] if kind else None
        alike.setdefault((*where, verdict.diagnosis, verdict.cause, verdict.topic), (verdict, []))[1].append(group.span)
    marks = [Mark.of(verdict, *key[:3], joined(spans)) for key, (verdict, spans) in alike.items()]
    return marks, sorted(unexplained)
