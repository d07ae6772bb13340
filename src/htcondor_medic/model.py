"""The vocabulary that all stages of a pass share."""

from __future__ import annotations

import enum
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from htcondor_medic.attributes import job_order
from htcondor_medic.commands import Command, from_line, to_line

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Status(enum.Enum):
    """A verdict. The members stand in order, from best to worst."""

    OK = "OK"
    UNKNOWN = "Unknown"
    WARNING = "Warning"
    CRITICAL = "Critical"

    @property
    def rank(self) -> int:
        return _STATUSES.index(self)

    @property
    def exit_code(self) -> int:
        """As Nagios plugins have it."""
        return {"OK": 0, "Warning": 1, "Critical": 2, "Unknown": 3}[self.value]


_STATUSES = list(Status)


class Who(enum.Enum):
    """Who must act. The members stand in the order in which answers are shown."""

    ADMIN = "Admin"
    OWNER = "Owner"
    UNKNOWN = "Unknown"
    NOBODY = "Nobody"


class Advice(NamedTuple):
    """The next step, for a finding or for a job."""

    who: Who
    text: str
    commands: tuple[Command, ...] = ()

    @property
    def command(self) -> str:
        return to_line(self.commands)

    @property
    def addressed(self) -> str:
        """The text, after who must act if that is known."""
        return f"{self.who.value}: {self.text}" if self.who in (Who.ADMIN, Who.OWNER) else self.text

    @property
    def for_owner(self) -> str:
        """The text as a job's owner is shown it."""
        return self.addressed if self.who is Who.ADMIN else self.text

    def after(self, sentence: str) -> Advice:
        return self._replace(text=f"{sentence} {self.text}".strip())

    def __str__(self) -> str:
        """All of it on one line, as ads and JSON have it."""
        return f"{self.addressed} {self.command}".strip()

    @staticmethod
    def parse(who: Who, line: str, command: str = "") -> Advice:
        """The inverse of `str`."""
        return Advice(who, line.removeprefix(f"{who.value}: ").removesuffix(command).strip(), from_line(command))


class Role(enum.Enum):
    """What a pass looks at."""

    STARTD = "startd"
    SCHEDD = "schedd"
    MASTER = "master"
    """A host, apart from its startd and its schedds."""
    WATCHER = "watcher"
    """The whole pool and the central manager, as the watcher there sees them from pass to pass."""
    POOL = "pool"
    SAVED_LOGS = "saved logs"


HOST_ROLES = (Role.STARTD, Role.SCHEDD, Role.MASTER)


class Blame(enum.Enum):
    """Whom the pool view blames for what the hosts report."""

    HOST = "the host"
    SCHEDD = "the schedd"
    HOST_OR_SCHEDD = "the host, unless one schedd alone fails on many hosts"
    CLAIMING_SCHEDD = "the schedd that has the claims, unless one host alone cannot reach several schedds"
    COLLECTOR = "the collector's host"
    MISTAKE = "all the hosts that have the same mistake, together"


class Reach(enum.Enum):
    """Which jobs a fault stops, besides those that its finding names."""

    NAMED_JOBS = "no others"
    ALL_IDLE_JOBS = "the idle jobs of its schedd or, if it names none, of the pool"
    ALL_CLOSED = "the idle jobs of the pool, whose slots each say why they are closed"
    NO_COLLECTOR = "the idle jobs of a schedd that reaches none of its own collectors"
    FLOCKED_JOBS = "the idle jobs of its schedd that only the pool of its host takes"
    LOST_HOST = "those that run on its host, or need it"
    UNLISTED_HOST = "those that need its host, which runs jobs and is not in the collector"
    FAILED_ON_HOST = "those that have failed on its host since it began, or need that host"
    CLOSED_HOST = "those that need its host"
    FULL_DISK = "those that need disk on its host"
    DENIED_ON_HOST = "those that its hosts have held, for want of permission on their own files"
    NONE_YET = "none so far, so no slot counts as lost"


class Machine(NamedTuple):
    name: str
    cores: int = 0
    gpus: int = 0


@dataclass(frozen=True)
class Evidence:
    source: str
    line: int | None
    text: str

    def __str__(self) -> str:
        return f"{self.source}{f':{self.line}' if self.line else ''}: {self.text}"


@dataclass(frozen=True)
class Unchecked:
    """Something that could not be checked, and so is not known to be healthy."""

    what: str
    why: str

    def __str__(self) -> str:
        return f"{self.what}: {self.why}"


@dataclass(frozen=True)
class Finding:
    """One fault with one cause in one place, as people are told of it."""

    fault: str
    cause: str
    host: str | None
    reason: str
    advice: Advice
    daemon: str | None = None
    severity: Status = Status.WARNING
    schedd: str | None = None
    slots: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()
    unlisted_jobs: int = 0
    """How many more jobs it has than `jobs` names."""
    machines: tuple[Machine, ...] = ()
    """Those that it keeps from working, if the watcher found it or it is of a site. `host` is the first."""
    site: str | None = None
    """Where the pilots that share it run. All that a site shares is one finding."""
    since: int | None = None
    last_seen: int | None = None
    """The time of its last failure, in saved logs."""
    count: int = 1
    evidence: tuple[Evidence, ...] = ()
    resolved: bool = False
    silenced: bool = False
    """An administrator knows of it, so it counts toward no status and no notification."""

    @property
    def id(self) -> str:
        place = f"{self.cause}|{self.site or self.host}|{self.daemon}|{self.schedd}"
        return f"{self.fault}-{zlib.crc32(place.encode(errors='replace')):08x}"

    @property
    def job_count(self) -> int:
        return len(self.jobs) + self.unlisted_jobs

    @property
    def hosts(self) -> list[str]:
        """All that it blames."""
        return [machine.name for machine in self.machines] or [self.host or ""]


