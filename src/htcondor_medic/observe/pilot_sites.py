"""The sites of the pilots that run a schedd's jobs. Only a pilot's ad says, so that is read while the pilot lives."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.clauses import evaluate, names_in
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.collectors import FAR_ANSWERS_WITHIN, has_heard_from_all
from htcondor_medic.condor.deadline import gather
from htcondor_medic.condor.expressions import as_one_term
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.attempts import Attempts
from htcondor_medic.logs.routine import MATCHED_IN_POOL
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.daemon_logs import SHADOW_LOG, log_of
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.settings import SITE

MEMORY = "pilot sites"
MAX_NAMED = 20
"""How many of a site's hosts its finding names."""
_MAX_NEW_HOSTS = 2000


class Memory(TypedDict, total=False):
    has_pilots: bool
    """The stage that judges the jobs has lately seen pilots among the slots."""
    sites: dict[str, str]
    """By host. Empty for a host at no site."""


class Listed(NamedTuple):
    sites: dict[str, str]
    """By host."""
    is_complete: bool = True


def may_have_pilots(context: PassContext) -> bool:
    memory: Memory = context.memory.by_probe.get(MEMORY, {})
    return bool(memory.get("has_pilots") or context.config.get(SITE.name) or far_pools(context))


def listed(context: PassContext, hosts: Collection[str], sites: Collection[str] = ()) -> Listed:
    """These hosts, and all those of these sites, as far as the pools that serve the schedd list them."""
    if not (hosts or sites):
        return Listed({})
    if not (site := as_one_term(context.config.get(SITE.name) or SITE.default)):
        context.mark_unchecked(SITE.name, "it is not an expression", subjects=())
        return Listed({}, is_complete=False)
    wanted = f"member(Machine, {quote(sorted(hosts))}) || member({site}, {quote(sorted(sites))})"
    daemons, far = context.daemons, far_pools(context)
    calls = {pool: partial(_ask, daemons.client, pool, site, wanted) for pool in (None, *far)}
    answers = gather(daemons.budget.up_to(2 * FAR_ANSWERS_WITHIN), calls).values()
    found = {host: name for one in answers if not isinstance(one, MedicError) for host, name in one.items()}
    if any(isinstance(one, MedicError) for one in answers):
        return Listed(found, is_complete=False)
    lists_all = found.keys() >= set(hosts) and set(found.values()) >= set(sites)
    return Listed(found, lists_all or has_heard_from_all(daemons.client, context.config, far))


def far_pools(context: PassContext) -> list[str]:
    """The pools of FLOCK_TO that have made matches for the schedd. The log does not say on which hosts."""
    notes, pools = context.memory.history.notes, context.config.words("FLOCK_COLLECTOR_HOSTS")
    return [pool for pool in pools if notes.of_log(log_of("schedd"), MATCHED_IN_POOL, pool.lower())][:MAX_PEERS]


def _ask(client: Client, pool: str | None, site: str, wanted: str) -> dict[str, str]:
    attributes = ["Machine", *(name for scope, name in names_in(site) if scope != "function")]
    ads = client.classads("Startd", attributes, f"DynamicSlot isnt true && ({wanted})", pool)
    return {
        str(ad.get("Machine")).lower(): name[:100] if isinstance(name := evaluate(site, ad), str) else "" for ad in ads
    }


def new_hosts(attempts: Attempts, known: Mapping[str, str]) -> list[str]:
    hosts = dict.fromkeys([*attempts.hosts, *(one.host for one in attempts.open.values() if one.host)])
    return [host for host in hosts if host not in known][-_MAX_NEW_HOSTS:]


def remembered(attempts: Attempts, known: Mapping[str, str], asked: Collection[str], found: Listed) -> dict[str, str]:
    """The sites of just those hosts whose attempts are remembered. A host that has left is not asked for again."""
    in_use = {one.host for one in attempts.open.values()}
    left = dict.fromkeys((host for host in asked if host not in in_use) if found.is_complete else (), "")
    return {
        host: site
        for host, site in {**known, **left, **found.sites}.items()
        if host in attempts.hosts or host in in_use
    }


def _observe(context: PassContext, seen: Observations) -> dict[str, str]:
    if not may_have_pilots(context):
        return {}
    memory: Memory = context.memory.of(MEMORY)
    attempts, known = seen[SHADOW_LOG].attempts, memory.get("sites", {})
    asked = new_hosts(attempts, known)
    memory["sites"] = remembered(attempts, known, asked, listed(context, asked))
    return {host: site for host, site in memory["sites"].items() if site}


SITE_OF_HOST = Probe("the pilots' sites", _observe, needs=[SHADOW_LOG])
