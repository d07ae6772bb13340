"""The declaration of a kind of log line that matters."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line

if TYPE_CHECKING:
    Handler = Callable[[LogHistory, Line, dict[str, str]], bool | None]

BY_MASTER, BY_SCHEDD, BY_SHADOW, BY_STARTD, BY_STARTER = (
    ("master",),
    ("schedd",),
    ("shadow",),
    ("startd",),
    ("starter",),
)
IN_EVENT_LOG = ("job",)
BY_ANY_DAEMON = ("daemons",)
"""Any daemon may write it."""

SLOT_PREFIX = r"(?:(?P<slot_prefix>[A-Za-z]\w{0,40}\d)(?:\[[\d.]{1,24}\])?: )?"
"""What a startd puts before a line about one slot."""
JOB_PREFIX = r"Job \d{1,10}\.\d{1,10} "


class Message(NamedTuple):
    """A kind of line. It counts only where its writer starts it, since HTCondor also logs text that users chose.

    `phrase` is the literal text that finds it, fastest if it starts with a capital. `pattern` must match from the end
    of the line's header, and its named groups go to the handler with the `LogHistory` and the `Line`.

    For a routine line a handler returns a bool: True if lines that differ from it only in their numbers would change
    nothing more. Those are then passed over, until a handler returns None for a line that is not routine.
    """

    writers: tuple[str, ...]
    phrase: str
    pattern: str
    handler: Handler
    saved_only: bool = False

    def may_come_from(self, writer: str | None) -> bool:
        if writer is None:
            return self.writers != IN_EVENT_LOG
        return writer in self.writers or (writer not in IN_EVENT_LOG and BY_ANY_DAEMON[0] in self.writers)


class Messages:
    def __init__(self) -> None:
        self.lines: list[Message] = []

    def on(
        self, writers: tuple[str, ...], phrase: str, after: str = "", *, before: str = "", saved_only: bool = False
    ) -> Callable[[Handler], Handler]:
        """Registers a handler. `before` and `after` are patterns for the rest of the message."""

        def register(handler: Handler) -> Handler:
            prefix = SLOT_PREFIX if writers == BY_STARTD else ""
            self.lines.append(
                Message(writers, phrase, prefix + before + re.escape(phrase) + after, handler, saved_only)
            )
            return handler

        return register
