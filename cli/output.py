"""What several commands share: the option for JSON, the width of text, and how a duration is read."""

from __future__ import annotations

import re
import shutil

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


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
