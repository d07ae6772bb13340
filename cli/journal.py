"""`condor_medic journal`."""

from __future__ import annotations

import datetime
import json
import time

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemons_with_hooks
from htcondor_medic.settings import state_directory
from htcondor_medic.store.journal import Entry, Journal
from htcondor_medic.text import counted, date_and_time, printable

from .output import json_option, seconds_in


@click.command()
@click.option("--since", metavar="WHEN", help="A duration such as 2h, a date and time, or a Unix time.")
@json_option
def journal(since: str | None, as_json: bool) -> int:
    """Show when each finding on this host opened and closed, and each action with its evidence and outcome."""
    start, config = _moment(since) if since else 0, Config.load()
    roots = {state_directory(view) for view in [*daemons_with_hooks(config), config]}
    directories = sorted(
        directory for root in roots if root.exists() for directory in root.iterdir() if directory.is_dir()
    )
    entries: list[tuple[str, Entry]] = []
    status = 0
    for directory in directories:
        record = Journal(directory)
        entries += [(directory.name, entry) for entry in record.everything() if entry["time"] >= start]
        if record.damaged:
            click.echo(f"{directory}: skipped {counted(record.damaged, 'damaged line')}", err=True)
        if record.newer:
            click.echo(f"{directory}: some entries are from a newer release, and are not shown", err=True)
            status = 3
    entries.sort(key=lambda item: item[1]["time"])
    if as_json:
        click.echo(json.dumps({"schema": 1, "entries": [{"hook": hook, **entry} for hook, entry in entries]}, indent=2))
    else:
        click.echo("\n".join(line for item in entries for line in map(printable, _lines(*item))) or "No entries.")
    return status


def _lines(hook: str, entry: Entry) -> list[str]:
    when = date_and_time(entry["time"])
    verdict = {True: "worked: ", False: "failed: ", None: ""}[entry.get("worked")]
    lines = [f"{when}  {hook:<6}  {entry['event']:<7}  {entry['id']}  {verdict}{entry['text']}"]
    if "reason" in entry:
        lines.append(
            f"    {entry['fault']} ({entry.get('cause')}){', by hand' * bool(entry.get('by_hand'))}: {entry['reason']}"
        )
        lines += [f"    {item['source']}: {item['text']}" for item in entry.get("evidence", ())]
    return lines


def _moment(text: str) -> float:
    if text.isdigit() and len(text) >= 9:
        return float(text)
    if (seconds := seconds_in(text)) is not None:
        return time.time() - seconds
    try:
        return datetime.datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.BadParameter(
            "give a duration such as 2h, or a date such as 2026-01-31", param_hint="--since"
        ) from None
