"""The commands on a host whose HTCondor is missing or broken."""

import json
import os
import subprocess
import sys

import pytest

COMMANDS = [
    "check",
    "check --cached",
    "pool",
    "pool --expect true",
    "heal",
    "journal",
    "resume",
    "install",
    "uninstall",
    "explain 1.0",
]


def run(command, config):
    line = [sys.executable, "-m", "htcondor_medic", *command.split()]
    return subprocess.run(line, env={**os.environ, "CONDOR_CONFIG": str(config)}, capture_output=True, text=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_configuration_that_does_not_parse_stops_each_command_and_its_line_is_named(tmp_path, command):
    (tmp_path / "config").write_text("A = 1\nif perhaps\n")
    done = run(command, tmp_path / "config")
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == (2 if command.startswith(("check", "pool")) else 3)
    assert "line 2" in said and "Traceback" not in said


@pytest.mark.parametrize(("name", "words"), [("absent", "does not exist"), (os.devnull, "no HTCondor configuration")])
def test_no_configuration_is_unknown(tmp_path, name, words):
    report = json.loads(run("check --json", tmp_path / name).stdout)
    assert report["status"] == "Unknown" and words in report["unchecked"][0]["why"]


@pytest.mark.parametrize(
    "command", ["check --no-such-option", "pause", "pause --reason x --for soon", "journal --since then"]
)
def test_a_usage_error_exits_3(command):
    done = run(command, os.devnull)
    assert done.returncode == 3 and "Usage:" in done.stderr
