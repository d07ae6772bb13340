"""Whether a slot's START can be true for any job. The ads are `classad2.ClassAd`s with all that START reads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from htcondor_medic.condor.clauses import (
    innermost_clauses,
    is_opaque,
    new_ad,
    parse,
    reads,
    text_of,
    to_flatten,
    with_values,
)
from htcondor_medic.text import safe

_OF_JOBS = re.compile(
    r"(?i)(Request|Want|Job|Acct|Accounting|Submitter|Remote|x509|Auth|DAG|Transfer|Container|Docker|Num)\w*"
    r"|Owner|User|Cmd|Iwd|QDate|ClusterId|ProcId|NiceUser|ProjectName|ConcurrencyLimits|InteractiveJob"
    r"|(Image|ResidentSet|Executable)Size|(Disk|Memory)Usage"
)
"""The names that jobs have by default or by convention."""
_MAY_HIDE_UNDEFINED = re.compile(r"(?i)[|&?\[{]|=!=|\bis(nt)?\b|\w\s*\((?<!time\()")
_LEAST_LETTERS = 5


class Flaw(NamedTuple):
    """A clause that no job makes true, unless it has the attributes in `bare`."""

    clause: str
    is_error: bool = False
    unset: tuple[str, ...] = ()
    """What it looks for only in the slot's ad, which lacks them."""
    bare: tuple[str, ...] = ()
    """What the slot's ad lacks, and it would take from either ad."""

    @property
    def missing(self) -> tuple[str, ...]:
        return (*self.unset, *self.bare)

    @property
    def shown(self) -> str:
        return safe(with_values(self.clause, lambda _: None), 200)


def flaws_in(ad: Any) -> Iterator[Flaw]:
    """The clauses of START that are an error, or undefined, or never true for lack of an attribute."""
    for clause in innermost_clauses(ad, text_of(ad, "Start")):
        used = reads(clause, ad)
        texts = " ".join([clause, *(text_of(ad, name) for name in used.own)])
        if is_opaque(texts):
            continue
        of_target = {name.lower() for name in re.findall(r"(?i)\b(?:TARGET|OTHER)\.(\w+)", texts)}
        bare = [name for name in used.other if name.lower() not in of_target and not _OF_JOBS.fullmatch(name)]
        value = _value_without(clause, ad, used.own, ())
        if value in ("error", "string"):
            yield Flaw(clause, is_error=True)
        elif value == "undefined":
            yield Flaw(clause)
        elif value == "open" and (missing := [*used.unset, *bare]):
            value = _value_without(clause, ad, used.own, missing)
            is_strict = not _MAY_HIDE_UNDEFINED.search(texts)
            # A test such as MY.InService =?= true is false on purpose, unless the name is misspelt.
            if is_strict or value in ("undefined", "error") or (value == "false" and (bare or misspelt(missing, ad))):
                yield Flaw(clause, False, tuple(used.unset), () if is_strict and used.unset else tuple(bare))


def _value_without(clause: str, ad: Any, own: Iterable[str], missing: Iterable[str]) -> str:
    """The kind of a clause's value if no ad has the `missing` attributes. It is "open" if it depends on other ones."""
    known = new_ad(dict.fromkeys(missing, parse("undefined")))
    for name in own:
        known[name] = to_flatten(text_of(ad, name))
    value = known.flatten(to_flatten(clause))
    if isinstance(value, str):
        return "string"
    if type(value) in (bool, int, float):
        return "true" if value else "false"
    return str(getattr(value, "name", "")).lower() if isinstance(value, int) else "open"


def misspelt(names: Iterable[str], ad: Any) -> dict[str, str]:
    """For each of these names, the slot's attribute that differs by one slip. Empty unless each has one."""
    found = {name: next((real for real in sorted(ad) if _is_slip(name, real)), "") for name in names}
    return found if all(found.values()) else {}


def _is_slip(written: str, real: str) -> bool:
    """Whether they differ in underscores, or by one letter that is added, lost, changed or swapped with the next.

    Names that differ in a number, or as CPUs from GPUs, are different names.
    """
    one, other = (name.lower().replace("_", "") for name in (written, real))
    if len(one) < _LEAST_LETTERS or abs(len(one) - len(other)) > 1 or one.replace("gpu", "cpu") == other != one:
        return False
    for _ in range(2):  # what they share at the start, and then at the end
        same = len(os.path.commonprefix([one, other]))  # noqa: RUF071  # these are not paths
        one, other = one[same:][::-1], other[same:][::-1]
    is_one_slip = max(len(one), len(other)) <= 1 or (len(one) == 2 and one == other[::-1])
    return is_one_slip and not re.search(r"\d", one + other)
