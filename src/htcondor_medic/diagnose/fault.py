"""What a fault's file defines: its causes and their words, the log messages that show it, and its rule."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from htcondor_medic.model import Finding
from htcondor_medic.text import safe

if TYPE_CHECKING:
    from htcondor_medic.diagnose.scene import Scene
    from htcondor_medic.logs.history import Ledger, Line

    Handler = Callable[[Ledger, Line, dict[str, str]], bool | None]
    Rule = Callable[[Scene], Iterable[Finding]]


@dataclass(frozen=True)
class Cause:
    """Two templates. The advice opens with who should act: "Admin:" or "Owner:"."""

    reason: str
    advice: str

    def outline(self) -> Cause:
        """The words with "<host>" and so on where the facts go, for describing a cause in general."""
        return Cause(self.reason.format_map(_Blanks()), self.advice.format_map(_Blanks()))


@dataclass(frozen=True)
class Message:
    """A kind of log line.

    `phrase` is literal text that finds it, fastest if it starts with a capital. Of several phrases in a line, the
    first counts. `pattern` must then be found in the line too, and its named groups go to the handler.
    A handler may return True to say that it needs no more lines like this one, which spares reading them.
    """

    phrase: str
    pattern: str
    handler: Handler


class Messages(list[Message]):
    def on(self, phrase: str, pattern: str = "") -> Callable[[Handler], Handler]:
        """Registers a function that enters a kind of log line in the ledger."""

        def register(handler: Handler) -> Handler:
            self.append(Message(phrase, pattern, handler))
            return handler

        return register


@dataclass
class Fault:
    name: str
    means: str
    quiet_for: str
    causes: Mapping[str, Cause]
    """The most telling first: where two logs give two causes for one trouble, the earlier one stands."""
    remedy: str = ""
    """What healing does; empty where there is only advice."""
    log: Messages = field(default_factory=Messages)
    rules: list[Rule] = field(default_factory=list)

    def rule(self, rule: Rule) -> Rule:
        """Registers a function from a scene to findings."""
        self.rules.append(rule)
        return rule

    def finding(
        self, cause: str, host: str | None, facts: Mapping[str, object], *, quote: str = "", also: str = "", **rest: Any
    ) -> Finding:
        """A finding in this fault's words. The facts may come from logs and users.

        `also` adds a clause to the reason, and `quote` ends it with the error that a job itself was given.
        """
        known = {"host": host or "the host of this log", **facts}
        told = _Unknowns({name: _safe(str(value)) for name, value in known.items() if value not in (None, "")})
        words = self.causes[cause]
        reason = words.reason.format_map(told)
        if also:
            reason = f"{reason[:-1]}; {_safe(also)}."
        if quote:
            rest["discreet_reason"], reason = reason, f'{reason[:-1]}: "{_safe(quote)}".'
        return Finding(self.name, cause, host and _safe(host), reason, words.advice.format_map(told), **rest)


@functools.lru_cache(maxsize=1024)
def _safe(fact: str) -> str:
    return safe(fact, 240)


class _Blanks(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return f"<{name.replace('_', ' ')}>"


class _Unknowns(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return f"an unknown {name.replace('_', ' ')}"
