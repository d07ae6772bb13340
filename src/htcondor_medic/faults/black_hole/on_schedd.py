"""The hosts on which a schedd's jobs fail at once while like jobs run well elsewhere.

The ShadowLog only names the suspects. The decision is made from the jobs' ads, which other users cannot write.
"""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, JobStatus, cluster_of, integer, job_id, number, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.condor.classads import any_of, quote
from htcondor_medic.errors import MedicError
from htcondor_medic.facts import bad_host
from htcondor_medic.facts.bad_host import Comparison, Suspect
from htcondor_medic.logs.attempts import AT_ONCE, Attempts, FailedAttempt, Failure
from htcondor_medic.logs.history_file import RecentJobs, recent_jobs
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.routine import ERROR_HOLDS
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext, ProbeMemory
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.failing_jobs import ERRORS, FAILING_JOBS, RECONNECT_FAILED
from htcondor_medic.observe.probe import Observations, Probe

_JOB = (
    *("ClusterId", "ProcId", "User", "Cmd", "Requirements", "DAGManJobId", "TotalSubmitProcs", "JobStatus"),
    *("RemoteHost", "LastRemoteHost", "JobCurrentStartDate", "EnteredCurrentStatus", "NumShadowStarts"),
    *("ExitCode", "ExitBySignal", "HoldReasonCode", "VacateReasonCode"),
)
_QUEUED = ("ClusterId", "ProcId", "User", "JobStatus", "RemoteHost", "LastRemoteHost", "HoldReasonCode")
_FAILED_START = (*ERRORS.values(), RECONNECT_FAILED, None)
"""Older shadows give no reason for a lost starter."""
_HISTORY_BYTES = 16 << 20
_MAX_HOSTS = 100
"""So many suspects are decided in one pass, those with the most failures first."""
_MAX_FAILED = 200
"""So many of a host's latest failures are looked up."""
_MAX_LIKE_JOBS = 5000
_MAX_SIBLINGS = 10_000


class BadHost(NamedTuple):
    host: str
    failed: Sequence[FailedAttempt]
    lines: Sequence[Line]
    users: Sequence[str] = ()
    """Those whose jobs alone prove it."""
    queued: Mapping[str, Ad] = {}
    """The failed jobs that are still in the queue."""
    siblings: Sequence[str] = ()
    """The idle jobs of those users' failing clusters."""

    @property
    def cause(self) -> Failure:
        """The first failures name it, so that the finding stays the same while more come."""
        return Counter(attempt.how for attempt in self.failed[: bad_host.FEWEST_JOBS]).most_common(1)[0][0]


class _Proof(TypedDict):
    since: float
    failures: int
    """How many the host had when this was last checked."""
    users: list[str]
    clusters: list[str]


class _Memory(TypedDict, total=False):
    hosts: dict[str, _Proof]
    """A proof holds until a job runs well on the host, though the jobs that gave it leave the queue."""


def clear(memory: ProbeMemory, host: str, now: float) -> bool:
    """Forgets a host's failures so far, and says whether they had proven a fault."""
    own: _Memory = memory.of("bad_hosts")
    memory.history.attempts.clear(host, now)
    return bool(own.get("hosts", {}).pop(host, None))


def _observe(context: PassContext, seen: Observations) -> list[BadHost]:
    memory: _Memory = context.memory.of("bad_hosts")
    attempts = seen[SHADOW_LOG].attempts
    if hosts := list(memory.get("hosts", {})):
        with contextlib.suppress(MedicError):  # the findings then stay
            _clear_reopened(context, attempts, hosts)
    suspects = {suspect.host: suspect for suspect in bad_host.suspects(attempts)}
    proofs = memory["hosts"] = {
        host: proof
        for host, proof in memory.get("hosts", {}).items()
        if host in suspects and (attempts.hosts[host].good_start or 0) < proof["since"]
    }
    if undecided := [suspect for suspect in suspects.values() if _needs_deciding(suspect, proofs.get(suspect.host))]:
        undecided.sort(key=lambda suspect: (suspect.host in proofs, not suspect.proven, -len(suspect.failed)))
        with context.checking("the jobs that fail on one host"):
            proofs.update(_decide(context, attempts, undecided[:_MAX_HOSTS]))
    if not proofs:
        return []
    failed = (attempt.job for host in proofs for attempt in suspects[host].failed)
    queued = queue.jobs_by_id(context.daemons, _QUEUED, failed)
    clusters = sorted({int(cluster) for proof in proofs.values() for cluster in proof["clusters"]})
    idle = queue.idle_jobs(context.daemons, _MAX_SIBLINGS, f"member(ClusterId, {quote(clusters)})")
    return [
        BadHost(
            host,
            suspects[host].failed,
            attempts.hosts[host].lines,
            proof["users"],
            {attempt.job: queued[attempt.job] for attempt in suspects[host].failed if attempt.job in queued},
            [
                job_id(ad)
                for ad in idle
                if str(ad["ClusterId"]) in proof["clusters"] and ad.get("User") in proof["users"]
            ],
        )
        for host, proof in proofs.items()
    ]


