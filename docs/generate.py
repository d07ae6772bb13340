"""Writes the parts of the manual that the code states: `./dev docs`.

In a page, such a part starts at a comment "generated: NAME" and ends at a comment "end".
"""

import inspect
import re
from pathlib import Path

import click

from htcondor_medic.cli import cq
from htcondor_medic.cli.main import COMMANDS, condor_medic
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import Who
from htcondor_medic.settings import KNOBS

ROOT = Path(__file__).parents[1]
PAGES = ("docs/faults.md", "docs/knobs.md", "etc/man/condor_medic.1", "etc/man/cq.1")
DROP_IN = "etc/condor_config.d/50-medic.conf"
_PART = re.compile(r'(?ms)^((?:<!--|\.\\") generated: (\w+)[^\n]*\n).*?^(<!-- end -->|\.\\" end)$')


def generated():
    """The text that each file should have."""
    texts = {ROOT / page: _PART.sub(_part, (ROOT / page).read_text()) for page in PAGES}
    defaults = "".join(f"# {knob.name} = {knob.default}".rstrip() + "\n" for knob in KNOBS)
    texts[ROOT / DROP_IN] = re.sub(r"(?m)(^# MEDIC_\S+ =.*\n)+", lambda _: defaults, (ROOT / DROP_IN).read_text())
    return texts


def _part(old):
    return old[1] + "".join(f"{line}\n" for line in _PARTS[old[2]]()) + old[3]


def _markdown(text):
    return re.sub(r"<([\w ]+)>", r"*\1*", text).replace("|", r"\|").replace("_*", r"\_*")


def fault_sections():
    for fault in FAULTS.values():
        yield from (f"## {fault.name}", "", fault.means, "")
        yield from (fault.details, "") if fault.details else ()
        yield from (f"Quiet for: {fault.quiet_for}.", "")
        if remedies := [f"the {role.value}'s hook {remedy.does}" for role, remedy in fault.remedies.items()]:
            yield from (f"With [healing](healing.md) on, {'; '.join(remedies)}.", "")
        yield from ("| Cause | Reason |", "|---|---|")
        for name, cause in fault.causes.items():
            who = "" if cause.who is Who.ADMIN else f" ({cause.who.value})"
            yield f"| `{name}`{who} | {_markdown(cause.outline()[0])} |"
        yield ""


def knob_table():
    yield from ("| Knob | Default | Sets |", "|---|---|---|")
    for knob in KNOBS:
        yield f"| `{knob.name}` | {f'`{knob.default}`' if knob.default else 'empty'} | {knob.sets} |"


def _roff(text):
    return r"\&" + " ".join(text.split()).replace("\\", r"\e").replace("-", r"\-").replace("`", "")


def _man_list(entries):
    for term, text in entries:
        yield from (".TP", rf"\fB{_roff(term)}\fR", _roff(text))


def man_commands():
    for name in COMMANDS:
        command = condor_medic.get_command(click.Context(condor_medic), name)
        context = click.Context(command, help_option_names=[])
        yield f".SS {_roff(' '.join([name, *command.collect_usage_pieces(context)]))}"
        yield "\n.PP\n".join(map(_roff, inspect.cleandoc(command.help).split("\n\n")))
        options = (param for param in command.params if isinstance(param, click.Option))
        yield from _man_list(filter(None, (option.get_help_record(context) for option in options)))


def man_faults():
    return _man_list((fault.name, fault.means) for fault in FAULTS.values())


def man_knobs():
    return _man_list((f"{knob.name} = {knob.default}", f"{knob.sets}.") for knob in KNOBS)


def man_cq():
    usage, description, options, *notes = cq.HELP.split("\n\n")
    yield from (".SH SYNOPSIS", "\n.br\n".join(map(_roff, usage.removeprefix("Usage:").splitlines())))
    yield from (".SH DESCRIPTION", "\n.PP\n".join(map(_roff, (description, *notes))), ".SH OPTIONS")
    yield from _man_list(re.findall(r"(?ms)^  (-.*?)  +(.*?)(?=^  -|\Z)", options))


_PARTS = {part.__name__: part for part in (fault_sections, knob_table, man_commands, man_faults, man_knobs, man_cq)}

if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
