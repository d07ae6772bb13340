"""The hosts on which a schedd's jobs fail at once while like jobs run well elsewhere.

The ShadowLog only names the suspects. The decision is made from the jobs' ads, which other users cannot write.

    REOPENED  ->  SUSPECTS  ->  LIKE_JOBS  ->  PROOFS  ->  BAD_HOSTS
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, JobStatus, host_in, integer, job_id, number, string
from htcondor_medic.condor.classads import any_of, has_any, quote
from htcondor_medic.errors import MedicError
from htcondor_medic.facts import bad_host
from htcondor_medic.facts.bad_host import Comparison, Program, Standing, standing
from htcondor_medic.faults.black_hole.sites import PILOTS
from htcondor_medic.faults.shadow_exception import EVICTIONS
from htcondor_medic.logs.attempts import FailedAttempt, Failure
from htcondor_medic.logs.history_file import recent_jobs
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.suspects import Suspect, host_failures, suspects
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext, ProbeMemory
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.probe import Judgement, Observations, Probe

_JOB = (*bad_host.ATTRIBUTES, "NumShadowStarts")
_HISTORY_BYTES = 16 << 20
_MAX_HOSTS = 100
"""So many suspects are decided in one pass, those with the most failures first."""
_MAX_FAILED = 200
"""So many of a host's latest failures are looked up."""
_MAX_LIKE_JOBS = 5000
_MAX_SIBLINGS = 10_000
_WHAT, _MEMORY = "the hosts on which jobs fail", "bad_hosts"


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
    nodes: Sequence[str] = ()
    """If it is a site: the hosts that have failed there, the latest first."""

    @property
    def cause(self) -> Failure:
        """How the first jobs failed, so that the finding stays the same while more do."""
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


class _Suspects(NamedTuple):
    by_host: Mapping[str, Suspect]
    undecided: Sequence[Suspect]


class _LikeJobs(NamedTuple):
    by_id: Mapping[str, Ad] = {}
    oldest: float = 0
    """Failed jobs leave the queue and good ones stay, so a comparison goes back no further than the history does."""


def clear(memory: ProbeMemory, host: str, now: float) -> bool:
    """Forgets a host's failures so far, and says whether they had proven a fault."""
    own: _Memory = memory.of(_MEMORY)
    memory.history.attempts.clear(host, now)
    return bool(own.get("hosts", {}).pop(host, None))


def _proven_before(_: Observations, memory: _Memory) -> list[str]:
    return list(memory.get("hosts", {}))


def _read_reopened(context: PassContext, seen: Observations) -> dict[str, float]:
    """When each host's own finding ended, by this host's clock. With no answer from the collector, none has."""
    wanted = ("Machine", "MedicReopenedAt", "MyCurrentTime", "LastHeardFrom")
    constraint = f"MedicReopenedAt > 0 && DynamicSlot =!= true && member(Machine, {quote(seen[PROVEN_BEFORE])})"
    reopened = {}
    with contextlib.suppress(MedicError):
        for slot in context.daemons.collector("Startd", wanted, constraint) if seen[PROVEN_BEFORE] else ():
            behind = number(slot, "LastHeardFrom") - number(slot, "MyCurrentTime")
            reopened[host_in(slot)] = min(seen.now, number(slot, "MedicReopenedAt") + behind * (abs(behind) > 2))
    return reopened


def _suspects(seen: Observations, memory: _Memory) -> _Suspects:
    """Drops the proofs that no longer hold, and chooses the hosts whose jobs' ads are needed."""
    attempts = seen[SHADOW_LOG].attempts
    for host, time in seen[REOPENED].items():
        attempts.clear(host, time)
    pilots = seen[PILOTS]
    by_host = {**{one.host: one for one in suspects(attempts) if one.host not in pilots.gone}, **pilots.suspects}
    proofs = memory["hosts"] = {
        host: proof
        for host, proof in memory.get("hosts", {}).items()
        if host in by_host and by_host[host].good_start < proof["since"]
    }
    by_host = {host: suspect for host, suspect in by_host.items() if host in proofs or host not in pilots.unsure}
    undecided = [suspect for suspect in by_host.values() if _needs_deciding(suspect, proofs.get(suspect.host))]
    undecided.sort(key=lambda one: (one.host in proofs, one.standing is not Standing.BAD, -len(one.failed)))
    return _Suspects(by_host, undecided[:_MAX_HOSTS])


