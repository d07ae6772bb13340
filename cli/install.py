"""`condor_medic install` and `uninstall`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemon_account
from htcondor_medic.errors import MedicError
from htcondor_medic.install import drop_in
from htcondor_medic.install.selfcheck import SCHEDD_NEEDS_RESTART

_directory_option = click.option(
    "--config-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The directory of config files. Default: the last one in LOCAL_CONFIG_DIR.",
)


def _config(directory: Path | None) -> Config:
    """Loads the configuration.

    With the directory given, HTCondor need not be installed yet, as when an image is built.
    """
    try:
        return Config.load()
    except MedicError:
        if directory is None:
            raise
        return Config({})


@click.command()
@_directory_option
@click.option(
    "--print",
    "only_print",
    is_flag=True,
    help="Write nothing, and print the drop-in or the chosen policy, for Puppet and the like.",
)
@click.option(
    "--release-policy",
    is_flag=True,
    help="Also write the policy by which the startd itself releases an orphaned claim.",
)
@click.option(
    "--quarantine",
    is_flag=True,
    help="Also write the policy that closes this execute point to new jobs while it is a black hole.",
)
def install(config_dir: Path | None, only_print: bool, release_policy: bool, quarantine: bool) -> None:
    """Write the drop-in that starts the hooks, and on a central manager the watcher.

    It first checks that the daemons' account can run them. Run condor_reconfig afterwards, and restart
    a running schedd once, as it reads its cron list only when it starts. Policies that are there already are updated.
    """
    asked = {drop_in.RELEASE_POLICY: release_policy, drop_in.QUARANTINE_POLICY: quarantine}
    policies = [name for name, wanted in asked.items() if wanted]
    if only_print:
        click.echo("\n".join(drop_in.shipped(f"optional/{name}") for name in policies) or drop_in.drop_in(), nl=False)
        return
    config = _config(config_dir)
    has_changed = False
    for line in drop_in.install(config, config_dir or drop_in.config_directory(config), policies):
        click.echo(line)
        has_changed |= line.startswith(drop_in.WROTE)
    account = daemon_account(config)
    if account and os.geteuid() not in (0, account.pw_uid):
        click.echo(f"Only root can try the hooks as {account.pw_name}: run condor_medic check as root to be sure.")
    click.echo("Now run condor_reconfig." if has_changed else "Nothing has changed.")
    for sentence in drop_in.left_out(config):
        click.echo(sentence)
    for schedd in drop_in.schedds_to_restart(config):
        click.echo(
            f"{'Then run' if has_changed else 'Run'} condor_restart -daemon {schedd}, once: {SCHEDD_NEEDS_RESTART}."
        )


@click.command()
@_directory_option
@click.option("--keep-files", is_flag=True, hidden=True, help="For a package, which removes its files itself.")
def uninstall(config_dir: Path | None, keep_files: bool) -> None:
    """Have the hooks clear their attributes, then remove the drop-in.

    It runs condor_reconfig itself. The state directory and the journal stay.
    """
    config = _config(config_dir)
    for line in drop_in.uninstall(config, config_dir or drop_in.config_directory(config), keep_files=keep_files):
        click.echo(line)
