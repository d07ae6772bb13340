"""The watchers' ads. Under stock security each reaches only its own host's collector, so every collector is asked."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial

from htcondor_medic.attributes import WATCHER_PREFIX, Ad, ads_in
from htcondor_medic.condor.classads import quote, to_plain
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.condor.deadline import gather
from htcondor_medic.errors import MedicError
from htcondor_medic.overrides import REQUEST_PREFIX, Kind, Override
from htcondor_medic.reports import watchers
from htcondor_medic.reports.watchers import Watchers

_FEW = 9
"""A collector answers a query for fewer than ten ads without forking."""


def watcher_ads(
    config: Config,
    attributes: Sequence[str],
    seconds: float,
    collector: str | None = None,
    *,
    by_tool: bool = False,
    prefix: str = WATCHER_PREFIX,
) -> list[Ad]:
    """These attributes of each watcher's ad. Raises only if no collector answers.

    `by_tool` makes the query cheaper for the collector, at the cost of starting condor_status.
    """
    collectors: Sequence[str | None] = [collector] if collector else config.words("COLLECTOR_HOST")
    ask = partial(_ask, client_for(config), prefix, attributes, _FEW if by_tool else -1)
    answers = list(gather(seconds, {at: partial(ask, at) for at in collectors or [None]}).values())
    if isinstance(answers[0], MedicError) and all(isinstance(answer, MedicError) for answer in answers):
        raise answers[0]
    return [ad for answer in answers if isinstance(answer, list) for ad in answer]


def read_watchers(config: Config, seconds: float, collector: str | None = None, *, by_tool: bool = False) -> Watchers:
    return watchers.read(watcher_ads(config, watchers.ATTRIBUTES, seconds, collector, by_tool=by_tool), time.time())


def read_pause(config: Config, seconds: float) -> Override | None:
    """The newest pool-wide pause, which may be lifted. Every host may ask this."""
    ads = watcher_ads(config, ("Machine", "MedicPause"), seconds, by_tool=True)
    return next(iter(watchers.read(ads, time.time()).overrides), None)


def read_requests(config: Config, seconds: float) -> list[Override]:
    """The silences that other hosts have sent. Only who may send a watcher's ad can send these."""
    read = partial(watcher_ads, config, ("MedicSwitches",), seconds, prefix=REQUEST_PREFIX)
    ads = few if len(few := read(by_tool=True)) < _FEW else read()
    asked = (Override.from_ad(one) for ad in ads for one in ads_in(ad, "MedicSwitches"))
    return [one for one in asked if one and one.kind is Kind.SILENCE]


def _ask(client: Client, prefix: str, attributes: Sequence[str], limit: int, at: str | None) -> list[Ad]:
    is_named = f"substr(Name, 0, {len(prefix)}) is {quote(prefix)}"
    return [to_plain(ad, attributes) for ad in client.classads("Generic", attributes, is_named, at, limit=limit)]
