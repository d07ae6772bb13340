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
        found = [
            *client.classads("Startd", wanted, f"{constraint} && Start isnt false", at, limit=limit),
            *client.classads("Startd", (), f"{constraint} && Start is false", at, limit=limit),
        ]
    return [slots.plain_slot(ad, attributes) for ad in found]
