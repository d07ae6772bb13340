"""Everything that must hold for a job to match a slot, each with the slots on which it does not."""

from __future__ import annotations

import enum
import functools
import operator
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from htcondor_medic.attributes import Universe
from htcondor_medic.conditions.analysis.job import Job, words_of
from htcondor_medic.conditions.analysis.slot_table import SlotSet, SlotTable
from htcondor_medic.conditions.analysis.slots import LEAST, Slots
from htcondor_medic.condor.clauses import clauses_of, reads

_DEDICATED = "TARGET.DedicatedScheduler =?= MY.Scheduler"
_ONLY_IN_DAEMONS = re.compile(
    r"usermap|userhome|random|submitter(user|group|negotiating|auto)\w*|remote(userprio|group)\w*"
)
"""The functions and attributes whose values only a daemon knows, in lower case."""
_SIZE_CLAUSE = re.compile(r"(?i)(?:versionGE\(.*\) \|\| \()?TARGET\.(\w+) >= (?:MY\.)?Request\1\)?")
_GPU_CLAUSE = re.compile(r"(?i)countMatches\(MY\.RequireGPUs, ?TARGET\.AvailableGPUs\) >= (?:MY\.)?RequestGPUs")
_NOT_BEFORE = "DeferralTime - DeferralPrepTime"
"""In the clause that keeps a deferred job from matching too early. Time alone makes it true."""


class Kind(enum.Enum):
    SIZE = "the slot has too little of a resource"
    ABSENT = "it has none of a resource"
    REQUIREMENT = "it does not meet a clause of the job's requirements"
    POLICY = "a clause of its own requirements refuses the job"
    CLOSED = "it takes no job at all"
    UNKNOWN = "a clause cannot be evaluated here"


class Check(NamedTuple):
    kind: Kind
    subject: str
    """The resource, the job's clause, the policy's column, the closure, or the word that cannot be evaluated."""
    failing: SlotSet


def checks_of(job: Job, slots: Slots, table: SlotTable) -> list[Check]:
    """Those that fail somewhere, in the pool as that table has it."""
    closed = (Check(Kind.CLOSED, closure.value, members) for closure, members in slots.closed_by.items())
    return [check for check in (*_of_job(job, slots, table), *_of_slots(job, slots, table), *closed) if check.failing]


def failing(checks: Iterable[Check], *kinds: Kind) -> SlotSet:
    """The slots that fail a check of these kinds; by default, of any whose result is known."""
    chosen = (check for check in checks if (check.kind in kinds if kinds else check.kind is not Kind.UNKNOWN))
    return functools.reduce(operator.or_, (check.failing for check in chosen), 0)


def requested(job: Job, slots: Slots) -> list[str]:
    """The resources that the job asks for, as the slots spell them."""
    return list(_sizes_and_clauses(job, slots)[0])


def request(job: Job, resource: str, slots: Slots, index: int = 0) -> float | None:
    """How much the job asks of a slot. A request may be an expression over the slot's attributes."""
    name = f"Request{resource}"
    if (fixed := _fixed_request(job, resource)) is not None:
        return fixed
    return job.number(name, slots.empty.ad(index, slots.empty.inputs([name.lower()], job).names))


def _sizes_and_clauses(job: Job, slots: Slots) -> tuple[dict[str, list[str]], list[str]]:
    """By resource, the job's own clauses that test it; and its other clauses."""
    spelling = {"gpus": "GPUs", **{name.lower(): name for name in slots.resources}}
    sizes: dict[str, list[str]] = {
        name: [] for name in slots.resources if job.text(f"Request{name}") not in ("", "undefined")
    }
    others = [_DEDICATED] if job.text("JobUniverse") == str(Universe.PARALLEL.value) else []
    for clause in clauses_of(job.text("Requirements") or "true"):
        if match := _SIZE_CLAUSE.fullmatch(clause):
            sizes.setdefault(spelling.get(match[1].lower(), match[1]), [])
        elif _GPU_CLAUSE.fullmatch(clause):
            sizes[spelling["gpus"]] = [clause]
        elif _NOT_BEFORE not in clause:
            others.append(clause)
    return sizes, list(dict.fromkeys(others))


def size_checks(job: Job, slots: Slots, table: SlotTable) -> Iterator[Check]:
    for resource, own_clauses in _sizes_and_clauses(job, slots)[0].items():
        enough = _with_enough(job, resource, table)
        too_small = table.everything & ~functools.reduce(
            operator.and_, (table.meeting(one, job) for one in own_clauses), enough
        )
        has_some = table.having(resource, LEAST.get(resource, 0.001))
        has_some |= slots.with_offline_gpus if resource.lower() == "gpus" else 0
        yield Check(Kind.SIZE, resource, too_small & has_some)
        yield Check(Kind.ABSENT, resource, too_small & ~has_some)


def _of_job(job: Job, slots: Slots, table: SlotTable) -> Iterator[Check]:
    yield from size_checks(job, slots, table)
    for clause in _sizes_and_clauses(job, slots)[1]:
        if word := _only_in_daemons(words_of(clause), job, table):
            yield Check(Kind.UNKNOWN, word, table.everything)
        else:
            yield Check(Kind.REQUIREMENT, clause, table.everything ^ table.meeting(clause, job))


def _with_enough(job: Job, resource: str, table: SlotTable) -> SlotSet:
    """The slots that have as much of a resource as the job asks for.

    No two machines have the same free disk, so sizes are compared as numbers where they can be.

    A slot with a consumption policy takes what that says, which may be more than the request.
    """
    asked = _fixed_request(job, resource)
    if asked is None:
        enough = table.meeting(f"(TARGET.{resource} ?: 0) >= MY.Request{resource}", job)
    else:
        enough = table.having(resource, asked)
    if table.has(f"Consumption{resource}"):
        enough &= table.meeting(f"(TARGET.{resource} ?: 0) >= (TARGET.Consumption{resource} ?: 0)", job)
    return enough


def _fixed_request(job: Job, resource: str) -> float | None:
    """The request, unless it is no number or depends on the machine."""
    text = job.text(f"Request{resource}")
    if text.isdecimal():
        return int(text)
    return None if reads(text, job.ad).other else job.number(f"Request{resource}")


def _of_slots(job: Job, slots: Slots, table: SlotTable) -> Iterator[Check]:
    for policy in slots.policies:
        if word := _only_in_daemons([policy.column], job, table):
            yield Check(Kind.UNKNOWN, word, policy.slots)
            continue
        refusing = policy.slots & ~table.accepting(policy.column, job)
        if not policy.reads_job:  # a closure has said it, or the slot is only busy
            refusing &= ~slots.closed & ~(slots.in_use if policy.is_changed_by_jobs and table is slots.empty else 0)
        yield Check(Kind.POLICY, policy.column, refusing)


def _only_in_daemons(words: Iterable[str], job: Job, table: SlotTable) -> str:
    return min(filter(_ONLY_IN_DAEMONS.fullmatch, table.inputs(words, job).names), default="")
