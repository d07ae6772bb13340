"""The hosts with an open finding that have left the pool. A collector that is down or new shows nothing of that."""

from __future__ import annotations

from htcondor_medic.logs.failures import host_of_subject
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.execute_points import EXECUTE_POINTS
from htcondor_medic.observe.pilot_sites import listed
from htcondor_medic.observe.probe import Observations, Probe


def hosts_with_findings(seen: Observations) -> set[str]:
    return {host_of_subject(subject) for fault, subject in seen.awaiting_success if fault == "ClaimFailure"}


def _read(context: PassContext, seen: Observations) -> set[str]:
    """Asks again, since `EXECUTE_POINTS` leaves out what it could not read."""
    unlisted = hosts_with_findings(seen) - seen[EXECUTE_POINTS].keys()
    found = listed(context, unlisted)
    return unlisted - found.sites.keys() if found.is_complete else set()


DEPARTED = Probe("the hosts that have left", _read, [EXECUTE_POINTS])
