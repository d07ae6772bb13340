"""Confirms the failed claims that the logs show, since a user can forge whole lines in the SchedLog and ShadowLog.

A failed claim changes no ad. But the schedd counts its requests, and the job stays idle beside a free slot that it
matches, although no limit or quota keeps it from there.

    QUESTIONS  ->  READINGS  ->  CONFIRMED  ->  FAILED_CLAIMS
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, JobStatus, found_no_room, integer, job_id, job_order, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.condor.classads import is_job
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS, probe_ports
from htcondor_medic.observe.daemon_logs import SHADOW_LOG, log_of
from htcondor_medic.observe.execute_points import EXECUTE_POINTS, slots_on
from htcondor_medic.observe.failing_jobs import FAILING_JOBS
from htcondor_medic.observe.probe import Judgement, Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD

NETWORK = ("NoRoute", "Reset", "Dropped")
"""The causes for which no connection was made."""
_REQUESTS = "DCSocket_SecManStartCommandWaitForSocketCallbackREQUEST_CLAIM"
"""It rises with each request that does not fail at a CCB broker. Only a query for the statistics "DC:2" gets it."""
_MAX_BEHIND = 10_000
_MAX_SLOTS = 1000
_WHAT, _MEMORY = "the failing claims", "failed_claims"


class FailedClaims(NamedTuple):
    """What is known of one host without the logs."""

    waiting: Collection[str] = ()
    """The failing jobs that stay idle beside a free slot there."""
    refused: Collection[str] = ()
    """The failing jobs that START refuses once the claim request names the schedd, or that lose each activation."""
    port: Reachability | None = None
    """None if it was not probed."""
    behind: Mapping[str, Sequence[str]] = {}
    """For a waiting job: the idle jobs just like it, where none of them runs."""

    @property
    def port_fails(self) -> bool:
        return self.port not in (None, Reachability.SILENT)


class _Host(TypedDict):
    waiting: list[str]
    refused: list[str]
    port: str | None


class _Rejection(NamedTuple):
    first_job: tuple[int, int]
    """The negotiator is offered none of the later jobs of its kind."""
    no_match: bool
    """For want of a slot, and not for a limit or a quota."""


class _Memory(TypedDict, total=False):
    requests: int
    counted_at: float
    probed: dict[str, float]
    """When each host's port was last probed."""
    matching: dict[str, list[str]]
    """By host: the failing jobs that matched a free slot there at the last look."""
    hosts: dict[str, _Host]
    """What has been confirmed holds for as long as the failures go on, though the slot may be taken for a while."""


class _Questions(NamedTuple):
    """What must be read about the hosts whose claims the logs show failing."""

    failing: Mapping[str, set[str]]
    """Each host's jobs."""
    ports: Mapping[str, str]
    """The host at each address to probe."""
    unconfirmed: Mapping[str, list[list[Ad]]]
    """For each host that a collector lists: its failing jobs that are not known to wait for it, by kind."""
    requests: int | None
    """The schedd's count of claim requests at the last pass."""


class _Readings(NamedTuple):
    ports: Mapping[str, Reachability] = {}
    """By host."""
    requests: int = 0
    matches: Mapping[tuple[str, str], bool] | None = None
    """As `_match` gives them. None if the schedd has requested no claim since the last pass."""
    rejected: Mapping[str, _Rejection] = {}


def _questions(seen: Observations, memory: _Memory) -> _Questions:
    jobs, points = seen[FAILING_JOBS], seen[EXECUTE_POINTS]
    failing, not_connected = dict[str, set[str]](), dict[str, float]()
    for series in seen[SHADOW_LOG].failures.series.values():
        if series.host and series.daemon == "startd":
            failing.setdefault(series.host, set()).update(series.open_jobs)
            if series.cause in NETWORK:
                not_connected[series.host] = max(series.last or 0, not_connected.get(series.host, 0))
    known = memory.get("hosts", {})
    hosts = memory["hosts"] = {host: known.get(host, _Host(waiting=[], refused=[], port=None)) for host in failing}
    listed = [host for host in failing if host in points]
    # A port that works is probed again only after a connection to it has failed. Those that fail are probed again in
    # turn, since a startd may be restarting.
    for host, failed_at in not_connected.items():
        if hosts[host]["port"] == Reachability.SILENT.value and failed_at > memory.get("probed", {}).get(host, 0):
            hosts[host]["port"] = None
    due = [host for host in listed if hosts[host]["port"] != Reachability.SILENT.value]
    due = [host for host in due if "CCBID" not in points[host].address]
    due.sort(key=lambda host: memory.get("probed", {}).get(host, 0))
    offered = {job: ad for job, ad in jobs.items() if _may_have_been_offered(ad, memory.get("counted_at", seen.now))}
    unconfirmed = {
        host: queue.by_kind(offered[job] for job in failing[host] & offered.keys() if job not in hosts[host]["waiting"])
        for host in listed
    }
    return _Questions(
        failing,
        {points[host].address: host for host in due[:MAX_PEERS]},  # the collector's address, and never a log's
        {host: list(kinds.values())[: queue.MAX_KINDS] for host, kinds in unconfirmed.items() if kinds},
        memory.get("requests"),
    )


