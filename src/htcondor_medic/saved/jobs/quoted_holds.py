"""Reads a hold reason that is quoted without its event, its ad or its job's id."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from htcondor_medic.facts.hold_reasons import find_reason, hold_attributes

_LABEL = re.compile(
    r"(?i)\b(?:hold[ _]?reason\"?(?: is)? ?[:=]|job was held[.:](?! hold reason)|going into hold state[^:]{0,30}:) ?"
)
_ROW = re.compile(r"\S{1,30} (?:\S{1,40} )?\d\d?/\d\d? \d\d?:\d\d (?:(?P<code>\d{1,4})/(?P<subcode>-?\d{1,10}) )?")
"""The start of a row of `condor_q -hold`, with anything in place of the id."""
_CODES = re.compile(r" Code (?P<code>\d{1,9}) Subcode (?P<subcode>-?\d{1,12})")
_NEXT = re.compile(
    r"(?<![:;]) (?=Error from \S+@|Transfer \w{2,3}put files failure|undefined\b|Last (?:successful|failed) match"
    r"|No successful match|\S+ \S+ \d\d?/\d\d? \d\d?:\d\d |Hold reason:|\.\.\.(?: |$))"
)
"""Where the next line starts, since long lines that follow each other look like one wrapped line."""
_CLOSING = {'"': r'(?<!\\)"(?=[\s.,;?)]|$)', "'": r"'[.,?]?$", "`": "`"}


def holds_in(entry: str, *, is_prose: bool, is_in_listing: bool) -> Iterator[dict[str, Any]]:
    """The attributes of each hold in an entry. A reason in a site's own words counts only after a label or in a row."""
    if is_prose and not re.search(r"(?i)\bh[eo]ld", entry):
        return
    while entry:
        row = _ROW.match(entry) if is_in_listing else None
        label = row or _LABEL.search(entry)
        start = label.end() if label else find_reason(entry)
        if start is None:
            return
        start += entry[start : start + 1] in _CLOSING
        closing = _CLOSING.get(entry[start - 1 : start])
        end = re.compile(closing or _NEXT).search(entry, start)
        reason, entry = (entry[start : end.start()], entry[end.end() :]) if end else (entry[start:], "")
        if codes := _CODES.search(reason):
            reason = reason[: codes.start()]
        elif row and row["code"]:
            codes = row
        hold = hold_attributes(reason.strip(), *(map(int, codes.group("code", "subcode")) if codes else ()))
        if hold["HoldReasonCode"] or (len(reason.split()) > 1 and (closing or not is_prose)):
            yield hold
