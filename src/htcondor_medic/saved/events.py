"""Rewrites the XML and JSON forms of a job's event log as the text form, keeping every line's number."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from htcondor_medic.logs.ad_text import json_and_xml_ads

MARK = "EventTypeNumber"
"""Every event in either form has this."""

_ENDING = (
    "[(1) Normal termination (return value {ReturnValue})][(0) Abnormal termination (signal {TerminatedBySignal})]"
)
_CODES = "[Code {HoldReasonCode} Subcode {HoldReasonSubCode}]"
_USAGE = (
    "[Partitionable Resources : Disk (KB) : {DiskUsage} {RequestDisk} {Disk}]"
    "[Memory (MB) : {MemoryUsage} {RequestMemory} {Memory}]"
)
_WORDS = {
    0: "Job submitted from host: [{SubmitHost}][{LogNotes}]",
    1: "Job executing on host: [{ExecuteHost}][SlotName: {SlotName}]",
    3: "Job was checkpointed.",
    4: "Job was evicted. [Code {ReasonCode} Subcode {ReasonSubCode}][{Checkpointed}(1) Job was checkpointed.]"
    f"[{{TerminatedAndRequeued}}(0) Job terminated and was requeued]{_ENDING}[Reason: {{Reason}}]{_USAGE}",
    5: f"Job terminated. {_ENDING}",
    6: "Image size of job updated: [{Size}][{MemoryUsage} - MemoryUsage of job (MB)]",
    7: "Shadow exception! [{Message}]",
    9: "Job was aborted. [{Reason}]",
    10: "Job was suspended.",
    11: "Job was unsuspended.",
    12: f"Job was held. [{{HoldReason}}]{_CODES}",
    13: "Job was released. [{Reason}]",
    21: f"Error from [{{Daemon}}]on [{{ExecuteHost}}:][{{ErrorMsg}}]{_CODES}",
    22: "Job disconnected, attempting to reconnect [{DisconnectReason}]"
    "Trying to reconnect to [{StartdName}][{StartdAddr}]",
    23: "Job reconnected to [{StartdName}]",
    24: "Job reconnection failed [{Reason}]Can not reconnect to [{StartdName}, rescheduling job]",
}
"""A part in brackets is left out if one of its attributes is absent or false."""
_NAME = re.compile(r"{(\w+)}")
ATTRIBUTES = frozenset(
    {MARK, "Cluster", "Proc", "EventTime", "CriticalError", *_NAME.findall("".join(_WORDS.values()))}
)


def as_text(text: str) -> str:
    """The text with each XML or JSON event rewritten. Events that share a line are separated by form feeds."""
    if MARK not in text:
        return text
    pieces, done = [], 0
    for start, end, event in json_and_xml_ads(text, ATTRIBUTES):
        if start >= done and (line := _line(event)):
            own_line = text.rfind("\n", done, start) + 1  # whatever stands before it there, such as "["
            pieces += [
                text[done:own_line] if own_line else "\f" * bool(done),
                line,
                "\n" * text.count("\n", start, end),
            ]
            done = end
    return "".join([*pieces, text[done:]])


def _line(event: Mapping[str, Any]) -> str | None:
    kind, cluster, proc = (event.get(name) for name in (MARK, "Cluster", "Proc"))
    if not (isinstance(kind, int) and isinstance(cluster, int) and isinstance(proc, int)):
        return None

    def filled(part: re.Match[str]) -> str:
        values = {name: event.get(name) for name in _NAME.findall(part[1])}
        if any(value is None or value is False for value in values.values()):
            return ""
        return (
            part[1].format_map({name: "" if value is True else str(value)[:4000] for name, value in values.items()})
            + " "
        )

    words = re.sub(r"\[(.*?)\]", filled, _WORDS.get(kind, "") if event.get("CriticalError", True) else "")
    return " ".join(f"{kind:03} ({cluster}.{proc}.0) {event.get('EventTime', '')} {words}".split())
