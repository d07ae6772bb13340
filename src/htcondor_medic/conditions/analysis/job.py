"""A job's whole ClassAd, as the matching reads it."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

from htcondor_medic.condor.clauses import evaluate, names_in, new_ad, parse, text_of


class Job:
    def __init__(self, text: str, changes: Mapping[str, Any] | None = None) -> None:
        """From the text of its ad. A change is a plain value or a parsed expression."""
        self.ad = new_ad(text)
        for name, value in {"CurrentTime": parse("time()"), **(changes or {})}.items():
            self.ad[name] = value
        self.names = {name.lower(): name for name in self.ad}
        """Its attributes, by their names in lower case."""
        self._texts: dict[str, str] = {}

    def edited(self, changes: Mapping[str, Any]) -> Job:
        return Job(repr(self.ad), changes)

    def has(self, name: str) -> bool:
        return name.lower() in self.names

    def text(self, name: str) -> str:
        """An attribute's expression. Empty if the job lacks it."""
        name = name.lower()
        if name not in self._texts:
            self._texts[name] = text_of(self.ad, name) if name in self.names else ""
        return self._texts[name]

    def value(self, name: str, slot: Any = None) -> object:
        """An attribute as a number, a truth value or a string. None if it is anything else."""
        value = evaluate(f"MY.{name}", self.ad, slot) if self.has(name) else None
        return value if isinstance(value, (int, float, str)) else None

    def number(self, name: str, slot: Any = None) -> float | None:
        value = self.value(name, slot)
        return value if isinstance(value, (int, float)) and not isinstance(value, bool) else None


@functools.lru_cache(maxsize=8192)
def words_of(expression: str) -> frozenset[str]:
    """The attributes and functions that an expression may use, in lower case. `eval` can find them in strings too."""
    words = frozenset(name.lower() for _, name in names_in(expression))
    return frozenset(re.findall(r"[a-z_]\w*", expression.lower())) if "eval" in words else words