def _needs_deciding(suspect: Suspect, proof: _Proof | None) -> bool:
    """Whether the ads may prove more than is known. The log does not say which clusters are alike."""
    is_bad = suspect.standing is Standing.BAD
    if proof:
        return len(suspect.failed) != proof["failures"] or (is_bad and len(proof["users"]) < 2 and not suspect.nodes)
    return is_bad or suspect.trials >= bad_host.FEWEST_JOBS


def _read_like_jobs(context: PassContext, seen: Observations) -> _LikeJobs:
    """The suspects' failed jobs, the jobs like them, and those that run on the suspects."""
    if undecided := seen[SUSPECTS].undecided:
        with context.checking("the jobs that fail on one host"):
            return _like_jobs(context, undecided)
    return _LikeJobs()


def _like_jobs(context: PassContext, undecided: Sequence[Suspect]) -> _LikeJobs:
    if not (path := context.config.path("HISTORY")):
        raise MedicError("HISTORY is not set, so the jobs that have ended cannot be read")
    ids = {attempt.job for suspect in undecided for attempt in suspect.failed[-_MAX_FAILED:]}
    queued, history = queue.jobs_by_id(context.daemons, _JOB, ids), recent_jobs(path, _JOB, _HISTORY_BYTES)
    jobs = {**{job_id(ad): ad for ad in history.ads}, **queued}
    if not (failed := [jobs[job] for job in ids if job in jobs]):
        return _LikeJobs()
    programs = sorted({string(job, "Cmd") for job in failed})[: queue.MAX_KINDS]
    alike = any_of([queue.same(failed, "ClusterId"), *(f"Cmd =?= {quote(program)}" for program in programs)])
    started = f"JobCurrentStartDate >= {int(min(suspect.failed[0].time for suspect in undecided)) - 6 * 3600}"
    hosts = quote(
        "@".join(host for suspect in undecided for host in suspect.failing_nodes[:_MAX_HOSTS] or suspect.hosts)
    )
    on_suspect = f'JobStatus == {JobStatus.RUNNING} && stringListsIntersect(toLower(RemoteHost), {hosts}, "@")'
    for constraint in (f"{started} && {alike}", on_suspect):
        jobs.update({job_id(ad): ad for ad in context.daemons.jobs(_JOB, constraint, _MAX_LIKE_JOBS)})
    return _LikeJobs(jobs, 0 if history.complete or not history.ads else number(history.ads[0], "EnteredCurrentStatus"))


def _proofs(seen: Observations, memory: _Memory) -> Mapping[str, _Proof]:
    """Adds the suspects that the jobs' ads prove bad. The jobs of one cluster are always alike."""
    one_of_each = {integer(job, "ClusterId"): job for job in seen[LIKE_JOBS].by_id.values()}
    programs = {cluster: bad_host.program_of(job) for cluster, job in one_of_each.items()}
    by_program: dict[Program, list[Ad]] = {}
    for job in seen[LIKE_JOBS].by_id.values():
        by_program.setdefault(programs[integer(job, "ClusterId")], []).append(job)
    proofs = memory.setdefault("hosts", {})
    for suspect in seen[SUSPECTS].undecided:
        if proof := _proof(seen, suspect, programs, by_program):
            proofs[suspect.host] = proof
    return proofs


