"""ClaimFailure. A failed claim changes nothing in the job's ad, so it is read from the logs of both sides."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TypedDict

from htcondor_medic.attributes import JobStatus
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.detect.fault import Cause, Explains, Fault, Remedy, Unit
from htcondor_medic.detect.host_failures import HostFailures, live_failures, own_address, saved_failures
from htcondor_medic.facts.bad_host import AT_ONCE
from htcondor_medic.faults.black_hole.on_schedd import PROVEN_BEFORE
from htcondor_medic.faults.claim_failure.departed import DEPARTED
from htcondor_medic.faults.claim_failure.proof import FAILED_CLAIMS, NETWORK, FailedClaims
from htcondor_medic.faults.claim_failure.sites import NEIGHBOURS, by_site
from htcondor_medic.logs import routine
from htcondor_medic.logs.attempts import HostRecord
from htcondor_medic.logs.failures import host_of_subject, subject_of_series
from htcondor_medic.logs.history import PEER, LogHistory, parse_address
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_SCHEDD, BY_SHADOW, BY_STARTD
from htcondor_medic.logs.notes import Topic
from htcondor_medic.model import Blame, Finding, Healable, Role, Symptom
from htcondor_medic.observe.daemon_logs import SCHEDD_LOG, STARTD_LOG
from htcondor_medic.observe.execute_points import EXECUTE_POINTS, ExecutePoint
from htcondor_medic.observe.failing_jobs import FAILING_JOBS
from htcondor_medic.observe.pending_claims import PENDING_CLAIMS, PendingClaim
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD

_ADDRESS_KNOBS = "NETWORK_INTERFACE or TCP_FORWARDING_HOST there, or set CCB_ADDRESS if it is behind NAT"


def _explains(claims: Finding, other: Finding) -> bool:
    is_of_contact = (other.fault, other.cause) in (("LostStarter", "CutOff"), ("Misconfigured", "UnusableAddress"))
    return is_of_contact and other.hosts == [claims.host]


FAULT = Fault(
    name="ClaimFailure",
    means="Jobs match a slot, but requesting or activating the claim keeps failing, so they never start.",
    quiet_for="one refusal in a race; a job that matches nothing; a pilot that has gone",
    blames=Blame.HOST_OR_SCHEDD,
    explains=Explains(_explains),
    ends_on_success=True,
    may_lack=["address"],
    remedies={Role.SCHEDD: Remedy("steer", "steers the jobs that cannot start on that host to others", Unit.JOB)},
    details="It takes two failures with no success between them, or three refusals of one job. The schedd's hook also"
    " needs evidence from outside the logs: the host's port fails its own probe, or the schedd's count of claim"
    " requests rises while the job stays idle beside a free slot that it matches. The finding is published on those"
    " jobs, on the user's like jobs that wait behind them (up to 10,000), on the schedd, and on the slots if the"
    " startd sees it too.\n\nNothing records which job a pending request is for, so a hung startd's jobs are named"
    " only when one kind of job matches it. A schedd older than 24.11.2 with over 2,000 running jobs is not asked for"
    " its pending requests, since it cannot filter them; a hung startd then shows when `REQUEST_CLAIM_TIMEOUT` ends."
    "\n\nIt ends when a claim on that host succeeds, or when a port that failed takes connections again. If nothing is"
    " tried, it ends as not retested: with `condor_medic reopen`, when the host leaves the collector, or after"
    " 24 hours. No host counts as gone until the collector has run for twice `UPDATE_INTERVAL`.",
    causes={
        "Denied": Cause(
            "Jobs match slots on {host}, but its startd denies the schedd permission to claim them.",
            "The StartLog on {host} gives the reason after PERMISSION DENIED; add the schedd's identity to"
            " ALLOW_DAEMON there, or give the schedd a token that the startd accepts.",
        ),
        "WrongAddress": Cause(
            "Jobs match slots on {host}, but its startd advertises {address}, which the schedd cannot reach, while"
            " the host's name resolves to {real_address}.",
            f"Make {{host}} advertise an address that the schedd can reach: fix {_ADDRESS_KNOBS}. If {{address}} is"
            " the right one, have the firewall let {own_ip} reach it.",
        ),
        "NoRoute": Cause(
            "Jobs match slots on {host}, but there is no route from {own_ip} to {address}, which it advertises.",
            f"See whether {{host}} is up. If it is, it advertises the wrong address: fix {_ADDRESS_KNOBS}.",
        ),
        "Reset": Cause(
            "Jobs match slots on {host}, but each connection from the schedd to {address} is refused.",
            "If the startd listens there, have the firewall let {own_ip} reach {address}. If it does not, start"
            f" it, or fix {_ADDRESS_KNOBS}.",
        ),
        "Dropped": Cause(
            "Jobs match slots on {host}, but each connection from the schedd to {address} times out.",
            "If {host} is up, have the firewall let {own_ip} reach {address}. If that is not the host's address,"
            f" fix {_ADDRESS_KNOBS}.",
        ),
        "BrokerFailed": Cause(
            "Jobs match slots on {host}, which is behind CCB, but it does not connect back to the schedd.",
            "Check that {host} is registered with its CCB_ADDRESS and may connect out to {own_address}.",
        ),
        "CutShort": Cause(
            "Jobs match slots on {host}, but only a part of each claim request gets from the schedd to the startd.",
            "Look for a firewall, a NAT or an MTU mismatch on the way to {host} that drops large packets. If the"
            " MasterLog there shows the startd restarting, it dies on the request. If the StartLog says PERMISSION"
            " DENIED, it denies the schedd.",
        ),
        "ConnectionClosed": Cause(
            "Jobs match slots on {host}, but each claim request ends with a closed connection and no answer. Either"
            " the startd denies the schedd, or a firewall or a NAT drops a part of the request; in the SchedLog both"
            " look the same.",
            "Read the StartLog on {host} at those times. If it says PERMISSION DENIED, add the schedd to ALLOW_DAEMON"
            " there (ALLOW_WRITE on old versions). If it cannot read the request, or has nothing, look for a firewall,"
            " a NAT or an MTU mismatch on the way.",
        ),
        "ProtocolMismatch": Cause(
            "The startd on {host} receives each claim request, but cannot read the end of it.",
            "Compare the HTCondor versions of the schedd and of {host}, and upgrade the older. If they are the same,"
            " look for a firewall between them.",
        ),
        "StartdHung": Cause(
            "Jobs match slots on {host}, but its startd accepts the connection at {address} and never answers.",
            "See whether condor_startd on {host} is stopped or waiting for a disk, and restart it if so. If it"
            " answers condor_status -direct there, its answers are lost on the way to the schedd.",
        ),
        "NoAnswer": Cause(
            "Jobs match slots on {host}, whose startd keeps updating the collector but does not answer the schedd.",
            "Either packets from {host} to {own_address} are lost, or the startd is overloaded. If its StartLog has"
            " long gaps, it is overloaded; if not, check the firewall and the MTU.",
        ),
        "ActivationRefused": Cause(
            "The startd on {host} grants claims, then refuses to start the jobs on them.",
            "The StartLog on {host} says why. Check for a broken slot, and for a START that becomes false once the"
            " slot is claimed.",
        ),
        "ActivationFailed": Cause(
            "The startd on {host} grants claims, but the shadows then cannot activate them.",
            "Read the ShadowLog around ACTIVATE_CLAIM. Either the shadows cannot reach {host}, or the last job's"
            " starter there does not exit.",
        ),
        "Refused": Cause(
            "Jobs match slots on {host}, but its startd refuses each claim.",
            "The StartLog on {host} says why. Most often START is true at matchmaking but false when the slot is"
            " claimed, and condor_config_val -v START shows where it is set. Otherwise the job's own Requirements are"
            " false then, or the slot cannot be split to fit the job.",
        ),
        "Unknown": Cause(
            "Jobs match slots on {host}, but the schedd's claim requests to it fail.",
            "Read the SchedLog around REQUEST_CLAIM, and the StartLog on {host} at the same time.",
        ),
    },
)

_REFUSALS = ("Refused", "ActivationRefused")
_ACTIVATIONS = ("ActivationRefused", "ActivationFailed")
_LOOK_LIKE_LOST_PACKETS = ("Refused", "StartdHung", "Unknown")
_JOB = r"(?:.*? for \S+ (?P<job>\d{1,10}\.\d{1,10}))?"
_SLOW_REFUSAL = 15
"""A startd refuses at once. One that takes this long gave up waiting for the rest of the request."""


@FAULT.rule(
    Role.SCHEDD,
    needs=[
        *(SCHEDD, SCHEDD_LOG, FAILING_JOBS, PENDING_CLAIMS, EXECUTE_POINTS, FAILED_CLAIMS),
        *(NEIGHBOURS, DEPARTED, PROVEN_BEFORE),
    ],
)
def _claims_keep_failing(seen: Observations) -> list[Symptom]:
    return by_site(list(_on_each_host(seen)), seen[NEIGHBOURS])


def _on_each_host(seen: Observations) -> Iterator[Symptom]:
    pending = {claim.host: claim for claim in seen[PENDING_CLAIMS] if claim.reachability or _is_alive(seen, claim)}
    for failures in live_failures(seen, seen[SCHEDD_LOG], FAULT, seen[EXECUTE_POINTS]):
        claim = pending.get(failures.host or "")
        if symptom := _from_logs(seen, failures, claim) or (None if claim else _not_seen_to_work(seen, failures)):
            pending.pop(failures.host or "", None)
            yield symptom
    for claim in pending.values():
        if address := parse_address(claim.address):
            point = seen[EXECUTE_POINTS].get(claim.host, ExecutePoint())
            facts = {"address": str(address), "ip": address.ip, **own_address(seen[SCHEDD])}
            cause, facts = _with_real_address(_cause_of_silence(claim, point), facts, point)
            also, schedd = [_flocked(point.flocked_to)], seen[SCHEDD].name
            finding = FAULT.finding(
                cause, claim.host, facts, also=also, daemon="startd", schedd=schedd, jobs=claim.jobs
            )
            yield Symptom(finding, subject_of_series(claim.host, "startd"), certain=bool(claim.reachability))


def _is_alive(seen: Observations, claim: PendingClaim) -> bool:
    """Whether a host behind CCB has updated its ad since the request, and has started none of the schedd's jobs."""
    if (seen[EXECUTE_POINTS].get(claim.host, ExecutePoint()).heard_from or 0) <= claim.since + 5:
        return False
    attempts = seen[SCHEDD_LOG].attempts
    starts = [one.time or 0 for one in attempts.open.values() if one.host == claim.host]
    record = attempts.hosts.get(claim.host, HostRecord())
    return max([record.good_start or 0, *starts, *(one.time for one in record.failed)]) < claim.since


