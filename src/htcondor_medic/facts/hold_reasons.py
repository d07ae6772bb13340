"""A hold's attributes from its words, for the logs and listings that give no HoldReasonCode."""

from __future__ import annotations

import re
from typing import Any

OVER_LIMIT = 34

_CODES = {
    r"via condor_hold|Python-initiated action|.*\(by user \S+\)$": 1,
    r"The job attribute \w+ expression .* evaluated to UNDEFINED": 5,
    r"The job attribute (?:PeriodicHold|OnExitHold)": 3,
    r"The system macro \w+ expression .* evaluated to UNDEFINED": 27,
    r"The system macro SYSTEM_|.{0,60} by SYSTEM_PERIODIC_HOLD": 26,
    r"submitted on hold": 15,
    r"Spooling input data": 16,
    r"Cannot access initial working directory": 14,
    r"Failed to initialize user log": 22,
    r"The job exceeded allowed job duration": 46,
    r"The job exceeded allowed execute duration": 47,
    r"Job missed deferred execution time": 20,
    r"Transfer output files failure|STARTER at \S+ failed to send": 12,
    r"Transfer input files failure|SHADOW at \S+ failed to send": 13,
    r"(?:Docker j|J)ob has gone over|Job has exceeded allocated|Job has encountered an out-of-memory": OVER_LIMIT,
    r"Failed to execute ": 6,
    r"Failed to open .* as standard (?:output|error)": 7,
    r"Failed to open .* as standard input": 8,
    r"Singularity test failed": 45,
    r"Cannot start container|Unable to (?:find image|Launch Container)|Error running docker job": 35,
    r"PREPARE_JOB\w* \(.{1,200}?\) failed": 19,
    r"SHADOW_PREPARE_JOB\w* \(.{1,200}?\) failed": 48,
    r"Job credentials are not available|Proxy about to expire": 4,
    r"TransferInputSizeMB \(\d+\) is greater than": 32,
    r"Starter failed to upload checkpoint": 36,
    r"FILETRANSFER:1:(?=.{0,500}(?i:upload))": 12,
    r"FILETRANSFER:1:": 13,
}
_FROM = r"(?:Error from (?:starter on )?\S+ )?(?:Failed to transfer files: )?"
_WORDINGS = f"{_FROM}(?:({')|('.join(_CODES)}))"
_ALSO_SAID_OF_OTHER_THINGS = (
    r"(?!via condor_hold).*\(by user \S+\)$|Failed to execute [^']|FILETRANSFER|Unable to find|Cannot start"
    r"|The system macro SYSTEM_PERIODIC_(?:REMOVE|RELEASE|VACATE)|The job attribute PeriodicRe"
)
_SLOT = re.compile(r"(?:Error from|execution point) (?:starter on )?([^\s@]{1,80}@[\w@.-]{0,300}\w)")


def code_of(reason: str) -> int:
    """0 for words that HTCondor did not choose."""
    found = re.match(_WORDINGS, reason[:600])
    return list(_CODES.values())[found.lastindex - 1] if found and found.lastindex else 0


def find_reason(text: str) -> int | None:
    """Where a hold reason in HTCondor's own words starts, in text that has nothing else to mark one."""
    for start in (0, *(gap.end() for gap in re.finditer(r"""(?:: |\s["'`]|^["'`])""", text[:600]))):
        reason = text[start : start + 600]
        if code_of(reason) and not re.match(_ALSO_SAID_OF_OTHER_THINGS, reason):
            return start
    return None


def hold_attributes(reason: str, code: int | None = None, subcode: int = 0) -> dict[str, Any]:
    slot = _SLOT.search(reason[:600])
    return {
        "HoldReason": reason[:1000],
        "HoldReasonCode": code_of(reason) if code is None else code,
        "HoldReasonSubCode": subcode,
        **({"LastRemoteHost": slot[1]} if slot else {}),
    }


def end_hold(ad: dict[str, Any]) -> None:
    """As the schedd does when a job is released or removed."""
    for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode"):
        if name in ad:
            ad[f"Last{name}"] = ad.pop(name)
