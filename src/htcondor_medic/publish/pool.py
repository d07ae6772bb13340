"""The pool's view as text that is also a Nagios plugin's output, as JSON, and as metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from htcondor_medic.pool.problems import Loss, Problem, by_cause, loss_of
from htcondor_medic.pool.view import HOST_STATES, Host, HostGroup, View
from htcondor_medic.publish import census, prometheus, report, watchers
from htcondor_medic.publish.census import Fact
from htcondor_medic.publish.prometheus import Metric
from htcondor_medic.publish.table import table
from htcondor_medic.reports.hooks import Coverage
from htcondor_medic.store import report_json
from htcondor_medic.text import counted, some

MAX_PLACES = 10
"""How many places the text names for one cause."""

STATE_WORDS = {
    "critical": "critical",
    "warning": "with warnings",
    "partial": "partly checked",
    "stale": "with no recent check",
    "no_hooks": "without hooks",
    "silenced": "silenced",
    "ok": "OK",
}


def to_text(view: View, width: int = 100) -> str:
    blocks = [status_line(view)]
    if view.hosts:
        summary = f"{counted(len(view.hosts), 'host')}: {states_phrase(view.hosts)}."
        blocks.append(report.wrap(f"{summary} {loss_sentence(view.loss)}".strip(), width, ""))
    if facts := [*(census.totals(view.census) if view.census else ()), *other_facts(view), *manager_facts(view)]:
        blocks.append("\n".join(report.wrap(f"{label}: {text}.", width, "") for label, text in facts))
    if view.census and view.census.nodes:
        blocks.append(census.nodes_to_text(view.census.nodes, view.now, width))
    if view.group_by and view.hosts:
        blocks.append(_table(view.group_by, view.sections))
    blocks += [same_cause_to_text(same_cause, view.now, width) for same_cause in by_cause(view.problems)]
    if view.unchecked:
        blocks.append(report.unchecked_to_text(view.report, width))
    blocks += [report.wrap(f"Not known: {limit}", width, "") for limit in watchers.limits(view)]
    return "\n\n".join(blocks)


def manager_facts(view: View) -> list[Fact]:
    return [*(census.manager_facts(view.census, view.now) if view.census else ()), *watchers.facts(view)]


def other_facts(view: View) -> list[Fact]:
    return [*(census.facts(view.census) if view.census else ()), *watchers.override_facts(view)]


def status_line(view: View) -> str:
    """Where the collector gave nothing, there are no counts of hosts to graph."""
    coverages = Counter(host.coverage for host in view.hosts)
    measures = {
        "jobs": view.loss.jobs,
        "lost_slots": view.loss.slots,
        "lost_cores": view.loss.cores,
        "lost_core_hours": view.loss.core_hours,
        "hosts": len(view.hosts),
        "stale_hosts": coverages[Coverage.STALE],
        "hosts_without_hooks": coverages[Coverage.NO_HOOKS],
        **(census.measures(view.census) if view.census else {}),
    }
    if view.watchers and view.watchers.all:
        measures["silenced"] = sum(problem.finding.silenced for problem in view.problems)
    return report.status_line(view.report, measures if view.hosts else None)


def same_cause_to_text(same_cause: Sequence[Problem], now: float, width: int = 100) -> str:
    """Findings with one fault and cause: what they cost, the words of the worst, and where the others are."""
    first = same_cause[0]
    starts = [problem.finding.since for problem in same_cause if problem.finding.since]
    heading = [place_phrase(same_cause), *([report.since_phrase(min(starts), now)] if starts else [])]
    severity = "Silenced" if first.finding.silenced else first.finding.severity.value
    lines = [report.wrap(f"{first.finding.fault} ({first.finding.cause})  {severity}, {', '.join(heading)}", width, "")]
    reason = first.finding.reason if len(same_cause) == 1 else f"For {same_cause[0].root.name}: {first.finding.reason}"
    lines += [report.wrap(text, width) for text in (loss_sentence(loss_of(same_cause)), reason) if text]
    lines += filter(None, [report.advice_to_text(first.finding, width)])
    for problem in same_cause[:MAX_PLACES]:
        facts = [loss_phrase(problem.loss)] if len(same_cause) > 1 else []
        if len(same_cause) > 1 and problem.finding.since:
            facts.append(report.since_phrase(problem.finding.since, now))
        if len(same_cause) > 1 or others_phrase(problem):
            told = "; ".join(filter(None, [*facts, others_phrase(problem)]))
            lines.append(report.wrap(f"{problem.root.name}: {told}" if told else problem.root.name, width, "    "))
    if len(same_cause) > MAX_PLACES:
        lines.append(f"    and {len(same_cause) - MAX_PLACES:,} more, which --json and --html list")
    return "\n".join(lines)


def kinds_phrase(problems: Iterable[Problem]) -> str:
    return ", ".join(dict.fromkeys(f"{problem.finding.fault} ({problem.finding.cause})" for problem in problems))


def place_phrase(same_cause: Sequence[Problem]) -> str:
    """ "host ep7", "3 hosts and 1 schedd"."""
    if len(same_cause) == 1:
        return f"{same_cause[0].root.kind} {same_cause[0].root.name}"
    kinds: Counter[str] = Counter()
    for problem in same_cause:
        kinds.update({"host": len(problem.hosts)} if problem.root.kind == "hosts" else {problem.root.kind: 1})
    return " and ".join(counted(kinds[kind], kind) for kind in sorted(kinds))


def others_phrase(problem: Problem) -> str:
    """The other side: the schedds that a host fails, or the hosts that a schedd does."""
    noun, others = ("schedd", problem.schedds) if problem.root.kind == "host" else ("host", problem.hosts)
    if others in ([], [problem.root.name]):
        return ""
    if problem.root.kind == "hosts":
        return f"the others are {some([host for host in others if host != problem.finding.host], 8)}"
    return f"affects {f'the {noun}' if len(others) == 1 else counted(len(others), noun) + ':'} {some(others, 3)}"


def loss_phrase(loss: Loss) -> str:
    parts = []
    if loss.slots:
        gpus, gpu_hours = f" and {counted(loss.gpus, 'GPU')}", f" and {loss.gpu_hours:,.1f} GPU-hours"
        parts.append(
            f"{counted(loss.slots, 'slot')} with {counted(loss.cores, 'core')}{gpus if loss.gpus else ''} idle"
        )
        parts.append(f"{loss.core_hours:,.1f} core-hours{gpu_hours if loss.gpus else ''} so far")
    if loss.jobs:
        parts.append(f"{counted(loss.jobs, 'job')} affected")
    return ", ".join(parts)


def loss_sentence(loss: Loss) -> str:
    return f"Lost: {phrase}." if (phrase := loss_phrase(loss)) else ""


def count_states(hosts: Iterable[Host]) -> dict[str, int]:
    """How many hosts are in each state."""
    states = Counter(host.state for host in hosts)
    return {state: states[state] for state in HOST_STATES}


def states_phrase(hosts: Iterable[Host]) -> str:
    return ", ".join(f"{count:,} {STATE_WORDS[state]}" for state, count in count_states(hosts).items() if count)


def section_name(section: HostGroup) -> str:
    return "(undefined)" if section.value is None else section.value


def _table(attribute: str, sections: Sequence[HostGroup]) -> str:
    rows = [[attribute, "HOSTS", "FAULTY", "UNKNOWN", "SLOTS", "CORES", "CORE-HOURS", "JOBS", "FAULTS"]]
    for section in sections:
        states, loss = count_states(section.hosts), section.loss
        faulty = states["critical"] + states["warning"] + states["silenced"]
        counts = (len(section.hosts), faulty, len(section.hosts) - faulty - states["ok"], loss.slots, loss.cores)
        figures = [*(f"{count:,}" for count in counts), f"{loss.core_hours:,.1f}", f"{loss.jobs:,}"]
        faults = some(list(dict.fromkeys(problem.finding.fault for problem in section.problems)), 2)
        rows.append([section_name(section), *figures, faults])
    return table(rows)


def problem_to_dict(problem: Problem) -> dict[str, Any]:
    return {
        **report_json.finding_to_dict(problem.finding),
        "id": problem.id,
        "blame": {"kind": problem.root.kind, "name": problem.root.name},
        "hosts": problem.hosts,
        "schedds": problem.schedds,
        "lost": vars(problem.loss),
    }


def to_dict(view: View) -> dict[str, Any]:
    data = {
        **report_json.to_dict(view.report),
        "findings": [problem_to_dict(problem) for problem in view.problems],
        "checked_at": int(view.now),
        "lost": vars(view.loss),
        "hosts": count_states(view.hosts),
        "stale_hosts": [host.name for host in view.hosts if host.coverage is Coverage.STALE],
        "hosts_without_hooks": [host.name for host in view.hosts if host.coverage is Coverage.NO_HOOKS],
        "partly_checked": {w.key: w.unchecked for w in view.reporters.values() if w.coverage is Coverage.PARTIAL},
    }
    data.update(watchers.to_dict(view))
    if view.census:
        data.update(census.to_dict(view.census))
    if view.group_by:
        data["group_by"] = view.group_by
        data["groups"] = [
            {
                "value": s.value,
                "hosts": count_states(s.hosts),
                "lost": vars(s.loss),
                "findings": [g.id for g in s.problems],
            }
            for s in view.sections
        ]
    return data


def gauges(view: View) -> list[Metric]:
    """What the pool has beyond a host's metrics. Where the collector gave nothing, zeros would look like health."""
    if not view.hosts:
        return []
    return [
        Metric(
            "hosts", "Hosts in each state.", [({"state": state}, n) for state, n in count_states(view.hosts).items()]
        ),
        Metric("lost_slots", "Slots that the open findings keep idle.", [({}, view.loss.slots)]),
        Metric("lost_cores", "Cores that the open findings keep idle.", [({}, view.loss.cores)]),
        Metric("lost_core_seconds", "Core time lost to the open findings so far.", [({}, view.loss.core_hours * 3600)]),
        Metric("lost_gpus", "GPUs that the open findings keep idle.", [({}, view.loss.gpus)]),
        Metric("lost_gpu_seconds", "GPU time lost to the open findings so far.", [({}, view.loss.gpu_hours * 3600)]),
        Metric("host_lost_cores", "Cores that the open findings keep idle, by host.", _lost_cores_by_host(view)),
        *(census.gauges(view.census) if view.census else ()),
        *watchers.gauges(view),
    ]


def _lost_cores_by_host(view: View) -> list[tuple[dict[str, str], int]]:
    by_host: Counter[str] = Counter()
    for slot in {slot.name: slot for problem in view.problems for slot, _ in problem.wasted}.values():
        by_host[prometheus.place(slot.host)] += slot.cores
    named: Counter[str] = Counter()
    for rank, (host, cores) in enumerate(by_host.most_common()):
        named[host if rank < prometheus.MAX_PLACES else ""] += cores
    return [({"host": host}, cores) for host, cores in sorted(named.items())]
