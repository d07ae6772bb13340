"""Whether the jobs that wait can be matched. In a pool where none waits, nothing is asked."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import Ad, integer, string
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_ads import DAEMON_ADS
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.own_daemons import OWN_DAEMONS
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.roster import ROSTER, SCHEDD, KnownDaemon

_CYCLE, _FAILED = "LastNegotiationCycleTime0", "LastNegotiationCycleSubmittersFailed0"
_DRAINING = '(State is "Drained" || Draining is true)'
_UNHEALTHY = '(MedicFault is "NodeUnhealthy" || !(Healthy ?: true) || SlotBrokenReason isnt undefined)'
_REFUSES_ALL = (
    '(State is "Unclaimed" && Start is false && (NumDynamicSlots ?: 0) == 0 && unresolved(Start) is ""'
    ' && !regexp("Idle|Load|Clock|time", unparse(Start), "i"))'
)
"""START is false whatever the job, and not because of the slot's own jobs, a desktop's owner or the time of day."""
_SLOT = "DynamicSlot isnt true"
IS_CLOSED = f"(({_DRAINING} || {_UNHEALTHY} || {_REFUSES_ALL}) is true && Offline isnt true)"


class Waiting(NamedTuple):
    schedd: KnownDaemon
    jobs: int
    flocks: bool = False


class Negotiator(NamedTuple):
    """The pool's, or the best of several."""

    host: str | None
    state: Reachability
    last_cycle: int = 0
    failed: frozenset[str] = frozenset()
    """The submitters with which its last cycle could not negotiate."""
    at_work: bool = False
    """It does not answer, and may well be in a long cycle."""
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


def _waiting(_: PassContext, seen: Observations) -> list[Waiting]:
    schedds = {one.name: one for entries in seen[ROSTER].by_host.values() for one in entries if one.kind == SCHEDD}
    return [
        Waiting(schedd, integer(ad, "TotalIdleJobs"), integer(ad, "TotalFlockedJobs") > 0)
        for ad in seen[DAEMON_ADS].schedds
        if (schedd := schedds.get(string(ad, "Name"))) and not schedd.due and integer(ad, "TotalIdleJobs") > 0
    ]


def _negotiator(context: PassContext, seen: Observations) -> Negotiator | None:
    """None where no job waits, or where it is too early to say that the pool has none."""
    memory: _Memory = context.memory.of("negotiation")
    ads, now, config = seen[DAEMON_ADS], int(context.now.wall), context.config.of("negotiator")
    own, known = seen[OWN_DAEMONS].children.get("NEGOTIATOR"), memory.setdefault("negotiators", {})
    for ad in ads.negotiators:
        known[string(ad, "MyAddress")] = [string(ad, "Machine").lower(), integer(ad, "LastHeardFrom")]
    if own and own.pid and own.address:
        known.setdefault(own.address, [context.host or "", now])
    known = memory["negotiators"] = dict(sorted(known.items(), key=lambda item: -int(item[1][1]))[:MAX_PEERS])
    if not seen[WAITING]:
        return None
    if own and "NEGOTIATOR" in seen[OWN_DAEMONS].stopped:
        return Negotiator(context.host, Reachability.SILENT, stopped=own.pid)
    answers = context.daemons.ask({at: partial(_last_cycle, at=at) for at in known})
    if working := [(ads[0], at) for at, ads in answers.items() if isinstance(ads, list) and ads]:
        ad, at = max(working, key=lambda one: integer(one[0], _CYCLE))
        memory["negotiators"] = {at: [known[at][0], now] for _, at in working}
        failed = frozenset(re.findall(r"[^\s,]+", string(ad, _FAILED)))
        return Negotiator(str(known[at][0]), Reachability.ANSWERED, integer(ad, _CYCLE), failed)
    if error := next((answer for answer in answers.values() if isinstance(answer, MedicError)), None):
        raise error
    if silent := [at for at, answer in answers.items() if answer is Reachability.SILENT]:
        if own and own.pid and known[silent[0]][0] == context.host:
            before, memory["progress"] = memory.get("progress"), _progress(own.pid, config.path("NEGOTIATOR_LOG"))
            patience = max(60, config.number("NEGOTIATOR_TIMEOUT", 30))
            return Negotiator(
                context.host, Reachability.SILENT, at_work=before != memory["progress"], patience=patience
            )
        longest = config.number("NEGOTIATOR_MAX_TIME_PER_CYCLE", 1200) + config.number(
            "NEGOTIATOR_UPDATE_INTERVAL", 300
        )
        host, worked_at = known[silent[0]]
        return Negotiator(str(host), Reachability.SILENT, at_work=now - int(worked_at) < longest)
    if own and not own.pid:
        return Negotiator(context.host, Reachability.GONE)
    if now - ads.listening_since < config.number("NEGOTIATOR_UPDATE_INTERVAL", 300):
        return None
    return Negotiator(next((str(host) for host, _ in known.values()), None), Reachability.GONE)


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


