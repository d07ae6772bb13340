"""Takes ClassAd expressions apart."""

from __future__ import annotations

import re
from typing import Any

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|=\?=|&&|\|\||[?()\[\]{}]""")


def clauses_of(expression: str) -> list[str]:
    """The parts that "&&" joins at the top of an expression, however they are put in parentheses."""
    clauses, left = [], [expression.strip()]
    while left:
        text = left.pop()
        operators = _outer_tokens(text)
        if [token.start() for token in operators] == [0, len(text) - 1] and text[0] == "(":
            left.append(text[1:-1].strip())
            continue
        joins = [token for token in operators if token[0] == "&&"]
        if not joins or any(token[0] in ("||", "?") for token in operators):
            clauses.append(text)
            continue
        starts, ends = [0, *(token.end() for token in joins)], [*(token.start() for token in joins), len(text)]
        left += reversed([text[start:end].strip() for start, end in zip(starts, ends)])
    return clauses


def _outer_tokens(text: str) -> list[re.Match[str]]:
    """The operators and brackets that stand inside no brackets."""
    tokens, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth -= token[0] in (")", "]", "}")
        if depth == 0:
            tokens.append(token)
        depth += token[0] in ("(", "[", "{")
    return tokens


def own_references(ad: Any, expression: Any) -> list[str]:
    """The attributes of `ad` on which an expression depends, directly or through others."""
    return [name for name in ad.internalRefs(expression) if name]


def other_references(ad: Any, expression: Any) -> list[str]:
    """The attributes that an expression looks for outside `ad`."""
    names = (re.sub(r"(?i)^(target|other)\.", "", name).partition(".")[0] for name in ad.externalRefs(expression))
    return [name for name in dict.fromkeys(names) if name.isidentifier()]


def text_of(ad: Any, name: str) -> str:
    """An attribute's expression. Empty if the ad lacks it."""
    return str(ad.lookup(name)) if name in ad else ""


def value_of(ad: Any, name: str, target: Any = None) -> float | None:
    """An attribute as a number, if it is one."""
    try:
        value: float = ad.lookup(name).eval(ad, target)
    except (KeyError, UnicodeDecodeError):
        return None
    return value if type(value) in (int, float) else None


def is_true(expression: Any, ad: Any, target: Any) -> bool:
    """As in matchmaking, where a number counts too, and undefined does not."""
    try:
        value = expression.eval(ad, target)
    except UnicodeDecodeError:
        return False
    return type(value) in (bool, int, float) and bool(value)
