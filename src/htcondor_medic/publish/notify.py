"""Hands the pool's news to a site's program, and remembers what has been delivered."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from htcondor_medic.condor.deadline import Budget
from htcondor_medic.errors import MedicError, TimedOut, describe
from htcondor_medic.files import give_to_directory_owner, write_atomically
from htcondor_medic.pool.changes import Announced, announced, news_in
from htcondor_medic.pool.groups import PoolFinding, by_cause
from htcondor_medic.pool.view import View
from htcondor_medic.publish.pool import group_to_dict, place_phrase, same_cause_to_text
from htcondor_medic.publish.report import wrap
from htcondor_medic.store.report_json import SCHEMA
from htcondor_medic.text import safe, some

MEMORY_VERSION = 1


@dataclass
class Memory:
    announced: dict[str, Announced] = field(default_factory=dict)
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each announced finding as it was last seen, for the message that says it has cleared."""


def notify(view: View, command: Sequence[str], path: Path, seconds: float) -> list[str]:
    """Delivers the news within `seconds`, and says what went wrong. What was not delivered is news again next time."""
    problems = []
    with _locked(path):
        try:
            memory = _load(path)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            memory = Memory()
            problems.append(f"{path} was damaged and has been started afresh, so open findings are announced again")
        news = news_in(view, memory.announced)
        memory.announced = news.memory
        memory.findings.update((group.id, group_to_dict(group)) for group in view.groups)
        _save(path, memory)  # before any delivery: one that cannot be remembered would be repeated on every run

        messages = [_new(same_cause, view.now) for same_cause in by_cause(news.new)]
        messages += _cleared([memory.findings[name] for name in news.cleared], view.now)
        groups, budget = {group.id: group for group in news.new}, Budget(seconds)
        for message in messages:
            try:
                _deliver(command, message, budget.left)
            except MedicError as error:
                problems.append(f'"{message["subject"]}" will be tried again on the next run: {error}')
                continue
            for name in (finding["id"] for finding in message["findings"]):
                if name in groups:
                    memory.announced[name] = announced(groups[name], view.now)
                else:
                    del memory.announced[name]
            _save(path, memory)
    return problems


def _new(same_cause: Sequence[PoolFinding], now: float) -> dict[str, Any]:
    first = same_cause[0]
    subject = f"{first.severity.value}: {first.fault} ({first.cause}), {place_phrase(same_cause)}"
    text = f"New: {same_cause_to_text(same_cause, now, 72)}"
    return _message("new", subject, text, [group_to_dict(group) for group in same_cause], now)


def _cleared(findings: Sequence[Mapping[str, Any]], now: float) -> Iterator[dict[str, Any]]:
    by_kind: dict[str, list[Mapping[str, Any]]] = {}
    for finding in findings:
        by_kind.setdefault(f"{finding['fault']} ({finding['cause']})", []).append({**finding, "resolved": True})
    for kind, same_cause in by_kind.items():
        places = [f"{finding['blame']['kind']} {finding['blame']['name']}" for finding in same_cause]
        text = wrap(f"Cleared: {kind}, {some(places, 50)}.", 78, "")
        yield _message("cleared", f"Cleared: {kind}, {some(places, 1)}", text, same_cause, now)


def _message(event: str, subject: str, text: str, findings: Sequence[Mapping[str, Any]], now: float) -> dict[str, Any]:
    """No line of the text starts with an ad's words, since some mail programs run a line that starts with "~!"."""
    subject = safe(subject, 200)
    return {"schema": SCHEMA, "event": event, "time": int(now), "subject": subject, "text": text, "findings": findings}


def _deliver(command: Sequence[str], message: Mapping[str, Any], seconds: float) -> None:
    """Files stand in for pipes, which a program that does not read, or a child that it leaves, would block."""
    if not seconds:
        raise TimedOut("no time was left for it")
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as said:
        given.write(json.dumps(message).encode() + b"\n")
        given.seek(0)
        try:
            program = subprocess.Popen(command, stdin=given, stdout=said, stderr=said, start_new_session=True)
        except OSError as error:
            raise MedicError(f"cannot run {describe(error)}") from None
        try:
            status = program.wait(seconds)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"{command[0]} did not finish within {seconds:.0f} s") from None
        finally:
            if program.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(program.pid, signal.SIGKILL)
                    program.wait()
        if status:
            said.seek(max(0, said.seek(0, os.SEEK_END) - 4000))
            last_line = safe(said.read().decode(errors="replace").strip().rpartition("\n")[2], 300)
            ending = f"exited {status}" if status > 0 else f"died on signal {-status}"
            raise MedicError(f"{command[0]} {ending}" + (f": {last_line}" if last_line else ""))


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Two runs at once would each deliver the same news."""
    lock = path.with_name(path.name + ".lock")
    try:
        descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        give_to_directory_owner(descriptor, path.parent)
    except FileExistsError:
        descriptor = os.open(lock, os.O_WRONLY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MedicError(f"another run holds {lock}, so this one has delivered nothing") from None
        yield
    finally:
        os.close(descriptor)


def _load(path: Path) -> Memory:
    memory = Memory()
    try:
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        return memory
    if data["version"] > MEMORY_VERSION:
        raise MedicError(f"{path} is from a newer version of htcondor-medic: upgrade, or name another --notify-memory")
    for entry in data["announced"]:
        finding = entry["finding"]
        names = (finding["id"], finding["fault"], finding["cause"], finding["blame"]["kind"], finding["blame"]["name"])
        if not all(isinstance(name, str) for name in names):
            raise TypeError(names)
        marks = frozenset((reporter, fault, host, schedd) for reporter, fault, host, schedd in entry["marks"])
        memory.announced[finding["id"]] = Announced(marks, float(entry["seen_at"]), bool(entry["out_of_sight"]))
        memory.findings[finding["id"]] = finding
    return memory


def _save(path: Path, memory: Memory) -> None:
    entries = [
        {
            "marks": sorted(entry.marks, key=str),
            "seen_at": entry.seen_at,
            "out_of_sight": entry.not_shown,
            "finding": memory.findings[name],
        }
        for name, entry in memory.announced.items()
    ]
    write_atomically(path, json.dumps({"version": MEMORY_VERSION, "announced": entries}) + "\n", inherit_owner=True)