def _clear_reopened(context: PassContext, attempts: Attempts, hosts: Sequence[str]) -> None:
    """A node says when its own finding has ended, perhaps on another schedd's job or by the admin's word."""
    wanted = ("Machine", "MedicReopenedAt", "MyCurrentTime", "LastHeardFrom")
    constraint = f"MedicReopenedAt > 0 && DynamicSlot =!= true && member(Machine, {quote(hosts)})"
    for slot in context.daemons.collector("Startd", wanted, constraint):
        behind = number(slot, "LastHeardFrom") - number(slot, "MyCurrentTime")
        reopened = number(slot, "MedicReopenedAt") + (behind if abs(behind) > 2 else 0)
        attempts.clear(string(slot, "Machine").lower(), min(reopened, context.now.wall))


def _needs_deciding(suspect: Suspect, proof: _Proof | None) -> bool:
    """The log cannot compare jobs that each have a cluster of their own, as a DAG's nodes do."""
    if proof:
        return len(suspect.failed) != proof["failures"] or (suspect.proven and len(proof["users"]) < 2)
    alone = sum(comparison == (1, 0, 0) for comparison in suspect.comparisons.values())
    return suspect.proven or alone >= bad_host.FEWEST_JOBS


def _decide(context: PassContext, attempts: Attempts, suspects: Sequence[Suspect]) -> dict[str, _Proof]:
    ids = {attempt.job for suspect in suspects for attempt in suspect.failed[-_MAX_FAILED:]}
    jobs, history = queue.jobs_by_id(context.daemons, _JOB, ids), _history(context)
    jobs = {**{job_id(ad): ad for ad in history.ads}, **jobs}
    failed = [jobs[job] for job in ids if job in jobs]
    if not failed:
        return {}
    hosts = quote("@".join(suspect.host for suspect in suspects))
    alike = [queue.same(failed, "ClusterId"), *(f"Cmd =?= {quote(cmd)}" for cmd in _commands_of_single_jobs(failed))]
    started = f"JobCurrentStartDate >= {int(min(suspect.failed[0].time for suspect in suspects)) - 6 * 3600}"
    on_suspect = f'JobStatus == {JobStatus.RUNNING} && stringListsIntersect(toLower(RemoteHost), {hosts}, "@")'
    for constraint in (f"{started} && {any_of(alike)}", on_suspect):
        jobs.update({job_id(ad): ad for ad in context.daemons.jobs(_JOB, constraint, _MAX_LIKE_JOBS)})
    # Failed jobs leave the queue and good ones stay, so the comparison goes back no further than the history does.
    oldest = 0 if history.complete or not history.ads else number(history.ads[0], "EnteredCurrentStatus")
    by_kind: dict[tuple[object, ...], list[Ad]] = {}
    for ad in jobs.values():
        by_kind.setdefault(_kind(ad), []).append(ad)
    judge = _Judge(jobs, by_kind, context.now.wall, oldest, min(context.settings.period, 30), attempts.good_runs)
    return {suspect.host: proof for suspect in suspects if (proof := judge.proof(suspect))}


def _history(context: PassContext) -> RecentJobs:
    if not (path := context.config.path("HISTORY")):
        raise MedicError("HISTORY is not set, so the jobs that have ended cannot be read")
    return recent_jobs(path, _JOB, _HISTORY_BYTES)


def _commands_of_single_jobs(jobs: Iterable[Ad]) -> list[str]:
    return sorted({string(job, "Cmd") for job in jobs if integer(job, "TotalSubmitProcs") == 1})[: queue.MAX_KINDS]


