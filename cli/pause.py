"""`condor_medic pause` and `resume`."""

from __future__ import annotations

import getpass
import os
from pathlib import Path

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.install.selfcheck import daemons_of
from htcondor_medic.observe.processes import this_moment
from htcondor_medic.settings import state_folder
from htcondor_medic.store import pause as switch
from htcondor_medic.text import duration

from .output import seconds_in


def _folders() -> list[Path]:
    """Two daemons share a state folder, unless one has a LOG of its own."""
    config = Config.load()
    return list(dict.fromkeys(state_folder(view) for _, view in daemons_of(config) or [("", config)]))


@click.command()
@click.option("--reason", required=True, metavar="TEXT", help="Why. It shows in the findings that are held back.")
@click.option("--for", "length", metavar="DURATION", help="Such as 90m or 2h. Default: until resume.")
def pause(reason: str, length: str | None) -> None:
    """Stop healing on this host. Detection goes on, and no reconfig is needed."""
    seconds = None if length is None else seconds_in(length)
    if length is not None and not seconds:
        raise click.BadParameter("give a duration such as 90m or 2h", param_hint="--for")
    for folder in _folders():
        switch.pause(folder, reason, os.environ.get("SUDO_USER") or getpass.getuser(), seconds, this_moment())
    click.echo(f"Healing is paused {f'for {duration(seconds)}' if seconds else 'until condor_medic resume'}.")


@click.command()
def resume() -> None:
    """Let healing on this host go on after a pause."""
    ended = [switch.resume(folder) for folder in _folders()]
    click.echo("The pause is over." if any(ended) else "Healing was not paused.")
