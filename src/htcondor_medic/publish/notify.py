"""Decides which notifications are due, and delivers each once."""

from __future__ import annotations

import contextlib
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from htcondor_medic.condor.deadline import Budget
from htcondor_medic.detect.suppress import suppress
from htcondor_medic.errors import MedicError, TimedOut
from htcondor_medic.faults import host_gone
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.files import locked
from htcondor_medic.model import Advice, Finding, Unchecked, Who
from htcondor_medic.pool.changes import announced, changes_in
from htcondor_medic.pool.problems import Problem, by_cause
from htcondor_medic.pool.view import View
from htcondor_medic.publish import notifier
from htcondor_medic.publish.pool import place_phrase, problem_to_dict, same_cause_to_text
from htcondor_medic.publish.report import wrap
from htcondor_medic.store.notifications import FailedDelivery, Memory, Message, decode, encode
from htcondor_medic.store.report_json import SCHEMA, UNCHECKED
from htcondor_medic.store.unsaved import Unsaved
from htcondor_medic.text import duration, safe, some

_LONGEST_BACK_OFF = 1800
_MOST_UNDELIVERED = 500


class _Due(NamedTuple):
    message: Message
    ids: list[str]
    delivered: Callable[[str], object]
    """Notes that the message about one of them has been delivered."""
    failed: Callable[[str], object] = lambda name: None
    is_own: bool = False
    """It is about a finding that has ended, and that no other watcher will announce."""


class Notifications:
    """One run. What it does not deliver is due again in the next."""

    def __init__(
        self, view: View, path: Path, unsaved: Unsaved | None = None, unknown_after: float | None = None
    ) -> None:
        """Reads the memory, and works out which messages are due.

        With `unsaved`, a file that cannot be written stops no delivery. With `unknown_after`, what has not been checked
        for that long is announced too.
        """
        self._now, self._path, self._unsaved = view.now, path, unsaved
        self.problems: list[str] = []
        try:
            self.memory = decode((unsaved or Unsaved()).read(path), path)
        except (FileNotFoundError, NotADirectoryError):
            self.memory = Memory()
        except ValueError:
            self.memory = Memory()
            self.problems.append(
                f"{path} was damaged and has been started afresh, so open findings are announced again"
            )
        self._due = list(_of_findings(view, self.memory))
        self._due += _of_unchecked(view, self.memory, unknown_after) if unknown_after is not None else ()
        self._save()  # before any delivery: one that cannot be remembered would be repeated on every run

    @property
    def announced(self) -> list[str]:
        """The ids of all that has been delivered, and not yet cleared."""
        findings = [name for name in self.memory.announced if name not in self.memory.undelivered]
        return [*findings, *(name for name, gap in self.memory.unchecked.items() if gap["told"])]

    def follow(self, announced: Collection[str]) -> None:
        """Leaves the deliveries to another watcher, which has announced these ids."""
        for due in self._due:
            for name in () if due.is_own and not set(due.ids) <= set(announced) else due.ids:
                if (name in announced) == (due.message["event"] == "new"):
                    due.delivered(name)
        self._due = [due for due in self._due if due.is_own and not set(due.ids) <= set(announced)]
        self._save()

    def deliver(self, program: list[str], seconds: float, *, backs_off: bool = False) -> None:
        """Takes at most `seconds`. With `backs_off`, each time that the program hangs doubles the wait for the next."""
        budget, last = Budget(seconds), self.memory.failure
        hangs = last["hangs"] if last and last["program"] == program else 0
        wait = min(seconds * 2**hangs, _LONGEST_BACK_OFF) if backs_off and hangs else 0
        is_waiting = last is not None and 0 <= self._now - last["at"] < wait
        for due in self._due:
            if due.message["event"] == "cleared" and not self.memory.undelivered.keys().isdisjoint(due.ids):
                continue  # it follows the message that announces it
            if not is_waiting:
                try:
                    notifier.deliver(program, due.message, budget.left)
                    self.memory.failure, hangs = None, 0
                except MedicError as error:
                    is_waiting = isinstance(error, TimedOut)
                    hangs = min(hangs + 1, 20) if is_waiting else 0
                    self.memory.failure = FailedDelivery(at=self._now, error=str(error), hangs=hangs, program=program)
            if failure := self.memory.failure:
                self.problems.append(f'"{due.message["subject"]}" will be tried again: {failure["error"]}')
            for name in due.ids:
                (due.failed if failure else due.delivered)(name)
            self._save()

    def _save(self) -> None:
        """The watcher reports a full disk when it saves its state."""
        with contextlib.suppress(*[OSError] * (self._unsaved is not None)):
            (Unsaved() if self._unsaved is None else self._unsaved).write(self._path, encode(self.memory))


def notify(view: View, program: list[str], path: Path, seconds: float) -> list[str]:
    """Delivers the notifications about findings, and says what went wrong."""
    with locked(path.with_name(path.name + ".lock")):  # two runs at once would each deliver the same
        run = Notifications(view, path)
        run.deliver(program, seconds)
    return run.problems


