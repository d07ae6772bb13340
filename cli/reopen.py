"""`condor_medic reopen`."""

from __future__ import annotations

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemons_with_hooks
from htcondor_medic.errors import MedicError
from htcondor_medic.run import reopen as failures
from htcondor_medic.text import safe_name


@click.command()
@click.argument("host", required=False)
def reopen(host: str | None) -> None:
    """End the findings of jobs and claims that fail on a host, and its quarantine, once it is fixed.

    The access points follow by themselves. For a host that has no hooks, run this on each access point, with the full
    name of the HOST.
    """
    config = Config.load()
    if not (daemons := daemons_with_hooks(config)):
        raise MedicError("this host has neither a startd nor a schedd; run this on the execute point")
    name = (host or config.get("FULL_HOSTNAME")).lower()
    if sum(failures.reopen(daemon, name) for daemon in daemons):
        click.echo(f"The failures on {safe_name(name)} are cleared. The finding ends with the hook's next pass.")
    else:
        click.echo(f"This host has no such finding on {safe_name(name)}. Its failures so far no longer count.")
