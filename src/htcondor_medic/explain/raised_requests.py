"""Matches a held job as it would be with the larger request that its advice gives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from htcondor_medic.attributes import JobStatus, job_id
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.results import Fit
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.gather.machines import match_jobs
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.gather.survey import why_it_may_grow
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import status_of
from htcondor_medic.conditions.rules.held import raised_request, where_it_fits_nowhere
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.condor.classads import is_job
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError

_MAX_JOBS, _DEADLINE = 200, 20


def checked(source: Source, judged: Sequence[tuple[Group, Verdict]], facts: Facts) -> list[tuple[Group, Verdict]]:
    """The verdicts, without the edits that no machine would take. One job stands for those of its cluster and edit."""
    cases = [
        (group.span.first[0], raised_request(verdict)) if status_of(group.ad) == JobStatus.HELD else (0, None)
        for group, verdict in judged
    ]
    first = {case: job_id(group.ad) for case, (group, _) in zip(cases[::-1], judged[::-1]) if case[1]}
    edits = dict([(job, edit) for (_, edit), job in first.items() if edit][:_MAX_JOBS])
    fits = attempt(_DEADLINE, partial(_match, source, edits, facts)) if edits else {}
    if isinstance(fits, MedicError):
        return list(judged)
    return [
        (group, where_it_fits_nowhere(verdict, fit) if (fit := fits.get(first.get(case, ""))) else verdict)
        for case, (group, verdict) in zip(cases, judged)
    ]


def _match(source: Source, edits: dict[str, tuple[str, int]], facts: Facts) -> dict[str, Fit]:
    """Matches the edited jobs. Gives nothing where other machines may yet come."""
    ads = {job_id(ad): ad for ad in source.client.job_classads(source.schedd, (), is_job(edits), len(edits))}
    edited = [(repr(Job(repr(ad), dict([edits[job]])).ad), [job]) for job, ad in ads.items()]
    machines = match_jobs(source, edited)
    return {} if why_it_may_grow(source, facts.queue.schedd if facts.queue else {}, machines) else machines.fits
