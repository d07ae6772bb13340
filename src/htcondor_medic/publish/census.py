"""The pool's capacity, jobs and closed nodes as text, as JSON and as metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from htcondor_medic.pool.census import HEALING_STATES, Capacity, Census, Manager, Node, NodeState
from htcondor_medic.publish.prometheus import MAX_KINDS, Metric, token
from htcondor_medic.publish.report import since_phrase, wrap
from htcondor_medic.text import counted, duration, some

Fact = tuple[str, str]
"""A label and a phrase."""

MAX_REASONS = 10
"""How many groups of nodes the text lists."""

_HEALING_WORDS = dict(zip(HEALING_STATES, ("on", "in a dry run", "paused", "off", "not known")))


def nodes_to_text(nodes: Sequence[Node], now: float, width: int) -> str:
    alike = same_reason(nodes)
    lines = [f"Taking no jobs: {nodes_phrase(nodes)}."]
    lines += [wrap(_nodes_line(group, now), width) for group in alike[:MAX_REASONS]]
    if rest := sum(map(len, alike[MAX_REASONS:])):
        lines.append(f"  and {rest:,} more, which --json and --html list")
    return "\n".join(lines)


def totals(census: Census) -> Iterator[Fact]:
    jobs = census.jobs
    yield "In use", _use_phrase(census.capacity)
    yield "Jobs", f"{jobs.running:,} running, {jobs.idle:,} idle, {jobs.held:,} held"


def facts(census: Census) -> Iterator[Fact]:
    if conditions := _conditions_phrase(census):
        yield "Jobs by diagnosis", conditions
    if census.healing:
        yield "Healing", _spread({_HEALING_WORDS[state]: hosts for state, hosts in census.healing.items()})
    if len(census.versions) > 1:
        yield "Mixed hook versions", _spread({f"with {name}": hosts for name, hosts in census.versions.items()})


def manager_facts(census: Census, now: float) -> Iterator[Fact]:
    for manager in census.managers:
        yield manager.daemon.capitalize(), _manager_phrase(manager, now)


def nodes_phrase(nodes: Sequence[Node]) -> str:
    """ "2 hosts draining, 1 closed"."""
    (state, count), *others = Counter(node.state for node in nodes).items()
    return ", ".join([f"{counted(count, 'host')} {state.value}", *(f"{n:,} {one.value}" for one, n in others)])


def same_reason(nodes: Sequence[Node]) -> list[list[Node]]:
    """Nodes with the same state and reason, side by side. The largest group of each state comes first."""
    alike: dict[tuple[NodeState, str, bool], list[Node]] = {}
    for node in nodes:
        alike.setdefault((node.state, node.reason, bool(node.empty_since)), []).append(node)
    return sorted(alike.values(), key=lambda group: (list(NodeState).index(group[0].state), -len(group)))


def age_phrase(nodes: Sequence[Node], now: float) -> str:
    starts = [node.since for node in nodes if node.since]
    if not starts:
        return "since an unknown time"
    phrase = f"{'the first ' if len(nodes) > 1 else ''}{since_phrase(min(starts), now)}"
    if empty := [(max(0, now - node.empty_since), node.cores or 0) for node in nodes if node.empty_since]:
        hours = sum(seconds * cores for seconds, cores in empty) / 3600
        phrase += f", and empty for {'up to ' * (len(nodes) > 1)}{duration(max(empty)[0])} ({hours:,.1f} core-hours)"
    return phrase


def _nodes_line(nodes: Sequence[Node], now: float) -> str:
    first = nodes[0]
    return f"{some([node.host for node in nodes], 3)}: {first.state.value}, {age_phrase(nodes, now)}: {first.reason}"


def _use_phrase(capacity: Capacity) -> str:
    def share(used: int, total: int, noun: str) -> str:
        return f"{used:,} of {counted(total, noun)}" + (f" ({used / total:.0%})" if total else "")

    cores = share(capacity.cores_in_use, capacity.cores, "core")
    return f"{cores}, {share(capacity.gpus_in_use, capacity.gpus, 'GPU')}" if capacity.gpus else cores


def _conditions_phrase(census: Census) -> str:
    parts = [some([f"{count:,} {name}" for name, count in census.conditions.items()], 20)] if census.conditions else []
    if missing := census.schedds_without_conditions:
        parts.append(f"not known for the jobs of {some(list(missing), 3)}")
    return "; ".join(parts)


def _manager_phrase(manager: Manager, now: float) -> str:
    phrase = manager.host
    if manager.started_at:
        phrase += f", up {duration(now - manager.started_at)}"
    if manager.last_cycle and manager.updated_at:  # its ad may be minutes old, and later cycles are not in it
        before = duration(max(0, manager.updated_at - manager.last_cycle))
        phrase += f", last update {duration(max(0, now - manager.updated_at))} ago, {before} after a cycle"
    return phrase


def _spread(hosts_by_value: Mapping[str, list[str]]) -> str:
    """ "90 hosts off; 2 paused (ep1, ep2)". The hosts of the largest group go without names."""
    (value, hosts), *others = sorted(hosts_by_value.items(), key=lambda item: -len(item[1]))
    parts = [f"{counted(len(hosts), 'host')} {value}"]
    parts += [f"{len(hosts):,} {value} ({some(hosts, 3)})" for value, hosts in others[:MAX_REASONS]]
    return "; ".join(parts + ["and others"] * (len(others) > MAX_REASONS))


def to_dict(census: Census) -> dict[str, Any]:
    return {
        "capacity": census.capacity._asdict(),
        "jobs": census.jobs._asdict(),
        "conditions": census.conditions,
        "schedds_without_conditions": census.schedds_without_conditions,
        "nodes": [{**node._asdict(), "state": node.state.value} for node in census.nodes],
        "versions": census.versions,
        "healing": census.healing,
        "central_managers": [manager._asdict() for manager in census.managers],
    }


def measures(census: Census) -> dict[str, int]:
    """Performance data for Nagios."""
    jobs = {f"{state}_jobs": count for state, count in census.jobs._asdict().items()}
    return {**census.capacity._asdict(), **jobs, "hosts_taking_no_jobs": len(census.nodes)}


def gauges(census: Census) -> list[Metric]:
    capacity, nodes = census.capacity, Counter(node.state for node in census.nodes)
    conditions: Counter[str] = Counter()
    for rank, (name, count) in enumerate(census.conditions.items()):
        conditions[token(name) if rank < MAX_KINDS else "Other"] += count
    return [
        Metric("cores", "Cores in the pool.", [({}, capacity.cores)]),
        Metric("cores_in_use", "Cores that are claimed.", [({}, capacity.cores_in_use)]),
        Metric("gpus", "GPUs in the pool.", [({}, capacity.gpus)]),
        Metric("gpus_in_use", "GPUs that are claimed.", [({}, capacity.gpus_in_use)]),
        Metric("jobs", "Jobs in each state.", [({"state": state}, n) for state, n in census.jobs._asdict().items()]),
        Metric("diagnosed_jobs", "Jobs with each diagnosis.", [({"diagnosis": k}, n) for k, n in conditions.items()]),
        Metric("nodes", "Hosts that take no jobs.", [({"state": state.value}, nodes[state]) for state in NodeState]),
        Metric(
            "healing_hosts",
            "Hosts in each state of healing.",
            [({"state": state}, len(census.healing.get(state, ()))) for state in HEALING_STATES],
        ),
        Metric("versions", "Versions of the hooks that are running.", [({}, len(census.versions))]),
    ]