class Healable(NamedTuple):
    """Says that the fault's remedy is safe for a symptom."""

    jobs: tuple[str, ...] | None = None
    """The jobs that healing covers, if those are not the finding's."""
    in_mass_failure: bool = False
    """The evidence is enough even when many others fail at the same time."""


class Symptom(NamedTuple):
    """What a rule gives: a finding for one subject, such as a claim or a job, which is aged and healed on its own.

    The finding's words go on every job that it names, and each change is a write to the queue. So they have no
    number that changes from pass to pass, and no user's text.
    """

    finding: Finding
    subject: str = ""
    """Tells this from the same fault's other cases, and changes when the symptom starts again. Empty: the id."""
    htcondor_timeout: float = 0
    """Seconds after `since` that HTCondor itself may take. The grace starts when they end."""
    certain: bool = False
    """One pass proves it, so `check` does not wait for the grace."""
    healable: Healable | None = None
    unmarked_jobs: frozenset[str] = frozenset()
    """Those of its jobs that have left the queue or run elsewhere, and so get no attributes."""
    error: str = ""
    """What its jobs were told. Of all ads, only theirs quote it."""
    advice_on_jobs: Advice | None = None
    """What to do with its jobs. That changes from pass to pass, so no job's ad has it."""

    @property
    def key(self) -> str:
        """What it is tracked and healed under."""
        return f"{self.finding.fault} {self.subject}" if self.subject else self.finding.id

    @property
    def on_its_jobs(self) -> Finding:
        reason = f'{self.finding.reason} The error is "{self.error}".'
        return replace(self.finding, reason=reason) if self.error else self.finding

    @property
    def in_full(self) -> Finding:
        """For the commands that run on this host."""
        finding, more = self.on_its_jobs, self.advice_on_jobs
        if not more:
            return finding
        who, text, commands = finding.advice
        return replace(finding, advice=Advice(who, f"{text} {more.text}", commands + more.commands))

    @property
    def for_the_pool(self) -> Finding:
        """For other hosts, which may read it minutes later: with no user's text, and no command on jobs."""
        return self._replace(
            error="", advice_on_jobs=self.advice_on_jobs and self.advice_on_jobs._replace(commands=())
        ).in_full

    def with_finding(self, **changes: Unpack[FindingFields]) -> Symptom:
        return self._replace(finding=replace(self.finding, **changes))


class FindingFields(TypedDict, total=False):
    """The fields of `Finding` that a rule may set."""

    advice: Advice
    daemon: str | None
    severity: Status
    schedd: str | None
    slots: tuple[str, ...]
    jobs: tuple[str, ...]
    unlisted_jobs: int
    machines: tuple[Machine, ...]
    site: str | None
    since: int | None
    last_seen: int | None
    count: int
    evidence: tuple[Evidence, ...]
    resolved: bool


class Report(NamedTuple):
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()

    @property
    def status(self) -> Status:
        verdicts = [finding.severity for finding in self.findings if not (finding.resolved or finding.silenced)]
        verdicts.append(Status.UNKNOWN if self.unchecked else Status.OK)
        return max(verdicts, key=lambda status: status.rank)


class Unknown:
    """The faults, or the subjects of a fault, about which a pass could not learn everything."""

    def __init__(self) -> None:
        self._whole: set[str] = set()
        self._subjects: dict[str, set[str]] = {}

    def add(self, fault: str, subjects: Iterable[str] | None = None) -> None:
        if subjects is None:
            self._whole.add(fault)
        else:
            self._subjects.setdefault(fault, set()).update(subjects)

    def covers(self, fault: str, subject: str) -> bool:
        return fault in self._whole or subject in self._subjects.get(fault, ())

    @property
    def faults(self) -> set[str]:
        """Those that are unknown in whole or in part."""
        return {*self._whole, *self._subjects}


MAX_EVIDENCE = 8


def abridged(evidence: Iterable[Evidence]) -> tuple[Evidence, ...]:
    return tuple(dict.fromkeys(evidence))[:MAX_EVIDENCE]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sorts them: open before resolved, then by severity, by how much is hit, and by age."""
    return sorted(
        findings,
        key=lambda f: (f.resolved, -f.severity.rank, -f.job_count - len(f.slots), f.since or 0, f.fault, f.cause),
    )


def _commands_of(parts: Iterable[Finding]) -> tuple[Command, ...]:
    distinct = dict.fromkeys(part.advice.commands for part in parts)
    return tuple(command for commands in distinct for command in commands)


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each `id`, worst first. It has the words of the first open part, and the commands of all."""
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.id, []).append(finding)
    return worst_first(
        replace(
            (first := min(parts, key=lambda part: part.resolved)),
            advice=first.advice._replace(commands=_commands_of(parts)),
            severity=max((part.severity for part in parts), key=lambda status: status.rank),
            slots=tuple(sorted({slot for part in parts for slot in part.slots})),
            jobs=tuple(sorted({job for part in parts for job in part.jobs}, key=job_order)),
            unlisted_jobs=sum(part.unlisted_jobs for part in parts),
            since=min((part.since for part in parts if part.since is not None), default=None),
            last_seen=max((part.last_seen for part in parts if part.last_seen is not None), default=None),
            count=sum(part.count for part in parts),
            evidence=abridged(item for part in parts[:MAX_EVIDENCE] for item in part.evidence),
        )
        for parts in groups.values()
    )
