"""Counts failures over several logs, where one failure may stand in two of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable

from htcondor_medic.logs.failures import FailureSeries


def count_failures(all_series: Iterable[FailureSeries], jobs: Container[str] | None = None) -> int:
    """Counts the failures in these series, each once.

    Files of one kind add up, unless they show one job over the same time. Of two kinds, the fuller one counts.
    """
    spans: dict[tuple[str, str], dict[str, tuple[float, float, int]]] = {}
    without_job = Counter[str]()
    for series in all_series:
        without_job[series.writer] += max(0, series.count - sum(one.times for one in series.jobs.values()))
        for job, one in series.jobs.items():
            if jobs is None or job in jobs:
                by_log = spans.setdefault((job, series.writer), {})
                first, last, times = by_log.get(series.log, (one.first or 0, one.last or 0, 0))
                by_log[series.log] = min(first, one.first or 0), max(last, one.last or 0), times + one.times
    by_job, by_writer = Counter[str](), without_job
    for (job, writer), by_log in spans.items():
        times = _without_overlap(by_log.values())
        by_job[job], by_writer[writer] = max(by_job[job], times), by_writer[writer] + times
    return max(sum(by_job.values()), *by_writer.values(), 0)


def _without_overlap(spans: Iterable[tuple[float, float, int]]) -> int:
    total, most, end = 0, 0, float("-inf")
    for first, last, times in sorted(spans):
        total, most = (total, max(most, times)) if first <= end else (total + most, times)
        end = max(end, last)
    return total + most
