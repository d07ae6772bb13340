"""What the rules may know beside a job's own ad. Only `now` is required: a rule says no more than its facts show."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from htcondor_medic.attributes import Ad
from htcondor_medic.facts.matchmaking import Matchmaking
from htcondor_medic.model import Finding, Who

if TYPE_CHECKING:
    from htcondor_medic.conditions.analysis.results import Fit
    from htcondor_medic.conditions.verdict import Verdict


WhoActs = Callable[[str, str], Who]
"""Given a fault and its cause."""


def unknown_who(fault: str, cause: str) -> Who:
    return Who.UNKNOWN


class Usage(NamedTuple):
    used: float
    allowed: float | None


class Growth(enum.Enum):
    """Why machines other than those seen may yet take a job. The values are clauses."""

    FLOCKING = "the schedd flocks to other pools"
    ON_DEMAND = "this pool gets its machines on demand"
    ROUTER = "a job router may send the job elsewhere"
    PILOTS = "pilots join this pool"


class PoolState(NamedTuple):
    """What the collector and the negotiator say."""

    matchmaking: Matchmaking
    machines: int
    lists_schedd: bool = True
    manager: str = "the central manager"
    """The negotiator's host."""
    incomplete: str = ""
    """Why some of the pool's ads may be missing, as a sentence."""
    may_grow: Sequence[Growth] = ()
    accounting: Mapping[str, Ad] = {}
    """The negotiator's ads of submitters and groups, by their names in lower case."""
    concurrency: Mapping[str, Usage] = {}
    last_starts: Mapping[str, float] = {}
    """When a job last started on each of the machines for which a large job waits."""
    turned_off: Sequence[str] = ()
    """Execute points whose startd does not run. They are read only for a job that no machine takes."""
    rivals: Mapping[str, Sequence[str]] = {}
    """By job id: the submitters with a better priority who keep it from its machines."""

    def without(self, growth: Growth) -> PoolState:
        return self._replace(may_grow=[one for one in self.may_grow if one is not growth])


class FarPool(NamedTuple):
    """A pool that the schedd flocks to."""

    name: str
    error: str = ""
    """Why it has no `state`."""
    state: PoolState | None = None
    fits: Mapping[str, Fit] = {}
    lists_schedd: bool = False
    submitters: Collection[str] = ()
    """Those whose idle jobs the schedd offers to it."""
    failed_submitters: Collection[str] = ()


class RouteFit(NamedTuple):
    """How one of the job router's routes treats a job."""

    name: str
    unmet: str = ""
    """A clause of its requirements that the job does not meet."""
    values: Mapping[str, str] = {}
    """The job's attributes that this clause reads."""
    may_change: bool = False
    limit: str = ""
    """If it takes the job, and is full: the setting that says so."""


class Copy(NamedTuple):
    """A routed job's copy."""

    job: str
    schedd: str
    verdict: Verdict


class Outage(NamedTuple):
    """The collector does not answer."""

    collector: str
    error: str
    is_refused: bool = False


UPLOADS_PER_USER = "MAX_CONCURRENT_UPLOADS_PER_USER"


class Ahead(NamedTuple):
    """The idle jobs of a job's own submitter that come before it, and may want the same machines."""

    jobs: int
    highest_priority: int
    is_all: bool = True


class Offers(NamedTuple):
    """How many of one submitter's jobs the schedd offers in a negotiation cycle."""

    jobs: int
    knob: str


