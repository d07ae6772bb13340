"""Whose jobs a schedd's findings are about. Each cluster is looked up once."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence

from htcondor_medic.attributes import cluster_of, string
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.history_file import recent_jobs
from htcondor_medic.model import Finding, Role
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext

_ATTRIBUTES = ("ClusterId", "ProcId", "Owner")
_HISTORY_BYTES = 4 << 20
_MEMORY = "owners"


def jobs_by_owner(context: PassContext, findings: Sequence[Finding]) -> dict[str, Counter[str]]:
    """By finding's id: how many of its jobs each owner has. It leaves out the jobs whose owner is not found."""
    jobs = (job for finding in findings for job in finding.jobs if context.role is Role.SCHEDD)
    one_of_each = dict(itertools.islice({cluster_of(job): job for job in jobs}.items(), queue.JOBS_PER_CONSTRAINT))
    known = {cluster: owner for cluster, owner in context.memory.take(_MEMORY).items() if cluster in one_of_each}
    if new := [job for cluster, job in one_of_each.items() if cluster not in known]:
        with contextlib.suppress(MedicError, OSError):  # the finding matters more, and the next pass tries again
            known.update(_read_owners(context, new))
    if known:
        context.memory.of(_MEMORY).update(known)
    return {one.id: Counter(filter(None, (known.get(cluster_of(job)) for job in one.jobs))) for one in findings}


def _read_owners(context: PassContext, jobs: Sequence[str]) -> dict[str, str]:
    """By cluster. Empty for one that is neither in the queue nor at the end of the history."""
    ads = list(queue.jobs_by_id(context.daemons, _ATTRIBUTES, jobs).values())
    if len(ads) < len(jobs) and (path := context.config.path("HISTORY")):
        ads += recent_jobs(path, _ATTRIBUTES, _HISTORY_BYTES).ads
    owners = {str(ad.get("ClusterId")): string(ad, "Owner") for ad in ads}
    return {cluster: owners.get(cluster, "") for cluster in map(cluster_of, jobs)}
