"""Findings on job ads. Each write blocks the schedd and grows its log, so only what has changed is written."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from htcondor_medic.attributes import (
    BAD_HOSTS_ATTRIBUTE,
    OF_ACTIONS,
    OF_FINDINGS,
    REPORT,
    Ad,
    JobStatus,
    Universe,
    job_id,
    job_order,
)
from htcondor_medic.condor import actions
from htcondor_medic.condor.classads import literal
from htcondor_medic.model import Finding, Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.publish.ads import of_findings

Edit = tuple[list[str], list[tuple[str, str]]]
"""Jobs, and the attributes to set on them."""


_ON_ONE_JOB = (BAD_HOSTS_ATTRIBUTE, REPORT)
_LIKELY_TO_STAY = (
    f"JobStatus == {JobStatus.HELD} || JobUniverse == {Universe.SCHEDULER} && JobStatus == {JobStatus.RUNNING}",
    f"JobStatus == {JobStatus.IDLE}",
    "true",
)


def marked(context: PassContext) -> dict[str, Ad]:
    """The jobs that have any of our attributes."""
    others = ("MedicAvoid", *_ON_ONE_JOB)
    constraint = f"({' ?: '.join(('MedicSince', 'MedicFault', *others))}) isnt undefined"
    return {job_id(ad): ad for ad in context.daemons.jobs(("ClusterId", "ProcId", *OF_FINDINGS, *others), constraint)}


def publish(
    context: PassContext, symptoms: Iterable[Symptom], current: Mapping[str, Ad], unknown: Collection[str] = ()
) -> None:
    for batch in changes(symptoms, current, unknown):
        context.daemons.call(partial(_apply, context, batch))


def put_on_one_job(context: PassContext, current: Mapping[str, Ad], values: Mapping[str, object]) -> None:
    """Gives these attributes of the whole schedd to a job that is likely to stay, and takes them from all others."""
    holders = [job for job, ad in current.items() if any(name in ad for name in _ON_ONE_JOB)]
    edits: list[Edit] = []
    if values and (job := holders.pop(0) if holders else _lasting_job(context)):
        changed = [name for name in _ON_ONE_JOB if current.get(job, {}).get(name) != values.get(name)]
        edits += [([job], [(name, literal(values.get(name))) for name in changed])] if changed else []
    edits += [(batch, [(name, "undefined") for name in _ON_ONE_JOB]) for batch in actions.batches(holders)]
    if edits:
        context.daemons.call(partial(_apply, context, edits))


def _lasting_job(context: PassContext) -> str | None:
    found = (context.daemons.jobs(("ClusterId", "ProcId"), constraint, 1) for constraint in _LIKELY_TO_STAY)
    return next((job_id(jobs[0]) for jobs in found if jobs), None)


def forget_actions(context: PassContext) -> None:
    jobs = list(map(job_id, context.daemons.jobs(("ClusterId", "ProcId"), "MedicLastAction isnt undefined")))
    for batch in actions.batches(jobs):
        context.daemons.call(partial(_apply, context, [(batch, [(name, "undefined") for name in OF_ACTIONS])]))


def changes(symptoms: Iterable[Symptom], current: Mapping[str, Ad], unknown: Collection[str]) -> list[list[Edit]]:
    """The edits to make, in batches. A job keeps a fault that could not be looked for."""
    by_job: dict[str, list[Finding]] = {
        job: [] for job, ad in current.items() if str(ad.get("MedicFault")) not in unknown
    }
    for symptom in symptoms:
        finding = symptom.on_its_jobs
        for job in set(finding.jobs) - symptom.unmarked_jobs:
            by_job.setdefault(job, []).append(finding)
    wanted: dict[tuple[int, ...], dict[str, object]] = {}
    changed: list[tuple[str, dict[str, object]]] = []
    for job in sorted(by_job, key=job_order):
        key = tuple(map(id, by_job[job]))
        attributes = wanted.get(key) or wanted.setdefault(key, of_findings(by_job[job]))
        if new := {name: value for name, value in attributes.items() if current.get(job, {}).get(name) != value}:
            changed.append((job, new))
    return [_edits(batch) for batch in actions.batches(changed)]


def _edits(changed: Sequence[tuple[str, dict[str, object]]]) -> list[Edit]:
    """One edit for each value. `MedicSince` is set first and cleared last, so a half-done job is found again."""
    steps: dict[tuple[int, str, str], list[str]] = {}
    for job, attributes in changed:
        for name, value in attributes.items():
            order = OF_FINDINGS.index(name) * (-1 if value is None else 1)
            steps.setdefault((order, name, literal(value)), []).append(job)
    edits: list[Edit] = []
    for (_, name, text), jobs in sorted(steps.items()):
        if not edits or edits[-1][0] != jobs:
            edits.append((jobs, []))
        edits[-1][1].append((name, text))
    return edits


def _apply(context: PassContext, edits: Sequence[Edit]) -> None:
    for jobs, values in edits:
        actions.edit_jobs(context.config, context.daemons.own, jobs, values)
