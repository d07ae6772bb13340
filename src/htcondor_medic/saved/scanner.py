"""A scanner for saved logs, which also follows each job through event logs and dagman.out."""

from __future__ import annotations

import functools
import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from htcondor_medic.attributes import job_order
from htcondor_medic.facts.bad_host import AT_ONCE
from htcondor_medic.logs import idle_slots, routine, timestamps, tools
from htcondor_medic.logs.attempts import Key
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.scanner import EVENT, MAX_LINE, MessageIndex, Scanner, words_of
from htcondor_medic.saved.jobs import event_log
from htcondor_medic.saved.jobs.dagman import Dag
from htcondor_medic.saved.jobs.records import MAX_RECORDS, JobRecords

DAGMAN = "dagman"
_ENTRIES_BEFORE = 6

_EVENT_OR_ENTRY, _ALL_BUT_SIZES = (
    re.compile(
        rf"\n(?:(0(?:0{kinds}|1[0-3]|2[1-4])) \(0{{0,9}}([0-9]{{1,10}})\.0{{0,9}}([0-9]{{1,10}})\."
        r"(?:[0-9]{1,3}\) ([0-9/-]{5,10} [0-9][0-9]:[0-9][0-9]):([0-5][0-9]) "
        r"(?:Job executing on host: (<[^>]{1,2000}>)(?:\n\tSlotName: [^@\n]{1,99}(@\S+)|)"
        r"|(Job terminated\.\n\t\(1\) Normal termination \(return value 0\))|)|)|[0-9][0-9]?/[0-9])"
    )
    for kinds in ("[0-9]", "[0-57-9]")
)
"""The start of an event that matters, with all that a routine one says; or the start of a daemon's line.

An empty alternative is quicker than "?".
"""
_WHOLE_EVENT = re.compile(r".*(?:\n[ \t].*){0,60}")
_SECONDS = {f"{second:02}": second for second in range(60)}


class PastedError(NamedTuple):
    text: str
    tool: str
    """Such as "condor_submit". Empty if the paste does not say."""
    quote: Quote
    is_known: bool
    """One of the faults reads this message."""


