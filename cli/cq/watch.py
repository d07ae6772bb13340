"""`--watch`: the listing again and again. On a terminal it fills one screen, from the top."""

from __future__ import annotations

import contextlib
import os
import re
import select
import termios
import time
import tty
from collections.abc import Iterator

from htcondor_medic.text import safe

from . import terminal
from .arguments import Request
from .listing import Listing, make_listing
from .terminal import decode, write

_CLEAR = "\x1b[H\x1b[2J"


def watch(request: Request) -> int:
    with _single_keys() as has_keys:
        while True:
            listing = make_listing(request)
            if terminal.is_smart():
                heading = f"Every {request.watch} s; {'q' if has_keys else 'Ctrl-C'} to quit."
                is_read = write(1, _CLEAR + one_screen(heading, listing, os.get_terminal_size(1)))
            else:
                is_read = listing.print()
            if not is_read:
                return listing.status
            if _is_quit_within(request.watch, has_keys):
                write(1, "\n" if terminal.is_smart() else "")
                return listing.status


def one_screen(heading: str, listing: Listing, size: os.terminal_size) -> str:
    """The heading, what went wrong, and as much of the listing as fits."""
    remarks = [f"cq: {safe(text, 1000)}" for text in listing.remarks]
    errors = [line for line in decode(listing.errors).split("\n") if line]
    lines = [heading, *errors, *remarks, *decode(listing.output).strip("\n").split("\n")]
    columns, room = size.columns or 80, size.lines or 24
    heights = [max(1, -(-len(re.sub("\x1b\\[[\\d;]*m", "", line)) // columns)) for line in lines]
    if sum(heights) <= room:
        return "\n".join(lines)
    shown = 1
    while sum(heights[: shown + 1]) < room:
        shown += 1
    return "\n".join([*lines[:shown], f"... and {len(lines) - shown:,} more lines"])


@contextlib.contextmanager
def _single_keys() -> Iterator[bool]:
    """Has the terminal pass on each key at once, if we are in its foreground."""
    try:
        modes = termios.tcgetattr(0) if os.tcgetpgrp(0) == os.getpgrp() else None
    except (OSError, termios.error):
        modes = None
    if modes is None:
        yield False
        return
    try:
        tty.setcbreak(0)
        yield True
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, modes)


def _is_quit_within(seconds: float, has_keys: bool) -> bool:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([0] if has_keys else [], [], [], left)[0]:
            keys = os.read(0, 64)
            if not keys or b"q" in keys.lower():
                return True
    return False
