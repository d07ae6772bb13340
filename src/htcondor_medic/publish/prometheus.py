"""A report as a file for the textfile collector of Prometheus's node exporter.

No label names a job or a user. Only hosts that have a finding are named, and at most `MAX_PLACES` of those.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from htcondor_medic.files import write_atomically
from htcondor_medic.model import Finding, Report, worst_first

MAX_KINDS = 50
"""How many pairs of fault and cause get series of their own. The rest count as "Other"."""

MAX_PLACES = 500
"""How many series of one metric name a host. The rest have an empty name."""

_NAME = re.compile("[A-Za-z0-9_.:@-]{1,255}")
_TOKEN = re.compile("[A-Za-z][A-Za-z0-9]{0,39}")
_Group = tuple[dict[str, str], list[Finding]]
"""Findings with the same labels."""


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    samples: Iterable[tuple[Mapping[str, str], float]]
    """Labels and a value. The labels' values are from `token` or `place`, and need no escaping."""

    @property
    def kind(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"


def write(path: Path, report: Report, checked_at: float, scope: str, more: Iterable[Metric] = ()) -> None:
    """Replaces `path` in one step. `scope` is "host" or "pool", so that both files can lie in one directory."""
    write_atomically(path, to_metrics(report, checked_at, scope, more))


def to_metrics(report: Report, checked_at: float, scope: str, more: Iterable[Metric] = ()) -> str:
    lines = []
    for metric in (*_gauges(report, checked_at), *more):
        name = f"htcondor_medic_{metric.name}"
        lines += [f"# HELP {name} {metric.meaning}", f"# TYPE {name} {metric.kind}"]
        for labels, value in metric.samples:
            pairs = ",".join(f'{label}="{text}"' for label, text in {"scope": scope, **labels}.items())
            lines.append(f"{name}{{{pairs}}} {round(value, 3)}")
    return "\n".join(lines) + "\n"


def _gauges(report: Report, checked_at: float) -> list[Metric]:
    current = [finding for finding in report.findings if not finding.resolved]
    kinds = _by_kind(finding for finding in current if not finding.silenced)
    places = _by_place(kinds)
    return [
        Metric("status", "The verdict: 0 OK, 1 Warning, 2 Critical, 3 Unknown.", [({}, report.status.exit_code)]),
        Metric("last_pass_timestamp_seconds", "When the pass behind these figures was made.", [({}, checked_at)]),
        Metric("unchecked", "Things that could not be checked.", [({}, len(report.unchecked))]),
        Metric(
            "findings", "Open findings that are not silenced.", [(labels, len(findings)) for labels, findings in kinds]
        ),
        Metric(
            "affected_jobs",
            "Jobs that the open findings are about.",
            [(labels, sum(f.job_count for f in findings)) for labels, findings in kinds],
        ),
        Metric(
            "affected_slots",
            "Slots that the open findings are about.",
            [(labels, sum(len(f.slots) for f in findings)) for labels, findings in kinds],
        ),
        Metric("finding_start_timestamp_seconds", "When the oldest of the open findings began.", _starts(kinds)),
        Metric(
            "host_findings",
            "Open findings that are not silenced, by the host or schedd that they blame.",
            [(labels, len(findings)) for labels, findings in places],
        ),
        Metric("host_finding_start_timestamp_seconds", "When the oldest of those began.", _starts(places)),
    ]


def _starts(groups: Iterable[_Group]) -> list[tuple[dict[str, str], int]]:
    starts = [(labels, [one.since for one in findings if one.since is not None]) for labels, findings in groups]
    return [(labels, min(times)) for labels, times in starts if times]


def _by_place(kinds: Iterable[_Group]) -> list[_Group]:
    """Groups the findings by kind, host and schedd.

    A finding that blames several hosts counts for each. The worst keep their names, and then the oldest.
    """
    findings = [(labels, finding) for labels, same_kind in kinds for finding in same_kind]
    groups: dict[tuple[tuple[str, str], ...], list[Finding]] = {}
    for kind, finding in sorted(findings, key=lambda one: (-one[1].severity.rank, one[1].since or 0)):
        # A host's finding names a schedd only while just one reports it, and the label must not change with that.
        schedd = place(finding.schedd if finding.daemon == "schedd" else None)
        for host in finding.hosts:
            labels = {**kind, "host": place(host), "schedd": schedd}
            if tuple(labels.items()) not in groups and len(groups) >= MAX_PLACES:
                labels.update(host="", schedd="")
            groups.setdefault(tuple(labels.items()), []).append(finding)
    return [(dict(labels), groups[labels]) for labels in sorted(groups)]


def _by_kind(findings: Iterable[Finding]) -> list[_Group]:
    kinds: dict[tuple[str, str, str], list[Finding]] = {}
    named: set[tuple[str, str]] = set()
    for finding in worst_first(findings):
        kind = token(finding.fault), token(finding.cause)
        if len(named) < MAX_KINDS:
            named.add(kind)
        fault, cause = kind if kind in named else ("Other", "Other")
        kinds.setdefault((fault, cause, finding.severity.value), []).append(finding)
    return [(dict(zip(("fault", "cause", "severity"), kind)), kinds[kind]) for kind in sorted(kinds)]


def place(name: str | None) -> str:
    """The name of a host or a schedd as a label's value. Empty if it is not a plain name."""
    return name if name and _NAME.fullmatch(name) else ""


def token(name: str) -> str:
    """A name from an ad as a label's value."""
    return name if _TOKEN.fullmatch(name) else "Other"
