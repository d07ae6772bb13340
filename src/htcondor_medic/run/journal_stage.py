"""The stage that writes in the journal when a finding opens and when it closes."""

from __future__ import annotations

from pathlib import Path

from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.run.loop import PassResult
from htcondor_medic.settings import DISABLE
from htcondor_medic.store.journal import Details, Journal
from htcondor_medic.store.report_json import finding_to_dict

_MAX_OPENED = 50
"""In one pass. The rest follow on later passes."""


def write_changes(directory: Path, result: PassResult) -> None:
    journal, now, open_findings = Journal(directory), result.context.now, result.state.open_findings
    current = {finding.id: finding for finding in result.report.findings}
    for name, fault in list(open_findings.items()):
        if name not in current and (why := _why_closed(result, name, fault)):
            journal.write(now, "closed", name, fault, why)
            del open_findings[name]
    for finding in [finding for name, finding in current.items() if name not in open_findings][:_MAX_OPENED]:
        journal.write(
            now, "opened", finding.id, finding.fault, finding.reason, Details(details=finding_to_dict(finding))
        )
        open_findings[finding.id] = finding.fault


def _why_closed(result: PassResult, name: str, fault: str) -> str | None:
    """None while it is not known to be over."""
    disabled = result.context.settings.disabled
    if name in result.explained_by:
        return f"it is now part of a {result.explained_by[name]}"
    if fault in result.unknown.faults or disabled.issuperset(FAULTS):
        return None
    return f"it is no longer checked, because of {DISABLE.name}" if fault in disabled else "it is over"
