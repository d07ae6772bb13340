"""Calls to the daemons. Each blocks, so callers run it under a deadline.

The bindings make the calls, unless the host's HTCondor is older than they are: newer bindings cannot authenticate
by FS to older daemons. The host's own tools, which match its daemons, make them then.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.errors import Denied, MedicError, TimedOut
from htcondor_medic.model import Ad
from htcondor_medic.text import safe

Kind = Literal["Startd", "Schedd", "Submitter", "Master", "Negotiator"]

AS_TEXT = ("Requirements", "MachineMaxVacateTime", "MaxJobRetirementTime")
"""These come as the text of their expressions, since their values depend on the other ad of a match."""


@dataclass(frozen=True)
class Daemon:
    address: str
    name: str = ""
    version: str = ""
    """The whole "$CondorVersion: ... $" text."""

    @property
    def release(self) -> tuple[int, ...]:
        return release_in(self.version)


class Client(Protocol):
    """Failures are raised as `MedicError`, `TimedOut` or `Denied`."""

    def ads(self, kind: Kind, attributes: Sequence[str], constraint: str = "true", at: str | None = None) -> list[Ad]:
        """Ads from the pool's collector, or from the collector or daemon at the address `at`.

        Asked for "Startd" ads, a startd gives its slots and a schedd gives the slots that it has claimed.
        """

    def jobs(self, schedd: Daemon, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Ad]:
        """Jobs' ads."""

    def edit(self, schedd: Daemon, jobs: Sequence[str] | str, values: Sequence[tuple[str, str]]) -> None:
        """Sets attributes to expressions, in order, on a list of job ids or on the jobs that match a constraint."""

    def force_remove(self, schedd: Daemon, constraint: str, reason: str) -> None:
        """`condor_rm -forcex`."""

    def vacate(self, startd: Daemon, slot: str) -> None:
        """`condor_vacate` of one slot."""


def client_for(config: Config) -> Client:
    from htcondor_medic.condor.by_bindings import ByBindings

    ours = release_in(bindings().version())
    daemons = (local_daemon(config, role) for role in ("startd", "schedd", "master"))
    theirs = next((daemon.release for daemon in daemons if daemon and daemon.release), ours)
    if theirs < ours:
        from htcondor_medic.condor.by_tools import ByTools

        return ByTools(config)
    return ByBindings(config)


def local_daemon(config: Config, role: str) -> Daemon | None:
    """A daemon of this host, from the files that it leaves. None if there are none, as after a clean stop."""
    host, name = config.get("FULL_HOSTNAME"), config.get(f"{role.upper()}_NAME")
    name = name if "@" in name else f"{name}@{host}" if name and name != host else host
    # A daemon with a local name writes an address file only if one is set under that name. A schedd leaves its ad too.
    address_file = f"{config.local_name}.{role}_ADDRESS_FILE".lstrip(".")
    for knob in (address_file, *[f"{role}_DAEMON_AD_FILE"] * bool(config.local_name)):
        with contextlib.suppress(OSError):
            text = Path(config.get(knob)).read_text(errors="replace")
            address = re.search(r'^(?:MyAddress = ")?(<.*>)', text, re.MULTILINE)
            version = re.search(r"\$CondorVersion: .*\$", text)
            if address and version:
                return Daemon(address[1], name, version[0])
    return None


def release_in(version: str) -> tuple[int, ...]:
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", version)
    return tuple(map(int, match.groups())) if match else ()


def failure(message: str) -> MedicError:
    """The error for one of HTCondor's messages."""
    message = re.sub(r"\?addrs=[^>]*", "", message.partition("Extra Info:")[0])
    message = safe(" ".join(message.split()), 300)
    if re.search("AUTHENTICATE:100[34]|DENIED|[Pp]ermission denied|SECMAN:2010", message):
        return Denied(message)
    return TimedOut(message) if re.search("did not respond|timed out|timeout", message) else MedicError(message)


def to_plain(ad: Any, attributes: Sequence[str]) -> Ad:
    """The named attributes of a `classad2.ClassAd`, evaluated, as plain values."""
    plain = {}
    for name in attributes:
        try:
            value = str(ad.lookup(name)) if name in AS_TEXT else _plain_value(ad.eval(name))
        except Exception:  # absent, or bytes that are not UTF-8
            continue
        if value is not None:
            plain[name] = value
    return plain


def _plain_value(value: Any) -> object:
    if type(value) in (str, int, float, bool):  # not isinstance: the bindings' Undefined is an int
        return value
    if isinstance(value, list):
        return [_plain_value(item) for item in value]
    return to_plain(value, list(value.keys())) if hasattr(value, "keys") else None
