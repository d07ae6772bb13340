"""Slots from a collector, in the form in which `facts.slots` can tell whether they take jobs."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.client import Client
from htcondor_medic.facts import slots


def read_slots_with_start(
    client: Client, attributes: Sequence[str], constraint: str, at: str | None, limit: int = -1
) -> list[Ad]:
    """The collector also sends the attributes that START refers to. condor_status prints them only in a whole ad."""
    from htcondor_medic.condor.by_bindings import ByBindings

    wanted = [*attributes, *slots.ATTRIBUTES]
    if isinstance(client, ByBindings):
        found = client.classads("Startd", wanted, constraint, at, limit=limit)
    else:
        doubtful = '(Start is false || (Start isnt true && (NumDynamicSlots ?: 0) == 0 && State isnt "Claimed"))'
        found = [
            *client.classads("Startd", wanted, f"{constraint} && !{doubtful}", at, limit=limit),
            *client.classads("Startd", (), f"{constraint} && {doubtful}", at, limit=limit),
        ]
    return [slots.plain_slot(ad, attributes) for ad in found]
