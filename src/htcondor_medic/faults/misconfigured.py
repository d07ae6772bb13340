"""Misconfigured. No reason names its host, so the same mistake has the same words everywhere and is one finding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from htcondor_medic.attributes import Ad, host_in, integer, string
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.config import Config
from htcondor_medic.detect.fault import Cause, Explains, Fault
from htcondor_medic.errors import BadConfig
from htcondor_medic.model import Blame, Finding, Machine, Reach, Report, Role, Status, Symptom, Unchecked
from htcondor_medic.observe.daemon_ads import DAEMON_ADS
from htcondor_medic.observe.own_settings import CONFIG, TOKENS, Token, unparsed_policy
from htcondor_medic.observe.peers import LACKING_NAMES, OTHER_UID_DOMAINS
from htcondor_medic.observe.probe import Judgement, Observations
from htcondor_medic.observe.roster import MASTER, STARTD, TIMERS
from htcondor_medic.observe.startd_setup import CRON_TIME, STARTD_SETUP
from htcondor_medic.text import date_and_time, duration

_LEAST_SKEW, _SAME_SKEW = 120, 30
_TOKEN_NOTICE = 7 * 86400
_MOST_HOSTS = 500
"""So many fit in a schedd's ad."""
_NEW_TOKEN = (
    "Issue a new token with condor_token_create on the central manager, and replace that file: the daemons send the"
    " first token that they find, even if it has expired. If the host needs no token, remove the file."
)


def _explains(mistake: Finding, other: Finding) -> bool:
    effects = {
        "TokenExpired": ("AuthFailure", "RefusedByPeer"),
        "DuplicateName": ("NodeUnhealthy", "Shrunk"),
    }
    return effects.get(mistake.cause) == (other.fault, other.cause) and set(other.hosts) <= set(mistake.hosts)


FAULT = Fault(
    name="Misconfigured",
    means="A host's settings or identity will stop it, or keep jobs off it.",
    quiet_for="a `START` that is false on purpose, or wants an attribute of the job; a cron attribute that has not yet"
    " been published; `nobody` or slot users where files are transferred; a host that moved to a new address",
    details="The same mistake on many hosts is one finding. `ConfigError` has no grace. A name without `MY.` could be"
    " the job's, so it counts only if the machine has a name one slip away, or the watcher sees it on other machines."
    " The watcher finds wrong clocks (from 2 minutes), names and addresses. Only `check`, as root, can read tokens; it"
    " warns in the last week, or the last tenth of a token's life if that is less.",
    blames=Blame.MISTAKE,
    reaches=Reach.NONE_YET,
    explains=Explains(_explains),
    causes={
        "ConfigError": Cause(
            "The configuration does not parse, at line {line} of {path}. The next reconfig or restart stops HTCondor.",
            "Fix that line, and do not run condor_reconfig until condor_medic check --config passes.",
        ),
        "BadExpression": Cause(
            "{knob} is not a valid ClassAd expression. Once the startd reads it, it exits or cannot apply its policy.",
            "Fix it in the file that condor_config_val -v {knob} names.",
        ),
        "StartError": Cause(
            "START is an error for every job, so no job starts. The clause is {clause}.",
            "Look in it for a number that is compared with a string, or a misspelt function. Fix it in the file that"
            " condor_config_val -v START names, and run condor_reconfig.",
            reaches=Reach.CLOSED_HOST,
        ),
        "StartUndefined": Cause(
            "START requires {clause}, and the machine does not define {names}, so no job starts.",
            "Fix the name in the file that condor_config_val -v START names, or the script or the STARTD_ATTRS that"
            " should publish it. Then run condor_reconfig.",
            reaches=Reach.CLOSED_HOST,
        ),
        "UidDomain": Cause(
            "The machine shares the access point's file system, but its UID_DOMAIN is {theirs}, not {ours}. So jobs run"
            " there as nobody or a slot user, and cannot use their owners' files.",
            "Give both the same UID_DOMAIN. If they are meant to differ, give the machine a FILESYSTEM_DOMAIN of its"
            " own, so that files are transferred.",
            reaches=Reach.DENIED_ON_HOST,
        ),
        "WrongClock": Cause(
            "The clock is {skew} {way} {whose}. That can break authentication, leases and the jobs' times.",
            "Check the time service there, such as chronyd.",
        ),
        "DuplicateName": Cause(
            "The hosts at {addresses} both use the name {name}, so their ads replace each other.",
            "Give each its own host name, or set NETWORK_HOSTNAME, and restart HTCondor there.",
        ),
        "UnusableAddress": Cause(
            "HTCondor advertises a {kind} address, which other hosts cannot connect to.",
            "Set NETWORK_INTERFACE to the host's own address, and check TCP_FORWARDING_HOST and the host's line in"
            " /etc/hosts. Then restart HTCondor there.",
        ),
        "TokenExpired": Cause("The token in {path} expired at {time}, so other daemons refuse it.", _NEW_TOKEN),
        "TokenExpiring": Cause("The token in {path} expires at {time}.", _NEW_TOKEN),
    },
)


