"""`condor_medic pool`: the whole pool's findings, from the collector alone."""

from __future__ import annotations

import json
import os
import re
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from htcondor_medic.attributes import NO_PILOT
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER
from htcondor_medic.condor.expressions import as_one_term
from htcondor_medic.errors import BadConfig, MedicError, describe
from htcondor_medic.faults import misconfigured
from htcondor_medic.files import make_directory, write_atomically
from htcondor_medic.model import Status, Unchecked
from htcondor_medic.observe.pool_ads import PoolQuery
from htcondor_medic.pool.view import View, view_of
from htcondor_medic.publish import pool as shown
from htcondor_medic.publish import prometheus
from htcondor_medic.publish.notifier import program_in
from htcondor_medic.publish.notify import notify
from htcondor_medic.run.pool_view import survey
from htcondor_medic.settings import state_directory
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.text import safe

from .output import json_option, text_width

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_SECONDS = click.IntRange(1, 3600)


def _attribute(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
        raise click.BadParameter(f"{name!r} is not the name of an attribute")
    return name


def _command(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    try:
        return None if text is None else program_in(text)
    except MedicError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option("--pool", "collector", metavar="HOST[:PORT]", help="Ask this collector, not the configured one.")
@click.option(
    "--expect",
    default=NO_PILOT,
    metavar="CONSTRAINT",
    help="The slots and schedds that should have hooks. By default, all but pilots.",
)
@click.option("--group-by", metavar="ATTRIBUTE", callback=_attribute, help="Sum up by a site, rack or other attribute.")
@json_option
@click.option("--html", "page", type=_FILE, help="Also write a self-contained page.")
@click.option("--refresh", type=_SECONDS, metavar="SECONDS", help="Make that page load itself again this often.")
@click.option("--prometheus", "metrics", type=_FILE, help="Also write metrics for the textfile collector.")
@click.option(
    "--notify",
    "command",
    metavar="PROGRAM",
    callback=_command,
    help="Run this with each new or cleared group of findings, once, as JSON on stdin.",
)
@click.option(
    "--notify-memory", "memory", type=_FILE, help="Remember what was delivered here, not in the state directory."
)
@click.option(
    "--timeout",
    type=_SECONDS,
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="The deadline for the collector, and again for the deliveries.",
)
def pool(
    collector: str | None,
    expect: str,
    group_by: str | None,
    as_json: bool,
    page: Path | None,
    refresh: int | None,
    metrics: Path | None,
    command: list[str] | None,
    memory: Path | None,
    timeout: int,
) -> int:
    """Show the whole pool: its use, the nodes that take no jobs, and its findings by cause, worst first.

    Asks only the collector. Exits 0 (OK), 1 (Warning), 2 (Critical) or 3 (Unknown), as a Nagios plugin does.
    """
    if memory and not command:
        raise click.UsageError("--notify-memory needs --notify")
    if refresh and not page:
        raise click.UsageError("--refresh needs --html")
    view, config = _survey(collector, expect, group_by, timeout)

    problems: list[str] = []
    if metrics:
        more = [*shown.gauges(view), *_counters(_watchers_directory(config, collector), problems)]
        problems += _failure(lambda: prometheus.write(metrics, view.report, view.now, "pool", more))
    if page:
        problems += _failure(lambda: write_atomically(page, _page(view, config, collector, refresh)))
    if command:
        problems += _notify(view, command, memory, collector, timeout)

    click.echo(json.dumps(shown.to_dict(view), indent=2) if as_json else shown.to_text(view, text_width()))
    for problem in problems:
        click.echo(f"condor_medic: {safe(problem, 2000)}", err=True)
    return (Status.UNKNOWN if problems else view.report.status).exit_code


def _survey(collector: str | None, expect: str, group_by: str | None, timeout: int) -> tuple[View, Config | None]:
    """Reads the pool. A pool that cannot be seen is a view too, so that monitoring hears of it."""
    try:
        config = Config.load()
    except MedicError as error:
        own = misconfigured.without_config(error, os.uname().nodename).findings if isinstance(error, BadConfig) else ()
        return replace(view_of(None, own, [Unchecked("the pool", str(error))], time.time()), hosts=()), None
    return survey(config, PoolQuery(collector, _expected(expect), group_by, timeout)), config


def _watchers_directory(config: Config | None, collector: str | None) -> Path | None:
    """Gives the directory that has the pool's history, if this host can have it.

    This host's history is of its own pool, which need not be that of another collector.
    """
    return HookDirectory(config.of(WATCHER)).path if config and not collector else None


def _counters(directory: Path | None, problems: list[str]) -> list[prometheus.Metric]:
    """Reads the history's counters, if this host has a history. A failure is added to `problems`."""
    from htcondor_medic.publish.counters import counters
    from htcondor_medic.store import history, history_queries

    if not (directory and os.path.exists(path := directory / history.FILE_NAME)):
        return []
    try:
        totals = history_queries.totals(path)
    except MedicError as error:
        problems.append(f"the counters are left out: {error}")
        return []
    return [] if totals is None else counters(totals)


def _page(view: View, config: Config | None, collector: str | None, refresh: int | None) -> str:
    from htcondor_medic.publish.page import to_page
    from htcondor_medic.publish.week import read_week

    name = collector or (config.get("COLLECTOR_HOST") if config else "")
    return to_page(view, name, read_week(_watchers_directory(config, collector), view.now), refresh)


def _expected(text: str) -> str:
    if (constraint := as_one_term(text)) is None:
        raise click.BadParameter(f"{text!r} is not a ClassAd expression", param_hint="'--expect'")
    return constraint


def _failure(write: Callable[[], None]) -> list[str]:
    try:
        write()
    except OSError as error:
        return [f"cannot write {describe(error)}"]
    return []


def _notify(view: View, command: list[str], memory: Path | None, collector: str | None, timeout: int) -> list[str]:
    """Each pair of pool and program has a memory of its own, so that each program hears everything."""
    pair = zlib.crc32(json.dumps([collector, command]).encode())
    try:
        if not memory:
            memory = state_directory(Config.load()) / f"notify-{pair:08x}.json"
            make_directory(memory.parent)
        return notify(view, command, memory, timeout)
    except OSError as error:
        return [f"cannot keep the memory of deliveries: {describe(error)}. Name a writable file with --notify-memory"]
    except MedicError as error:
        return [str(error)]
