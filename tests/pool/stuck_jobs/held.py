"""Held jobs."""

import shutil
import sys

from tests.pool.harness import ALICE
from tests.pool.stuck_jobs.case import TRANSFER, Case, runs_script, submits


def _has_dos_line_endings(pool):
    path = pool.write("work/dos.sh", "#!/bin/sh\r\nsleep 3000\r\n", 0o755)
    if pool.user:
        shutil.chown(path, pool.user)
    description = f"executable = {path}\n{TRANSFER}queue\n"
    return pool.run("condor_submit", "-terse", "-allow-crlf-script", "-", user=ALICE, stdin=description).stdout.split()[
        0
    ]


def _is_held_by_the_admin(pool):
    (job,) = pool.submit("requirements = false")
    pool.run("condor_hold", "-reason", "it floods the file server", job)
    return job


CASES = [
    Case(
        "An input file is missing",
        submits(f"{TRANSFER}transfer_input_files = data.csv"),
        "Held MissingInput",
        "Owner",
        False,
        (r"/work/data.csv does not exist", "condor_release"),
    ),
    Case(
        "It never writes an output file",
        submits(f"{TRANSFER}arguments = 0\ntransfer_output_files = result.txt"),
        "Held MissingOutput",
        "Owner",
        False,
        ("exited with code 0, but did not write its output file result.txt", "transfer_output_files"),
    ),
    Case(
        "It crashes before it writes its output",
        runs_script("crash", "echo 'KeyError: sample_rate' >&2; exit 1", "transfer_output_files = result.txt"),
        "Held FailedWithoutOutput",
        "Owner",
        False,
        ("exited with code 1", "KeyError: sample_rate"),
    ),
    Case(
        "Its script has DOS line endings",
        _has_dos_line_endings,
        "Held (DosLineEndings|BadInterpreter)",
        "Owner",
        False,
        ("has DOS line endings", "sed -i"),
        command_cures=True,
    ),
    Case(
        "It uses more memory than it asked for",
        runs_script(
            "greedy",
            f"exec {sys.executable} -c 'import time; x = b\"x\" * 140_000_000; time.sleep(3000)'",
            "request_memory = 32",
        ),
        "Held OverMemory",
        "Owner",
        False,
        (r"asked for 32 MB of memory and used 1\d\d MB", r"RequestMemory 256 && condor_release"),
        command_cures=True,
    ),
    Case(
        "It runs for longer than it is allowed",
        submits("allowed_execute_duration = 5"),
        "Held OverTime",
        "Owner",
        False,
        ("allowed_execute_duration of 5 s", "AllowedExecuteDuration 10"),
    ),
    Case(
        "It was submitted on hold",
        submits("hold = true", count=8),
        "Held Submitted",
        "Owner",
        False,
        command_cures=True,
        everyday=False,
    ),
    Case(
        "The admin has held it",
        _is_held_by_the_admin,
        "Held ByAdmin",
        "Admin",
        False,
        ("floods the file server",),
        everyday=False,
    ),
    Case(
        "Its output cannot be written on the access point",
        runs_script("lost", "touch a", 'transfer_output_files = a\ntransfer_output_remaps = "a = /proc/none/a"'),
        "Held OutputDestination",
        "Owner",
        False,
        ("/proc/none/a",),
        everyday=False,
    ),
]
