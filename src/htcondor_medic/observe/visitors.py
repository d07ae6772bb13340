"""Tells the schedds of other pools, which flock to this one, from its own."""

from __future__ import annotations

import re
from collections.abc import Sequence

from htcondor_medic.attributes import Ad, host_in, string
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client

ATTRIBUTES = ("Machine", "CollectorHost")


def without_visitors(client: Client, schedds: Sequence[Ad], own_collectors: str, at: str | None) -> list[Ad]:
    """Leaves out each schedd that names only other collectors as its own, and whose master does not report here.

    Either sign alone is too little: a collector can have several names, and after its restart it lacks the masters.
    """
    own = _collectors_in(own_collectors)
    strangers = {host_in(ad) for ad in schedds if _names_others(ad, own)}
    if not strangers:
        return list(schedds)
    masters = client.ads("Master", ("Name", "Machine"), f"member(Machine, {quote(sorted(strangers))})", at)
    strangers -= set(map(host_in, masters))
    own = own.union(*(_collectors_in(string(ad, "CollectorHost")) for ad in schedds if host_in(ad) not in strangers))
    return [ad for ad in schedds if not (host_in(ad) in strangers and _names_others(ad, own))]


def _names_others(schedd: Ad, own: set[str]) -> bool:
    named = _collectors_in(string(schedd, "CollectorHost"))
    return bool(named) and not named & own


def _collectors_in(setting: str) -> set[str]:
    """The hosts in a value of COLLECTOR_HOST."""
    addresses = map(Address.parse, re.findall(r"[^\s,]+", setting))
    return {address.host.lower() for address in addresses if address}
