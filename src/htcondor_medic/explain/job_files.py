"""Reads a little of the files of the caller's own jobs."""

from __future__ import annotations

import math
import os
import pwd
import re
import stat
from collections.abc import Sequence

from htcondor_medic.attributes import Ad, job_id, number, string
from htcondor_medic.conditions.facts import Files
from htcondor_medic.conditions.job_ad import dag_file, has_failed, is_dagman
from htcondor_medic.conditions.rules.start_holds import path_not_found
from htcondor_medic.conditions.words import path_of
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError
from htcondor_medic.facts import holds

MAX_JOBS = 200
_ERROR_BYTES, _DAGMAN_BYTES, _FIRST_LINE_BYTES = 32 * 1024, 256 * 1024, 256
_CLOCKS_DIFFER = 120
_DEADLINE = 5
"""The files may be on a file server that hangs."""


def own_name() -> str:
    """The name of the caller's account. Empty if it has none."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return ""


def read(jobs: Sequence[Ad], *, is_on_access_point: bool = True) -> dict[str, Files]:
    """By job id. Another user's job could name any file that the caller may read, so root gets no more than others.

    On another host, only error output is read, since what that host has or lacks says nothing of the access point.
    """
    name = own_name()
    own = [job for job in jobs if name and string(job, "Owner") == name]
    wanted = [job for job in own if is_dagman(job) or has_failed(job) or _was_held(job) or "x509userproxy" in job]
    reader = _of_job if is_on_access_point else _error_output

    def read_all() -> dict[str, Files]:
        return {job_id(job): reader(job) for job in wanted[:MAX_JOBS]}

    result = attempt(_DEADLINE, read_all) if wanted else {}
    return {} if isinstance(result, MedicError) else result


def _of_job(job: Ad) -> Files:
    if is_dagman(job):
        return _of_dag(job)
    program, proxy = path_of(job, "Cmd"), path_of(job, "x509userproxy")
    start = _read(program, _FIRST_LINE_BYTES, from_end=False)
    status = _status(program)
    return _error_output(job)._replace(
        first_line=start.partition(b"\n")[0].decode(errors="replace") if start.startswith(b"#!") else "",
        lacks_execute_bit=bool(
            status
            and status.st_uid == os.geteuid()
            and stat.S_ISREG(status.st_mode)
            and not status.st_mode & stat.S_IXUSR
        ),
        had_path=_existed(path, number(job, "EnteredCurrentStatus")) if (path := path_not_found(job)) else None,
        has_proxy=os.path.exists(proxy) if proxy else None,
    )


def _error_output(job: Ad) -> Files:
    """Reads the end of a failed job's error file, unless its date shows that another job wrote it."""
    path = path_of(job, "Err")
    status = _status(path) if has_failed(job) else None
    ended = number(job, "CompletionDate") or math.inf
    is_own = status and number(job, "QDate") - _CLOCKS_DIFFER <= status.st_mtime <= ended + _CLOCKS_DIFFER
    return Files(error_lines=tuple(_last_lines(path, _ERROR_BYTES)) if is_own else ())


def _existed(path: str, moment: float) -> bool | None:
    """Whether the path was there at that time. None if it is there now, and may have been made since."""
    own, parent = _status(path), _status(os.path.dirname(path))
    if not (own and parent):
        return False
    return True if min(own.st_ctime, parent.st_mtime) <= moment + 1 else None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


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


def _was_held(job: Ad) -> bool:
    return holds.host_can_have_held(job) or holds.host_can_have_held(job, "Last")


def _last_lines(path: str, size: int) -> list[str]:
    return [line for line in _read(path, size, from_end=True).decode(errors="replace").split("\n") if line.strip()]


def _read(path: str, size: int, *, from_end: bool) -> bytes:
    """Reads one end of a file. Gives nothing unless it is a regular file that may be read."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size) if from_end else 0)
            return file.read(size)
    except (OSError, ValueError):
        return b""