def _from_logs(seen: Observations, failures: HostFailures, pending: PendingClaim | None) -> Symptom | None:
    """The symptom of failures that are going on, if more than the logs show them."""
    if failures.host in seen[PROVEN_BEFORE] and _only_refusals(failures):
        return None  # a black hole refuses claims as it is closed, and again after each trial job
    point = seen[EXECUTE_POINTS].get(failures.host or "", ExecutePoint())
    known = seen[FAILED_CLAIMS].get(failures.host or "", FailedClaims())
    cause = _cause(failures, known, point, pending)
    statuses = (JobStatus.IDLE, JobStatus.RUNNING) if cause in _ACTIVATIONS else (JobStatus.IDLE,)
    waiting = [
        job
        for job, times in failures.open_jobs.items()
        if times >= (2 if cause == "Refused" else 1) and seen[FAILING_JOBS].get(job, {}).get("JobStatus") in statuses
    ]
    goes_on = pending or (not failures.is_untried and (waiting or seen.now - failures.last <= seen.period + 2))
    confirmed = known.waiting or known.refused or known.port_fails or pending
    if not (confirmed and goes_on and _repeats(failures, cause, point, known, bool(pending))):
        return None
    # Only a failure that the hook has reproduced is proof enough to steer a job.
    proven = [job for job in waiting if job in known.refused or (job in known.waiting and known.port_fails)]
    first_jobs = proven or [job for job in waiting if job in known.waiting]
    jobs = {job for first in first_jobs for job in (first, *known.behind.get(first, ()))} or (pending and pending.jobs)
    symptom = _symptom(seen, failures, cause, tuple(jobs or ()))._replace(healable=Healable() if proven else None)
    # The first refusal may have been a race long ago, so refusals that were not reproduced get the whole grace.
    return symptom.with_finding(since=None) if cause == "Refused" and not known.refused else symptom


