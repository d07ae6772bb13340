"""`condor_medic check`."""

from __future__ import annotations

import time
from pathlib import Path

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.errors import MedicError
from htcondor_medic.publish import prometheus
from htcondor_medic.publish.report import to_json, to_text
from htcondor_medic.run import host_check

from .output import json_option, text_width


@click.command()
@json_option
@click.option("--cached", is_flag=True, help="Give the hooks' last verdict, at once and to any account.")
@click.option("--config", "only_config", is_flag=True, help="Check only that the configuration parses.")
@click.option(
    "--prometheus",
    "metrics",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write metrics for node_exporter's textfile collector.",
)
def check(as_json: bool, cached: bool, only_config: bool, metrics: Path | None) -> int:
    """Examine this host now, and change nothing.

    It works with every daemon down, ends within 30 s, and also checks this product's own installation.
    Exits 0 (OK), 1 (Warning), 2 (Critical) or 3 (Unknown).
    """
    if cached and only_config:
        raise click.UsageError("--config cannot be used with --cached")
    checked_at, examine = time.time(), host_check.of_settings if only_config else host_check.fresh
    try:
        config = Config.load()
        report, checked_at = host_check.cached(config, checked_at) if cached else (examine(config), checked_at)
    except MedicError as error:
        report = host_check.of_failure(error)
    click.echo(to_json(report) if as_json else to_text(report, time.time(), text_width()))
    if metrics:
        prometheus.write(metrics, report, checked_at, "host")
    return report.status.exit_code
