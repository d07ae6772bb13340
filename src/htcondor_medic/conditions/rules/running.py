"""Jobs that have a slot: Running, and those that only seem to run."""

from __future__ import annotations

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import is_active, runs_in_other_system, runs_on_access_point, status_of
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import NOTHING_TO_DO, WAIT, cite, last_host, on_host, path_of
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import counted, duration, safe

READS = (
    "TransferPlugins",
    *("EnteredCurrentStatus", "Err", "GPUsUsage", "GridResource", "InteractiveJob", "JobCurrentReconnectAttempt"),
    *("JobCurrentStartDate", "JobCurrentStartExecutingDate", "JobCurrentStartTransferOutputDate"),
    *("JobDisconnectedDate", "JobLeaseDuration", "JobStatus", "LastJobLeaseRenewal", "Out", "RemoteSysCpu"),
    *("RemoteUserCpu", "RequestCpus", "TransferringInput", "TransferringOutput"),
)

_CPU_IS_REPORTED_WITHIN = 1500
"""By default a starter reports every 5 minutes, and a shadow writes that to the queue every 15."""
_NEXT_TO_NO_CPU = 0.01
_WORTH_SAYING, _PLUGIN_TAKES_LONG, _TRANSFER_TAKES_LONG = 30, 120, 1800
_PREPARED_WITHIN = 120


def suspended(job: Ad, facts: Facts) -> Verdict | None:
    if status_of(job) != JobStatus.SUSPENDED:
        return None
    return Verdict(
        Condition.PAUSED,
        "Suspended",
        waiting_helps=None,
        reason=f"It has been suspended{on_host(job)}{_for(job, 'EnteredCurrentStatus', facts)}, by that machine's"
        " SUSPEND policy or by condor_suspend.",
        advice=Advice(
            Who.UNKNOWN,
            "The machine resumes or evicts it when its policy says so. If it was suspended by hand, resume it:",
            commands.CONTINUE(),
        ),
        evidence=cite(job, "JobStatus"),
    )


def disconnected(job: Ad, facts: Facts) -> Verdict | None:
    if not is_active(job) or not ("JobDisconnectedDate" in job or integer(job, "JobCurrentReconnectAttempt")):
        return None
    reason = f"It counts as running{on_host(job)}, but the schedd has had no contact with it"
    reason += f"{_for(job, 'JobDisconnectedDate', facts)}."
    lease_end = number(job, "LastJobLeaseRenewal") + number(job, "JobLeaseDuration")
    reason += f" Its lease ends in {duration(lease_end - facts.now)}." if lease_end > facts.now else ""
    advice = (
        f"Check {last_host(job) or 'its machine'} and the network to it. The job goes on if contact returns before"
        " the lease ends. If not, it starts again from the beginning."
    )
    evidence = cite(job, "JobDisconnectedDate", "JobCurrentReconnectAttempt")
    return Verdict(
        Condition.DISCONNECTED, "Reconnecting", None, reason, Advice(Who.ADMIN, advice), evidence, last_host(job)
    )


def may_use_no_cpu(job: Ad, now: float) -> bool:
    """By its ad, which can be 20 minutes behind."""
    started = number(job, "JobCurrentStartExecutingDate")
    is_executing = is_active(job) and started >= number(job, "JobCurrentStartDate") > 0 and not _transfers(job)
    may_rightly_idle = job.get("InteractiveJob") is True or number(job, "GPUsUsage") > 0.01
    if not is_executing or runs_on_access_point(job) or runs_in_other_system(job) or may_rightly_idle:
        return False
    return now - started > _CPU_IS_REPORTED_WITHIN and _cpu_time(job) < _NEXT_TO_NO_CPU * (now - started)


def no_cpu(job: Ad, facts: Facts) -> Verdict | None:
    """The slot's CpusUsage can only speak against it, since a job that computes in bursts often shows none there."""
    if not may_use_no_cpu(job, facts.now) or facts.cpus_in_use.get(job_id(job), 0) >= _NEXT_TO_NO_CPU:
        return None
    ran = facts.now - number(job, "JobCurrentStartExecutingDate")
    return Verdict(
        Condition.NO_CPU,
        "Idle",
        waiting_helps=None,
        reason=f"It has run{on_host(job)} for {duration(ran)} with {counted(integer(job, 'RequestCpus') or 1, 'core')},"
        f" and has used next to no CPU. It may wait for input, a lock or the network.",
        advice=_look_at_output(job),
        evidence=cite(job, "RemoteUserCpu", "RemoteSysCpu"),
    )


