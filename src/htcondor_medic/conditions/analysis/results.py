"""How one kind of job fits the pool's machines."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from htcondor_medic.attributes import Ad

_LEAST = {"Cpus": 1, "Memory": 1, "Disk": 10 * 1024}


class Shortfall(NamedTuple):
    """The job asks for more of a resource than a machine has."""

    resource: str
    """As the slots spell it."""
    asked: float
    largest: float
    enough: float | None
    """A request with which the job would fit a machine, if there is one."""
    given: Sequence[str] = ()
    """If larger machines exist: the other clauses that rule them out."""
    given_only_resources: bool = False
    similar_resource: str = ""

    @property
    def is_of_broken_machines(self) -> bool:
        """No working machine has so little."""
        return self.largest < _LEAST.get(self.resource, 0)


class Unmet(NamedTuple):
    """A clause of the job's requirements that no machine meets."""

    clause: str
    attributes: Sequence[str]
    """Those of the machines that it refers to."""
    offered: Mapping[str, Sequence[str]]
    """The commonest values of each, as ClassAd text. Empty for an attribute that no machine has."""
    correction: tuple[str, str] | None = None
    """A name or a value in the clause, and the most similar one that the machines have."""
    corrected_requirements: str = ""
    """The job's whole requirements with that correction, if a machine then fits."""
    invalid_request: str = ""
    """The resource, if the clause fails because the request for it is no number."""


class Conflict(NamedTuple):
    """Clauses that are each met, and never on the same machine."""

    machines_by_clause: Mapping[str, int]


class Summary(NamedTuple):
    """Why no machine takes the job, where only the counts of `condor_q -analyze` are known."""

    machines: int
    rejecting: int
    """Those that fit it, and whose START refuses it."""
    resource: str = ""
    """One of which no slot has as much as it asks for."""
    asked: float = 0


class Closure(enum.Enum):
    DRAINING = "Draining"
    QUARANTINED = "Quarantined"
    UNHEALTHY = "Unhealthy"
    OWNER = "Owner"
    POLICY = "Policy"


class Refusal(NamedTuple):
    """Why some machines that fit the job do not take it."""

    closure: Closure | None
    """None if the reason depends on the job."""
    hosts: Sequence[str]
    clause: str
    values: Sequence[str]
    """The attributes that the clause refers to, as in "KeyboardIdle = 12"."""
    missing: Sequence[str] = ()
    """Those that neither ad has."""
    reason: str = ""
    """The drain's, the quarantine's or the health check's own words."""
    drained_at: float = 0


class FreeSlot(NamedTuple):
    """Of the slots that would take the job now, the one that has been free for longest."""

    name: str
    since: float
    is_mostly_in_use: bool
    smallest_weight: float
    """Of all those slots."""
    is_time_known: bool = True
    """If not, it may have been free for longer."""


class Crowding(NamedTuple):
    """On each machine that would take the job, more than one job must end to make room for it."""

    resource: str
    asked: float
    most_free: float
    hosts: Sequence[str]
    last_drain: float


class Fit(NamedTuple):
    mismatch: Shortfall | Unmet | Conflict | None = None
    """Why no machine that is awake fits."""
    sleeping: int = 0
    """The sleeping machines that fit."""
    fitting: int = 0
    """The machines that would fit if they were empty."""
    refusals: Sequence[Refusal] = ()
    """Set if none of them takes the job."""
    willing: int = 0
    """Those that take it when they have room."""
    in_use: int = 0
    """Those of the willing that run jobs."""
    is_draining: bool = False
    """A machine that fits is being drained."""
    free: FreeSlot | None = None
    crowding: Crowding | None = None
    places: int = 0
    """For a parallel job: how many of its nodes the willing machines can hold."""
    free_places: int = 0
    with_fault: Ad | None = None
    """If no machine takes the job: a slot that would fit, but for the fault that its hook reports."""
    summary: Summary | None = None
