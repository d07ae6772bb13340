"""`condor_medic pause` and `resume`."""

from __future__ import annotations

import time
from pathlib import Path

import click

from htcondor_medic.clock import read_clock
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemons_with_hooks
from htcondor_medic.errors import MedicError
from htcondor_medic.overrides import Kind, in_force
from htcondor_medic.run import overrides
from htcondor_medic.settings import state_directory
from htcondor_medic.store import pause as pause_file
from htcondor_medic.text import duration

from .overrides import length_in, new_override, publish, who

_pool_option = click.option("--pool", "whole_pool", is_flag=True, help="On the central manager: for the whole pool.")


def _directories(config: Config) -> list[Path]:
    """Gives this host's state directories. Two daemons share a state directory, unless one has a LOG of its own."""
    return list(dict.fromkeys(state_directory(view) for view in daemons_with_hooks(config) or [config]))


@click.command()
@click.option("--reason", required=True, metavar="TEXT", help="Why. It shows in the findings that are held back.")
@click.option("--for", "length", metavar="DURATION", help="Such as 90m or 2h. Default: until resume.")
@_pool_option
def pause(reason: str, length: str | None, whole_pool: bool) -> None:
    """Stop healing on this host, or in the whole pool. Detection goes on, and no reconfig is needed."""
    seconds, config = None if length is None else length_in(length), Config.load()
    how_long = f"for {duration(seconds)}" if seconds else f"until condor_medic resume{' --pool' * whole_pool}"
    if whole_pool:
        publish(config, [new_override(Kind.PAUSE, reason, seconds)])
        click.echo(f"Healing is paused in the whole pool {how_long}. Hosts with release 0.1.0 do not follow this.")
        return
    if not daemons_with_hooks(config):
        raise MedicError(
            "this host has neither a startd nor a schedd, so nothing heals here. For the whole pool, add --pool"
        )
    for directory in _directories(config):
        pause_file.pause(directory, reason, who(), seconds, read_clock())
    click.echo(f"Healing is paused {how_long}, on this host only.")


@click.command()
@_pool_option
def resume(whole_pool: bool) -> None:
    """Let healing on this host, or in the whole pool, go on after a pause."""
    config = Config.load()
    if whole_pool:
        overrides.require_watcher(config)
        was_paused = in_force(overrides.current(config), Kind.PAUSE, time.time())
        publish(config, [new_override(Kind.PAUSE)._replace(lifted=True)])  # even so: a host may remember an older pause
        click.echo("The pool-wide pause is over." if was_paused else "Healing was not paused for the whole pool.")
        return
    ended = [pause_file.resume(directory) for directory in _directories(config)]
    click.echo("The pause is over." if any(ended) else "Healing was not paused on this host.")
    if why := next(filter(None, (pause_file.why_paused(one, read_clock()) for one in _directories(config))), None):
        click.echo(f"It stays paused ({why}). End that on the central manager: condor_medic resume --pool")
