"""A startd's slots, fresh from the startd itself."""

from __future__ import annotations

from functools import partial

from htcondor_medic.attributes import CHANGED_AT, URGENT, Ad, integer, string
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import probe_ports
from htcondor_medic.observe.probe import Probe

ATTRIBUTES = (
    *("Name", "State", "Activity", "SlotType", "PublicClaimId", "RemoteScheddName", "DedicatedScheduler"),
    *("EnteredCurrentState", "EnteredCurrentActivity", "Healthy", "SlotBrokenReason", "JobStart", "JobStarts"),
    *("MedicStatus", "MedicTags", CHANGED_AT, *URGENT),
)


def read_slots(context: PassContext) -> list[Ad]:
    daemons, address = context.daemons, context.daemons.own.address
    query = partial(daemons.client.ads, "Startd", ATTRIBUTES, at=address)
    slots = attempt(daemons.budget.up_to(daemons.own_timeout), query)
    if isinstance(slots, MedicError):  # HTCondor's own error names a collector
        gone = probe_ports([address]).get(address) is Reachability.GONE
        raise MedicError("it is not running: nothing answers at its address") if gone else slots
    if not slots:
        raise MedicError("it listed no slots")
    return slots


def claim_of(ad: Ad) -> str:
    """What tells one claim of a startd from another, in a slot's ad or a job's."""
    return string(ad, "PublicClaimId").rpartition(">")[2].rstrip("#.")


def idle_period_of(slot: Ad) -> str:
    """One claim can serve many jobs in turn, so it is the same idle claim only while it stays idle."""
    return f"{claim_of(slot)} {integer(slot, 'EnteredCurrentActivity')}"


def is_idle_claim(slot: Ad) -> bool:
    claimed_idle = slot.get("State") == "Claimed" and slot.get("Activity") == "Idle"
    return claimed_idle and slot.get("SlotType") != "Partitionable" and "RemoteScheddName" in slot


SLOTS = Probe("the startd", lambda context, _: read_slots(context))
