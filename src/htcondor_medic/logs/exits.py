"""The lines with which any daemon ends, and those in which the master tells of it. Several faults read them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_ANY_DAEMON, BY_MASTER, Messages
from htcondor_medic.logs.notes import Topic
from htcondor_medic.logs.routine import CAUGHT_SIGNAL, STOPPING

_PROGRAM = r"(?:.*?condor_(?P<daemon>[a-z_]+)\()?"
_NO_RESTART = "99"
"""The exit status of a daemon that has chosen to shut down."""
_ABORTED: Topic[bool] = Topic("aborted")
_ENDS_WITH_A_JOB = ("shadow", "starter", "dagman", "gridmanager", "transferer")
"""Their exit status tells what became of the job."""


class Abort(NamedTuple):
    daemon: str | None
    error: str
    file: str
    """The source file that the line names. Other programs also write ERROR, and name none."""


class Crash(NamedTuple):
    daemon: str | None
    signal: str | None


class ChildExit(NamedTuple):
    """With neither a signal nor a status, the master killed the daemon because it did not respond."""

    daemon: str
    signal: str | None
    status: str | None


def on_abort(messages: Messages) -> Callable[[Callable[[LogHistory, Line, Abort], None]], None]:
    def register(handler: Callable[[LogHistory, Line, Abort], None]) -> None:
        @messages.on(BY_ANY_DAEMON, 'ERROR "', r'(?P<error>.*?)(?:" ?at line \d+ in file (?P<file>\S*)|$)')
        def read(history: LogHistory, line: Line, found: dict[str, str]) -> None:
            daemon, file = line.writer, found.get("file", "")
            if not history.live and daemon != "starter":  # a paste may not show whose log it is
                by_shadow = line.job or re.search("shadow|NTreceivers|pseudo_ops|remoteresource", file)
                daemon = "shadow" if by_shadow else "starter" if "starter" in file and daemon != "shadow" else daemon
                daemon = "dagman" if "condor_dagman" in file else daemon
            if not history.live:
                history.notes.remember(line, _ABORTED, True)
            handler(history, line, Abort(daemon, found.get("error", "").rstrip('."'), file))

    return register


def on_crash(messages: Messages) -> Callable[[Callable[[LogHistory, Line, Crash], None]], None]:
    """Registers a handler for a crash. A stack dump has no time on its lines, so it is read only in saved logs."""

    def register(handler: Callable[[LogHistory, Line, Crash], None]) -> None:
        @messages.on(BY_ANY_DAEMON, "Caught signal", rf" (?P<signal>\d+){_PROGRAM}", saved_only=True)
        @messages.on(BY_ANY_DAEMON, "Stack dump for process", rf" \d+{_PROGRAM}", saved_only=True)
        def read(history: LogHistory, line: Line, found: dict[str, str]) -> None:
            if "signal" in found or not history.notes.recall(line, CAUGHT_SIGNAL, within=0):
                handler(history, line, Crash(found.get("daemon", line.writer), found.get("signal")))

    return register


def on_error_exit(messages: Messages) -> Callable[[Callable[[LogHistory, Line, ChildExit], None]], None]:
    """Registers a handler for an exit with an error.

    A daemon's own last line, in saved logs, if it has an error status and no ERROR line has said why.
    """
    before = r"\*{4} \S+ \((?i:condor)_(?P<daemon>\w+)\) (?:pid \d+ )?"

    def register(handler: Callable[[LogHistory, Line, ChildExit], None]) -> None:
        @messages.on(BY_ANY_DAEMON, "EXITING WITH STATUS", r" (?P<status>\d+)", before=before, saved_only=True)
        def read(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
            daemon, status = found["daemon"].lower(), found["status"]
            if daemon in _ENDS_WITH_A_JOB:
                return True
            if status not in ("0", _NO_RESTART) and not history.notes.recall(line, _ABORTED, within=2):
                handler(history, line, ChildExit(daemon, None, status))
            return False

    return register


def on_child_exit(messages: Messages) -> Callable[[Callable[[LogHistory, Line, ChildExit], None]], None]:
    """Registers a handler for the exit of a master's child. Only for an exit that the master did not ask for."""
    how = r"(?:died due to (?:signal |exception )?(?P<signal>\w+)|exited with status (?P<status>\d+)|was killed)"

    def register(handler: Callable[[LogHistory, Line, ChildExit], None]) -> None:
        @messages.on(BY_MASTER, "The ", rf"(?P<daemon>[A-Z]\w*) \(pid (?P<pid>\d+)\) {how}")
        def read(history: LogHistory, line: Line, found: dict[str, str]) -> None:
            asked = history.notes.recall(line, STOPPING, found["pid"], within=86400)
            if not asked and found.get("status") not in ("0", _NO_RESTART):
                handler(history, line, ChildExit(found["daemon"].lower(), found.get("signal"), found.get("status")))

    return register


def on_child_start(messages: Messages) -> Callable[[Callable[[LogHistory, Line, str], None]], None]:
    """The handler gets the daemon. A live series of crashes outlasts each restart, so this is only for saved logs."""

    def register(handler: Callable[[LogHistory, Line, str], None]) -> None:
        @messages.on(BY_MASTER, "Started DaemonCore process", r' "[^"]*condor_(?P<daemon>\w+)', saved_only=True)
        def read(history: LogHistory, line: Line, found: dict[str, str]) -> None:
            handler(history, line, found["daemon"])

    return register
