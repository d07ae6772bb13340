"""The claims that have been idle for a while, and what their schedds say of them."""

from __future__ import annotations

import re
import time
import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, JobStatus, Universe, integer, number, string
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client, Kind
from htcondor_medic.condor.daemons import Daemon, local_daemon
from htcondor_medic.condor.deadline import gather
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.history_file import recent_jobs
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import can_list_claims
from htcondor_medic.observe.slots import SLOTS, claim_of, idle_period_of, is_idle_claim

SLACK = 2
"""Times from two hosts agree no better than this."""

_SCHEDD = ("Name", "CondorVersion", "DaemonStartTime", "MyCurrentTime", "TotalRunningJobs")
_JOB = (
    *("ClusterId", "ProcId", "JobStatus", "PublicClaimId", "GlobalJobId"),
    *("ShadowBday", "JobCurrentStartDate", "MedicFault"),
)
_WHERE_LISTED: tuple[tuple[Kind, str, str], ...] = (
    ("Schedd", "Name", "MyAddress"),
    ("Submitter", "ScheddName", "ScheddIpAddr"),
)
_MAX_UNFILTERED_CLAIMS = 300
"""Every execute point may ask, so the limit is lower than for the schedd's own hook."""


class IdleClaim(NamedTuple):
    """Times are this host's."""

    slot: str
    subject: str
    claimed_at: int
    idle_since: int
    parallel: bool
    schedd: str
    address: str
    reachability: Reachability = Reachability.ANSWERED
    schedd_started: float | None = None
    listed: bool | None = None
    """Whether the schedd lists the slot among its claims. None if it was not asked."""
    job: Ad | None = None
    """The job that the schedd has on this claim."""
    shadow_started: float | None = None
    starter_died: bool = False
    """The starter of that job's present run has ended on a signal or an error."""


class _Memory(TypedDict, total=False):
    addresses: dict[str, str]
    """Each idle claim's schedd."""
    confirmed: list[str]
    """The claims that their schedds listed, with no job, on the last pass."""
    skipped_schedds: list[str]


def _observe(context: PassContext, seen: Observations) -> list[IdleClaim]:
    memory: _Memory = context.memory.of("idle_claims")
    least = min(30, context.settings.shortest_grace / 4)
    idle = {
        idle_period_of(slot): slot
        for slot in seen[SLOTS]
        if is_idle_claim(slot) and abs(seen.now - number(slot, "EnteredCurrentActivity")) >= least
    }
    confirmed = () if context.by_hand else memory.get("confirmed", ())
    memory["confirmed"] = []
    memory["addresses"] = {key: address for key, address in memory.get("addresses", {}).items() if key in idle}
    if idle.keys() <= set(confirmed):  # all are skipped or none, so that a mass failure shows whole
        return []
    if not context.by_hand:
        time.sleep(delay(context.host or "", seen.period))
    claims = ask_schedds(context, list(idle.values()))
    memory["confirmed"] = [claim.subject for claim in claims if claim.listed and not claim.job]
    return claims


def delay(host: str, period: float) -> float:
    """Each host's own moment in the first third of a period, so that a pool's startds do not all ask at once."""
    return zlib.crc32(host.encode()) / 2**32 * min(period / 3, 20)


def ask_schedds(context: PassContext, idle: Sequence[Ad]) -> list[IdleClaim]:
    """Asks each idle claim's schedd about it. A schedd that does not answer the first question is asked no other."""
    memory: _Memory = context.memory.of("idle_claims")
    daemons = context.daemons
    by_schedd: dict[str, list[Ad]] = {}
    for slot in idle:
        by_schedd.setdefault(slot["RemoteScheddName"], []).append(slot)

    def unchecked(schedd: str, why: object) -> None:
        context.mark_unchecked(f"the idle claims of {schedd}", str(why), set(map(idle_period_of, by_schedd[schedd])))

    # With too many schedds for one pass, the next pass starts with those that were skipped.
    names = sorted(by_schedd, key=lambda name: (name not in memory.get("skipped_schedds", ()), name))
    memory["skipped_schedds"] = names[MAX_PEERS:]
    for name in names[MAX_PEERS:]:
        unchecked(name, "that schedd is asked on the next pass")
    addresses, why_not_found = _locate(context, {name: by_schedd[name] for name in names[:MAX_PEERS]}, memory)
    own_ads = daemons.ask({address: partial(_own_ad, address=address) for address in addresses.values()})
    claims, calls = [], {}
    for name in names[:MAX_PEERS]:
        if name not in addresses:
            unchecked(name, why_not_found)
            continue
        ad, asked = own_ads[addresses[name]], [_not_yet_asked(slot, addresses[name]) for slot in by_schedd[name]]
        if isinstance(ad, Reachability):
            claims += [claim._replace(reachability=ad) for claim in asked]
        elif isinstance(ad, MedicError) or ad["Name"].lower() != name.lower():
            unchecked(name, ad if isinstance(ad, MedicError) else "another schedd has its address")
        else:
            calls[name] = partial(_compare, daemons.client, ad, asked)
    for name, answer in gather(daemons.budget.up_to(daemons.timeout), calls).items():
        if isinstance(answer, MedicError):
            unchecked(name, answer)
            continue
        claims += answer
        long_ago = context.now.wall - context.settings.grace
        if unlisted := {claim.subject for claim in answer if _needs_the_list(claim) and claim.idle_since < long_ago}:
            why = "its HTCondor is older than 24.11.2, and would have to send all of its claims"
            context.mark_unchecked(f"the idle claims of {name}", why, unlisted)
    return _with_starters(context, claims)


