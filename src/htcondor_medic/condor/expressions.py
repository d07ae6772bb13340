"""Evaluates HTCondor's policy expressions with the ads that they refer to, or says that their value is not known."""

from __future__ import annotations

import re
from typing import Any

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.clauses import names_in, new_ad, parse
from htcondor_medic.condor.config import Config, evaluate
from htcondor_medic.errors import MedicError
from htcondor_medic.text import safe

_CHANGING_FUNCTIONS = ("time", "random", "eval", "formattime", "evalineachcontext")
_CHANGING_ATTRIBUTES = re.compile(
    r"State|Activity|JobStatus|JobStart\w*|CurrentTime|MyCurrentTime|ServerTime|Clock\w+|ImageSize\w*|\w*SetSize\w*"
    r"|(?:Entered|Last|Num|Remote|Recent|Drain|Cumulative|Committed|Transferring|TotalTime|TotalJob|TotalClaim)\w*"
    r"|\w*(?:Idle|LoadAvg|Usage|Date|Count)(?:_RAW)?",
    re.IGNORECASE,
)
"""The attributes that HTCondor itself changes while a job runs."""


def constant(expression: str) -> float | None:
    """The value of an expression that is a number whatever the ads hold."""
    if any(not is_function or name in _CHANGING_FUNCTIONS for name, is_function in _names(expression)):
        return None
    value = evaluate(expression)
    return None if isinstance(value, bool) else value


def lasting_number(name: str, ad: Any, target: Any) -> float | None:
    """An attribute of `ad`, evaluated against `target`. None unless it had the same value when the job started.

    Both are whole `classad2.ClassAd`s.
    """
    seen, left = set(), [name]
    while left:
        attribute = left.pop()
        for text in (str(one.lookup(attribute)) for one in (ad, target) if attribute in one):
            for other, is_function in _names(text):
                if other in _CHANGING_FUNCTIONS if is_function else _CHANGING_ATTRIBUTES.fullmatch(other):
                    return None
                if not is_function and other not in seen:
                    seen.add(other)
                    left.append(other)
    value: float = ad.lookup(name).eval(ad, target)
    return value if type(value) in (int, float) else None


def is_true_of(values: Ad, expression: str) -> bool:
    """Whether an expression is true of an ad that has these plain values. False if it does not parse."""
    ad = new_ad({name: value for name, value in values.items() if type(value) in (bool, int, float, str)})
    return (term := as_one_term(expression)) is not None and parse(term).eval(ad) is True


def as_one_term(text: str) -> str | None:
    """A person's constraint, as one whole expression that can be a term of ours. None if it does not parse."""
    import classad2

    try:
        return f"({classad2.ExprTree(text)})"
    except Exception:
        return None


def expression_in(config: Config, knob: str) -> str | None:
    """A knob that holds an expression over ads, as `as_one_term` gives it. None if it is not set."""
    text = config.get(knob)
    term = as_one_term(text) if text else None
    if text and not term:
        raise MedicError(f'{knob} is "{safe(text, 80)}", which is not a ClassAd expression')
    return term


def _names(expression: str) -> list[tuple[str, bool]]:
    """The attributes and functions that it names, in lower case, and whether each is a function."""
    return [(name.lower(), scope == "function") for scope, name in names_in(expression)]