def _not_seen_to_work(seen: Observations, failures: HostFailures) -> Symptom | None:
    """Keeps an open finding while no claim is tried, unless the host's port works again or the host has left."""
    host = failures.host or ""
    known = seen[FAILED_CLAIMS].get(host, FailedClaims())
    if (FAULT.name, failures.subject) not in seen.awaiting_success or not failures.bursts:
        return None
    if failures.cause in NETWORK and known.port is Reachability.SILENT:
        return None
    if host_of_subject(failures.subject) in seen[DEPARTED]:
        seen.not_retested(FAULT.name, host, "the host has left the pool")
        return None
    return _symptom(seen, failures, _cause(failures, known, seen[EXECUTE_POINTS].get(host, ExecutePoint()), None), ())


def _cause(failures: HostFailures, known: FailedClaims, point: ExecutePoint, pending: PendingClaim | None) -> str:
    if known.port is Reachability.CUT_SHORT and failures.cause in _LOOK_LIKE_LOST_PACKETS:
        return "CutShort"
    return _cause_of_silence(pending, point) if pending and failures.cause == "StartdHung" else failures.cause


def _symptom(seen: Observations, failures: HostFailures, cause: str, jobs: tuple[str, ...]) -> Symptom:
    point = seen[EXECUTE_POINTS].get(failures.host or "", ExecutePoint())
    cause, facts = _with_real_address(cause, failures.facts, point)
    also = [_startds_reason(facts), _flocked(point.flocked_to)]
    return failures.symptom(cause=cause, facts=facts, also=also, seen_by=seen[SCHEDD], jobs=jobs)


