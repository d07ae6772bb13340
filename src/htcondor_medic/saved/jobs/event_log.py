"""Changes a job's ad for each event in its log, as the schedd and the shadow changed the real one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from htcondor_medic.attributes import JobStatus
from htcondor_medic.facts.hold_reasons import end_hold, hold_attributes
from htcondor_medic.logs.ad_text import expression
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.history import parse_address
from htcondor_medic.logs.line import Line
from htcondor_medic.saved.jobs.records import Form, JobRecord, JobRecords, new_ad

Ad = dict[str, Any]
SUBMIT, EXECUTE, TERMINATED, IMAGE_SIZE = 0, 1, 5, 6

_SAME_ERROR_WITHIN = 5
"""One error can give several events, such as a shadow exception and then a hold, within so many seconds."""

_NUMBER = r"(\d{1,15})"
_ENDING = re.compile(rf"\((?:return value|(signal)) {_NUMBER}")
_CODES = re.compile(r" ?Code (\d{1,9}) Subcode (-?\d{1,12})")
_AFTER_THE_REASON = re.compile(
    r" ?(?:Partitionable Resources :|Job terminated (?:by|of)|[\d.]{1,24} - Run Bytes|Code \d{1,9} Subcode|\.\.\.$)"
)
_BEFORE_THE_REASON = re.compile(
    r".*(?:Run Bytes Received By Job|\(return value \d+\)|No core file|Corefile in: \S+|Reason:) ?"
)


def read_event(jobs: JobRecords, line: Line, kind: int, words: str) -> None:
    """Applies one event to its job's record. `words` is all that follows the event's time."""
    change, job, time = _CHANGES.get(kind), line.job or "", line.time or 0
    if not change or (kind == IMAGE_SIZE and (line.log, job) not in jobs.records):
        return
    record = jobs.records.get((line.log, job))
    if not record or record.form is not Form.EVENTS or kind == SUBMIT:
        record = JobRecord(new_ad(job, JobStatus.IDLE), Form.EVENTS, line.log)
        if started := jobs.running.pop((line.log, job), None):
            start(record.ad, started[2] or "", started[0] or 0)
        jobs.add(job, record)
    elif record.has_ended:  # a shadow's last event may come after the schedd's
        return
    ad, before = record.ad, record.ad["JobStatus"]
    change(ad, words, time)
    record.time, record.dated = line.time, line.dated
    if ad["JobStatus"] != before or not record.quote:
        ad["EnteredCurrentStatus"], ad["LastJobStatus"], record.quote = time, before, Quote.of(line)
    if record.has_ended:
        jobs.close(job, record)


def start(ad: Ad, host: str, time: float) -> None:
    _stop(ad, JobStatus.RUNNING, time)
    end_hold(ad)
    ad.update(JobCurrentStartDate=time, EnteredCurrentStatus=time, RemoteHost=host)
    _count(ad, "NumJobStarts")
    ad.pop("NumShadowStarts", None)


def _stop(ad: Ad, status: JobStatus, time: float) -> None:
    if "RemoteHost" in ad:
        ad["LastRemoteHost"] = ad.pop("RemoteHost")
        ran = max(0, time - ad["JobCurrentStartDate"]) if time and ad["JobCurrentStartDate"] else 0
        ad["RemoteWallClockTime"] = ad.get("RemoteWallClockTime", 0) + ran
    ad.pop("JobDisconnectedDate", None)
    ad["JobStatus"] = int(status)


def _end_try(ad: Ad, time: float) -> None:
    """Makes a job idle after an error or an eviction, and counts the tries of one that has never started."""
    if "NumJobStarts" not in ad and not _follows_an_error(ad, time):
        _count(ad, "NumShadowStarts")
    ad["LastVacateTime"] = time
    _stop(ad, JobStatus.IDLE, time)


def _follows_an_error(ad: Ad, time: float) -> bool:
    return "LastVacateTime" in ad and abs(time - ad["LastVacateTime"]) <= _SAME_ERROR_WITHIN


def _count(ad: Ad, name: str) -> None:
    ad[name] = ad.get(name, 0) + 1


def _reason(words: str, opening: str) -> str:
    """What follows the event's own first words."""
    rest = re.sub(opening, "", words, count=1)
    return _AFTER_THE_REASON.split(rest, maxsplit=1)[0].strip()[:1000]


def _submitted(ad: Ad, words: str, time: float) -> None:
    ad["QDate"] = time
    if node := re.search(r"DAG Node: (\S+)", words):
        ad["DAGNodeName"] = node[1]


def _executing(ad: Ad, words: str, time: float) -> None:
    slot, address = re.search(r"SlotName: (\S+@\S+)", words), re.search(r"<[^>]*>", words)
    place = address and parse_address(address[0])
    start(ad, slot[1] if slot else place.host if place else "", time)
    for resource, amount in re.findall(rf" (Memory|Disk) = {_NUMBER}", words):
        ad[f"{resource}Provisioned"] = int(amount)