class SavedScanner(Scanner):
    def __init__(
        self, index: MessageIndex, history: LogHistory, jobs: JobRecords, origin: str, writer: str | None
    ) -> None:
        super().__init__(index, history, origin, writer)
        self.jobs = jobs
        self.dag: Dag | None = None
        self.has_bare_listing = False
        self.tool_errors: dict[str, PastedError] = {}
        """The first of each that differ in more than their numbers."""
        self._hosts: dict[tuple[str, str | None], str | None] = {}
        self._running_in_detail: set[str] = set()
        """The running jobs that have a record. Only their image size is kept."""
        self._recent: deque[tuple[int | None, str]] = deque(maxlen=_ENTRIES_BEFORE)
        self._scanned: Callable[[], dict[int, str]] | None = None

    def scan(self, text: str, source: str, number: int | None) -> int:
        self.history.follows_slots = self.writer == "startd" and bool(
            idle_slots.DEATH.search(text) or idle_slots.has_idle_slots(self.history, self.origin)
        )
        self.history.entries_before = self._entries_before
        self._scanned = functools.cache(lambda: dict(enumerate(text.split("\n"), number or 1)))
        count = super().scan(text, source, number)
        self._scanned = None
        if stamp := timestamps.read(text[text.rfind("\n", 0, -1) + 1 :][:80]):
            self.last = stamp if stamp.dated else self._in_its_year(stamp)
        self._note_end(self.writer)
        return count

    def _entries_before(self, line: Line) -> list[Line]:
        """The few entries before a line that have a time, also those that the scan has skipped."""
        numbers = range((line.number or 0) - _ENTRIES_BEFORE, line.number or 0)
        recent = [(at, self._scanned().get(at, "")[:MAX_LINE]) for at in numbers] if self._scanned else self._recent
        return [line._replace(text=text, number=at) for at, text in recent if timestamps.read(text)]

    def enter(self, entry: str, source: str, number: int | None, stamp: timestamps.Stamp | None) -> bool:
        self.history.entries_before = self._entries_before
        known = self._handle(entry, source, number, stamp)
        self._recent.append((number, entry))
        if stamp:
            self._note_end(self.writer)
        elif event := EVENT.match(entry):
            self._note_end("job")
            job = f"{int(event['cluster'])}.{abs(int(event['proc']))}"
            line = Line(entry, f"{self.origin}:job", source, number, *self.last[:2], job, "job")
            event_log.read_event(self.jobs, line, int(entry[:3]), entry[event.end() + 1 :])
            self._running_in_detail.discard(job)
            if (record := self.jobs.records.get((line.log, job))) and "RemoteHost" in record.ad:
                self._running_in_detail.add(job)
            return known or entry.startswith("Job ", event.end() + 1)
        if self.writer == DAGMAN:
            self.dag = self.dag or Dag(f"{self.origin}:{DAGMAN}")
            line = Line(entry, self.dag.log, source, number, *self.last[:2], None, DAGMAN)
            known |= self.dag.read(line, words_of(entry))
        return known

    def enter_error(self, error: str, tool: str, quote: Quote) -> bool:
        """Like `enter`, for the whole error of a tool."""
        line = Line(error, f"{self.origin}:{None}", quote.source, quote.number, *self.last[:2], None, None)
        return tools.read_pasted(self.history, line, tool)

    def _note_end(self, writer: str | None) -> None:
        """Records how far that writer's log goes. A file may have several logs, in any order."""
        if self.last.time is not None:
            log, ends = f"{self.origin}:{writer}", self.history.ends
            ends[log] = max(self.last.time, ends.get(log, 0))

    def scan_dagman(self, text: str, source: str, first: int) -> int:
        """Like `scan`, but reads every line, since any of them may be the error that a DAG's answer quotes."""
        lines = text.split("\n")
        for number, line in enumerate(lines, first):
            if line and "===" not in line and "Number of idle" not in line:
                entry = " ".join(line[:MAX_LINE].split())
                self.enter(entry, source, number, timestamps.read(entry))
        return len(lines) - 1

    def scan_events(self, text: str, source: str, first: int) -> int:
        """Like `scan`, for an event log. Once there are many jobs, those that start and succeed are only counted."""
        text, counted, number, done = f"\n{text}", 0, first - 1, 0
        waiting: set[Key] = set()
        while event := self._next_in_detail(text, done, waiting):
            start, done = event.start() + 1, event.end()
            number, counted = number + text.count("\n", counted, start), start
            entry = " ".join(_WHOLE_EVENT.match(text, start, start + MAX_LINE)[0].split())  # type: ignore[index]
            self.enter(entry, source, number, None if event[1] else timestamps.read(entry))
        self._note_end("job")
        for _, job in waiting:
            self.jobs.submitted.add(*job_order(job))
        return number - first + 1 + text.count("\n", counted) - 1

    def _next_in_detail(self, text: str, start: int, waiting: set[Key]) -> re.Match[str] | None:
        """Counts routine events, and gives the first event or entry that must be read."""
        jobs, attempts, log = self.jobs, self.history.attempts, f"{self.origin}:job"
        if not jobs.is_crowded:
            return _EVENT_OR_ENTRY.search(text, start)
        records, running, hosts, succeeded = jobs.records, jobs.running, self._hosts, jobs.succeeded()
        minute_text, minute, dated = "", 0.0, False
        for event in (_EVENT_OR_ENTRY if self._running_in_detail else _ALL_BUT_SIZES).finditer(text, start):
            kind, cluster, proc, stamp, second, address, at_host, has_succeeded = event.groups()
            if not stamp or (key := (log, f"{cluster}.{proc}")) in records:
                return event
            if stamp != minute_text:
                minute_text, (minute, dated) = stamp, self._minute(stamp)
            if not minute:
                return event
            if kind == "000":
                waiting.add(key)
            elif address and key not in running and len(running) < 4 * MAX_RECORDS:
                time, host = minute + _SECONDS[second], hosts.get((address, at_host)) or self._host(address, at_host)
                running[key] = time, dated, host
                waiting.discard(key)
                attempts.begin(key, cluster, time, host)
                if not attempts.order % routine.DECIDE_EVERY:
                    attempts.decide(time, 2 * AT_ONCE)
            elif has_succeeded and succeeded is not None and running.pop(key, None):
                succeeded.add(int(cluster), int(proc))
                attempts.succeed(key, cluster, minute + _SECONDS[second])
            elif kind != "006":
                return event
        return None

    def _minute(self, text: str) -> tuple[float, bool]:
        if not (stamp := timestamps.read(f"{text}:00")):
            return 0, False
        self.last = stamp if stamp.dated else self._in_its_year(stamp)
        return self.last.time or 0, stamp.dated

    def _host(self, address: str, at_host: str | None) -> str | None:
        if len(self._hosts) > 20_000:
            self._hosts.clear()
        found = {"address": address, **({"slot": at_host} if at_host else {})}
        return self._hosts.setdefault((address, at_host), self.history.peer_host(found))
