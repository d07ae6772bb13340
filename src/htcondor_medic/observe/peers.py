"""What can be learnt of the hosts that a daemon is failing to reach."""

from __future__ import annotations

import contextlib
import re
import socket
from collections.abc import Mapping, Sequence
from functools import partial

from htcondor_medic.attributes import Ad, job_id, job_order, number
from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client, Kind
from htcondor_medic.condor.deadline import gather
from htcondor_medic.diagnose.scene import Peer, PendingClaim, Reach
from htcondor_medic.errors import Denied, MedicError, TimedOut
from htcondor_medic.logs.history import Ledger
from htcondor_medic.observe import schedd
from htcondor_medic.observe.context import MAX_PEERS, Look
from htcondor_medic.store.state import Memory

_CLOCK = ("Machine", "LastHeardFrom", "MyCurrentTime")
_MAX_UNFILTERED_CLAIMS = 2000
_MAX_IDLE = 2000
_HUNG_UP = re.compile("SECMAN:20(?:07|11)")
"""A shared port whose collector has gone accepts the connection, and then closes it."""


def execute_points(look: Look, name: str, ledger: Ledger, pending: Sequence[PendingClaim] = ()) -> dict[str, Peer]:
    """These facts only refine a finding, so one that cannot be had is left out."""
    streaks = [s for s in ledger.of("ClaimFailure", "LostStarter", "ShadowException") if s.host and s.rounds >= 2]
    hosts = list(dict.fromkeys([*(claim.host for claim in pending), *(streak.host or "" for streak in streaks)]))[:200]
    if not hosts:
        return {}
    advertised = {s.host or "": s.facts["ip"] for s in streaks if "ip" in s.facts and not s.facts.get("brokered")}
    advertised.update({claim.host: to.ip for claim in pending if (to := Address.parse(claim.address))})
    calls = {host: partial(_resolve, host, ip) for host, ip in list(advertised.items())[:MAX_PEERS] if host != ip}
    resolved = {host: ips for host, ips in gather(look.budget.up_to(2), calls).items() if isinstance(ips, tuple)}
    try:
        ads = sorted(look.collector("Startd", _CLOCK, _slots_on(hosts)), key=lambda ad: number(ad, "LastHeardFrom"))
        own = next(iter(look.collector("Schedd", _CLOCK, f"Name == {quote(name)}")), None)
    except MedicError:
        return {host: Peer(resolves_to=ips) for host, ips in resolved.items()}
    by_host = {str(ad.get("Machine")).lower(): ad for ad in ads}
    pools = _other_pools(look, ledger, [host for host in hosts if host not in by_host])

    def peer(host: str) -> Peer:
        ad, ips = by_host.get(host), resolved.get(host, ())
        if not ad or not own:
            return Peer(pools.get(host), resolves_to=ips)
        return Peer(None, number(ad, "LastHeardFrom") + _ahead(own), _ahead(ad) - _ahead(own), ips)

    return {host: peer(host) for host in hosts}


def _other_pools(look: Look, ledger: Ledger, hosts: list[str]) -> dict[str, str]:
    """The log says which pools have made matches, and not on which hosts. Only those pools are asked."""
    matched = [pool for pool in look.config.words("FLOCK_COLLECTOR_HOSTS") if ("pools", pool.lower()) in ledger.notes]
    pools = matched[:MAX_PEERS] if hosts else []
    calls = {pool: partial(look.client.ads, "Startd", ("Machine",), _slots_on(hosts), pool) for pool in pools}
    found = {}
    for pool, ads in gather(look.budget.up_to(look.patience), calls).items():
        if not isinstance(ads, MedicError):
            found.update({str(ad.get("Machine")).lower(): pool for ad in ads})
        elif len(pools) == 1:
            return dict.fromkeys(hosts, pool)
    return found


def _slots_on(hosts: list[str]) -> str:
    return f'member(Machine, {quote(hosts)}) && SlotType =!= "Dynamic"'


def _ahead(ad: Ad) -> float:
    """How far an ad's sender is ahead of the collector's clock."""
    return number(ad, "MyCurrentTime") - number(ad, "LastHeardFrom") if "MyCurrentTime" in ad else 0


