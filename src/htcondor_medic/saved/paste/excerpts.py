"""Reads logs as people paste them: mixed with each other and with prose, and under any name."""

from __future__ import annotations

import functools
import html
import re
from collections.abc import Iterator

import click

from htcondor_medic.conditions.words import without_numbers
from htcondor_medic.facts.hold_reasons import hold_attributes
from htcondor_medic.logs import timestamps
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.scanner import EVENT, MAX_LINE, MessageIndex, words_of
from htcondor_medic.saved import events
from htcondor_medic.saved.jobs import analyses, quoted_holds, tool_output
from htcondor_medic.saved.jobs.records import NO_ID
from htcondor_medic.saved.paste import errors
from htcondor_medic.saved.paste.errors import Marked
from htcondor_medic.saved.paste.join_lines import ATTRIBUTE, COMMAND, LOG_NAME, PastedEntry, entries
from htcondor_medic.saved.scanner import DAGMAN, PastedError, SavedScanner

_BY_NAME = {"Sched": "schedd", "Starter": "starter", "Start": "startd", "Master": "master", "Shadow": "shadow"}
_DAEMON_PATTERNS = re.compile(
    r"\(CONDOR_(?P<banner>\w{1,30})\) STARTING UP"
    r"|(?P<dagman>Event: ULOG_|DAG status: \d|Of \d{1,9} nodes total|Node \S{1,99} job proc \(|BAD EVENT"
    r"|Submitting \w{0,8}Condor Node|submit attempt failed|Rescue DAG|\(condor_DAGMAN\)|Aborting DAG|DAG Input file"
    r"|job proc\(s\) currently held|the following (?:job|Node)\(s\) failed|Currently monitoring \d|Job submit try \d)"
    r"|(?P<schedd>Negotiating for |Finished negotiating|Started shadow for|Match record \(|Shadow pid \d"
    r"|REQUEST_CLAIM to|Sent ad to (?:central|\d)|TransferQueueManager|Request was NOT accepted"
    r"|job_queue\.log|Number of Active Workers)"
    r"|(?P<startd>\b(?:slot|vm)[\d_]{1,12}: |Starter pid \d|State change: |Changing (?:state|activity)"
    r"|command_request_claim|for command 44[24] |Sending DC_SET_READY)"
    r"|(?P<shadow>Initializing a \w{1,20} shadow|\([\d?]{1,10}\.[\d?]{1,10}\) \(\d{1,10}\):)"
    r"|(?P<starter>Submitting machine is|About to exec|Starting a \w{1,20} universe job|JobInfoCommunicator"
    r"|ommunicating with (?:condor_)?shadow|USER_JOB_WRAPPER file|setting the orig job)"
    r"|(?P<master>Started DaemonCore process|The [A-Z_]{1,30} \(pid \d|Sent SIG\w{1,6} to [A-Z]|Sending obituary"
    r"|InstanceLock)"
    r"|(?P<negotiator>Started Negotiation Cycle|Phase \d[.\d]{0,4}: |Matched \d{1,10}\.\d{1,10} )"
    r"|(?P<collector>Got QUERY_\w|Housekeeper: |Ad {0,20}: Inserting)"
    r"|(?P<job_router>JobRouter[: ])"
    rf"|(?P<tool>^{COMMAND}|^-- (?:Failed to fetch|Schedd:|Submitter:)|^Couldn't find/"
    r"|^Error: (?:communication error|Couldn't contact)"
    r"|^ERROR: Failed to connect to (?:local )?queue)"
)
_VOCABULARY = re.compile(
    r"[Cc]ondor|CONDOR|DaemonCore|SECMAN|CEDAR|AUTHENTICATE|ClassAd|SharedPort|CCB(?:Listener|Client)|\(pid:\d+\)"
    r"|\(D_[A-Z]|<[\d.]+:\d+[?>]|\b(?:schedd|startd|DAGMan)\b|for command \d|\" at line \d+ in file"
)
_ANY_SIGN = re.compile(r"ondor|CONDOR|[0-9]:[0-9][0-9]|[0-9]\.[0-9]|EventTypeNumber|JobStatus|SECMAN|startd|Lock")
"""A long text without any of these is not worth a closer look."""
_TYPOGRAPHY = {"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\u2026": "...", "\xa0": " "}
_ENTITY = re.compile(r"&#?\w{1,10};")
_INVISIBLE = dict.fromkeys("\0\ufeff\u200b", "")
_MASKED_EVENT = re.compile(
    rf"\b(0\d\d) \((?!\d+\.-?\d+\.-?\d+\))[^()\n]{{1,40}}\)(?= {{1,4}}(?:{timestamps.STAMP}|.{{0,30}}Job was held))"
)
"""The start of an event whose job id a person has hidden."""
_MASKED_ANALYSIS = re.compile(r"(?<!\S)(?!\d+\.\d+:)[^\s>#]\S{0,30}:(?= +(?:Run analysis summary|Job is \w+\.))")

