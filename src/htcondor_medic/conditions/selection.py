"""The arguments with which condor_release, condor_qedit and the like select exactly some jobs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from htcondor_medic.attributes import integer
from htcondor_medic.conditions.groups import Group, Span, joined
from htcondor_medic.conditions.job_ad import is_factory
from htcondor_medic.condor.classads import any_of

_FEW_IDS = 6
_SHORTEST_RANGE = 8
MAX_LENGTH = 30_000
"""Of a selection. A longer one is hard to paste."""


def selection(groups: Sequence[Group]) -> list[str] | None:
    """The arguments that select these jobs.

    None if the jobs' ids are not all known, or are too scattered.

    Only ids select, since any other attribute may be that of a further job by the time that the command is pasted.
    """
    if any(is_factory(group.ad) for group in groups):  # only a cluster's id reaches the jobs that are not made yet
        return [str(groups[0].span.first[0])]
    if not all(group.span.is_whole and group.is_alike for group in groups):
        return None
    spans, sizes = joined(group.span for group in groups), _cluster_sizes(groups)
    whole = [span.first[0] for span in spans if span.size == sizes.get(span.first[0])]
    parts = [span for span in spans if span.size != sizes.get(span.first[0])]
    by_constraint = ["-constraint", _constraint(whole, parts)]
    count = len(whole) + sum(span.size for span in parts)
    if count > MAX_LENGTH:
        return by_constraint if len(by_constraint[1]) <= MAX_LENGTH else None
    by_id = [*map(str, whole), *(job for span in parts for job in span.ids())]
    shortest = by_id if count <= _FEW_IDS else min(by_id, by_constraint, key=lambda words: len(" ".join(words)))
    return shortest if len(" ".join(shortest)) <= MAX_LENGTH else None


def _cluster_sizes(groups: Iterable[Group]) -> dict[int, int]:
    """The number of jobs in each cluster, but for factories, whose ids would select the factory too."""
    ads = (group.ad for group in groups if "JobMaterializeNextProcId" not in group.ad)
    return {integer(ad, "ClusterId"): integer(ad, "TotalSubmitProcs") for ad in ads}


def _constraint(whole: Sequence[int], parts: Sequence[Span]) -> str:
    procs: dict[int, list[tuple[int, int]]] = {}
    for span in parts:
        procs.setdefault(span.first[0], []).append((span.first[1], span.last[1]))
    clusters: dict[str, list[int]] = {"": list(whole)} if whole else {}
    for cluster, runs in procs.items():
        clusters.setdefault(f" && {_is_in('ProcId', runs)}", []).append(cluster)
    return _either([_is_in("ClusterId", _runs(ids)) + same_procs for same_procs, ids in clusters.items()])


def _runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for number in numbers:
        runs.append((runs.pop()[0] if runs and runs[-1][1] == number - 1 else number, number))
    return runs


def _is_in(name: str, runs: Sequence[tuple[int, int]]) -> str:
    is_short = [high - low + 1 < _SHORTEST_RANGE for low, high in runs]
    terms = [f"{name} >= {low} && {name} <= {high}" for (low, high), short in zip(runs, is_short) if not short]
    listed = [str(one) for (low, high), short in zip(runs, is_short) if short for one in range(low, high + 1)]
    if listed:
        terms.append(f"member({name}, {{{','.join(listed)}}})" if listed[1:] else f"{name} == {listed[0]}")
    return _either(terms)


def _either(terms: Sequence[str]) -> str:
    return any_of(terms) if terms[1:] else terms[0]