def without_config(error: BadConfig, host: str | None) -> Report:
    """All that can be said of a host whose configuration does not parse."""
    return Report((_config_error(error, host),), (Unchecked("the other faults", "the configuration does not parse"),))


def in_settings(config: Config, host: str | None) -> Iterator[Finding]:
    """The mistakes that show with no daemon running."""
    if config.error:
        yield _config_error(config.error, host)
    for knob in unparsed_policy(config)[:1]:
        yield FAULT.finding("BadExpression", host, {"knob": knob}, severity=Status.CRITICAL)


def _config_error(error: BadConfig, host: str | None) -> Finding:
    facts, also = {"line": error.line, "path": error.path}, [error.detail and f"HTCondor says: {error.detail}"]
    return FAULT.finding("ConfigError", host, facts, also=also, severity=Status.CRITICAL, since=error.since)


@FAULT.rule(Role.STARTD, Role.MASTER, needs=[CONFIG])
def _bad_expression(seen: Observations) -> Iterator[Symptom]:
    return (Symptom(finding, certain=True) for finding in in_settings(seen[CONFIG], seen.host))


@FAULT.rule(Role.WATCHER, needs=[CONFIG], tracked=False)
def _on_the_central_manager(seen: Observations) -> Iterator[Symptom]:
    """The watcher goes on with the last configuration that it could read."""
    if error := seen[CONFIG].error:
        yield Symptom(_config_error(error, seen.host))


@FAULT.rule(Role.STARTD, needs=[STARTD_SETUP, CRON_TIME, CONFIG])
def _bad_start(seen: Observations) -> Iterator[Symptom]:
    bad = seen[STARTD_SETUP].get("bad_start")
    if not bad or "START" in unparsed_policy(seen[CONFIG]):
        return
    cause, wait = ("StartUndefined", seen[CRON_TIME]) if bad["missing"] else ("StartError", 0)
    facts = {"clause": bad["clause"], "names": " or ".join(bad["missing"])}
    also = [f"The machine has {' and '.join(bad['meant'])}."] if bad["meant"] else []
    finding = FAULT.finding(cause, seen.host, facts, also=also, daemon="startd", slots=tuple(bad["slots"]))
    yield Symptom(finding, htcondor_timeout=wait, certain=not wait)


@FAULT.rule(Role.WATCHER, needs=[LACKING_NAMES, DAEMON_ADS])
def _lacks_what_its_peers_have(seen: Observations) -> Iterator[Symptom]:
    lacking = seen[LACKING_NAMES]
    facts = {host: {"clause": clause, "names": " or ".join(names)} for host, (clause, *names) in lacking.items()}
    slots = (slot for slot in seen[DAEMON_ADS].slots if host_in(slot) in lacking) if lacking else ()
    return _alike("StartUndefined", facts, "Other machines of the pool define it.", slots)


@FAULT.rule(Role.SCHEDD, needs=[OTHER_UID_DOMAINS, CONFIG])
def _runs_jobs_as_nobody(seen: Observations) -> Iterator[Symptom]:
    for domain, hosts in seen[OTHER_UID_DOMAINS].items():
        facts = {"theirs": domain or "its own name", "ours": seen[CONFIG].get("UID_DOMAIN")}
        for symptom in _alike("UidDomain", dict.fromkeys(sorted(hosts)[:_MOST_HOSTS], facts)):
            yield symptom._replace(certain=True)


@FAULT.rule(Role.MASTER, needs=[TOKENS])
def _token_expires(seen: Observations) -> Iterator[Symptom]:
    """Of several pools' tokens it is not known which this host needs, so one that lasts is enough."""

    def is_ending(token: Token) -> bool:
        return 0 < token.expires_at < seen.now + min(_TOKEN_NOTICE, (token.expires_at - token.issued_at) / 10)

    if seen[TOKENS] and all(map(is_ending, seen[TOKENS])):
        token = max(seen[TOKENS], key=lambda token: token.expires_at)
        cause = "TokenExpired" if token.expires_at < seen.now else "TokenExpiring"
        facts = {"path": token.path, "time": date_and_time(token.expires_at)}
        yield Symptom(FAULT.finding(cause, seen.host, facts), certain=True)


def _judge_clocks(seen: Observations, memory: dict[str, list[Any]]) -> dict[str, int]:
    """By how many seconds each wrong clock is ahead of the collector's.

    An ad that was sent or read late looks like a slow clock, so a second update must show the same difference.
    """
    ads, before, skews = seen[DAEMON_ADS], dict(memory), {}
    memory.clear()
    for kind, ad in ((kind, ad) for kind, all_ads in enumerate((ads.slots, ads.schedds)) for ad in all_ads):
        heard = integer(ad, "LastHeardFrom")
        skew = (integer(ad, "MyCurrentTime") or heard) - heard
        if abs(skew) >= _LEAST_SKEW and ad.get("Offline") is not True:
            key = f"{kind} {string(ad, 'Name')}"
            first_skew, first_heard = before.get(key, (skew, heard))
            is_same = abs(skew - first_skew) <= min(_SAME_SKEW, (heard - first_heard) / 2)
            memory[key] = [first_skew, first_heard] if is_same else [skew, heard]
            if is_same and heard > first_heard:
                skews[host_in(ad)] = first_skew
    return skews


