"""Whether matchmaking is alive, has stalled, or is not known to be either."""

from __future__ import annotations

import enum
from typing import NamedTuple

from htcondor_medic.condor.config import Config


class Stall(enum.Enum):
    """Why no job can be matched. The values are the causes under which the fault's declaration has the words."""

    NO_NEGOTIATOR = "NoNegotiator"
    NO_CYCLE = "NoCycle"
    SCHEDD_NOT_LISTED = "ScheddNotListed"
    NEGOTIATION_FAILS = "NegotiationFails"
    ALL_CLOSED = "AllClosed"
    NO_MACHINES = "NoMachines"


class Matchmaking(NamedTuple):
    """What is known of the negotiator. An observer leaves out what it cannot see."""

    has_negotiator: bool
    """The pool has one, by the collector's ads, by its master, or because its port takes connections."""
    last_cycle: float | None
    """When it was last known to finish a cycle."""
    cycle: float = 60
    """The usual seconds from one cycle to the next."""
    failed_submitters: frozenset[str] = frozenset()
    """The submitters for whom its last cycle failed to negotiate."""
    last_with_schedd: float = 0
    """When it last matched or rejected a job of the schedd in question."""
    answers: bool = False
    """It has just answered a query, which it never does during a cycle."""
    shows_work: bool | None = None
    """Whether its CPU time or its log has grown since the last look. False if a signal has stopped it."""
    longest_cycle: float = 1500
    """See `longest_cycle`."""

    @property
    def last_work(self) -> float:
        return max(self.last_cycle or 0, self.last_with_schedd)

    @property
    def time_to_start(self) -> float:
        """The seconds in which a job gets a free slot: it may just miss one cycle, and must then claim the slot."""
        return 2 * self.cycle + 10


def longest_cycle(config: Config) -> float:
    """The seconds for which a negotiator that works may show no sign of it to another host."""
    return config.number("NEGOTIATOR_MAX_TIME_PER_CYCLE", 1200) + config.number("NEGOTIATOR_UPDATE_INTERVAL", 300)


def is_alive(matchmaking: Matchmaking, now: float) -> bool:
    """Whether a recent cycle shows that waiting jobs are looked at.

    A negotiator's ad is missing for minutes after the collector restarts, so the last cycle counts without it.
    """
    patience = (5 if matchmaking.has_negotiator else 1) * matchmaking.cycle + 10
    return matchmaking.shows_work is not False and now - matchmaking.last_work <= patience


def stall_of(matchmaking: Matchmaking, now: float) -> Stall | None:
    """Why the negotiator matches no job. None if it works, and also if it may only be in a long cycle."""
    if matchmaking.answers or matchmaking.shows_work or is_alive(matchmaking, now):
        return None
    if not matchmaking.has_negotiator:
        return Stall.NO_NEGOTIATOR
    is_overdue = 0 < matchmaking.last_work < now - matchmaking.cycle - matchmaking.longest_cycle
    return Stall.NO_CYCLE if matchmaking.shows_work is False or is_overdue else None
