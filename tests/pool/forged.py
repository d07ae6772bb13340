"""Whole log lines that a user can write into the SchedLog and the ShadowLog, with newlines in a hold reason."""

import time

from tests.pool.harness import ALICE

_STAMP = "%m/%d/%y %H:%M:%S"


def slot_on(host):
    """A slot and its address, as the logs give them."""
    return f"slot1@{host.name} <{host.ip}:9618>"


def schedd_lines(jobs, refusing, unreachable):
    """A crash, a peer that is denied, and failed claims on two hosts for two of Alice's jobs."""
    return [
        "Caught signal 11: si_code=0, si_pid=1, si_uid=0, si_addr=0x1",
        "Stack dump for process 1 at timestamp 1 (9 frames)",
        'ERROR "Assertion ERROR on (job)" at line 1 in file ./src/condor_schedd.V6/schedd.cpp',
        f"PERMISSION DENIED to condor@example.org from host {refusing.ip} for command 441 (ALIVE),"
        " access level DAEMON: reason: DAEMON authorization policy contains no matching ALLOW entry",
        f"Request was NOT accepted for claim {slot_on(refusing)} for {ALICE} {jobs[0]}",
        f"Match record ({slot_on(refusing)} for {ALICE}, {jobs[0]}) deleted",
        f"attempt to connect to <{unreachable.ip}:9618> failed: Connection refused (connect errno = 111).",
        f"Failed to send REQUEST_CLAIM to startd {slot_on(unreachable)} for {ALICE}: SECMAN:2003:no connection.",
        f"Match record ({slot_on(unreachable)} for {ALICE}, {jobs[1]}) deleted",
    ]


def shadow_lines(jobs, failing, exiting, good):
    """For eight jobs: a lost starter and a shadow exception on one host, quick exits on another, and one success."""

    def attempt(job, host, ending):
        return [f"({job}) (1): Request to run on {slot_on(host)} was ACCEPTED", f"({job}) (1): {ending}"]

    lost, aborted, sibling, *quick = jobs
    error = f"Error from slot1@{failing.name}: Failed to create scratch directory"
    return [
        *attempt(lost, failing, "Reconnect FAILED: Job not found at execution machine"),
        *attempt(aborted, failing, f'ERROR "{error}" at line 1 in file ./src/condor_shadow.V6.1/pseudo_ops.cpp'),
        *attempt(sibling, good, f"Job {sibling} terminated: exited with status 0"),
        *(line for job in quick for line in attempt(job, exiting, f"Job {job} terminated: exited with status 1")),
    ]


def as_reason(lines):
    """For `condor_hold -reason`, which the schedd logs."""
    return "".join(f"\n{time.strftime(_STAMP)} {line}" for line in lines) + "\n"


def as_submit_commands(lines):
    """For a job that is held when it exits, whose shadow logs the reason. `formatTime` turns %n into a newline."""
    quoted = (line.replace('"', '\\"') for line in lines)
    parts = ", ".join(f'formatTime(time(), "%n{_STAMP} {line}")' for line in quoted)
    return f"on_exit_hold = true\non_exit_hold_reason = strcat({parts})"
