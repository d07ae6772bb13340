"""What `pause` and `silence` share."""

from __future__ import annotations

import getpass
import math
import os
import time
from collections.abc import Sequence

import click

from htcondor_medic.condor.classads import plain
from htcondor_medic.condor.config import Config
from htcondor_medic.overrides import MAX_REASON, Kind, Override
from htcondor_medic.run import overrides
from htcondor_medic.text import safe

from .output import seconds_in


def who() -> str:
    return os.environ.get("SUDO_USER") or getpass.getuser()


def length_in(text: str) -> float:
    if not (seconds := seconds_in(text)) or seconds > 2**31:
        raise click.BadParameter("give a duration such as 90m or 2h", param_hint="--for")
    return seconds


def new_override(kind: Kind, reason: str = "", seconds: float | None = None) -> Override:
    """Its text is as it will be in an ad."""
    now = time.time()
    until = math.ceil(now + seconds) if seconds else None
    return Override(kind, now, plain(safe(who(), 80)), plain(safe(reason, MAX_REASON)), until)


def publish(config: Config, changed: Sequence[Override]) -> None:
    if not overrides.set_overrides(config, changed):
        click.echo(
            "This is saved, but the watcher has not published it yet, so no other host knows of it."
            " Run condor_medic check to see why.",
            err=True,
        )
