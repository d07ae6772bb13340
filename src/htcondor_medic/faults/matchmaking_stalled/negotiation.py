"""Whether the jobs that wait can be matched. In a pool where none waits, nothing is asked."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, host_in, integer, string
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.facts.matchmaking import Matchmaking, longest_cycle
from htcondor_medic.facts.slots import Closure, may_be_closed, why_closed
from htcondor_medic.faults.node_unhealthy import CLOSING_FAULTS
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_ads import DAEMON_ADS
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.own_daemons import OWN_DAEMONS
from htcondor_medic.observe.pool_slots import read_slots_with_start
from htcondor_medic.observe.probe import Judgement, Observations, Probe
from htcondor_medic.observe.roster import ROSTER, SCHEDD, KnownDaemon

_CYCLE, _FAILED = "LastNegotiationCycleTime0", "LastNegotiationCycleSubmittersFailed0"
_SLOT = "DynamicSlot isnt true"
_FEW_SLOTS = 9
_MEMORY = "negotiation"
_CLOSED_AS = {Closure.DRAINING: "draining", Closure.UNHEALTHY: "unhealthy"}


class Waiting(NamedTuple):
    schedd: KnownDaemon
    jobs: int
    flocks: bool = False
    has_router: bool = False
    """A job router on its host may send its jobs elsewhere. They then stay idle here while their copies wait."""


class Negotiator(NamedTuple):
    """The pool's, or the best of several."""

    host: str | None
    matchmaking: Matchmaking
    stopped: int = 0
    """Its pid, if a signal has stopped it."""
    patience: float = 0
    """For how long it may wait for one schedd or collector."""


class _Memory(TypedDict, total=False):
    negotiators: dict[str, list[str | int]]
    """The host of each, and when it was last known to work, by address. Its ad may expire during a long cycle."""
    progress: list[int]
    requests: dict[str, list[int]]
    """For each schedd under suspicion: the last cycle, and how many requests it had then sent to negotiators."""


class _Asked(NamedTuple):
    answers: Mapping[str, list[Ad] | Reachability | MedicError] = {}
    """By address."""
    progress: list[int] | None = None
    """Of this host's negotiator, if it is silent."""
    timeout: float = 30
    longest_cycle: float = 1500
    update_interval: float = 300


def _waiting(seen: Observations, _: object) -> list[Waiting]:
    """The schedds with idle jobs, but not a compute element's, which has a router and never had a negotiator."""
    schedds = {one.name: one for entries in seen[ROSTER].by_host.values() for one in entries if one.kind == SCHEDD}
    own = seen[OWN_DAEMONS].children
    routers = {host_in(ad) for ad in seen[DAEMON_ADS].masters if "JOB_ROUTER_StartTime" in ad}
    routers.update([seen.host or ""] if "JOB_ROUTER" in own else [])
    waiting = [
        Waiting(schedd, integer(ad, "TotalIdleJobs"), integer(ad, "TotalFlockedJobs") > 0, schedd.host in routers)
        for ad in seen[DAEMON_ADS].schedds
        if (schedd := schedds.get(string(ad, "Name"))) and not schedd.due and integer(ad, "TotalIdleJobs") > 0
    ]
    matches_jobs = "NEGOTIATOR" in own or seen[KNOWN_NEGOTIATORS]
    return [one for one in waiting if matches_jobs or not one.has_router]


def _known(seen: Observations, memory: _Memory) -> dict[str, list[str | int]]:
    """The negotiators that were last known to work."""
    own, known = seen[OWN_DAEMONS].children.get("NEGOTIATOR"), memory.get("negotiators", {})
    for ad in seen[DAEMON_ADS].negotiators:
        known[string(ad, "MyAddress")] = [string(ad, "Machine").lower(), integer(ad, "LastHeardFrom")]
    if own and own.pid and own.address:
        known.setdefault(own.address, [seen.host or "", int(seen.now)])
    memory["negotiators"] = dict(sorted(known.items(), key=lambda item: -int(item[1][1]))[:MAX_PEERS])
    return memory["negotiators"]


def _ask_negotiators(context: PassContext, seen: Observations) -> _Asked:
    config, own = context.config.of("negotiator"), seen[OWN_DAEMONS].children.get("NEGOTIATOR")
    if not seen[WAITING] or "NEGOTIATOR" in seen[OWN_DAEMONS].stopped:
        return _Asked()
    answers = context.daemons.ask({at: partial(_last_cycle, at=at) for at in seen[KNOWN_NEGOTIATORS]})
    is_silent = Reachability.SILENT in answers.values()
    return _Asked(
        answers,
        _progress(own.pid, config.path("NEGOTIATOR_LOG")) if is_silent and own and own.pid else None,
        config.number("NEGOTIATOR_TIMEOUT", 30),
        longest_cycle(config),
        config.number("NEGOTIATOR_UPDATE_INTERVAL", 300),
    )


