"""NodeUnhealthy. The site's scripts and HTCondor do the checking; the startd's hook reports their result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from htcondor_medic.attributes import string
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.model import Reach, Role, Symptom
from htcondor_medic.observe.node_health import NODE_HEALTH
from htcondor_medic.observe.probe import Observations

FAULT = Fault(
    name="NodeUnhealthy",
    means="The site's own health check, or HTCondor's, has closed a machine.",
    quiet_for="a drain; a desktop whose owner is at it",
    details="For a script that runs from `STARTD_CRON`, name its results, as in `MEDIC_NODE_HEALTHY = NODE_IS_HEALTHY`"
    " and `MEDIC_NODE_REASON = NODE_STATUS`. While the first is neither true nor false, the node is unknown.",
    reaches=Reach.CLOSED_HOST,
    causes={
        "SiteCheck": Cause(
            "The site's health check fails on {host}: {why}.",
            "Fix what the check names. The finding ends when it passes again.",
        ),
        "HealthExprs": Cause(
            "One of STARTD_HEALTH_EXPRS is false on {host}, so it takes no jobs.",
            "See which with condor_status {host} -af:r HealthExprs, and their values with -af HealthExprs.",
        ),
        "BrokenSlot": Cause(
            "The startd on {host} has marked a slot as broken: {why}.",
            "The StartLog there says what failed. Fix that, and restart the startd once its jobs have ended.",
        ),
    },
)


@FAULT.rule(Role.STARTD, needs=[NODE_HEALTH])
def _closed(seen: Observations) -> Iterator[Symptom]:
    health = seen[NODE_HEALTH]
    slots = {string(slot, "Name"): slot for slot in health.slots}
    by_cause: dict[str, Mapping[str, str]] = {
        "SiteCheck": {name: why or f"{health.check} is false" for name, why in health.failing.items()},
        "HealthExprs": {name: "" for name, slot in slots.items() if slot.get("Healthy") == 0},
        "BrokenSlot": {name: why for name, slot in slots.items() if (why := string(slot, "SlotBrokenReason"))},
    }
    named: set[str] = set()
    for cause, reasons in by_cause.items():
        if names := sorted(reasons.keys() - named):
            named.update(names)
            facts, part = {"why": reasons[names[0]].rstrip(".")}, () if len(names) == len(slots) else tuple(names)
            yield Symptom(FAULT.finding(cause, seen.host, facts, daemon="startd", slots=part), certain=True)
