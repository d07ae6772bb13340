"""`condor_medic`: the table of commands, and the one place where errors become messages and exit codes."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import sys
from typing import NoReturn

import click

from htcondor_medic import __version__
from htcondor_medic.errors import describe
from htcondor_medic.model import Status
from htcondor_medic.text import safe

COMMANDS = {
    "install": "install",
    "uninstall": "install",
    "check": "check",
    "q": "q",
    "explain": "explain",
    "pool": "pool",
    "history": "history",
    "diagnose": "diagnose",
    "heal": "heal",
    "pause": "pause",
    "resume": "pause",
    "silence": "silence",
    "unsilence": "silence",
    "forget": "silence",
    "reopen": "reopen",
    "journal": "journal",
    "demo": "demo",
}
"""Each command, and the module that has a function of that name. A module is imported only when it is needed."""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f".{COMMANDS[cmd_name]}", __package__), cmd_name)
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="htcondor-medic %(version)s")
def condor_medic() -> None:
    """Find the quiet faults of an HTCondor pool, name the cause, and heal the safe ones."""


def main() -> NoReturn:
    """Runs a command. Its return value is the exit status; any error, of usage too, is 3."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        status = condor_medic.main(prog_name="condor_medic", standalone_mode=False) or 0
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = Status.UNKNOWN.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except Exception as error:
        if os.environ.get("CONDOR_MEDIC_TRACEBACK"):
            raise
        with contextlib.suppress(OSError):
            click.echo(f"condor_medic: {safe(describe(error), 2000)}", err=True)
        status = Status.UNKNOWN.exit_code
    gc.freeze()  # or the last collections take a tenth of a short run
    sys.exit(status)
