"""Rows of text in columns."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.publish.report import wrap


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligns rows in columns. The first and the last column are text, and those between them are figures."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]]) for row in rows)
    return "\n".join(wrap(line, len(line), "") for line in lines)
