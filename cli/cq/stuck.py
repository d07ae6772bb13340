"""`--stuck`: a constraint for just the marked jobs."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.attributes import integer
from htcondor_medic.conditions.groups import joined
from htcondor_medic.condor.classads import any_of, has_any, is_job, quote
from htcondor_medic.errors import MedicError

from .jobs import Job

_LONG_RUN = 50
_MAX_LENGTH = 120_000
"""Linux takes 128 KiB in one argument."""


def constraint_for(jobs: Sequence[Job], *, by_schedd: bool) -> str:
    schedds: dict[str, list[Job]] = {}
    for job in jobs:
        if job.verdict and not job.is_factory:
            schedds.setdefault(job.schedd, []).append(job)
    constraint = any_of(
        f"substr(GlobalJobId, 0, {len(name) + 1}) == {quote(f'{name}#')} && " * by_schedd + _is_one_of(own)
        for name, own in schedds.items()
    )
    if len(constraint) > _MAX_LENGTH:
        raise MedicError("--stuck finds too many scattered jobs; give an owner, a cluster or a constraint too")
    return constraint


def _is_one_of(jobs: Sequence[Job]) -> str:
    """A constraint for just these jobs.

    Whole clusters and single jobs are looked up in tables. Only long runs of a cluster's jobs get a term each.
    """
    sizes = {job.id[0]: integer(job.ad, "TotalSubmitProcs") for job in jobs}
    clusters, runs, singles = set(), [], list[str]()
    for span in joined(job.group.span for job in jobs):
        (cluster, first), (_, last) = span.first, span.last
        if span.size == sizes[cluster]:
            clusters.add(cluster)
        elif span.size >= _LONG_RUN:
            runs.append(f"ClusterId == {cluster} && ProcId >= {first} && ProcId <= {last}")
        else:
            singles += span.ids()
    return any_of([has_any("ClusterId", clusters), is_job(singles), *runs])
