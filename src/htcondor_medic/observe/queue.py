"""Queries of the job queue that several probes and remedies share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from htcondor_medic.attributes import Ad, JobStatus, job_id, job_order, number
from htcondor_medic.condor.classads import is_job, quote
from htcondor_medic.observe.daemon_calls import DaemonCalls

KIND = ("ClusterId", "ProcId", "AutoClusterId", "User")
JOBS_PER_CONSTRAINT = 5000
MAX_KINDS = 50
"""How many kinds of job one pass follows, or matches against slots."""
_MAX_RUNNING = 1000


def jobs_by_id(daemons: DaemonCalls, attributes: Sequence[str], jobs: Iterable[str]) -> dict[str, Ad]:
    ids = sorted(set(jobs), key=job_order)
    batches = (ids[at : at + JOBS_PER_CONSTRAINT] for at in range(0, len(ids), JOBS_PER_CONSTRAINT))
    return {job_id(ad): ad for batch in batches for ad in daemons.jobs(attributes, is_job(batch))}


def idle_jobs(daemons: DaemonCalls, limit: int, constraint: str = "true") -> list[Ad]:
    return daemons.jobs(KIND, f"JobStatus == {JobStatus.IDLE} && {constraint}", limit)


def by_kind(jobs: Iterable[Ad]) -> dict[str, list[Ad]]:
    """One user's jobs of one autocluster match the same slots, so one stands for them all."""
    kinds: dict[str, list[Ad]] = {}
    for ad in jobs:
        kinds.setdefault(f"{ad.get('AutoClusterId', job_id(ad))} {ad.get('User')}", []).append(ad)
    return kinds


def starved(daemons: DaemonCalls, jobs: Sequence[Ad]) -> list[Ad]:
    """Those of these jobs that have no running job of their kind or in their cluster."""
    kinds = list(by_kind(ad for ad in jobs if "AutoClusterId" in ad).values())[:MAX_KINDS]
    if not kinds:
        return []
    jobs = [ad for kind in kinds for ad in kind]
    related = f"JobStatus == {JobStatus.RUNNING} && ({same(jobs, 'ClusterId')} || {same(jobs, 'AutoClusterId')})"
    running = daemons.jobs(KIND, related, _MAX_RUNNING)
    if len(running) == _MAX_RUNNING:
        return []
    clusters, busy = {ad["ClusterId"] for ad in running}, by_kind(running)
    return [
        ad for kind, ads in by_kind(jobs).items() if kind not in busy for ad in ads if ad["ClusterId"] not in clusters
    ]


def same(jobs: Iterable[Ad], name: str) -> str:
    """A constraint for the jobs that share this number with one of these."""
    return f"member({name}, {quote(sorted({number(ad, name) for ad in jobs}))})"
