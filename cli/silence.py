"""`condor_medic silence`, `unsilence` and `forget`."""

from __future__ import annotations

import json
import re
import time

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.observe.roster import MISSED_FOR
from htcondor_medic.overrides import Kind, Override, in_force
from htcondor_medic.run import overrides
from htcondor_medic.text import date_and_time, duration

from .output import json_option
from .overrides import length_in, new_override, publish

_fault_option = click.option(
    "--fault", type=click.Choice(list(FAULTS), case_sensitive=False), metavar="NAME", help="Only this fault."
)


def _host(_context: click.Context, _argument: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[A-Za-z0-9_.:*?!\[\]-]{1,255}", name):
        raise click.BadParameter(f"{name!r} is neither the name of a host nor a pattern such as 'rack7-*'")
    return name and name.lower()


@click.command()
@click.argument("host", required=False, callback=_host)
@_fault_option
@click.option("--for", "length", metavar="DURATION", help="Such as 90m, 2h or 3d.")
@click.option("--reason", metavar="TEXT", help="Why, such as a ticket's number.")
@click.option("--list", "only_list", is_flag=True, help="List the silences in force. This works on any host.")
@json_option
def silence(
    host: str | None, fault: str | None, length: str | None, reason: str | None, only_list: bool, as_json: bool
) -> None:
    """Keep a host's findings out of the status and the notifications for a while.

    They stay listed, and the jobs keep their attributes. HOST may lack its domain, or be a pattern such as 'rack7-*'.
    It need not have a finding yet, so maintenance can be announced beforehand. On any host but the central manager, as
    in a node's reboot script, this needs root and waits for the watcher's next pass.
    """
    if only_list:
        if host or fault or length or reason:
            raise click.UsageError("--list takes no host and no other option but --json")
        _list(in_force(overrides.current(Config.load()), Kind.SILENCE, time.time()), as_json)
        return
    if not (host and length and reason) or as_json:
        raise click.UsageError("give HOST, --for and --reason, or else --list")
    override = new_override(Kind.SILENCE, reason, length_in(length))._replace(host=host, fault=fault or "")
    config = Config.load()
    publish(config, [override])
    click.echo(f"Silenced {_subject(override)} until {date_and_time(override.until or 0)}.")
    if (known := overrides.known_hosts(config)) is not None and not any(map(override.names, known)):
        click.echo(f"The watcher knows of no host {host} yet. If that is a typo, unsilence it.", err=True)


@click.command()
@click.argument("host", callback=_host)
@_fault_option
def unsilence(host: str, fault: str | None) -> None:
    """End a host's silences early."""
    config = Config.load()
    silences = in_force(overrides.current(config), Kind.SILENCE, time.time())
    named = [one for one in silences if host in (one.host, _short(one.host)) or one.host == _short(host)]
    ending = [one for one in named if fault in (None, one.fault)]
    if ending:
        publish(config, [one._replace(lifted=True, by=new_override(Kind.SILENCE).by) for one in ending])
    for one in ending:
        click.echo(f"Ended the silence of {_subject(one)}.")
    left = [one for one in silences if one not in ending and one.names(host) and one.fault in ("", fault or one.fault)]
    if left:
        raise MedicError(f"the silence of {_subject(left[0])} still covers {host}; unsilence it as it is written there")
    if not ending:
        click.echo(f"{host} was not silenced.")


@click.command()
@click.argument("host", callback=_host)
def forget(host: str) -> None:
    """On the central manager: stop missing a host that is retired, or accept that one has shrunk.

    If it reports again, it is watched again. HOST may lack its domain, or be a pattern such as 'rack7-*'.
    """
    config = Config.load()
    overrides.require_watcher(config)
    override = new_override(Kind.FORGET, seconds=MISSED_FOR)._replace(host=host)
    if (known := overrides.known_hosts(config)) is not None and not any(map(override.names, known)):
        raise MedicError(f"the watcher knows of no host {host}")
    publish(config, [override])
    click.echo(f"The watcher no longer misses {host}.")


def _short(host: str) -> str:
    return host.partition(".")[0]


def _subject(override: Override) -> str:
    return f"{override.fault} on {override.host}" if override.fault else override.host


def _list(silences: list[Override], as_json: bool) -> None:
    silences.sort(key=lambda one: one.key[1:])
    if as_json:
        click.echo(json.dumps({"schema": 1, "silences": [one.to_json() for one in silences]}, indent=2))
        return
    for one in silences:
        left = duration((one.until or 0) - time.time())
        click.echo(f"{_subject(one)}  until {date_and_time(one.until or 0)} ({left} more), by {one.by}: {one.reason}")
    if not silences:
        click.echo("No host is silenced.")