def _negotiator(seen: Observations, memory: _Memory) -> Negotiator | None:
    """What is known of the negotiator.

    None where no job waits, or where it is too early to say that the pool has none.
    """
    own, known, asked = seen[OWN_DAEMONS].children.get("NEGOTIATOR"), seen[KNOWN_NEGOTIATORS], seen[ASKED]
    if not seen[WAITING]:
        return None
    if own and "NEGOTIATOR" in seen[OWN_DAEMONS].stopped:
        return Negotiator(seen.host, Matchmaking(True, None, shows_work=False), stopped=own.pid)
    if working := [(ads[0], at) for at, ads in asked.answers.items() if isinstance(ads, list) and ads]:
        ad, at = max(working, key=lambda one: integer(one[0], _CYCLE))
        memory["negotiators"] = {at: [known[at][0], int(seen.now)] for _, at in working}
        failed = frozenset(re.findall(r"[^\s,]+", string(ad, _FAILED)))
        return Negotiator(
            str(known[at][0]), Matchmaking(True, integer(ad, _CYCLE), failed_submitters=failed, answers=True)
        )
    if error := next((answer for answer in asked.answers.values() if isinstance(answer, MedicError)), None):
        raise error
    if silent := [at for at, answer in asked.answers.items() if answer is Reachability.SILENT]:
        host, worked_at = known[silent[0]]
        if asked.progress is None or host != seen.host:
            return Negotiator(str(host), Matchmaking(True, int(worked_at), longest_cycle=asked.longest_cycle))
        shows_work, memory["progress"] = memory.get("progress") != asked.progress, asked.progress
        return Negotiator(seen.host, Matchmaking(True, None, shows_work=shows_work), patience=max(60, asked.timeout))
    if own and not own.pid:
        return Negotiator(seen.host, Matchmaking(False, None))
    if seen.now - seen[DAEMON_ADS].listening_since < asked.update_interval:
        return None
    return Negotiator(next((str(host) for host, _ in known.values()), None), Matchmaking(False, None))


def _last_cycle(client: Client, at: str) -> list[Ad]:
    """From the negotiator itself, since its ad in the collector is minutes old."""
    return client.ads("Negotiator", (_CYCLE, _FAILED), at=at)


def _progress(pid: int, log: Path | None) -> list[int]:
    """The CPU time that it has used, and the size of its log. Either changes during a cycle."""
    progress: list[int] = []
    with contextlib.suppress(OSError):
        progress += map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])
    with contextlib.suppress(OSError):
        progress.append(os.stat(log or os.devnull).st_size)
    return progress


class LeftOut(NamedTuple):
    """The schedds with jobs that the negotiator, though it works, does not serve."""

    without_submitters: Sequence[Waiting] = ()
    failing: Sequence[Waiting] = ()


class _Submitters(NamedTuple):
    unlisted: Sequence[Waiting]
    """The schedds with no submitter ad."""
    failed: Sequence[tuple[Waiting, int | Reachability | MedicError | None]]
    """Those for all of whose submitters the last cycle failed, each with the requests that it has sent."""


def _read_submitters(context: PassContext, seen: Observations) -> _Submitters | None:
    """Reads which schedds the negotiator may be leaving out.

    The negotiator names submitters, and one user may have jobs at several schedds. So each suspect is asked too.
    """
    negotiator, daemons = seen[NEGOTIATOR], context.daemons
    if not (negotiator and negotiator.matchmaking.answers):
        return None
    query = partial(daemons.client.ads, "Submitter", ("Name", "ScheddName", "IdleJobs"), at=seen[DAEMON_ADS].collector)
    submitters: dict[str, set[str]] = {}
    for ad in daemons.call(query):
        names = submitters.setdefault(string(ad, "ScheddName"), set())
        names.update([string(ad, "Name")] if integer(ad, "IdleJobs") else [])
    waiting, failed = [one for one in seen[WAITING] if not one.flocks], negotiator.matchmaking.failed_submitters
    suspects = [one for one in waiting if set() < submitters.get(one.schedd.name, set()) <= failed][:MAX_PEERS]
    answers = daemons.ask({one.schedd.address: partial(_requests_sent, at=one.schedd.address) for one in suspects})
    unlisted = [one for one in waiting if one.schedd.name not in submitters]
    return _Submitters(unlisted, [(one, answers[one.schedd.address]) for one in suspects])


