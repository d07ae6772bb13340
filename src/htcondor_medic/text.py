"""Makes text from users and logs safe to show, and puts numbers into words."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable

_KEY = r"(?:\s+[0-9a-f]+\b)*"
"""The pieces of a key that a wrapped line has set apart."""
_CLAIM = rf"""(?:[^\s\[)"']|\[[^\]]*\]?|(?<![.,\s])\s+(?=[\d\#]{{0,20}}[\#\[]))+(?:(?<![.,]){_KEY})?"""
_SECRET = rf"""(?x)
      (?:(?<=>)|(?<=&gt;))\#{_CLAIM}                  # whatever follows the address in a claim id
    | \#\d+\#\d+\#{_CLAIM}                            # the same, where the address was masked or cut off
    | (?<=;\])\s?\w+{_KEY}                            # a session key after its policy
    | \#[0-9a-f]{{16,}}{_KEY}                         # a file transfer's key
    | eyJ[\w.-]{{8,}}(?:\s+(?=[\w.-]{{0,40}}[\da-z][A-Z])[\w.-]+)*     # an IDTOKEN or a SciToken, wrapped or not
    | (?:(?<=Bearer\ )|(?<=Bearer%20)|(?<=_token=))[\w.~+/%=-]{{8,}}   # any other token
    | (?<![0-9a-fA-F])(?![\w-]{{32,63}}\.[A-Za-z])      # a bare key, but not a part of a host's name
      [0-9a-fA-F]{{32,}}(?:\s+[0-9a-f]{{4,}}\b)*
    """
"""Compiled on its first use, which a quiet pass never comes to."""


def redact(text: str) -> str:
    """Takes out claim ids' secrets and tokens, which HTCondor writes to its logs."""
    return re.sub(_SECRET, lambda secret: "#..." if secret[0][0] == "#" else "...", text)


def printable(text: str) -> str:
    """One line that cannot control a terminal: white space becomes a space, and other control characters "?"."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char in "\t\r\n" else "?" for char in text)


def safe(text: str, limit: int = 600) -> str:
    """Text from a log or a user as it may be quoted: no secrets, no control characters, and no longer than `limit`."""
    return shorten(printable(redact(text[: limit + 4000])), limit)


def safe_error(text: str, limit: int) -> str:
    """As `safe`, for an error message. A long one loses its middle, since its cause comes last."""
    whole, head = safe(text, 20_000), limit // 3
    return whole if len(whole) <= limit else f"{whole[:head]} ... {whole[head + 5 - limit :]}"


def safe_name(name: str, limit: int = 255) -> str:
    """The name of a host, a slot or a daemon. It is no secret, even if it looks like a key."""
    return shorten(printable(name), limit)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    """ "1 job", "2,000 jobs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """ "45 s", "38 min", "5 h", "3 days"."""
    seconds = max(0, round(seconds))
    if seconds < 120:
        return f"{seconds} s"
    if seconds < 2 * 3600:
        return f"{round(seconds / 60)} min"
    if seconds < 2 * 86400:
        return f"{round(seconds / 3600)} h"
    return f"{round(seconds / 86400)} days"


def file_size(count: float) -> str:
    """ "40 MB", "1.5 GB"."""
    return f"{count / 2**30:,.1f} GB" if count >= 2**30 else f"{count / 2**20:,.0f} MB"


def job_runs(jobs: Iterable[str]) -> list[tuple[int, int, int]]:
    """Job ids as runs, each a cluster with its first and last proc."""
    runs: list[tuple[int, int, int]] = []
    for cluster, proc in sorted({tuple(map(int, job.split("."))) for job in jobs}):
        if runs and runs[-1][::2] == (cluster, proc - 1):
            runs[-1] = cluster, runs[-1][1], proc
        else:
            runs.append((cluster, proc, proc))
    return runs


def job_ranges(jobs: Iterable[str]) -> list[str]:
    """Job ids as condor_q shortens them: "12.0-29"."""
    return [f"{cluster}.{low}" + (f"-{high}" if high > low else "") for cluster, low, high in job_runs(jobs)]


def date_and_time(moment: float) -> str:
    """ "2026-01-31 14:02:09", in this host's time zone."""
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
    except (OverflowError, OSError, ValueError):
        return "an unknown time"


def with_errno_text(error: str) -> str:
    """ "errno = 28" becomes "errno = 28 (No space left on device)", unless the error says that already."""

    def explained(match: re.Match[str]) -> str:
        text = os.strerror(int(match[1]))
        return match[0] if text in error else f"{match[0]} ({text})"

    return re.sub(r"errno[ =:]{1,3}([1-9]\d{0,2})\b", explained, error)


def some(names: list[str] | tuple[str, ...], limit: int = 4) -> str:
    """ "a, b, c and 7 more"."""
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"
