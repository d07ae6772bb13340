"""Finds the error in a failed job's output, and the next step that it and the exit code suggest."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Sequence

from htcondor_medic.attributes import Ad, integer, number, string
from htcondor_medic.conditions.usage import last_request
from htcondor_medic.conditions.words import amount, signal_of
from htcondor_medic.text import safe

READS = ("RequestGPUs", "SuccessCheckpointExitCode", "ContainerImage", "DockerImage", "SingularityImage")

_NAMES_A_CAUSE = (
    r"^[\w.]*(?:Error|Exception): \S|(?i:not found|no such file|permission denied|error while loading|timed out"
    r"|connection refused|segmentation fault|illegal instruction|out of memory|no space left|quota exceeded|\bkilled\b)"
)
_MAY_BE_AN_ERROR = r"(?i)\b(?:error|fatal|failed|cannot|unable|abort(?:ed)?|exception)\b"
_ONLY_REPORTS = (
    r"\b(?:INFO|DEBUG|NOTICE)\b|(?i:\bwarn(?:ing)?\b|\wWarning:|non-?zero exit|did not complete|^error in rule"
    r"|above exception|exiting because|WorkflowError|CalledProcessError|^\s+(?:File \"|raise |at ))"
)
"""Lines that tell of no error, or only that something else has failed."""
_MAX_LINES = 3
_CHECKPOINT_CODE = 85
_AGAIN = "submit the job again."


def lines_of_error(lines: Sequence[str]) -> list[str]:
    """The lines that say most about a failure, the best first. Failing that, the last line."""
    latest = [line for line in reversed(lines) if not re.search(_ONLY_REPORTS, line[:1000])]
    found = (
        line for pattern in (_NAMES_A_CAUSE, _MAY_BE_AN_ERROR) for line in latest if re.search(pattern, line[:1000])
    )
    gave_up = [line for line in lines if re.search(r"(?i)timed out|connection refused", line[:1000])]  # at any level
    return list(dict.fromkeys(found))[:_MAX_LINES] or gave_up[-1:] or list(lines[-1:])


def next_step(job: Ad, error: str, first_line: str) -> str:
    """For a job that ended with this line of error. `first_line` is that of its script."""
    code = 0 if job.get("ExitBySignal") is True else integer(job, "ExitCode")
    image = next(filter(None, (string(job, f"{kind}Image") for kind in ("Container", "Docker", "Singularity"))), "")
    program = os.path.basename(string(job, "Cmd"))
    if re.search(r"(?i)\b(?:cuda|gpus?|nvidia)\b", error) and not number(job, "RequestGPUs"):
        return f"The job asked for no GPU. If it needs one, set request_gpus = 1 (with an s), and {_AGAIN}"
    if image and program and re.search(rf"(?i){re.escape(program)}'?: no such file", error):
        interpreter = safe(first_line.removeprefix("#!").strip(), 100) or "the one in its first line"
        return f"If the script exists, the image lacks its interpreter, {interpreter}. Change either, and {_AGAIN}"
    if re.search(r"\bPATH\b", error):
        return f"A job gets none of your environment. Set PATH with getenv or environment, and {_AGAIN}"
    if code == 127 or re.search("(?:command|:) not found", error):
        return f"Send that program with the job or use a container, or set its PATH (getenv, environment), and {_AGAIN}"
    if code == 126:
        return f"Make that command executable (chmod +x), and {_AGAIN}"
    if code == _CHECKPOINT_CODE and "SuccessCheckpointExitCode" not in job:
        return f"If it exits so after it saves a checkpoint, set checkpoint_exit_code = {code}, and {_AGAIN}"
    if signal_of(job) == signal.SIGKILL:
        asked = f" than {amount('Memory', memory, named=False)}" if (memory := last_request(job, "Memory")) else ""
        return f"SIGKILL most often means that memory ran out. If so, set request_memory to more{asked}, and {_AGAIN}"
    if signal_of(job) == signal.SIGILL:
        return f"It may be built for a newer processor. Build it for older ones, or require a Microarch, and {_AGAIN}"
    return f"Fix the error, and {_AGAIN}"
