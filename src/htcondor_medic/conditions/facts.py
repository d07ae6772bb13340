"""What the rules may know beside a job's own ad. Only `now` is required: a rule says no more than its facts show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from htcondor_medic.attributes import Ad
from htcondor_medic.facts.matchmaking import Matchmaking
from htcondor_medic.model import Finding, Who

if TYPE_CHECKING:
    from htcondor_medic.conditions.analysis.results import Fit


WhoActs = Callable[[str, str], Who]
"""Given a fault and its cause."""


def unknown_who(fault: str, cause: str) -> Who:
    return Who.UNKNOWN


class Usage(NamedTuple):
    used: float
    allowed: float | None


class PoolState(NamedTuple):
    """What the collector and the negotiator say."""

    matchmaking: Matchmaking
    machines: int
    lists_schedd: bool = True
    manager: str = "the central manager"
    """The negotiator's host."""
    incomplete: str = ""
    """Why some of the pool's ads may be missing, as a sentence."""
    may_grow: str = ""
    """Why other machines may yet come, as a clause."""
    accounting: Mapping[str, Ad] = {}
    """The negotiator's ads of submitters and groups, by their names in lower case."""
    concurrency: Mapping[str, Usage] = {}
    last_starts: Mapping[str, float] = {}
    """When a job last started on each of the machines for which a large job waits."""


class Outage(NamedTuple):
    """The collector does not answer."""

    collector: str
    error: str
    is_refused: bool = False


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


class Files(NamedTuple):
    """What a job's own files show. They are read only for its owner, and never by a hook."""

    last_error_lines: tuple[str, ...] = ()
    has_dos_line_endings: bool = False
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
    holds: Sequence[str] = ()
    """The expressions of SYSTEM_PERIODIC_HOLD."""

    @staticmethod
    def of(knob: Callable[[str], str]) -> ScheddPolicy:
        def words(name: str) -> list[str]:
            return knob(name).replace(",", " ").split()

        holds = [
            "SYSTEM_PERIODIC_HOLD",
            *(f"SYSTEM_PERIODIC_HOLD_{one}" for one in words("SYSTEM_PERIODIC_HOLD_NAMES")),
        ]
        protected = (name.lower() for kind in ("PROTECTED", "IMMUTABLE") for name in words(f"{kind}_JOB_ATTRS"))
        return ScheddPolicy(frozenset(protected), list(filter(None, map(knob, holds))))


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