def _left_out(context: PassContext, seen: Observations) -> LeftOut:
    """The negotiator names submitters, and one user may have jobs at several schedds. So each suspect is asked too."""
    memory: _Memory = context.memory.of("negotiation")
    negotiator, daemons, before = seen[NEGOTIATOR], context.daemons, memory.pop("requests", {})
    if not negotiator or negotiator.state is not Reachability.ANSWERED:
        memory["requests"] = before
        return LeftOut()
    query = partial(daemons.client.ads, "Submitter", ("Name", "ScheddName", "IdleJobs"), at=seen[DAEMON_ADS].collector)
    submitters: dict[str, set[str]] = {}
    for ad in daemons.call(query):
        names = submitters.setdefault(string(ad, "ScheddName"), set())
        names.update([string(ad, "Name")] if integer(ad, "IdleJobs") else [])
    waiting = [one for one in seen[WAITING] if not one.flocks]
    suspects = [one for one in waiting if set() < submitters.get(one.schedd.name, set()) <= negotiator.failed]
    calls = {one.schedd.address: partial(_requests_sent, at=one.schedd.address) for one in suspects[:MAX_PEERS]}
    answers, failing, requests = daemons.ask(calls), [], memory.setdefault("requests", {})
    for one in suspects[:MAX_PEERS]:
        sent, (cycle, sent_then) = answers[one.schedd.address], before.get(one.schedd.name, (0, None))
        if isinstance(sent, int):
            requests[one.schedd.name] = [cycle if sent == sent_then else negotiator.last_cycle, sent]
        if sent is Reachability.UNREACHABLE or (sent == sent_then and cycle < negotiator.last_cycle):
            failing.append(one)
    return LeftOut([one for one in waiting if one.schedd.name not in submitters], failing)


def _requests_sent(client: Client, at: str) -> int | None:
    ads = client.ads("Schedd", ("ResourceRequestsSent",), at=at)
    return next((integer(ad, "ResourceRequestsSent") for ad in ads if "ResourceRequestsSent" in ad), None)


class Closed(NamedTuple):
    """A pool in which no slot takes jobs."""

    waiting: Sequence[Waiting]
    """The schedds that have no other pool to go to."""
    slots: Mapping[str, int]
    """How many are closed, by why."""


def _closed(context: PassContext, seen: Observations) -> Closed | None:
    ads, daemons = seen[DAEMON_ADS], context.daemons
    waiting = [one for one in seen[WAITING] if not one.flocks]
    if context.settings.on_demand or not waiting:
        return None
    slots = daemons.call(partial(_closed_slots, daemons.client, ads.collector))
    heard_from_all = context.now.wall - ads.listening_since > context.config.of("startd").number("UPDATE_INTERVAL", 300)
    if slots is None or not heard_from_all:
        return None
    waiting = [one for one in waiting[:MAX_PEERS] if not _may_flock(context, one.schedd)] + waiting[MAX_PEERS:]
    return Closed(waiting, slots) if waiting else None


def _closed_slots(client: Client, at: str) -> dict[str, int] | None:
    """None if one is open. The collector stops at the first that is."""
    if client.classads("Startd", ("Name",), f"{_SLOT} && !{IS_CLOSED}", at, limit=1):
        return None
    draining, unhealthy = f"{_DRAINING} is true", f"{_UNHEALTHY} is true"
    kinds = {
        "draining": draining,
        "unhealthy": f"!({draining}) && {unhealthy}",
        "with START false": f"!({draining} || {unhealthy})",
    }
    return {why: len(client.classads("Startd", ("Name",), f"{_SLOT} && {kind}", at)) for why, kind in kinds.items()}


def _may_flock(context: PassContext, schedd: KnownDaemon) -> bool:
    from htcondor_medic.condor.by_tools import ByTools

    ask = partial(ByTools(context.config).knob, schedd.address, "FLOCK_COLLECTOR_HOSTS")
    answer = attempt(context.daemons.budget.up_to(3), ask)
    return isinstance(answer, str) and bool(answer)


WAITING = Probe("the jobs that wait", _waiting, needs=[DAEMON_ADS, ROSTER])
NEGOTIATOR = Probe("the negotiator", _negotiator, needs=[DAEMON_ADS, OWN_DAEMONS, WAITING])
LEFT_OUT = Probe("the negotiator's dealings with the schedds", _left_out, needs=[DAEMON_ADS, WAITING, NEGOTIATOR])
CLOSED = Probe("the slots that take jobs", _closed, needs=[DAEMON_ADS, WAITING])
