"""GhostJob. The schedd and the startd disagree, and the job's shadow has no good reason to wait."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic import commands
from htcondor_medic.attributes import job_id, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.logs import idle_slots
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.routine import OWN_HOST
from htcondor_medic.model import Blame, Evidence, Role, Symptom
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.running_jobs import JOBS_WITHOUT_SLOTS, JobWithoutSlot, started_at, subject_of
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.text import duration

SHADOW_HUNG = "ShadowHung"
_KILL = "Vacating the job does not help. Kill the shadow on {schedd}, and the job runs again:"

FAULT = Fault(
    name="GhostJob",
    means="The schedd says that the job is running, and no slot runs it.",
    quiet_for="file transfer; a reconnect inside the lease; a collector that lags; a shadow that runs a prepare hook"
    " or a mail program, waits for a disk or for an event log's lock, or retries",
    blames=Blame.SCHEDD,
    details="The startd is asked directly, so jobs behind CCB are not checked. A shadow that is not stopped first"
    " gets the time for its own retries, which is 150 s by default.",
    causes={
        SHADOW_HUNG: Cause(
            "The job is shown as running on {slot}, which is not running it, and its shadow, pid {pid}, is stopped.",
            _KILL,
            command=commands.KILL_SHADOW,
        ),
        "ShadowUnaware": Cause(
            "The job is shown as running on {slot}, which is not running it, and its shadow, pid {pid}, has not"
            " noticed.",
            _KILL,
            command=commands.KILL_SHADOW,
        ),
        "StarterGone": Cause(
            "The job is still shown as running on {slot}, but its starter {how}, and the slot was left Claimed/Idle"
            " for at least {idle_for}.",
            "Find the job's shadow in the ShadowLog and kill it. That frees the slot, and the job runs again.",
        ),
        "Unknown": Cause(
            "The job is shown as running on {slot}, which is not running it, and its shadow was not found.",
            "Find the job's shadow in the ShadowLog on {schedd} and kill it. The job then runs again.",
        ),
    },
)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, JOBS_WITHOUT_SLOTS])
def _running_nowhere(seen: Observations) -> Iterator[Symptom]:
    for job in seen[JOBS_WITHOUT_SLOTS].jobs:
        hung, slot = bool(job.shadow and job.shadow.stopped), string(job.ad, "RemoteHost")
        if not hung and _may_rightly_wait(job):
            continue
        state = "has no such claim" if job.idle_since is None else "shows the claim as Claimed/Idle"
        finding = FAULT.finding(
            SHADOW_HUNG if hung else "ShadowUnaware" if job.shadow else "Unknown",
            seen.host,
            {"slot": slot, "pid": job.shadow and job.shadow.pid, "schedd": seen.host},
            daemon="shadow",
            schedd=seen[SCHEDD].name,
            jobs=(job_id(job.ad),),
            slots=(slot,),
            since=None if job.idle_since is None else int(max(job.idle_since, started_at(job.ad))),
            evidence=(Evidence(f"startd on {host_of(slot)}", None, state),),
        )
        yield Symptom(finding, subject_of(job.ad), 0 if hung else seen[JOBS_WITHOUT_SLOTS].shadow_retries, certain=hung)


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    """Finds the ghost jobs in saved logs.

    The StartLog shows the slot left idle by a starter that died, and the ShadowLog has no end of that job.
    """
    history = seen[SAVED_LOGS]
    running = {job: (log, attempt) for (log, job), attempt in history.attempts.open.items()}
    schedd_ends = max((end for log, end in history.ends.items() if log.endswith(":schedd")), default=0)
    for idle in idle_slots.left_idle(history):
        log, attempt = running.get(idle.job or "", ("", None))
        own_host = history.notes.of_log(idle.death.log, OWN_HOST)
        if not (idle.job and attempt and attempt.host):
            continue
        if own_host and history.host_at(own_host) != history.host_at(attempt.host):
            continue
        death = idle.death.time or 0
        if max(history.ends.get(log, 0), schedd_ends) < death:  # those logs were saved before it happened
            continue
        slot = "@".join(filter(None, [idle.slot, own_host or attempt.host]))
        finding = FAULT.finding(
            "StarterGone",
            history.notes.of_log(log, OWN_HOST),
            {"slot": slot, "how": idle.how, "idle_for": duration(idle.seconds)},
            daemon="shadow",
            jobs=(idle.job,),
            slots=(slot,),
            since=int(death) if idle.death.dated else None,
            evidence=(Quote.of(idle.death).evidence, Quote.of(idle.idle).evidence),
        )
        yield Symptom(finding)


def _may_rightly_wait(job: JobWithoutSlot) -> bool:
    """Whether the job's shadow may be at work with no starter.

    Before it activates the claim, a shadow may run a prepare hook, check the input files and open the event log.

    After the starter exits it may try to reconnect, write the event log and send mail.
    """
    ending = "JobDisconnectedDate" in job.ad or job.ad.get("TerminationPending") is True
    return ending or bool(job.shadow and job.shadow.at_work)