def _left_out(seen: Observations, memory: _Memory) -> LeftOut:
    """Decides which schedds are left out.

    A schedd is failing if the negotiator cannot reach it, or if it has sent no request in a whole cycle.
    """
    negotiator, submitters = seen[NEGOTIATOR], seen[SUBMITTERS]
    if not (negotiator and submitters):
        return LeftOut()
    before, memory["requests"], failing = memory.get("requests", {}), {}, []
    last_cycle = int(negotiator.matchmaking.last_cycle or 0)
    for one, sent in submitters.failed:
        cycle, sent_then = before.get(one.schedd.name, (0, -1))
        if isinstance(sent, int):
            memory["requests"][one.schedd.name] = [cycle if sent == sent_then else last_cycle, sent]
        if sent is Reachability.UNREACHABLE or (sent == sent_then and cycle < last_cycle):
            failing.append(one)
    return LeftOut(submitters.unlisted, failing)


def _requests_sent(client: Client, at: str) -> int | None:
    ads = client.ads("Schedd", ("ResourceRequestsSent",), at=at)
    return next((integer(ad, "ResourceRequestsSent") for ad in ads if "ResourceRequestsSent" in ad), None)


class WithoutOpenSlots(NamedTuple):
    """A pool of which no slot is known to take jobs."""

    waiting: Sequence[Waiting]
    """The schedds that have no other pool to go to."""
    slots: Sequence[Ad]


def _read_closed(context: PassContext, seen: Observations) -> WithoutOpenSlots | None:
    ads, daemons = seen[DAEMON_ADS], context.daemons
    waiting = [one for one in seen[WAITING] if not (one.flocks or one.has_router)]
    heard_from_all = seen.now - ads.listening_since > context.config.of("startd").number("UPDATE_INTERVAL", 300)
    if context.settings.on_demand or not waiting or not heard_from_all:
        return None
    if (slots := daemons.call(partial(_slots_unless_open, daemons.client, ads.collector, seen.now))) is None:
        return None
    waiting = [one for one in waiting[:MAX_PEERS] if not _may_flock(context, one.schedd)] + waiting[MAX_PEERS:]
    return WithoutOpenSlots(waiting, slots) if waiting else None


def _slots_unless_open(client: Client, at: str, now: float) -> list[Ad] | None:
    """All the slots, or None if a first look finds one that is open. The collector stops at the first that is."""
    if client.classads("Startd", ("Name",), f"{_SLOT} && !{may_be_closed(CLOSING_FAULTS)}", at, limit=1):
        return None
    if closures(read_slots_with_start(client, (), _SLOT, at, _FEW_SLOTS), now) is None:
        return None
    return read_slots_with_start(client, (), _SLOT, at)


def closures(slots: Sequence[Ad], now: float) -> Counter[str] | None:
    """How many of the slots are closed, by why. None if one takes jobs, or will without an admin."""
    closed = [why_closed(slot, now, CLOSING_FAULTS) for slot in slots]
    if not all(one and one.needs_admin for one in closed):
        return None
    return Counter(_CLOSED_AS.get(one.closure, "with START false") for one in closed if one)


def _may_flock(context: PassContext, schedd: KnownDaemon) -> bool:
    from htcondor_medic.condor.by_tools import ByTools

    ask = partial(ByTools(context.config).knob, schedd.address, "FLOCK_COLLECTOR_HOSTS")
    answer = attempt(context.daemons.budget.up_to(3), ask)
    return isinstance(answer, str) and bool(answer)


_SCHEDDS = "whether the negotiator reaches each schedd"
KNOWN_NEGOTIATORS = Judgement("the negotiator", _known, [DAEMON_ADS, OWN_DAEMONS], _MEMORY)
WAITING = Judgement("the jobs that wait", _waiting, [DAEMON_ADS, ROSTER, OWN_DAEMONS, KNOWN_NEGOTIATORS])
ASKED = Probe("the negotiator", _ask_negotiators, [OWN_DAEMONS, WAITING, KNOWN_NEGOTIATORS])
NEGOTIATOR = Judgement(
    "the negotiator", _negotiator, [DAEMON_ADS, OWN_DAEMONS, WAITING, KNOWN_NEGOTIATORS, ASKED], _MEMORY
)
SUBMITTERS = Probe(_SCHEDDS, _read_submitters, [DAEMON_ADS, WAITING, NEGOTIATOR])
LEFT_OUT = Judgement(_SCHEDDS, _left_out, [NEGOTIATOR, SUBMITTERS], _MEMORY)
CLOSED = Probe("the slots that take jobs", _read_closed, [DAEMON_ADS, WAITING])