def _evicted(ad: Ad, words: str, time: float) -> None:
    if not _follows_an_error(ad, time):
        ad.pop("VacateReason", None)
        ad.pop("VacateReasonCode", None)
    if ad["JobStatus"] != JobStatus.HELD:
        _end_try(ad, time)
    _read_usage(ad, words)
    reason = _reason(words, _BEFORE_THE_REASON.pattern) if _BEFORE_THE_REASON.match(words) else ""
    if "terminated and was requeued" in words:
        _count(ad, "NumJobCompletions")
        _read_ending(ad, words)
        if policy := re.search(r"OnExitRemove expression '(.*)' evaluated", reason):
            ad["OnExitRemove"] = expression(policy[1])
        return
    if "(1) Job was checkpointed" in words:
        _checkpointed(ad, words, time)
    if reason:
        ad["VacateReason"] = reason
    if codes := _CODES.search(words, 0, 60):
        ad["VacateReasonCode"] = int(codes[1])


def _checkpointed(ad: Ad, words: str, time: float) -> None:
    _count(ad, "JobCheckpointNumber")


def _terminated(ad: Ad, words: str, time: float) -> None:
    _stop(ad, JobStatus.COMPLETED, time)
    ad.pop("ExitCode", None)
    ad.update(CompletionDate=time, ExitBySignal=False)
    _read_ending(ad, words)


def _read_ending(ad: Ad, words: str) -> None:
    if ending := _ENDING.search(words):
        ad.update({"ExitBySignal": bool(ending[1]), "ExitSignal" if ending[1] else "ExitCode": int(ending[2])})


def _read_usage(ad: Ad, words: str) -> None:
    """Reads the full rows of the table of usage, request and allocation. A row with an empty column is ambiguous."""
    columns = [_NUMBER] * (2 if re.search("Usage Request (?!Allocated)", words) else 3)
    for resource, *figures in re.findall(rf"(Memory|Disk) \([KM]B\) : {' '.join(columns)}\b", words):
        ad.update(zip((f"{resource}Usage", f"Request{resource}", f"{resource}Provisioned"), map(int, figures)))


def _image_size(ad: Ad, words: str, time: float) -> None:
    if usage := re.search(rf"\b{_NUMBER} - MemoryUsage", words):
        ad["MemoryUsage"] = int(usage[1])


def _failed(ad: Ad, words: str, time: float) -> None:
    """Records an error of the shadow or the starter. A hold or a removal may follow it."""
    if not words.startswith(("Message from", "Warning from")) and ad["JobStatus"] != JobStatus.HELD:
        _end_try(ad, time)
        ad.pop("VacateReasonCode", None)
        ad["VacateReason"] = _reason(words, r"Shadow exception!|Job reconnection failed")


def _removed(ad: Ad, words: str, time: float) -> None:
    _stop(ad, JobStatus.REMOVED, time)
    end_hold(ad)
    ad["RemoveReason"] = _reason(words, r"Job was aborted(?: by the user)?\.?")


def _held(ad: Ad, words: str, time: float) -> None:
    _stop(ad, JobStatus.HELD, time)
    reason, codes = _reason(words, r"Job was held\.?(?: Reason unspecified)?"), _CODES.findall(words)
    code, subcode = map(int, codes[-1]) if codes else (0, 0)
    if reason in ("", "Reason unspecified", "Unspecified") and _follows_an_error(ad, time):
        reason = ad.get("VacateReason", "")
    ad.update(hold_attributes(reason, code or None, subcode))
    _count(ad, "NumHolds")
    if "NumShadowStarts" in ad:
        ad["NumShadowStarts"] = max(ad["NumShadowStarts"], ad["NumHolds"])


def _released(ad: Ad, words: str, time: float) -> None:
    _stop(ad, JobStatus.IDLE, time)
    end_hold(ad)
    ad.pop("VacateReason", None)
    ad["ReleaseReason"] = _reason(words, r"Job was released\.?")
    if policy := re.search(r"PeriodicRelease expression '(.*)' evaluated", ad["ReleaseReason"]):
        ad["PeriodicRelease"] = expression(policy[1])


def _disconnected(ad: Ad, words: str, time: float) -> None:
    slot = re.search(r"reconnect to ([^\s<]+@[^\s<]+)", words)
    if "RemoteHost" not in ad:
        ad.update(RemoteHost=slot[1] if slot else "", JobCurrentStartDate=0)
    ad.update(JobStatus=int(JobStatus.RUNNING), JobDisconnectedDate=time)


def _resumed(ad: Ad, words: str, time: float) -> None:
    ad.pop("JobDisconnectedDate", None)
    ad["JobStatus"] = int(JobStatus.RUNNING)


def _suspended(ad: Ad, words: str, time: float) -> None:
    ad["JobStatus"] = int(JobStatus.SUSPENDED)


_CHANGES: dict[int, Callable[[Ad, str, float], None]] = {
    SUBMIT: _submitted,
    EXECUTE: _executing,
    3: _checkpointed,
    4: _evicted,
    TERMINATED: _terminated,
    IMAGE_SIZE: _image_size,
    7: _failed,
    9: _removed,
    10: _suspended,
    11: _resumed,
    12: _held,
    13: _released,
    21: _failed,
    22: _disconnected,
    23: _resumed,
    24: _failed,
}
