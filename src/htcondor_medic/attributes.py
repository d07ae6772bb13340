"""The names and values of ClassAd attributes, and the typed reading of an ad.

A job's owner, or any daemon of the pool, can give an attribute any type. A value of the wrong type counts as absent.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

from htcondor_medic.text import safe, safe_name

Ad = Mapping[str, Any]
"""A ClassAd as plain values. An attribute that is undefined is absent."""

OF_FINDINGS = ("MedicSince", "MedicCause", "MedicReason", "MedicAdvice", "MedicFaults", "MedicFault")
"""In the order of writing, so that a job that has `MedicFault` has the others."""
OF_ACTIONS = ("MedicLastAction", "MedicLastActionTime")
OF_STEERING = ("MedicAvoid", "MedicAvoidUntil")
BAD_HOSTS_ATTRIBUTE = "MedicBadHosts"
"""On a schedd's ad and on one of its jobs: for each black hole, the users whose jobs prove it."""
REPORT = "MedicReport"
"""On one job of a schedd whose ad is behind: the attributes `OF_REPORT`."""
OF_JOBS = (*OF_FINDINGS, *OF_ACTIONS, *OF_STEERING, BAD_HOSTS_ATTRIBUTE, REPORT)
"""The drop-in keeps users from setting these."""
HEALING = "MedicHealing"
OF_DAEMONS = ("MedicStatus", "MedicCheckedAt", "MedicVersion", "MedicUnchecked", HEALING)
CHANGED_AT = "MedicChangedAt"
OF_CHANGES = ("MedicFindings", "MedicEnded", "MedicActions", CHANGED_AT)
"""On a schedd's ad and on a startd's first slot: each finding in full, and what has happened lately."""
OF_SCHEDDS = ("MedicNumJobs", "MedicNumFindings", *OF_CHANGES)
OF_REPORT = ("MedicStatus", "MedicUnchecked", *OF_SCHEDDS)
CONDITIONS = "MedicConditions"
"""On a schedd's ad: its jobs, counted by diagnosis."""
OF_QUARANTINE = (
    "MedicQuarantinedUntil",
    "MedicQuarantine",
    "MedicQuarantineAsked",
    "MedicTrialAt",
    "MedicTrialNotFor",
    "MedicReopenedAt",
)
"""Few slots have these, so they are published only where they have a value or must lose one."""
CLOSED_SINCE = "MedicClosedSince"
"""Only on the slots of a host that its START has closed."""
OF_SLOTS = ("MedicTags", "MedicRelease", CLOSED_SINCE, *OF_QUARANTINE, *OF_CHANGES)
URGENT = (HEALING, "MedicFault", "MedicCause", "MedicSince", "MedicLastActionTime", CLOSED_SINCE, *OF_QUARANTINE)
"""When one of these changes on a slot, the startd updates the collector at once."""

WATCHER_PREFIX = "medic-watcher@"
"""With the host, it is the `Name` of a watcher's ad."""
NO_PILOT = "GLIDEIN_Site is undefined && IS_GLIDEIN isnt true"
FIRST_SLOT = 'DynamicSlot isnt true && (SlotID ?: 1) == 1 && SlotType isnt "Dynamic"'
"""Every startd has a slot 1, whose dynamic slots share its SlotID."""


class JobStatus(enum.IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    TRANSFERRING_OUTPUT = 6
    SUSPENDED = 7
    BLOCKED = 9
    """It has a slot, and waits for the files that it shares with other jobs there."""
    PREPARING = 10


class Universe(enum.IntEnum):
    VANILLA = 5
    SCHEDULER = 7
    GRID = 9
    PARALLEL = 11
    LOCAL = 12


def number(ad: Ad, name: str) -> float:
    """An attribute as a number, or 0 if it is absent."""
    value = ad.get(name)
    return value if isinstance(value, (int, float)) and abs(value) < 2**53 else 0


def integer(ad: Ad, name: str) -> int:
    """An attribute as a whole number, or 0 if it is absent."""
    return int(number(ad, name))


def string(ad: Ad, name: str) -> str:
    """An attribute as text, which is empty if it is absent."""
    value = ad.get(name)
    return value if isinstance(value, str) else ""


def job_id(job: Ad) -> str:
    return f"{integer(job, 'ClusterId')}.{integer(job, 'ProcId')}"


def cluster_of(job: str) -> str:
    return job.partition(".")[0]


OF_COLLECTORS_START = ("StatsLifetime", "StatsLastUpdateTime")
"""What `collector_started_at` reads."""


def collector_started_at(collector: Ad) -> int:
    """0 if it is not known. A collector's own ad has no DaemonStartTime, but its statistics begin with it."""
    return max(0, integer(collector, "StatsLastUpdateTime") - integer(collector, "StatsLifetime"))


def job_order(job: str) -> tuple[int, int]:
    """A job id such as "12.3" as numbers."""
    cluster, _, proc = job.partition(".")
    return int(cluster), int(proc or 0)


def found_no_room(rejection: str) -> bool:
    """Whether a LastRejMatchReason means that no slot was free. Of a slot in use it says why it is not preempted."""
    return rejection.startswith(("no match found", "PREEMPTION_", "insufficient priority"))


def is_dag(job: Ad) -> bool:
    """Whether the job is a DAGMan. Needs `Cmd` and `DAG_NodesTotal`."""
    return "DAG_NodesTotal" in job or "dagman" in string(job, "Cmd").lower()


def text_in(ad: Ad, name: str, limit: int = 200) -> str:
    """As `string`, made safe to quote."""
    return (safe_name if name in ("Name", "Machine", "Host", "Schedd", "RemoteScheddName") else safe)(
        string(ad, name), limit
    )


def count_in(ad: Ad, name: str) -> int | None:
    """A count or a Unix time. None if it is absent, negative, or too large to print as a date."""
    value = ad.get(name)
    return int(value) if isinstance(value, (int, float)) and 0 <= value < 2**33 else None


def list_in(ad: Ad, name: str) -> list[object]:
    return value if isinstance(value := ad.get(name), list) else []


def ads_in(ad: Ad, name: str) -> list[Ad]:
    return [entry for entry in list_in(ad, name) if isinstance(entry, dict)]


def host_in(ad: Ad) -> str:
    """The host of a daemon's or a slot's ad."""
    return (text_in(ad, "Machine") or text_in(ad, "Name").rpartition("@")[2]).lower() or "(unnamed)"
