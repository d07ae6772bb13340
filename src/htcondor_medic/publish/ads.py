"""Findings as ClassAd attributes, and as the output of a cron job.

An attribute that is left out is kept by the daemon, so one that has lost its value is given as `undefined`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from htcondor_medic import __version__
from htcondor_medic.attributes import (
    CHANGED_AT,
    FIRST_SLOT,
    HEALING,
    OF_ACTIONS,
    OF_CHANGES,
    OF_DAEMONS,
    OF_FINDINGS,
    OF_QUARANTINE,
    OF_REPORT,
    URGENT,
    Ad,
    list_in,
    number,
)
from htcondor_medic.condor.classads import Expression, literal, plain
from htcondor_medic.model import Finding, Report, Status, Symptom, Unchecked, merge, worst_first
from htcondor_medic.reports.entries import as_published

Attributes = dict[str, object]

MAX_FINDINGS = 8
_SLOTS_PER_TAG = 200
"""A line of a cron job's output must stay under 64 KiB."""


@dataclass(frozen=True)
class PassReport:
    """All that a pass has to say."""

    symptoms: Sequence[Symptom]
    unchecked: Sequence[Unchecked]
    checked_at: int
    stale_after: int
    last_action: tuple[str, int] | None = None
    more: Mapping[str, object] = field(default_factory=dict)
    """Further attributes for the daemon's ad, or for all of its slots."""
    more_by_slot: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """Further attributes for a slot that has a finding of its own."""

    @cached_property
    def findings(self) -> list[Finding]:
        return [symptom.finding for symptom in self.symptoms]

    def status_with(self, findings: Sequence[Finding]) -> Status:
        return Report(tuple(findings), tuple(self.unchecked)).status


def of_findings(findings: Iterable[Finding]) -> Attributes:
    """The attributes of the job, slot or schedd that has these findings."""
    ranked = worst_first(findings)
    if not ranked:
        return dict.fromkeys(OF_FINDINGS)
    worst = ranked[0]
    reason, advice = worst.reason, str(as_published(worst.advice))
    faults = list(dict.fromkeys(finding.fault for finding in ranked))
    return dict(zip(OF_FINDINGS, (worst.since, worst.cause, plain(reason), plain(advice), faults, worst.fault)))


def _of_daemon(verdict: PassReport, findings: Sequence[Finding]) -> Attributes:
    status = verdict.status_with(findings)
    unchecked = "; ".join(map(str, verdict.unchecked)) or None
    attributes = of_findings(findings)
    if status is Status.UNKNOWN:
        attributes["MedicReason"] = f"Could not check {unchecked}."
    fresh = f"time() - MedicCheckedAt < {verdict.stale_after}"
    return {
        **attributes,
        "MedicStatus": Expression(f'{fresh} ? "{status.value}" : "Unknown"'),
        "MedicUnchecked": unchecked,
    }


def _of_pass(verdict: PassReport) -> Attributes:
    action = dict(zip(OF_ACTIONS, verdict.last_action or (None, None)))
    return {"MedicCheckedAt": verdict.checked_at, "MedicVersion": __version__, HEALING: None, **action, **verdict.more}


def for_schedd(verdict: PassReport) -> str:
    findings, attributes = merge(verdict.findings), _of_pass(verdict)
    listed = list_in(attributes, "MedicFindings")[:MAX_FINDINGS] or None
    own = {**dict.fromkeys(OF_CHANGES), **attributes, **_counts(findings), "MedicFindings": listed}
    return _block({**_of_daemon(verdict, findings), **own}, "")


def report_of_schedd(report: Report, attributes: Ad) -> Ad:
    """The attributes `OF_REPORT`, where they have a value. `attributes` has those of the changes."""
    unchecked = "; ".join(map(str, report.unchecked)) or None
    values = {**attributes, **_counts(report.findings), "MedicStatus": report.status.value, "MedicUnchecked": unchecked}
    return {name: values[name] for name in OF_REPORT if values.get(name) is not None}


