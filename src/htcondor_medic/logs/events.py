"""Rewrites the XML and JSON forms of a job's event log as the text form, keeping every line's number.

Pasted events are cut off, and mixed with other text, so they are read attribute by attribute and not as documents.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator, Mapping

MARK = "EventTypeNumber"
"""Every event in either form has this."""

_WORDS = {
    1: "Job executing on host: {ExecuteHost} SlotName: {SlotName}",
    4: "Job was evicted.",
    5: "Job terminated. (return value {ReturnValue})",
    7: "Shadow exception! {Message}",
    9: "Job was aborted.",
    12: "Job was held. {HoldReason}",
    21: "Error from {Daemon} on {ExecuteHost}: {ErrorMsg}",
    22: "Job disconnected, attempting to reconnect {DisconnectReason} Trying to reconnect to {StartdName} {StartdAddr}",
    24: "Job reconnection failed {Reason} Can not reconnect to {StartdName}, rescheduling job",
}
_XML = re.compile(
    r'<(?:a ?n="(?P<name>\w+)">\s*(?:(?P<nested><c>)|<[sire]>(?P<text>[^<\n]*)|<b ?v="(?P<word>\w))'
    r"|(?P<open>c>)|(?P<close>/c>))"
)
_JSON = re.compile(
    r'"(?P<name>\w+)" ?:\s*(?:(?P<nested>\{)|"(?P<text>[^"\\\n]*(?:\\.[^"\\\n]*){0,500})|(?P<word>[\w.+-]+))'
    r"|(?P<open>\{)|(?P<close>\})"
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")


def as_text(text: str) -> str:
    """Events that share a line are parted by form feeds."""
    if MARK not in text:
        return text
    for form, decode in ((_XML, html.unescape), (_JSON, _unescape)):
        pieces, done = [], 0
        for start, end, event in _ads(form, text):
            if line := _line(event, decode):
                own_line = text.rfind("\n", done, start) + 1  # whatever stands before it there, such as "["
                pieces += [
                    text[done:own_line] if own_line else "\f" * bool(done),
                    line,
                    "\n" * text.count("\n", start, end),
                ]
                done = end
        text = "".join([*pieces, text[done:]])
    return text


def _ads(form: re.Pattern[str], text: str) -> Iterator[tuple[int, int, dict[str, str]]]:
    """Each ad's start, end and attributes, without those of the ads inside it."""
    start = end = depth = 0
    ad: dict[str, str] = {}
    for token in form.finditer(text):
        kind = token.lastgroup
        if kind == "open":
            if ad:
                yield start, end, ad
            start, depth, ad = token.start(), 1, {}
        elif kind == "close":
            depth = max(0, depth - 1)
            if ad and not depth:
                yield start, token.end(), ad
                ad = {}
        else:
            if not depth:
                start, depth = token.start(), 1
            if kind == "nested":
                depth += 1
            elif depth == 1:
                ad[token["name"]] = token["text"] or token["word"] or ""
        end = token.end()
    if ad:
        yield start, end, ad


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)) if code[1] else " " if code[2] in "nrt" else code[2], text)


def _line(event: Mapping[str, str], decode: Callable[[str], str]) -> str | None:
    numbers = [event.get(name, "") for name in (MARK, "Cluster", "Proc")]
    if not all(re.fullmatch("-?[0-9]{1,10}", number) for number in numbers):
        return None
    kind, cluster, proc = map(int, numbers)
    template = "" if event.get("CriticalError") in ("f", "false", "0") else _WORDS.get(kind, "")
    words = re.sub(r"{(\w+)}", lambda name: decode(event.get(name[1], "")[:4000]), template)
    return " ".join(f"{kind:03} ({cluster}.{proc}.0) {event.get('EventTime', '')} {words}".split())
