"""Changes with which a job's own machines would take it. The changed job is matched before they are given."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from htcondor_medic.conditions.analysis.checks import checks_of, failing
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.machines import Part
from htcondor_medic.conditions.analysis.origins import Transforms, origin_of, origin_of_clause
from htcondor_medic.conditions.analysis.requirements import corrections
from htcondor_medic.conditions.analysis.results import (
    Edit,
    GpuMismatch,
    Obstacle,
    Refusal,
    Relation,
    Shortfall,
    Unmet,
    Way,
)
from htcondor_medic.conditions.analysis.slots import LEAST, Slots
from htcondor_medic.condor.classads import Expression
from htcondor_medic.condor.clauses import evaluate, parse, reads

_MAX_TRIALS = 12
_SHARES = (0.5, 0.75, 1)
"""Of a partitionable slot. A job that needs all of one waits until every other job has left it."""
_TIME_MARGIN = 0.9
"""A limit that depends on the time shrinks while the job waits."""
_IDENTITY = re.compile(r"(?i)Owner|\w*User|(Acct|Accounting)Group\w*|x509\w*|AuthToken\w*|JobUniverse|Num\w+|\w+Id")
"""What says who or what a job is. Nobody is advised to claim another."""

Choices = Iterator[Sequence[Edit]]


def edits_for(
    job: Job, part: Part, obstacles: Sequence[Obstacle], slots: Slots, transforms: Transforms
) -> Sequence[Edit]:
    """The first set of edits with which one of these slots takes the job. Empty if none was found."""
    chooser = _Chooser(job, slots, transforms)
    for choice in itertools.islice(itertools.product(*map(chooser.choices, obstacles)), _MAX_TRIALS):
        edits = list({edit.attribute: edit for some in choice for edit in some}.values())
        edited = job.edited({edit.attribute: _as_in_ad(edit.value) for edit in edits})
        if (slots.awake if isinstance(obstacles[0], Unmet) else part.slots) & ~failing(
            checks_of(edited, slots, slots.empty)
        ):
            return edits
    return ()


def _as_in_ad(value: object) -> object:
    return parse(value) if isinstance(value, Expression) else "a value" if value is None else value


class _Chooser:
    """Gives the ways round one obstacle, the best first."""

    def __init__(self, job: Job, slots: Slots, transforms: Transforms) -> None:
        self._job, self._slots, self._transforms = job, slots, transforms

    def choices(self, obstacle: Obstacle) -> Choices:
        if isinstance(obstacle, Shortfall):
            yield from self._smaller(obstacle)
        elif isinstance(obstacle, GpuMismatch) and obstacle.most and not obstacle.offline:
            yield from self._setting("RequestGPUs", obstacle.most)
        elif isinstance(obstacle, Unmet):
            yield from self._corrected(obstacle)
        elif isinstance(obstacle, Refusal) and obstacle.unquoted:
            yield [Edit(*obstacle.unquoted)]
        elif isinstance(obstacle, Refusal) and not obstacle.unset:
            for way in sorted(obstacle.ways, key=lambda way: way.present is not None):
                yield from self._by_way(way, obstacle.deadline is not None)

    def _smaller(self, short: Shortfall) -> Choices:
        """Gives smaller requests.

        Never less than the job is known to use. A consumption policy may round a request up, past the slot.
        """
        is_shared = short.resource in LEAST and (short.is_divisible or short.resource == "Disk")
        amounts = [int(short.largest * share) for share in (_SHARES if is_shared else (1,))]
        step = {"Memory": 1024, "Disk": 1024**2}.get(short.resource, 1)
        used = self._job.number(f"{short.resource}Usage") or 0
        for amount in dict.fromkeys([*(one // step * step or one for one in amounts), amounts[-1] // 128 * 128]):
            if amount > used:
                yield from self._setting(f"Request{short.resource}", amount)

    def _by_way(self, way: Way, depends_on_time: bool) -> Choices:
        if _IDENTITY.fullmatch(way.attribute) or way.relation is Relation.AT_LEAST:
            return
        if way.relation is not Relation.AT_MOST:
            if not self._is_the_sites(way.attribute):
                yield [Edit(way.attribute, way.value, is_for_queue=isinstance(way.value, bool))]
        elif way.present is None and way.value:
            yield [Edit(way.attribute, way.value, is_for_queue=False)]
        elif isinstance(way.value, int) and (most := int(way.value * (_TIME_MARGIN if depends_on_time else 1))):
            yield from self._by_choice(way.attribute, most)
            yield from self._setting(way.attribute, most)

    def _by_choice(self, attribute: str, most: float) -> Choices:
        """Where a word such as a flavour chooses the attribute's value: the words that give most within the limit."""
        job, text = self._job, self._job.text(attribute)
        choosing = [name for name in reads(text, job.ad).own if isinstance(job.value(name), str)]
        options = itertools.product(choosing, dict.fromkeys(re.findall(r'"([^"\\]+)"', text)))
        values = [(job.edited({name: word}).number(attribute) or 0, name, word) for name, word in options]
        for value, name, word in sorted(values, reverse=True):
            if 0 < value <= most and not self._is_the_sites(name):
                yield [Edit(name, word)]

    def _setting(self, attribute: str, value: int) -> Choices:
        """Gives the edits that set an attribute.

        A value that the site computes is changed only through what it is computed from, in the submit file.
        """
        origin, job = origin_of(attribute, self._job, self._transforms), self._job
        if not (origin and origin.transform) or (origin.is_default and not origin.inputs):
            yield [Edit(attribute, value)]
            return
        for name in origin.inputs:
            if (present := job.number(name)) and (asked := job.number(attribute)):
                scaled = int(present * value / asked)
                result = evaluate(origin.expression, job.edited({name: scaled}).ad)
                if isinstance(result, int):
                    yield [Edit(name, scaled, is_for_queue=False), Edit(attribute, result, is_for_queue=False)]

    def _corrected(self, unmet: Unmet) -> Choices:
        """Gives the edits that may make a clause of the job's requirements true.

        A clause that the site added is never rewritten. Only the job's attribute that it compares may change.
        """
        job = self._job
        for name, present in unmet.own_values.items():
            if (
                isinstance(present, str)
                and not (_IDENTITY.fullmatch(name) or self._is_the_sites(name))
                and name != "FileSystemDomain"
            ):
                offered = (evaluate(text, job.ad) for values in unmet.offered.values() for text in values[:3])
                yield from ([Edit(name, value)] for value in offered if isinstance(value, str) and "." not in value)
        for wrong, right in (
            () if origin_of_clause(unmet.clause, job, self._transforms) else corrections(unmet, self._slots)
        ):
            clause = re.sub(rf"(?<!\w){re.escape(wrong)}(?!\w)", right.replace("\\", r"\\"), unmet.clause)
            requirements = job.text("Requirements").replace(unmet.clause, clause)
            yield [Edit("Requirements", Expression(requirements), "\\" not in requirements)]  # condor_qedit mangles it

    def _is_the_sites(self, attribute: str) -> bool:
        origin = origin_of(attribute, self._job, self._transforms)
        return bool(origin and origin.transform and not origin.is_default)