def _of_findings(view: View, memory: Memory) -> Iterator[_Due]:
    """Gives the messages that are due about findings.

    A silenced finding is not announced. One that was announced before its silence is still cleared.
    """
    changes = changes_in(view, memory.announced)
    memory.announced = changes.memory
    memory.findings.update((problem.id, problem_to_dict(problem)) for problem in view.problems)
    memory.undelivered = {name: message for name, message in memory.undelivered.items() if name in changes.memory}
    # The hosts of a rack come back one by one, so those that are left form other findings, which are not new.
    missed = {mark for before in changes.memory.values() for mark in before.marks if mark[1] == host_gone.FAULT.name}
    new = {one.id: one for one in changes.new if not announced(one, view.now).marks <= missed}
    new.update((one.id, one) for one in view.problems if one.id in memory.undelivered)

    def announce(name: str) -> None:
        memory.announced.setdefault(name, announced(new[name], view.now))
        memory.undelivered.pop(name, None)

    def keep(name: str) -> None:
        if name in memory.undelivered or len(memory.undelivered) < _MOST_UNDELIVERED:
            announce(name)
            memory.undelivered[name] = _new([new[name]], view.now)

    late = {name: message for name, message in memory.undelivered.items() if name not in new}
    for name, message in late.items():
        yield _Due(message, [name], memory.undelivered.pop, is_own=True)
    for same_cause in by_cause(one for one in new.values() if not one.finding.silenced):
        yield _Due(_new(same_cause, view.now), [problem.id for problem in same_cause], announce, keep)
    over = [memory.findings[name] for name in changes.cleared if not _is_explained(memory.findings[name], view)]
    for is_own in (True, False):
        for message in _cleared([one for one in over if (one["id"] in late) == is_own], changes.not_retested, view.now):
            yield _Due(message, [one["id"] for one in message["findings"]], memory.announced.pop, is_own=is_own)


def _is_explained(stored: Mapping[str, Any], view: View) -> bool:
    """Whether a finding has become a part of another, and so is not over."""
    host, daemon, schedd = map(stored.get, ("host", "daemon", "schedd"))
    finding = Finding(stored["fault"], stored["cause"], host, "", Advice(Who.UNKNOWN, ""), daemon=daemon, schedd=schedd)
    return finding.id in suppress([*view.report.findings, finding], FAULTS).explained_by


def _of_unchecked(view: View, memory: Memory, after: float) -> Iterator[_Due]:
    gaps = {_id_of(gap): gap for gap in view.unchecked}
    is_seen = any(reporter.daemon != "watcher" for reporter in view.reporters.values())  # or else nothing has ended
    if is_seen:
        memory.unchecked = {name: kept for name, kept in memory.unchecked.items() if name in gaps or kept["told"]}
    for name, gap in gaps.items():
        memory.unchecked.setdefault(name, {"since": view.now, "told": False, "what": gap.what})

    def announce(name: str) -> None:
        memory.unchecked[name]["told"] = True

    kept = memory.unchecked
    if new := [name for name in gaps if not kept[name]["told"] and view.now - kept[name]["since"] >= after]:
        lines = (f"Not checked for {duration(view.now - kept[n]['since'])}: {gaps[n]}" for n in new)
        subject = f"Unknown: could not check {some([gaps[name].what for name in new], 2)}"
        message = _message("new", subject, "\n".join(wrap(line, 72, "") for line in lines), [], view.now)
        yield _Due({**message, "unchecked": [UNCHECKED.write(gaps[name]) for name in new]}, new, announce)
    if over := [name for name in kept if is_seen and name not in gaps]:
        subject = f"Cleared: no longer unknown: {some([kept[name]['what'] for name in over], 2)}"
        yield _Due(_message("cleared", subject, wrap(f"{subject}.", 72, ""), [], view.now), over, kept.pop)


def _id_of(gap: Unchecked) -> str:
    """It stays the same when only a count changes, as from "1 host" to "2 hosts"."""
    uncounted = re.sub(r"[\d,]+|s\b", "", gap.what)
    return f"Unknown-{zlib.crc32(uncounted.encode(errors='replace')):08x}"


def _new(same_cause: Sequence[Problem], now: float) -> dict[str, Any]:
    first = same_cause[0]
    subject = (
        f"{first.finding.severity.value}: {first.finding.fault} ({first.finding.cause}), {place_phrase(same_cause)}"
    )
    text = f"New: {same_cause_to_text(same_cause, now, 72)}"
    return _message("new", subject, text, [problem_to_dict(problem) for problem in same_cause], now)


def _cleared(
    findings: Sequence[Mapping[str, Any]], not_retested: Mapping[str, str], now: float
) -> Iterator[dict[str, Any]]:
    by_kind: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for finding in findings:
        why = not_retested.get(finding["id"], "")
        ended = {**finding, "resolved": True, "not_retested": why or None}
        by_kind.setdefault((f"{finding['fault']} ({finding['cause']})", why), []).append(ended)
    for (kind, why), same_cause in by_kind.items():
        places = [f"{finding['blame']['kind']} {finding['blame']['name']}" for finding in same_cause]
        text = wrap(f"Cleared: {kind}, {some(places, 50)}." + (f" It was not retested: {why}." if why else ""), 78, "")
        subject = f"Cleared: {kind}, {some(places, 1)}" + (", not retested" if why else "")
        yield _message("cleared", subject, text, same_cause, now)


def _message(event: str, subject: str, text: str, findings: Sequence[Mapping[str, Any]], now: float) -> dict[str, Any]:
    """Builds a message.

    No line of the text starts with an ad's words, since some mail programs run a line that starts with "~!".
    """
    subject = safe(subject, 200)
    return {"schema": SCHEMA, "event": event, "time": int(now), "subject": subject, "text": text, "findings": findings}
