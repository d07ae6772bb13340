"""The stages that follow a hook's findings from opening to end: in its journal, and in its daemon's ad.

The ad keeps a finding that has ended for two of its updates, so that the central manager misses none.
"""

from __future__ import annotations

import zlib
from typing import TypedDict

from htcondor_medic.attributes import OF_CHANGES, Ad, number, string
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import merge
from htcondor_medic.observe.context import NOT_RETESTED
from htcondor_medic.observe.owners import jobs_by_owner
from htcondor_medic.reports.entries import MAX_ENTRIES, fitted, to_entry
from htcondor_medic.run.loop import PassResult, Stage
from htcondor_medic.settings import DISABLE
from htcondor_medic.store.journal import Details, Journal
from htcondor_medic.store.report_json import finding_to_dict

_MAX_OPENED = 50
"""In one pass. The rest follow on later passes."""
_OPEN_BYTES, _ENDED_BYTES = 40_000, 12_000


class _Memory(TypedDict, total=False):
    open: dict[str, Ad]
    """The entry of each finding that is not known to be over, by id."""
    ended: list[Ad]
    """Newest first."""
    checksum: int
    changed_at: int


def write_journal(result: PassResult) -> None:
    if not result.storage.can_store:
        return
    journal, now, open_findings = Journal(result.storage.directory.path), result.context.now, result.state.open_findings
    current = {finding.id: finding for finding in result.report.findings}
    for name, fault in list(open_findings.items()):
        if name not in current and _is_closed(result, name, fault):
            journal.write(now, "closed", name, fault, _why_closed(result, name, fault))
            del open_findings[name]
    for finding in [finding for name, finding in current.items() if name not in open_findings][:_MAX_OPENED]:
        journal.write(
            now, "opened", finding.id, finding.fault, finding.reason, Details(details=finding_to_dict(finding))
        )
        open_findings[finding.id] = finding.fault


def _is_closed(result: PassResult, name: str, fault: str) -> bool:
    """Whether a finding that this pass does not have is known to be gone."""
    is_unknown = fault in result.unknown.faults or result.context.settings.disabled.issuperset(FAULTS)
    return name in result.explained_by or not is_unknown


def _why_closed(result: PassResult, name: str, fault: str) -> str:
    if name in result.explained_by:
        return f"it is now part of a {result.explained_by[name]}"
    if fault in result.context.settings.disabled:
        return _DISABLED
    memory: _Memory = result.context.memory.of("changes")
    why = _why_not_retested(result, memory.get("open", {}).get(name, {"Fault": fault}))
    return f"it was not retested: {why}" if why else "it is over"


def _why_not_retested(result: PassResult, entry: Ad) -> str:
    """Why the finding has ended without a retest. Empty if the finding's end was seen."""
    if entry["Fault"] in result.context.settings.disabled:
        return _DISABLED
    by_host: dict[str, str] = result.context.memory.of(NOT_RETESTED).get(entry["Fault"], {})
    return by_host.get(string(entry, "Host")) or by_host.get("", "")


def list_changes(result: PassResult) -> None:
    """Gives the attributes `OF_CHANGES`. The time of change moves only with what the central manager must hear soon."""
    memory: _Memory = result.context.memory.of("changes")
    now, before = int(result.context.now.wall), memory.get("open", {})
    findings = {finding.id: finding for finding in merge(symptom.for_the_pool for symptom in result.symptoms)}
    owners = jobs_by_owner(result.context, list(findings.values())[:MAX_ENTRIES])
    listed = {
        name: {**to_entry(finding, owners.get(name, {})), "Opened": before.get(name, {}).get("Opened", now)}
        for name, finding in list(findings.items())[:MAX_ENTRIES]
    }
    gone = {name: entry for name, entry in before.items() if name not in findings}
    unknown = {name: entry for name, entry in gone.items() if not _is_closed(result, name, entry["Fault"])}
    just_ended = [
        {**entry, "Ended": now, "NotRetested": _why_not_retested(result, entry) or None}
        for name, entry in gone.items()
        if name not in unknown and name not in result.explained_by
    ]
    result.context.memory.take(NOT_RETESTED)
    kept_for = 2 * result.context.update_interval + result.context.settings.stale_after
    places = {(finding.fault, finding.host) for finding in findings.values()}  # one whose cause changes has not ended
    recent = (one for one in (*just_ended, *memory.get("ended", ())) if abs(now - number(one, "Ended")) < kept_for)
    ended = fitted((one for one in recent if (one["Fault"], one.get("Host")) not in places), _ENDED_BYTES)
    actions = [action for action in result.actions if abs(now - number(action, "Time")) < kept_for]
    outline = sorted((name, one.severity.value, one.job_count.bit_length()) for name, one in findings.items())
    checksum = zlib.crc32(repr((outline, bool(result.context.unchecked), result.last_action)).encode())
    if just_ended or checksum != memory.get("checksum"):
        memory["checksum"], memory["changed_at"] = checksum, max(now, memory.get("changed_at", 0) + 1)
    memory["open"], memory["ended"] = {**unknown, **listed}, ended
    values = fitted(listed.values(), _OPEN_BYTES) or None, ended or None, actions or None, memory["changed_at"]
    result.attributes.update(zip(OF_CHANGES, values))


_DISABLED = f"it is no longer checked, because of {DISABLE.name}"
JOURNAL = Stage("the journal", write_journal)
CHANGES = Stage("the findings that have ended", list_changes)
