"""The daemons that the watcher has seen, and what has become of each.

A daemon that shuts down takes its ad back. So an ad that goes before its lifetime ends shows a clean shutdown, unless
the collector has restarted.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from htcondor_medic.attributes import NO_PILOT, Ad, integer, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.observe.context import PassContext, ProbeMemory
from htcondor_medic.observe.daemon_ads import DAEMON_ADS, TRAITS, DaemonAds
from htcondor_medic.observe.probe import Judgement, Observations, Probe
from htcondor_medic.overrides import Kind, Override, in_force
from htcondor_medic.text import duration, safe, safe_name

MISSED_FOR = 7 * 86400
"""After this long, a daemon that has not come back is forgotten."""
MASTER, STARTD, SCHEDD = "master", "startd", "schedd"
INTERVAL_KNOBS = {MASTER: "MASTER_UPDATE_INTERVAL", STARTD: "UPDATE_INTERVAL", SCHEDD: "SCHEDD_INTERVAL"}


@dataclass
class KnownDaemon:
    """One daemon. The fields are stored under these names, but for `shut_down_at`."""

    kind: str
    name: str
    host: str
    address: str = ""
    heard: int = 0
    """When the collector last had an update."""
    listed: bool = True
    """The collector has its ad."""
    shut_down_at: int = 0
    """When it was seen to have taken its ad back."""
    left_unseen: bool = False
    """Its ad went while nobody could tell a clean shutdown from silence."""
    due: int = 0
    """Once it has missed an update: when the first that it missed was due."""
    interval: int = 0
    """Between its updates, if it has said so itself."""
    asleep: bool = False
    cores: int = 0
    gpus: int = 0
    traits: dict[str, str] = field(default_factory=dict)
    not_running: list[str] = field(default_factory=list)
    """Of a master: the kinds of daemon that its ad says so of."""
    running: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name}"


class Timers(NamedTuple):
    intervals: Mapping[str, float]
    """By kind, as this host's configuration has them."""
    ad_lifetime: float

    def interval(self, entry: KnownDaemon) -> float:
        return entry.interval or self.intervals[entry.kind]


class Roster(NamedTuple):
    by_host: Mapping[str, Sequence[KnownDaemon]]
    """Without the hosts that have shut down or sleep."""
    timers: Timers
    dropped: Mapping[str, str] = {}
    """Why each late host has just been dropped."""


def update(
    entries: Mapping[str, KnownDaemon], ads: DaemonAds, timers: Timers, forgotten: Sequence[Override], now: float
) -> dict[str, KnownDaemon]:
    """The entries after these ads."""
    listed = {entry.key: entry for entry in _listed(ads, entries)}
    for key, before in entries.items():
        if key not in listed:
            listed[key] = _without_ad(before, ads, timers, now)
        elif listed[key].heard == before.heard:
            listed[key].due, listed[key].interval = before.due, before.interval
        elif listed[key].address == before.address:
            listed[key].interval = before.interval
    masters = {entry.host: entry for entry in listed.values() if entry.kind == MASTER}
    for entry in listed.values():
        # A master has no ad to take back for minutes after the collector restarts, so its daemons' ads count for it.
        if entry.shut_down_at and (master := masters.get(entry.host)) and master.left_unseen and not master.due:
            master.shut_down_at = entry.shut_down_at
    with_ads = {entry.host for entry in listed.values() if entry.listed}
    kept = {}
    for key, entry in listed.items():
        interval = timers.interval(entry)
        due = max(entry.heard, ads.listening_since) + interval
        if not (entry.due or entry.shut_down_at) and now > due + max(2, interval / 10):
            entry.due = int(due)
        is_forgotten = any(one.at >= entry.heard and one.names(entry.host) for one in forgotten)
        if not (is_forgotten or now - entry.heard > MISSED_FOR or _is_retired(entry, masters, with_ads)):
            kept[key] = entry
    return kept


def _listed(ads: DaemonAds, known: Mapping[str, KnownDaemon]) -> Iterator[KnownDaemon]:
    """The daemons that the collector lists now.

    A schedd that flocks here has no master here, and never takes its ad back.
    """
    startds = [_startd(ad) for ad in ads.slots]
    with_master = {_host(ad) for ad in ads.masters} | {one.host for one in known.values() if one.kind == MASTER}
    schedds = [_entry(SCHEDD, string(ad, "Name"), ad) for ad in ads.schedds if _host(ad) in with_master]
    hosts = {entry.host for entry in (*startds, *schedds, *known.values()) if entry.kind != MASTER}
    incomplete = {_host(ad) for ad in ads.incomplete if "@" not in string(ad, "Name")}
    yield from (*startds, *schedds)
    for ad in sorted(ads.masters, key=lambda ad: integer(ad, "LastHeardFrom")):
        if _host(ad) in hosts or _host(ad) in incomplete or "COLLECTOR_StartTime" in ad:
            master = _entry(MASTER, _host(ad), ad)
            for kind in (STARTD, SCHEDD):
                if (started := ad.get(f"{kind.upper()}_StartTime")) is not None:
                    (master.running if started else master.not_running).append(kind)
            yield master


