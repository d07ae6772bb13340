"""The table of faults, and what follows from it."""

from __future__ import annotations

from htcondor_medic.condor.config import Config
from htcondor_medic.detect.fault import Fault
from htcondor_medic.faults import (
    auth_failure,
    black_hole,
    claim_failure,
    collector_unreachable,
    daemon_crash,
    daemon_down,
    disk_full,
    ghost_job,
    grid_resource_down,
    host_gone,
    instance_lock,
    lost_starter,
    matchmaking_stalled,
    misconfigured,
    node_unhealthy,
    orphaned_claim,
    schedd_overloaded,
    schedd_unresponsive,
    shadow_exception,
    stuck_removal,
)
from htcondor_medic.logs import idle_slots, routine
from htcondor_medic.logs.scanner import MessageIndex
from htcondor_medic.model import Reach, Who
from htcondor_medic.observe import router
from htcondor_medic.settings import FaultNames, Settings

FAULTS: dict[str, Fault] = {
    module.FAULT.name: module.FAULT
    for module in (
        claim_failure,
        orphaned_claim,
        stuck_removal,
        instance_lock,
        ghost_job,
        lost_starter,
        shadow_exception,
        black_hole,
        schedd_unresponsive,
        daemon_crash,
        auth_failure,
        collector_unreachable,
        matchmaking_stalled,
        grid_resource_down,
        daemon_down,
        host_gone,
        disk_full,
        node_unhealthy,
        misconfigured,
        schedd_overloaded,
    )
}

MESSAGES = MessageIndex([routine.LOG, idle_slots.LOG, router.LOG, *(fault.log for fault in FAULTS.values())])


def read_settings(config: Config) -> Settings:
    healable = [fault for fault in FAULTS.values() if fault.remedies]
    safe = [fault.name for fault in healable if all(remedy.safe for remedy in fault.remedies.values())]
    return Settings.read(config, FaultNames(list(FAULTS), [fault.name for fault in healable], safe))


def reach_of(fault: str, cause: str = "") -> Reach:
    """Which jobs a finding stops. A fault that only a newer release knows stops those that it names."""
    if fault not in FAULTS:
        return Reach.NAMED_JOBS
    known = FAULTS[fault].causes.get(cause)
    return (known and known.reaches) or FAULTS[fault].reaches


def names_with(*reaches: Reach) -> list[str]:
    return [name for fault in FAULTS.values() for name in fault.names_with(*reaches)]


def who_acts(fault: str, cause: str) -> Who:
    """For a fault that is known only from an ad, which a newer release may have written."""
    known = FAULTS[fault].causes.get(cause) if fault in FAULTS else None
    return known.who if known else Who.UNKNOWN