def _look_at_output(job: Ad) -> Advice:
    for name, tail in (("Err", commands.TAIL_ERROR), ("Out", commands.TAIL_OUTPUT)):
        if path_of(job, name):
            return Advice(Who.OWNER, "If it should be computing, look at its output so far:", tail())
    return Advice(Who.OWNER, "If it should be computing, find out what it waits for. It keeps no output or error file.")


def running(job: Ad, facts: Facts) -> Verdict | None:
    if not is_active(job):
        return None
    where = on_host(job) or " on the access point" * runs_on_access_point(job)
    where = f" at {safe(string(job, 'GridResource'), 200)}" if "GridResource" in job else where
    if job.get("TransferringInput") is True:
        cause, reason = "TransferringInput", f"It has a slot{where}, and its input files are being transferred."
    elif _transfers(job) and number(job, "JobCurrentStartExecutingDate") < number(job, "JobCurrentStartDate"):
        cause, reason = "TransferringOutput", f"It has a slot{where}, and its files are being transferred back."
    elif _transfers(job):
        cause, reason = "TransferringOutput", f"It has finished{where}, and its output files are being transferred."
    else:
        cause, reason = "Executing", f"It has been running{where}{_for(job, 'JobCurrentStartDate', facts)}."
    verdict = Verdict(Condition.RUNNING, cause, True, reason, NOTHING_TO_DO)
    began = number(job, "JobCurrentStartDate" if cause == "TransferringInput" else "JobCurrentStartTransferOutputDate")
    if _transfers(job) and began and facts.now - began > _WORTH_SAYING:
        verdict = _long_transfer(verdict, job, facts.now - began)
    return as_checked(verdict, facts)


def _long_transfer(verdict: Verdict, job: Ad, seconds: float) -> Verdict:
    """Adds how long a transfer has taken.

    HTCondor reports no bytes until a transfer ends. Its own plugins give up when none move; a job's need not.
    """
    reason = f"{verdict.reason} That has taken {duration(seconds)} so far."
    if (plugins := string(job, "TransferPlugins")) and seconds > _PLUGIN_TAKES_LONG:
        reason += f" It brings its own plugin ({safe(plugins, 200)}), which has reported no progress."
        advice = Advice(Who.OWNER, "If the files are not that large, the plugin hangs. Run it by hand to see why.")
    elif seconds > _TRANSFER_TAKES_LONG:
        text = "If the files are not that large, a URL or a file server may hang. Check those, or ask the admin."
        advice = Advice(Who.UNKNOWN, text)
    else:
        return verdict._replace(reason=reason)
    return verdict._replace(waiting_helps=None, reason=reason, advice=advice)


def as_checked(verdict: Verdict, facts: Facts) -> Verdict:
    """Adds a doubt if faults were not checked.

    A job that has lost its slot still counts as running. Only the schedd's hook finds that.
    """
    if facts.faults_checked:
        return verdict
    reason = f"{verdict.reason} A fault of the pool could not be ruled out."
    return verdict._replace(
        waiting_helps=None, reason=reason, advice=Advice(Who.UNKNOWN, "If it seems stuck, ask the admin.")
    )


def being_prepared(job: Ad, facts: Facts) -> Verdict | None:
    if status_of(job) == JobStatus.BLOCKED:
        cause, reason = "Blocked", "It has a slot, and waits for the input files that it shares with other jobs there."
    elif status_of(job) == JobStatus.PREPARING:
        cause, reason = "Preparing", "It was just submitted, and the schedd is still preparing it."
    else:
        return None
    waited = facts.now - (number(job, "EnteredCurrentStatus") or facts.now)
    if waited < (_TRANSFER_TAKES_LONG if status_of(job) == JobStatus.BLOCKED else _PREPARED_WITHIN):
        diagnosis = Condition.RUNNING if status_of(job) == JobStatus.BLOCKED else Condition.NEW
        return Verdict(diagnosis, cause, True, reason, WAIT)
    reason = f"It has been {cause.lower()} (JobStatus {status_of(job)}) for {duration(waited)}."
    return Verdict(
        Condition.UNEXPLAINED, cause, None, reason, Advice(Who.UNKNOWN, "Ask the admin to look in the SchedLog.")
    )


def _transfers(job: Ad) -> bool:
    flags = (job.get("TransferringInput"), job.get("TransferringOutput"))
    return True in flags or status_of(job) == JobStatus.TRANSFERRING_OUTPUT


def _cpu_time(job: Ad) -> float:
    return number(job, "RemoteUserCpu") + number(job, "RemoteSysCpu")


def _for(job: Ad, since: str, facts: Facts) -> str:
    return f" for {duration(facts.now - number(job, since))}" if number(job, since) else ""