_AS_WRITTEN = re.compile(r"\t|    [A-Z]|\.\.\.$|\w+ = |$")
"""The lines without a timestamp that HTCondor itself writes in numbers."""
_LONG_GAP = re.compile("(" + "\n" * 500 + "+)")
_SAMPLE = 2000
_SMALL = 64 << 10


def read(scanner: SavedScanner, text: str, source: str, number: int) -> tuple[bool, int]:
    """Reads a block of a file, from the line of that number on.

    Returns whether it is recognised as HTCondor's, and the number of the line after it. A large block that looks as
    HTCondor wrote it is only scanned, which is much quicker.
    """
    if len(text) > _SMALL:
        plain = events.as_text(text)
        filled = plain.strip()
        if not filled:
            return False, number + text.count("\n")
        lines = [line for sample in (filled[:_SAMPLE], filled[-_SAMPLE:]) for line in sample.split("\n")[1:-1]]
        writers = {
            _writer_of_shape(line[:200].translate(_NO_DIGITS)) for line in lines[::3] if not EVENT.match(line)
        } - {None}
        stamped = [line for line in lines if timestamps.read(line) or EVENT.match(line)]
        as_written = len(stamped) + sum(1 for line in lines if _AS_WRITTEN.match(line)) >= len(lines)
        if as_written and "\f" not in plain and len(writers) < 2 and (writers or any(map(_shows_htcondor, stamped))):
            scanner.writer = next(iter(writers), scanner.writer)
            if stamped and all(map(EVENT.match, stamped)):
                return True, number + scanner.scan_events(plain, source, number)
            if stamped and "\n...\n" not in plain:
                scan = scanner.scan_dagman if scanner.writer == DAGMAN else scanner.scan
                return True, number + scan(plain, source, number)
    is_foreign = len(text) > _SAMPLE and not _ANY_SIGN.search(text) and scanner.last.time is None
    recognised = False
    for piece in _LONG_GAP.split(text):
        if not (is_foreign or _LONG_GAP.match(piece)):
            recognised |= _read_paste(scanner, piece, source, number)
        number += piece.count("\n")
    return recognised, number


def writer_by_name(text: str) -> str | None:
    """The daemon whose log a file's name, or a line of prose, speaks of."""
    if "dagman.out" in text[:300]:
        return DAGMAN
    names = LOG_NAME.findall(text[:300]) if "Log" in text else None
    return _BY_NAME[names[-1]] if names else None


def _read_paste(scanner: SavedScanner, text: str, source: str, first: int) -> bool:
    text = _replace(click.unstyle(text), {**_TYPOGRAPHY, **_INVISIBLE})
    text = _MASKED_EVENT.sub(rf"\1 ({NO_ID}.0.0)", text)
    text = _MASKED_ANALYSIS.sub(f"{NO_ID}.000:", text) if "Run analysis summary" in text else text
    found = _read_tool_output(scanner, tool_output.Text(text, f"{scanner.origin}:tool", source, first))
    recognised = any(found)
    if found.ads and len(text) > _SMALL and not re.search(r"\n\d\d?/\d|\n\d{3} \(", text):
        return True
    is_listing = "HELD_SINCE" in text and not found.rows
    for excerpt in _excerpts(errors.marked(_clean_entries(text, scanner.index))):
        pasted = [marked.entry for marked, _ in excerpt]
        writers = [None if entry.is_prose or EVENT.match(entry.text) else _writer(entry.text) for entry in pasted]
        opening = next(filter(None, writers), None) or writer_by_name(pasted[0].text)
        for (marked, stamp), writer in zip(excerpt, [writers[0] or opening, *writers[1:]]):
            entry = marked.entry._replace(number=first + marked.entry.number - 1)
            quote, known = Quote(source, entry.number, entry.text[:800], None), False
            is_of_a_tool = marked.is_error and (marked.tool or (marked.is_of_a_tool and scanner.last.time is not None))
            if writer or is_of_a_tool:
                scanner.writer = None if writer in (None, "tool") else writer
            if marked.is_error and not scanner.writer and scanner.enter_error(entry.text, marked.tool, quote):
                known = True
            elif entry.stamped or not (entry.is_prose or ATTRIBUTE.match(entry.text)):
                known = scanner.enter(entry.text, source, entry.number, stamp)
                recognised = recognised or _is_htcondors(entry, known=known, has_writer=bool(writer))
            is_of_a_daemon = scanner.writer and scanner.last.time is None  # its log has lost its times
            if marked.is_error and not is_of_a_daemon and (marked.is_of_a_tool or not known):
                _add_error(scanner, PastedError(entry.text, marked.tool, quote, known))
                recognised |= marked.is_of_a_tool
            elif entry.stamped and not (known or scanner.writer) and (error := _logged_error(scanner, entry, quote)):
                _add_error(scanner, error)
                recognised = True
            elif not (known or EVENT.match(entry.text) or (scanner.dag and scanner.dag.nodes) or any(found[:2])):
                recognised |= _add_holds(scanner, entry, quote, is_listing=is_listing)
    return recognised


