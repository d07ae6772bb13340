"""The errors of HTCondor's tools. Their words are alike for a schedd that hangs, is down or refuses them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_ANY_DAEMON, Messages
from htcondor_medic.logs.routine import READ_TIMED_OUT

_PHRASES = {
    "Failed to fetch ads from": r"(?::? (?P<address><[^>]*>))?",
    "DCSchedd: authentication failure": "",
    "DCSchedd::actOnJobs": "",
    "Failed to connect to local queue manager": "",
    "Failed to connect to queue manager": "",
    "Can't connect to queue manager": "",
    "SECMAN:2007:This service is running": "(?=.*did not respond)",
}


class ToolError(NamedTuple):
    host: str | None
    """The schedd's."""
    refused: bool
    timed_out: bool


Handler = Callable[[LogHistory, Line, ToolError], None]


def on_tool_error(messages: Messages) -> Callable[[Handler], Handler]:
    """Registers a handler for a tool that could not talk to a schedd."""

    def register(handler: Handler) -> Handler:
        def read(history: LogHistory, line: Line, found: dict[str, str]) -> None:
            if not re.search(r"\bcollector |communication error|to startd", line.text):
                waited_for = history.notes.recall(line, READ_TIMED_OUT, within=30)
                refused = bool(re.search("AUTHENTICATE:1003|DENIED", line.text))
                timed_out = waited_for is not None or bool(re.search("SECMAN:2007|did not respond", line.text))
                handler(history, line, ToolError(history.peer_host(found) or waited_for or None, refused, timed_out))

        for phrase, after in _PHRASES.items():
            messages.on(BY_ANY_DAEMON, phrase, after, before="(?:-- |ERROR: )?", saved_only=True)(read)
        return handler

    return register
