"""What the names of files tell: which of them are one log, in which order, and which are our own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

ROTATED = re.compile(r"(?:\.(?:old|(?P<age>\d{1,3})|\d{8}T\d{6})|-\d{8})?(?P<packing>(?:\.(?:gz|bz2|xz|txt)){0,4})$")
_OF_A_LOG = re.compile(r"Log\b|\.log\b|\.dagman\.out")
_OF_A_HOOK = ("state.jsonl", "verdict.json", "findings.jsonl")


def origin_of(path: str) -> str:
    """The path without its rotation suffix, which is the same for all the files of one log."""
    return ROTATED.sub("", path, count=1)


def is_named_like_a_log(path: str) -> bool:
    return bool(_OF_A_LOG.search(os.path.basename(path)))


def own_state(paths: Iterable[str]) -> set[str]:
    """The paths in a hook's state directory, wherever that is. Those files quote the lines of old findings."""
    split = {path: os.path.split(path) for path in paths}
    folders = {folder for folder, name in split.values() if name in _OF_A_HOOK}
    folders |= {parent for parent in map(os.path.dirname, folders) if os.path.basename(parent) == "medic"}
    return {
        path
        for path, (folder, name) in split.items()
        if folder in folders and (name.startswith("debug.log") or not is_named_like_a_log(name))
    }
