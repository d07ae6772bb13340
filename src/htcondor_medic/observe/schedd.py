"""A schedd's own ad, and the jobs that its logs complain of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from htcondor_medic.attributes import Ad, job_id, job_order, number
from htcondor_medic.condor.classads import is_job, quote
from htcondor_medic.diagnose.scene import IDLE, Reach
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.history import Ledger
from htcondor_medic.observe.context import Look

_OWN = ("Name", "NumPendingClaims", "TotalRunningJobs", "ShadowsRunning")
_KIND = ("ClusterId", "ProcId", "AutoClusterId", "User")
_JOB = (*_KIND, "JobStatus", "NumVacates", "NumVacatesByReason", "VacateReason", "VacateReasonCode")
JOBS_PER_CONSTRAINT = 5000
MAX_KINDS = 50
"""How many kinds of job one pass follows, or matches against slots."""
_MAX_BEHIND = 10_000
_MAX_RUNNING = 1000


def own_ad(look: Look) -> Ad | None:
    """None if the schedd accepts the connection and does not answer."""
    address = look.daemon.address
    answer = look.ask({address: lambda client: client.ads("Schedd", _OWN, at=address)}, look.own_patience)[address]
    if answer is Reach.SILENT:
        return None
    if isinstance(answer, Reach):
        raise MedicError("it is not running: nothing answers at its address")
    if isinstance(answer, MedicError) or not answer:
        raise answer or MedicError("it did not give its own ad")
    own: Ad = answer[0]
    return own


def queue(look: Look, ledger: Ledger) -> dict[str, Ad]:
    """The idle and running jobs among those that the ledger has open failures of."""
    jobs = sorted({job for streak in ledger.streaks.values() for job in streak.open_jobs}, key=job_order)
    found: list[Ad] = []
    for at in range(0, len(jobs), JOBS_PER_CONSTRAINT):
        found += query(look, _JOB, f"{is_job(jobs[at : at + JOBS_PER_CONSTRAINT])} && JobStatus <= 2")
    return {job_id(ad): ad for ad in found}


def behind(look: Look, ledger: Ledger, jobs: Mapping[str, Ad]) -> dict[str, list[str]]:
    """A user's like jobs are offered in order, so those behind one whose claims fail never get a turn of their own."""
    failing = {
        job: jobs[job]
        for streak in ledger.of("ClaimFailure")
        for job, failures in streak.open_jobs.items()
        if failures.times >= 2 and jobs.get(job, {}).get("JobStatus") == IDLE
    }
    heads = starved(look, list(failing.values()))
    if not heads:
        return {}
    waiting = by_kind(idle(look, _MAX_BEHIND, f"member(AutoClusterId, {_values(heads, 'AutoClusterId')})"))
    return {job_id(ads[0]): [job_id(ad) for ad in waiting.get(kind, ())] for kind, ads in by_kind(heads).items()}


def starved(look: Look, jobs: Sequence[Ad]) -> list[Ad]:
    """Those of these jobs that have no running job of their kind or in their cluster."""
    kinds = list(by_kind(ad for ad in jobs if "AutoClusterId" in ad).values())[:MAX_KINDS]
    if not kinds:
        return []
    jobs = [ad for kind in kinds for ad in kind]
    related = " || ".join(f"member({name}, {_values(jobs, name)})" for name in ("ClusterId", "AutoClusterId"))
    running = query(look, _KIND, f"JobStatus == 2 && ({related})", _MAX_RUNNING)
    if len(running) == _MAX_RUNNING:
        return []
    clusters, busy = {ad["ClusterId"] for ad in running}, by_kind(running)
    return [
        ad for kind, ads in by_kind(jobs).items() if kind not in busy for ad in ads if ad["ClusterId"] not in clusters
    ]


def idle(look: Look, limit: int, constraint: str = "true") -> list[Ad]:
    return query(look, _KIND, f"JobStatus == 1 && {constraint}", limit)


def by_kind(jobs: Iterable[Ad]) -> dict[str, list[Ad]]:
    """One user's jobs of one autocluster match the same slots, so one stands for them all."""
    kinds: dict[str, list[Ad]] = {}
    for ad in jobs:
        kinds.setdefault(f"{ad.get('AutoClusterId', job_id(ad))} {ad.get('User')}", []).append(ad)
    return kinds


def query(look: Look, attributes: tuple[str, ...], constraint: str, limit: int = -1) -> list[Ad]:
    return look.own(lambda client: client.jobs(look.daemon, attributes, constraint, limit))


def _values(jobs: Iterable[Ad], name: str) -> str:
    return quote(sorted({number(ad, name) for ad in jobs}))
