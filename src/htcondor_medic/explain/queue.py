"""What was seen of a schedd's queue, as plain values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from htcondor_medic.attributes import Ad
from htcondor_medic.explain.answer import number_in, text_in
from htcondor_medic.model import Finding, Unchecked

IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = range(1, 8)
SCHEDULER, GRID, PARALLEL, LOCAL = 7, 9, 11, 12

RESOURCES = {"Cpus": "cores", "Memory": "MB of memory", "Disk": "KB of disk", "GPUs": "GPUs"}

TICKET_ATTRIBUTES = (
    *("GlobalJobId", "Owner", "JobStatus", "JobUniverse", "NumJobStarts", "NumShadowStarts", "RemoteHost"),
    *("LastRemoteHost", "HoldReasonCode", "HoldReasonSubCode", "HoldReason", "RemoveReason", "VacateReason"),
    *("LastRejMatchReason", "MedicFault", "MedicCause", "MedicSince", "MedicReason", "MedicAdvice", "MedicLastAction"),
)
JOB_ATTRIBUTES = (
    *TICKET_ATTRIBUTES,
    *(f"Request{resource}" for resource in RESOURCES),
    *("ClusterId", "ProcId", "Requirements", "QDate", "EnteredCurrentStatus", "JobStartDate", "JobCurrentStartDate"),
    *("LastMatchTime", "LastRejMatchTime", "LastVacateTime", "JobCoolDownExpiration", "DeferralTime"),
    *("TransferringInput", "TransferQueued", "ExitCode", "ExitSignal", "GridResource", "AutoClusterId"),
    *("DAGManJobId", "DAGNodeName", "DAG_NodesTotal", "DAG_NodesDone", "DAG_NodesFailed", "DAG_NodesPrerun"),
    *("DAG_NodesPostrun", "DAG_NodesReady", "MedicFaults", "MedicLastActionTime", "MedicAvoid", "MedicAvoidUntil"),
)


@dataclass(frozen=True)
class Matching:
    """What `condor_q -better-analyze` says of one job."""

    slots: int
    rejected: int
    """By the job's requirements."""
    refusing: int
    """By their own."""
    if_drained: int = 0
    unmet: tuple[str, ...] = ()
    """The job's conditions that no slot meets."""

    @property
    def matches(self) -> int:
        return self.slots - self.rejected - self.refusing


@dataclass(frozen=True)
class Queue:
    schedd: str
    version: str = ""
    jobs: tuple[Ad, ...] = ()
    """The jobs that were asked about, and the nodes of those that are DAGs."""
    gone: tuple[Ad, ...] = ()
    """From the history."""
    missing: tuple[str, ...] = ()
    """Ids that were asked about and not found."""
    matching: Mapping[str, Matching] = field(default_factory=dict)
    ahead: tuple[Ad, ...] = ()
    """Idle jobs with a fault that the schedd offers for a match in place of some of `jobs`."""
    machines: tuple[Ad, ...] = ()
    """Partitionable slots with their whole sizes; fetched only if some job matches nothing."""
    watched: bool = False
    """The schedd's hook is at work and could check everything, so a job without a fault is known to have none."""
    findings: tuple[Finding, ...] = ()
    """The hook's own, with their evidence; known only on the schedd's host."""
    unchecked: tuple[Unchecked, ...] = ()


def job_id(job: Ad) -> str:
    return f"{number_in(job, 'ClusterId')}.{number_in(job, 'ProcId')}"


def is_dag(job: Ad) -> bool:
    """Whether it may have nodes. Other scheduler-universe jobs simply turn out to have none."""
    return job.get("JobUniverse") == SCHEDULER


def awaits_a_match(job: Ad) -> bool:
    unmatched = (SCHEDULER, GRID, LOCAL)
    return job.get("JobStatus") == IDLE and job.get("JobUniverse") not in unmatched and "MedicFault" not in job


def line_of(job: Ad) -> tuple[str, int] | None:
    """Jobs of one owner and autocluster stand in one line: the first takes each match."""
    return (text_in(job, "Owner"), number_in(job, "AutoClusterId")) if "AutoClusterId" in job else None


def read_analysis(text: str) -> dict[str, Matching]:
    """By job id. HTCondor 23 counts "machines" where 25 counts "slots"."""
    unmet: dict[str, tuple[str, ...]] = {}
    for cluster, proc, table in re.findall(r"job (\d+)\.(\d+) reduces to these conditions:\n\n(.*?)\n\n", text, re.S):
        conditions = re.findall(r"^\[\d+\] +(?:0|never) +(.+)$", table, re.MULTILINE)
        unmet[f"{int(cluster)}.{int(proc)}"] = tuple(part for part in conditions if not re.match(r"[! ]*\[\d", part))

    def count(phrase: str, summary: str) -> int:
        found = re.search(rf"(\d+) (?:slots )?{phrase}", summary)
        return int(found[1]) if found else 0

    results = {}
    summaries = r"^(\d+)\.(\d+): +Run analysis summary .*? Of (\d+) .*\n((?: +.*\n)+)"
    for cluster, proc, slots, summary in re.findall(summaries, text, re.MULTILINE):
        job = f"{int(cluster)}.{int(proc)}"
        counts = (count(phrase, summary) for phrase in ("are rejected by", "reject your job", "would match if"))
        rejected, refusing, if_drained = counts
        results[job] = Matching(int(slots), rejected, refusing, if_drained, unmet.get(job, ()))
    return results
