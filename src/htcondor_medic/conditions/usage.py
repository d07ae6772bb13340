"""What a job used, against what it asked for."""

from __future__ import annotations

import math

from htcondor_medic.attributes import Ad, number
from htcondor_medic.conditions.job_ad import is_active, is_dagman
from htcondor_medic.conditions.words import amount

READS = (
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "MemoryUsage", "ResidentSetSize", "DiskUsage"),
    *("CpusUsage", "GPUsAverageUsage", "GPUsUsage", "RemoteUserCpu", "RemoteSysCpu", "NumJobStarts"),
    *("JobCurrentStartExecutingDate", "CompletionDate", "MemoryProvisioned", "DiskProvisioned"),
)

_RESOURCES = {"cpus": "Cpus", "memory_mb": "Memory", "disk_kb": "Disk", "gpus": "GPUs"}


def usage_of(job: Ad) -> dict[str, dict[str, float]]:
    """`asked` and `used`, each with the resources that are known. Empty for a job whose program has not run."""
    if is_dagman(job) or not (number(job, "NumJobStarts") or number(job, "JobCurrentStartExecutingDate")):
        return {}
    asked = {key: last_request(job, resource) for key, resource in _RESOURCES.items()}
    used = {
        "cpus": _cores_used(job),
        "memory_mb": memory_used(job) or None,
        "disk_kb": number(job, "DiskUsage") or None,
    }
    used["gpus"] = next((number(job, name) for name in ("GPUsAverageUsage", "GPUsUsage") if name in job), None)
    return {
        "asked": {key: value for key, value in asked.items() if value},
        "used": {key: round(value, 2) for key, value in used.items() if value is not None},
    }


def usage_in_words(job: Ad) -> str:
    """ "0.1 of 4 cores, 3 MB of 16 GB of memory". Empty if nothing is known."""
    usage = usage_of(job)
    known = [
        (key, resource)
        for key, resource in _RESOURCES.items()
        if all(key in usage.get(side, ()) for side in ("asked", "used"))
    ]
    return ", ".join(
        f"{amount(resource, usage['used'][key], named=False)} of {amount(resource, usage['asked'][key])}"
        for key, resource in known
    )


def last_request(job: Ad, resource: str) -> float:
    """The request of its last run. It may be an expression that has grown since, and then the slot's size held."""
    asked = number(job, f"Request{resource}")
    provisioned = number(job, f"{resource}Provisioned") if resource in ("Memory", "Disk") else 0
    return provisioned if provisioned and not 0 < asked <= provisioned else asked


def memory_used(job: Ad) -> float:
    """The most memory that the job has used, in MB. 0 if it is not known."""
    return number(job, "MemoryUsage") or math.ceil(number(job, "ResidentSetSize") / 1024)


def _cores_used(job: Ad) -> float | None:
    """The cores that the job used on average in its last run."""
    started, ended = number(job, "JobCurrentStartExecutingDate"), number(job, "CompletionDate")
    if started and ended > started and not is_active(job):
        return (number(job, "RemoteUserCpu") + number(job, "RemoteSysCpu")) / (ended - started)
    return number(job, "CpusUsage") if "CpusUsage" in job else None
