"""Asks the hosts that the collector's ads leave in doubt. A pool in good health has none."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.condor import master as masters
from htcondor_medic.condor.config import Config, evaluate
from htcondor_medic.condor.deadline import attempt, gather
from htcondor_medic.condor.ports import PROBE_SECONDS, Reachability
from htcondor_medic.errors import MedicError, TimedOut
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import probe_ports
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.roster import (
    INTERVAL_KNOBS,
    MASTER,
    REPLIES,
    ROSTER,
    SCHEDD,
    STARTD,
    KnownDaemon,
    with_own_interval,
)

MAX_ASKED = 12
"""Hosts in one pass. Those that were asked longest ago come first, and the others keep their last answer."""
_DAEMON_TIMEOUT = 5
_HOST_TIMEOUT = 3 * _DAEMON_TIMEOUT + 3
"""For its master, its startd and its schedd, and for the tools to start."""


class Seen(str, enum.Enum):
    """What asking showed of one daemon."""

    ANSWERS = "Answers"
    SILENT = "Silent"
    NOT_RUNNING = "NotRunning"
    UNREACHABLE = "Unreachable"
    OFF = "Off"
    STANDBY = "Standby"
    UNKNOWN = "Unknown"


class HostReply(TypedDict):
    at: float
    daemons: dict[str, str]
    """A `Seen` for each kind."""
    intervals: dict[str, int]


class LateHost(NamedTuple):
    name: str
    entries: Sequence[KnownDaemon]
    seen: Mapping[str, Seen]
    """By kind. Empty until it has been asked."""

    @property
    def master(self) -> KnownDaemon | None:
        return next((entry for entry in self.entries if entry.kind == MASTER), None)

    @property
    def heard(self) -> int:
        return max(entry.heard for entry in self.entries)

    @property
    def off_since(self) -> int | None:
        """When its startd was turned off on purpose: 0 if that was before the watcher began, None if it is not off."""
        shut_down_at = max((entry.shut_down_at for entry in self.entries if entry.kind == STARTD), default=0)
        # A startd also shuts down when its master dies, so a master that cannot be asked must have reported since.
        outlived = not self.master or self.master.heard > shut_down_at or STARTD in self.master.not_running
        seems_off = shut_down_at and outlived and self.seen.get(MASTER) is not Seen.ANSWERS
        state = self.seen.get(STARTD, Seen.OFF if seems_off else None)
        return shut_down_at if state is Seen.OFF and not self.is_silent else None

    @property
    def has_lost_master(self) -> bool:
        """Whether its daemons have shut down, and their master has gone without taking its own ad back."""
        others = [entry.shut_down_at for entry in self.entries if entry.kind != MASTER]
        return bool(self.master and others and all(others)) and self.seen.get(MASTER) is Seen.NOT_RUNNING

    @property
    def is_silent(self) -> bool:
        """Whether it has lost its master, or a daemon has missed an update and none has sent one since."""
        return self.has_lost_master or any(entry.due >= self.heard for entry in self.entries)


_BY_PORT = {Reachability.GONE: Seen.NOT_RUNNING, Reachability.UNREACHABLE: Seen.UNREACHABLE}


def _observe(context: PassContext, seen: Observations) -> list[LateHost]:
    answers: dict[str, HostReply] = context.memory.of(REPLIES)
    doubtful = {host: entries for host, entries in seen[ROSTER].by_host.items() if _in_doubt(entries)}
    for host in list(answers):
        if host not in doubtful or answers[host]["at"] + 1 < max(entry.shut_down_at for entry in doubtful[host]):
            del answers[host]
    waited = {host: _waited(answers.get(host), entries, context) for host, entries in doubtful.items()}
    first = sorted(
        (host for host in doubtful if waited[host]),
        key=lambda host: (-waited[host], max(one.heard for one in doubtful[host])),
    )
    answers.update(_ask(context, {host: doubtful[host] for host in first[:MAX_ASKED]}))
    for host, answer in answers.items():
        doubtful[host] = [with_own_interval(one, answer["intervals"], seen[ROSTER].timers) for one in doubtful[host]]
    told = {host: {kind: Seen(word) for kind, word in answer["daemons"].items()} for host, answer in answers.items()}
    return [LateHost(host, entries, told.get(host, {})) for host, entries in doubtful.items()]


def _in_doubt(entries: Sequence[KnownDaemon]) -> bool:
    return any(entry.due or entry.shut_down_at or entry.not_running for entry in entries)


def _waited(answer: HostReply | None, entries: Sequence[KnownDaemon], context: PassContext) -> float:
    """For how long a host has been waiting to be asked. One whose startd is simply off is asked less often."""
    now = context.now.wall
    if not answer or any(entry.due > answer["at"] for entry in entries):
        return now
    told = {kind: Seen(word) for kind, word in answer["daemons"].items()}
    is_still_off = told.get(STARTD) is Seen.OFF and not any(one.kind == STARTD and one.listed for one in entries)
    as_planned = (is_still_off or STARTD not in told) and told.get(SCHEDD, Seen.STANDBY) is Seen.STANDBY
    is_settled = as_planned and told.get(MASTER) is not Seen.NOT_RUNNING and not any(entry.due for entry in entries)
    return max(0.0, now - answer["at"] - is_settled * 10 * context.settings.period)


def _ask(context: PassContext, hosts: Mapping[str, Sequence[KnownDaemon]]) -> dict[str, HostReply]:
    """Asks each host about its daemons. A host whose master is not known is asked by its port alone."""
    now, daemons = context.now.wall, context.daemons
    if not hosts:
        return {}
    if daemons.budget.left < PROBE_SECONDS + _HOST_TIMEOUT:
        context.mark_unchecked("the hosts that are late", "the pass had no time left")
        return {}
    main = {host: min(entries, key=lambda entry: entry.kind != MASTER) for host, entries in hosts.items()}
    missing = (host for host, entries in hosts.items() if any(one.due or one.shut_down_at for one in entries))
    ports = probe_ports([main[host].address for host in missing])
    verdicts = {host: _BY_PORT.get(ports.get(entry.address, Reachability.SILENT)) for host, entry in main.items()}
    calls = {
        host: partial(_ask_host, context.config, main[host].address, hosts[host], now)
        for host, verdict in verdicts.items()
        if not verdict and main[host].kind == MASTER
    }
    told, answers = gather(_HOST_TIMEOUT, calls), {}
    for host, verdict in verdicts.items():
        answer = told.get(host)
        if answer is None or isinstance(answer, MedicError):
            silent = isinstance(answer, TimedOut) and main[host].address in ports
            verdict = verdict or (Seen.SILENT if silent else Seen.UNKNOWN)
            answer = HostReply(at=now, daemons={MASTER: verdict.value}, intervals={})
        answers[host] = answer
    return answers


def _ask_host(config: Config, address: str, entries: Sequence[KnownDaemon], now: float) -> HostReply:
    from htcondor_medic.condor.by_tools import ByTools

    tools, children = ByTools(config), masters.children(config, address)
    seen, intervals = {MASTER: Seen.ANSWERS}, {}
    for kind in (STARTD, SCHEDD):
        if (child := children.get(kind.upper())) and not child.pid:
            seen[kind] = Seen.OFF if child.is_off else Seen.NOT_RUNNING
            with contextlib.suppress(MedicError):
                if kind == SCHEDD and "SCHEDD" in (tools.knob(address, "MASTER_HA_LIST") or "").upper():
                    seen[kind] = Seen.STANDBY
    for entry in (entry for entry in entries if entry.due and entry.kind not in seen.keys() - {MASTER}):
        answer = attempt(_DAEMON_TIMEOUT, partial(tools.knob, entry.address, INTERVAL_KNOBS[entry.kind]))
        if isinstance(answer, MedicError):
            seen.setdefault(entry.kind, Seen.SILENT if isinstance(answer, TimedOut) else Seen.UNKNOWN)
        else:
            seen.setdefault(entry.kind, Seen.ANSWERS)
            intervals[entry.kind] = int(evaluate(answer or "") or 0)
    return HostReply(at=now, daemons={k: v.value for k, v in seen.items()}, intervals=intervals)


LATE_HOSTS = Probe("the pool's hosts", _observe, needs=[ROSTER])