def _kind(job: Ad) -> tuple[object, ...]:
    """Like jobs are those of one cluster. Single jobs are alike if they run one program and ask for the same."""
    if integer(job, "TotalSubmitProcs") != 1:
        return string(job, "User"), integer(job, "ClusterId")
    requirements = re.sub(r"\s", "", string(job, "Requirements"))
    return string(job, "User"), string(job, "Cmd"), requirements, integer(job, "DAGManJobId")


def _host(job: Ad) -> str:
    return host_of(string(job, "RemoteHost") or string(job, "LastRemoteHost"))


class _Judge(NamedTuple):
    jobs: Mapping[str, Ad]
    by_kind: Mapping[tuple[object, ...], Sequence[Ad]]
    now: float
    oldest: float
    good_after: float
    good_runs: float

    def proof(self, suspect: Suspect) -> _Proof | None:
        failed = [attempt for attempt in suspect.failed if self._did_fail(attempt.job, suspect.host)]
        if len(failed) < bad_host.FEWEST_HOST_FAILURES:
            return None
        good_after = max(self.good_after, 2 * max(attempt.ended - attempt.time for attempt in failed) + 2)
        running_here = (job for job in self.jobs.values() if _host(job) == suspect.host and "RemoteHost" in job)
        others_run_well = suspect.others_run_well or any(self._went_well(job, good_after) for job in running_here)
        since = max(self.oldest, bad_host.compared_from([attempt.time for attempt in failed], others_run_well))
        kinds = {job: _kind(self.jobs[job]) for job in {attempt.job for attempt in failed}}
        compared = {
            kind: self._compare(kind, count, suspect.host, since, good_after)
            for kind, count in Counter(kinds.values()).items()
        }
        ran_well = {kind for kind in compared if self._compare(kind, 0, suspect.host, 0, good_after).well_elsewhere}

        def proves(user: object) -> bool:
            own = [attempt for attempt in failed if user in (None, kinds[attempt.job][0])]
            clusters = {cluster_of(attempt.job) for attempt in own if kinds[attempt.job] in ran_well}
            if suspect.proven and bad_host.host_failures(own, clusters.__contains__):
                return True
            comparisons = [comparison for kind, comparison in compared.items() if user in (None, kind[0])]
            return bad_host.rules_out_chance(comparisons, self.good_runs)

        if not proves(None):
            return None
        users = sorted(str(user) for user in {kind[0] for kind in compared} if proves(user))
        return _Proof(
            since=suspect.failed[0].time,
            failures=len(suspect.failed),
            users=users,
            clusters=sorted({cluster_of(job) for job, kind in kinds.items() if kind in ran_well and kind[0] in users}),
        )

    def _did_fail(self, name: str, host: str) -> bool:
        """An ad shows only the last run, so of a job that has started again it shows only that it has."""
        job = self.jobs.get(name, {})
        return integer(job, "NumShadowStarts") > 1 or (_host(job) == host and self._failed_at_once(job))

    def _compare(self, kind: tuple[object, ...], here: int, host: str, since: float, good_after: float) -> Comparison:
        others = [job for job in self.by_kind[kind] if _host(job) not in ("", host)]
        others = [job for job in others if number(job, "JobCurrentStartDate") >= since]
        well = sum(self._went_well(job, good_after) for job in others)
        return Comparison(here, sum(map(self._failed_at_once, others)), well)

    def _went_well(self, job: Ad, good_after: float) -> bool:
        if job.get("JobStatus") == JobStatus.RUNNING:
            return self.now - number(job, "JobCurrentStartDate") > good_after
        return job.get("JobStatus") == JobStatus.COMPLETED and not self._failed_at_once(job)

    @staticmethod
    def _failed_at_once(job: Ad) -> bool:
        lasted = number(job, "EnteredCurrentStatus") - number(job, "JobCurrentStartDate")
        if job.get("JobStatus") == JobStatus.RUNNING or lasted > 2 * AT_ONCE:  # the schedd takes a while to hold a job
            return False
        by_exit = integer(job, "ExitCode") != 0 or job.get("ExitBySignal") is True
        by_error = job.get("JobStatus") == JobStatus.IDLE and job.get("VacateReasonCode") in _FAILED_START
        return by_exit or by_error or integer(job, "HoldReasonCode") in ERROR_HOLDS


BAD_HOSTS = Probe("the hosts on which jobs fail", _observe, needs=[SHADOW_LOG, FAILING_JOBS])
