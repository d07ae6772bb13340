"""The man pages and the shell completion, as the wheel ships them, against the commands themselves."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from htcondor_medic.cli import cq
from htcondor_medic.cli.cq.arguments import OPTIONS
from htcondor_medic.cli.main import COMMANDS, condor_medic
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.install.drop_in import shipped
from htcondor_medic.settings import KNOBS

LONG_OPTION = r"(?<![\w-])--[a-z][a-z-]*"


def options_of(name):
    command = condor_medic.get_command(click.Context(condor_medic), name)
    shown = [option for option in command.params if isinstance(option, click.Option) and not option.hidden]
    return {flag for option in shown for flag in option.opts}


def page(name):
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou"]
    done = subprocess.run(groff, input=shipped(f"man/{name}.1"), capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


def completions(line):
    """What bash offers for a line that ends at the cursor."""
    words = line.split(" ")
    script = f"""{shipped("completion/cq.bash")}{shipped("completion/condor_medic.bash")}
        compopt() {{ echo "<$2>"; }}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        read -ra rule < <(complete -p {words[0]})
        "${{rule[-2]}}" {words[0]}
        echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(sys.executable).parent}:{os.defpath}"
    return set(subprocess.check_output(["bash", "-c", script], env={"PATH": path}, text=True).split())


def test_the_man_page_has_each_command_with_just_its_options():
    commands = re.search(r"(?ms)^COMMANDS\n(.*?)^\S", page("condor_medic"))[1]
    sections = dict(re.findall(r"(?ms)^ {3}(\w+)(.*?)(?=^ {3}\w|\Z)", commands))
    documented = {name: set(re.findall(LONG_OPTION, text)) for name, text in sections.items()}
    assert documented == {name: options_of(name) for name in COMMANDS}


def test_the_man_page_names_every_fault_and_knob():
    knobs = {knob.name for knob in KNOBS if not knob.name.startswith("MEDIC_GRACE_")}
    assert knobs | set(FAULTS) <= set(re.findall(r"\w+", page("condor_medic")))


def test_cqs_man_page_has_just_the_options_of_its_help():
    assert set(re.findall(LONG_OPTION, page("cq"))) == set(re.findall(LONG_OPTION, cq.HELP))


def test_every_command_completes():
    assert completions("condor_medic ") == set(COMMANDS)


def test_every_option_of_cq_and_condor_q_completes():
    theirs = {"-" + name.rstrip(":") for name, *_ in OPTIONS}
    assert completions("cq -") == theirs | set(re.findall(LONG_OPTION, cq.HELP))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("condor_medic d", {"demo", "diagnose"}),
        ("condor_medic pool --json --notif", {"--notify", "--notify-memory"}),
        ("condor_medic install --config-dir ", {"<dirnames>"}),
        ("condor_medic uninstall --k", set()),
        ("condor_medic q --w", {"--watch", "--why"}),
        ("condor_medic nonsense --", {"--help", "--version"}),
        ("cq -allusers -nob", {"-nobatch"}),
        ("cq -userlog ", {"<default>"}),
        ("cq roo", {"root"}),
        ("cq 12", set()),
    ],
)
def test_a_line_completes(line, offered):
    assert completions(line) == offered
