"""Reads the newest job ads of a schedd's or a startd's history file. A user cannot add a line to these files."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.attributes import Ad


class RecentJobs(NamedTuple):
    ads: list[Ad]
    """Oldest first. An expression comes as its text."""
    complete: bool
    """There are no older ones."""


def recent_jobs(path: Path, attributes: Sequence[str], max_bytes: int) -> RecentJobs:
    rotated = sorted(path.parent.glob(f"{path.name}.[0-9]*T[0-9]*"))
    pattern = re.compile(rf"\n(?:\*\*\* |({'|'.join(attributes)}) = (.*))".encode())
    ads: list[Ad] = []
    for file in [path, *reversed(rotated)]:
        with contextlib.suppress(FileNotFoundError), open(file, "rb") as stream:  # no job has ended since it rotated
            start = stream.seek(max(0, stream.seek(0, 2) - max_bytes))
            data = stream.read(max_bytes)
            ads[:0] = _ads(pattern.findall(b"\n" + data))[bool(start) :]
            max_bytes -= len(data)
            if start:
                return RecentJobs(ads, False)
    return RecentJobs(ads, True)


def _ads(lines: Sequence[tuple[bytes, bytes]]) -> list[Ad]:
    """Parses the ads in a part of the file. A line of stars ends each ad."""
    ads: list[Ad] = []
    ad: dict[str, object] = {}
    for name, text in lines:
        if not name:
            ads.append(ad)
            ad = {}
        elif text != b"undefined":
            ad[name.decode()] = _value(text.decode(errors="replace"))
    return ads


def _value(text: str) -> object:
    if re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    if re.fullmatch(r'".*"', text):
        return text[1:-1].replace('\\"', '"')
    return {"true": True, "false": False}.get(text, text)
