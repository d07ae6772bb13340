"""What a rule says of one job."""

from __future__ import annotations

from typing import NamedTuple

from htcondor_medic.commands import RELEASE, Command
from htcondor_medic.model import Advice, Evidence, Who


class Condition:
    TOO_BIG = "TooBig"
    NO_MATCH = "NoMatch"
    REFUSED_BY_POLICY = "RefusedByPolicy"
    MACHINES_CLOSED = "MachinesClosed"
    LIMIT = "Limit"
    FRAGMENTED = "Fragmented"
    BUSY = "Busy"
    NEW = "New"
    DEFERRED = "Deferred"
    COOLING_DOWN = "CoolingDown"
    PAUSED = "Paused"
    HELD = "Held"
    RESTARTING = "Restarting"
    DISCONNECTED = "Disconnected"
    NO_CPU = "NoCpu"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    REMOVED = "Removed"
    UNEXPLAINED = "Unexplained"


CONDITIONS = tuple(value for name, value in vars(Condition).items() if name.isupper())
NEVER_MARKED = frozenset(
    {
        *(Condition.BUSY, Condition.NEW, Condition.DEFERRED, Condition.COOLING_DOWN, Condition.NO_CPU),
        *(Condition.RUNNING, Condition.SUCCEEDED, Condition.FAILED, Condition.REMOVED),
    }
)


class MachineGroup(NamedTuple):
    """Machines that treat an idle job alike."""

    hosts: tuple[str, ...]
    """At most 100."""
    host_count: int
    takes_it: bool | None
    reason: str
    """It follows their names, as in "take it, and have room"."""
    pool: str | None = None
    """None for the schedd's own."""


class Verdict(NamedTuple):
    """The reason and the advice speak of one job."""

    diagnosis: str
    """A condition, or the name of a fault."""
    cause: str
    waiting_helps: bool | None
    reason: str
    advice: Advice
    evidence: tuple[Evidence, ...] = ()
    topic: str = ""
    """Jobs of the same cause share an answer only if this is equal too."""
    quiet: bool = False
    """This case gets no mark in `cq`, although others of its diagnosis do."""
    node: str = ""
    """For a DAG that has the diagnosis of one of its nodes: that node's job id."""
    machines: tuple[MachineGroup, ...] = ()
    """First those that take the job, or that it was meant for."""
    is_of_copy: bool = False
    """It is the verdict on the job's routed copy."""

    @property
    def who(self) -> Who:
        return self.advice.who

    @property
    def is_marked(self) -> bool:
        return not (self.quiet or self.node or self.diagnosis in NEVER_MARKED)


def held_for(
    cause: str, who: Who, reason: str, advice: str, first: tuple[Command, ...] = (), topic: str = ""
) -> Verdict:
    """The verdict on a held job. Its commands are `first`, and then the release."""
    return Verdict(Condition.HELD, cause, False, reason, Advice(who, advice, first + RELEASE()), topic=topic)
