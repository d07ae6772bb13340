"""Held because the starter could not start the job's program."""

from __future__ import annotations

import errno
import os
import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, integer, job_id, string
from htcondor_medic.conditions.facts import Facts, Files
from htcondor_medic.conditions.rules.faults import reach_of
from htcondor_medic.conditions.verdict import Verdict, held_for
from htcondor_medic.conditions.words import last_host, on_host, path_of, quoted, without_numbers
from htcondor_medic.facts.holds import Code, has_dos_interpreter, host_can_have_held
from htcondor_medic.model import Reach, Who
from htcondor_medic.text import safe

READS = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "TransferExecutable", "ShouldTransferFiles")

_OF_OWN_FILES = (Code.FailedToCreateProcess, Code.UnableToOpenOutput, Code.UnableToOpenInput, Code.IwdError)
_NO_SUCH_IMAGE = (
    r"(?i)manifest (?:unknown|for \S+ not found)|pull access denied|invalid (?:reference|image)|not open image"
)
_IMAGE_NOT_FETCHED = rf"{_NO_SUCH_IMAGE}|(?:download|build|pull|fetch|find)\b[\w ]{{0,40}} image"


def path_not_found(job: Ad) -> str:
    """For a job that uses a shared file system: the file or directory that its starter did not find. Else empty."""
    code, why = integer(job, "HoldReasonCode"), string(job, "HoldReason")
    is_shared = string(job, "ShouldTransferFiles") in ("NO", "IF_NEEDED") and not re.search(r"/dir_\d+/", why)
    if not (is_shared and integer(job, "HoldReasonSubCode") == errno.ENOENT and host_can_have_held(job)):
        return ""
    if code == Code.IwdError:
        return string(job, "Iwd")
    if code == Code.FailedToCreateProcess and "invalid interpreter" not in why:
        return path if (path := path_of(job, "Cmd")).startswith(string(job, "Iwd") + "/") else ""
    opened = re.search(r"Failed to open '(/[^']+)'", why)
    return "" if not opened else os.path.dirname(opened[1]) if code == Code.UnableToOpenOutput else opened[1]


def missing_on_host(job: Ad, facts: Facts) -> Verdict | None:
    """A job held for a path that its execute point lacks.

    The shadow has entered the job's initialdir before the starter runs, so the access point surely had that.
    """
    if not (path := path_not_found(job)):
        return None
    was_here = path == string(job, "Iwd") or facts.files.get(job_id(job), Files()).had_path
    host, why = last_host(job) or "the execute point", quoted(string(job, "HoldReason"))
    if was_here:
        reason = f"It needs {safe(path, 300)}, which exists on the access point and not on {host}: {why}"
        advice = f"Mount that file system on {host}. If it is not shared, the job needs should_transfer_files = YES."
        return held_for("MissingMount", Who.ADMIN, reason, f"{advice} Then release the job:", topic=host)
    if was_here is False:
        return None
    reason = f"It needs {safe(path, 300)}, which {host} does not have: {why}"
    advice = (
        f"If the access point lacks it too, create it. If not, ask the admin to mount it on {host}. Then release it:"
    )
    cause = "CannotExecute" if integer(job, "HoldReasonCode") == Code.FailedToCreateProcess else "StandardFile"
    return held_for(cause, Who.UNKNOWN, reason, advice, topic=path)


def run_as_nobody(job: Ad, facts: Facts) -> Verdict | None:
    """A job that was denied its own files, on a host that does not run it under its owner's account."""
    is_denied = integer(job, "HoldReasonSubCode") == errno.EACCES and host_can_have_held(job)
    is_of_start = integer(job, "HoldReasonCode") in _OF_OWN_FILES and string(job, "ShouldTransferFiles") != "YES"
    if not (is_denied and is_of_start) or facts.files.get(job_id(job), Files()).lacks_execute_bit:
        return None
    for finding in facts.findings:
        if last_host(job) in finding.hosts and not finding.resolved and reach_of(finding) is Reach.DENIED_ON_HOST:
            reason = f"It was held on {last_host(job)}: {quoted(string(job, 'HoldReason'))} {finding.reason}"
            advice = f"{finding.advice.text} Do not loosen the files' permissions. Then release the job:"
            verdict = held_for(finding.cause, Who.ADMIN, reason, advice, topic=finding.reason)
            return verdict._replace(diagnosis=finding.fault)
    return None


def cannot_execute(job: Ad, facts: Facts) -> Verdict | None:
    if integer(job, "HoldReasonCode") != Code.FailedToCreateProcess:
        return None
    path, why, files = path_of(job, "Cmd"), string(job, "HoldReason"), facts.files.get(job_id(job), Files())
    program = f"Its executable {safe(path, 300)}" if path else "Its executable"
    if files.first_line.endswith("\r") or has_dos_interpreter(why):
        reason = f"{program} has DOS line endings (CRLF), so its first line names no interpreter that exists."
        if not os.path.isabs(path):
            return held_for("DosLineEndings", Who.OWNER, reason, "Convert it to LF. Then release the job:")
        convert = commands.CONVERT_LINE_ENDINGS(path=path)
        return held_for("DosLineEndings", Who.OWNER, reason, "Convert it, and release the job:", convert)
    is_denied = integer(job, "HoldReasonSubCode") == errno.EACCES
    if is_denied and files.lacks_execute_bit:
        reason = f"{program} lacks the execute permission: {quoted(why)}"
        return held_for(
            "CannotExecute", Who.OWNER, reason, "Set it, and release the job:", commands.MAKE_EXECUTABLE(path=path)
        )
    cause, who = "CannotExecute", Who.OWNER
    if "invalid interpreter" in why:
        cause, advice = "BadInterpreter", "Check its first line, and that it has no DOS line endings (CRLF)."
    elif is_denied:
        advice = "Check that it is executable (chmod +x), and that the job's account may enter its directory."
    elif job.get("TransferExecutable") is False and integer(job, "HoldReasonSubCode") != errno.ENOEXEC:
        who, advice = Who.UNKNOWN, "Check the path. If it is right, the machine lacks it: ask the admin."
    else:
        advice = "Check that it is a program for that machine, or a script that opens with #!."
    reason = f"{program} could not be started{on_host(job)}: {quoted(why)}"
    return held_for(cause, who, reason, f"{advice} Then release the job:", topic=path)


def bad_image(job: Ad, facts: Facts) -> Verdict | None:
    """A container image that could not be fetched, by the runtime or by a pilot's hook."""
    why = string(job, "HoldReason")
    codes = (Code.HookPrepareJobFailure, Code.InvalidDockerImage, Code.SingularityTestFailed)
    if integer(job, "HoldReasonCode") not in codes or not re.search(_IMAGE_NOT_FETCHED, why):
        return None
    advice = (
        "Check the image's name and tag, and that you may read it. If the name is wrong, fix the submit file and"
        " submit the job again. If it is right, the registry or the machine may have failed: release the job."
    )
    who = Who.OWNER if re.search(_NO_SUCH_IMAGE, why) else Who.UNKNOWN
    reason = f"Its container image could not be fetched: {quoted(why)}"
    return held_for("ContainerImage", who, reason, advice, topic=without_numbers(why))
