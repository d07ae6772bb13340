"""The errors of a tool that could not talk to a daemon. Only their details tell down from hung and from refused."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_ANY_DAEMON, Messages
from htcondor_medic.logs.routine import READ_TIMED_OUT


class Trouble(enum.Enum):
    """The value is a pattern for the error's words. The first member that fits counts."""

    CREDMON_SILENT = r"credmon did not process|(?i:timed? ?out waiting for (?:the )?credmon)"
    NO_ADDRESS = (
        r"Can't find address (?:of|for) (?:local )?(?:schedd|credd|master|startd|negotiator)"
        r"|Unable to locate local schedd"
        r"|locate\(credd\) failed|You probably saw this error because the condor_schedd"
    )
    SLOW_AUTHENTICATION = r"AUTHENTICATE:1006"
    REFUSED = r"AUTHENTICATE:1003|DENIED"
    NO_ANSWER = r"SECMAN:2007|did not respond"
    NO_CONNECTION = r":6001:|SECMAN:2003|startCommand to CredD failed"


class ToolError(NamedTuple):
    trouble: Trouble
    daemon: str
    host: str | None
    """The daemon's."""
    action: str
    """What has failed, such as "the removal". Empty if it is a query, or is not known."""


Handler = Callable[[LogHistory, Line, ToolError], None]

_TO_A_SCHEDD = (
    "Failed to fetch ads from",
    "DCSchedd: authentication failure",
    "DCSchedd::actOnJobs",
    "Failed to connect to local queue manager",
    "Failed to connect to queue manager",
    "Can't connect to queue manager",
    "SECMAN:2007:This service is running",
)
_ACTIONS = {
    "the removal": r"condor_rm\b|Couldn't find/remove",
    "the hold": r"condor_hold\b|Couldn't find/hold",
    "the release": r"condor_release\b|Couldn't find/release",
    "the edit": r"condor_qedit\b",
    "the submission": r"condor_submit|job credential|store_cred",
}
_NAMED = re.compile(
    r"(?:address (?:of|for) (?:local )?|condor_(?=schedd)|locate\(|to (?=CredD))"
    r"(?P<daemon>schedd|credd|CredD|master|startd|negotiator)\b(?: (?:\S+@)?(?P<host>(?!is )[a-z\d][\w.-]*\w))?"
)
NAME_NOT_LISTED = (
    r"Collector has no record of schedd|cannot get address of schedd|Unable to locate remote schedd"
    r"|No such schedd named|Can't find address of schedd \S|^Can't find address for (?!local )\w+ \S"
)
"""The collector has no daemon of the name that a tool was given. A wrong name gives that as well as a dead daemon."""
_HANDLERS: list[Handler] = []


def on_tool_error(messages: Messages) -> Callable[[Handler], Handler]:
    """Registers a handler, for the errors in a paste and for those that a daemon logs of its own calls to a schedd."""

    def register(handler: Handler) -> Handler:
        def read(history: LogHistory, line: Line, found: dict[str, str]) -> None:
            if error := _error_in(history, line, ""):
                handler(history, line, error)

        for phrase in _TO_A_SCHEDD:
            messages.on(BY_ANY_DAEMON, phrase, before="(?:-- |ERROR: )?", saved_only=True)(read)
        _HANDLERS.append(handler)
        return handler

    return register


def read_pasted(history: LogHistory, line: Line, tool: str) -> bool:
    """Gives a tool's whole error to the handlers, and says whether it is one of theirs. The tool may be unknown."""
    if error := _error_in(history, line, tool):
        for handler in _HANDLERS:
            handler(history, line, error)
    return error is not None


def consequence(facts: Mapping[str, str]) -> list[str]:
    """A sentence that ties a fault to the command that failed, if its series has the `action` of a `ToolError`."""
    return [f"That is why {facts['action']} fails."] if "action" in facts else []


def _error_in(history: LogHistory, line: Line, tool: str) -> ToolError | None:
    text = line.text
    if re.search(rf"\bcollector (?!has)|communication error|to startd|^condor_\w+: CEDAR|{NAME_NOT_LISTED}", text):
        return None
    waited_for = history.notes.recall(line, READ_TIMED_OUT, within=30)
    trouble = next((trouble for trouble in Trouble if re.search(trouble.value, text)), None)
    if waited_for is not None and trouble in (None, Trouble.NO_CONNECTION):
        trouble = Trouble.NO_ANSWER
    action = next((action for action, sign in _ACTIONS.items() if re.search(sign, f"{tool} {text}")), "")
    action = action or ("the submission" if not tool and "to local queue manager" in text else "")
    named = _NAMED.search(text)
    if trouble is Trouble.CREDMON_SILENT:
        return ToolError(trouble, "credmon", None, action)
    if trouble is Trouble.NO_ADDRESS or (trouble and named):
        return ToolError(trouble, named["daemon"].lower() if named else "schedd", named and named["host"], action)
    if not trouble or not (action or tool == "condor_q" or any(phrase in text for phrase in _TO_A_SCHEDD)):
        return None
    address = re.search(r"<[^>]*>", text)
    host = history.peer_host({"address": address[0]}) if address else None
    return ToolError(trouble, "schedd", host or waited_for or None, action)
