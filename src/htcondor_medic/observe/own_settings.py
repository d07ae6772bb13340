"""This host's configuration and tokens, which can be read before any daemon has run."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.attributes import number, string
from htcondor_medic.condor.clauses import parse
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import is_listed
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe

_POLICY = ("START", "IS_OWNER", "RANK", "SUSPEND", "CONTINUE", "PREEMPT", "KILL", "WANT_SUSPEND", "WANT_VACATE")


class Token(NamedTuple):
    path: str
    issuer: str
    issued_at: float
    expires_at: float
    """0 if it never does."""


def unparsed_policy(config: Config) -> list[str]:
    """The knobs of the startd's policy that are no ClassAd expressions."""
    if config.subsystem != "STARTD" and not is_listed(config, "STARTD"):
        return []
    startd = config if config.subsystem == "STARTD" else config.of("startd")
    return [knob for knob in _POLICY if not _parses(startd.get(knob) or "true")]


def _parses(expression: str) -> bool:
    """The daemons read the old syntax, in which a backslash is an ordinary character unless a quote follows it."""
    for text in (expression, re.sub(r'\\(?!")', "/", expression), expression.replace("\\", "/")):
        with contextlib.suppress(Exception):  # the bindings raise several kinds
            parse(text)
            return True
    return False


def _tokens_in_use(context: PassContext, _: Observations) -> list[Token]:
    """For each issuer, the token that the daemons send: the first, expired or not. Only root can read them."""
    config, first = context.config, dict[str, Token]()
    excluded = config.get("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP") or "$^"
    with contextlib.suppress(OSError, re.error):
        directory = config.path("SEC_TOKEN_DIRECTORY") or config.path("SEC_TOKEN_SYSTEM_DIRECTORY")
        for path in sorted(directory.iterdir()) if directory else ():
            for token in _tokens_in(path) if path.is_file() and not re.search(excluded, path.name) else ():
                first.setdefault(token.issuer, token)
    own = first.get(config.get("TRUST_DOMAIN"))
    return [own] if own else list(first.values())


def _tokens_in(path: Path) -> Iterator[Token]:
    import base64

    for payload in re.findall(r"(?m)^\s*eyJ[\w-]+\.([\w-]+)\.", path.read_text(errors="replace")):
        with contextlib.suppress(ValueError, AttributeError):
            claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
            yield Token(str(path), string(claims, "iss"), number(claims, "iat"), number(claims, "exp"))


CONFIG = Probe("the configuration", lambda context, _: context.config)
TOKENS = Probe("this host's tokens", _tokens_in_use)