def _resolve(host: str, advertised: str) -> tuple[str, ...]:
    """The host's addresses of the advertised one's kind. A loopback entry says nothing of a real interface."""
    family = socket.AF_INET6 if ":" in advertised else socket.AF_INET
    ips = dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, family))
    return tuple(ip for ip in ips if ip.startswith("127.") == advertised.startswith("127."))


def pending_claims(look: Look, own: Ad, memory: Memory) -> list[PendingClaim]:
    """A hung startd leaves no line in the log for half an hour: only a claim request that stays pending."""
    earlier, memory.pending = memory.pending, []
    too_costly = look.daemon.release < (24,) and number(own, "TotalRunningJobs") > _MAX_UNFILTERED_CLAIMS
    if not number(own, "NumPendingClaims") or too_costly:
        return []
    attributes = ("Name", "State", "MyAddress")
    claims = look.own(lambda client: client.ads("Startd", attributes, 'State =!= "Claimed"', look.daemon.address))
    hosts = {
        ad["MyAddress"]: host_of(ad["Name"]) for ad in claims if ad.get("State") != "Claimed" and "MyAddress" in ad
    }
    memory.pending = list(hosts)[:1000]
    stuck = [at for at in hosts if (at in earlier or look.by_hand) and (to := Address.parse(at)) and not to.brokered]
    answers = look.ask({address: partial(_ping, address=address) for address in stuck[:MAX_PEERS]})
    silent = {at: reach for at, reach in answers.items() if reach is Reach.SILENT or reach is Reach.UNREACHABLE}
    jobs: Mapping[str, tuple[str, ...]] = {}
    with contextlib.suppress(MedicError):
        jobs = (
            _asked_for(look, {at: sum(ad.get("MyAddress") == at for ad in claims) for at in silent}) if silent else {}
        )
    return [PendingClaim(hosts[at], at, reach, jobs.get(at, ())) for at, reach in silent.items()]


def _asked_for(look: Look, requests: Mapping[str, int]) -> dict[str, tuple[str, ...]]:
    """Nothing says which job a request is for. It shows where few jobs match the slot, or only one kind does."""
    from htcondor_medic.observe.matching import match_requests

    idle = schedd.idle(look, _MAX_IDLE)
    kinds = {job_id(ads[0]): ads for ads in schedd.by_kind(idle).values()}
    if len(idle) == _MAX_IDLE or len(kinds) > schedd.MAX_KINDS:
        return {}
    found = {}
    for address, matching in match_requests(look, kinds, requests).items():
        jobs = [ad for first in matching for ad in kinds[first]]
        if len(jobs) > requests[address]:
            jobs = schedd.starved(look, jobs) if len(matching) == 1 else []
        found[address] = tuple(sorted(map(job_id, jobs), key=job_order))
    return found


def collectors(look: Look, ledger: Ledger, watching: bool) -> dict[str, Reach]:
    """Asks the daemon's collectors, from the time that an update fails until they all answer."""
    streaks = ledger.of("CollectorUnreachable")
    if not streaks and not watching:
        return {}
    flocked = look.config.words("FLOCK_COLLECTOR_HOSTS") if look.role == "schedd" else []
    named = {streak.host for streak in streaks}
    # A schedd talks to a pool that it may flock to only once it needs to.
    flocked = [
        name for name in flocked if watching or None in named or (Address.parse(name) or Address("")).host in named
    ]
    names = list(dict.fromkeys([*look.config.words("COLLECTOR_HOST"), *flocked]))[:MAX_PEERS]
    answers = look.ask({name: partial(_ping, address=name, kind="Negotiator") for name in names})
    reach = {}
    for name, answer in answers.items():
        if isinstance(answer, Reach):
            reach[name] = answer
        elif answer is None or isinstance(answer, Denied):
            reach[name] = Reach.ANSWERED
        elif _HUNG_UP.search(str(answer)) and not isinstance(answer, TimedOut):
            reach[name] = Reach.GONE
        else:
            look.miss(f"the collector {name}", str(answer), "CollectorUnreachable")
    if all(reach.get(name) is Reach.ANSWERED for name in names):
        for streak in streaks:
            ledger.drop(streak)
    return reach


def _ping(client: Client, address: str, kind: Kind = "Startd") -> None:
    """A collector is asked about its negotiators, since it would go through every slot."""
    client.ads(kind, ("Name",), "false", address)