def _needs_the_list(claim: IdleClaim) -> bool:
    return claim.listed is None and not claim.job and (claim.schedd_started or 0) <= claim.idle_since + SLACK


def _locate(context: PassContext, by_schedd: dict[str, list[Ad]], memory: _Memory) -> tuple[dict[str, str], str]:
    """Finds the schedds' addresses, and says why one is missing.

    A slot names its schedd and gives no address. A flocking schedd shows here only in its submitters' ads.
    """
    found, why = {}, "the collector has no ad for that schedd"
    local = local_daemon(context.config.of("schedd"), "schedd")
    if local and local.name in by_schedd:
        found[local.name] = local.address
    try:
        for kind, name, address in _WHERE_LISTED:
            if wanted := [schedd for schedd in by_schedd if schedd not in found]:
                attributes, constraint = (name, address, "LastHeardFrom"), f"member({name}, {quote(wanted)})"
                ads = context.daemons.collector(kind, attributes, constraint)
                ads.sort(key=lambda ad: number(ad, "LastHeardFrom"))
                found.update({ad[name]: ad[address] for ad in ads if ad.get(name) in wanted and address in ad})
    except MedicError as error:
        why = f"the collector could not give that schedd's address: {error}"
    known = memory.setdefault("addresses", {})
    for schedd, idle in by_schedd.items():
        # An address from before the claim might be that of an earlier schedd, so each claim remembers its own.
        remembered = {known.get(idle_period_of(slot), "") for slot in idle}
        if schedd not in found and len(remembered) == 1 and "" not in remembered:
            found[schedd] = remembered.pop()
        if schedd in found:
            known.update({idle_period_of(slot): found[schedd] for slot in idle})
    return found, why


def _not_yet_asked(slot: Ad, address: str) -> IdleClaim:
    return IdleClaim(
        slot=slot["Name"],
        subject=idle_period_of(slot),
        claimed_at=integer(slot, "EnteredCurrentState"),
        idle_since=integer(slot, "EnteredCurrentActivity"),
        parallel="DedicatedScheduler" in slot,
        schedd=slot["RemoteScheddName"],
        address=address,
    )


def _own_ad(client: Client, address: str) -> Ad:
    """Reads a schedd's own ad. With "Skew": how far the schedd's clock is ahead of ours."""
    ads = client.ads("Schedd", _SCHEDD, at=address)
    if not ads or not {"Name", "DaemonStartTime", "MyCurrentTime"} <= set(ads[0]):
        raise MedicError("it did not give its own ad")
    return {**ads[0], "MyAddress": address, "Skew": ads[0]["MyCurrentTime"] - time.time()}


def _compare(client: Client, schedd: Ad, claims: list[IdleClaim]) -> list[IdleClaim]:
    """Adds the schedd's view. An answer that ends early raises, so half a list is never taken for a whole one."""
    daemon = Daemon(schedd["MyAddress"], schedd["Name"], string(schedd, "CondorVersion"))
    parents = {claim.slot: re.sub(r"_\d+@", "@", claim.slot, count=1) for claim in claims}
    names, listed = quote(sorted({*parents, *parents.values()})), None
    if can_list_claims(daemon.version, integer(schedd, "TotalRunningJobs"), _MAX_UNFILTERED_CLAIMS):
        listed = {ad.get("Name") for ad in client.ads("Startd", ("Name",), f"member(Name, {names})", daemon.address)}
    parallel = f"JobUniverse == {Universe.PARALLEL}"
    jobs = client.jobs(daemon, _JOB, f"JobStatus != {JobStatus.IDLE} && !({parallel}) && member(RemoteHost, {names})")
    # A running parallel job keeps the claims of its nodes that have finished, and no list shows them.
    running_parallel = f"{parallel} && JobStatus == {JobStatus.RUNNING}"
    kept = any(claim.parallel for claim in claims) and bool(client.jobs(daemon, ("ProcId",), running_parallel, 1))
    by_claim = {claim_of(job): job for job in jobs}

    def answered(claim: IdleClaim) -> IdleClaim:
        job = by_claim.get(claim.subject.partition(" ")[0], {})
        started = max(number(job, "ShadowBday"), number(job, "JobCurrentStartDate"))
        in_list = None if listed is None else bool({claim.slot, parents[claim.slot]} & listed)
        return claim._replace(
            schedd_started=schedd["DaemonStartTime"] - schedd["Skew"],
            listed=(claim.parallel and kept) or in_list,
            job=job or None,
            shadow_started=started - schedd["Skew"] if "ShadowBday" in job else None,
        )

    return [answered(claim) for claim in claims]


def _with_starters(context: PassContext, claims: list[IdleClaim]) -> list[IdleClaim]:
    """Marks the claims whose starter died.

    The startd's history says how the last starter on each claim ended, and which run of which job it had.
    """
    last: dict[str, Ad] = {}
    if any(claim.job for claim in claims) and (path := context.config.path("STARTD_HISTORY")):
        attributes = ("PublicClaimId", "GlobalJobId", "JobCurrentStartDate", "StarterExitStatus")
        with context.checking("the startd's history"):
            last = {claim_of(ad): ad for ad in recent_jobs(path, attributes, 4 << 20).ads}

    def died(job: Ad) -> bool:
        ended = last.get(claim_of(job), {})
        same_run = all(ended.get(name) == job.get(name) for name in ("GlobalJobId", "JobCurrentStartDate"))
        return same_run and integer(ended, "StarterExitStatus") != 0

    return [claim._replace(starter_died=died(claim.job)) if claim.job else claim for claim in claims]


IDLE_CLAIMS = Probe("the idle claims", _observe, needs=[SLOTS])