def _repeats(failures: HostFailures, cause: str, point: ExecutePoint, known: FailedClaims, pending: bool) -> bool:
    """Whether the failures have repeated often enough to be a fault.

    A refusal or two can be a race, and a pilot that has gone leaves its ad in the collector for a while.
    """
    if cause in _REFUSALS:
        # Jobs that only the log speaks of do not count: their lines may be forged, or they may have left the queue.
        # A busy host whose ad lags refuses one job often too, but it grants other claims in between.
        confirmed = {*known.refused, *(known.waiting if failures.bursts >= 3 else ())}
        of_one_job = any(failures.open_jobs.get(job, 0) >= 3 for job in confirmed)
        return (of_one_job and not _is_closing(failures)) or failures.bursts >= 6
    if pending or known.port is Reachability.CUT_SHORT:
        return True
    if any(one.behind_ccb for one in failures.series) and (point.heard_from or 0) <= (failures.first or 0) + 5:
        return False
    return failures.bursts >= 2


def _is_closing(failures: HostFailures) -> bool:
    """A host that closes refuses once on each of its claims, as their jobs end. One idle job may try several."""
    return failures.cause == "ActivationRefused" and all(
        one.times == 1 or (one.first and one.last and one.last - one.first <= AT_ONCE) for one in failures.jobs.values()
    )


def _cause_of_silence(claim: PendingClaim, point: ExecutePoint) -> str:
    if not claim.reachability:
        return "BrokerFailed"
    if claim.reachability is Reachability.SILENT:
        return "NoAnswer" if (point.heard_from or 0) > claim.since + 2 else "StartdHung"
    return "CutShort" if claim.reachability is Reachability.CUT_SHORT else "Dropped"


def _with_real_address(cause: str, facts: dict[str, str], point: ExecutePoint) -> tuple[str, dict[str, str]]:
    if cause in NETWORK and point.resolves_to and facts.get("ip") not in point.resolves_to:
        return "WrongAddress", {**facts, "real_address": point.resolves_to[0]}
    return cause, facts


def _flocked(pool: str | None) -> str:
    return f"They flocked there, to the pool {pool}." if pool else ""


def _startds_reason(facts: dict[str, str]) -> str:
    return f'Its reason is "{facts["refusal"]}".' if facts.get("refusal") else ""


@FAULT.rule(Role.STARTD, needs=[STARTD_LOG])
def _keeps_refusing(seen: Observations) -> Iterator[Symptom]:
    for failures in live_failures(seen, seen[STARTD_LOG], FAULT):
        if failures.bursts >= (3 if _only_refusals(failures) else 2):
            yield failures.symptom()


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    found = saved_failures(seen[SAVED_LOGS], FAULT)
    closing = [failures for failures in found if _may_be_denied(failures)]
    for failures in found:
        if all(one.cause == "CutShort" and one.count == 1 and one.log.endswith(":startd") for one in failures.series):
            continue  # a startd also says this when a shadow is killed in the middle of any other command
        is_conclusive = any(series.conclusive for series in failures.series)
        if not _only_refusals(failures) or (is_conclusive and not _is_closing(failures)):
            facts = failures.facts
            also, cause = [_startds_reason(facts), _flocked(facts.get("pool"))], None
            if _may_be_denied(failures):
                cause = "ConnectionClosed"
                also.append(f"{len(closing):,} hosts do this, so look at what they share." if closing[1:] else "")
            yield failures.symptom(cause=cause, also=also)


