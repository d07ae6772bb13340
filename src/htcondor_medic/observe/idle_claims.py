"""A startd's slots, and what the schedds say of the claims that have sat idle."""

from __future__ import annotations

import re
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from htcondor_medic.attributes import Ad, job_id, number
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client, Kind
from htcondor_medic.condor.daemons import Daemon, local_daemon
from htcondor_medic.condor.deadline import gather
from htcondor_medic.diagnose.faults.orphaned_claim import judge, subject
from htcondor_medic.diagnose.scene import IdleClaim, Reach
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import MAX_PEERS, Look
from htcondor_medic.store.state import Memory

FAULT = "OrphanedClaim"
_SLOT = (
    *("Name", "State", "Activity", "SlotType", "PublicClaimId", "RemoteScheddName", "DedicatedScheduler"),
    *("EnteredCurrentState", "EnteredCurrentActivity"),
    *("MedicStatus", "MedicFault", "MedicCause", "MedicSince", "MedicTags", "MedicLastActionTime"),
)
_JOB = ("ClusterId", "ProcId", "JobStatus", "PublicClaimId", "ShadowBday", "JobCurrentStartDate")
_WHERE_LISTED: tuple[tuple[Kind, str, str], ...] = (
    ("Schedd", "Name", "MyAddress"),
    ("Submitter", "ScheddName", "ScheddIpAddr"),
)


def slots(look: Look) -> list[Ad]:
    """Fresh from the startd itself."""
    address = look.daemon.address
    found = look.own(lambda client: client.ads("Startd", _SLOT, at=address))
    if not found:
        raise MedicError("it listed no slots")
    return found


def is_idle_claim(slot: Ad) -> bool:
    claimed_idle = slot.get("State") == "Claimed" and slot.get("Activity") == "Idle"
    return claimed_idle and slot.get("SlotType") != "Partitionable" and "RemoteScheddName" in slot


def subject_of(slot: Ad) -> str:
    return subject(str(slot.get("PublicClaimId")), int(number(slot, "EnteredCurrentActivity")))


def suspects(look: Look, all_slots: Sequence[Ad], memory: Memory, now: float) -> list[Ad]:
    """The claims worth a question. One that its schedd vouched for on the last pass sits this pass out."""
    least = min(30, look.settings.grace_for(FAULT) / 4)
    idle = [
        slot for slot in all_slots if is_idle_claim(slot) and abs(now - number(slot, "EnteredCurrentActivity")) >= least
    ]
    resting = set() if look.by_hand else set(memory.vouched)
    memory.vouched = []
    memory.addresses = {key: memory.addresses[key] for key in map(subject_of, idle) if key in memory.addresses}
    return [slot for slot in idle if subject_of(slot) not in resting]


def delay(host: str, period: float) -> float:
    """Each host's own moment in the first third of a period, so that a pool's startds do not all ask at once."""
    return zlib.crc32(host.encode()) / 2**32 * min(period / 3, 20)


def question(look: Look, idle: Sequence[Ad], memory: Memory) -> list[IdleClaim]:
    """Asks each claim's schedd. A schedd that does not answer the first question is asked no other."""
    by_schedd: dict[str, list[Ad]] = {}
    for slot in idle:
        by_schedd.setdefault(slot["RemoteScheddName"], []).append(slot)
    # With too many schedds for one pass, the next pass starts with those that had no turn.
    names = sorted(by_schedd, key=lambda name: (name not in memory.passed_over, name))
    names, memory.passed_over = names[:MAX_PEERS], names[MAX_PEERS:]
    if memory.passed_over:
        look.miss(f"the idle claims of {len(memory.passed_over)} schedds", "their turn comes next pass", FAULT)

    addresses = _locate(look, {name: by_schedd[name] for name in names}, memory)
    greetings = look.ask({address: partial(_greet, address=address) for address in addresses.values()})
    claims, calls = [], {}
    for name, address in addresses.items():
        greeting, asked = greetings[address], [_unanswered(slot, address) for slot in by_schedd[name]]
        if isinstance(greeting, Reach):
            claims += [replace(claim, reach=greeting) for claim in asked]
        elif isinstance(greeting, MedicError) or greeting["Name"].lower() != name.lower():
            why = greeting if isinstance(greeting, MedicError) else "another schedd has its address"
            look.miss(f"the idle claims of {name}", str(why), FAULT)
        else:
            calls[name] = partial(_compare, look.client, greeting, asked)
    for name, answer in gather(look.budget.up_to(look.patience), calls).items():
        if isinstance(answer, MedicError):
            look.miss(f"the idle claims of {name}", str(answer), FAULT)
        else:
            claims += answer
    memory.vouched = [subject(claim.claim, claim.idle_since) for claim in claims if not judge(claim)]
    return claims