def _proof(
    seen: Observations, suspect: Suspect, programs: Mapping[int, Program], by_program: Mapping[Program, Sequence[Ad]]
) -> _Proof | None:
    jobs, hosts = seen[LIKE_JOBS].by_id, suspect.hosts
    failed = [attempt for attempt in suspect.failed if _did_fail(jobs.get(attempt.job, {}), hosts)]
    if len(failed) < bad_host.FEWEST_HOST_FAILURES:
        return None
    good_before = seen.now - max(min(seen.period, 30), 2 * max(one.ended - one.time for one in failed) + 2)
    running_here = (job for job in jobs.values() if bad_host.host_of_run(job) in hosts and "RemoteHost" in job)
    others_run_well = suspect.others_run_well or any(bad_host.ran_well(job, good_before) for job in running_here)
    since = max(seen[LIKE_JOBS].oldest, bad_host.compared_from([one.time for one in failed], others_run_well))
    failed_here: dict[Program, list[Ad]] = {}
    for name in {attempt.job for attempt in failed}:
        failed_here.setdefault(programs[integer(jobs[name], "ClusterId")], []).append(jobs[name])
    comparisons: dict[str, list[Comparison]] = {}
    clusters: dict[str, str] = {}  # the user of each whose program has run well elsewhere
    for program, own in failed_here.items():
        elsewhere = [job for job in by_program[program] if (host := bad_host.host_of_run(job)) and host not in hosts]
        meanwhile = [job for job in elsewhere if number(job, "JobCurrentStartDate") >= since]
        comparisons.setdefault(program[0], []).extend(bad_host.compare(own, meanwhile, good_before))
        if any(bad_host.ran_well(job, good_before) for job in elsewhere):
            clusters.update({str(integer(job, "ClusterId")): program[0] for job in own})

    def prove(users: Collection[str]) -> bool:
        needs_no_odds = suspect.standing is Standing.BAD and not suspect.nodes
        if needs_no_odds and host_failures(failed, lambda cluster: clusters.get(cluster) in users):
            return True
        own = [comparison for user in users for comparison in comparisons[user]]
        return standing(own, seen[SHADOW_LOG].attempts.good_runs) is Standing.BAD

    if not prove(comparisons.keys()):
        return None
    users = sorted(user for user in comparisons if prove([user]) and not suspect.nodes)  # a site heals nothing
    theirs = sorted(cluster for cluster, user in clusters.items() if user in users)
    return _Proof(since=suspect.failed[0].time, failures=len(suspect.failed), users=users, clusters=theirs)


def _did_fail(job: Ad, hosts: Collection[str]) -> bool:
    """Whether the ad agrees with the log. It shows only the last run, so of a restarted job only that it restarted."""
    return integer(job, "NumShadowStarts") > 1 or (bad_host.host_of_run(job) in hosts and bad_host.failed_at_once(job))


def _read_their_jobs(context: PassContext, seen: Observations) -> list[BadHost]:
    """Each proven host, with its failed jobs that are in the queue, and their idle siblings."""
    proofs, by_host = seen[PROOFS], seen[SUSPECTS].by_host
    if not proofs:
        return []
    queued = queue.jobs_by_id(context.daemons, _JOB, (one.job for host in proofs for one in by_host[host].failed))
    clusters = {int(cluster) for proof in proofs.values() for cluster in proof["clusters"]}
    idle = queue.idle_jobs(context.daemons, _MAX_SIBLINGS, has_any("ClusterId", clusters))
    return [
        BadHost(
            host,
            by_host[host].failed,
            seen[SHADOW_LOG].attempts.hosts[[*by_host[host].failing_nodes, host][0]].lines,
            proof["users"],
            {attempt.job: queued[attempt.job] for attempt in by_host[host].failed if attempt.job in queued},
            [
                job_id(ad)
                for ad in idle
                if str(ad["ClusterId"]) in proof["clusters"] and ad.get("User") in proof["users"]
            ],
            by_host[host].failing_nodes,
        )
        for host, proof in proofs.items()
    ]


PROVEN_BEFORE = Judgement(_WHAT, _proven_before, [], _MEMORY)
REOPENED = Probe(_WHAT, _read_reopened, [PROVEN_BEFORE])
SUSPECTS = Judgement(_WHAT, _suspects, [SHADOW_LOG, EVICTIONS, REOPENED, PILOTS], _MEMORY)
LIKE_JOBS = Probe(_WHAT, _read_like_jobs, [SUSPECTS])
PROOFS = Judgement(_WHAT, _proofs, [SHADOW_LOG, SUSPECTS, LIKE_JOBS], _MEMORY)
BAD_HOSTS = Probe(_WHAT, _read_their_jobs, [SHADOW_LOG, SUSPECTS, PROOFS])
