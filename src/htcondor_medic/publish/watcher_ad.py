"""Sends the watcher's ad to this host's collector, and silences to a watcher. `reports/watchers.py` has their form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from htcondor_medic.attributes import WATCHER_PREFIX
from htcondor_medic.condor import actions
from htcondor_medic.condor.classads import Expression, quote
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import local_daemon
from htcondor_medic.condor.deadline import gather, within
from htcondor_medic.errors import MedicError
from htcondor_medic.overrides import REQUEST_PREFIX, Override
from htcondor_medic.reports.watchers import overrides_to_ad

_LIFETIME = 86400
"""So long does a watcher that has stopped show as such, and not as a pool that has none."""
_TIMEOUT = 10


def advertise(config: Config, attributes: Mapping[str, object]) -> None:
    host = config.get("FULL_HOSTNAME").lower()
    ad = {"MyType": "Generic", "Name": WATCHER_PREFIX + host, "Machine": host, "ClassAdLifetime": _LIFETIME}
    _send(config, "UPDATE_AD_GENERIC", {**ad, **attributes})


def withdraw(config: Config) -> None:
    name = WATCHER_PREFIX + config.get("FULL_HOSTNAME").lower()
    query = {"MyType": "Query", "TargetType": "Generic", "Name": name}
    _send(config, "INVALIDATE_ADS_GENERIC", {**query, "Requirements": Expression(f"TARGET.Name is {quote(name)}")})


def request(config: Config, silences: Sequence[Override], seconds: float) -> None:
    """Leaves silences in the collectors for so long. Raises only if no collector can be reached."""
    host = config.get("FULL_HOSTNAME").lower()
    ad = {"MyType": "Generic", "Name": REQUEST_PREFIX + host, "Machine": host, "ClassAdLifetime": int(seconds)}
    send = partial(actions.advertise, config, command="UPDATE_AD_GENERIC", ad={**ad, **overrides_to_ad(silences)})
    first, *others = gather(_TIMEOUT, {at: partial(send, at) for at in config.words("COLLECTOR_HOST")}).values()
    if first and all(others):
        raise first


def report_ready(config: Config) -> None:
    """Tells the master that the watcher has started."""
    actions.report_ready(config)


def _send(config: Config, command: str, ad: Mapping[str, object]) -> None:
    if not (collector := local_daemon(config, "collector")):
        raise MedicError("this host's collector is not running")
    within(_TIMEOUT, partial(actions.advertise, config, collector.address, command, ad))
