"""What several commands share: how a report is printed, and how a duration is read."""

from __future__ import annotations

import re
import shutil
import time

import click

from htcondor_medic.model import Report
from htcondor_medic.publish.report import to_json, to_text

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def show(report: Report, as_json: bool) -> int:
    """Prints the report, and gives the exit status."""
    click.echo(to_json(report) if as_json else to_text(report, time.time(), text_width()))
    return report.status.exit_code


def text_width() -> int:
    return min(shutil.get_terminal_size((100, 24)).columns, 120)


def seconds_in(text: str) -> float | None:
    """ "90", "15m", "1h30m", "2 days". None if it is no duration."""
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
    names = "(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:ours?)?|(d)(?:ays?)?|(w)(?:eeks?)?"
    part = rf"(\d{{1,9}}(?:\.\d+)?) ?(?:{names}|$) ?"
    if not re.fullmatch(f"(?:{part})+", text.lower()):
        return None
    return sum(float(amount) * units["".join(unit)] for amount, *unit in re.findall(part, text.lower()))
