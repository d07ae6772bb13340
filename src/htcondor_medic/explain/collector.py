"""One query to the collector, for as long as HTCondor's own tools wait."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.client import Client, Kind
from htcondor_medic.condor.deadline import within
from htcondor_medic.errors import MedicError

DEADLINE = 60


def ask_collector(
    client: Client, pool: str | None, kind: Kind, attributes: Sequence[str], constraint: str, deadline: float = DEADLINE
) -> list[Ad]:
    try:
        return within(deadline, lambda: client.ads(kind, attributes, constraint, pool))
    except MedicError as error:
        raise MedicError(f"cannot ask the collector: {error}") from None
