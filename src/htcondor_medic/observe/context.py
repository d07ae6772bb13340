"""What a pass gives to its probes and remedies."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from htcondor_medic import debug
from htcondor_medic.clock import ClockReading
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import describe
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.scanner import MessageIndex
from htcondor_medic.logs.tail import Position
from htcondor_medic.model import Role, Unchecked
from htcondor_medic.observe.daemon_calls import DaemonCalls
from htcondor_medic.settings import Settings
from htcondor_medic.text import safe

NOT_RETESTED = "not retested"


class Gap(NamedTuple):
    unchecked: Unchecked
    subjects: Collection[str] | None
    """The subjects of findings that it is limited to, if it is."""


@dataclass
class ProbeMemory:
    """What the probes, the rules and the stages keep from pass to pass."""

    history: LogHistory = field(default_factory=lambda: LogHistory(live=True))
    positions: dict[str, Position] = field(default_factory=dict)
    by_probe: dict[str, Any] = field(default_factory=dict)

    def of(self, name: str) -> Any:
        """One owner's dictionary. It is stored as JSON, so the owner declares its keys in a `TypedDict`."""
        return self.by_probe.setdefault(name, {})

    def take(self, name: str) -> Any:
        """As `of`, and forgets it."""
        return self.by_probe.pop(name, {})

    def not_retested(self, fault: str, host: str | None, why: str) -> None:
        """Notes that a finding ends though nothing was seen to work. With no host, that holds on every host."""
        self.of(NOT_RETESTED).setdefault(fault, {})[host or ""] = why


@dataclass
class PassContext:
    role: Role
    host: str | None
    config: Config
    settings: Settings
    now: ClockReading
    elapsed: float | None
    """Since the last pass, if that is known."""
    by_hand: bool
    """A person runs this pass, and it is not repeated."""
    daemons: DaemonCalls
    messages: MessageIndex
    memory: ProbeMemory
    gaps: list[Gap]
    awaiting_success: Collection[tuple[str, str]] = ()
    """The fault and the subject of each open finding that ends only on a success."""

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        return tuple(dict.fromkeys(gap.unchecked for gap in self.gaps))

    @property
    def update_interval(self) -> float:
        """How often this hook's daemon sends its ad to the collector."""
        return self.config.number("SCHEDD_INTERVAL" if self.role is Role.SCHEDD else "UPDATE_INTERVAL", 300)

    def mark_unchecked(self, what: str, why: str, subjects: Collection[str] | None = None) -> None:
        """Reports what could not be checked.

        Called by a probe, this makes unknown every fault that needs the probe, or just these subjects.
        """
        debug.log(f"Not checked: {what}: {why}")
        self.gaps.append(Gap(Unchecked(safe(what), safe(why)), subjects))

    @contextlib.contextmanager
    def checking(self, what: str) -> Iterator[None]:
        """Turns a failure inside into an unchecked `what`, so that the pass goes on."""
        try:
            yield
        except Exception as error:
            debug.log(f"Failed: {what}", traceback=True)
            self.mark_unchecked(what, describe(error))
