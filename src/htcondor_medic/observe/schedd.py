"""A schedd's own ad and its processes."""

from __future__ import annotations

from typing import NamedTuple

from htcondor_medic.attributes import CHANGED_AT, Ad, integer, string
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.daemons import release_in
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.processes import ScheddProcesses

_OWN = (
    *("Name", "NumPendingClaims", "TotalRunningJobs", "ShadowsStarted", CHANGED_AT, "MedicFindings", "DaemonStartTime"),
    *("StatsLifetime", "DaemonCoreDutyCycle", "JobsSubmitted", "TotalJobAds", "MonitorSelfRegisteredSocketCount"),
)
"""The hook's own attributes are those of the schedd's last update."""
_FILTERS_CLAIMS = (24, 11, 2)
MAX_UNFILTERED_CLAIMS = 2000


class Schedd(NamedTuple):
    name: str
    address: str
    """As people write it."""
    ad: Ad
    """Empty if it accepts connections and does not answer."""
    processes: ScheddProcesses

    @property
    def running_jobs(self) -> int:
        return len(self.processes.shadows) or integer(self.ad, "TotalRunningJobs")


def can_list_claims(version: str, running_jobs: int, most: int = MAX_UNFILTERED_CLAIMS) -> bool:
    """Whether a schedd can be asked for its claims at a small cost.

    An older schedd ignores the constraint, and sends about 6 kB for each claim. Trying it would cost just that.
    """
    return running_jobs <= most or release_in(version) >= _FILTERS_CLAIMS


def _ask(context: PassContext, _: Observations) -> Schedd:
    daemons, own = context.daemons, context.daemons.own
    calls = {own.address: lambda client: client.ads("Schedd", _OWN, at=own.address)}
    answer = daemons.ask(calls, daemons.own_timeout)[own.address]
    if isinstance(answer, Reachability) and answer is not Reachability.SILENT:
        raise MedicError("it is not running: nothing answers at its address")
    if isinstance(answer, MedicError) or not answer:
        raise answer or MedicError("it did not give its own ad")
    ad: Ad = {} if isinstance(answer, Reachability) else answer[0]
    processes = ScheddProcesses(own.address, context.config.path("SCHEDD_LOG"))
    return Schedd(string(ad, "Name") or own.name, str(Address.parse(own.address)), ad, processes)


def _answering(_: PassContext, seen: Observations) -> Schedd:
    if not seen[SCHEDD_STATUS].ad:
        raise MedicError("the schedd does not answer")
    return seen[SCHEDD_STATUS]


SCHEDD_STATUS = Probe("the schedd", _ask)
SCHEDD = Probe("the job queue", _answering, needs=[SCHEDD_STATUS])
"""Fails unless the schedd answers, so every probe that queries the queue needs it."""
