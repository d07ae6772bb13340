"""Reads the output of `condor_q -analyze` and `-better-analyze`, as HTCondor 7 to 25 print it."""

from __future__ import annotations

import contextlib
import re
import time

from htcondor_medic.attributes import JobStatus
from htcondor_medic.facts.hold_reasons import hold_attributes
from htcondor_medic.saved.jobs.records import NO_ID, Analysis, AnalysisStep, Form, JobRecord, JobRecords, new_ad
from htcondor_medic.saved.jobs.tool_output import JOB, MARGIN, Text

SIGN = re.compile(r"Run analysis summary|reduces to these conditions|\.\d{3}: +(?:Job|Request) (?:is|has)")

_ABOUT_A_JOB = re.compile(
    rf"{MARGIN}(?:The Requirements expression for (?:your job|job )|Job (?=[\d.]+ defines)|(?=[\d.]+: +[JR]))"
    rf"(?:{JOB})?",
    re.MULTILINE,
)
_STATUS = re.compile(r"\d: +(?:Job|Request) is (held|running|being serviced|completed|removed|suspended)")
_STATUSES = {
    "held": JobStatus.HELD,
    "completed": JobStatus.COMPLETED,
    "removed": JobStatus.REMOVED,
    "suspended": JobStatus.SUSPENDED,
}
_SUMMARY = re.compile(r"Run\s+analysis\s+summary[\s\w.]{0,60}?Of\s+(\d{1,9})\s+(machines|slots)")
_COUNT = re.compile(rf"{MARGIN}(\d{{1,9}}) (?:slots )?((?:are|reject|match|would)\b.*)", re.MULTILINE)
_COUNTS = {
    "rejected by your job": "rejected_by_job",
    "because of their own": "rejecting",
    "offline": "offline",
    "drained|exhausted": "when_drained",
    "able to run|willing to run|available to run": "available",
    "match": "in_use",
}
_STEP = re.compile(rf"{MARGIN}\[(\d{{1,4}})\] +(\d{{1,9}})(?: {{2,}}(\d{{1,9}}))?  (\S.*)", re.MULTILINE)
"""The second count, if there is one, is of the slots that would match if they were drained."""
_OLD_STEP = re.compile(rf"{MARGIN}\d{{1,3}} +(\(.{{1,300}}\))\s+(\d{{1,9}})\b", re.MULTILINE)
_REQUEST = re.compile(rf"{MARGIN}(Request[A-Za-z]{{1,40}}) = (\d{{1,15}})\b", re.MULTILINE)
_HOLD_REASON = re.compile(r"Hold reason: (.*)")
_REJECTION = re.compile(r"(?:Reason for last match failure|match for this autocluster: .*\s[\s>#]{0,40}Reason): (.*)")
_REJECTED_AT = re.compile(r"Last failed match(?: for this autocluster)?: \w{3} (\w{3} +\d+ [\d:]{8} \d{4})")


def read(jobs: JobRecords, text: Text) -> bool:
    """Adds each job that is analysed. Its part starts with its requirements, or with the first line that has its id."""
    parts: list[tuple[int, str | None]] = []
    for line in _ABOUT_A_JOB.finditer(text.text):
        job = line["cluster"] and f"{int(line['cluster'])}.{int(line['proc'])}"
        if parts and job and not parts[-1][1]:
            parts[-1] = parts[-1][0], job
        elif not parts or (job and job != parts[-1][1]):
            parts.append((line.start() if parts else 0, job))
    ends = [*(start for start, _ in parts[1:]), len(text.text)]
    return sum(_read_job(jobs, text, start, end, job or f"{NO_ID}.0") for (start, job), end in zip(parts, ends)) > 0


def _read_job(jobs: JobRecords, text: Text, start: int, end: int, job: str) -> bool:
    part = text.text[start:end]
    status, summary, step = _STATUS.search(part), _SUMMARY.search(part), _STEP.search(part)
    if not (key_line := status or summary or step):
        return False
    ad = new_ad(job, _STATUSES.get(status[1], JobStatus.RUNNING) if status else JobStatus.IDLE)
    ad.update({name: int(amount) for name, amount in _REQUEST.findall(part)})
    if reason := _HOLD_REASON.search(part):
        ad.update(hold_attributes(text.unwrapped(start + reason.start(1), start + reason.end())))
    if rejection := _REJECTION.search(part):
        ad["LastRejMatchReason"] = rejection[1].strip()[:400]
    if rejected_at := _REJECTED_AT.search(part):
        with contextlib.suppress(ValueError, OverflowError):
            ad["LastRejMatchTime"] = time.mktime(time.strptime(rejected_at[1], "%b %d %H:%M:%S %Y"))
    quote = text.quote(start + part.rfind("\n", 0, key_line.start() + 1) + 1)
    jobs.add(job, JobRecord(ad, Form.LISTING, text.log, ad.get("LastRejMatchTime"), True, quote))
    if not status and (text.log, job) in jobs.records:
        jobs.analyses[job] = _analysis(part, summary)
    return True


def _analysis(part: str, summary: re.Match[str] | None) -> Analysis:
    counts: dict[str, int] = {}
    for count, words in _COUNT.findall(part, summary.end()) if summary else ():
        if name := next((name for sign, name in _COUNTS.items() if re.search(sign, words)), None):
            counts[name] = counts.get(name, 0) + int(count)
    clauses = [
        AnalysisStep(
            int(step), clause.strip()[:600], max(int(now), int(drained or 0)), int(now) == 0 < int(drained or 0)
        )
        for step, now, drained, clause in _STEP.findall(part)
    ]
    clauses = clauses or [AnalysisStep(None, clause, int(matched)) for clause, matched in _OLD_STEP.findall(part)]
    total, counts_slots = (int(summary[1]), summary[2] == "slots") if summary else (0, False)
    return Analysis(total, counts_slots, clauses=clauses[:200], **counts)
