"""What the input says of each job, in bounded memory."""

from __future__ import annotations

import enum
import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from htcondor_medic.attributes import JobStatus
from htcondor_medic.facts.hold_reasons import hold_attributes
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.history import ShadowHold
from htcondor_medic.saved.jobs.id_set import IdSet

IN_DETAIL = 2000
"""With more records than this, jobs that only wait, and jobs that have ended, are counted by kind."""
MAX_RECORDS = 50_000
_MAX_KINDS = 200
NO_ID = 0
"""The ClusterId of a job whose id is not in the input."""


class Form(enum.IntEnum):
    """Where a record comes from. Of two that agree on a job's status, the later member knows more."""

    SHADOW = enum.auto()
    DAGMAN = enum.auto()
    LISTING = enum.auto()
    EVENTS = enum.auto()
    AD = enum.auto()


@dataclass
class JobRecord:
    """One job, as one file shows it."""

    ad: dict[str, Any]
    form: Form
    log: str
    time: float | None = None
    """When the ad was true, or for a log when it last changed."""
    dated: bool = False
    quote: Quote | None = None
    """The line that gave the job its status."""

    @property
    def has_ended(self) -> bool:
        return self.ad.get("JobStatus") in (JobStatus.COMPLETED, JobStatus.REMOVED)


class Alike(NamedTuple):
    """Jobs that are only counted, and the record that represents them."""

    record: JobRecord
    ids: IdSet


class AnalysisStep(NamedTuple):
    step: int | None
    text: str
    matched: int
    """Slots that match, or would if they were drained."""
    needs_draining: bool = False
    """None matches as it is."""


@dataclass
class Analysis:
    """What `condor_q -analyze` says of an idle job."""

    total: int = 0
    counts_slots: bool = False
    """Older versions count machines."""
    rejected_by_job: int = 0
    rejecting: int = 0
    in_use: int = 0
    available: int = 0
    offline: int = 0
    when_drained: int = 0
    clauses: list[AnalysisStep] = field(default_factory=list)


class JobRecords:
    def __init__(self, attributes: Container[str]) -> None:
        self.attributes = attributes
        """The attributes that are kept of a whole ad."""
        self.records: dict[tuple[str, str], JobRecord] = {}
        """By log and job."""
        self.submitted = IdSet()
        self.running: dict[tuple[str, str], tuple[float | None, bool, str | None]] = {}
        """The jobs in their first run that have no record: since when, whether that has a year, and on which host."""
        self.ended: dict[str, Alike] = {}
        self.analyses: dict[str, Analysis] = {}
        self.quoted_holds: dict[str, JobRecord] = {}
        """Holds of jobs whose ids are not given, by their reasons without numbers."""
        self.overflowed = False

    @property
    def is_crowded(self) -> bool:
        return len(self.records) >= IN_DETAIL

    def add(self, job: str, record: JobRecord) -> None:
        if len(self.records) < MAX_RECORDS or (record.log, job) in self.records:
            self.records[record.log, job] = record
        else:
            self.overflowed = True

    def add_quoted_hold(self, hold: dict[str, Any], log: str, quote: Quote) -> None:
        """Adds a held job with no id, unless one with a like reason is known."""
        if len(self.quoted_holds) < _MAX_KINDS:
            ad = {**new_ad(f"{NO_ID}.0", JobStatus.HELD), **hold}
            kind = re.sub(r"[\d\s]+", "", hold["HoldReason"])
            self.quoted_holds.setdefault(kind, JobRecord(ad, Form.LISTING, log, quote=quote))
        else:
            self.overflowed = True

    def add_shadow_hold(self, job: str, hold: ShadowHold) -> None:
        line, ad = hold.line, new_ad(job, JobStatus.HELD)
        ad.update(hold_attributes(hold.reason, hold.code, hold.subcode), EnteredCurrentStatus=line.time or 0)
        self.add(job, JobRecord(ad, Form.SHADOW, line.log, line.time, line.dated, Quote.of(line)))

    def close(self, job: str, record: JobRecord) -> None:
        """Adds a job that has ended. It keeps a record of its own only while there is room."""
        if len(self.records) <= IN_DETAIL or record.ad.get("DAG_NodesTotal"):
            self.add(job, record)
            return
        ad, kind = record.ad, _kind_of_ending(record.ad)
        if kind in self.ended or len(self.ended) < _MAX_KINDS:
            self.records.pop((record.log, job), None)
            self.ended.setdefault(kind, Alike(record, IdSet())).ids.add(ad["ClusterId"], ad["ProcId"])
        else:
            self.add(job, record)

    def succeeded(self) -> IdSet | None:
        """The jobs of event logs that have succeeded and have no record, once they have a representative."""
        alike = self.ended.get(_SUCCESS)
        return alike.ids if alike else None


def _kind_of_ending(ad: dict[str, Any]) -> str:
    ending = f"signal {ad.get('ExitSignal')}" if ad.get("ExitBySignal") is True else ad.get("ExitCode")
    reasons = f"{ad.get('RemoveReason')} {ad.get('LastHoldReason')}" if ad["JobStatus"] == JobStatus.REMOVED else ""
    return f"{ad['JobStatus']} {ending} {ad.get('Owner')} {re.sub('[0-9]+', '', reasons[:400])}"


_SUCCESS = _kind_of_ending({"JobStatus": int(JobStatus.COMPLETED), "ExitCode": 0})


def new_ad(job: str, status: JobStatus) -> dict[str, Any]:
    cluster, _, proc = job.partition(".")
    return {"ClusterId": int(cluster), "ProcId": int(proc), "JobStatus": int(status)}
