"""Whether a job's evictions were errors. A shadow logs a starter's error, and many holds, as a plain eviction."""

from __future__ import annotations

import enum

from htcondor_medic.attributes import Ad, JobStatus, integer, number
from htcondor_medic.facts.holds import FIRST_VACATE_CODE, VACATE_ERRORS, Code, host_can_have_held

ATTRIBUTES = (
    *("JobStatus", "NumShadowStarts", "NumJobStarts", "NumShadowExceptions", "NumVacates", "NumVacatesByReason"),
    *("VacateReason", "VacateReasonCode", "HoldReason", "HoldReasonCode", "LastHoldReason", "LastHoldReasonCode"),
)


class Evicted(enum.Enum):
    HARMLESS = enum.auto()
    HELD = enum.auto()
    ERROR = enum.auto()
    NOT_YET = enum.auto()


def why_evicted(job: Ad, evictions: int) -> Evicted:
    """What the job's ad shows of its latest evictions.

    The reason for the last vacate stands for the earlier ones. It is gone from the ad while the next try runs.
    """
    status, code = job.get("JobStatus"), integer(job, "VacateReasonCode")
    if status == JobStatus.HELD:
        return Evicted.HELD if host_can_have_held(job) else Evicted.HARMLESS
    if code and code not in VACATE_ERRORS.values():
        return Evicted.HARMLESS
    if code >= FIRST_VACATE_CODE:
        return Evicted.ERROR
    last_hold = integer(job, "LastHoldReasonCode")
    if last_hold and code in (0, last_hold):  # it is held and released, over and over
        return Evicted.HELD if host_can_have_held(job, "Last") else Evicted.HARMLESS
    if status != JobStatus.RUNNING:
        return Evicted.ERROR if code and status == JobStatus.IDLE else Evicted.HARMLESS
    if isinstance(reasons := job.get("NumVacatesByReason"), dict):
        errors = sum(number(reasons, name) for name in VACATE_ERRORS)
        if not errors:
            return Evicted.HARMLESS
        # Until its second vacate, a job with an error may be on its way to being held.
        return Evicted.ERROR if errors >= max(2, number(job, "NumVacates")) else Evicted.NOT_YET
    # In 24.0 no ad counts the reasons. A job that is evicted again and again before it executes has an error.
    return Evicted.ERROR if evictions > 1 and not integer(job, "NumJobStarts") else Evicted.NOT_YET


def restarts_on_errors(job: Ad) -> bool:
    """Whether the job's ad agrees with a log that shows it failing again and again."""
    reasons, code = job.get("NumVacatesByReason"), job.get("VacateReasonCode")
    if isinstance(reasons, dict):
        by_error = any(number(reasons, name) for name in (*VACATE_ERRORS, "ReconnectFailed"))
    else:
        by_error = code in (*VACATE_ERRORS.values(), Code.ReconnectFailed, None)
    waiting = job.get("JobStatus") in (JobStatus.IDLE, JobStatus.RUNNING)
    return waiting and integer(job, "NumShadowStarts") > 1 and (by_error or "NumShadowExceptions" in job)
