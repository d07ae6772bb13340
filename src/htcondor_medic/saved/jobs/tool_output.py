"""Reads jobs from the output of condor_q and condor_history: whole ads, and the rows of `-hold`."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from htcondor_medic.attributes import JobStatus, integer, number
from htcondor_medic.facts.hold_reasons import code_of, hold_attributes
from htcondor_medic.logs import ad_text, timestamps
from htcondor_medic.logs.failures import Quote
from htcondor_medic.saved import prose
from htcondor_medic.saved.jobs.records import NO_ID, Form, JobRecord, JobRecords, new_ad

MARGIN = r"^[ \t>#]{0,40}"
JOB = r"(?P<cluster>\d{1,10})\.(?P<proc>\d{1,10})"

_CLOCK = re.compile(rf"{MARGIN}-- (?:Schedd|Submitter): .{{0,400}} @ {timestamps.STAMP}", re.MULTILINE)
_ASKED_FOR = re.compile(
    rf"condor_(?:q|history) [^\n|]{{0,80}}?\b{JOB}|condor_(?:q|history) [^\n|]{{0,80}}?\b(\d{{1,10}})\b"
)
_HELD_ROW = re.compile(
    rf"{MARGIN}{JOB} +(?:(?P<owner>\S+) +\d\d?/\d\d? +\d\d?:\d\d(?P<run_time> +\d+\+\d\d:)? +)?"
    r"(?:(?P<code>\d{1,4})(?:/(?P<subcode>-?\d{1,10}))? {1,20})?(?P<reason>\S.*)",
    re.MULTILINE,
)
_REST_OF_LINE = re.compile(r"\n[ \t>#]{0,40}(?!\d+\.\d+ |Total for|\d+ jobs;|-- |\S{0,60}[$%] |\.\.\.)(\S.*)")
_LISTING = re.compile(
    rf"{MARGIN}(?:OWNER +BATCH_NAME +SUBMITTED|ID +OWNER(?:/NODENAME)? +SUBMITTED +RUN_TIME)", re.MULTILINE
)
_ECHO_OF_SUBMIT = re.compile(r"\*\* Proc \d+\.\d+:[\s>#]*$")
"""`condor_submit -verbose` prints each ad before the schedd has taken or refused the job."""
_TIMES = ("ServerTime", "EnteredCurrentStatus", "CompletionDate", "JobCurrentStartDate", "LastRejMatchTime", "QDate")
_NARROWEST = 60


class Text:
    """A block of a file."""

    def __init__(self, text: str, log: str, source: str, first_line: int) -> None:
        self.text, self.log, self._source = text, log, source
        self._counted = 0, first_line
        self._clocks = list(_CLOCK.finditer(text)) if "-- S" in text else []
        self._clock_places = [clock.start() for clock in self._clocks]

    def quote(self, place: int, words: str = "") -> Quote:
        last, number = self._counted
        number += self.text.count("\n", last, place) - self.text.count("\n", place, last)
        self._counted = place, number
        return Quote(
            self._source, number, " ".join((words or self.text[place : place + 800].split("\n")[0]).split()), None
        )

    def clock(self, place: int) -> float | None:
        """The time that condor_q gave in its last heading before that place."""
        at = bisect.bisect(self._clock_places, place)
        return timestamps.stamp_of(self._clocks[at - 1]).time if at else None

    def unwrapped(self, start: int, end: int) -> str:
        """The end of a line, with the lines into which a terminal or a mail program has wrapped it."""
        words, width = self.text[start:end].rstrip(), end - self.text.rfind("\n", max(0, end - 400), end) - 1
        while _NARROWEST <= width <= 400 and len(words) < 1000 and (more := _REST_OF_LINE.match(self.text, end)):
            if len(more[0]) - 1 > width + 30 or prose.PERSONAL.search(more[1]):
                break
            is_cut = width in (80, 100, 120, 132) or len(more[0]) - 1 == width
            words += ("" if is_cut and not self.text[end - 1].isspace() else " ") + more[1].rstrip()
            width, end = len(more[0]) - 1, more.end()
        return words


class Found(NamedTuple):
    ads: bool
    rows: bool
    bare_listing: bool
    """Jobs are listed, with no reason for their status."""


def read(jobs: JobRecords, text: Text) -> Found:
    ads = sum(_add_ad(jobs, text, ad) for ad in _ads(jobs, text.text))
    rows = sum(_add_row(jobs, text, row) for row in _HELD_ROW.finditer(text.text))
    return Found(ads > 0, rows > 0, "SUBMITTED" in text.text and bool(_LISTING.search(text.text)))


def _ads(jobs: JobRecords, text: str) -> Iterator[ad_text.PlacedAd]:
    if "JobStatus = " in text or "HoldReason = " in text:
        yield from ad_text.long_ads(text, jobs.attributes)
    if '"JobStatus"' in text:
        yield from ad_text.json_and_xml_ads(text, jobs.attributes)


def _add_ad(jobs: JobRecords, text: Text, placed: ad_text.PlacedAd) -> bool:
    """Adds the job of an ad, of which only a few lines may have been pasted. Says whether it is a job's ad."""
    ad: dict[str, Any] = {name: value for name, value in placed.values.items() if value is not None}
    status = integer(ad, "JobStatus") or JobStatus.HELD * ("HoldReasonCode" in ad and "HoldReason" in ad)
    if not status or (len(ad) < 3 and status != JobStatus.HELD):
        return False
    if _ECHO_OF_SUBMIT.search(text.text, max(0, placed.start - 80), placed.start):
        return False
    if "ClusterId" not in ad:
        asked = [*_ASKED_FOR.finditer(text.text, max(0, placed.start - 400), placed.start)][-1:]
        ad["ClusterId"] = int(asked[0]["cluster"] or asked[0][3]) if asked else NO_ID
        ad.setdefault("ProcId", int(asked[0]["proc"] or 0) if asked else 0)
    job = f"{abs(integer(ad, 'ClusterId'))}.{abs(integer(ad, 'ProcId'))}"
    ad.update(new_ad(job, JobStatus.IDLE), JobStatus=int(status))
    time = max(number(ad, name) for name in _TIMES) or None
    record = JobRecord(ad, Form.AD, text.log, time, True, text.quote(placed.start, f"the ad of job {job}"))
    (jobs.close if record.has_ended else jobs.add)(job, record)
    return True


def _add_row(jobs: JobRecords, text: Text, row: re.Match[str]) -> bool:
    """Adds the held job of a row. Without the columns of `-hold`, only HTCondor's own wordings count."""
    if row["run_time"] or re.match(r"\d+\+\d\d:", row["reason"]) or not (row["owner"] or code_of(row["reason"])):
        return False
    job = f"{int(row['cluster'])}.{int(row['proc'])}"
    code = int(row["code"]) if row["subcode"] or (row["code"] and row.start("reason") > row.end("code") + 1) else None
    reason = text.unwrapped(row.start("code" if row["code"] and code is None else "reason"), row.end())
    ad = {**new_ad(job, JobStatus.HELD), **hold_attributes(reason, code, int(row["subcode"] or 0))}
    if row["owner"] and len(row["owner"]) < 14:  # a longer name may have been cut to fit
        ad["Owner"] = row["owner"]
    jobs.add(job, JobRecord(ad, Form.LISTING, text.log, text.clock(row.start()), True, text.quote(row.start())))
    return True
