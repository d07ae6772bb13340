"""The sites whose pilots fail jobs, and the failing pilots that have left. A pilot seldom lives to prove it alone."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from htcondor_medic.facts.bad_host import FEWEST_HOST_FAILURES
from htcondor_medic.logs.attempts import Attempts, FailedAttempt
from htcondor_medic.logs.suspects import Suspect, suspect_site
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.pilot_sites import SITE_OF_HOST, listed
from htcondor_medic.observe.probe import Observations, Probe

FEWEST_NODES = 3
_NEXT_PILOT_WITHIN = 3600


class FailingSite(NamedTuple):
    name: str
    hosts: Collection[str]
    """All that the schedd remembers there."""
    failed: Mapping[str, list[FailedAttempt]]
    """By host: since a job last started well anywhere at the site."""
    good_start: float


class Pilots(NamedTuple):
    site_of: Mapping[str, str] = {}
    """By host."""
    gone: Collection[str] = ()
    """The failing pilots and sites that no collector lists any more."""
    suspects: Mapping[str, Suspect] = {}
    """By `place_of` their site."""
    unsure: Collection[str] = ()
    """Those of the suspects where other nodes may be running jobs well."""


def place_of(site: str) -> str:
    """What stands for a site where a host's name would."""
    return f"site {site}"


def failing_sites(attempts: Attempts, site_of: Mapping[str, str]) -> list[FailingSite]:
    by_site: dict[str, list[str]] = {}
    for host, site in site_of.items():
        by_site.setdefault(site, []).append(host)
    found = []
    for site, hosts in by_site.items():
        records = {host: attempts.hosts[host] for host in hosts if host in attempts.hosts}
        good = max((record.good_start or 0 for record in records.values()), default=0)
        failed = {host: own for host, one in records.items() if (own := [f for f in one.failed if f.time > good])}
        if len(failed) >= FEWEST_NODES:
            found.append(FailingSite(site, frozenset(hosts), failed, good))
    return found


def judge_sites(
    attempts: Attempts, site_of: Mapping[str, str], sites: list[FailingSite], present: Mapping[str, str], now: float
) -> Pilots:
    """`present` has the site of each host that the collectors list."""
    gone = {host for host in _failing_pilots(attempts, site_of) if host not in present}
    trying = {attempt.host for attempt in attempts.undecided.values()}
    suspects, unsure = {}, set()
    for site in sites:
        place, nodes = place_of(site.name), {host for host, name in present.items() if name == site.name}
        suspect = suspect_site(attempts, place, site.hosts, site.failed, site.good_start)
        if not nodes and now - suspect.failed[-1].ended > _NEXT_PILOT_WITHIN:
            gone.add(place)
            continue
        suspects[place] = suspect
        since = suspect.failed[0].time
        worked = {host for host in site.hosts if host in attempts.hosts and attempts.hosts[host].good_until >= since}
        others = (nodes | worked | trying.intersection(site.hosts)) - site.failed.keys()
        if len(others) >= len(site.failed) or others & trying:
            unsure.add(place)
    return Pilots(site_of, gone, suspects, unsure)


def _failing_pilots(attempts: Attempts, site_of: Mapping[str, str]) -> list[str]:
    return [
        name for name, host in attempts.hosts.items() if len(host.failed) >= FEWEST_HOST_FAILURES and name in site_of
    ]


def _read(context: PassContext, seen: Observations) -> Pilots:
    attempts, site_of = seen[SHADOW_LOG].attempts, seen[SITE_OF_HOST]
    if not site_of:
        return Pilots()
    sites = failing_sites(attempts, site_of)
    present = listed(context, _failing_pilots(attempts, site_of), [site.name for site in sites])
    # Without an answer, no pilot is known to have left.
    return judge_sites(attempts, site_of, sites, present.sites if present.is_complete else site_of, seen.now)


PILOTS = Probe("the sites at which jobs fail", _read, [SHADOW_LOG, SITE_OF_HOST])
