"""Tells a schedd that hangs from one that is down or refuses us, by how condor_q failed."""

from __future__ import annotations

import re

from htcondor_medic.facts.schedd import is_hung

_FAILURE = re.compile(r"-- Failed to fetch ads from: \S+ : (\S+)\n(.*?)(?=\n-- |\Z)", re.DOTALL)
_REFUSED = re.compile("AUTHENTICATE:100[34]|DENIED|SECMAN:2010|Failed to connect")


def unresponsive(errors: list[tuple[float, str]]) -> list[str]:
    """Remarks on each schedd that took condor_q's connection and then let its whole timeout pass."""
    remarks = []
    for silence, text in errors:
        if (failure := _FAILURE.search(text)) and is_hung(not _REFUSED.search(failure[2]), silence):
            from htcondor_medic.faults.schedd_unresponsive import FAULT

            finding = FAULT.finding("Unknown", failure[1], {})
            remarks += [f"{finding.fault}: {finding.reason} Your jobs are still in its queue.", str(finding.advice)]
    return remarks