def _entry(kind: str, name: str, ad: Ad) -> KnownDaemon:
    return KnownDaemon(kind, safe_name(name), _host(ad), string(ad, "MyAddress")[:1000], integer(ad, "LastHeardFrom"))


def _startd(ad: Ad) -> KnownDaemon:
    entry = _entry(STARTD, string(ad, "Name").partition("@")[2].lower() or _host(ad), ad)
    entry.cores, entry.gpus = integer(ad, "TotalCpus"), integer(ad, "TotalGPUs")
    entry.asleep = ad.get("Offline") is True
    entry.traits = {name: safe(str(ad[name]), 60) for name in TRAITS if name in ad}
    return entry


def _host(ad: Ad) -> str:
    return safe_name(string(ad, "Machine").lower() or host_of(string(ad, "Name")))


def _without_ad(entry: KnownDaemon, ads: DaemonAds, timers: Timers, now: float) -> KnownDaemon:
    if entry.listed:
        entry.listed = False
        if not ads.restarted and now < entry.heard + timers.ad_lifetime:
            entry.shut_down_at, entry.due = int(now), 0
        elif not entry.due:
            entry.left_unseen = entry.heard < ads.listening_since
    return entry


def _is_retired(entry: KnownDaemon, masters: Mapping[str, KnownDaemon], with_ads: set[str]) -> bool:
    master = masters.get(entry.host)
    if entry.listed:
        return False
    if entry.asleep or (master and master.shut_down_at):
        return entry.host not in with_ads
    if not (entry.shut_down_at and master):
        return bool(entry.shut_down_at)
    if entry.kind in master.running:  # it is back, and no longer expected or under another name
        return master.heard > entry.shut_down_at
    return entry.kind not in master.not_running  # it has left DAEMON_LIST


def _read_timers(context: PassContext, _: Observations) -> Timers:
    intervals = {kind: context.config.of(kind).number(knob, 300) for kind, knob in INTERVAL_KNOBS.items()}
    return Timers(intervals, context.config.of("collector").number("CLASSAD_LIFETIME", 900))


def _judge(seen: Observations, memory: dict[str, Any]) -> Roster:
    ads, timers = seen[DAEMON_ADS], seen[TIMERS]
    known = list(map(_from_stored, memory.get("daemons", ()))) if memory.get("of") == ads.expected else []
    known = [with_own_interval(one, seen[OWN_INTERVALS].get(one.host, {}), timers) for one in known]
    if seen.settings.on_demand and ads.expected == f"({NO_PILOT})":
        ads = ads._replace(slots=(), incomplete=())
        known = [entry for entry in known if entry.kind != STARTD]
    forgotten = in_force(seen[OVERRIDES], Kind.FORGET, seen.now)
    entries = update({entry.key: entry for entry in known}, ads, timers, forgotten, seen.now)
    memory["of"], memory["daemons"] = ads.expected, list(map(_to_stored, entries.values()))
    is_old = f"it has been away for {duration(MISSED_FOR)}"
    dropped = {
        one.host: is_old if seen.now - one.heard > MISSED_FOR else "the host was forgotten"
        for one in known
        if one.due and one.key not in entries
    }
    return roster_of(list(entries.values()), timers)._replace(dropped=dropped)


def with_own_interval(entry: KnownDaemon, intervals: Mapping[str, int], timers: Timers) -> KnownDaemon:
    """Gives a daemon the interval that it has told us of.

    A daemon that says that it updates less often than the central manager's configuration has it is not late yet.
    """
    own = intervals.get(entry.kind, 0)
    return replace(entry, interval=own, due=0) if own > timers.interval(entry) else entry


def _to_stored(entry: KnownDaemon) -> dict[str, Any]:
    return {"goodbye" if name == "shut_down_at" else name: value for name, value in vars(entry).items()}


def _from_stored(stored: Mapping[str, Any]) -> KnownDaemon:
    return KnownDaemon(**{"shut_down_at" if name == "goodbye" else name: value for name, value in stored.items()})


def roster_of(entries: Sequence[KnownDaemon], timers: Timers) -> Roster:
    away = {entry.host for entry in entries if entry.asleep or (entry.kind == MASTER and entry.shut_down_at)}
    by_host: dict[str, list[KnownDaemon]] = {}
    for entry in entries:
        if entry.host not in away:
            by_host.setdefault(entry.host, []).append(entry)
    return Roster(by_host, timers)


def hosts_in(memory: ProbeMemory) -> set[str]:
    return {stored["host"] for stored in memory.of("roster").get("daemons", ())}


REPLIES = "late hosts"
"""The memory that has each late host's last reply."""
OVERRIDES: Probe[Sequence[Override]] = Probe("the silences and the pause", lambda *_: ())
TIMERS = Probe("the pool's timers", _read_timers)
OWN_INTERVALS: Probe[Mapping[str, Mapping[str, int]]] = Judgement(
    "the pool's timers", lambda _, replies: {host: one["intervals"] for host, one in replies.items()}, [], REPLIES
)
ROSTER = Judgement("the pool's hosts", _judge, [DAEMON_ADS, TIMERS, OWN_INTERVALS, OVERRIDES], "roster")
