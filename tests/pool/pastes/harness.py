"""Takes a command from an answer, pastes it, and says what it changed in the queue."""

import functools
import json
import re
import sys
from typing import NamedTuple

from htcondor_medic.commands import from_line
from htcondor_medic.errors import TimedOut
from htcondor_medic.lab import release
from htcondor_medic.lab.pool import wait_for
from tests.pool.cq_harness import cq
from tests.pool.harness import ALICE, BOB

RELEASED, HELD = {"Held": False}, {"Held": True}
_WATCHED = (
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestWidgets", "Requirements", "JobPrio"),
    *("AllowedJobDuration", "AllowedExecuteDuration"),
)
_TARGET = r"(?:\0-name\0[^\0]+)?(?:\0-pool\0[^\0]+)?"
_BLANKS = {"jobs": r"(?:-constraint\0[^\0]+|[\d.]+(?:\0[\d.]+)*)", "job": r"\d+\.\d+"}

_was_pasted = {}
"""By template, for those that the running test names."""


def pastes(*templates):
    """The test must paste each of these templates, and no other."""

    def decorate(test):
        @functools.wraps(test)
        def checked(*arguments, **fixtures):
            _was_pasted.clear()
            _was_pasted.update(dict.fromkeys(templates, False))
            test(*arguments, **fixtures)
            assert all(_was_pasted.values()), _was_pasted

        checked.templates = templates
        return checked

    return decorate


def fits(commands, template):
    """Whether these commands are the template's, with its blanks filled."""

    def pattern(program, *arguments):
        parts = re.split(r"\{(\w+)\}", "".join(f"\0{word}" for word in arguments))
        words = (_BLANKS.get(part, r"[^\0]+") if at % 2 else re.escape(part) for at, part in enumerate(parts))
        return re.escape(program) + _TARGET + "".join(words)

    blank = from_line(template.line)
    pairs = zip(blank, commands)
    return len(blank) == len(commands) and all(re.fullmatch(pattern(*one), "\0".join(other)) for one, other in pairs)


def _count_as_pasted(line):
    rest = from_line(line)
    assert rest, f"no command: {line!r}"
    while rest:
        fitting = (one for one in _was_pasted if fits(rest[: len(from_line(one.line))], one))
        template = max(fitting, key=lambda one: len(one.line), default=None)
        assert template, f"{line} is not made of the templates that this test names"
        _was_pasted[template], rest = True, rest[len(from_line(template.line)) :]


def told(pool, about, diagnosis, says="", *, has_command=True):
    """Waits until `cq --why` has such an answer. Its command must stand on a line of its own in the text."""
    last = []

    def lines():
        return map(str.strip, cq(pool, f"--why {about}", ALICE).stdout.split("\n"))

    def find():
        last[:] = json.loads(cq(pool, f"--why {about} -json", ALICE).stdout or "{}").get("answers", [])
        for answer in last:
            is_it = re.match(diagnosis, f"{answer['diagnosis']} {answer['cause']}") and re.search(
                says, answer["reason"]
            )
            if is_it and (not has_command or answer["command"] in lines()):
                return answer
        return None

    try:
        return wait_for(find, diagnosis, 90)
    except TimedOut:
        raise AssertionError(f"no answer is {diagnosis} with {says!r}: {last}") from None


class Pasted(NamedTuple):
    changed: dict
    """By job, its attributes that changed, with their new values. Jobs that came or went are left out."""
    output: str


def paste(pool, line, *, user=ALICE, status=0):
    """Two held jobs arrive between the answer and the paste, for a command that selects too much to find."""
    _count_as_pasted(line or "")
    late = [job for owner in (ALICE, BOB) for job in pool.submit("hold = true", user=owner)]
    before = queue(pool)
    output = shell(pool, line, user=user, status=status)
    after = queue(pool)
    assert all(job in after for job in late)
    pool.run("condor_rm", *late)
    changes = {job: dict(after[job].items() - ad.items()) for job, ad in before.items() if job in after}
    return Pasted({job: change for job, change in changes.items() if change}, output)


def paste_without_a_queue(pool, line, *, then_type=""):
    """For a pool whose schedd may not answer. The admin pastes it."""
    _count_as_pasted(line or "")
    return shell(pool, line, user=None, then_type=then_type)


def shell(pool, line, *, user=ALICE, status=0, then_type=""):
    """Runs a line from a directory that has nothing to do with the jobs. Gives its output."""
    path = f"{_htcondor_tool(pool)}:{pool.environment['PATH']}"
    done = pool.run("env", "-C", "/", "bash", "-c", line, user=user, check=False, stdin=then_type, PATH=path)
    assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def _htcondor_tool(pool):
    """A directory with `htcondor`, whose own first line wants the Python of the Debian suite that it comes from."""
    directory = pool.folder / "tools"
    if not directory.exists():
        directory.mkdir()
        directory.chmod(0o755)
        usr = release.debian("25")
        (directory / "htcondor_cli").symlink_to(usr / "lib/python3/dist-packages/htcondor_cli")
        script = f'#!/bin/sh\nPYTHONPATH={directory} exec {sys.executable} -B {usr}/bin/htcondor "$@"\n'
        pool.write("tools/htcondor", script, 0o755)
    return directory


def queue(pool):
    names = ",".join(("ClusterId", "ProcId", "JobStatus", *_WATCHED))
    ads = json.loads(pool.run("condor_q", "-allusers", "-json", "-attributes", names).stdout or "[]")
    return {
        f"{ad['ClusterId']}.{ad['ProcId']}": {"Held": ad["JobStatus"] == 5, **{name: ad.get(name) for name in _WATCHED}}
        for ad in ads
    }


def await_status(pool, jobs, status):
    def has_it():
        found = pool.run("condor_q", "-allusers", "-constraint", f"JobStatus == {status}", "-af:j", "Owner").stdout
        return set(jobs) <= set(found.split())

    wait_for(has_it, f"JobStatus {status} of {jobs[0]} and the others")


def await_success(pool, job):
    code = wait_for(lambda: pool.run("condor_history", job, "-limit", "1", "-af", "ExitCode").stdout, f"{job} to end")
    assert code.strip() == "0"
