"""Joins what the schedds and the startds have seen, and says whose fault each sighting is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from htcondor_medic.pool.reports import Sighting, Testimony

TWO_SIDED = ("ClaimFailure", "BlackHole", "LostStarter")
"""Faults between a schedd and a host, of which either may be the root."""
_OF_THE_SCHEDD = ("OrphanedClaim", "StuckRemoval", "GhostJob", "ShadowException", "ScheddUnresponsive")
_MANY_HOSTS = 5


@dataclass(frozen=True)
class Root:
    """Sightings with the same root are one finding."""

    fault: str
    kind: str
    """"host" or "schedd"."""
    name: str
    cause: str = ""
    """Empty where witnesses give one trouble different causes, as each sees it from its own side."""


def blame(told: Testimony) -> dict[Root, list[Sighting]]:
    judges = {fault: _two_sided(fault, told) for fault in TWO_SIDED}
    judges["OrphanedClaim"] = _orphans(told)
    judges["CollectorUnreachable"] = _lost_collector(told)
    roots: dict[Root, list[Sighting]] = {}
    for sighting in told.sightings:
        roots.setdefault(judges.get(sighting.fault, _one_sided)(sighting), []).append(sighting)
    return roots


def _one_sided(sighting: Sighting) -> Root:
    cause = sighting.cause or "Unknown"
    if sighting.schedd and (sighting.fault in _OF_THE_SCHEDD or not sighting.host):
        return Root(sighting.fault, "schedd", sighting.schedd, cause)
    return Root(sighting.fault, "host", sighting.host or sighting.witness.host, cause)


def _lost_collector(told: Testimony) -> Callable[[Sighting], Root]:
    """A slot's ad does not say which collector it misses. Where the schedds miss just one, it is taken to be that."""
    missed: dict[str | None, set[str]] = {}
    for seen in told.sightings:
        if seen.fault == "CollectorUnreachable" and seen.witness.daemon == "schedd" and seen.host:
            missed.setdefault(seen.cause, set()).add(seen.host)

    def judge(sighting: Sighting) -> Root:
        hosts = missed.get(sighting.cause, set())
        return _one_sided(replace(sighting, host=min(hosts)) if len(hosts) == 1 else sighting)

    return judge


def _orphans(told: Testimony) -> Callable[[Sighting], Root]:
    """An orphan is its schedd's doing, unless one host has lost several schedds that no other host misses."""
    mourners: dict[str | None, set[str | None]] = {}
    for seen in told.sightings:
        if seen.fault == "OrphanedClaim":
            mourners.setdefault(seen.schedd, set()).add(seen.host)
    lost: dict[str | None, set[str | None]] = {}
    for seen in told.sightings:
        if (seen.fault, seen.cause) == ("OrphanedClaim", "ScheddUnreachable") and len(mourners[seen.schedd]) == 1:
            lost.setdefault(seen.host, set()).add(seen.schedd)

    def judge(sighting: Sighting) -> Root:
        cut_off = sighting.cause == "ScheddUnreachable" and len(lost.get(sighting.host, ())) > 1
        if not sighting.schedd or (cut_off and sighting.schedd in lost[sighting.host]):
            return Root(sighting.fault, "host", sighting.witness.host)
        # A schedd that dies and comes back is gone, then has forgotten. A ghost job is a trouble of its own.
        return Root(sighting.fault, "schedd", sighting.schedd, "GhostJob" if sighting.cause == "GhostJob" else "")

    return judge


def _two_sided(fault: str, told: Testimony) -> Callable[[Sighting], Root]:
    """The host is to blame, unless its only accusers are schedds that fail everywhere."""
    accusers: dict[str, set[str]] = {}
    for seen in told.sightings:
        if seen.fault == fault and seen.schedd and seen.host:
            accusers.setdefault(seen.host, set()).add(seen.schedd)
    failing = _failing_everywhere(fault, told, accusers)
    # A schedd's ad lists only a few of the hosts on which it fails. The others' own findings belong with those.
    cut_short = {
        seen.cause: seen.schedd
        for seen in told.sightings
        if seen.fault == fault and seen.schedd in failing and seen.witness.unlisted and seen.cause
    }

    def judge(sighting: Sighting) -> Root:
        schedds = accusers.get(sighting.host or "", set())
        if not sighting.host:
            schedd = sighting.schedd
        elif schedds:
            schedd = (sighting.schedd or min(schedds)) if schedds <= failing else None
        else:
            schedd = cut_short.get(sighting.cause or "")
        return Root(fault, "schedd", schedd) if schedd else Root(fault, "host", sighting.host or sighting.witness.host)

    return judge


def _failing_everywhere(fault: str, told: Testimony, accusers: dict[str, set[str]]) -> set[str]:
    """The schedds that fail on most hosts while most schedds do not, or alone on many while others fail on none."""
    hosts = {witness.host for witness in told.witnesses.values() if witness.daemon == "startd"}
    schedds = {witness.name: witness for witness in told.witnesses.values() if witness.daemon == "schedd"}
    accused: dict[str, set[str]] = {}
    for host, names in accusers.items():
        for name in names:
            accused.setdefault(name, set()).add(host)
    at_work = {name for name, schedd in schedds.items() if schedd.busy and schedd.vouches} | set(accused)
    mixed = {seen.schedd for seen in told.sightings if seen.fault != fault and seen.witness.daemon == "schedd"}

    def reach(name: str) -> int:
        """What an ad leaves out is taken to be more of the same only if it shows no other fault."""
        return len(accused[name] & hosts) + (0 if name in mixed else schedds[name].unlisted)

    def alone_on(name: str) -> int:
        return sum(len(accusers[host]) == 1 for host in accused[name])

    on_most = {name for name in accused if len(accused[name]) > 1 and 2 * reach(name) > len(hosts) > 0}
    failing = on_most if len(on_most) == 1 or 2 * len(on_most) <= len(at_work) else set()
    if at_work - set(accused):
        failing |= {name for name in accused if alone_on(name) >= _MANY_HOSTS}
    return failing
