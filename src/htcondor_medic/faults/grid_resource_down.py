"""GridResourceDown. The gridmanager sets GridResourceUnavailableTime on its jobs while a remote site fails its ping."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from htcondor_medic.attributes import Ad, JobStatus, Universe, integer, job_id, job_order, string
from htcondor_medic.condor.classads import quote
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.model import Role, Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD

_SINCE = "GridResourceUnavailableTime"
_MAX_JOBS, _MAX_HOSTS = 10_000, 20
_HOST = re.compile(r"(?:\w+://|\S*@|<)?([a-z\d][a-z\d.-]{0,200})")

FAULT = Fault(
    name="GridResourceDown",
    means="Grid jobs wait for a remote site that is down or refuses them.",
    quiet_for="a job that waits in the remote queue; a site that is back at the gridmanager's next try",
    details="The timeout is `GRIDMANAGER_RESOURCE_PROBE_INTERVAL`. It is looked for only while a gridmanager runs.",
    causes={
        "Unavailable": Cause(
            "The gridmanager cannot use the grid resource on {host}, which is down or refuses it. No job can be sent"
            " there, and the state of those that are there is not known.",
            "Check the jobs' grid_resource and credential. If they are right, send that site the error in the"
            " GridmanagerLog. The jobs go on by themselves when it is back.",
        )
    },
)


class _Waiting(NamedTuple):
    jobs: list[Ad]
    tries_every: float = 0


def _read(context: PassContext, seen: Observations) -> _Waiting:
    if not seen[SCHEDD].processes.has_gridmanager:
        return _Waiting([])
    states = quote([JobStatus.IDLE, JobStatus.RUNNING])
    constraint = f"JobUniverse == {Universe.GRID} && {_SINCE} > 0 && member(JobStatus, {states})"
    jobs = context.daemons.jobs(("ClusterId", "ProcId", "GridResource", _SINCE), constraint, _MAX_JOBS)
    return _Waiting(jobs, context.config.of("gridmanager").number("GRIDMANAGER_RESOURCE_PROBE_INTERVAL", 300))


_WAITING = Probe("the grid jobs", _read, needs=[SCHEDD])


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, _WAITING])
def _unavailable(seen: Observations) -> Iterator[Symptom]:
    by_host: dict[str, list[Ad]] = {}
    for job in seen[_WAITING].jobs:
        by_host.setdefault(host_of_resource(string(job, "GridResource")) or seen.host or "", []).append(job)
    for host, jobs in sorted(by_host.items(), key=lambda pair: -len(pair[1]))[:_MAX_HOSTS]:
        finding = FAULT.finding(
            "Unavailable",
            host,
            {},
            daemon="gridmanager",
            schedd=seen[SCHEDD].name,
            jobs=tuple(sorted(map(job_id, jobs), key=job_order)),
            since=min(integer(job, _SINCE) for job in jobs),
        )
        yield Symptom(finding, host, seen[_WAITING].tries_every)


def host_of_resource(resource: str) -> str:
    """The host in "condor NAME POOL", "batch slurm USER@HOST" or "arc URL". Empty for a local batch system.

    The job's owner has written it, so no more of it than a host's name is published.
    """
    kind, *words = resource.lower().split() or [""]
    found = _HOST.match(" ".join(words[kind == "batch" :]))
    return found[1] if found else ""