class Queue(NamedTuple):
    """What the schedd says beside the jobs that are judged."""

    schedd: Ad
    submitters: Mapping[str, Ad] = {}
    members: Mapping[int, Sequence[Ad]] = {}
    """By cluster id: a DAG's nodes, or a factory's jobs, that are in the queue."""
    has_all_members: bool = True
    """False for a queue that was too long to read job by job."""
    ended_nodes: Mapping[int, Sequence[Ad]] = {}
    """By a DAG's cluster id: the latest of its nodes' jobs in the history, newest first."""
    same_kind: Mapping[tuple[str, int], Sequence[Ad]] = {}
    """By `kind_of`: jobs that have a fault, or that the negotiator lately rejected, or that lately started."""
    offers: Offers | None = None
    ahead: Mapping[str, Ahead] = {}
    """By job id, for the few jobs that someone has asked about."""
    uploads: Mapping[str, int] = {}
    """By user: the jobs whose input is being transferred."""
    user_limits: Mapping[str, Usage] = {}
    """By user or project: its running jobs, and its MaxJobsRunning."""


class Files(NamedTuple):
    """What a job's own files show. They are read only for its owner, and never by a hook."""

    error_lines: tuple[str, ...] = ()
    """The end of its error output."""
    first_line: str = ""
    """Of its executable, if that is a script. It keeps a carriage return."""
    lacks_execute_bit: bool = False
    had_path: bool | None = None
    """Whether the access point had the path that its starter could not open, when it was held."""
    has_proxy: bool | None = None
    has_halt_file: bool = False
    rescue_file: str = ""
    dagman_log: tuple[str, ...] = ()
    """The last lines of a DAG's dagman.out."""
    progress: Mapping[str, object] = {}
    """The DAG_* attributes as dagman.out has them. The DAG's own ad can be five minutes behind."""
    last_submission: str = ""
    """The job as which the DAG's file was last submitted."""


class ScheddPolicy(NamedTuple):
    """What the schedd's configuration lets a job's owner do."""

    protected: frozenset[str] = frozenset()
    """The job attributes that an owner cannot edit, in lower case."""
    holds: Sequence[tuple[str, str]] = ()
    """The expressions of SYSTEM_PERIODIC_HOLD, each with that of its reason."""

    @staticmethod
    def of(knob: Callable[[str], str]) -> ScheddPolicy:
        def words(name: str) -> list[str]:
            return knob(name).replace(",", " ").split()

        holds = [
            "SYSTEM_PERIODIC_HOLD",
            *(f"SYSTEM_PERIODIC_HOLD_{one}" for one in words("SYSTEM_PERIODIC_HOLD_NAMES")),
        ]
        protected = (name.lower() for kind in ("PROTECTED", "IMMUTABLE") for name in words(f"{kind}_JOB_ATTRS"))
        return ScheddPolicy(frozenset(protected), [(knob(one), knob(f"{one}_REASON")) for one in holds if knob(one)])

    def holds_with(self, reason: str) -> list[str]:
        """The expressions that can have held a job for that reason."""
        by_reason = [expression for expression, its in self.holds if its == f'"{reason}"']
        return by_reason or [expression for expression, its in self.holds if not its.startswith('"')]


class Facts(NamedTuple):
    now: float
    findings: Sequence[Finding] = ()
    """Those of this schedd and of the pool."""
    who_acts: WhoActs = unknown_who
    """For the faults that a job's ad names."""
    faults_checked: bool = True
    """False if the schedd's hook is not at work, so that a job may have a fault that nobody has seen."""
    queue: Queue | None = None
    pool: PoolState | None = None
    outage: Outage | None = None
    fits: Mapping[str, Fit] = {}
    """By the ids of idle jobs."""
    cpus_in_use: Mapping[str, float] = {}
    """By the ids of running jobs: the cores that each uses now, as its slot measures."""
    files: Mapping[str, Files] = {}
    """By job id."""
    policy: ScheddPolicy = ScheddPolicy()
    far_pools: Sequence[FarPool] = ()
    routes: Mapping[str, Sequence[RouteFit]] = {}
    """By the ids of idle jobs."""
    router_host: str = ""
    copies: Mapping[str, Copy] = {}
    """By the ids of routed jobs."""
    offered_by_pilots: Mapping[str, Mapping[str, float]] = {}
    """See `pilots.Offered`."""
