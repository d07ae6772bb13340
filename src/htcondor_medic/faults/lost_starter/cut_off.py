"""The hosts that report to the collector, while this schedd can reach neither them nor its jobs there.

SUSPECTS  ->  READINGS  ->  CUT_OFF
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, string
from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.condor.collectors import has_heard_from_all
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.routine import CONNECT_ERROR
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS, probe_ports
from htcondor_medic.observe.daemon_logs import SHADOW_LOG, log_of
from htcondor_medic.observe.execute_points import MAX_HOSTS, ExecutePoint, read_points
from htcondor_medic.observe.probe import Judgement, Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD

_IS_DISCONNECTED = (
    f"JobStatus == {JobStatus.RUNNING} && (JobDisconnectedDate isnt undefined || JobCurrentReconnectAttempt > 0)"
)
_MAX_JOBS = 20_000
_LONGEST_BACK_OFF = 600
"""A shadow that reconnects tries, and logs its failure, more often than this."""
_WHAT, _MEMORY = "the jobs that have lost contact", "cut off"


class CutOff(NamedTuple):
    host: str
    address: str
    since: int
    jobs: Sequence[str]


class _Memory(TypedDict, total=False):
    since: dict[str, int]
    """When each host's jobs were first known to have lost contact."""
    confirmed: list[str]
    """These stay cut off until their port works, though their jobs' leases end."""


class _Readings(NamedTuple):
    jobs: Mapping[str, Sequence[Ad]] = {}
    points: Mapping[str, ExecutePoint] = {}
    ports: Mapping[str, Reachability] = {}
    """All are by host."""


def _suspects(seen: Observations, memory: _Memory) -> list[str] | None:
    """The hosts of the last pass. None if there were none and no shadow has failed to connect, as is usual."""
    notes = seen[SHADOW_LOG].notes.table.items()
    failures = (
        note.time or 0 for (log, topic, _), note in notes if (log, topic) == (log_of("shadow"), CONNECT_ERROR.name)
    )
    hosts = list(memory.get("since", {}))
    return hosts if hosts or seen.now - max(failures, default=0) < _LONGEST_BACK_OFF else None


def _read(context: PassContext, seen: Observations) -> _Readings:
    """Probes each host at the address that the collector has. Of too many, those that reported last come first."""
    if (earlier := seen[SUSPECTS]) is None:
        return _Readings()
    jobs: dict[str, list[Ad]] = {}
    for job in context.daemons.jobs(
        ("ClusterId", "ProcId", "RemoteHost", "JobDisconnectedDate"), _IS_DISCONNECTED, _MAX_JOBS
    ):
        jobs.setdefault(host_of(string(job, "RemoteHost")), []).append(job)
    hosts = list(dict.fromkeys([*earlier, *jobs]))[:MAX_HOSTS]
    points = read_points(context, seen[SCHEDD].name, hosts) if hosts else {}
    if set(earlier) - points.keys() and not has_heard_from_all(context.daemons.client, context.config):
        raise MedicError("the collector has just restarted, and does not list their hosts yet")
    due = sorted(points, key=lambda host: -(points[host].heard_from or 0))[:MAX_PEERS]
    ports = probe_ports([points[host].address for host in due])
    return _Readings(jobs, points, {host: ports[at] for host in due if (at := points[host].address) in ports})


def _judge(seen: Observations, memory: _Memory) -> list[CutOff]:
    """Confirms the hosts that are cut off.

    A host that has gone, and a pilot that has ended, do not report after their jobs have lost contact.
    """
    jobs, points, ports = seen[READINGS]
    before, confirmed = memory.get("since", {}), set(memory.get("confirmed", ()))
    since = memory["since"] = {
        host: before.get(host) or min(integer(job, "JobDisconnectedDate") or int(seen.now) for job in jobs[host])
        for host in {*jobs, *confirmed} & points.keys()
        if ports.get(host) is not Reachability.SILENT
    }
    confirmed |= {host for host in since.keys() & ports.keys() if (points[host].heard_from or 0) > since[host] + 2}
    memory["confirmed"] = sorted(confirmed & since.keys())
    return [
        CutOff(host, str(Address.parse(points[host].address)), since[host], list(map(job_id, jobs.get(host, ()))))
        for host in memory["confirmed"]
    ]


def have_left(seen: Observations) -> set[str]:
    """The hosts of the last pass that the collector no longer lists."""
    return set(seen[SUSPECTS] or ()) - seen[READINGS].points.keys()


SUSPECTS = Judgement(_WHAT, _suspects, [SHADOW_LOG], _MEMORY)
READINGS = Probe(_WHAT, _read, [SCHEDD, SUSPECTS])
CUT_OFF = Judgement(_WHAT, _judge, [READINGS], _MEMORY)
