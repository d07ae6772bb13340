"""Chooses one of a pool's collectors. HTCondor picks one at random for each query, and one may just have restarted."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from functools import partial

from htcondor_medic.attributes import OF_COLLECTORS_START, Ad, collector_started_at, number, string
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.deadline import gather
from htcondor_medic.errors import MedicError

_OWN = ("Machine", "MyAddress", *OF_COLLECTORS_START)
_ANSWERS_WITHIN = 3
FAR_ANSWERS_WITHIN = 3
"""Another pool's collector gets no longer for a small query, so that it holds nothing up."""
_DEFAULT_PORT = 9618


def choose_collector(client: Client, config: Config) -> str | None:
    """The one that has run for longest, of those that answer. None if there is no choice."""
    names = config.words("COLLECTOR_HOST")
    ages = _ages(client, names) if names[1:] else {}
    return max(ages, key=lambda name: ages[name], default=None)


def has_heard_from_all(client: Client, config: Config, far_pools: Sequence[str] = ()) -> bool:
    """Whether a startd that neither this pool nor the far ones list has left.

    A collector that has restarted may lose a first update.
    """
    own = config.words("COLLECTOR_HOST")
    ages = _ages(client, [*own, *far_pools])
    youngest = min((ages[name] for name in own if name in ages), default=0)
    youngest = min([youngest, *(ages.get(pool, 0) for pool in far_pools)])
    return youngest >= 2 * config.of("startd").number("UPDATE_INTERVAL", 300)


def _ages(client: Client, collectors: Iterable[str]) -> dict[str, float]:
    """Of those that answer."""
    answers = gather(_ANSWERS_WITHIN, {name: partial(age_of, client, name) for name in collectors})
    return {name: age for name, age in answers.items() if not isinstance(age, MedicError)}


def age_of(client: Client, collector: str | None) -> float:
    """Seconds since it started, or 0 if that is not known. Its statistics stand still while it gets no update."""
    ad = own_ad(client, collector)
    counted_at = number(ad, "StatsLastUpdateTime")
    return number(ad, "StatsLifetime") + (max(0, time.time() - counted_at) if counted_at else 0)


def own_ad(client: Client, collector: str | None) -> Ad:
    """The ad of the collector at that address.

    Collectors also hold each other's ads. Where its own cannot be told from those, the youngest counts.
    """
    ads, asked = client.ads("Collector", _OWN, at=collector), Address.parse(collector or "")
    own = [ad for ad in ads if asked and _is_at(ad, asked)]
    return max(own or ads, key=collector_started_at, default={})


def _is_at(ad: Ad, asked: Address) -> bool:
    address = Address.parse(string(ad, "MyAddress")) or Address("")
    is_host = asked.ip.lower() in (address.ip, address.alias, string(ad, "Machine").lower())
    return is_host and address.port == (asked.port or _DEFAULT_PORT) and asked.socket in (None, address.socket)
