"""A report as JSON, as text for people, and as the status line of a Nagios plugin."""

from __future__ import annotations

import json
import textwrap
import time
from collections.abc import Mapping, Sequence

from htcondor_medic.model import Evidence, Finding, Report
from htcondor_medic.store.report_json import to_dict
from htcondor_medic.text import counted, date_and_time, duration, printable, some


def to_json(report: Report) -> str:
    return json.dumps(to_dict(report), indent=2)


def status_line(
    report: Report, measures: Mapping[str, float] | None = None, *, label: str = "", also: Sequence[str] = ()
) -> str:
    """The verdict or another `label`, what it rests on, and performance data after a "|"."""
    current = [finding for finding in report.findings if not (finding.resolved or finding.silenced)]
    parts = [some(list(dict.fromkeys(finding.fault for finding in current)))] if current else []
    parts += also
    if report.unchecked:
        parts.append("could not check " + some([gap.what for gap in report.unchecked], 2))
    if resolved := sum(finding.resolved for finding in report.findings):
        parts.append(f"{resolved} resolved")
    if silenced := len(report.findings) - len(current) - resolved:
        parts.append(f"{silenced} silenced")
    data = {
        "findings": len(current),
        "jobs": sum(finding.job_count for finding in current),
        "slots": sum(len(finding.slots) for finding in current),
        "unchecked": len(report.unchecked),
        **(measures or {}),
    }
    summary = _tame("; ".join(parts) or "no faults found")
    return f"MEDIC {label or report.status.value.upper()}: {summary} | " + " ".join(f"{k}={v}" for k, v in data.items())


def to_text(report: Report, now: float, width: int = 100) -> str:
    blocks = [status_line(report), *(finding_to_text(finding, now, width) for finding in report.findings)]
    return "\n\n".join([*blocks, *filter(None, [unchecked_to_text(report, width)])])


def unchecked_to_text(report: Report, width: int) -> str:
    return "\n".join(wrap(f"Not checked: {gap}", width, "") for gap in report.unchecked)


def finding_to_text(finding: Finding, now: float | None, width: int = 100) -> str:
    """A heading, the facts, the next step, and the evidence. With no `now`, the finding has a span and no age."""
    about = [finding.host] if finding.host else []
    if finding.jobs:
        about.append(f"{counted(finding.job_count, 'job')} ({some(finding.jobs, 3)})")
    if finding.slots:
        about.append(f"{counted(len(finding.slots), 'slot')} ({some(finding.slots, 2)})")
    if finding.since is not None:
        about.append(
            _span_phrase(finding.since, finding.last_seen) if now is None else since_phrase(finding.since, now)
        )
    if finding.count > max(1, finding.job_count, len(finding.slots)):
        about.append(f"seen {finding.count:,} times")
    if finding.resolved:
        about.append("resolved")
    if finding.silenced:
        about.append("silenced")
    lines = [_tame(f"{finding.fault} ({finding.cause})  {', '.join(about)}".rstrip())]
    lines += [wrap(finding.reason, width), advice_to_text(finding, width)]
    return "\n".join([*lines, *map(evidence_to_text, finding.evidence)])


def evidence_to_text(item: Evidence) -> str:
    return _tame(f"    {item}")


def advice_to_text(finding: Finding, width: int) -> str:
    """Formats the next step. A command stands on a line of its own, so that it can be pasted."""
    advice = finding.advice
    return wrap(advice.addressed, width) + (f"\n    {advice.command}" if advice.command else "")


def since_phrase(since: float, now: float) -> str:
    """ "since 14:02 (38 min)"."""
    try:
        moment = time.strftime("%H:%M" if abs(now - since) < 20 * 3600 else "%Y-%m-%d %H:%M", time.localtime(since))
    except (OverflowError, OSError, ValueError):
        return "since an unknown time"
    return f"since {moment} ({duration(now - since)})"


def _span_phrase(first: float, last: float | None) -> str:
    """ "from 2012-01-31 14:02:09 to 14:40:11 (38 min)"."""
    if last is None or last <= first:
        return f"at {date_and_time(first)}"
    start, end = date_and_time(first), date_and_time(last)
    return f"from {start} to {end[11:] if end[:10] == start[:10] else end} ({duration(last - first)})"


def wrap(text: str, width: int, indent: str = "  ") -> str:
    """A paragraph that leaves addresses, paths and options whole."""
    return textwrap.fill(
        _tame(text),
        max(40, width),
        initial_indent=indent,
        subsequent_indent=indent or "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _tame(text: str) -> str:
    """Makes text safe to print. Nagios reads whatever follows a "|", on any line, as performance data."""
    return printable(text).replace("|", "\N{BROKEN BAR}")
