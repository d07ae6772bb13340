"""Held because a file could not be transferred. The side that failed, and the errno, tell who must act."""

from __future__ import annotations

import errno
import os
import re

from htcondor_medic.attributes import Ad, integer, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import has_failed
from htcondor_medic.conditions.rules.ended import error_output
from htcondor_medic.conditions.verdict import Verdict, held_for
from htcondor_medic.conditions.words import ending, last_host, on_host, path_of, quoted, without_numbers
from htcondor_medic.facts.holds import Code, file_error, is_of_input
from htcondor_medic.model import Who
from htcondor_medic.text import safe

READS = ("HoldReasonSubCode", "x509userproxy", "ExitCode", "HoldReason", "HoldReasonCode")

_PROXY_OR_TOKEN = r"/(?:x509up\w*|bt_u\d+[\w-]*)$"
_LOCAL_TO_A_HOST = ("/tmp/", "/var/tmp/", "/run/", "/dev/shm/")
_AGAIN = "Then release the job:"
_STATUS = r"(?<![\w./:-])(?:{})(?![\w/-]|\.\w)"
_URL_ERRORS = (
    (
        _STATUS.format("404|410") + "|No namespace found|file not found",
        Who.OWNER,
        "the server says that the URL does not exist",
        "If the URL is wrong, fix the submit file and submit the job again. If not, create it, and release the job:",
    ),
    (
        _STATUS.format("401|403") + "|Forbidden|Unauthori[sz]ed|Access ?Denied|token.{0,40}expired|expired token",
        Who.OWNER,
        "the server refuses access",
        f"Check that you may use that URL, and that the job's token or credential is there and valid. {_AGAIN}",
    ),
    (
        _STATUS.format("429|50[0-4]"),
        Who.UNKNOWN,
        "the server is down or overloaded",
        "Nothing is wrong with the job. Tell whoever runs that server, and release the job when it answers again:",
    ),
    (
        "resolve host|no such host|Name or service not known",
        Who.UNKNOWN,
        "the machine cannot resolve the server's name",
        f"Check the name in the URL. If it is right, ask the admin about DNS on that machine. {_AGAIN}",
    ),
    (
        "certificate|SSL|TLS",
        Who.UNKNOWN,
        "no secure connection to the server could be made",
        f"Check the server's certificate. If it is valid, ask the admin about the machine's CA certificates. {_AGAIN}",
    ),
    (
        "lack of progress|timed? ?out|too slow|Connection refused|(Couldn't|Could not|Failed to) connect",
        Who.UNKNOWN,
        "the server does not answer, or stopped sending",
        f"Try the URL yourself. If it works for you, ask the admin about the network from that machine. {_AGAIN}",
    ),
)
"""A pattern for the plugin's message, who must act, what it means, and the advice."""
_PLUGIN_ERRORS = {
    -1001: "the machine has no plugin for its URL",
    -1002: "the machine's plugin for its URL fails its own test",
    -1003: "the plugin for its URL could not be started",
    -1004: "the plugin for its URL reported no result",
}
"""By subcode."""
_FULL = (errno.ENOSPC, errno.EDQUOT)


def failed_transfer(job: Ad, facts: Facts) -> Verdict | None:
    code, why = integer(job, "HoldReasonCode"), string(job, "HoldReason")
    if code not in (Code.TransferOutputError, Code.TransferInputError):
        return None
    is_input, failure = is_of_input(code, why), file_error(why)
    if not failure:
        return _without_errno("input" if is_input else "output", why, integer(job, "HoldReasonSubCode"))
    verdict = _of_file(job, facts, is_input, *failure)
    # What follows the errno's own text, up to the other side's report, is HTCondor's explanation.
    said = re.search(rf"\(errno {failure[2]}\) ?(?:{re.escape(os.strerror(failure[2]))})?([^|]*)", why)
    more = re.split(r"; (?:STARTER|SHADOW|TOOL)\b", said[1])[0].strip(" ;:.-") if said else ""
    return verdict._replace(reason=f"{verdict.reason} HTCondor adds: {quoted(more)}") if more else verdict


def _without_errno(what: str, why: str, subcode: int) -> Verdict:
    if not (subcode in _PLUGIN_ERRORS or re.search(r"\w://|[Pp]lugin", why)):
        advice = "If the message is not about your job or its files, ask the admin. To try again:"
        return _held("Transfer", Who.UNKNOWN, f"Its {what} could not be transferred: {quoted(why, 600)}", advice, why)
    words = re.sub(r"\w+://\S+|\S+@\S+|(?<!\S)/\S+", "", why)  # a name may look like any error
    other = (
        "",
        Who.UNKNOWN,
        _PLUGIN_ERRORS.get(subcode, ""),
        "Check the URL and the plugin, or ask the admin. To try again:",
    )
    _, who, meaning, advice = next((row for row in _URL_ERRORS if re.search(f"(?i){row[0]}", words)), other)
    reason = f"Its {what} could not be transferred{f', because {meaning}' if meaning else ''}: {quoted(why, 600)}"
    return _held("UrlTransfer", who, reason, advice, f"{meaning} {why}")


def _of_file(job: Ad, facts: Facts, is_input: bool, was_read: bool, path: str, number: int) -> Verdict:
    path, error = safe(path, 300), os.strerror(number)
    if was_read and is_input:
        is_proxy = path == path_of(job, "x509userproxy") or bool(re.search(_PROXY_OR_TOKEN, path))
        return (
            _missing_proxy(path) if is_proxy and number == errno.ENOENT else _unreadable_input(job, path, number, error)
        )
    if was_read:
        return _unreadable_output(job, facts, path, number, error)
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


def _missing_proxy(path: str) -> Verdict:
    reason = f"The access point cannot find its proxy or token, {path}."
    if path.startswith(_LOCAL_TO_A_HOST):
        reason += " Each host has its own copy of that directory, so the file may exist where you submit."
    advice = (
        "If you see the file, the schedd runs on another host or has a directory of its own: keep the file where"
        " the schedd can read it, such as your home directory, name it in x509userproxy or scitokens_file, and"
        " submit the job again. If you do not, make it again and release the job."
    )
    return _held("MissingProxy", Who.OWNER, reason, advice, path)


def _unreadable_input(job: Ad, path: str, number: int, error: str) -> Verdict:
    if number == errno.ENOENT:
        reason = f"Its input file {path} does not exist."
        if path.startswith(_LOCAL_TO_A_HOST) and os.path.dirname(path) != string(job, "Iwd"):
            reason += " The schedd looks on the access point, and does not see that directory of any other host."
        advice = "Put the file there, and release the job. If the name is wrong, fix the submit file instead."
        return _held("MissingInput", Who.OWNER, reason, advice, path)
    reason = f"Its input file {path} cannot be read: {error}."
    fix = {
        errno.EISDIR: "Remove that link to a directory, or pack the input with tar",
        errno.EACCES: "Make it readable for you",
    }
    return _held("UnreadableInput", Who.OWNER, reason, f"{fix.get(number, 'Fix that')}, and release the job:", path)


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
    return held_for(cause, who, reason, advice, topic=without_numbers(topic))
