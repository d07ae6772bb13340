"""The watchers, their silences and the pool-wide pause as text, as JSON and as metrics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from htcondor_medic.overrides import Override
from htcondor_medic.pool.view import View
from htcondor_medic.publish.census import Fact
from htcondor_medic.publish.prometheus import Metric
from htcondor_medic.reports.watchers import WITHOUT_A_WATCHER, Watcher
from htcondor_medic.text import counted, date_and_time, duration

MAX_SILENCES = 10
"""How many the text lists."""


def facts(view: View) -> Iterator[Fact]:
    for watcher in view.watchers.all if view.watchers else ():
        yield "Watcher", _watcher_phrase(watcher, view)


def override_facts(view: View) -> Iterator[Fact]:
    if view.pause:
        yield "Pool-wide pause", _override_phrase(view.pause)
    silences = view.silences
    for silence in silences[:MAX_SILENCES]:
        yield "Silenced", f"{silence.fault or 'every fault'} on {silence.host}, {_override_phrase(silence)}"
    if rest := len(silences[MAX_SILENCES:]):
        yield "Silenced", f"{counted(rest, 'further silence')}, which condor_medic silence --list shows"


def limits(view: View) -> list[str]:
    """What this view cannot know. It changes no status, since a pool need not have a watcher."""
    return [WITHOUT_A_WATCHER] if view.watchers and not view.watchers.all else []


def _watcher_phrase(watcher: Watcher, view: View) -> str:
    parts = [watcher.host, f"version {watcher.version}", f"last check {duration(view.now - watcher.checked_at)} ago"]
    if not watcher.is_fresh:
        parts.append("stopped")
    elif view.watchers and watcher is not view.watchers.leader:
        parts.append("on standby")
    return ", ".join(parts)


def _override_phrase(override: Override) -> str:
    until = f"until {date_and_time(override.until)[:-3]}" if override.until else "with no end"
    return f"by {override.by}, {until}" + (f" ({override.reason})" if override.reason else "")


def to_dict(view: View) -> dict[str, Any]:
    if not view.watchers:
        return {}
    leader = view.watchers.leader
    return {
        "watchers": [
            {
                "host": one.host,
                "version": one.version,
                "checked_at": one.checked_at,
                "running": one.is_fresh,
                "leads": one is leader,
            }
            for one in view.watchers.all
        ],
        "silences": [one.to_json() for one in view.silences],
        "pause": view.pause.to_json() if view.pause else None,
        "not_known": limits(view),
    }


def gauges(view: View) -> list[Metric]:
    if not view.watchers:
        return []
    running = sum(watcher.is_fresh for watcher in view.watchers.all)
    watchers = [({"state": "running"}, running), ({"state": "stopped"}, len(view.watchers.all) - running)]
    return [
        Metric("watchers", "Watchers in each state.", watchers),
        Metric(
            "silenced_findings",
            "Open findings that are silenced.",
            [({}, sum(g.finding.silenced for g in view.problems))],
        ),
        Metric("healing_paused", "1 while healing is paused in the whole pool.", [({}, int(bool(view.pause)))]),
    ]
