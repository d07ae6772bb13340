"""An explanation, and its two forms: prose for the person who asked, and a block for a ticket."""

from __future__ import annotations

import enum
import textwrap
import time
from collections.abc import Iterable
from dataclasses import dataclass

from htcondor_medic import __version__
from htcondor_medic.attributes import Ad
from htcondor_medic.model import Evidence, Unchecked
from htcondor_medic.text import duration, safe


class Whose(enum.Enum):
    """Who has to act. The members stand in the order in which answers are shown."""

    ADMIN = "The admin's."
    OWNER = "The job owner's."
    UNKNOWN = "Not known."
    NOBODY = "Nobody's."

    @property
    def rank(self) -> int:
        return list(Whose).index(self)


@dataclass(frozen=True)
class Answer:
    headline: str
    story: tuple[str, ...]
    whose: Whose
    step: str
    timeline: tuple[tuple[int, str], ...] = ()
    evidence: tuple[Evidence, ...] = ()
    details: tuple[str, ...] = ()
    """Lines for the ticket, in HTCondor's own terms."""


@dataclass(frozen=True)
class Explanation:
    answers: tuple[Answer, ...]
    details: tuple[str, ...] = ()
    """Lines for the ticket that hold for all the answers."""
    notes: tuple[str, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()


def text_in(ad: Ad, name: str) -> str:
    """An owner can put anything into most attributes, so a value of the wrong type counts as absent."""
    value = ad.get(name)
    return value if isinstance(value, str) else ""


def number_in(ad: Ad, name: str) -> int:
    value = ad.get(name)
    return int(value) if isinstance(value, (int, float)) and abs(value) < 1e18 else 0


def diagnosis_in(ad: Ad) -> str:
    """ "ClaimFailure (Refused)"."""
    cause = text_in(ad, "MedicCause")
    return text_in(ad, "MedicFault") + (f" ({cause})" if cause else "")


def advice_in(ad: Ad) -> tuple[Whose, str]:
    advice = text_in(ad, "MedicAdvice")
    whose = {"Admin": Whose.ADMIN, "Owner": Whose.OWNER}.get(advice.partition(":")[0], Whose.UNKNOWN)
    return whose, advice or f"See: condor_medic explain {text_in(ad, 'MedicFault')}"


def other_faults_in(ad: Ad) -> list[str]:
    faults = ad.get("MedicFaults")
    others = [str(name) for name in faults if name != ad.get("MedicFault")] if isinstance(faults, list) else []
    return [f"It also has: {', '.join(others)}."] if others else []


def events(*moments: tuple[int, str]) -> tuple[tuple[int, str], ...]:
    """Those that have a time, in order."""
    return tuple(sorted((moment for moment in moments if moment[0] > 0), key=lambda moment: moment[0]))


def attributes(ad: Ad, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{name} = {ad[name]}" for name in names if name in ad)


def clock(moment: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
    except (OverflowError, OSError, ValueError):
        return "an unknown time"


def to_text(explanation: Explanation, now: float, width: int = 80) -> str:
    blocks = [_prose(answer, now, width) for answer in explanation.answers]
    blocks += [paragraph(note, width) for note in explanation.notes]
    blocks += [paragraph(f"Not checked: {gap.what}: {gap.why}", width) for gap in explanation.unchecked]
    if explanation.answers:
        blocks.append(_ticket(explanation, now))
    return "\n\n".join(blocks)


def paragraph(text: str, width: int, first: str = "", rest: str = "  ") -> str:
    """Made safe for a terminal, and wrapped so that addresses, paths and options stay whole."""
    return textwrap.fill(
        safe(text, 1500),
        max(40, width - 1),
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _prose(answer: Answer, now: float, width: int) -> str:
    def field(label: str, texts: Iterable[str], hang: str = "") -> list[str]:
        return [
            paragraph(text, width, f"  {label if at == 0 else '':15}", " " * 17 + hang) for at, text in enumerate(texts)
        ]

    def relative(moment: int) -> str:
        return f"{duration(now - moment)} ago" if moment <= now else f"in {duration(moment - now)}"

    lines = [paragraph(answer.headline, width)]
    lines += field("What:", answer.story)
    lines += field("When:", (f"{clock(at)}  {what} ({relative(at)})" for at, what in answer.timeline), " " * 21)
    lines += field("Evidence:", map(_cited, answer.evidence), "  ")
    lines += field("Whose problem:", [answer.whose.value])
    lines += field("Next step:", [answer.step])
    return "\n".join(lines)


def _ticket(explanation: Explanation, now: float) -> str:
    """Not wrapped, so that each line can be searched for."""
    zone = time.strftime("%z", time.localtime(now))
    lines = [f"htcondor-medic {__version__} at {clock(now)} {zone}", *explanation.details]
    for answer in explanation.answers:
        lines += [answer.headline, *(f"  {line}" for line in (*answer.details, *map(_cited, answer.evidence)))]
    lines += [f"Not checked: {gap.what}: {gap.why}" for gap in explanation.unchecked]
    return "\n".join(["----- paste into a ticket -----", *(safe(line, 1000) for line in lines), "----- end -----"])


def _cited(item: Evidence) -> str:
    return f"{item.source}{f':{item.line}' if item.line else ''}: {item.text}"
