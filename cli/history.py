"""`condor_medic history`: what went wrong in the pool, and what it cost."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError
from htcondor_medic.publish.history import to_text
from htcondor_medic.store import history_queries
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.history import FILE_NAME
from htcondor_medic.store.report_json import SCHEMA

from .output import json_option, seconds_in, text_width

_MAX_HOSTS = _MAX_INCIDENTS = 10


@click.command()
@click.option("--since", default="7d", show_default=True, metavar="DURATION", help="How far to look back, such as 12h.")
@json_option
def history(since: str, as_json: bool) -> int:
    """Show the pool's incidents by cause, host and owner, what they cost, and what healing did.

    Run it on the central manager, whose watcher keeps the history. With --json it lists every incident.
    """
    if not (seconds := seconds_in(since)):
        raise click.BadParameter("give a duration such as 12h, 7d or 4w", param_hint="--since")
    path, now = _path(), time.time()
    if not path.exists():
        raise MedicError(
            f"this host has no history ({path}). The watcher keeps it on the central manager: run this there, after"
            " condor_medic install and condor_reconfig"
        )
    start = max(0, int(now - seconds))
    if as_json:
        _print_json(path, start)
    else:
        summary = history_queries.summary(path, start, places=_MAX_HOSTS, worst=_MAX_INCIDENTS)
        click.echo(to_text(summary, now, text_width()))
    return 0


def _path() -> Path:
    """Gives the history's path.

    A child reads the configuration, as `Config.load` would try first anyway. That saves importing the bindings.
    """

    def in_config(*, try_first: bool) -> Path:
        return HookDirectory(Config.load(try_first=try_first).of(WATCHER)).path / FILE_NAME

    path = attempt(20, lambda: in_config(try_first=False))
    return path if isinstance(path, Path) else in_config(try_first=True)  # which says what is wrong


def _print_json(path: Path, start: int) -> None:
    """One incident to a line, as it was stored: parsing a year of them would take seconds."""
    watched = [{"since": since, "until": until} for since, until in history_queries.watched(path, start)]
    head = json.dumps({"schema": SCHEMA, "since": start, "watched": watched, "incidents": []})
    write, separator = sys.stdout.buffer.write, b"\n"
    write(head.removesuffix("]}").encode())
    for batch in history_queries.records(path, start):
        write(separator)
        write(batch)
        separator = b",\n"
    write(b"]}\n")
