"""A report as JSON. The commands print this form, and the last verdict and the journal store it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from htcondor_medic.model import Advice, Evidence, Finding, Machine, Report, Status, Unchecked, Who
from htcondor_medic.store.layout import Layout

SCHEMA = 1
MAX_LISTED = 100
"""How many jobs a finding lists."""

EVIDENCE = Layout(Evidence, "source line text")
UNCHECKED = Layout(Unchecked, "what why")


def finding_to_dict(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "fault": finding.fault,
        "cause": finding.cause,
        "severity": finding.severity.value,
        "host": finding.host,
        **({"site": finding.site} if finding.site else {}),
        **({"hosts": finding.hosts} if finding.site or finding.machines[1:] else {}),
        "daemon": finding.daemon,
        "slots": list(finding.slots),
        "schedd": finding.schedd,
        "jobs": list(finding.jobs[:MAX_LISTED]),
        "job_count": finding.job_count,
        "since": finding.since,
        **({} if finding.last_seen is None else {"last_seen": finding.last_seen}),
        "count": finding.count,
        "resolved": finding.resolved,
        "reason": finding.reason,
        "advice": str(finding.advice),
        "evidence": list(map(EVIDENCE.write, finding.evidence)),
        "who": finding.advice.who.value,
        "command": finding.advice.command or None,
        "silenced": finding.silenced,
    }


def finding_from_dict(data: Mapping[str, Any]) -> Finding:
    """The inverse of `finding_to_dict`. Release 0.1.0 wrote no "who", "command" or "silenced"."""
    return Finding(
        fault=data["fault"],
        cause=data["cause"],
        host=data["host"],
        reason=data["reason"],
        advice=Advice.parse(Who(data.get("who", "Unknown")), data["advice"], data.get("command") or ""),
        daemon=data["daemon"],
        severity=Status(data["severity"]),
        schedd=data["schedd"],
        slots=tuple(data["slots"]),
        jobs=tuple(data["jobs"]),
        unlisted_jobs=data["job_count"] - len(data["jobs"]),
        site=data.get("site"),
        machines=tuple(map(Machine, data.get("hosts", ()))),
        since=data["since"],
        count=data["count"],
        resolved=data["resolved"],
        evidence=tuple(map(EVIDENCE.read, data["evidence"])),
        silenced=data.get("silenced", False),
    )


def to_dict(report: Report) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "status": report.status.value,
        "findings": [finding_to_dict(finding) for finding in report.findings],
        "unchecked": list(map(UNCHECKED.write, report.unchecked)),
    }


def from_dict(data: Mapping[str, Any]) -> Report:
    return Report(tuple(map(finding_from_dict, data["findings"])), tuple(map(UNCHECKED.read, data["unchecked"])))