_SKEWS = Judgement("the hosts' clocks", _judge_clocks, [DAEMON_ADS], "clocks")


@FAULT.rule(Role.WATCHER, needs=[_SKEWS, DAEMON_ADS])
def _wrong_clock(seen: Observations) -> Iterator[Symptom]:
    """Where at least three hosts agree with each other, and nearly all do, the central manager's clock is wrong."""
    skews, whose, ads = seen[_SKEWS], "the central manager's", seen[DAEMON_ADS]
    if len(skews) >= 3:
        usual = sorted(skews.values())[len(skews) // 2]
        agreeing = sum(abs(skew - usual) <= _SAME_SKEW for skew in skews.values())
        if agreeing >= max(3, 0.8 * len(set(map(host_in, (*ads.slots, *ads.schedds))) - {seen.host})):
            skews, whose = {seen.host or "": -usual}, "that of the pool's other hosts"
    facts = {
        host: {"skew": duration(abs(skew)), "way": "ahead of" if skew > 0 else "behind", "whose": whose}
        for host, skew in skews.items()
    }
    return _alike("WrongClock", facts)


def _judge_names(seen: Observations, memory: dict[str, list[Any]]) -> dict[str, list[str]]:
    """The IP addresses of each name that two hosts use.

    An address is new each time HTCondor starts. So one that comes back, after one on another host, was in use all
    along. For each daemon the memory has its address, the one before, and when an address last came back.
    """
    ads, before, twins = seen[DAEMON_ADS], dict(memory), {}
    memory.clear()
    for kind, all_ads in ((MASTER, ads.masters), (STARTD, ads.slots)):
        lasts = max(3 * seen[TIMERS].intervals[kind], 10 * seen.period)
        for ad in sorted(all_ads, key=lambda ad: ad.get("LastHeardFrom", 0)):
            key, address = f"{kind} {string(ad, 'Name')}", _short_address(ad)
            last, earlier, came_back = before.get(key, (address, "", 0))
            if address != last:
                earlier, came_back = last, seen.now if address == earlier else 0
            memory[key] = [address, earlier, came_back]
            if seen.now - came_back < lasts and len(ips := {_ip(address), _ip(earlier)}) == 2:
                twins[host_in(ad)] = sorted(ips)
    return twins


def _short_address(ad: Ad) -> str:
    address = string(ad, "MyAddress")
    return f"{address.partition('?')[0]} {address.partition('sock=')[2][:40]}"


def _ip(address: str) -> str:
    return parsed.ip if (parsed := Address.parse(address)) else ""


_TWINS = Judgement("the hosts' names", _judge_names, [DAEMON_ADS, TIMERS], "addresses")


@FAULT.rule(Role.WATCHER, needs=[_TWINS])
def _duplicate_name(seen: Observations) -> Iterator[Symptom]:
    return _alike("DuplicateName", {h: {"name": h, "addresses": " and ".join(ips)} for h, ips in seen[_TWINS].items()})


@FAULT.rule(Role.WATCHER, needs=[DAEMON_ADS])
def _unusable_address(seen: Observations) -> Iterator[Symptom]:
    """Any other address may be right for the schedds, which report a ClaimFailure if it is not."""
    ads = seen[DAEMON_ADS]
    kinds = {host_in(ad): kind for ad in (*ads.slots, *ads.schedds) if (kind := _local_kind(string(ad, "MyAddress")))}
    facts = {host: {"kind": kind} for host, kind in kinds.items() if host != seen.host}
    return _alike("UnusableAddress", {} if _local_kind(ads.collector) else facts)


def _local_kind(address: str) -> str:
    if "CCBID=" in address:
        return ""
    if address.startswith(("<127.", "<[::1]")):
        return "loopback"
    return "link-local" if address.startswith(("<169.254.", "<[fe80:")) else ""


def _alike(
    cause: str, facts_by_host: Mapping[str, Mapping[str, object]], also: str = "", idle_slots: Iterable[Ad] = ()
) -> Iterator[Symptom]:
    """One symptom for all the hosts with the same facts. The hosts of `idle_slots` count as lost."""
    sizes = {host_in(slot): (integer(slot, "TotalCpus"), integer(slot, "TotalGPUs")) for slot in idle_slots}
    alike: dict[str, list[str]] = {}
    for host in sorted(facts_by_host):
        alike.setdefault(" ".join(map(str, facts_by_host[host].values())), []).append(host)
    for mistake, hosts in alike.items():
        machines = tuple(Machine(host, *sizes.get(host, ())) for host in hosts)
        finding = FAULT.finding(cause, hosts[0], facts_by_host[hosts[0]], also=[also], machines=machines)
        yield Symptom(finding, f"{cause} {mistake}")
