"""How one kind of job fits the pool's machines."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Union

from htcondor_medic.attributes import Ad
from htcondor_medic.facts.slots import Closed

MAX_HOSTS = 100
"""How many of a group's hosts are named."""


class Shortfall(NamedTuple):
    """The job asks for more of a resource than these machines have."""

    resource: str
    """As the slots spell it."""
    asked: float
    largest: float
    given: Sequence[Edit | str] = ()
    """The job's other requests, and clauses of its requirements, that rule out the larger machines."""
    is_conflict: bool = False
    """A machine has enough, and a requirement of the job rules it out."""
    others_refuse: bool = False
    """There are larger machines, and `given` does not explain why they do not take it."""
    is_divisible: bool = False
    """The largest is a partitionable slot, which other jobs share."""
    similar_resource: str = ""


class NoResource(NamedTuple):
    """These machines offer next to none of a resource that every working machine has."""

    resource: str


class GpuMismatch(NamedTuple):
    """These machines have GPUs, and too few with the properties that the job requires."""

    asked: int
    required: str
    """The first clause of RequireGPUs that no GPU meets, or else all of it, with the job's values filled in."""
    most: int
    """How many GPUs of one machine meet all of it."""
    models: Sequence[Ad]
    """The properties of each kind of GPU that is in service there."""
    property: str = ""
    """The one that no GPU meets."""
    wanted: object = None
    """The value with which the job compares it."""
    nearest: object = None
    """The best or the most similar value on offer."""
    offline: Sequence[str] = ()
    """GPUs that are out of service, and with which a machine would have, or might have, enough."""
    offline_would_do: bool = False


class Unmet(NamedTuple):
    """A clause of the job's requirements that these machines do not meet."""

    clause: str
    attributes: Sequence[str]
    """Those of the machines that it refers to."""
    offered: Mapping[str, Sequence[str]]
    """The commonest values of each, as ClassAd text. Empty for an attribute that no machine has."""
    own_values: Mapping[str, object] = {}
    """The job's attributes that it refers to. None for one that is not set."""
    correction: tuple[str, str] | None = None
    """A name or a value in the clause, and the most similar one that the machines have."""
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


class Relation(enum.Enum):
    AT_MOST = "at most"
    AT_LEAST = "at least"
    EQUAL = "equal to"
    SET = "any value"


class Way(NamedTuple):
    """The values of one attribute of the job with which a clause of START is true."""

    attribute: str
    relation: Relation
    value: object
    present: object
    """The job's own value. None if it is undefined."""


class Refusal(NamedTuple):
    """A clause of these machines' START that is not true of the job."""

    clause: str
    values: Mapping[str, object]
    """Those of both ads' attributes that it names. None for one that is undefined."""
    ways: Sequence[Way] = ()
    deadline: tuple[str, float] | None = None
    """For a clause that depends on the time: the machine's attribute that holds a date, and that date."""
    unquoted: tuple[str, str] | None = None
    """An attribute of the job whose value is a bare word, and so undefined, and that word."""
    unset: str = ""
    """A name that neither ad has, where the clause does not say which of them should."""
    is_for_every_job: bool = False
    """No job could make it true. It is undefined or an error, since a false one closes the slot."""
    similar: str = ""
    """An attribute of the machines whose name is like `unset`."""


Obstacle = Union[Closed, NoResource, Shortfall, GpuMismatch, Unmet, Refusal]


class Machines(NamedTuple):
    """Machines that treat the job alike."""

    hosts: Sequence[str]
    host_count: int
    obstacles: Sequence[Obstacle] = ()
    """What keeps the job off them, the hardest to remove first."""
    has_room: bool = False
    unknown: str = ""
    """With no obstacle: a function or an attribute that only the daemons can evaluate."""
    ran_there: bool = False
    """The job, or one like it, has run on one of them."""


class Edit(NamedTuple):
    attribute: str
    value: object
    """None for a value that only the owner knows."""
    is_for_queue: bool = True
    """False if it belongs only in a submit file, since it claims something or a transform must see it."""


class Origin(NamedTuple):
    """Something other than the submit file that gave an attribute its value."""

    attribute: str
    transform: str = ""
    """Empty if the job's own retry changed it."""
    inputs: Sequence[str] = ()
    """The job's attributes from which it is computed."""
    is_default: bool = False
    """The owner may set it instead."""
    expression: str = ""


class FreeSlot(NamedTuple):
    """Of the slots that would take the job now, the one that has been free for longest."""

    name: str
    since: float
    is_mostly_in_use: bool
    smallest_weight: float
    """Of all those slots."""
    is_time_known: bool = True
    """If not, it may have been free for longer."""
    hosts: Sequence[str] = ()
    """Those of all the free slots, unless they are many."""


class Lack(NamedTuple):
    """The resource for which a job waits."""

    resource: str
    asked: float
    most_free: float
    is_everywhere: bool = True
    """If not, `most_free` is of the machines that have room for the rest of the job."""


class Crowding(NamedTuple):
    """On each machine that would take the job, more than one job must end to make room for it."""

    resource: str
    asked: float
    most_free: float
    hosts: Sequence[str]
    last_drain: float


class Fit(NamedTuple):
    mismatch: Shortfall | GpuMismatch | Unmet | Conflict | None = None
    """If no machine takes the job because of what it asks for."""
    groups: Sequence[Machines] = ()
    """First those that take the job, or else those that it was meant for."""
    edits: Sequence[Edit] = ()
    """With all of these, a machine of the first group would take it."""
    origins: Sequence[Origin] = ()
    """Of the values that keep it off the first group."""
    absent: Sequence[str] = ()
    """Hosts that have lately run jobs like it, and are not in the pool now."""
    is_selective: bool = False
    """Its own requirements rule out some of the machines."""
    sleeping: int = 0
    """The sleeping machines that fit."""
    fitting: int = 0
    """The machines that would fit if they were empty."""
    willing: int = 0
    """Those that take it when they have room, or may."""
    unknown: str = ""
    """If none of them surely does: what could not be evaluated."""
    in_use: int = 0
    """Those of the willing that run jobs."""
    is_draining: bool = False
    """A machine that fits is being drained."""
    free: FreeSlot | None = None
    lack: Lack | None = None
    crowding: Crowding | None = None
    is_outranked: bool = False
    """Wherever it could run, the machine's RANK prefers the jobs that run there now."""
    weight: float = 0
    """What it would count toward a quota, by SLOT_WEIGHT."""
    places: int = 0
    """For a parallel job: how many of its nodes the willing machines can hold."""
    free_places: int = 0
    with_fault: Ad | None = None
    """If no machine takes the job: a slot that would, but for the fault that its hook reports."""
    summary: Summary | None = None

    @property
    def obstacle(self) -> Obstacle | None:
        """If no machine takes the job: what keeps it off those that it was meant for."""
        return next(iter(self.groups[0].obstacles), None) if self.groups else None
