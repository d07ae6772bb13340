"""Decides what to heal. Pure: every decision is a sentence, doing nothing included."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Optional

from htcondor_medic.attributes import cluster_of
from htcondor_medic.diagnose.tracker import Watch
from htcondor_medic.model import Finding
from htcondor_medic.settings import Settings

HOUR = 3600
MAX_ATTEMPTS = 3
STORM = 5
STEERED = ("ClaimFailure", "BlackHole")

Choice = Callable[[Finding], Optional[Finding]]
"""Gives the part of a finding that is to be healed."""


class Step(enum.Enum):
    ACT = enum.auto()
    REHEARSE = enum.auto()
    """A dry run: this would have been done."""
    WAIT = enum.auto()
    """It is not time yet."""
    HOLD = enum.auto()
    """It is time, or never will be, and something stands in the way that the admin should know of."""


@dataclass(frozen=True)
class Decision:
    step: Step
    findings: tuple[Finding, ...]
    """What one action would cover."""
    sentence: str


@dataclass(frozen=True)
class PastAction:
    age: float
    subjects: frozenset[str]
    settled: bool
    """Its outcome is known."""


@dataclass(frozen=True)
class Situation:
    settings: Settings
    history: Sequence[PastAction] = ()
    population: int = 0
    """The host's claims, or the queue's running jobs."""
    obstacle: str | None = None
    """Why nothing at all may be done now, such as a pause."""
    by_hand: bool = False
    """An admin asks for it, and so stands in for MEDIC_HEAL and for the wait."""


def subjects(finding: Finding) -> list[str]:
    """What attempts are counted against. Steering is done to jobs, so each job has its own three."""
    return [f"{finding.key} {job}" for job in finding.jobs] if finding.fault in STEERED else [finding.key]


def everything(finding: Finding) -> Finding:
    return finding


def plan(
    findings: Sequence[Finding], watches: Mapping[str, Watch], situation: Situation, choose: Choice = everything
) -> list[Decision]:
    """`findings` are all those of this pass, so nothing that is unknown or healthy can be among them."""
    settings = situation.settings
    stricken = Counter(finding.fault for finding in findings)
    attempts = Counter(subject for action in situation.history for subject in action.subjects)
    unsettled = {subject for action in situation.history if not action.settled for subject in action.subjects}

    decisions = []
    ready: dict[object, list[Finding]] = {}
    for finding in filter(None, map(choose, findings)):
        if finding.fault not in settings.heal and not situation.by_hand:
            continue
        if finding.fault in STEERED:
            pairs = zip(finding.jobs, subjects(finding))
            left = tuple(job for job, name in pairs if attempts[name] < MAX_ATTEMPTS and name not in unsettled)
            finding = replace(finding, jobs=left or finding.jobs)
        names, count = subjects(finding), stricken[finding.fault]
        storm = count >= STORM and count > situation.population / 4
        if not finding.treatable or not names:
            step, sentence = Step.WAIT, "Healing has no safe remedy for this case."
        elif unsettled.intersection(names):
            step, sentence = Step.WAIT, "Healing is waiting for the outcome of its last action."
        elif any(attempts[name] >= MAX_ATTEMPTS for name in names):
            step, sentence = Step.HOLD, f"Healing has given up after {MAX_ATTEMPTS} attempts."
        elif not (situation.by_hand or _has_stood(watches.get(finding.key), settings.heal_after)):
            step, sentence = Step.WAIT, "Healing is waiting until the finding has stood for MEDIC_HEAL_AFTER."
        elif situation.obstacle:
            step, sentence = Step.HOLD, f"Healing holds back: {situation.obstacle}."
        elif storm and not finding.proven:
            step, sentence = Step.HOLD, "Healing holds back: this is a storm, so the cause is likelier elsewhere."
        else:
            cluster = cluster_of(finding.jobs[0]) if finding.fault == "StuckRemoval" else None
            ready.setdefault(cluster or finding.key, []).append(finding)
            continue
        decisions.append(Decision(step, (finding,), sentence))

    room = settings.heal_limit - sum(action.age < HOUR for action in situation.history)
    for at, group in enumerate(sorted(ready.values(), key=lambda group: group[0].since or 0)):
        if room <= (0 if settings.dry_run else at):  # a dry run uses none of it
            step, sentence = Step.HOLD, "Healing holds back: MEDIC_HEAL_LIMIT is used up for this hour."
        elif settings.dry_run:
            step, sentence = Step.REHEARSE, "Healing would act on this now, but for MEDIC_HEAL_DRY_RUN."
        else:
            step, sentence = Step.ACT, "Healing is acting on this."
        decisions.append(Decision(step, tuple(group), sentence))
    return decisions


def _has_stood(watch: Watch | None, heal_after: float) -> bool:
    """A wait that HTCondor owes must also have been seen to pass, since a clock could have been wrong about it."""
    return bool(watch and watch.stood is not None and watch.stood >= heal_after and watch.watched >= watch.owed)
