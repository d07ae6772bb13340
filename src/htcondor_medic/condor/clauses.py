"""Takes ClassAd expressions apart, and evaluates the parts. The ads are `classad2.ClassAd`s."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|=\?=|\?:|&&|\|\||[?()\[\]{}]""")


_OPAQUE = re.compile(r"(?i)\b(userMap|userHome|random|eval)\s*\(")
_NAME = re.compile(
    r'"(?:[^"\\]|\\.)*"|(?<![\w.])(?:(MY|TARGET|OTHER)\.)?([A-Za-z_]\w*)(\s*\()?|\.\w+|\d\w*', re.IGNORECASE
)
_KEYWORDS = ("true", "false", "undefined", "error", "is", "isnt")
_MAX_DEPTH = 8


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Any:
    """The expression as a `classad2.ExprTree`. Raises what the bindings raise if it does not parse."""
    import classad2

    return classad2.ExprTree(text)


def new_ad(content: str | dict[str, Any]) -> Any:
    """A `classad2.ClassAd` from its text or its values."""
    import classad2

    return classad2.ClassAd(content)


@functools.cache
def _empty_ad() -> Any:
    return new_ad({})


def clauses_of(expression: str) -> list[str]:
    """The parts that "&&" joins at the top of an expression, however they are put in parentheses."""
    return list(_split(expression))


@functools.lru_cache(maxsize=4096)
def _split(expression: str) -> tuple[str, ...]:
    parts, left = [], [expression.strip()]
    while left:
        text = left.pop()
        operators = _outer_tokens(text)
        if [token.start() for token in operators] == [0, len(text) - 1] and text[0] == "(":
            left.append(text[1:-1].strip())
            continue
        joins = [token for token in operators if token[0] == "&&"]
        if not joins or any(token[0] in ("||", "?") for token in operators):
            parts.append(text)
            continue
        starts, ends = [0, *(token.end() for token in joins)], [*(token.start() for token in joins), len(text)]
        left += reversed([text[start:end].strip() for start, end in zip(starts, ends)])
    return tuple(parts)


class Name(NamedTuple):
    scope: str
    """ "my", "target", "function", or empty for an attribute of whichever ad has it."""
    name: str


@functools.lru_cache(maxsize=4096)
def names_in(expression: str) -> tuple[Name, ...]:
    """The attributes and functions that an expression names. What the bindings give depends on what else is loaded."""
    found = (match for match in _NAME.findall(expression) if match[1] and match[1].lower() not in _KEYWORDS)
    names = (
        Name("function" if call else scope.lower().replace("other", "target"), name) for scope, name, call in found
    )
    return tuple(dict.fromkeys(names))


class Reads(NamedTuple):
    """What an expression of one ad depends on, directly or through that ad's other attributes."""

    own: list[str]
    other: list[str]
    """The attributes that it looks for in the other ad of a match."""
    unset: list[str]
    """Those that it looks for only in its own ad, which lacks them."""
    functions: list[str]


def reads(expression: str, ad: Any) -> Reads:
    result, left, seen = Reads([], [], [], []), list(names_in(expression)), set()
    for scope, name in left:  # which grows meanwhile
        if scope == "function":
            kind = result.functions
        elif scope != "target" and name in ad:
            kind = result.own
        else:
            kind = result.unset if scope == "my" else result.other
        if name.lower() != "currenttime" and (id(kind), name.lower()) not in seen:
            seen.add((id(kind), name.lower()))
            kind.append(name)
            left += names_in(text_of(ad, name)) if kind is result.own else ()
    return result


def evaluate(expression: str, ad: Any, target: Any = None) -> Any:
    """The value of an expression of `ad`. None if it is undefined or an error."""
    try:
        value = parse(expression).eval(ad, _empty_ad() if target is None else target)  # without one, `MY.` is undefined
    except UnicodeDecodeError as error:  # the only way in which the bindings give a string's bytes
        return error.object.decode(errors="replace")
    return None if isinstance(value, int) and type(value) not in (bool, int) else value


class FalseClause(NamedTuple):
    text: str
    values: dict[str, str]
    """The ad's attributes on which it depends, with their expressions."""


def innermost_clauses(ad: Any, expression: str, depth: int = 0) -> Iterator[str]:
    """The clauses of an expression, and in place of one that only names an attribute of the ad, that one's clauses."""
    for clause in clauses_of(expression):
        name = re.sub(r"(?i)^MY\.", "", clause)
        if name.isidentifier() and name in ad and depth < _MAX_DEPTH and text_of(ad, name) != "false":
            yield from innermost_clauses(ad, text_of(ad, name), depth + 1)
        elif clause:
            yield clause


def false_for_any_target(ad: Any, expression: str) -> list[FalseClause]:
    """The innermost clauses of an expression that are false in this ad, whatever ad it is matched with."""
    found = []
    for clause in innermost_clauses(ad, expression):
        if ad.flatten(to_flatten(clause)) is False:
            values = {own: text_of(ad, own) for own in reads(clause, ad).own}
            if not is_opaque(" ".join([clause, *values.values()])):
                found.append(FalseClause(clause, values))
    return found


def to_flatten(expression: str) -> Any:
    """Flattening keeps what refers to the other ad, and to `MY.`."""
    return parse(re.sub(r"(?i)\bMY\.", "", expression))


def is_opaque(expression: str) -> bool:
    """Whether its value here may differ from its value in a daemon."""
    return bool(_OPAQUE.search(expression))


def _outer_tokens(text: str) -> list[re.Match[str]]:
    """The operators and brackets that stand inside no brackets."""
    tokens, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth -= token[0] in (")", "]", "}")
        if depth == 0:
            tokens.append(token)
        depth += token[0] in ("(", "[", "{")
    return tokens


def with_values(expression: str, value_of: Callable[[str], str | None]) -> str:
    """The expression for people to read: without scopes, and with the text that `value_of` gives for its own names."""

    def replaced(found: re.Match[str]) -> str:
        scope, name, call = found.groups()
        if not name or call:
            return found[0]
        return name if (scope or "").lower() in ("target", "other") else value_of(name) or name

    plain = re.sub(
        r'"(?:[^"\\]|\\.)*"|(\d\.\d+E[+-]\d+)', lambda one: f"{float(one[1]):g}" if one[1] else one[0], expression
    )
    return _NAME.sub(replaced, plain)


def text_of(ad: Any, name: str) -> str:
    """An attribute's expression, in the syntax that `parse` reads, which `str` does not give. Empty if it is absent."""
    return repr(ad.lookup(name)) if name in ad else ""


def is_true(expression: str, ad: Any, target: Any) -> bool:
    """Whether an expression of `ad` holds as in matchmaking, where a number counts too, and undefined does not."""
    value = evaluate(expression, ad, target)
    return isinstance(value, (int, float)) and bool(value)
