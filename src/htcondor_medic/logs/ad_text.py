"""Reads ClassAds in their JSON, XML and long forms into plain values. Expressions are kept as text, never evaluated.

Pasted ads are cut off, and mixed with other text, so they are read attribute by attribute and not as documents.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

_XML = re.compile(
    r'<(?:a ?n="(?P<name>\w+)">\s*(?:(?P<nested><c>)|<(?P<type>[sire])>(?P<text>[^<\n]{0,8192})|<b ?v="(?P<word>\w))'
    r"|(?P<open>c>)|(?P<close>/c>))"
)
_JSON = re.compile(
    r'"(?P<name>\w+)" ?:\s*(?:(?P<nested>\{)|(?P<word>[\w.+-]{1,40})'
    r'|"(?P<text>[^"\\\n]*(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\n]*){0,500})"?)|(?P<open>\{)|(?P<close>\})'
)
_LONG = re.compile(r"^[ \t>#]{0,40}(?P<name>[A-Za-z_][\w.]{0,200}) = (?P<value>.*)", re.MULTILINE)
_LITERAL = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,30})?(?:[eE][+-]?[0-9]{1,2})?")
_BETWEEN_ADS = re.compile(r"\n[ \t>#]*\n|\n\*\*\* ")


class PlacedAd(NamedTuple):
    start: int
    end: int
    values: dict[str, Any]


def json_and_xml_ads(text: str, wanted: Container[str]) -> list[PlacedAd]:
    """The ads in JSON or XML text, in order, with the attributes that are wanted."""
    ads = [ad for form, sign in ((_XML, 'n="'), (_JSON, '"')) if sign in text for ad in _ads(form, text, wanted)]
    return sorted(ads, key=lambda ad: ad.start)


def long_ads(text: str, wanted: Container[str]) -> Iterator[PlacedAd]:
    """As `-long` prints them: "Name = value" on each line, and an empty line or a banner between two ads."""
    start = end = 0
    values: dict[str, Any] = {}
    is_double_spaced = 3 * text.count("\n\n") > text.count("\n") > 8
    between = "\n\n\n" if is_double_spaced else ""
    for line in _LONG.finditer(text):
        name, gap = line["name"], text[end : line.start()]
        if name in values or (len(gap) > 1 and between in gap and _BETWEEN_ADS.search(gap)):
            yield from [PlacedAd(start, end, values)] if values else []
            values = {}
        start, end = start if values else line.start(), line.end()
        if name in wanted:
            value = line["value"].rstrip()
            if value.startswith('"') and not value.endswith('"'):  # a terminal or a mail program has wrapped it
                rest = re.match(r'(?:\n(?!\w+ = )[^\n]+){0,20}?"(?=\s*?$)', text[end : end + 4000], re.MULTILINE)
                value += re.sub(r"\n[ \t>#]*", "" if line.end() - line.start() >= 80 else " ", rest[0]) if rest else '"'
            values[name] = _long_value(value)
    yield from [PlacedAd(start, end, values)] if values else []


def _long_value(text: str) -> Any:
    if text.startswith('"') and text.endswith('"'):
        return text[1:-1].replace('\\"', '"')
    if text.startswith("["):
        return {name: int(count) for name, count in re.findall(r"\b(\w{1,60}) = ([0-9]{1,12})\b", text[:4000])}
    return _literal(text.lower()) if _LITERAL.fullmatch(text.lower()) or text == "undefined" else expression(text)


def _literal(word: str) -> Any:
    return json.loads(word) if _LITERAL.fullmatch(word) else None


def expression(text: str) -> str:
    """As `-json` prints one."""
    return f"/Expr({text})/"


def _ads(form: re.Pattern[str], text: str, wanted: Container[str]) -> Iterator[PlacedAd]:
    start = end = 0
    ad: dict[str, Any] = {}
    inside: list[dict[str, Any]] = []
    for token in form.finditer(text):
        kind = token.lastgroup
        if kind == "open":
            if len(inside) == 1 and text[end : token.start()].rstrip().endswith(("[", "<l>", ",", "</c>")):
                inside.append({})  # one of a list of ads
            else:
                yield from [PlacedAd(start, end, ad)] if ad else []
                start, ad = token.start(), {}
                inside = [ad]
        elif kind == "close":
            del inside[-1:]
            if ad and not inside:
                yield PlacedAd(start, token.end(), ad)
                ad = {}
        else:
            if not inside:
                start, inside = token.start(), [ad]
            name = token["name"]
            nested: dict[str, Any] | None = {} if kind == "nested" else None
            if len(inside) > 1 or name in wanted:
                inside[-1][name] = _value(token) if nested is None else nested
            if nested is not None:
                inside.append(nested if len(inside) < 2 else {})
        end = token.end()
    yield from [PlacedAd(start, end, ad)] if ad else []


def _value(token: re.Match[str]) -> Any:
    if token["word"]:
        return _literal({"t": "true", "f": "false"}.get(token["word"], token["word"]))
    if token.re is _JSON:
        return json.loads(f'"{token["text"]}"', strict=False)
    text = html.unescape(token["text"])
    return text if token["type"] == "s" else expression(text) if token["type"] == "e" else _literal(text)
