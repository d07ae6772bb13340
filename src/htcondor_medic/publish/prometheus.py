"""A report as a file for the textfile collector of Prometheus's node exporter.

No label names a host, a job or a user, so the number of series does not grow with the pool.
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

_TOKEN = re.compile("[A-Za-z][A-Za-z0-9]{0,39}")


@dataclass(frozen=True)
class Gauge:
    name: str
    meaning: str
    samples: Iterable[tuple[Mapping[str, str], float]]
    """Labels and a value. The labels' values are tokens, which need no escaping."""


def write(path: Path, report: Report, checked_at: float, scope: str, more: Iterable[Gauge] = ()) -> None:
    """Replaces `path` in one step. `scope` is "host" or "pool", so that both files can lie in one directory."""
    write_atomically(path, to_metrics(report, checked_at, scope, more))


def to_metrics(report: Report, checked_at: float, scope: str, more: Iterable[Gauge] = ()) -> str:
    lines = []
    for gauge in (*_gauges(report, checked_at), *more):
        name = f"htcondor_medic_{gauge.name}"
        lines += [f"# HELP {name} {gauge.meaning}", f"# TYPE {name} gauge"]
        for labels, value in gauge.samples:
            pairs = ",".join(f'{label}="{text}"' for label, text in {"scope": scope, **labels}.items())
            lines.append(f"{name}{{{pairs}}} {round(value, 3)}")
    return "\n".join(lines) + "\n"


def _gauges(report: Report, checked_at: float) -> list[Gauge]:
    current = [finding for finding in report.findings if not finding.resolved]
    kinds = _by_kind(finding for finding in current if not finding.silenced)
    starts = [(labels, [f.since for f in findings if f.since is not None]) for labels, findings in kinds]
    return [
        Gauge("status", "The verdict: 0 OK, 1 Warning, 2 Critical, 3 Unknown.", [({}, report.status.exit_code)]),
        Gauge("last_pass_timestamp_seconds", "When the pass behind these figures was made.", [({}, checked_at)]),
        Gauge("unchecked", "Things that could not be checked.", [({}, len(report.unchecked))]),
        Gauge(
            "findings", "Open findings that are not silenced.", [(labels, len(findings)) for labels, findings in kinds]
        ),
        Gauge(
            "affected_jobs",
            "Jobs that the open findings are about.",
            [(labels, sum(f.job_count for f in findings)) for labels, findings in kinds],
        ),
        Gauge(
            "affected_slots",
            "Slots that the open findings are about.",
            [(labels, sum(len(f.slots) for f in findings)) for labels, findings in kinds],
        ),
        Gauge(
            "finding_start_timestamp_seconds",
            "When the oldest of the open findings began.",
            [(labels, min(times)) for labels, times in starts if times],
        ),
    ]


def _by_kind(findings: Iterable[Finding]) -> list[tuple[dict[str, str], list[Finding]]]:
    kinds: dict[tuple[str, str, str], list[Finding]] = {}
    named: set[tuple[str, str]] = set()
    for finding in worst_first(findings):
        kind = token(finding.fault), token(finding.cause)
        if len(named) < MAX_KINDS:
            named.add(kind)
        fault, cause = kind if kind in named else ("Other", "Other")
        kinds.setdefault((fault, cause, finding.severity.value), []).append(finding)
    return [(dict(zip(("fault", "cause", "severity"), kind)), kinds[kind]) for kind in sorted(kinds)]


def token(name: str) -> str:
    """A name from an ad as a label's value."""
    return name if _TOKEN.fullmatch(name) else "Other"