def _may_be_denied(failures: HostFailures) -> bool:
    """Whether only the schedd shows the requests cut short, and with no wait for the startd's timeout before that."""
    is_quick = "was_slow" not in failures.facts
    return failures.cause == "CutShort" and is_quick and all(one.writer != "startd" for one in failures.series)


def _only_refusals(failures: HostFailures) -> bool:
    return all(series.cause in _REFUSALS for series in failures.series)


# The lines of the schedd and the shadow


class _FailedRequest(TypedDict):
    series: str
    host: str | None
    job_known: bool


_MATCHED: Topic[str] = Topic("matched")
"""The pool of the last negotiation that made a match; empty for the home pool."""
_FAILED_REQUEST: Topic[_FailedRequest] = Topic("claim failed")
_DELAYED: Topic[str | None] = Topic("activation delayed")
"""About a job: the host."""
_UNREADABLE: Topic[bool] = Topic("request unreadable")


def _fail(history: LogHistory, line: Line, cause: str, found: dict[str, str], host: str | None = None) -> str:
    address, job = parse_address(found.get("address", "")), found.get("job") or line.job
    facts = {"pool": history.notes.recall(line, _MATCHED) or "", "refusal": found.get("refusal")}
    facts.update({"address": str(address), "ip": address.ip} if address else {})
    facts["was_slow"] = "yes" if cause == "CutShort" and _follows_a_timeout(history, line) else None
    host = host or history.peer_host(found)
    series = history.failures.record(line, FAULT.name, cause, host, daemon="startd", job=job, facts=facts)
    series.behind_ccb = bool(address and address.brokered)
    series.conclusive |= series.bursts > 1 or (job in series.jobs and series.jobs[job].times > 1)
    return series.key


def _follows_a_timeout(history: LogHistory, line: Line) -> bool:
    """Whether the line comes as long after the last match as a startd waits for the rest of a request."""
    return _SLOW_REFUSAL <= (history.notes.age(line, _MATCHED) or 0) <= 25


def _request_failed(history: LogHistory, line: Line, cause: str, found: dict[str, str]) -> None:
    series = _fail(history, line, cause, found)
    failed = _FailedRequest(series=series, host=history.peer_host(found), job_known="job" in found)
    history.notes.remember(line, _FAILED_REQUEST, failed)


def _succeed(history: LogHistory, line: Line, host: str | None, job: str | None) -> None:
    """Records a claim that has succeeded.

    A claim on a host ends its series, but a job that it goes on refusing still cannot start there.
    """
    for series in history.failures.of_job(line.log, job) if job else ():
        if series.fault == FAULT.name:
            series.open_jobs.discard(job or "")
    for series in history.failures.at(FAULT.name, line.log, host):
        series.bursts = 0
        if series.cause not in _REFUSALS or not series.open_jobs:
            history.failures.end(series, line.time)


