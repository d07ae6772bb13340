"""Hands the pool's news to a site's program, and remembers what has been delivered."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from htcondor_medic.condor.deadline import Budget
from htcondor_medic.diagnose.catalog import FAULTS
from htcondor_medic.diagnose.faults import host_gone
from htcondor_medic.diagnose.suppress import suppress
from htcondor_medic.errors import MedicError, TimedOut, describe
from htcondor_medic.files import locked, write_atomically
from htcondor_medic.model import Finding, Unchecked
from htcondor_medic.pool.changes import Announced, announced, news_in
from htcondor_medic.pool.groups import PoolFinding, by_cause
from htcondor_medic.pool.view import View
from htcondor_medic.publish.pool import group_to_dict, place_phrase, same_cause_to_text
from htcondor_medic.publish.report import wrap
from htcondor_medic.store.report_json import SCHEMA, UNCHECKED
from htcondor_medic.text import duration, safe, some

MEMORY_VERSION = 1


class _Gap(TypedDict):
    what: str
    since: float
    told: bool


@dataclass
class Memory:
    announced: dict[str, Announced] = field(default_factory=dict)
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each announced finding as it was last seen, for the message that says it has cleared."""
    unchecked: dict[str, _Gap] = field(default_factory=dict)


class Outcome(NamedTuple):
    problems: list[str]
    announced: list[str]
    """The ids of all that has been announced, and not yet cleared."""


class _Item(NamedTuple):
    message: dict[str, Any]
    ids: list[str]
    remember: Callable[[str], object]
    """Notes that the news of one of them has been delivered."""


def program_in(text: str) -> list[str]:
    """A program's path, or a command line as a shell would split it."""
    try:
        words = [text] if shutil.which(text) else shlex.split(text)
    except ValueError as error:
        raise MedicError(f"{text!r}: {error}") from None
    if not words or not shutil.which(words[0]):
        raise MedicError(f"{text!r} is not a program that this account can run")
    return words


def notify(view: View, command: Sequence[str], path: Path, seconds: float) -> list[str]:
    """Delivers the news of findings, and says what went wrong."""
    return deliver_news(view, command, path, seconds).problems


def deliver_news(
    view: View,
    command: Sequence[str],
    path: Path,
    seconds: float,
    *,
    unknown_after: float | None = None,
    delivered_by_leader: Collection[str] | None = None,
) -> Outcome:
    """Takes at most `seconds`. What was not delivered is news again next time.

    With `unknown_after`, what has not been checked for that long is news too. With `delivered_by_leader`, the ids that
    another watcher has as announced, nothing is delivered, and the memory follows that watcher's.
    """
    problems = []
    with locked(path.with_name(path.name + ".lock")):  # two runs at once would each deliver the same news
        try:
            memory = _load(path)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            memory = Memory()
            problems.append(f"{path} was damaged and has been started afresh, so open findings are announced again")
        items = list(_of_findings(view, memory))
        items += _of_unchecked(view, memory, unknown_after) if unknown_after is not None else ()
        _save(path, memory)  # before any delivery: one that cannot be remembered would be repeated on every run
        budget = Budget(seconds)
        for message, ids, remember in items:
            if delivered_by_leader is not None:
                ids = [name for name in ids if (name in delivered_by_leader) == (message["event"] == "new")]
            else:
                try:
                    _deliver(command, message, budget.left)
                except MedicError as error:
                    problems.append(f'"{message["subject"]}" will be tried again on the next run: {error}')
                    continue
            for name in ids:
                remember(name)
            _save(path, memory)
    return Outcome(problems, [*memory.announced, *(name for name, gap in memory.unchecked.items() if gap["told"])])


def _of_findings(view: View, memory: Memory) -> Iterator[_Item]:
    """A silenced finding is not announced. One that was announced before its silence is still cleared."""
    news = news_in(view, memory.announced)
    memory.announced = news.memory
    memory.findings.update((group.id, group_to_dict(group)) for group in view.groups)
    # The hosts of a rack come back one by one, so those that are left form other findings, which are no news.
    missed = {mark for before in news.memory.values() for mark in before.marks if mark[1] == host_gone.FAULT.name}
    new = {one.id: one for one in news.new if not (one.silenced or announced(one, view.now).marks <= missed)}

    def announce(name: str) -> None:
        memory.announced[name] = announced(new[name], view.now)

    for same_cause in by_cause(new.values()):
        yield _Item(_new(same_cause, view.now), [group.id for group in same_cause], announce)
    over = [memory.findings[name] for name in news.cleared if not _is_explained(memory.findings[name], view)]
    for message in _cleared(over, view.now):
        yield _Item(message, [finding["id"] for finding in message["findings"]], memory.announced.pop)


def _is_explained(stored: Mapping[str, Any], view: View) -> bool:
    """A finding that has become a part of another is not over."""
    host, daemon, schedd = map(stored.get, ("host", "daemon", "schedd"))
    finding = Finding(stored["fault"], stored["cause"], host, "", "", daemon=daemon, schedd=schedd)
    return finding.id in suppress([*view.groups, finding], FAULTS).explained_by


def _of_unchecked(view: View, memory: Memory, after: float) -> Iterator[_Item]:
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
        lines = (f"Not checked for {duration(view.now - kept[n]['since'])}: {gaps[n].what}: {gaps[n].why}" for n in new)
        subject = f"Unknown: could not check {some([gaps[name].what for name in new], 2)}"
        message = _message("new", subject, "\n".join(wrap(line, 72, "") for line in lines), [], view.now)
        yield _Item({**message, "unchecked": [UNCHECKED.write(gaps[name]) for name in new]}, new, announce)
    if over := [name for name in kept if is_seen and name not in gaps]:
        subject = f"Cleared: no longer unknown: {some([kept[name]['what'] for name in over], 2)}"
        yield _Item(_message("cleared", subject, wrap(f"{subject}.", 72, ""), [], view.now), over, kept.pop)


def _id_of(gap: Unchecked) -> str:
    """It stays the same when only a count changes, as from "1 host" to "2 hosts"."""
    uncounted = re.sub(r"[\d,]+|s\b", "", gap.what)
    return f"Unknown-{zlib.crc32(uncounted.encode(errors='replace')):08x}"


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
    for name, gap in data.get("unchecked", {}).items():
        memory.unchecked[name] = _Gap(what=str(gap["what"]), since=float(gap["since"]), told=bool(gap["told"]))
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
    data = {"version": MEMORY_VERSION, "announced": entries, "unchecked": memory.unchecked}
    write_atomically(path, json.dumps(data) + "\n", inherit_owner=True)
