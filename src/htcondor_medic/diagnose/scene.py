"""What one pass observed: plain values, from which the rules draw their findings."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from htcondor_medic.attributes import Ad
from htcondor_medic.logs.history import Ledger

IDLE, RUNNING, REMOVED = 1, 2, 3
"""Values of JobStatus."""


class Reach(enum.Enum):
    """How a daemon took a question."""

    ANSWERED = enum.auto()
    GONE = enum.auto()
    """The connection was refused, or the shared port has no such daemon."""
    SILENT = enum.auto()
    """The connection was accepted, and no answer came."""
    UNREACHABLE = enum.auto()


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    state: str
    """As `ps` has it: T is stopped, and D is waiting for a disk or a file server."""
    children: int = 0

    @property
    def stopped(self) -> bool:
        return self.state in ("T", "t")


@dataclass(frozen=True)
class Lock:
    """The master's InstanceLock."""

    path: str
    holder: Process | None = None
    unopenable: str = ""
    """Why the daemons' account cannot open the file."""
    account: str = "condor"
    displaced: Process | None = None
    """A running master whose lock is on a file that is no longer at the path."""


@dataclass(frozen=True)
class IdleClaim:
    """A slot that has been Claimed/Idle for a while, and what its schedd says of it. Times are this host's."""

    slot: str
    claim: str
    claimed_at: int
    idle_since: int
    parallel: bool
    schedd: str
    address: str
    reach: Reach
    schedd_started: float | None = None
    listed: bool = False
    """The schedd lists the slot among its claims."""
    job: str | None = None
    """The job that the schedd has on this claim."""
    job_status: int | None = None
    shadow_started: float | None = None


@dataclass(frozen=True)
class RemovedJob:
    id: str
    ad: Ad
    process: Process | None
    """Its shadow or, in the scheduler and local universes, what the schedd runs for it."""
    vacate_time: float | None
    """What its slot grants it; None if that could not be learnt."""
    has_nodes: bool = False
    """Jobs of its DAG are still in the queue."""


@dataclass(frozen=True)
class UnbackedJob:
    """A job that the schedd shows as running, on a claim that its startd says is idle or does not have."""

    id: str
    ad: Ad
    shadow: Process | None
    idle_since: float | None
    """None if the startd has no such claim."""


@dataclass(frozen=True)
class PendingClaim:
    """A claim request that has gone unanswered since the last pass, to a startd that does not answer us either."""

    host: str
    address: str
    reach: Reach
    jobs: tuple[str, ...]


@dataclass(frozen=True)
class Peer:
    """What the collector and the resolver know of an execute point that the logs complain of."""

    flocked_to: str | None = None
    """The other pool that it belongs to."""
    heard_from: float | None = None
    skew: float = 0
    resolves_to: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scene:
    """Over saved logs there is only the ledger."""

    ledger: Ledger
    now: float = 0
    host: str | None = None
    role: str | None = None
    name: str | None = None
    address: str | None = None
    period: float = 60
    lock: Lock | None = None
    collectors: Mapping[str, Reach] = field(default_factory=dict)
    home_collectors: Sequence[str] = ()

    idle_claims: Sequence[IdleClaim] = ()

    silent_schedd: Process | bool = False
    """The schedd did not answer; with its process, where that was found."""
    removed: Sequence[RemovedJob] = ()
    removal_backlog: float = 0
    """Seconds that the schedd's own throttles need for all the removed jobs."""
    unbacked: Sequence[UnbackedJob] = ()
    pending: Sequence[PendingClaim] = ()
    queue: Mapping[str, Ad] = field(default_factory=dict)
    """The idle and running jobs among those that the ledger names."""
    behind: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a job whose claims fail: the idle jobs just like it, where none of them runs."""
    peers: Mapping[str, Peer] = field(default_factory=dict)

    @property
    def live(self) -> bool:
        return self.ledger.live
