"""What the collectors and the resolver know of the execute points that a schedd's logs complain of.

These facts only add to a finding, so one that cannot be had is left out.
"""

from __future__ import annotations

import socket
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from htcondor_medic.attributes import Ad, number, string
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.deadline import gather
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.daemon_logs import SCHEDD_LOG, SHADOW_LOG
from htcondor_medic.observe.pending_claims import PENDING_CLAIMS
from htcondor_medic.observe.pilot_sites import far_pools
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD

MAX_HOSTS = 200
_CLOCK = ("Machine", "MyAddress", "LastHeardFrom", "MyCurrentTime")


class ExecutePoint(NamedTuple):
    address: str = ""
    """The one that its startd advertises. Empty if no collector has its ad."""
    flocked_to: str | None = None
    """The other pool that it belongs to."""
    heard_from: float | None = None
    """When it last updated this pool's collector, by the schedd's clock."""
    skew: float = 0
    resolves_to: tuple[str, ...] = ()


def slots_on(hosts: Sequence[str]) -> str:
    return f'member(Machine, {quote(hosts)}) && SlotType =!= "Dynamic"'


def read_points(context: PassContext, schedd: str, hosts: Sequence[str]) -> dict[str, ExecutePoint]:
    """Those of the hosts that this pool's collector lists."""
    ads = context.daemons.collector("Startd", _CLOCK, slots_on(hosts))
    own = next(iter(context.daemons.collector("Schedd", _CLOCK, f"Name == {quote(schedd)}")), {})
    return {
        string(ad, "Machine").lower(): ExecutePoint(
            string(ad, "MyAddress"),
            heard_from=number(ad, "LastHeardFrom") + _ahead(own),
            skew=_ahead(ad) - _ahead(own) if own else 0,
        )
        for ad in sorted(ads, key=lambda ad: number(ad, "LastHeardFrom"))
    }


def _observe(context: PassContext, seen: Observations) -> dict[str, ExecutePoint]:
    history, daemons = seen[SHADOW_LOG], context.daemons
    failing = [
        one.host for one in history.failures.series.values() if one.host and (one.jobs or one.daemon == "startd")
    ]
    hosts = list(dict.fromkeys([*(claim.host for claim in seen[PENDING_CLAIMS]), *failing]))[:MAX_HOSTS]
    if not hosts:
        return {}
    try:
        found = read_points(context, seen[SCHEDD].name, hosts)
    except MedicError:
        return {}
    found.update(_in_other_pools(context, [host for host in hosts if host not in found]))
    advertised = {host: to.ip for host, one in found.items() if (to := Address.parse(one.address)) and not to.brokered}
    calls = {host: partial(_resolve, host, ip) for host, ip in list(advertised.items())[:MAX_PEERS] if host != ip}
    for host, ips in gather(daemons.budget.up_to(2), calls).items():
        if isinstance(ips, tuple):
            found[host] = found[host]._replace(resolves_to=ips)
    return found


def _in_other_pools(context: PassContext, hosts: list[str]) -> dict[str, ExecutePoint]:
    """Looks for the hosts in the pools that the schedd flocks to."""
    daemons, pools = context.daemons, far_pools(context) if hosts else []
    calls = {pool: partial(daemons.client.ads, "Startd", _CLOCK, slots_on(hosts), pool) for pool in pools}
    found = {}
    for pool, ads in gather(daemons.budget.up_to(daemons.timeout), calls).items():
        if not isinstance(ads, MedicError):
            found.update({string(ad, "Machine").lower(): ExecutePoint(string(ad, "MyAddress"), pool) for ad in ads})
        elif len(pools) == 1:
            return dict.fromkeys(hosts, ExecutePoint(flocked_to=pool))
    return found


def _ahead(ad: Ad) -> float:
    """How far an ad's sender is ahead of the collector's clock."""
    return number(ad, "MyCurrentTime") - number(ad, "LastHeardFrom") if "MyCurrentTime" in ad else 0


def _resolve(host: str, advertised: str) -> tuple[str, ...]:
    """The host's addresses of the advertised one's kind. A loopback entry says nothing of a real interface."""
    family = socket.AF_INET6 if ":" in advertised else socket.AF_INET
    ips = dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, family))
    return tuple(ip for ip in ips if ip.startswith("127.") == advertised.startswith("127."))


EXECUTE_POINTS = Probe("the hosts that the logs name", _observe, needs=[SCHEDD, SCHEDD_LOG, SHADOW_LOG, PENDING_CLAIMS])
