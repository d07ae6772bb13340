"""The last seven days of the history, in the shapes that the page draws."""

from __future__ import annotations

import datetime
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.errors import MedicError, describe
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.store import history_queries
from htcondor_medic.store.history import FILE_NAME
from htcondor_medic.store.history_queries import IncidentSpan

DAYS = 7
MAX_LANES = 7
"""Further faults share the last lane."""
_CELLS = DAYS * 96
"""A lane is drawn in quarters of an hour, so its size does not grow with the number of incidents."""


class Stretch(NamedTuple):
    """As parts of the week."""

    start: float
    length: float


class Lane(NamedTuple):
    fault: str
    incidents: int
    core_hours: list[float]
    """On each day."""
    stretches: list[Stretch]
    """When it had an open incident."""

    @property
    def colour(self) -> str:
        """Gives the fault's own colour. Turning by the golden angle keeps the hues apart."""
        if self.fault not in FAULTS:
            return "#c3c8cf" if self.fault == history_queries.PLANNED_WORK else "#79828d"
        number = list(FAULTS).index(self.fault)
        return f"hsl({(200 + number * 137.5) % 360:.0f} 65% {(40, 52, 64)[number % 3]}%)"


class Week(NamedTuple):
    days: Sequence[datetime.date] = ()
    lanes: Sequence[Lane] = ()
    watched: Sequence[Stretch] = ()
    problem: str = ""
    """Why there is no history to draw."""

    @property
    def core_hours(self) -> list[float]:
        return [sum(lane.core_hours[day] for lane in self.lanes) for day in range(len(self.days))]


def read_week(directory: Path | None, now: float) -> Week:
    """Reads the last seven days from the history in `directory`, which is the watcher's on this host."""
    today = datetime.date.fromtimestamp(now)
    dates = [today + datetime.timedelta(days) for days in range(1 - DAYS, 2)]
    midnights = [datetime.datetime.combine(date, datetime.time()).timestamp() for date in dates]
    try:
        if not (directory and (path := directory / FILE_NAME).exists()):
            return Week(problem="The watcher keeps the history. Write this page on the central manager to see it")
        spans, watched = history_queries.spans(path, midnights[0]), history_queries.watched(path, midnights[0])
    except (OSError, MedicError) as error:
        return Week(problem=f"The history cannot be read: {describe(error)}")
    return Week(dates[:-1], _lanes(spans, midnights), _stretches(watched, midnights))


def _lanes(spans: Sequence[IncidentSpan], midnights: Sequence[float]) -> list[Lane]:
    costs: Counter[str] = Counter()
    for span in spans:
        costs.update({span.fault: round(span.core_hours) + 1})
    named = [fault for fault, _ in costs.most_common(MAX_LANES - (len(costs) > MAX_LANES))]
    groups: dict[str, list[IncidentSpan]] = {fault: [] for fault in named}
    for span in spans:
        groups.setdefault(span.fault if span.fault in named else "Other faults", []).append(span)
    return [
        Lane(
            fault,
            len(group),
            [sum(_core_hours(span, start, end) for span in group) for start, end in zip(midnights, midnights[1:])],
            _stretches(((span.since, span.since + span.seconds) for span in group), midnights),
        )
        for fault, group in groups.items()
    ]


def _core_hours(span: IncidentSpan, start: float, end: float) -> float:
    """Gives the part of an incident's cost between two times, as if it were spread evenly."""
    seconds = max(1, span.seconds)
    return span.core_hours * max(0, min(end, span.since + seconds) - max(start, span.since)) / seconds


def _stretches(times: Iterable[tuple[int, int]], midnights: Sequence[float]) -> list[Stretch]:
    cell, covered = (midnights[-1] - midnights[0]) / _CELLS, set[int]()
    for since, until in times:
        first, last = (int((moment - midnights[0]) // cell) for moment in (since, until))
        covered.update(range(max(0, first), min(_CELLS, last + 1)))
    runs = (list(cells) for inside, cells in itertools.groupby(range(_CELLS), covered.__contains__) if inside)
    return [Stretch(run[0] / _CELLS, len(run) / _CELLS) for run in runs]