def _may_have_been_offered(job: Ad, counted_at: float) -> bool:
    """A job that is newer than the last count of requests may only seem to wait, since no cycle has rejected it yet."""
    return integer(job, "NumShadowStarts") > 0 or integer(job, "EnteredCurrentStatus") <= counted_at


def _read(context: PassContext, seen: Observations) -> _Readings:
    asked, points, daemons = seen[QUESTIONS], seen[EXECUTE_POINTS], context.daemons
    if not asked.failing:
        return _Readings()
    if not points:
        daemons.collector("Schedd", ("Name",), "false")  # raises if that is why no host is known
    ports = {asked.ports[address]: found for address, found in probe_ports(list(asked.ports)).items()}
    query = partial(daemons.client.ads, "Schedd", ("Name", _REQUESTS), at=daemons.own.address, statistics="DC:2")
    requests = integer(next(iter(daemons.call(query)), {}), _REQUESTS)
    has_risen = context.by_hand and requests > 0 if asked.requests is None else requests != asked.requests
    if not (has_risen or any("CCBID" in points[host].address for host in asked.unconfirmed)):
        return _Readings(ports, requests)
    matches, rejected = dict[tuple[str, str], bool](), dict[str, _Rejection]()
    for pool in {points[host].flocked_to for host in asked.unconfirmed}:
        kinds = {host: own for host, own in asked.unconfirmed.items() if points[host].flocked_to == pool}
        with context.checking(f"the slots of the pool {pool}" if pool else "the slots whose claims fail"):
            if not pool:
                rejected = _first_rejected(context, [ad for own in kinds.values() for kind in own for ad in kind])
            first_jobs = {host: [job_id(kind[0]) for kind in own] for host, own in kinds.items()}
            matches |= daemons.call(partial(_match, context, seen[SCHEDD].name, pool, first_jobs))
    return _Readings(ports, requests, matches, rejected)


def _confirm(seen: Observations, memory: _Memory) -> dict[str, _Host]:
    asked, read, hosts = seen[QUESTIONS], seen[READINGS], memory["hosts"]
    if not asked.failing:
        memory.pop("requests", None)
        memory.pop("counted_at", None)
        memory.pop("matching", None)
        memory.pop("probed", None)
        return {}
    probed = {host: at for host, at in memory.get("probed", {}).items() if host in hosts}
    memory["requests"], memory["probed"] = read.requests, {**probed, **dict.fromkeys(asked.ports.values(), seen.now)}
    memory["counted_at"] = seen.now
    for host, reachability in read.ports.items():
        # The first failure goes on naming the cause, unless a later probe connects.
        if not hosts[host]["port"] or reachability in (Reachability.SILENT, Reachability.CUT_SHORT):
            hosts[host]["port"] = reachability.value
    if read.matches is not None:
        before = memory.get("matching", {})
        memory["matching"] = {
            host: _note_matches(seen, host, hosts[host], before.get(host, ())) for host in asked.unconfirmed
        }
    for host, known in hosts.items():
        known["waiting"] = [job for job in known["waiting"] if job in asked.failing[host]]
        known["refused"] = [job for job in known["refused"] if job in asked.failing[host]]
    return hosts


def _note_matches(seen: Observations, host: str, known: _Host, matched_before: Collection[str]) -> list[str]:
    """Notes which of a host's failing jobs wait for it or are refused, and gives those that match a free slot there.

    A job whose claim fails at once is offered again in the same cycle, or to a pool that the schedd flocks to, and then
    finds no match. So does a job that loses a free slot to others, but that slot is not free again at the next look.
    """
    read, matching = seen[READINGS], []
    # The home pool rejects a job before it flocks, so there a rejection says nothing.
    rejected = {} if seen[EXECUTE_POINTS][host].flocked_to else read.rejected
    for kind in seen[QUESTIONS].unconfirmed[host]:
        if (accepted := (read.matches or {}).get((host, job_id(kind[0])))) is None:
            continue
        offered = list(map(job_id, kind))
        matching += offered
        rejection = rejected.get(next(iter(queue.by_kind(kind))))
        if rejection and not (rejection.no_match and not set(matched_before).isdisjoint(offered)):
            offered = [job for job in offered if job_order(job) < rejection.first_job]
        idle = {job_id(ad) for ad in kind if ad.get("JobStatus") == JobStatus.IDLE}
        known["waiting"] += [job for job in offered if job in idle]
        known["refused"] += [] if accepted else sorted(set(offered) - set(known["refused"]))
    return matching


