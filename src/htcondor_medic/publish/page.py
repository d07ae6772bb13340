"""The pool's view as one page to pass round: it has no script and loads nothing."""

from __future__ import annotations

import html
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from htcondor_medic import __version__
from htcondor_medic.pool.groups import PoolFinding, by_cause, loss_of
from htcondor_medic.pool.view import Host, View
from htcondor_medic.publish.pool import (
    STATE_WORDS,
    count_states,
    loss_phrase,
    others_phrase,
    place_phrase,
    section_name,
    states_phrase,
)
from htcondor_medic.text import counted, duration, printable

MAX_BARS = 25
MAX_NAMED_TILES = 120
"""In a larger pool, a tile shows its host's name only when it is pointed at."""

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_SIGNS = {"critical": "!!", "warning": "!", "partial": "~", "stale": "?", "no_hooks": "", "ok": ""}
"""So that no state is told by its colour alone."""


class _Markup(str):
    """HTML that `_tag` made. Every other string is text, and is escaped."""


def _tag(name: str, *content: str | Iterable[str], **attributes: str) -> _Markup:
    """An element. `name` may carry classes, as in "span.tile.ok"."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    parts = (part for item in content for part in ([item] if isinstance(item, str) else item))
    inside = "".join(part if isinstance(part, _Markup) else html.escape(printable(part)) for part in parts)
    options = "".join(f' {key}="{html.escape(printable(value))}"' for key, value in attributes.items())
    return _Markup(f"<{name}{options}>{inside}</{name}>")


def to_page(view: View, pool: str) -> str:
    status = view.report.status.value
    anchors = {group.id: f"finding-{number}" for number, group in enumerate(view.groups, 1)}
    body = [
        _tag(
            "header",
            _tag("h1", _tag(f"span.badge.{status.lower()}", status), f" HTCondor pool {pool}"),
            _tag("p.quiet", f"As the collector had it at {_moment(view.now)}, by htcondor-medic {__version__}."),
        )
    ]
    if view.hosts:
        body += [_totals(view), _map(view, anchors)]
    if dated := [(group.since, group) for group in view.groups if group.since]:
        body.append(_timeline(dated, view.now, anchors))
    if view.groups:
        by_kind = (_same_cause(same_cause, view.now, anchors) for same_cause in by_cause(view.groups))
        body.append(_tag("section", _tag("h2", "Findings"), by_kind, id="findings"))
    if view.unchecked:
        gaps = (_tag("li", _tag("strong", gap.what), f": {gap.why}") for gap in view.unchecked)
        body.append(_tag("section", _tag("h2", "Not checked"), _tag("ul.card", gaps), id="unchecked"))
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_tag('title', f'{status}: HTCondor pool {pool}')}"
        f"<style>\n{Path(__file__).with_suffix('.css').read_text()}</style>"
    )
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head>\n{_tag("body", body)}</html>\n'


def _totals(view: View) -> _Markup:
    figures = {
        "findings": f"{len(view.groups):,}",
        "slots idle": f"{view.loss.slots:,}",
        "cores idle": f"{view.loss.cores:,}",
        "core-hours lost": f"{view.loss.core_hours:,.1f}",
        "jobs waiting": f"{view.loss.jobs:,}",
    }
    cards = (_tag("div.card", _tag("strong", figure), _tag("span.quiet", name)) for name, figure in figures.items())
    return _tag("section", cards, id="totals")


def _map(view: View, anchors: dict[str, str]) -> _Markup:
    legend = (
        _tag("span", _tag(f"span.tile.{state}", _SIGNS[state]), f"{count:,} {STATE_WORDS[state]}")
        for state, count in count_states(view.hosts).items()
        if count
    )
    named = len(view.hosts) <= MAX_NAMED_TILES
    parts = [_tag("div.legend", legend)]
    for section in view.sections:
        if view.group_by:
            about = "; ".join(filter(None, [states_phrase(section.hosts), loss_phrase(section.loss)]))
            parts.append(_tag("h3", f"{view.group_by} = {section_name(section)} ", _tag("span.quiet", about)))
        tiles = (_tile(host, named, anchors) for host in sorted(section.hosts, key=_natural_order))
        parts.append(_tag("div.tiles.named" if named else "div.tiles", tiles))
    return _tag("section", _tag("h2", counted(len(view.hosts), "host")), _tag("div.card", parts), id="map")


def _tile(host: Host, named: bool, anchors: dict[str, str]) -> _Markup:
    short = host.name if host.name.replace(".", "").isdigit() else host.name.partition(".")[0]
    label = f"{_SIGNS[host.state]} {short if named else ''}".strip()
    if not host.groups:
        return _tag(f"span.tile.{host.state}", label, title=f"{host.name}: {STATE_WORDS[host.state]}")
    faults = ", ".join(dict.fromkeys(map(_kind, host.groups)))
    return _tag(f"a.tile.{host.state}", label, title=f"{host.name}: {faults}", href=f"#{anchors[host.groups[0].id]}")


def _natural_order(host: Host) -> str:
    """ep9 before ep10, so that neighbours in a rack are neighbours on the map."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), host.name)


def _timeline(dated: Sequence[tuple[int, PoolFinding]], now: float, anchors: dict[str, str]) -> _Markup:
    shown = sorted(dated[:MAX_BARS], key=lambda item: item[0])
    span = max(600, now - shown[0][0])
    ticks = [_tag("span", f"{duration(span * quarters / 4)} ago") for quarters in (4, 3, 2, 1)]
    rows = [_tag("span"), _tag("div.axis.quiet", ticks), _tag("span.quiet", "now")]
    for since, group in shown:
        width = f"width: {max(0, now - since) / span:.1%}"
        bar = _tag(f"div.bar.{group.severity.value.lower()}", style=width, title=f"since {_moment(since)}")
        label = _tag("a", f"{group.fault} ", _tag("span.quiet", group.root.name), href=f"#{anchors[group.id]}")
        rows += [label, _tag("div.track", bar), _tag("span", duration(now - since))]
    title = "Timeline" if len(shown) == len(dated) else f"Timeline of the worst {len(shown)}"
    return _tag("section", _tag("h2", title), _tag("div.card.bars", rows), id="timeline")


def _same_cause(same_cause: Sequence[PoolFinding], now: float, anchors: dict[str, str]) -> _Markup:
    severity = same_cause[0].severity.value
    about = "; ".join(filter(None, [place_phrase(same_cause), loss_phrase(loss_of(same_cause))]))
    heading = _tag(
        "h3", _tag(f"span.badge.{severity.lower()}", severity), f" {_kind(same_cause[0])} ", _tag("span.quiet", about)
    )
    places: list[str] = []
    for group in same_cause:
        since = f"since {_moment(start)} ({duration(now - start)})" if (start := group.since) else ""
        facts = "; ".join(
            filter(None, [since, others_phrase(group), loss_phrase(group.loss) if len(same_cause) > 1 else ""])
        )
        summary = _tag("summary", _tag("strong", group.root.name), " ", _tag("span.quiet", facts), id=anchors[group.id])
        words = _tag("p", group.reason), _tag("p.advice", group.advice)
        places.append(_tag("details", summary, words, **({} if places else {"open": ""})))
    return _tag("article.card", heading, places)


def _kind(group: PoolFinding) -> str:
    return f"{group.fault} ({group.cause})"


def _moment(when: float) -> str:
    """With its zone, since the page travels."""
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(when))
