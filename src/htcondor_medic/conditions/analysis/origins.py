"""Which of a job's values came from a transform of the site, or from a retry, and not from its submit file."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping

from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.results import Origin
from htcondor_medic.condor.clauses import evaluate, is_true, names_in, parse, reads

Transforms = Mapping[str, str]
"""The text of each of the schedd's JOB_TRANSFORMs, by its name."""

_STATEMENT = re.compile(r"(?im)^\s*(SET|EVALSET|DEFAULT)\s+(\w+)\s+(.+)$|\b(?:eval_)?set_(\w+)\s*=\s*([^;\]]+)")
_CONDITION = re.compile(r"(?im)^\s*REQUIREMENTS\s+(?!=)(.+)$|\bRequirements\s*=\s*([^;\]]+)")
_OF_EARLIER_RUNS = re.compile(r"(?i)\w+Usage|Num\w+|Last\w+|ResidentSetSize|\w+Provisioned")


def origin_of(attribute: str, job: Job, transforms: Transforms) -> Origin | None:
    """The retry or the transform that gave an attribute its value, if one did.

    A transform counts only if it applies to the job, and gives the value that the job has.
    """
    if _was_raised_for_a_retry(attribute, job):
        return Origin(attribute)
    value = job.value(attribute)
    for name, verb, expression in _statements(attribute, job, transforms):
        with contextlib.suppress(Exception):  # it has macros, which only the schedd can expand
            inputs = [one for scope, one in names_in(expression) if scope != "function" and job.has(one)]
            is_same = str(parse(expression)) == job.text(attribute)
            if is_same or (
                verb != "DEFAULT"
                and attribute not in inputs
                and value is not None
                and evaluate(expression, job.ad) == value
            ):
                return Origin(attribute, name, inputs, verb == "DEFAULT", expression)
    return None


def origin_of_clause(clause: str, job: Job, transforms: Transforms) -> Origin | None:
    """The transform that added this clause to the job's requirements."""
    statements = _statements("Requirements", job, transforms)
    return next((Origin("Requirements", name) for name, _, text in statements if _bare(clause) in _bare(text)), None)


def _was_raised_for_a_retry(attribute: str, job: Job) -> bool:
    if not (attribute.startswith("Request") and job.number("NumShadowStarts")):
        return False
    if job.has(f"TransformBody_{attribute}") or job.has(f"Retry{attribute}"):
        return 0 < (job.number(attribute.removeprefix("Request") + "Provisioned") or 0) < (job.number(attribute) or 0)
    return any(map(_OF_EARLIER_RUNS.fullmatch, reads(job.text(attribute), job.ad).own))


def _statements(attribute: str, job: Job, transforms: Transforms) -> Iterator[tuple[str, str, str]]:
    """The name, the verb and the expression of each statement that sets the attribute, the last transform first."""
    for name, body in reversed(list(transforms.items())):
        body = re.sub(r"\\\n\s*", " ", body)
        for found in _STATEMENT.finditer(body):
            if (found[2] or found[4]).lower() == attribute.lower() and _applies(body, job):
                yield name, (found[1] or "SET").upper(), (found[3] or found[5]).strip()


def _applies(body: str, job: Job) -> bool:
    condition = _CONDITION.search(body)
    with contextlib.suppress(Exception):  # it has macros
        return not condition or is_true(condition[1] or condition[2], job.ad, None)
    return False


def _bare(text: str) -> str:
    return re.sub(r"[\s()]", "", text.lower().replace("=?=", "is").replace("=!=", "isnt"))
