"""Finds the errors of HTCondor's tools among the entries of a paste, and joins the lines of each."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from htcondor_medic.facts.hold_reasons import find_reason
from htcondor_medic.logs.scanner import MAX_LINE
from htcondor_medic.saved.paste.error_words import OF_A_TOOL, OF_ANY_PROGRAM, STACK
from htcondor_medic.saved.paste.join_lines import ATTRIBUTE, COMMAND, PastedEntry

MAX_ERRORS = 20
"""Distinct errors that are kept of one file."""

_AFTER_A_COMMAND = re.compile(
    r"\b(?:ERROR\b|Error:)|\bJob \d+\.\d+ not (?:found|held|running)|Permission denied|command not found"
    r"|\b(?:Failed|Unable) to |\bCan't "
)
_SUBMITTING = re.compile(r"Submitting job\(s\)\.*")
_GOES_ON = re.compile(
    rf"Extra Info:|Number of submitted|Couldn't find/|Can't send|'; BAIL|Queue transaction failed|{STACK}"
    r"|ERROR: (?:Failed to (?:parse|queue|set)|\"\S+\" already exists)"
)
_ABOUT_JOBS = re.compile(r"^\d+\.\d+ |-- Schedd:|HOLD_REASON|Hold ?[Rr]eason|Error from ")
"""Output that quotes the errors of jobs, which are not the tool's own."""
_NEAR = 3
"""An error in no known words counts as a tool's if it follows the command within so many lines."""


class Marked(NamedTuple):
    entry: PastedEntry
    is_error: bool = False
    is_of_a_tool: bool = False
    """If not, a daemon or any other program may have printed the error."""
    tool: str = ""


def marked(entries: Iterable[PastedEntry]) -> Iterator[Marked]:
    """The entries, with each error as one entry that starts with its first word."""
    tool, before, error = "", None, None
    for entry in entries:
        if error and not entry.stamped and _goes_on(error.entry.text, entry):
            text = f"{error.entry.text} {entry.text}"[:MAX_LINE]
            is_of_a_tool = error.is_of_a_tool or bool(OF_A_TOOL.search(entry.text))
            error = error._replace(entry=error.entry._replace(text=text), is_of_a_tool=is_of_a_tool)
            continue
        yield from [error] if error else []
        command = _command_in(entry)
        is_output = bool(command or (before and entry.number - before.number <= _NEAR))
        tool, before = command or (tool if is_output else ""), entry if command else None
        start, is_of_a_tool = _start_of_error(entry, is_output=is_output)
        if start is None:
            error = None
            yield Marked(entry, tool=tool)
        else:
            yield from [Marked(entry._replace(text=entry.text[:start].rstrip()), tool=tool)] if start else []
            error = Marked(PastedEntry(entry.number, entry.text[start:], False), True, is_of_a_tool, tool)
    yield from [error] if error else []


def in_another_log(entry: str) -> str:
    """A tool's error in an entry that has a time, as a workflow program logs it. Empty if there is none."""
    for start in re.finditer(rf"\b(?:ERROR|Error): (?!{STACK})", entry[:1000]):
        if OF_A_TOOL.match(entry, start.start()):
            return entry[start.start() :]
    return ""


def _command_in(entry: PastedEntry) -> str:
    """The tool that an entry shows being run."""
    if entry.stamped or entry.is_prose:
        return ""
    if command := re.match(COMMAND, entry.text):
        return f"condor_{command[0].rpartition('condor_')[2]}"
    return "condor_submit" if _SUBMITTING.match(entry.text) else ""


def _start_of_error(entry: PastedEntry, *, is_output: bool) -> tuple[int | None, bool]:
    """Where an error starts, and whether it is a tool's. `is_output` says that the entry follows a tool's command."""
    text = entry.text
    if entry.stamped or ATTRIBUTE.match(text) or (entry.is_prose and not text.startswith("ERROR: ")):
        return None, False
    is_about_jobs = bool(_ABOUT_JOBS.search(text)) or find_reason(text) is not None
    own = OF_A_TOOL.match(text) if is_about_jobs else OF_A_TOOL.search(text)
    if own and own.start() and not OF_ANY_PROGRAM.match(own[0]) and (not is_output or "WARNING" in text[: own.start()]):
        own = None  # the same words also end warnings, and daemons' own messages
    other = _AFTER_A_COMMAND.search(text) if is_output and not is_about_jobs else OF_ANY_PROGRAM.match(text)
    start = min((found.start() for found in (own, other) if found), default=None)
    return start, bool(own or _SUBMITTING.search(text))


def _goes_on(error: str, entry: PastedEntry) -> bool:
    if re.match(COMMAND, entry.text):
        return False
    if error.endswith("into the queue."):  # the schedd's reason follows, in the site's own words
        return entry.text.startswith("ERROR:")
    return bool(_GOES_ON.match(entry.text)) or (not entry.is_prose and error.endswith((":", "ERROR")))
