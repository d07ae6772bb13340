"""The demo, run as a person would run it. The release check runs it in more ways."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from htcondor_medic.lab import release

DEMO = (sys.executable, "-m", "htcondor_medic", "demo")


def run_demo(command=DEMO, *, version="25", interrupt_at=None, signal_number=signal.SIGINT, **options):
    """Gives the exit status and the output, having checked that nothing is left.

    The demo finds HTCondor `version` as if it were installed. At the line that has `interrupt_at`, its process group
    gets the signal, as from a terminal.
    """
    environment = {"PATH": f"{release.debian(version)}/sbin:{os.defpath}", "LANG": "C.UTF-8"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    output = ""
    with subprocess.Popen(
        command, env=environment, cwd="/", start_new_session=True, text=True, **streams, **options
    ) as demo:
        for line in demo.stdout:
            output += line
            if interrupt_at and interrupt_at in line:
                os.killpg(demo.pid, signal_number)
    assert "Traceback" not in output, output
    folder = re.search(r"(?<!/var)/tmp/medic-\w+", output)
    assert folder, output
    assert not os.path.exists(folder[0])
    assert not processes_naming(folder[0])
    return demo.returncode, output


def processes_naming(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (process / "cmdline").read_bytes()
            if folder.encode() in command + (process / "environ").read_bytes():
                found.append(command)
    return found


def assert_found_and_healed(status, output):
    assert status == 0, output
    # Without the headings, which name each fault whether or not it is found.
    _, _, lock, orphan, removal, refusal, healing, _ = re.split(r"(?m)^\[\d/7, .*", output)
    assert "InstanceLock" in lock
    assert re.search(r"(?m)^slot\S+ .*claim", orphan, re.IGNORECASE), orphan
    assert re.search(r" X .*<- StuckRemoval", removal), removal
    assert re.search(r"refused .*<- ClaimFailure", refusal), refusal
    assert re.search(r"big .*<- TooBig \(20 jobs\)", refusal) and "data.csv does not exist" in " ".join(refusal.split())
    assert re.search(r"\$ condor_medic check\n.*\bOK\b", healing), healing


def test_the_demo_finds_and_heals_the_faults_and_leaves_nothing():
    assert_found_and_healed(*run_demo())


def test_ctrl_c_with_daemons_running_leaves_nothing():
    status, output = run_demo(interrupt_at="[3/7")
    assert status == 128 + signal.SIGINT
    assert "[4/7" not in output
