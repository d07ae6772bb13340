"""Findings on job ads. Each write blocks the schedd and grows its log, so only what has changed is written."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from htcondor_medic.attributes import OF_ACTIONS, OF_FINDINGS, Ad, job_id, job_order
from htcondor_medic.condor import actions
from htcondor_medic.condor.classads import literal
from htcondor_medic.condor.client import Client
from htcondor_medic.model import Finding
from htcondor_medic.observe import schedd
from htcondor_medic.observe.context import Look
from htcondor_medic.publish.ads import of_findings

BATCH = 1000
Edit = tuple[list[str], list[tuple[str, str]]]
"""Jobs, and the attributes to set on them."""


def marked(look: Look) -> dict[str, Ad]:
    """The jobs that carry any of our attributes."""
    constraint = "MedicSince isnt undefined || MedicFault isnt undefined || MedicAvoid isnt undefined"
    ads = schedd.query(look, ("ClusterId", "ProcId", *OF_FINDINGS, "MedicAvoid"), constraint)
    return {job_id(ad): ad for ad in ads}


def publish(look: Look, findings: Iterable[Finding], current: Mapping[str, Ad]) -> None:
    for batch in changes(findings, current, look.blind):
        look.own(partial(_apply, look, batch))


def forget_actions(look: Look) -> None:
    jobs = [job_id(ad) for ad in schedd.query(look, ("ClusterId", "ProcId"), "MedicLastAction isnt undefined")]
    for at in range(0, len(jobs), BATCH):
        look.own(partial(_apply, look, [(jobs[at : at + BATCH], [(name, "undefined") for name in OF_ACTIONS])]))


def changes(findings: Iterable[Finding], current: Mapping[str, Ad], blind: Collection[str]) -> list[list[Edit]]:
    """The edits to make, in batches. A job keeps a fault that could not be looked for."""
    by_job: dict[str, list[Finding]] = {
        job: [] for job, ad in current.items() if str(ad.get("MedicFault")) not in blind
    }
    for finding in findings:
        for job in finding.jobs:
            by_job.setdefault(job, []).append(finding)
    wanted: dict[tuple[int, ...], dict[str, object]] = {}
    changed: list[tuple[str, dict[str, object]]] = []
    for job in sorted(by_job, key=job_order):
        key = tuple(map(id, by_job[job]))
        attributes = wanted.get(key) or wanted.setdefault(key, of_findings(by_job[job]))
        if new := {name: value for name, value in attributes.items() if current.get(job, {}).get(name) != value}:
            changed.append((job, new))
    return [_edits(changed[at : at + BATCH]) for at in range(0, len(changed), BATCH)]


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


def _apply(look: Look, edits: Sequence[Edit], client: Client) -> None:
    for jobs, values in edits:
        actions.edit_jobs(look.config, look.daemon, jobs, values)
