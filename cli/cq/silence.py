"""Tells a schedd that hangs from one that is down or refuses us, by how condor_q failed."""

from __future__ import annotations

import re

_FAILURE = re.compile(r"-- Failed to fetch ads from: \S+ : (\S+)\n(.*?)(?=\n-- |\Z)", re.DOTALL)
_OTHER_TROUBLE = re.compile("AUTHENTICATE:100[34]|DENIED|SECMAN:2010|Failed to connect")
_LEAST_SILENCE = 18
"""condor_q waits 20 s for a schedd, whatever Q_QUERY_TIMEOUT says."""


def unresponsive(errors: list[tuple[float, str]]) -> list[str]:
    """Remarks on each schedd that took condor_q's connection and then let its whole timeout pass."""
    remarks = []
    for silence, text in errors:
        failure = _FAILURE.search(text)
        if failure and silence >= _LEAST_SILENCE and not _OTHER_TROUBLE.search(failure[2]):
            remarks += [
                f"ScheddUnresponsive: the schedd on {failure[1]} is there, but gave no answer in {silence:.0f} s.",
                f"Your jobs are still in its queue. Admin: run condor_medic check on {failure[1]}.",
                "Do not delete job_queue.log: it is the queue, and every job would be lost.",
            ]
    return remarks