def _counts(findings: Sequence[Finding]) -> Attributes:
    return {
        "MedicNumJobs": len({job for finding in findings for job in finding.jobs}),
        "MedicNumFindings": len(findings),
    }


def for_startd(verdict: PassReport, slots: Sequence[Ad]) -> str:
    """One ad for all slots, then tagged ads for the slots that have a finding of their own, and for the first slot.

    The startd tries every tag on every slot for each ad that it reads, so slots that are alike share a tag. A tag that
    is not sent again stays, so each tells how many there are, and the next pass disables those that it does not need.
    """
    everywhere = merge(finding for finding in verdict.findings if not finding.slots)
    by_slot: dict[str, list[Finding]] = {}
    for finding in verdict.findings:
        for name in finding.slots:
            by_slot.setdefault(name, []).append(finding)
    left_over = dict.fromkeys(name for name in OF_QUARANTINE if any(name in slot for slot in slots))
    base = {**left_over, **_of_daemon(verdict, everywhere), **_of_pass(verdict), "MedicTags": None}
    changes = {name: base.pop(name, None) for name in OF_CHANGES}
    changes = changes if changes["MedicFindings"] or changes["MedicEnded"] else {}
    alike: dict[str, tuple[Attributes, list[Ad]]] = {}
    changed = changes.get(CHANGED_AT, 0) != max((number(slot, CHANGED_AT) for slot in slots), default=0)
    status = verdict.status_with(everywhere)
    changed |= any(_differs(slot, status, base) for slot in slots if slot["Name"] not in by_slot)
    for slot in (slot for slot in slots if slot["Name"] in by_slot):
        findings = [*everywhere, *by_slot[slot["Name"]]]
        own = {**_of_daemon(verdict, findings), **verdict.more_by_slot.get(slot["Name"], {})}
        alike.setdefault(repr(own), (own, []))[1].append(slot)
        changed |= _differs(slot, verdict.status_with(findings), {**base, **own})
    tagged: list[Attributes] = [
        {"SlotMergeConstraint": _aim_at(group[at : at + _SLOTS_PER_TAG]), **own}
        for own, group in alike.values()
        for at in range(0, len(group), _SLOTS_PER_TAG)
    ]
    tagged += [{"SlotMergeConstraint": Expression(FIRST_SLOT), **changes}] if changes else []
    for ad in tagged:
        ad["MedicTags"] = len(tagged)
    in_use = int(max((number(slot, "MedicTags") for slot in slots), default=0))
    tagged += [{"SlotMergeConstraint": False}] * (in_use - len(tagged))
    blocks = [("", base), *((f" slot{at}", ad) for at, ad in enumerate(tagged))]
    # An ad updates only the slots that it is aimed at, so the first one covers those that have lost a tag.
    return "".join(_block(ad, tag + " update:true" * changed) for tag, ad in blocks)


def _aim_at(slots: Sequence[Ad]) -> Expression:
    """A constraint for just these slots.

    Slots' names are used again within a second, so a tag holds only until the slot's activity changes.
    """
    periods = [f"{slot['Name']} {slot['Activity']} {slot['EnteredCurrentActivity']}" for slot in slots]
    return Expression(f'member(strcat(Name, " ", Activity, " ", EnteredCurrentActivity), {literal(periods)})')


def cleared(own: Sequence[str]) -> str:
    """The output that removes every attribute. `own` are those that only this kind of daemon has."""
    return _block(dict.fromkeys((*OF_FINDINGS, *OF_ACTIONS, *OF_DAEMONS, *own)), " update:true")


def _differs(slot: Ad, status: Status, attributes: Attributes) -> bool:
    """Whether the collector should hear of this now. A new time of checking alone can wait for the next update."""
    return slot.get("MedicStatus") != status.value or any(slot.get(name) != attributes.get(name) for name in URGENT)


def _block(attributes: Mapping[str, object], ending: str) -> str:
    return "".join(f"{name} = {literal(value)}\n" for name, value in attributes.items()) + f"-{ending}\n"
