"""Values from the pool's ads. Any daemon can put anything in its ad, so each is checked and made safe to quote."""

from __future__ import annotations

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.address import host_of
from htcondor_medic.text import safe, safe_name

_NAMES = ("Name", "Machine", "Host", "RemoteScheddName")
_LARGEST = 2**33
"""No count or Unix time is larger, and any such time can be printed as a date."""


def host_in(ad: Ad) -> str:
    return text_in(ad, "Machine").lower() or host_of(text_in(ad, "Name")) or "(unnamed)"


def text_in(ad: Ad, name: str, limit: int = 200) -> str:
    if not isinstance(value := ad.get(name), str):
        return ""
    return safe_name(value, limit) if name in _NAMES else safe(value, limit)


def number_in(ad: Ad, name: str) -> int | None:
    value = ad.get(name)
    return int(value) if isinstance(value, (int, float)) and 0 <= value < _LARGEST else None


def list_in(ad: Ad, name: str) -> list[object]:
    return value if isinstance(value := ad.get(name), list) else []
