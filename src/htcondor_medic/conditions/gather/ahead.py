"""The idle jobs of a job's own submitter that the schedd offers first."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions.analysis.checks import checks_of, failing
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.slot_table import SlotSet
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.conditions.facts import Ahead
from htcondor_medic.conditions.gather.jobs import Jobs, kinds_to_match
from htcondor_medic.conditions.gather.queue import offers_per_cycle
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import from_classad, kind_of
from htcondor_medic.conditions.rules import ATTRIBUTES
from htcondor_medic.condor.classads import has_any, is_job, quote

_MAX_JOBS, _MAX_KINDS = 1000, 50
_MAX_PLACED = 5


class Earlier(NamedTuple):
    """The jobs that come before one job. Their kinds are their autoclusters, or their ids where they have none."""

    kinds: Sequence[tuple[object, int]]
    """The kind and the JobPrio of each."""
    examples: Mapping[object, str]
    """A whole ad of each of the commonest other kinds."""
    is_all: bool


def few_clusters(jobs: Iterable[Ad]) -> list[list[Ad]]:
    """The jobs by cluster and kind, where the first stands for the others. Empty if those are too many to look into."""
    alike: dict[object, list[Ad]] = {}
    for job in jobs:
        alike.setdefault((integer(job, "ClusterId"), kind_of(job)), []).append(job)
    return list(alike.values()) if len(alike) <= _MAX_PLACED else []


def read_offered(source: Source, jobs: Sequence[Ad]) -> Jobs:
    """The jobs that may keep these from being offered: their owners' of the kinds that were lately rejected."""
    lately = int(time.time() - 3 * source.config.number("NEGOTIATOR_INTERVAL", 60) - 30)
    users = sorted({string(job, "User") for job in jobs if number(job, "LastRejMatchTime") < lately})
    if not (users and (offers := offers_per_cycle(source, {}))) or source.has_router:
        return Jobs()
    own, most = {integer(job, "AutoClusterId") for job in jobs}, min(offers.jobs, _MAX_JOBS)

    def read(constraint: str, limit: int) -> dict[str, tuple[Group, object]]:
        constraint += f" && JobStatus == {JobStatus.IDLE.value} && member(User, {quote(users)})"
        ads = source.client.job_classads(source.schedd, (), constraint, limit)
        groups = ((Group.of(from_classad(ad, ATTRIBUTES)), ad) for ad in ads)
        return {job_id(one.ad): (one, ad) for one, ad in groups if one.ad.get("AutoClusterId") not in (None, *own)}

    if found := read(f"(LastRejMatchTime ?: 0) > {lately}", 2 * most):
        found |= read(has_any("AutoClusterId", {group.ad["AutoClusterId"] for group, _ in found.values()}), most)
    return Jobs([group for group, _ in found.values()], kinds_to_match(found.values()))


def read_earlier(source: Source, job: Ad) -> Earlier:
    """Reads the jobs that come first. If they are very many, it reads some, and then those of a higher JobPrio."""
    cluster, proc, priority = (integer(job, name) for name in ("ClusterId", "ProcId", "JobPrio"))
    is_older = f"ClusterId < {cluster} || (ClusterId == {cluster} && ProcId < {proc})"
    same = " && ".join(f"{name} =?= {quote(job.get(name))}" for name in ("User", "AccountingGroup", "JobUniverse"))
    is_before = f"JobPrio > {priority} || (JobPrio == {priority} && ({is_older}))"
    ahead = f"JobStatus == {JobStatus.IDLE.value} && {same} && ({is_before})"
    read = partial(source.client.jobs, source.schedd, ("ClusterId", "ProcId", "AutoClusterId", "JobPrio"))
    if len(jobs := read(ahead, _MAX_JOBS)) == _MAX_JOBS:
        jobs += read(f"JobPrio > {max(integer(one, 'JobPrio') for one in jobs)} && {ahead}", _MAX_JOBS)
    kinds = [other.get("AutoClusterId") or job_id(other) for other in jobs]
    first, own = dict(zip(kinds[::-1], map(job_id, jobs[::-1]))), job.get("AutoClusterId")
    wanted = {first[kind]: kind for kind, _ in Counter(kinds).most_common(_MAX_KINDS) if kind != own}
    ads = source.client.job_classads(source.schedd, (), is_job(wanted), len(wanted)) if wanted else []
    return Earlier(
        [(kind, integer(other, "JobPrio")) for kind, other in zip(kinds, jobs)],
        {wanted[job_id(ad)]: repr(ad) for ad in ads},
        len(jobs) < _MAX_JOBS and len(first) <= _MAX_KINDS,
    )


def takers(job: Job, slots: Slots) -> SlotSet:
    """The slots that would take the job if they were empty."""
    return slots.now.everything & ~failing(checks_of(job, slots, slots.empty))


def count_ahead(job: Ad, whole: Job, earlier: Earlier, slots: Slots) -> Ahead:
    """Counts the earlier jobs that want the same machines. `whole` is the same job, for matching."""

    wanted = takers(whole, slots)
    competing = {kind for kind, text in earlier.examples.items() if takers(Job(text), slots) & wanted}
    priorities = [priority for kind, priority in earlier.kinds if kind in competing or kind == job.get("AutoClusterId")]
    return Ahead(len(priorities), max(priorities, default=0), earlier.is_all)
