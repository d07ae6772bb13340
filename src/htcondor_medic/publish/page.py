"""The pool's view as one page to pass round: it has no script and loads nothing. `page.html` is its template."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import jinja2

from htcondor_medic import __version__
from htcondor_medic.pool.problems import Problem, by_cause, loss_of
from htcondor_medic.pool.view import Host, View
from htcondor_medic.publish import census, pool, watchers
from htcondor_medic.publish.week import Week
from htcondor_medic.text import counted, duration, printable

MAX_BARS = 25
MAX_NAMED_TILES = 120
"""In a larger pool, a tile shows its host's name only when it is pointed at."""

_SIGNS = {"critical": "!!", "warning": "!", "partial": "~", "stale": "?", "silenced": "z", "no_hooks": "", "ok": ""}
"""So that no state is told by its colour alone."""
_TICKS = 4
_MINUTES_PER_TICK = (5, 10, 15, 30, 60, 120, 180, 360, 720, *(1440 * days for days in (1, 2, 7, 30)))


class Timeline(NamedTuple):
    problems: list[Problem]
    ticks: list[int]
    """Seconds before now, from the left edge on."""


def to_page(view: View, name: str, week: Week | None = None, refresh: int | None = None) -> str:
    return _template().render(
        view=view,
        name=name,
        week=week,
        refresh=refresh,
        version=__version__,
        signs=_SIGNS,
        named_tiles=len(view.hosts) <= MAX_NAMED_TILES,
        anchors={problem.id: f"finding-{number}" for number, problem in enumerate(view.problems, 1)},
        nodes={node.host: node for node in view.census.nodes} if view.census else {},
        causes=by_cause(view.problems),
        timeline=_timeline(view),
        pool=pool,
        census=census,
        watchers=watchers,
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(Path(__file__).parent)),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted,
        duration=duration,
        moment=_moment,
        figure=lambda number: f"{number:,.0f}" if isinstance(number, int) or number >= 100 else f"{number:.1f}",
        percent=lambda part: f"{part:.2%}",
        short_name=_short_name,
        in_natural_order=_in_natural_order,
        loss_of=loss_of,
    )
    return environment.get_template("page.html")


def _timeline(view: View) -> Timeline | None:
    problems = sorted(
        [problem for problem in view.problems if problem.finding.since][:MAX_BARS],
        key=lambda problem: problem.finding.since or 0,
    )
    if not problems:
        return None
    least = (view.now - (problems[0].finding.since or 0)) / _TICKS
    step = next((60 * minutes for minutes in _MINUTES_PER_TICK if 60 * minutes >= least), (least // 86400 + 1) * 86400)
    return Timeline(problems, [int(step * ticks) for ticks in range(_TICKS, 0, -1)])


def _short_name(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0]


def _in_natural_order(hosts: Iterable[Host]) -> list[Host]:
    """Sorts ep9 before ep10, so that neighbours in a rack are neighbours on the map."""
    return sorted(hosts, key=lambda host: re.sub(r"\d+", lambda digits: digits[0].zfill(12), host.name))


def _moment(when: float) -> str:
    """Formats a time with its zone, since the page may be read elsewhere."""
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(when))
