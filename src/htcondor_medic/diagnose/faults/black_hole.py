"""BlackHole. Failures alone do not show it: like jobs must run well elsewhere, too often for chance."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from htcondor_medic.attributes import JobStatus, job_order
from htcondor_medic.diagnose.fault import Cause, Explains, Fault, Remedy, Unit
from htcondor_medic.diagnose.faults import lost_starter, shadow_exception
from htcondor_medic.logs import odds
from htcondor_medic.logs.attempts import FailedAttempt, Failure
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.routine import ERROR_HOLDS
from htcondor_medic.model import Blame, Finding, Role, Status
from htcondor_medic.observe.bad_hosts import BAD_HOSTS, BadHost
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.text import job_ranges, some

_CLOSE = "close {host} to new jobs with START = false"


def _explains(hole: Finding, other: Finding) -> bool:
    """Over saved logs the other findings stay, since only they quote the errors."""
    restarts = other.fault in (lost_starter.FAULT.name, shadow_exception.FAULT.name)
    return restarts and other.host == hole.host and hole.schedd is not None


FAULT = Fault(
    name="BlackHole",
    means="Jobs fail at once on one host, while like jobs run well on others.",
    quiet_for="short jobs; bad inputs; jobs that fail everywhere; one host that happens to get all the work",
    blames=Blame.HOST_OR_SCHEDD,
    explains=Explains(_explains, takes_jobs=True),
    remedies={
        Role.SCHEDD: Remedy("steer", "steers the jobs that failed there, and their idle siblings, to others", Unit.JOB)
    },
    causes={
        Failure.SCRATCH_DIR.value: Cause(
            "Jobs that run elsewhere fail on {host}, whose starter cannot make their scratch directories.",
            f"{_CLOSE}, and check that its EXECUTE is writable and the disk is not full.",
        ),
        Failure.NO_CONNECTION_BACK.value: Cause(
            "Jobs that run elsewhere fail on {host}, which cannot connect back to {own_address} for their files.",
            f"{_CLOSE}, and open the firewall from it to {{own_address}}.",
        ),
        Failure.STARTER_DIES.value: Cause(
            "Jobs that run elsewhere fail on {host}, where the starter dies, not the job.",
            f"{_CLOSE}, and read its StarterLogs; check USER_JOB_WRAPPER first.",
        ),
        Failure.STARTER_ERROR.value: Cause(
            "Jobs that run elsewhere fail on {host}, on an error from the starter.",
            f"{_CLOSE}, and read its StarterLogs.",
        ),
        Failure.HELD.value: Cause(
            "Jobs are held within seconds of starting on {host}, while like jobs run well elsewhere.",
            f"{_CLOSE}. The hold reasons say what fails; check its disk, mounts and container runtime.",
        ),
        Failure.EXIT.value: Cause(
            "Jobs exit with an error within seconds on {host}, while like jobs run well elsewhere.",
            f"{_CLOSE}, and check its USER_JOB_WRAPPER, mounts and software.",
        ),
    },
)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, BAD_HOSTS])
def _fails_this_schedds_jobs(seen: Observations) -> Iterator[Finding]:
    schedd = seen[SCHEDD]
    for bad in seen[BAD_HOSTS]:
        # A job that has since started on another host is no longer affected.
        waiting = {job for job, ad in bad.queued.items() if ad.get("JobStatus") in (JobStatus.IDLE, JobStatus.HELD)}
        waiting |= {job for job, ad in bad.queued.items() if str(ad.get("RemoteHost")).endswith(f"@{bad.host}")}
        jobs = {attempt.job for attempt in bad.failed}
        yield _finding(
            bad,
            schedd.address,
            schedd=schedd.name,
            unmarked_jobs=frozenset(jobs - waiting),
            similar_jobs=tuple(bad.siblings),
            healable=bool(waiting or bad.siblings),
        )


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Finding]:
    attempts = seen[SAVED_LOGS].attempts
    for suspect in odds.suspects(attempts):
        if suspect.proven:
            lines = attempts.hosts[suspect.host].lines
            failed = _each_once(suspect.failed)
            last_seen = int(max(one.ended for one in failed)) if all(line.dated for line in lines) else None
            yield _finding(BadHost(suspect.host, failed, lines), None, last_seen=last_seen)


def _each_once(failed: Sequence[FailedAttempt]) -> list[FailedAttempt]:
    """A job's own log, its DAG's log and the ShadowLog all show the same failure."""
    once, last_ended = [], dict[str, float]()
    for attempt in failed:
        if attempt.time >= last_ended.get(attempt.job, 0) and attempt.ended != last_ended.get(attempt.job):
            once.append(attempt)
            last_ended[attempt.job] = attempt.ended
    return once


def _finding(bad: BadHost, own_address: str | None, **fields: Any) -> Finding:
    # The first failures name the cause, so that the finding stays the same while more come.
    cause = Counter(attempt.how for attempt in bad.failed[: odds.FEWEST_JOBS]).most_common(1)[0][0]
    since, last_way = int(bad.failed[0].time), {attempt.job: attempt.how for attempt in bad.failed}
    finding = FAULT.finding(
        cause.value,
        bad.host,
        {"own_address": own_address or "the schedd's address"},
        daemon="startd",
        severity=Status.CRITICAL,
        jobs=tuple(sorted(last_way, key=job_order)),
        since=since if all(line.dated for line in bad.lines) else None,
        count=len(bad.failed),
        evidence=tuple(Quote.of(line).evidence for line in bad.lines),
        subject=f"{bad.host} startd",
        **fields,
    )
    command = _release_command(bad.host, since) if Failure.HELD in last_way.values() else ""
    release = f" When it is fixed, release the jobs that it held: {command}" if command else ""
    ended = [job for job, how in last_way.items() if how is Failure.EXIT and job not in bad.queued]
    again = f" These jobs must be submitted again: {some(job_ranges(ended), 12)}." if ended else ""
    advice = finding.advice
    return replace(finding, advice=advice + again + release, advice_for_jobs=advice + release, command=command)


def _release_command(host: str, since: int) -> str:
    if not re.fullmatch(r"[\w.:-]+", host):
        return ""
    held_there = f'split(LastRemoteHost, "@")[-1] == "{host}" && EnteredCurrentStatus >= {since}'
    codes = ",".join(map(str, sorted(ERROR_HOLDS)))
    return f"condor_release -constraint '{held_there} && member(HoldReasonCode, {{{codes}}})'"
