"""Held because a file could not be transferred. The side that failed, and the errno, tell who must act."""

from __future__ import annotations

import errno
import os
import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, integer, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import has_failed
from htcondor_medic.conditions.rules.ended import error_output
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import ending, last_host, on_host, quoted, without_numbers
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import safe

READS = ("ExitCode", "HoldReason", "HoldReasonCode")

_OUTPUT, _INPUT = 12, 13
_FAILURE = re.compile(r"(reading from|writing to|write to)(?: file)? (.+?):? \(errno (\d{1,3})\)")
_FULL = (errno.ENOSPC, errno.EDQUOT)


def failed_transfer(job: Ad, facts: Facts) -> Verdict | None:
    code, why = integer(job, "HoldReasonCode"), string(job, "HoldReason")
    if code not in (_OUTPUT, _INPUT):
        return None
    # Before HTCondor 9, the code told the direction of the failing side, not of the job's files.
    is_input = code == _INPUT and "STARTER at" not in why.partition("failed to send")[0][-60:]
    failures = list(_FAILURE.finditer(why))
    if not failures:
        what = "input" if is_input else "output"
        is_url = re.search(r"\w://|[Pp]lugin", why)
        advice = (
            "Check the URL and your credentials. If they are right, the server may be down. To try again:"
            if is_url
            else "If that names no file of yours, ask the admin. To try again:"
        )
        reason = f"Its {what} could not be transferred: {quoted(why, 600)}"
        return _held("UrlTransfer" if is_url else "Transfer", Who.UNKNOWN, reason, advice, why)
    verb, path, number = failures[0][1], safe(failures[0][2], 300), int(failures[0][3])
    error = f"{os.strerror(number)}"
    if verb == "reading from":
        return (
            _unreadable_input(path, number, error) if is_input else _unreadable_output(job, facts, path, number, error)
        )
    if is_input:
        host = last_host(job) or "the execute point"
        reason = f"Its input could not be written on {host}: {error} ({path})."
        if number == errno.EDQUOT:
            return _held(
                "OverDisk", Who.UNKNOWN, reason, "Check its request_disk, or ask the admin. To try again:", host
            )
        advice = f"Check the disk that holds EXECUTE on {host}. Then release the job:"
        return _held(
            "ExecuteDisk",
            Who.ADMIN if number in (*_FULL, errno.EROFS, errno.EIO) else Who.UNKNOWN,
            reason,
            advice,
            host,
        )
    reason = f"Its output could not be written to {path} on the access point: {error}."
    fix = "Free some space there" if number in _FULL else "Make that directory, or fix its permissions"
    return _held("OutputDestination", Who.OWNER, reason, f"{fix}. Then release the job, which runs it again:", path)


def _unreadable_input(path: str, number: int, error: str) -> Verdict:
    if number == errno.ENOENT:
        advice = "Put the file there, and release the job. If the name is wrong, fix the submit file instead."
        return _held("MissingInput", Who.OWNER, f"Its input file {path} does not exist.", advice, path)
    reason = f"Its input file {path} cannot be read: {error}."
    return _held("UnreadableInput", Who.OWNER, reason, "Fix that, and release the job:", path)


def _unreadable_output(job: Ad, facts: Facts, path: str, number: int, error: str) -> Verdict:
    name = re.sub(r"^.*/dir_\d+/(scratch/)?", "", path)
    if number != errno.ENOENT:
        reason = f"Its output file {name} could not be read{on_host(job)}: {error}."
        return _held("UnreadableOutput", Who.OWNER, reason, "Fix the program, and release the job:", name)
    if has_failed(job):
        output, evidence = error_output(job, facts)
        reason = f"It {ending(job)}{on_host(job)}, and so never wrote its output file {name}.{output}"
        verdict = _held("FailedWithoutOutput", Who.OWNER, reason, "Fix the error, and release the job:", ending(job))
        return verdict._replace(evidence=evidence)
    ended = "exited with code 0" if "ExitCode" in job else "ended"
    reason = f"It {ended}, but did not write its output file {name} in its working directory."
    advice = "Make the program write it and release the job, or fix transfer_output_files and submit the job again."
    return _held("MissingOutput", Who.OWNER, reason, advice, name)


def _held(cause: str, who: Who, reason: str, advice: str, topic: str) -> Verdict:
    return Verdict(
        Condition.HELD, cause, False, reason, Advice(who, advice, commands.RELEASE()), topic=without_numbers(topic)
    )
