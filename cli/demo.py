"""`condor_medic demo`."""

from __future__ import annotations

import itertools
import signal
import time

import click

from htcondor_medic.lab.demo import STEPS, Demo
from htcondor_medic.lab.interrupts import ENDINGS


@click.command()
def demo() -> None:
    """Start a throwaway pool, break it, and show the faults being found and healed.

    It uses the HTCondor that is installed, or else fetches Debian's into a cache directory. The pool is private, on
    loopback, and is removed at the end, after Ctrl-C too. A running pool is never touched.
    """
    for ending in ENDINGS:
        signal.signal(ending, signal.default_int_handler)
    started, step = time.monotonic(), itertools.count(1)

    def heading(text: str) -> None:
        click.secho(f"\n[{next(step)}/{STEPS}, {time.monotonic() - started:.0f} s] {text}", bold=True)

    Demo(heading, click.echo).run()
