"""The idle jobs of a job's own submitter that the schedd offers first, and that want the same machines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id
from htcondor_medic.conditions.analysis.checks import checks_of, failing
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.conditions.facts import Ahead
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.job_ad import kind_of
from htcondor_medic.condor.classads import is_job, quote

_MAX_JOBS, _MAX_KINDS = 1000, 50
_MAX_PLACED = 5


def few_clusters(jobs: Iterable[Ad]) -> list[list[Ad]]:
    """The jobs by cluster and kind, where the first stands for the others. Empty if those are too many to look into."""
    alike: dict[object, list[Ad]] = {}
    for job in jobs:
        alike.setdefault((integer(job, "ClusterId"), kind_of(job)), []).append(job)
    return list(alike.values()) if len(alike) <= _MAX_PLACED else []


def jobs_ahead(source: Source, job: Ad, whole: Job, slots: Slots) -> Ahead:
    """Counts them. `whole` is the same job, for matching."""
    ahead = _read(source, job)
    kinds = [other.get("AutoClusterId") or job_id(other) for other in ahead]
    own, example = job.get("AutoClusterId"), dict(zip(kinds[::-1], map(job_id, ahead[::-1])))
    matched = {example[kind]: kind for kind, _ in Counter(kinds).most_common(_MAX_KINDS) if kind != own}
    ads = source.client.job_classads(source.schedd, (), is_job(matched), len(matched)) if matched else []

    def takers(one: Job) -> int:
        return slots.now.everything & ~failing(checks_of(one, slots, slots.empty))

    wanted = takers(whole)
    competing = {own, *(matched[job_id(ad)] for ad in ads if takers(Job(repr(ad))) & wanted)}
    priorities = [integer(other, "JobPrio") for other, kind in zip(ahead, kinds) if kind in competing]
    return Ahead(len(priorities), max(priorities, default=0), len(ahead) < _MAX_JOBS and len(example) <= _MAX_KINDS)


def _read(source: Source, job: Ad) -> Sequence[Ad]:
    """Reads the jobs that come first. If they are very many, it reads some, and then those of a higher JobPrio."""
    cluster, proc, priority = (integer(job, name) for name in ("ClusterId", "ProcId", "JobPrio"))
    is_older = f"ClusterId < {cluster} || (ClusterId == {cluster} && ProcId < {proc})"
    same = " && ".join(f"{name} =?= {quote(job.get(name))}" for name in ("User", "AccountingGroup", "JobUniverse"))
    is_before = f"JobPrio > {priority} || (JobPrio == {priority} && ({is_older}))"
    ahead = f"JobStatus == {JobStatus.IDLE.value} && {same} && ({is_before})"
    read = partial(source.client.jobs, source.schedd, ("ClusterId", "ProcId", "AutoClusterId", "JobPrio"))
    if len(jobs := read(ahead, _MAX_JOBS)) < _MAX_JOBS:
        return jobs
    return jobs + read(f"JobPrio > {max(integer(one, 'JobPrio') for one in jobs)} && {ahead}", _MAX_JOBS)