def _is_htcondors(entry: PastedEntry, *, known: bool, has_writer: bool) -> bool:
    """Whether an entry has two of: a time, a known message, a daemon's pattern, and HTCondor's words."""
    known = known and ('ERROR "' not in entry.text or " at line " in entry.text)  # other programs write this too
    signs = entry.stamped + known + bool(has_writer and _writer(entry.text)) + _shows_htcondor(entry.text)
    return signs >= 2 and (entry.stamped or known)


def _logged_error(scanner: SavedScanner, entry: PastedEntry, quote: Quote) -> PastedError | None:
    """Reads a tool's error that another program has logged."""
    text = "" if EVENT.match(entry.text) else errors.in_another_log(entry.text)
    return PastedError(text, "", quote, scanner.enter_error(text, "", quote)) if text else None


def _add_error(scanner: SavedScanner, error: PastedError) -> None:
    if len(scanner.tool_errors) < errors.MAX_ERRORS:
        scanner.tool_errors.setdefault(without_numbers(error.text), error)


def _add_holds(scanner: SavedScanner, entry: PastedEntry, quote: Quote, *, is_listing: bool) -> bool:
    """Adds the hold reasons that an entry quotes, and says whether there are any. Of daemons' lines, only DAGMan's."""
    words = words_of(entry.text) if entry.stamped else entry.text
    if (entry.stamped or ATTRIBUTE.match(words)) and not re.match(r'Hold reason:|"?HoldReason\b', words):
        return False
    holds = list(quoted_holds.holds_in(words, is_prose=entry.is_prose, is_in_listing=is_listing))
    if not holds and scanner.last.time is None and re.match(r"Error from \S+@\S+: ", words):
        holds = [hold_attributes(words)]  # beside a log, it may be a stray line of another event
    for hold in holds:
        scanner.jobs.add_quoted_hold(hold, f"{scanner.origin}:tool", quote)
    return bool(holds)


def _read_tool_output(scanner: SavedScanner, text: tool_output.Text) -> tool_output.Found:
    found = tool_output.read(scanner.jobs, text)
    if analyses.SIGN.search(text.text) and analyses.read(scanner.jobs, text):
        found = found._replace(rows=True)
    scanner.has_bare_listing |= found.bare_listing
    return found


def _clean_entries(text: str, index: MessageIndex) -> Iterator[PastedEntry]:
    if re.search('"Event|"MyType', text):  # join the events' own lines before they are read
        lines = [line if len(line) > MAX_LINE else "" for line in text.split("\n")]
        for entry in entries(text, index):
            lines[entry.number - 1] = lines[entry.number - 1] or entry.text
        text = events.as_text("\n".join(lines))
    return (
        entry._replace(text=html.unescape(entry.text)) if _ENTITY.search(entry.text) else entry
        for entry in entries(text, index)
    )


def _replace(text: str, table: dict[str, str]) -> str:
    for old, new in table.items():
        text = text.replace(old, new)
    return text


def _excerpts(pasted: Iterator[Marked]) -> Iterator[list[tuple[Marked, timestamps.Stamp | None]]]:
    """Runs of entries from one log. Another may start where the time steps back, or prose names a log."""
    run: list[tuple[Marked, timestamps.Stamp | None]] = []
    latest = 0.0
    for marked in pasted:
        entry = marked.entry
        stamp = timestamps.read(entry.text) if entry.stamped else None
        if stamp and stamp.time:
            turn, latest = not -2 < stamp.time - latest < 86400 and latest > 0, stamp.time
        elif turn := not entry.stamped and bool(writer_by_name(entry.text) or re.match(COMMAND, entry.text)):
            latest = 0
        if turn and run:
            yield run
            run = []
        run.append((marked, stamp))
    if run:
        yield run


def _writer(entry: str) -> str | None:
    match = _DAEMON_PATTERNS.search(entry, 0, 200)
    return match and (match["banner"] or match.lastgroup or "").lower()


_NO_DIGITS = str.maketrans("123456789", "0" * 9)
_writer_of_shape = functools.lru_cache(maxsize=4096)(_writer)


def _shows_htcondor(entry: str) -> bool:
    return bool(EVENT.match(entry) or _VOCABULARY.search(entry))
