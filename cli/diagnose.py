"""`condor_medic diagnose`."""

from __future__ import annotations

import sys

import click

from htcondor_medic.logs.attached import folders
from htcondor_medic.observe.saved_logs import SavedInput
from htcondor_medic.run import saved_logs

from .output import json_option, show

_WORTH_A_BAR = 20 << 20


@click.command()
@json_option
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True), metavar="PATH...")
def diagnose(as_json: bool, paths: tuple[str, ...]) -> int:
    """Find the faults in saved logs.

    A PATH is a daemon's log, a job's event log, pasted output, a folder of these, or - for standard input.
    It needs no pool and opens no socket. Exits 0 (OK), 1 (Warning), 2 (Critical) or 3 (Unknown).
    """
    logs, missing = folders.find(paths)
    size = sum(log.size for log in logs)
    if size > _WORTH_A_BAR and sys.stderr.isatty():
        with click.progressbar(length=size, label="Reading", file=sys.stderr, update_min_steps=size // 200) as bar:
            result = saved_logs.diagnose(SavedInput(logs, bar.update), missing)
    else:
        result = saved_logs.diagnose(SavedInput(logs), missing)
    return show(result.report, as_json)
