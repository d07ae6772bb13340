"""Sorts the machines into groups that treat a job alike, and puts first those that it was meant for."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import NamedTuple

from htcondor_medic.conditions.analysis import requirements
from htcondor_medic.conditions.analysis.checks import Check, Kind
from htcondor_medic.conditions.analysis.gpus import gpu_mismatch
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.refusals import refusal_by
from htcondor_medic.conditions.analysis.results import (
    GpuMismatch,
    NoResource,
    Obstacle,
    Refusal,
    Relation,
    Shortfall,
    Unmet,
)
from htcondor_medic.conditions.analysis.slot_table import SlotSet
from htcondor_medic.conditions.analysis.slots import LEAST, Slots
from htcondor_medic.facts.slots import Closed, Closure

MAX_PARTS = 60
"""How many different combinations of obstacles are worked out for one job."""

CLOSED, LIMITED, TOO_SMALL, RESERVED, OTHER_GPUS, UNWANTED, ASLEEP = 0.5, 1, 2, 3, 5, 100, 1000
"""How far each kind of obstacle puts a machine from the job. A closed machine would take it as it is. One with a limit
or too small a size serves such jobs. One that is reserved serves others. One that lacks what it requires is not wanted.
"""
_RAN_THERE = 0.25
"""The distance to machines on which its like has run counts for so much."""


class Part(NamedTuple):
    """Slots that fail the same checks."""

    slots: SlotSet
    checks: Sequence[Check]
    obstacles: Sequence[Obstacle] = ()
    """The hardest to remove first."""


def parts_of(job: Job, checks: Sequence[Check], slots: Slots, ran_on: SlotSet) -> list[Part]:
    """The slots that do not take the job, nearest first. Of two that are as near, that with more cores is first."""
    parts = [Part(slots.now.everything, ())]
    for check in (check for check in checks if check.kind is not Kind.UNKNOWN):
        split = (Part(one.slots & check.failing, (*one.checks, check)) for one in parts)
        parts = [
            one for one in (*split, *(one._replace(slots=one.slots & ~check.failing) for one in parts)) if one.slots
        ]
    parts = sorted((one for one in parts if one.checks), key=lambda one: sum(map(_least_distance, one.checks)))
    described = [one._replace(obstacles=_obstacles(job, one, slots)) for one in parts[:MAX_PARTS]]

    def rank(part: Part) -> tuple[float, float]:
        far = sum(map(distance, part.obstacles))
        cores = sum(slots.empty.pick(slots.empty.numbers("Cpus"), part.slots))
        return round(far * (_RAN_THERE if far < UNWANTED and part.slots & ran_on else 1), 1), -cores

    return sorted(described, key=rank)


def distance(obstacle: Obstacle) -> float:
    if isinstance(obstacle, Closed):
        return ASLEEP if obstacle.closure is Closure.ASLEEP else CLOSED
    if isinstance(obstacle, Shortfall):
        return (
            TOO_SMALL + 0.9 * max(0, 1 - obstacle.largest / obstacle.asked)
            if obstacle.largest and obstacle.asked
            else UNWANTED
        )
    if isinstance(obstacle, GpuMismatch):
        return CLOSED if obstacle.offline_would_do else OTHER_GPUS
    if isinstance(obstacle, Refusal):
        is_limit = (
            obstacle.unquoted or obstacle.deadline or any(way.relation is Relation.AT_MOST for way in obstacle.ways)
        )
        return CLOSED if obstacle.is_for_every_job or obstacle.unset else LIMITED if is_limit else RESERVED
    return UNWANTED if isinstance(obstacle, Unmet) else CLOSED


def _least_distance(check: Check) -> float:
    """What `distance` can give for it, without the work of describing it."""
    if check.kind is Kind.REQUIREMENT or (check.kind is Kind.ABSENT and check.subject not in LEAST):
        return UNWANTED
    return (
        ASLEEP
        if check.subject == Closure.ASLEEP.value
        else {Kind.SIZE: TOO_SMALL, Kind.POLICY: LIMITED}.get(check.kind, CLOSED)
    )


def _obstacles(job: Job, part: Part, slots: Slots) -> list[Obstacle]:
    """Describes each check that the slots fail. Of two limits on one attribute, only the stricter is kept."""
    found = [_obstacle(job, check, part.slots, slots) for check in part.checks]
    limits = sorted((one for one in found if _limit_in(one)), key=lambda one: _limit_in(one) or ("", 0), reverse=True)
    strictest = {limit[0]: one for one in limits if (limit := _limit_in(one))}
    return sorted([*(one for one in found if not _limit_in(one)), *strictest.values()], key=distance, reverse=True)


def _limit_in(obstacle: Obstacle) -> tuple[str, float] | None:
    way = obstacle.ways[0] if isinstance(obstacle, Refusal) and len(obstacle.ways) == 1 else None
    return (
        (way.attribute, way.value) if way and way.relation is Relation.AT_MOST and isinstance(way.value, int) else None
    )


def _obstacle(job: Job, check: Check, among: SlotSet, slots: Slots) -> Obstacle:
    if check.kind is Kind.CLOSED:
        return _commonest_closure(among, slots)
    if check.kind is Kind.POLICY:
        return refusal_by(check.subject, job, among, slots)
    if check.kind is Kind.REQUIREMENT:
        return requirements.unmet(check.subject, job, among, slots)
    if check.kind is Kind.ABSENT and check.subject in LEAST:
        return NoResource(check.subject)
    gpus = gpu_mismatch(job, among, slots) if check.kind is Kind.SIZE and check.subject.lower() == "gpus" else None
    return gpus or requirements.shortfall(check.subject, job, among, slots)


def _commonest_closure(among: SlotSet, slots: Slots) -> Closed:
    """The closure of these slots, with the commonest reason. It says so if only some have that reason."""
    closures: list[Closed] = list(slots.now.pick(slots.closures, among))
    reason, count = collections.Counter(one.reason for one in closures).most_common(1)[0]
    closed = next(one for one in closures if one.reason == reason)
    return closed if count == len(closures) else closed._replace(reason=f"on some of them, {reason}")
