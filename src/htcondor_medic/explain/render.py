"""An explanation as text, with a block for a ticket where the admin is needed."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from htcondor_medic import __version__
from htcondor_medic.attributes import Ad
from htcondor_medic.model import Advice, Evidence, Unchecked, Who
from htcondor_medic.text import date_and_time, duration, safe

_WHO = {Who.ADMIN: "The pool's admin.", Who.OWNER: "The job's owner.", Who.UNKNOWN: "Not known.", Who.NOBODY: "Nobody."}
_LABEL_WIDTH, _MAX_IN_TICKET = 16, 3


@dataclass(frozen=True)
class Section:
    heading: str
    facts: Sequence[str]
    advice: Advice
    timeline: Sequence[tuple[float, str]] = ()
    evidence: Sequence[Evidence] = ()
    details: Sequence[str] = ()
    """Lines for the ticket, in HTCondor's own terms."""
    fields: Sequence[tuple[str, Sequence[str]]] = ()
    """Further labels, each with its paragraphs."""


@dataclass(frozen=True)
class Explanation:
    sections: Sequence[Section]
    details: Sequence[str] = ()
    """Lines for the ticket that are true of all the sections."""
    notes: Sequence[str] = ()
    unchecked: Sequence[Unchecked] = ()


def timeline(*events: tuple[float, str]) -> list[tuple[float, str]]:
    """Those that have a time, in order."""
    return sorted((event for event in events if event[0] > 0), key=lambda event: event[0])


def details(ad: Ad, names: Iterable[str]) -> list[str]:
    return [f"{name} = {ad[name]}" for name in names if name in ad]


def to_text(explanation: Explanation, now: float, width: int = 80) -> str:
    blocks = [_section(section, now, width) for section in explanation.sections]
    blocks += [paragraph(note, width) for note in explanation.notes]
    blocks += [paragraph(f"Not checked: {gap}", width) for gap in explanation.unchecked]
    if for_admin := [section for section in explanation.sections if section.advice.who in (Who.ADMIN, Who.UNKNOWN)]:
        blocks.append(_ticket(explanation, for_admin, now))
    return "\n\n".join(blocks)


def paragraph(text: str, width: int, first: str = "", rest: str = "  ") -> str:
    """The text made safe for a terminal, and wrapped so that addresses, paths and options stay whole."""
    return textwrap.fill(
        safe(text, 2500),
        max(40, width - 1),
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def field(label: str, texts: Iterable[str], width: int, hanging: int = 0) -> list[str]:
    """A paragraph for each text, beside one label."""
    return [
        paragraph(text, width, f"  {label if at == 0 else ''}".ljust(_LABEL_WIDTH), " " * (_LABEL_WIDTH + hanging))
        for at, text in enumerate(texts)
    ]


def _section(section: Section, now: float, width: int) -> str:
    def event(moment: float, what: str) -> str:
        relative = f"{duration(now - moment)} ago" if moment <= now else f"in {duration(moment - now)}"
        return f"{date_and_time(moment)}  {what} ({relative})"

    lines = [paragraph(section.heading, width), *field("What:", section.facts, width)]
    lines += [line for label, texts in section.fields for line in field(label, texts, width, hanging=2)]
    lines += field("When:", (event(*each) for each in section.timeline), width, hanging=21)
    lines += field("Evidence:", map(str, section.evidence), width, hanging=2)
    lines += field("Who must act:", [_WHO[section.advice.who]], width)
    lines += field("Next step:", [section.advice.text], width)
    if command := section.advice.command:  # never wrapped, so that it can be pasted
        is_short = _LABEL_WIDTH + 2 + len(command) < width
        lines.append(" " * (_LABEL_WIDTH + 2 if is_short else 4) + command)
    return "\n".join(lines)


def _ticket(explanation: Explanation, sections: Sequence[Section], now: float) -> str:
    """What the admin needs beside the answers. It is not wrapped, so that each line can be searched for."""
    zone = time.strftime("%z", time.localtime(now))
    lines = [f"htcondor-medic {__version__} at {date_and_time(now)} {zone}", *explanation.details]
    for section in sections[:_MAX_IN_TICKET]:
        lines += [section.heading, *(f"  {line}" for line in section.details)]
    quoted = (safe(line, 1000) for line in lines)
    return "\n".join(["----- paste into a ticket, with the text above -----", *quoted, "----- end -----"])
