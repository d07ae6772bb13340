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
    r"Cannot start container|Unable to find image|Error running docker job": 35,
}
_FROM = r"(?:Error from (?:starter on )?\S+ )?(?:Failed to transfer files: )?"
_WORDINGS = f"{_FROM}(?:({')|('.join(_CODES)}))"
_SLOT = re.compile(r"(?:Error from|execution point) (?:starter on )?([^\s@]{1,80}@[\w@.-]{0,300}\w)")


def code_of(reason: str) -> int:
    """0 for words that HTCondor did not choose."""
    found = re.match(_WORDINGS, reason[:600])
    return list(_CODES.values())[found.lastindex - 1] if found and found.lastindex else 0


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
