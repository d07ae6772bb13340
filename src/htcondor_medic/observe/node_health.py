"""What the site's health check and HTCondor's own say of this host's slots."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from htcondor_medic.attributes import Ad, string
from htcondor_medic.condor.classads import to_plain
from htcondor_medic.condor.clauses import parse
from htcondor_medic.condor.expressions import expression_in
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.settings import NODE_HEALTHY, NODE_REASON

_HEALTHY, _REASON = "MedicNodeHealthy", "MedicNodeReason"


class NodeHealth(NamedTuple):
    """Dynamic slots are left out, since they take no new jobs by themselves."""

    slots: list[Ad]
    failing: dict[str, str]
    """For each slot that fails the site's check: its reason, if there is one."""
    check: str = ""


def _observe(context: PassContext, seen: Observations) -> NodeHealth:
    slots = [slot for slot in seen[SLOTS] if slot.get("SlotType") != "Dynamic"]
    if not (healthy := expression_in(context.config, NODE_HEALTHY.name)):
        return NodeHealth(slots, {})
    reason = expression_in(context.config, NODE_REASON.name) or "undefined"
    doubtful = context.daemons.call(partial(_doubtful, context, f"ifThenElse({healthy}, true, false)", reason))
    if without_value := [string(slot, "Name") for slot in doubtful if _HEALTHY not in slot]:
        why = f"{NODE_HEALTHY.name} is neither true nor false on {without_value[0]}; has the site's check run there?"
        context.mark_unchecked("the node's health", why)
    failing = {string(slot, "Name"): str(slot.get(_REASON, "")) for slot in doubtful if slot.get(_HEALTHY) is False}
    return NodeHealth(slots, failing, context.config.get(NODE_HEALTHY.name))


def _doubtful(context: PassContext, healthy: str, reason: str) -> list[Ad]:
    """Reads the slots that do not pass the check.

    The startd filters, so whole ads are fetched only from a node that is not healthy.
    """
    daemons = context.daemons
    ads = daemons.client.classads("Startd", (), f'SlotType isnt "Dynamic" && {healthy} isnt true', daemons.own.address)
    for ad in ads:
        ad[_HEALTHY], ad[_REASON] = parse(healthy), parse(reason)
    return [to_plain(ad, ("Name", _HEALTHY, _REASON)) for ad in ads]


NODE_HEALTH = Probe("the node's health", _observe, needs=[SLOTS])
