"""`condor_medic diagnose`."""

from __future__ import annotations

import sys

import click

from htcondor_medic.run import saved_logs
from htcondor_medic.saved import render
from htcondor_medic.saved.attached import folders

from .output import json_option, text_width

_PROGRESS_BAR_FROM = 20 << 20


@click.command()
@json_option
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True), metavar="PATH...")
def diagnose(as_json: bool, paths: tuple[str, ...]) -> int:
    """Find the faults in saved logs, and say what became of their jobs.

    A PATH is a daemon's log, a job's event log, a dagman.out, the output of condor_q or condor_history, a directory or
    an archive of these, or - for standard input.
    It needs no pool and opens no socket. Exits 0 (OK), 1 (Warning), 2 (Critical) or 3 (Unknown).
    """
    logs, missing = folders.find(paths)
    size = sum(log.size for log in logs)
    if size > _PROGRESS_BAR_FROM and sys.stderr.isatty():
        with click.progressbar(length=size, label="Reading", file=sys.stderr, update_min_steps=size // 200) as bar:
            result = saved_logs.diagnose(logs, missing, bar.update)
    else:
        result = saved_logs.diagnose(logs, missing)
    click.echo(render.to_json(*result) if as_json else render.to_text(*result, text_width()))
    return result.report.status.exit_code
