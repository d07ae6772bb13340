"""Processes, from /proc."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from htcondor_medic.condor.address import master_of

_RECENT_LOG = 8 << 20
_SEPARATORS = re.compile(r"[\s']")


@dataclass(frozen=True)
class Process:
    """Two readings of one process are equal, whatever it was doing at each."""

    pid: int
    name: str = field(compare=False)
    state: str = field(compare=False)
    """As `ps` has it: T is stopped, and D is waiting for a disk or a file server."""
    children: int = field(default=0, compare=False)
    waits_for_lock: bool = field(default=False, compare=False)

    @property
    def stopped(self) -> bool:
        return self.state == "T"  # "t" is a tracer's, and lasts for an instant under strace

    @property
    def at_work(self) -> bool:
        """It runs a hook, a transfer or a mail program, or waits for a file. A healthy shadow may do so for long."""
        return bool(self.children) or self.waits_for_lock or self.state == "D"


def process(pid: int) -> Process | None:
    found = _stat(pid)
    return found and found[0]


def command_line(pid: int) -> list[str]:
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    except OSError:
        return []


class ScheddProcesses:
    """A schedd's process and its children."""

    def __init__(self, address: str, log: Path | None) -> None:
        self._log = log
        everyone = [found for name in os.listdir("/proc") if name.isdigit() and (found := _stat(int(name)))]
        self._child_counts = Counter(parent for _, parent in everyone)
        schedds = {one.pid: (one, parent) for one, parent in everyone if one.name == "condor_schedd"}
        candidates = [(one, parent) for one, parent in schedds.values() if parent not in schedds]  # not its workers
        # A hook is its schedd's child. Failing that, the schedd's socket is named for its master, and its log for it.
        master = master_of(address)
        mine = [one for one, _ in candidates if one.pid == os.getppid()]
        mine = mine or [one for one, parent in candidates if not master or parent == master]
        if len(mine) > 1:
            logged = re.findall(r"\(pid:(\d+)\)|PID = (\d+)", self._recent_log())
            mine = [one for one in mine if str(one.pid) in {a or b for a, b in logged[-200:]}]
        self.schedd = mine[0] if len(mine) == 1 else None
        self._children = [one for one, parent in everyone if self.schedd and parent == self.schedd.pid]
        self._by_job: dict[str, Process] | None = None

    @property
    def shadows(self) -> list[Process]:
        return [child for child in self._children if child.name == "condor_shadow"]

    @property
    def has_gridmanager(self) -> bool:
        return any(child.name.startswith("condor_gridman") for child in self._children)

    def by_job(self) -> dict[str, Process]:
        """Each job's shadow, or the process that the schedd runs for it."""
        if self._by_job is None:
            # A shadow's command line names its first job. The log names those that it took on later.
            switched: dict[str, str] = dict(
                re.findall(r"Shadow pid (\d+) switching to job (\d+\.\d+)", self._recent_log())
            )
            self._by_job, waiting = {}, _waiting_for_locks()
            for child in self._children:
                line = " ".join(command_line(child.pid))
                first = re.search(r"^\S*(?:condor_shadow (?:-\S+ )*|condor_scheduniv_exec\.)(\d+\.\d+)", line)
                if first:
                    job = switched.get(str(child.pid), str(first[1]))
                    self._by_job[job] = replace(
                        child, children=self._child_counts[child.pid], waits_for_lock=child.pid in waiting
                    )
        return self._by_job

    def stopped_with(self, arguments: str) -> Process | None:
        """The only child that has a job's `Arguments`, if it is stopped.

        In HTCondor 25, nothing else that another account can read tells which job a DAGMan is.
        """
        if not any(child.stopped and child.name != "condor_shadow" for child in self._children):
            return None
        wanted = _SEPARATORS.sub("", arguments)
        found = [one for one in self._children if _SEPARATORS.sub("", "".join(command_line(one.pid)[1:])) == wanted]
        return found[0] if wanted and len(found) == 1 and found[0].stopped else None

    def _recent_log(self) -> str:
        with contextlib.suppress(OSError), open(self._log or os.devnull, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _RECENT_LOG))
            return file.read(_RECENT_LOG).decode(errors="replace")
        return ""


def _waiting_for_locks() -> set[int]:
    return set(map(int, re.findall(r"-> \w+ +\w+ +\w+ +(\d+) ", Path("/proc/locks").read_text())))


def _stat(pid: int) -> tuple[Process, int] | None:
    """A process and its parent's pid."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(512).decode(errors="replace").rpartition(")")
        state, parent = tail.split(None, 2)[:2]
    except (OSError, ValueError):
        return None
    return None if state == "Z" else (Process(pid, head.partition("(")[2], state), int(parent))