def _read_jobs_behind(context: PassContext, seen: Observations) -> dict[str, FailedClaims]:
    """What has been confirmed of each host, with the jobs that wait behind its failing ones."""
    hosts, jobs = seen[CONFIRMED], seen[FAILING_JOBS]
    behind = _behind(context, [jobs[job] for one in hosts.values() for job in one["waiting"] if job in jobs])
    return {
        host: FailedClaims(
            one["waiting"],
            {*one["refused"], *_losing_activations(seen[SHADOW_LOG], host, jobs)},
            Reachability(one["port"]) if one["port"] else None,
            behind,
        )
        for host, one in hosts.items()
    }


def _match(
    context: PassContext, schedd: str, pool: str | None, jobs: Mapping[str, Sequence[str]]
) -> dict[tuple[str, str], bool]:
    """For each host and job that match on a free slot: whether START still accepts the job in a claim request."""
    client = context.daemons.client
    wanted = is_job(job for ids in jobs.values() for job in ids)
    ads = {job_id(ad): ad for ad in client.job_classads(context.daemons.own, (), wanted)}
    found: dict[tuple[str, str], bool] = {}
    for slot in client.classads("Startd", (), f'{slots_on(list(jobs))} && State == "Unclaimed"', pool)[:_MAX_SLOTS]:
        host = str(slot.get("Machine")).lower()
        for name in jobs.get(host, ()):
            # START may be undefined here, since the negotiator adds attributes of its own.
            if name in ads and _requirements(ads[name], slot) is True and _requirements(slot, ads[name]) is not False:
                request = type(slot)(repr(ads[name]))
                request["ScheddName"] = schedd
                found[host, name] = found.get((host, name), False) or _requirements(slot, request) is not False
    return found


def _requirements(ad: Any, target: Any) -> object:
    return ad.lookup("Requirements").eval(ad, target) if "Requirements" in ad else None


def _first_rejected(context: PassContext, jobs: Sequence[Ad]) -> dict[str, _Rejection]:
    """For each kind, the first job that the negotiator has rejected lately."""
    lately = int(10 * context.config.number("NEGOTIATOR_INTERVAL", 60))  # a cycle can take far longer than that knob
    related = f"{queue.same(jobs, 'ClusterId')} || {queue.same(jobs, 'AutoClusterId')}"
    constraint = f"JobStatus == {JobStatus.IDLE} && time() - LastRejMatchTime <= {lately} && ({related})"
    ads = context.daemons.jobs((*queue.KIND, "LastRejMatchReason"), constraint, _MAX_BEHIND)
    return {
        kind: _Rejection(
            min(job_order(job_id(ad)) for ad in own),
            all(found_no_room(string(ad, "LastRejMatchReason")) for ad in own),
        )
        for kind, own in queue.by_kind(ads).items()
    }


def _losing_activations(history: LogHistory, host: str, jobs: Mapping[str, Ad]) -> list[str]:
    """The jobs whose ads confirm that their activations on this host fail.

    A claim that was granted and then not activated does show in the job's ad.
    """
    by_shadows = (
        one for one in history.failures.series.values() if (one.log, one.daemon) == (log_of("shadow"), "startd")
    )
    return [
        job
        for series in by_shadows
        for job in (series.open_jobs if series.host == host else ())
        if integer(jobs.get(job, {}), "NumShadowStarts") > 1 and host_of(string(jobs[job], "LastRemoteHost")) == host
    ]


def _behind(context: PassContext, waiting: Sequence[Ad]) -> dict[str, list[str]]:
    """Reads the idle jobs behind each waiting one.

    A user's like jobs are offered in order, so those behind one whose claims fail never get a turn of their own.
    """
    first = queue.starved(context.daemons, [ad for ad in waiting if ad.get("JobStatus") == JobStatus.IDLE])
    if not first:
        return {}
    idle = queue.by_kind(queue.idle_jobs(context.daemons, _MAX_BEHIND, queue.same(first, "AutoClusterId")))
    return {job_id(ads[0]): [job_id(ad) for ad in idle.get(kind, ())] for kind, ads in queue.by_kind(first).items()}


QUESTIONS = Judgement(_WHAT, _questions, [SHADOW_LOG, FAILING_JOBS, EXECUTE_POINTS], _MEMORY)
READINGS = Probe(_WHAT, _read, [SCHEDD, EXECUTE_POINTS, QUESTIONS])
CONFIRMED = Judgement(_WHAT, _confirm, [EXECUTE_POINTS, QUESTIONS, READINGS], _MEMORY)
FAILED_CLAIMS = Probe(_WHAT, _read_jobs_behind, [SHADOW_LOG, FAILING_JOBS, CONFIRMED])
