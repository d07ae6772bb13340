"""Why a job's run was ended before it finished, by VacateReasonCode."""

from __future__ import annotations

from htcondor_medic.attributes import Ad, integer, number, string
from htcondor_medic.conditions.job_ad import times_held
from htcondor_medic.conditions.words import on_host, quoted
from htcondor_medic.facts.holds import FIRST_VACATE_CODE, Code
from htcondor_medic.model import Who
from htcondor_medic.text import duration

READS = (
    *("VacateReason", "VacateReasonCode", "LastVacateTime", "JobCurrentStartDate", "JobLastStartDate"),
    *("NumJobCompletions", "NumShadowStarts"),
)

_REFUSED = "the machine refusing to start it on its claim, because "
EVICTIONS = {
    Code.JobPolicyVacate: (Who.OWNER, "its own periodic_vacate"),
    Code.SystemPolicyVacate: (Who.ADMIN, "the schedd's SYSTEM_PERIODIC_VACATE"),
    Code.ShadowException: (Who.UNKNOWN, "an error in its shadow, on the access point"),
    Code.JobNotStarted: (Who.UNKNOWN, "a failure to prepare its slot or its shared input files"),
    Code.UserVacateJob: (Who.OWNER, "condor_vacate_job"),
    Code.JobShouldRequeue: (Who.UNKNOWN, "something that HTCondor did not record, such as preemption"),
    Code.FailedToActivateClaim: (Who.ADMIN, "a failure to start it on its claim"),
    Code.StarterError: (Who.ADMIN, "an error in the machine's starter"),
    Code.ReconnectFailed: (Who.ADMIN, "loss of contact with the machine"),
    Code.ClaimDeactivated: (Who.ADMIN, "the schedd ending its claim"),
    Code.StartdVacateCommand: (Who.ADMIN, "condor_vacate"),
    Code.StartdPreemptExpression: (Who.ADMIN, "the machine's PREEMPT expression"),
    Code.StartdException: (Who.ADMIN, "an error in the machine's startd"),
    Code.StartdShutdown: (Who.ADMIN, "the machine shutting down"),
    Code.StartdDraining: (Who.ADMIN, "the machine being drained"),
    Code.StartdCoalesce: (Who.ADMIN, "its slot being joined with others for condor_now"),
    Code.StartdHibernate: (Who.ADMIN, "the machine going to sleep"),
    Code.StartdReleaseCommand: (Who.ADMIN, "the release of its claim"),
    Code.StartdPreemptingClaimRank: (Who.ADMIN, "a job that the machine's RANK prefers"),
    Code.StartdPreemptingClaimUserPrio: (Who.ADMIN, "a user with a better priority (PREEMPTION_REQUIREMENTS)"),
    Code.VMError: (Who.UNKNOWN, "an error in its virtual machine"),
    Code.ContainerError: (Who.UNKNOWN, "an error in its container"),
    Code.ScheddVacate: (Who.ADMIN, "the schedd, which needed its slot or was shutting down"),
    Code.JobRemoved: (Who.OWNER, "its removal"),
    Code.ScratchDirError: (Who.ADMIN, "a failure to make its scratch directory"),
    Code.SuccessfulCheckpoint: (Who.NOBODY, "its own exit after it saved a checkpoint"),
    Code.ActivationRefusedBadRequest: (Who.UNKNOWN, f"{_REFUSED}its ad has a missing or invalid attribute"),
    Code.ActivationRefusedNoMatch: (Who.UNKNOWN, f"{_REFUSED}the slot no longer matched it"),
    Code.ActivationRefusedStillCleaning: (Who.ADMIN, f"{_REFUSED}the last job's files were still being removed"),
    Code.ActivationRefusedWorklifeExpired: (Who.ADMIN, f"{_REFUSED}CLAIM_WORKLIFE had passed"),
    Code.ActivationRefusedPreempted: (Who.ADMIN, f"{_REFUSED}the claim was preempted"),
    Code.ActivationRefusedBroken: (Who.ADMIN, f"{_REFUSED}the slot is broken"),
    Code.ActivationRefusedNotIdle: (Who.ADMIN, f"{_REFUSED}the slot was not idle"),
    Code.ActivationRefusedUnclaimed: (Who.ADMIN, f"{_REFUSED}the slot was no longer claimed"),
    Code.ActivationRefusedClaimNotFound: (Who.ADMIN, f"{_REFUSED}it did not know the claim"),
    Code.ActivationRefusedOldClaim: (Who.ADMIN, f"{_REFUSED}the claim was used up"),
    Code.ActivationRefusedUnhealthy: (Who.ADMIN, f"{_REFUSED}the slot is unhealthy"),
    Code.StartdRehoming: (Who.ADMIN, "the machine being given to another schedd"),
}
"""Who can stop it, and what ended the run."""


def eviction(code: int) -> tuple[Who, str]:
    """Who can stop such evictions, and their cause. That is empty for a code that is not known."""
    return next((words for known, words in EVICTIONS.items() if known == code), (Who.UNKNOWN, ""))


def last_eviction(job: Ad, now: float) -> str:
    """For an idle job whose last run was cut short: a sentence on where, when and why. Else empty."""
    code, ended = integer(job, "VacateReasonCode"), number(job, "LastVacateTime")
    started = max(number(job, "JobCurrentStartDate"), number(job, "JobLastStartDate"))
    was_held_or_done = code < FIRST_VACATE_CODE and (times_held(job) or integer(job, "NumJobCompletions"))
    if not 0 < started <= ended or was_held_or_done:
        return ""
    story = f"It ran{on_host(job)} for {duration(ended - started)}, and was evicted {duration(now - ended)} ago"
    if cause := eviction(code)[1]:
        return f"{story} by {cause}."
    return f"{story}: {quoted(why)}" if (why := string(job, "VacateReason")) else f"{story}."