@FAULT.log.on(
    BY_SCHEDD, "Finished negotiating for", r" \S+ in (?:local pool|pool (?P<pool>\S+?)):? (?P<count>\d+) matched"
)
def _negotiated(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    if "pool" in found and line.time and history.live:
        history.notes.remember(line, routine.NEGOTIATED_IN_POOL, line.time, found["pool"].lower())
    if found["count"] == "0":
        return
    history.notes.remember(line, _MATCHED, found.get("pool", ""))
    if "pool" in found:
        history.notes.remember(line, routine.MATCHED_IN_POOL, True, found["pool"].lower())


@FAULT.log.on(BY_SCHEDD, "Request was NOT accepted", rf"(?: for claim {PEER}{_JOB})?")
def _not_accepted(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _request_failed(history, line, "CutShort" if _follows_a_timeout(history, line) else "Refused", found)


@FAULT.log.on(BY_SCHEDD, "Response problem from startd", rf"(?: when requesting claim {PEER}{_JOB})?")
@FAULT.log.on(BY_SCHEDD, "Unknown reply from startd when", rf" requesting claim {PEER}{_JOB}")
@FAULT.log.on(BY_SCHEDD, "Couldn't encode request claim to startd", rf" {PEER}{_JOB}")
def _cut_short(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _request_failed(history, line, "CutShort", found)


@FAULT.log.on(BY_SCHEDD, "Timed out requesting claim", rf" {PEER}")
def _timed_out(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _request_failed(history, line, "StartdHung", found)


@FAULT.log.on(BY_SCHEDD, "Failed to send REQUEST_CLAIM", rf" to (?:startd )?{PEER}(?P<error>.*)")
@FAULT.log.on(BY_SCHEDD, "Can't connect to startd at", rf" {PEER}")
@FAULT.log.on(BY_SCHEDD, "Couldn't send REQUEST_CLAIM", rf" to startd(?: at)? ?{PEER}(?P<error>.*)")
def _not_sent(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    error, address = found.get("error", ""), parse_address(found.get("address", ""))
    last = history.notes.recall(line, _FAILED_REQUEST, within=1)
    logged_before = re.search("CEDAR:600[234]", error) and last and last["host"] == history.peer_host(found)
    if logged_before or "CEDAR:6007" in error:  # 6007: the schedd itself withdrew the request
        return
    if re.search("DENIED|SECMAN:2010|AUTHENTICATE:", error):
        cause = "Denied"
        history.failures.retract(history.notes.recall(line, routine.REFUSED_BY_PEER, within=2))
    elif re.search("CEDAR:600[234]|SECMAN:2007", error):
        cause = "CutShort"
    elif address and address.brokered:
        cause = "BrokerFailed"
    else:
        connect_error = address and history.notes.recall(line, routine.CONNECT_ERROR, address.ip, within=120)
        cause = routine.ConnectError(connect_error).value if connect_error else "Unknown"
    _request_failed(history, line, cause, found)


@FAULT.log.on(BY_SCHEDD, "Match record (", rf"{PEER}.*?, (?P<cluster>\d{{1,10}})(?:\.|, )(?P<proc>\d{{1,10}})\) del")
def _match_deleted(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    """Gives the last failure its job.

    This line names the job of the failure just before it. It also follows healthy exits.
    """
    last = history.notes.recall(line, _FAILED_REQUEST, within=2)
    series = last and not last["job_known"] and history.failures.series.get(last["series"])
    if last and series and last["host"] in (None, history.peer_host(found)):
        last["job_known"] = True
        history.failures.count_against(series, f"{found['cluster']}.{found['proc']}")
    return not series


@FAULT.log.on(BY_SCHEDD, "Started shadow for job", rf" (?P<job>\d{{1,10}}\.\d{{1,10}}) on {PEER}")
def _shadow_started(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    _succeed(history, line, history.peer_host(found), found["job"])
    return False


@FAULT.log.on(
    BY_SHADOW,
    "Request to run on",
    rf" {PEER}.*? was (?P<answer>ACCEPTED|REFUSED|DELAYED)(?: code=\d+ (?P<refusal>.+))?",
)
def _activation(history: LogHistory, line: Line, found: dict[str, str]) -> bool | None:
    if found["answer"] == "ACCEPTED":
        host = history.peer_host(found)
        routine.begin_attempt(history, line, host)
        _succeed(history, line, host, line.job)
        return False
    if found["answer"] == "DELAYED":
        history.notes.remember(line, _DELAYED, history.peer_host(found), line.job or "")
    else:
        history.attempts.end(line)
        _fail(history, line, "ActivationRefused", found)
    return None


@FAULT.log.on(BY_SHADOW, "DCStartd::activateClaim", before=r"(?P<slot>[^\s@]+@\S+): ")
@FAULT.log.on(BY_SHADOW, "activateClaim(): Too many retries")
def _not_activated(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _fail(history, line, "ActivationFailed", found, history.notes.forget(line.log, _DELAYED, line.job or ""))


# The lines of the startd

_IN_FUNCTION = r"(?:\w+\(\): )?"


@FAULT.log.on(
    BY_STARTD, "Can't receive", r" (?:(?P<end>eom) from schedd|classad from schedd|schedd addr|alive interval)"
)
@FAULT.log.on(BY_STARTD, "Can't read ClaimId", before=_IN_FUNCTION)
@FAULT.log.on(BY_STARTD, "Can't read capability", before=_IN_FUNCTION)
def _request_unreadable(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _fail(history, line, "ProtocolMismatch" if "end" in found else "CutShort", {})
    history.notes.remember(line, _UNREADABLE, True)


@FAULT.log.on(BY_STARTD, "State change: claiming protocol", r" (?P<result>failed|successful)")
def _claiming_ended(history: LogHistory, line: Line, found: dict[str, str]) -> bool | None:
    if found["result"] == "successful":
        _succeed(history, line, None, None)
        return True
    if not history.notes.recall(line, _UNREADABLE, within=1):
        _fail(history, line, "Refused", {})
    return None


@FAULT.log.on(BY_STARTD, "PERMISSION DENIED to", routine.DENIED_TO)
def _denied_here(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    if found.get("command") == routine.REQUEST_CLAIM:
        _fail(history, line, "Denied", {})
