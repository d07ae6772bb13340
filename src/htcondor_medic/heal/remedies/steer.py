"""The remedy for a host that jobs keep failing on: steer those jobs to the others for a while.

A job's Requirements gain one fixed clause, which reads two attributes that only the hook can set. The clause
lapses by the clock, so it does so when the hooks die too, and taking it off again gives back the original.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from htcondor_medic.attributes import OF_STEERING, Ad, job_id, job_order, number
from htcondor_medic.condor import actions
from htcondor_medic.condor.classads import is_job, literal
from htcondor_medic.condor.client import Client
from htcondor_medic.errors import MedicError
from htcondor_medic.model import Finding
from htcondor_medic.observe import schedd
from htcondor_medic.observe.context import Look
from htcondor_medic.observe.matching import match_elsewhere
from htcondor_medic.publish.jobs import BATCH
from htcondor_medic.store.journal import Entry
from htcondor_medic.text import counted, some

PERIODS = 30
"""How many periods a job is steered for."""

CLAUSE = "ifThenElse(time() < int(MY.MedicAvoidUntil ?: 0), !stringListIMember(TARGET.Machine, MY.MedicAvoid), true)"
_STEERED = re.compile(r"\((.*)\) && " + re.escape(CLAUSE).replace(r"\ ", " ?"), re.DOTALL)
_JOB = ("ClusterId", "ProcId", "AutoClusterId", "Requirements", "MedicAvoid", "MedicAvoidUntil")


def original(requirements: str) -> str | None:
    """The Requirements as they were before steering. None if they are not as steering left them."""
    match = _STEERED.fullmatch(requirements)
    return match[1] if match else None


class Steer:
    def __init__(self, look: Look, bad_hosts: Collection[str]) -> None:
        self._look, self._bad_hosts = look, bad_hosts
        self._jobs: dict[str, Ad] = {}

    def describe(self, findings: Sequence[Finding]) -> str:
        jobs = findings[0].jobs
        return f"steer {counted(len(jobs), 'job')} ({some(jobs)}) away from {findings[0].host}"

    def confirm(self, findings: Sequence[Finding]) -> tuple[list[Finding], dict[str, object]]:
        finding, host = findings[0], findings[0].host or ""
        waiting = schedd.query(
            self._look, _JOB, f"{is_job(finding.jobs[: schedd.JOBS_PER_CONSTRAINT])} && JobStatus <= 2"
        )
        jobs = [ad for ad in waiting if host not in _avoided(ad) and _survives_editing(ad.get("Requirements", "\\"))]
        self._jobs = {job_id(ad): ad for ad in _with_another_host(self._look, jobs, {host, *self._bad_hosts})}
        if jobs and not self._jobs:
            raise MedicError("no other host matches these jobs, so they are not steered")
        return [replace(finding, jobs=tuple(sorted(self._jobs, key=job_order)))] if self._jobs else [], {}

    def act(self, findings: Sequence[Finding], intent: Entry) -> None:
        look, host = self._look, findings[0].host or ""
        until = int(intent["time"] + PERIODS * look.settings.period)
        note = [
            ("MedicLastAction", literal(f"steered away from {host}")),
            ("MedicLastActionTime", str(int(intent["time"]))),
        ]
        groups: dict[tuple[str, str], list[str]] = {}
        for job, ad in self._jobs.items():
            groups.setdefault((ad["Requirements"], ",".join(sorted({host, *_avoided(ad)}))), []).append(job)

        def steer(client: Client, jobs: list[str], requirements: str, hosts: str) -> None:
            actions.edit_jobs(
                look.config, look.daemon, jobs, [("MedicAvoid", literal(hosts)), ("MedicAvoidUntil", str(until)), *note]
            )
            if original(requirements) is None:
                _swap(look, jobs, requirements, f"({requirements}) && {CLAUSE}")

        for (requirements, hosts), jobs in groups.items():
            for at in range(0, len(jobs), BATCH):
                look.own(partial(steer, jobs=jobs[at : at + BATCH], requirements=requirements, hosts=hosts))

    def outcome(self, intent: Entry, age: float) -> tuple[bool, str] | None:
        jobs = schedd.query(self._look, ("JobStatus", *_JOB), is_job(intent["jobs"]))
        if any(original(ad.get("Requirements", "")) is None for ad in jobs):
            return False, "some of the jobs are not steered, or their Requirements have been changed since"
        idle = sum(ad.get("JobStatus") == 1 for ad in jobs)
        return True, f"the jobs are steered, and {idle} of {len(intent['jobs'])} are still idle"


def restore(look: Look, now: float, *, everything: bool) -> None:
    """Ends the steering that has lapsed, and that of any job that has no other host left."""
    steered = schedd.query(look, ("JobStatus", *_JOB), "MedicAvoid isnt undefined")
    longest = PERIODS * look.settings.period + 60  # longer only if the clock was set back
    current = [] if everything else [ad for ad in steered if 0 < number(ad, "MedicAvoidUntil") - now <= longest]
    # An edit takes a job out of its autocluster until the schedd next offers it, and till then it misses no match.
    keep = {job_id(ad) for ad in current if ad.get("JobStatus") != 1 or "AutoClusterId" not in ad}
    with contextlib.suppress(MedicError):  # a job that may have nowhere else to go is set free
        keep.update(map(job_id, _with_another_host(look, [ad for ad in current if job_id(ad) not in keep], ())))
    groups: dict[str, list[str]] = {}
    for ad in steered:
        if job_id(ad) not in keep:
            groups.setdefault(ad.get("Requirements", ""), []).append(job_id(ad))

    def free(client: Client, jobs: list[str], requirements: str) -> None:
        if before := original(requirements):
            _swap(look, jobs, requirements, before)
        actions.edit_jobs(look.config, look.daemon, jobs, [(name, "undefined") for name in OF_STEERING[::-1]])

    for requirements, jobs in groups.items():
        for at in range(0, len(jobs), BATCH):
            look.own(partial(free, jobs=jobs[at : at + BATCH], requirements=requirements))


def _with_another_host(look: Look, jobs: Sequence[Ad], also_avoid: Collection[str]) -> list[Ad]:
    """Jobs of one autocluster match the same slots, so one stands for them all."""
    kinds: dict[object, list[Ad]] = {}
    for ad in jobs:
        kinds.setdefault(
            (ad.get("AutoClusterId", job_id(ad)), ad.get("Requirements"), ad.get("MedicAvoid")), []
        ).append(ad)
    asked: Mapping[str, list[Ad]] = {job_id(kind[0]): kind for kind in list(kinds.values())[: schedd.MAX_KINDS]}
    matching = match_elsewhere(look, {job: {*also_avoid, *_avoided(kind[0])} for job, kind in asked.items()})
    return [ad for job in matching for ad in asked[job]]


def _swap(look: Look, jobs: list[str], old: str, new: str) -> None:
    """Sets Requirements only where they still are `old`, so that an owner's edit is never lost."""
    same = f"[Old = {old}; Text = unparse(Old)].Text =?= unparse(Requirements)"
    actions.edit_matching(look.config, look.daemon, f"{is_job(jobs)} && {same}", [("Requirements", new)])


def _avoided(ad: Ad) -> list[str]:
    return re.findall("[^,]+", str(ad.get("MedicAvoid", "")))


def _survives_editing(requirements: str) -> bool:
    return requirements.isascii() and requirements.isprintable() and "\\" not in requirements
