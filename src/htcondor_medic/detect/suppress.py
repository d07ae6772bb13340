"""One root cause is one finding. This comes after tracking, so a symptom inside its grace hides nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from htcondor_medic.attributes import job_order
from htcondor_medic.detect.fault import Fault
from htcondor_medic.model import Finding


class Suppressed(NamedTuple):
    left: dict[int, Finding]
    """By their place in the input. One that explains others may have taken their jobs."""
    explained_by: dict[str, str]
    """For the id of each finding that was left out: the fault that explains it."""


def suppress(findings: Sequence[Finding], faults: Mapping[str, Fault]) -> Suppressed:
    left, explained_by = dict(enumerate(findings)), {}
    for at, root in enumerate(findings):
        explains = faults[root.fault].explains if root.fault in faults else None
        if not explains or at not in left or root.resolved:
            continue
        others = [other for other in left if left[other].fault != root.fault and explains.applies(root, left[other])]
        explained = [left.pop(other) for other in others]
        explained_by.update({finding.id: root.fault for finding in explained})
        if explains.takes_jobs and explained:
            jobs = {job for finding in (root, *explained) for job in finding.jobs}
            left[at] = replace(root, jobs=tuple(sorted(jobs, key=job_order)))
    return Suppressed(left, explained_by)
