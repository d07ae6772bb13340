"""The ads of the jobs that the logs show failing. They also tell which of the logged evictions were errors."""

from __future__ import annotations

import enum
from collections import Counter

from htcondor_medic.attributes import Ad, JobStatus, integer, number, string
from htcondor_medic.logs.attempts import AT_ONCE, Failure
from htcondor_medic.logs.failures import LONE_FAILURE
from htcondor_medic.logs.history import Eviction
from htcondor_medic.logs.routine import ERROR_HOLDS
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import SCHEDD_LOG, SHADOW_LOG
from htcondor_medic.observe.probe import Observations, Probe

_JOB = (
    *queue.KIND,
    *("JobStatus", "LastRemoteHost", "NumShadowStarts", "NumJobStarts", "NumShadowExceptions", "NumHolds"),
    *("NumVacates", "NumVacatesByReason", "VacateReason", "VacateReasonCode", "HoldReasonCode", "LastHoldReasonCode"),
)
ERRORS = {
    "FailedToCreateProcess": 6,
    "TransferOutputError": 12,
    "TransferInputError": 13,
    "HookPrepareJobFailure": 19,
    "InvalidDockerImage": 35,
    "SingularityTestFailed": 45,
    "HookShadowPrepareJobFailure": 48,
    "ShadowException": 1002,
    "JobNotStarted": 1003,
    "StarterError": 1007,
    "VMError": 1020,
    "ContainerError": 1021,
    "ScratchDirError": 1024,
}
"""The reasons for a vacate that are errors, and their codes."""
RECONNECT_FAILED = 1008
_FIRST_VACATE_CODE = 1000
"""After a lower code the schedd holds the job, a moment later, unless a policy says otherwise."""


class _Explained(enum.Enum):
    HARMLESS = enum.auto()
    HELD = enum.auto()
    ERROR = enum.auto()
    NOT_YET = enum.auto()


def _observe(context: PassContext, seen: Observations) -> dict[str, Ad]:
    history = seen[SHADOW_LOG]
    evicted = Counter(eviction.line.job or "" for eviction in history.evictions)
    failing = {job for series in history.failures.series.values() for job in series.open_jobs}
    jobs = queue.jobs_by_id(context.daemons, _JOB, {*failing, *evicted})
    evictions, history.evictions = history.evictions, []
    for eviction in evictions:
        job = jobs.get(eviction.line.job or "", {})
        explained = _explain(job, evicted[eviction.line.job or ""])
        if explained is _Explained.ERROR:
            for handler in context.messages.error_handlers:
                handler(history, eviction, string(job, "VacateReason"))
        elif explained is _Explained.HELD and _at_once(eviction):
            history.attempts.failed(eviction.line, eviction.attempt, Failure.HELD)
        elif explained is _Explained.NOT_YET and abs(seen.now - (eviction.line.time or 0)) < LONE_FAILURE:
            history.evictions.append(eviction)
    return jobs


def _explain(job: Ad, evictions: int) -> _Explained:
    """The reason for the last vacate stands for the earlier ones. It is gone from the ad while the next try runs."""
    status, code = job.get("JobStatus"), integer(job, "VacateReasonCode")
    if status == JobStatus.HELD:
        return _Explained.HELD if integer(job, "HoldReasonCode") in ERROR_HOLDS else _Explained.HARMLESS
    if code and code not in ERRORS.values():
        return _Explained.HARMLESS
    if code >= _FIRST_VACATE_CODE:
        return _Explained.ERROR
    last_hold = integer(job, "LastHoldReasonCode")
    if last_hold and code in (0, last_hold):  # it is held and released, over and over
        return _Explained.HELD if last_hold in ERROR_HOLDS else _Explained.HARMLESS
    if status != JobStatus.RUNNING:
        return _Explained.ERROR if code and status == JobStatus.IDLE else _Explained.HARMLESS
    if isinstance(reasons := job.get("NumVacatesByReason"), dict):
        errors = sum(number(reasons, name) for name in ERRORS)
        if not errors:
            return _Explained.HARMLESS
        # Until its second vacate, a job with an error may be on its way to being held.
        return _Explained.ERROR if errors >= max(2, number(job, "NumVacates")) else _Explained.NOT_YET
    # In 24.0 no ad counts the reasons. A job that is evicted again and again before it executes has an error.
    return _Explained.ERROR if evictions > 1 and not integer(job, "NumJobStarts") else _Explained.NOT_YET


def restarts_on_errors(job: Ad) -> bool:
    """Whether the job's ad agrees with a log that shows it failing again and again."""
    reasons, code = job.get("NumVacatesByReason"), job.get("VacateReasonCode")
    if isinstance(reasons, dict):
        by_error = any(number(reasons, name) for name in (*ERRORS, "ReconnectFailed"))
    else:
        by_error = code in (*ERRORS.values(), RECONNECT_FAILED, None)
    waiting = job.get("JobStatus") in (JobStatus.IDLE, JobStatus.RUNNING)
    return waiting and integer(job, "NumShadowStarts") > 1 and (by_error or "NumShadowExceptions" in job)


def _at_once(eviction: Eviction) -> bool:
    return (eviction.line.time or 0) - (eviction.attempt.time or 0) <= AT_ONCE


FAILING_JOBS = Probe("the jobs that the logs name", _observe, needs=[SCHEDD_LOG, SHADOW_LOG])
