"""A summary of the history as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from htcondor_medic.publish.report import wrap
from htcondor_medic.publish.table import table
from htcondor_medic.store.history_queries import HistorySummary, Sums
from htcondor_medic.text import counted, date_and_time, duration

_MAX_ACTIONS = 3
_UNWATCHED_AT_LEAST = 600
"""Less than this many seconds may be no more than the time since the last pass, or a restart."""


def to_text(summary: HistorySummary, now: float, width: int) -> str:
    total = summary.total
    blocks = [wrap(f"Since {_minute(summary.since)}: {total_phrase(total)}.", width, "")]
    if total.core_hours and summary.capacity:
        share = f"{total.core_hours / summary.capacity:.2%} of the {summary.capacity:,.0f} core-hours"
        blocks.append(wrap(f"That is {share} that the pool had while it was watched.", width, ""))
    if (planned := summary.planned).incidents:
        cost = _cost(planned.core_hours, planned.gpu_hours, planned.jobs)
        phrase = ", ".join([counted(planned.incidents, "incident"), *cost])
        blocks.append(wrap(f"Planned work, which was silenced from its start and is not counted: {phrase}.", width, ""))
    if gap := unwatched_sentence(summary, now):
        blocks.append(wrap(gap, width, ""))
    if total.incidents:
        blocks += [_table("CAUSE", summary.by_cause), _table("HOST", summary.by_place)]
        if owners := [[name, f"{incidents:,}", f"{jobs:,}", ""] for name, incidents, jobs in summary.by_owner]:
            blocks.append(table([["OWNER", "INCIDENTS", "JOBS", ""], *owners]))
        heading = "Incidents" if len(summary.worst) == total.incidents else f"The worst {len(summary.worst)} incidents"
        blocks.append(f"{heading}:")
        blocks += [_incident(record, width) for record in summary.worst]
    return "\n\n".join(blocks)


def total_phrase(total: Sums) -> str:
    if not total.incidents:
        return "no incident was recorded"
    parts = [counted(total.incidents, "incident") + (f" ({total.open:,} open)" if total.open else "")]
    parts += _cost(total.core_hours, total.gpu_hours, total.jobs)
    return ", ".join([*parts, f"{counted(int(total.actions), 'action')} by healing"])


def unwatched_sentence(summary: HistorySummary, now: float) -> str:
    """Says for how long the watcher did not see the pool. Empty if it saw it throughout."""
    if summary.last_watched is None:
        return "Not known: the watcher has never seen the pool."
    unwatched = now - summary.since - summary.watched
    if unwatched < min(_UNWATCHED_AT_LEAST, (now - summary.since) / 2):
        return ""
    sentence = f"Not known: the watcher saw the pool for only {duration(summary.watched)} of this time."
    if summary.watched > unwatched:
        sentence = f"Not known: the watcher did not see the pool for {duration(unwatched)} of this time."
    if now - summary.last_watched > _UNWATCHED_AT_LEAST:
        sentence += f" It last did at {_minute(summary.last_watched)}; run condor_medic check."
    return sentence


def _table(heading: str, rows: Sequence[Sums]) -> str:
    def cells(row: Sums) -> list[str]:
        figures = f"{row.core_hours:,.1f}", f"{row.gpu_hours:,.1f}", f"{row.jobs:,.0f}", f"{row.actions:,.0f}"
        return [row.name, f"{row.incidents:,}", duration(row.seconds), *figures, ""]

    return table([[heading, "INCIDENTS", "TIME", "CORE-HOURS", "GPU-HOURS", "JOBS", "ACTIONS", ""], *map(cells, rows)])


def _incident(record: Mapping[str, Any], width: int) -> str:
    since, until, lost = record["since"], record["until"], record["lost"]
    lasted = duration((until or record["last_seen"]) - since)
    about = [record["blame"]["name"], f"{_minute(since)} for {lasted}" + ("" if until else " so far")]
    about += ["silenced"] if record.get("silenced") else []
    lines = [wrap(f"{record['fault']} ({record['cause']})  {', '.join(about)}", width, "")]
    lines.append(wrap(record["reason"], width))
    if cost := _cost(lost["core_hours"], lost["gpu_hours"], lost["jobs"]):
        lines.append(wrap(f"Cost: {', '.join(cost)}.", width))
    if why := record.get("not_retested"):
        lines.append(wrap(f"It was not retested: {why}.", width))
    for action in record["actions"][-_MAX_ACTIONS:]:
        doubt = "" if action["certain"] else ", for this or another finding"
        lines.append(wrap(f"Healing on {action['host']} at {_minute(action['time'])}{doubt}: {action['text']}", width))
    if (others := record.get("action_count", len(record["actions"])) - _MAX_ACTIONS) > 0:
        lines.append(f"  and {counted(others, 'other action')}")
    return "\n".join(lines)


def _cost(core_hours: float, gpu_hours: float, jobs: float) -> list[str]:
    lost = [f"{hours:,.1f} {unit}-hours" for hours, unit in ((core_hours, "core"), (gpu_hours, "GPU")) if hours]
    return [*([f"{' and '.join(lost)} lost"] if lost else []), *([f"{counted(int(jobs), 'job')} hit"] if jobs else [])]


def _minute(moment: float) -> str:
    return date_and_time(moment).rpartition(":")[0]
