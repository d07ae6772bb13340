"""Every command that we print. People paste them, so each has a test that pastes it on real daemons.

A command changes only what its answer names, loses nothing, and cures. Where there is no such command, print none.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from typing import NamedTuple, NewType

Command = NewType("Command", tuple[str, ...])
"""A program and its arguments."""

JOBS, ONE_JOB = "\0jobs", "\0one job"
"""In a command, these stand for the arguments that select all the jobs of an answer, or one of them."""


class Template(NamedTuple):
    """A command line with blanks. The blanks {jobs} and {job} are filled when the answer's jobs are known."""

    line: str

    def __call__(self, **blanks: object) -> tuple[Command, ...]:
        values = {"jobs": JOBS, "job": ONE_JOB, **blanks}
        return tuple(Command(tuple(word.format_map(values) for word in words)) for words in from_line(self.line))


RELEASE = Template("condor_release {jobs}")
HOLD = Template("condor_hold {jobs}")
CONTINUE = Template("condor_continue {jobs}")
FETCH_OUTPUT = Template("condor_transfer_data {jobs}")
SET_REQUEST = Template("condor_qedit {jobs} Request{resource} {amount}")
SET_TIME_LIMIT = Template("condor_qedit {jobs} Allowed{phase}Duration {seconds}")
SET_REQUIREMENTS = Template("condor_qedit {jobs} Requirements {requirements}")
SET_ATTRIBUTE = Template("condor_qedit {jobs} {attribute} {value}")
MAKE_EXECUTABLE = Template("chmod +x {path}")
SET_PRIORITY = Template("condor_qedit {jobs} JobPrio {priority}")
CONVERT_LINE_ENDINGS = Template(r"sed -i --follow-symlinks 's/\r$//' {path}")
RESUME_FACTORY = Template("condor_release -constraint 'ClusterId == {cluster} && ProcId is undefined'")

REMOVE_HALT_FILE = Template("rm -f {dag_file}.halt")
RESUME_DAG = Template("htcondor dag resume {cluster}")
THROTTLE_DAG = Template("htcondor dag throttle {cluster} --{what} {most}")
THROTTLE_OLD_DAG = Template("condor_qedit {jobs} DAGMan_Max{what} {most}")
SUBMIT_DAG_AGAIN = Template("cd {directory} && condor_submit {dag_file}.condor.sub")
"""That file has the DAG's options, which condor_submit_dag would not remember."""

TAIL_OUTPUT = Template("condor_tail {job}")
TAIL_ERROR = Template("condor_tail -stderr {job}")
ANALYZE = Template("condor_q -better-analyze {job}")
EXPLAIN = Template("condor_medic explain {job}")
LIST_PRIORITIES = Template("condor_userprio")
LIST_RESOURCES = Template("condor_status -af:h Name Cpus Memory Disk")

KILL_SHADOW = Template("grep -qx condor_shadow /proc/{pid}/comm && kill -KILL {pid}")
"""On another host, or later, that pid may be another program's."""
RESUME_PROCESS = Template("kill -CONT {pid}")
START_DAEMON = Template("condor_on -daemon {name}")
_ON_THE_ACCESS_POINT = ("cd", "chmod", "rm", "sed", "htcondor")
_ASK_THE_SCHEDD = (
    *("condor_release", "condor_hold", "condor_continue", "condor_transfer_data", "condor_qedit"),
    *("condor_tail", "condor_q"),
)
_ASK_THE_POOL = ("condor_status", "condor_userprio")


class Target(NamedTuple):
    """The schedd and the collector that a command must name, if they are not this host's own."""

    schedd: str = ""
    pool: str = ""


HERE = Target()


def filled(commands: Iterable[Command], jobs: list[str], one_job: str, target: Target) -> tuple[Command, ...]:
    """The commands with their jobs, and with the options that aim them at the target."""

    def fill(program: str, *arguments: str) -> Command:
        aim = ["-name", target.schedd] if target.schedd and program in _ASK_THE_SCHEDD else []
        aim += ["-pool", target.pool] if target.pool and (aim or program in _ASK_THE_POOL) else []
        blanks = {JOBS: jobs, ONE_JOB: [one_job]}
        return Command((program, *aim, *(part for word in arguments for part in blanks.get(word, [word]))))

    return tuple(fill(*command) for command in commands)


def change_jobs(commands: Iterable[Command]) -> bool:
    return any(JOBS in command for command in commands)


def need_the_access_point(commands: Iterable[Command]) -> bool:
    """Whether they work only on the schedd's own host."""
    return any(command[0] in _ON_THE_ACCESS_POINT for command in commands)


def edited_attribute(commands: Iterable[Command]) -> str:
    """The job attribute that they set. Empty if they set none."""
    return next((command[-2] for command in commands if command[0] == "condor_qedit"), "")


def to_line(commands: Iterable[Command]) -> str:
    """For a shell. Each command runs if the one before it succeeds. Empty if a terminal would not show it as it is."""
    line = " && ".join(map(shlex.join, commands))
    return line if line.isprintable() else ""


def from_line(line: str) -> tuple[Command, ...]:
    """The inverse of `to_line`. A line that does not parse gives no command."""
    try:
        words = shlex.split(line)
    except ValueError:
        return ()
    joins = [at for at, word in enumerate(words) if word == "&&"]
    parts = (words[start + 1 : end] for start, end in zip([-1, *joins], [*joins, len(words)]))
    return tuple(Command(tuple(part)) for part in parts if part)
