"""What the logs have said so far, in bounded memory. The hooks keep it from pass to pass."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.logs.attempts import Attempt, Attempts
from htcondor_medic.logs.failures import Failures
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.notes import MAX_NOTES, Notes, put_bounded

PEER = r'(?:(?P<slot>[^\s<>("@]+@[^\s<>,"]+)(?![^\s<>,"]) ?)?"?(?P<address><[^>]*>)?'
"""How logs name a slot: "slot1@host <address>". Older ones give only the address."""

parse_address = functools.lru_cache(maxsize=4096)(Address.parse)


class Eviction(NamedTuple):
    """A shadow logs a starter's error, and many holds, as a plain eviction. Only the job's ad tells them apart."""

    line: Line
    attempt: Attempt


class JobStart(NamedTuple):
    """A moment that both the shadow and the startd log, by which their clocks can be compared."""

    job: str
    time: float
    log: str
    host: str | None


class ShadowHold(NamedTuple):
    line: Line
    reason: str
    code: int | None
    subcode: int


class LogHistory:
    def __init__(self, *, live: bool) -> None:
        self.live = live
        self.failures = Failures(keep_ended=not live)
        self.attempts = Attempts()
        self.notes = Notes()
        self.evictions: list[Eviction] = []
        """Those that no job ad has explained yet. Live only."""
        self.job_starts: dict[str, list[JobStart]] = {"shadow": [], "startd": []}
        """Saved logs only."""
        self.holds: dict[tuple[str, str], ShadowHold] = {}
        """Saved logs only: by log and job, those after which the job has not run again."""
        self.host_names: dict[str, str] = {}
        """By IP address."""
        self.ends: dict[str, float] = {}
        """Saved logs only: the time of each log's last entry, by `Line.log`."""
        self.entries_before: Callable[[Line], list[Line]] = lambda _: []
        """Saved logs only: the few entries before the line that is being handled, oldest first."""
        self.follows_slots = False
        """Saved logs only: a starter has died, so the routine lines of a StartLog matter."""

    def peer_host(self, found: dict[str, str]) -> str | None:
        """The host in a match of `PEER`. Its name is remembered for the lines that give only its address."""
        address = parse_address(found.get("address", ""))
        name = host_of(found["slot"]).rstrip(".:") if "slot" in found else address.alias if address else None
        if not address:
            return name
        if name and not address.brokered and self.host_names.get(address.ip) != name:
            put_bounded(self.host_names, address.ip, name, MAX_NOTES)
        return name or self.host_at(address.ip)

    def host_at(self, ip: str) -> str:
        return self.host_names.get(ip, ip)
