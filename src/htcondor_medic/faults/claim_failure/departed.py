"""The hosts with an open finding that have left the pool. A collector that is down or new shows nothing of that."""

from __future__ import annotations

from htcondor_medic.condor.collectors import has_heard_from_all
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.failures import host_of_subject
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.execute_points import EXECUTE_POINTS, read_points
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD


def hosts_with_findings(seen: Observations) -> set[str]:
    return {host_of_subject(subject) for fault, subject in seen.awaiting_success if fault == "ClaimFailure"}


def _read(context: PassContext, seen: Observations) -> set[str]:
    """Asks again, since `EXECUTE_POINTS` leaves out what it could not read."""
    if not (unlisted := hosts_with_findings(seen) - seen[EXECUTE_POINTS].keys()):
        return set()
    try:
        unlisted -= read_points(context, seen[SCHEDD].name, sorted(unlisted)).keys()
    except MedicError:
        return set()
    return unlisted if has_heard_from_all(context.daemons.client, context.config) else set()


DEPARTED = Probe("the hosts that have left", _read, [SCHEDD, EXECUTE_POINTS])
