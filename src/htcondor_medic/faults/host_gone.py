"""HostGone. Hosts that fall silent within one update of each other are one finding."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from htcondor_medic.condor.address import Address
from htcondor_medic.detect.fault import Cause, Explains, Fault
from htcondor_medic.model import Finding, Machine, Reach, Role, Status, Symptom
from htcondor_medic.observe.late_hosts import LATE_HOSTS, LateHost, Seen
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.roster import MASTER, MISSED_FOR, OVERRIDES, ROSTER, SCHEDD, KnownDaemon, Roster
from htcondor_medic.overrides import Kind, in_force
from htcondor_medic.text import duration, some

_RETIRED = "If it is retired, run on the central manager: condor_medic forget {host}"


def _explains(gone: Finding, other: Finding) -> bool:
    is_of_contact = other.fault == "ClaimFailure" or (other.fault, other.cause) == ("LostStarter", "CutOff")
    return is_of_contact and other.host in gone.hosts


FAULT = Fault(
    name="HostGone",
    means="A host stopped reporting, and did not shut down cleanly.",
    quiet_for="a clean shutdown; a sleeping machine; a pilot; a host outside `MEDIC_EXPECT`; a collector that has just"
    " restarted; a host that updates less often than the central manager's configuration says",
    details="The [watcher](watcher.md) finds it within two missed updates and the grace, and tries the host's port to"
    " name the cause. Three or more hosts that go together are one finding. It is Critical for those, and for an access"
    f" point. It ends when the host is back, with `condor_medic forget`, or after {duration(MISSED_FOR)}.",
    reaches=Reach.LOST_HOST,
    explains=Explains(_explains),
    causes={
        "Unreachable": Cause(
            "{who} stopped reporting, and cannot be reached from the central manager.",
            f"Check power and network. {_RETIRED}",
        ),
        "CondorDown": Cause(
            "{who} stopped reporting, and is up without HTCondor running.",
            "Run condor_medic check on {host}, which names an error in the configuration, and read the end of the"
            f" MasterLog. Then start HTCondor. {_RETIRED}",
        ),
        "Hung": Cause(
            "{who} stopped reporting, and has a master that accepts connections and does not answer.",
            "Look on {host} for a full disk, a dead file server or a lack of memory.",
        ),
        "UpdatesLost": Cause(
            "{who} stopped reporting, though the daemons run and answer.",
            "Run condor_medic check on {host}. Its updates are refused, or do not reach the collector.",
            reaches=Reach.UNLISTED_HOST,
        ),
        "Unknown": Cause(
            "{who} stopped reporting, and could not be asked why.",
            f"Run condor_medic check on {{host}}, if it is up. {_RETIRED}",
        ),
    },
)

_TOGETHER = 3
_BY_MASTER = {Seen.UNREACHABLE: "Unreachable", Seen.NOT_RUNNING: "CondorDown", Seen.SILENT: "Hung"}


@FAULT.rule(Role.WATCHER, needs=[LATE_HOSTS, ROSTER, OVERRIDES])
def _silent(seen: Observations) -> Iterator[Symptom]:
    hosts = [host for host in seen[LATE_HOSTS] if host.is_silent and host.name != seen.host]
    for name, why in seen[ROSTER].dropped.items():
        seen.not_retested(FAULT.name, name, why)
    silences = in_force(seen[OVERRIDES], Kind.SILENCE, seen.now)
    silenced = {host.name for host in hosts if any(one.covers(host.name, FAULT.name) for one in silences)}
    for part in ([h for h in hosts if h.name in silenced], [h for h in hosts if h.name not in silenced]):
        for group in _by_time(part, seen[ROSTER]):
            causes = {host.name: _cause(host) for host in group if host.seen}
            # Those that could not be asked yet are taken to be like the others only if none of those answers.
            all_dead = bool(causes) and not {None, "UpdatesLost"} & set(causes.values())
            gone = [host for host in group if causes.get(host.name, all_dead)]
            common = Counter(filter(None, causes.values())).most_common(1)
            for together in [gone] if len(gone) >= _TOGETHER else [[host] for host in gone]:
                cause = (len(together) == 1 and causes.get(together[0].name)) or common[0][0]
                yield _symptom(cause, together, seen)


def _by_time(hosts: Sequence[LateHost], roster: Roster) -> list[list[LateHost]]:
    groups: list[list[LateHost]] = []
    for host in sorted(hosts, key=lambda host: (host.heard, host.name)):
        if groups and host.heard - groups[-1][0].heard <= 1.1 * roster.timers.interval(_first_late(host)) + 2:
            groups[-1].append(host)
        else:
            groups.append([host])
    return groups


def _first_late(host: LateHost) -> KnownDaemon:
    return min(host.entries, key=lambda entry: (entry.due < host.heard, entry.due))


def _cause(host: LateHost) -> str | None:
    """Why the host is silent.

    None where the master answers and one of its daemons is at fault, which is a DaemonDown.
    """
    if host.seen[MASTER] is not Seen.ANSWERS:
        return _BY_MASTER.get(host.seen[MASTER], "Unknown")
    late = {host.seen.get(entry.kind) for entry in host.entries if entry.due}
    return "UpdatesLost" if late == {Seen.ANSWERS} else None


def _symptom(cause: str, hosts: Sequence[LateHost], seen: Observations) -> Symptom:
    first, names = hosts[0], [host.name for host in hosts]
    late, entries = _first_late(first), [entry for host in hosts for entry in host.entries]
    # A pass comes a period late at most.
    second_due = late.due + max(0, seen[ROSTER].timers.interval(late) - seen.period)
    also = _shared(hosts, seen[ROSTER]) if hosts[1:] else ""
    if not also and all(entry.left_unseen for entry in entries):
        also = "It left while the collector or the watcher was down, and so may have been shut down on purpose."
    # A daemon that answers may have been hung until a moment ago, so its grace starts when it is first seen to answer.
    since = None if cause == "UpdatesLost" else first.heard
    finding = FAULT.finding(
        cause,
        first.name,
        {"who": f"Each of {len(hosts):,} hosts ({some(sorted(names), 3)})" if hosts[1:] else first.name},
        also=[also],
        severity=Status.CRITICAL if hosts[1:] or any(entry.kind == SCHEDD for entry in entries) else Status.WARNING,
        since=since,
        machines=tuple(
            Machine(host.name, sum(one.cores for one in host.entries), sum(one.gpus for one in host.entries))
            for host in hosts
        ),
    )
    wait = 0 if first.has_lost_master else max(0, second_due - (since or seen.now))
    return Symptom(finding, f"{first.name} {first.heard}", wait)


def _shared(hosts: Sequence[LateHost], roster: Roster) -> str:
    """What all of them have, and most of the other hosts have not."""
    names = {host.name for host in hosts}
    others = [_traits(entries) for name, entries in roster.by_host.items() if name not in names]
    common = set.intersection(*(_traits(host.entries) for host in hosts))
    shared = [trait for trait in sorted(common) if 2 * sum(trait in traits for traits in others) < len(others)]
    prefix = os.path.commonprefix(list(names))  # noqa: RUF071  # these are not paths
    if len(prefix) > 2 and 2 * sum(name.startswith(prefix) for name in roster.by_host.keys() - names) < len(others):
        shared.append(f'names that start with "{prefix}"')
    return f"They went together, and share {', '.join(shared)}." if shared else "They went together."


def _traits(entries: Sequence[KnownDaemon]) -> set[str]:
    traits = {f"{name} {value}" for entry in entries for name, value in entry.traits.items()}
    addresses = (Address.parse(entry.address) for entry in entries)
    return traits | {f"the subnet {one.ip.rpartition('.')[0]}.0/24" for one in addresses if one and "." in one.ip}
