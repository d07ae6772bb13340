"""Reads a little of the files of the caller's own jobs."""

from __future__ import annotations

import os
import pwd
import re
import stat
from collections.abc import Sequence
from functools import partial

from htcondor_medic.attributes import Ad, integer, job_id, string
from htcondor_medic.conditions.facts import Files
from htcondor_medic.conditions.job_ad import dag_file, has_failed, is_dagman
from htcondor_medic.conditions.words import path_of
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError

MAX_JOBS = 200
_ERROR_BYTES, _ERROR_LINES, _DAGMAN_BYTES, _FIRST_LINE_BYTES = 4096, 3, 256 * 1024, 256
_DEADLINE = 5
"""The files may be on a file server that hangs."""
_CANNOT_EXECUTE = 6


def own_name() -> str:
    """Empty if the account has none."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return ""


def read(jobs: Sequence[Ad]) -> dict[str, Files]:
    """By job id. Another user's job could name any file that the caller may read, so root gets no more than others."""
    name = own_name()
    own = [job for job in jobs if name and string(job, "Owner") == name]
    wanted = [job for job in own if is_dagman(job) or has_failed(job) or _cannot_execute(job)][:MAX_JOBS]
    result = attempt(_DEADLINE, partial(_read_all, wanted)) if wanted else {}
    return {} if isinstance(result, MedicError) else result


def _read_all(jobs: Sequence[Ad]) -> dict[str, Files]:
    return {job_id(job): _of_dag(job) if is_dagman(job) else _of_job(job) for job in jobs}


def _of_job(job: Ad) -> Files:
    errors = _last_lines(path_of(job, "Err"), _ERROR_BYTES) if has_failed(job) else []
    start = _read(path_of(job, "Cmd"), _FIRST_LINE_BYTES, from_end=False) if _cannot_execute(job) else b""
    is_dos_script = start.startswith(b"#!") and start.partition(b"\n")[0].endswith(b"\r")
    return Files(last_error_lines=tuple(errors[-_ERROR_LINES:]), has_dos_line_endings=is_dos_script)


def _of_dag(dag: Ad) -> Files:
    if not (path := dag_file(dag)):
        return Files()
    from htcondor_medic.logs.line import Line
    from htcondor_medic.saved.jobs.dagman import Dag

    submissions = re.findall(r"(?m)^000 \((\d+)\.", "\n".join(_last_lines(f"{path}.dagman.log", _DAGMAN_BYTES)))
    files = Files(last_submission=f"{int(submissions[-1])}.0" if submissions else "")
    if files.last_submission not in ("", job_id(dag)):  # the files are now those of the later submission
        return files
    log, run = _last_lines(f"{path}.dagman.out", _DAGMAN_BYTES), Dag(path)
    starts = [at for at, line in enumerate(log) if "(CONDOR_DAGMAN) STARTING UP" in line]  # each run adds to the file
    log = log[max(starts, default=0) :]
    for text in log:
        run.read(Line(text, path, path, None, None, False, None, "dagman"), " ".join(text.split()[2:]))
    return files._replace(
        has_halt_file=os.path.exists(f"{path}.halt"),
        rescue_file=os.path.join(string(dag, "Iwd"), run.rescue_file) if run.rescue_file else "",
        dagman_log=tuple(log),
        progress={name: value for name, value in run.record.ad.items() if name.startswith("DAG_")},
    )


def _cannot_execute(job: Ad) -> bool:
    return _CANNOT_EXECUTE in (integer(job, "HoldReasonCode"), integer(job, "LastHoldReasonCode"))


def _last_lines(path: str, size: int) -> list[str]:
    return [line for line in _read(path, size, from_end=True).decode(errors="replace").split("\n") if line.strip()]


def _read(path: str, size: int, *, from_end: bool) -> bytes:
    """Nothing, unless it is a regular file that may be read."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size) if from_end else 0)
            return file.read(size)
    except (OSError, ValueError):
        return b""