def _locate(look: Look, by_schedd: dict[str, list[Ad]], memory: Memory) -> dict[str, str]:
    """A slot names its schedd and gives no address. A flocking schedd shows here only in its submitters' ads."""
    found, why = {}, "the collector has no ad for that schedd"
    local = local_daemon(look.config.of("schedd"), "schedd")
    if local and local.name in by_schedd:
        found[local.name] = local.address
    try:
        for kind, name, address in _WHERE_LISTED:
            if wanted := [schedd for schedd in by_schedd if schedd not in found]:
                ads = look.collector(kind, (name, address, "LastHeardFrom"), f"member({name}, {quote(wanted)})")
                ads.sort(key=lambda ad: number(ad, "LastHeardFrom"))
                found.update({ad[name]: ad[address] for ad in ads if ad.get(name) in wanted and address in ad})
    except MedicError as error:
        why = f"the collector could not give that schedd's address: {error}"
    for schedd, idle in by_schedd.items():
        # An address from before the claim might be that of an earlier schedd, so each claim remembers its own.
        remembered = {memory.addresses.get(subject_of(slot), "") for slot in idle}
        if schedd not in found and len(remembered) == 1 and "" not in remembered:
            found[schedd] = remembered.pop()
        if schedd in found:
            memory.addresses.update({subject_of(slot): found[schedd] for slot in idle})
        else:
            look.miss(f"the idle claims of {schedd}", why, FAULT)
    return found


def _unanswered(slot: Ad, address: str) -> IdleClaim:
    return IdleClaim(
        slot=slot["Name"],
        claim=str(slot.get("PublicClaimId")),
        claimed_at=int(number(slot, "EnteredCurrentState")),
        idle_since=int(number(slot, "EnteredCurrentActivity")),
        parallel="DedicatedScheduler" in slot,
        schedd=slot["RemoteScheddName"],
        address=address,
        reach=Reach.ANSWERED,
    )


def _greet(client: Client, address: str) -> Ad:
    """The schedd's own ad, and "Skew": how far its clock is ahead of ours."""
    ads = client.ads("Schedd", ("Name", "CondorVersion", "DaemonStartTime", "MyCurrentTime"), at=address)
    if not ads or not {"Name", "DaemonStartTime", "MyCurrentTime"} <= set(ads[0]):
        raise MedicError("it did not give its own ad")
    return {**ads[0], "MyAddress": address, "Skew": ads[0]["MyCurrentTime"] - time.time()}


def _compare(client: Client, schedd: Ad, claims: list[IdleClaim]) -> list[IdleClaim]:
    """Adds the schedd's view. An answer that breaks off raises, so half a list is never taken for a whole one."""
    parents = {claim.slot: re.sub(r"_\d+@", "@", claim.slot, count=1) for claim in claims}
    names = quote(sorted({*parents, *parents.values()}))
    listed = {ad.get("Name") for ad in client.ads("Startd", ("Name",), f"member(Name, {names})", schedd["MyAddress"])}
    daemon = Daemon(schedd["MyAddress"], schedd["Name"], schedd.get("CondorVersion", ""))
    jobs = client.jobs(daemon, _JOB, f"JobStatus > 1 && JobUniverse != 11 && member(RemoteHost, {names})")
    # A running parallel job keeps the claims of its nodes that have finished, and no list shows them.
    dedicated = any(claim.parallel for claim in claims)
    kept = dedicated and bool(client.jobs(daemon, ("ProcId",), "JobUniverse == 11 && JobStatus == 2", 1))
    by_claim = {subject(str(job.get("PublicClaimId")), 0): job for job in jobs}

    def answered(claim: IdleClaim) -> IdleClaim:
        job = by_claim.get(subject(claim.claim, 0), {})
        started = max(number(job, "ShadowBday"), number(job, "JobCurrentStartDate"))
        return replace(
            claim,
            schedd_started=schedd["DaemonStartTime"] - schedd["Skew"],
            listed=claim.slot in listed or parents[claim.slot] in listed or (claim.parallel and kept),
            job=job_id(job) if job else None,
            job_status=job.get("JobStatus"),
            shadow_started=started - schedd["Skew"] if "ShadowBday" in job else None,
        )

    return [answered(claim) for claim in claims]
