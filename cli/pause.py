"""`condor_medic pause` and `resume`."""

from __future__ import annotations

import getpass
import os
from pathlib import Path

import click

from htcondor_medic.clock import read_clock
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemons_with_hooks
from htcondor_medic.settings import state_directory
from htcondor_medic.store import pause as switch
from htcondor_medic.text import duration

from .output import seconds_in


def _directories() -> list[Path]:
    """Two daemons share a state directory, unless one has a LOG of its own."""
    config = Config.load()
    return list(dict.fromkeys(state_directory(view) for view in daemons_with_hooks(config) or [config]))


@click.command()
@click.option("--reason", required=True, metavar="TEXT", help="Why. It shows in the findings that are held back.")
@click.option("--for", "length", metavar="DURATION", help="Such as 90m or 2h. Default: until resume.")
def pause(reason: str, length: str | None) -> None:
    """Stop healing on this host. Detection goes on, and no reconfig is needed."""
    seconds = None if length is None else seconds_in(length)
    if length is not None and not seconds:
        raise click.BadParameter("give a duration such as 90m or 2h", param_hint="--for")
    for directory in _directories():
        switch.pause(directory, reason, os.environ.get("SUDO_USER") or getpass.getuser(), seconds, read_clock())
    click.echo(f"Healing is paused {f'for {duration(seconds)}' if seconds else 'until condor_medic resume'}.")


@click.command()
def resume() -> None:
    """Let healing on this host go on after a pause."""
    ended = [switch.resume(directory) for directory in _directories()]
    click.echo("The pause is over." if any(ended) else "Healing was not paused.")
