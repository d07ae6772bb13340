"""Decides what to heal. It is pure, and every decision has a reason, doing nothing included."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Optional

from htcondor_medic.attributes import cluster_of
from htcondor_medic.detect.fault import Remedy, Unit
from htcondor_medic.detect.tracker import SymptomAge
from htcondor_medic.model import Symptom
from htcondor_medic.settings import Settings
from htcondor_medic.text import duration

HOUR = 3600
MAX_ATTEMPTS = 3
MASS_FAILURE = 5

Choice = Callable[[Symptom], Optional[Symptom]]
"""Gives the part of a symptom that is to be healed."""


class Step(enum.Enum):
    ACT = enum.auto()
    DRY_RUN = enum.auto()
    WAIT = enum.auto()
    """It is not time yet."""
    HOLD = enum.auto()
    """Something is in the way that the admin should know of."""


class Reason(enum.Enum):
    """Each has its step and its sentence."""

    DUE = Step.ACT, "Healing is acting on this"
    DRY_RUN = Step.DRY_RUN, "Dry run: healing would act now, and takes no action because of MEDIC_HEAL_DRY_RUN"
    NO_SAFE_REMEDY = Step.WAIT, "Healing has no safe remedy for this case"
    UNKNOWN = Step.WAIT, "Healing waits, because not everything about this fault could be checked"
    OUTCOME_PENDING = Step.WAIT, "Healing waits for the outcome of its last action"
    TOO_YOUNG = Step.WAIT, "Healing will act by itself"
    NO_TIME = Step.WAIT, "Healing leaves this to the next pass"
    CHANGED = Step.WAIT, "Healing found that it has changed, and left it alone"
    GAVE_UP = Step.HOLD, f"Healing has given up after {MAX_ATTEMPTS} attempts"
    BLOCKED = Step.HOLD, "Healing takes no action"
    MASS_FAILURE = Step.HOLD, "Healing takes no action: so many fail at once that the cause is probably elsewhere"
    LIMIT = Step.HOLD, "Healing takes no action: MEDIC_HEAL_LIMIT is used up for this hour"
    FAILED = Step.HOLD, "Healing failed"


@dataclass(frozen=True)
class Decision:
    reason: Reason
    symptoms: tuple[Symptom, ...]
    """What one action would cover."""
    detail: str = ""

    @property
    def step(self) -> Step:
        return self.reason.value[0]

    @property
    def sentence(self) -> str:
        return f"{self.reason.value[1]}{self.detail and ': '}{self.detail.rstrip('.')}."


class PastAction(NamedTuple):
    age: float
    subjects: frozenset[str]
    has_outcome: bool


class Situation(NamedTuple):
    settings: Settings
    remedies: Mapping[str, Remedy]
    """By fault, for this pass's role."""
    history: Sequence[PastAction] = ()
    population: int = 0
    """The host's claims, or the queue's running jobs."""
    obstacle: str | None = None
    """Why nothing at all may be done now, such as a pause."""
    by_hand: bool = False
    """An admin asks for it, so MEDIC_HEAL and MEDIC_HEAL_AFTER are ignored."""


def subjects(symptom: Symptom, remedy: Remedy) -> list[str]:
    """What attempts are counted against."""
    return [f"{symptom.key} {job}" for job in symptom.finding.jobs] if remedy.unit is Unit.JOB else [symptom.key]


def everything(symptom: Symptom) -> Symptom:
    return symptom


def plan(
    symptoms: Sequence[Symptom], ages: Mapping[str, SymptomAge], situation: Situation, choose: Choice = everything
) -> list[Decision]:
    """Decides what to do about each symptom.

    `symptoms` are all those of this pass, so that a mass failure shows even if only one is chosen.
    """
    settings, counts = situation.settings, _failing(symptoms, ages)
    attempts = Counter(subject for action in situation.history for subject in action.subjects)
    pending = {subject for action in situation.history if not action.has_outcome for subject in action.subjects}
    wanted = [
        one
        for one in symptoms
        if one.finding.fault in situation.remedies and (situation.by_hand or one.finding.fault in settings.heal)
    ]

    decisions = []
    due: dict[str, list[Symptom]] = {}
    for symptom in filter(None, (choose(_with_its_jobs(one)) for one in wanted)):
        remedy = situation.remedies[symptom.finding.fault]
        if remedy.unit is Unit.JOB:
            pairs = zip(symptom.finding.jobs, subjects(symptom, remedy))
            left = tuple(job for job, name in pairs if attempts[name] < MAX_ATTEMPTS and name not in pending)
            symptom = symptom.with_finding(jobs=left or symptom.finding.jobs)
        names, age, count = subjects(symptom, remedy), ages.get(symptom.key), counts[symptom.finding.fault]
        if not symptom.healable or not names:
            reason = Reason.NO_SAFE_REMEDY
        elif age and age.unknown:
            reason = Reason.UNKNOWN
        elif pending.intersection(names):
            reason = Reason.OUTCOME_PENDING
        elif remedy.can_fail and any(attempts[name] >= MAX_ATTEMPTS for name in names):
            reason = Reason.GAVE_UP
        elif situation.obstacle:
            reason = Reason.BLOCKED
        elif count >= MASS_FAILURE and count > situation.population / 4 and not symptom.healable.in_mass_failure:
            reason = Reason.MASS_FAILURE
        elif not (situation.by_hand or _is_old_enough(age, settings.heal_after * remedy.waits)):
            reason = Reason.TOO_YOUNG
        else:
            action = cluster_of(symptom.finding.jobs[0]) if remedy.unit is Unit.CLUSTER else symptom.key
            due.setdefault(action, []).append(symptom)
            continue
        details = {Reason.BLOCKED: situation.obstacle or "", Reason.TOO_YOUNG: _when(settings)}
        decisions.append(Decision(reason, (symptom,), details.get(reason, "")))

    room = settings.heal_limit - sum(action.age < HOUR for action in situation.history)
    for at, group in enumerate(sorted(due.values(), key=lambda group: group[0].finding.since or 0)):
        used_up = room <= (0 if settings.dry_run else at)  # a dry run uses none of it
        decisions.append(
            Decision(Reason.LIMIT if used_up else Reason.DRY_RUN if settings.dry_run else Reason.DUE, tuple(group))
        )
    return decisions


def _failing(symptoms: Sequence[Symptom], ages: Mapping[str, SymptomAge]) -> Counter[str]:
    """How many subjects have each fault.

    Those that are still in their grace count too, or the first of a mass failure to become findings would be healed.
    """
    overdue = {key: age.fault for key, age in ages.items() if age.age >= age.htcondor_timeout}
    return Counter({**overdue, **{symptom.key: symptom.finding.fault for symptom in symptoms}}.values())


def _when(settings: Settings) -> str:
    """When healing will act. It has no time of day, which would change on the jobs' ads."""
    only = ", as a dry run" if settings.dry_run else ""
    return f"once this has been a finding for {duration(settings.heal_after)} (MEDIC_HEAL_AFTER){only}"


def _with_its_jobs(symptom: Symptom) -> Symptom:
    jobs = symptom.healable and symptom.healable.jobs
    return symptom if jobs is None else symptom.with_finding(jobs=jobs)


def _is_old_enough(age: SymptomAge | None, heal_after: float) -> bool:
    """Whether it has been a finding for long enough.

    Passes must also have seen HTCondor's own timeout go by, since a clock could have been wrong about it.
    """
    if not age or age.confirmed_for is None:
        return False
    return age.confirmed_for >= heal_after and age.observed_for >= age.htcondor_timeout
