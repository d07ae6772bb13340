"""The remedy for a host that jobs keep failing on: steer those jobs to the others for a while.

A job's Requirements gain one fixed clause, which reads two attributes that only the hook can set. The clause
expires by the clock, so it does so when the hooks die too, and removing it gives back the original.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Sequence
from functools import partial

from htcondor_medic.attributes import OF_STEERING, Ad, JobStatus, job_id, job_order, number, string
from htcondor_medic.condor import actions
from htcondor_medic.condor.classads import is_job, literal
from htcondor_medic.errors import MedicError
from htcondor_medic.heal.remedy import BaseAction, Outcome
from htcondor_medic.model import Symptom
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.matching import match_elsewhere
from htcondor_medic.observe.watcher_findings import findings_of_watcher
from htcondor_medic.store.journal import Details, Entry
from htcondor_medic.text import counted, some

PERIODS = 30
"""How many periods a job is steered for."""

_MOST_STEERED_KINDS = 20 * queue.MAX_KINDS
"""What several actions have steered must not be taken back for want of a look at it."""

CLAUSE = "ifThenElse(time() < int(MY.MedicAvoidUntil ?: 0), !stringListIMember(TARGET.Machine, MY.MedicAvoid), true)"
_STEERED = re.compile(r"\((.*)\) && " + re.escape(CLAUSE).replace(r"\ ", " ?"), re.DOTALL)
_JOB = ("ClusterId", "ProcId", "JobStatus", "AutoClusterId", "Requirements", *OF_STEERING)


def original(requirements: str) -> str | None:
    """The Requirements as they were before steering. None if they are not as steering left them."""
    match = _STEERED.fullmatch(requirements)
    return match[1] if match else None


class Action(BaseAction):
    def __init__(self, context: PassContext, symptoms: Sequence[Symptom]) -> None:
        self._context, self._bad_hosts = context, {symptom.finding.host or "" for symptom in symptoms}
        self._jobs: dict[str, Ad] = {}

    def describe(self, symptoms: Sequence[Symptom]) -> str:
        jobs = symptoms[0].finding.jobs
        return f"steer {counted(len(jobs), 'job')} ({some(jobs)}) away from {symptoms[0].finding.host}"

    def confirm(self, symptoms: Sequence[Symptom]) -> tuple[list[Symptom], Details]:
        symptom, host = symptoms[0], symptoms[0].finding.host or ""
        jobs = [
            ad
            for ad in queue.jobs_by_id(self._context.daemons, _JOB, symptom.finding.jobs).values()
            if ad.get("JobStatus") in (JobStatus.IDLE, JobStatus.RUNNING)
            and host not in _avoided(ad)
            and _survives_editing(string(ad, "Requirements"))
        ]
        self._jobs = {
            job_id(ad): ad for ad in _with_another_host(self._context, jobs, self._bad_hosts, queue.MAX_KINDS)
        }
        if jobs and not self._jobs:
            raise MedicError("no other host matches these jobs, so they are not steered")
        return [symptom.with_finding(jobs=tuple(sorted(self._jobs, key=job_order)))] if self._jobs else [], {}

    def act(self, symptoms: Sequence[Symptom], intent: Entry) -> None:
        context, host = self._context, symptoms[0].finding.host or ""
        values = [
            ("MedicAvoidUntil", str(int(intent["time"] + PERIODS * context.settings.period))),
            ("MedicLastAction", literal(f"steered away from {host}")),
            ("MedicLastActionTime", str(int(intent["time"]))),
        ]
        groups: dict[tuple[str, str], list[str]] = {}
        for job, ad in self._jobs.items():
            groups.setdefault((ad["Requirements"], ",".join(sorted({host, *_avoided(ad)}))), []).append(job)

        def steer(jobs: list[str], requirements: str, hosts: str) -> None:
            actions.edit_jobs(context.config, context.daemons.own, jobs, [("MedicAvoid", literal(hosts)), *values])
            if original(requirements) is None:
                _swap(context, jobs, requirements, f"({requirements}) && {CLAUSE}")

        for (requirements, hosts), jobs in groups.items():
            for batch in actions.batches(jobs):
                context.daemons.call(partial(steer, batch, requirements, hosts))

    def outcome(self, intent: Entry, age: float) -> Outcome | None:
        jobs = queue.jobs_by_id(self._context.daemons, _JOB, intent["jobs"]).values()
        if any(original(string(ad, "Requirements")) is None for ad in jobs):
            return Outcome(False, "some of the jobs are not steered, or their Requirements have been changed since")
        idle = sum(ad.get("JobStatus") == JobStatus.IDLE for ad in jobs)
        return Outcome(True, f"the jobs are steered, and {idle} of {len(intent['jobs'])} are still idle")


def restore(context: PassContext, now: float, bad_hosts: Collection[str] = (), *, everything: bool) -> None:
    """Ends the steering that has expired, and that of any job that has no other host left."""
    steered = context.daemons.jobs(_JOB, "MedicAvoid isnt undefined")
    longest = PERIODS * context.settings.period + 60  # longer only if the clock was set back
    current = [] if everything else [ad for ad in steered if 0 < number(ad, "MedicAvoidUntil") - now <= longest]
    # An edit takes a job out of its autocluster until the schedd next offers it, and until then it misses no match.
    keep = {job_id(ad) for ad in current if ad.get("JobStatus") != JobStatus.IDLE or "AutoClusterId" not in ad}
    with contextlib.suppress(MedicError):  # a job that may have no other host is no longer steered
        idle = [ad for ad in current if job_id(ad) not in keep]
        keep.update(map(job_id, _with_another_host(context, idle, bad_hosts, _MOST_STEERED_KINDS)))
    groups: dict[str, list[str]] = {}
    for ad in steered:
        if job_id(ad) not in keep:
            groups.setdefault(string(ad, "Requirements"), []).append(job_id(ad))

    def end_steering(jobs: list[str], requirements: str) -> None:
        if before := original(requirements):
            _swap(context, jobs, requirements, before)
        actions.edit_jobs(
            context.config, context.daemons.own, jobs, [(name, "undefined") for name in OF_STEERING[::-1]]
        )

    for requirements, jobs in groups.items():
        for batch in actions.batches(jobs):
            context.daemons.call(partial(end_steering, batch, requirements))


def _with_another_host(
    context: PassContext, jobs: Sequence[Ad], also_avoid: Collection[str], most_kinds: int
) -> list[Ad]:
    """The jobs that match a host that they need not avoid.

    Jobs of one autocluster match the same slots, so one stands for them all.
    """
    kinds: dict[object, list[Ad]] = {}
    for ad in jobs:
        kind = ad.get("AutoClusterId", job_id(ad)), ad.get("Requirements"), ad.get("MedicAvoid")
        kinds.setdefault(kind, []).append(ad)
    asked = {job_id(ads[0]): ads for ads in list(kinds.values())[:most_kinds]}
    lost = {
        finding.host or ""
        for finding in (findings_of_watcher(context.config) if asked else ())
        if finding.daemon in (None, "startd", "master")
    }
    avoided = {job: {*also_avoid, *lost, *_avoided(ads[0])} for job, ads in asked.items()}
    matching = match_elsewhere(
        context.daemons, avoided, 2 * context.config.of("startd").number("UPDATE_INTERVAL", 300) + 10
    )
    return [ad for job in matching for ad in asked[job]]


def _swap(context: PassContext, jobs: list[str], old: str, new: str) -> None:
    """Sets Requirements only where they still are `old`, so that an owner's edit is never lost."""
    same = f"[Old = {old}; Text = unparse(Old)].Text =?= unparse(Requirements)"
    actions.edit_matching(context.config, context.daemons.own, f"{is_job(jobs)} && {same}", [("Requirements", new)])


def _avoided(ad: Ad) -> list[str]:
    return re.findall("[^,]+", string(ad, "MedicAvoid"))


def _survives_editing(requirements: str) -> bool:
    return bool(requirements) and requirements.isascii() and requirements.isprintable() and "\\" not in requirements
