"""Lines that are made to stall the reader."""

import subprocess
import sys

from htcondor_medic.faults.catalog import MESSAGES
from tests.unit.logs import cases, write


def test_lines_made_to_stall_the_patterns_are_read_to_their_end(tmp_path):
    """A pattern that backtracks badly would take hours over these."""
    runs = ["@", "a@", "<", "9", " ", "a", "<c>", '{"a":', '"', "#1", "slot"]
    lines = [
        cases.at(0, message.phrase + " " + run * (8000 // len(run)))
        for message in MESSAGES.messages
        for run in runs[:4]
    ]
    lines += [cases.at(0, (message.phrase + " <") * (8000 // len(message.phrase))) for message in MESSAGES.messages]
    lines += [f'"EventTypeNumber"{run * (60_000 // len(run))}\n{run * 50}\n' for run in runs]
    write(tmp_path, {"log": "".join([cases.started(0), *lines, cases.at(9, cases.LOCKED_OUT)])})
    done = subprocess.run(
        [sys.executable, "-m", "htcondor_medic", "diagnose", tmp_path], capture_output=True, timeout=300
    )
    assert b"InstanceLock (Held)" in done.stdout and not done.stderr
