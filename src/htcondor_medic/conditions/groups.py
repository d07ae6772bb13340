"""Jobs that are judged together, and the ways to name them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from htcondor_medic.attributes import Ad, integer, job_order, string
from htcondor_medic.conditions.job_ad import is_factory
from htcondor_medic.condor.classads import is_job, quote

JobId = tuple[int, int]


class Span(NamedTuple):
    """So many jobs, from `first` to `last`. Other jobs may lie between them."""

    first: JobId
    last: JobId
    size: int

    @property
    def is_whole(self) -> bool:
        """Whether it has every id from its first to its last."""
        return self.first[0] == self.last[0] and self.size == self.last[1] - self.first[1] + 1

    def ids(self) -> Iterator[str]:
        """Those that are known."""
        if self.is_whole:
            return (f"{self.first[0]}.{proc}" for proc in range(self.first[1], self.last[1] + 1))
        return (f"{cluster}.{proc}" for cluster, proc in dict.fromkeys((self.first, self.last)))

    def __str__(self) -> str:
        """As condor_q writes it: "12.0-29", or "12.0 ... 14.3"."""
        first = f"{self.first[0]}.{self.first[1]}"
        if self.first == self.last:
            return first
        return f"{first}-{self.last[1]}" if self.is_whole else f"{first} ... {self.last[0]}.{self.last[1]}"


class Group(NamedTuple):
    """Jobs for which one ad speaks."""

    ad: Ad
    span: Span
    is_alike: bool = True
    """False if the jobs may differ in something that a command depends on."""

    @staticmethod
    def of(ad: Ad) -> Group:
        """One job, or the jobs that a factory has yet to make."""
        cluster = integer(ad, "ClusterId")
        if not is_factory(ad):
            job = cluster, integer(ad, "ProcId")
            return Group(ad, Span(job, job, 1))
        made = integer(ad, "JobMaterializeNextProcId")
        left = max(0, (integer(ad, "JobFactoryTotalProcs") or integer(ad, "TotalSubmitProcs")) - made)
        return Group(ad, Span((cluster, made), (cluster, made + left - 1), left))


def span_of(aggregate: Ad) -> Span:
    """The jobs of one of the ads that a schedd gives when it is asked to group its jobs."""
    ids = string(aggregate, "JobIds").split()
    return Span(job_order(ids[0]), job_order(ids[-1]), integer(aggregate, "JobCount"))


def joined(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with neighbours made one."""
    result: list[Span] = []
    for span in sorted(spans):
        before = result[-1] if result and span.first[1] else None
        if before and (before.last[0], before.last[1] + 1) == span.first and before.is_whole and span.is_whole:
            result[-1] = Span(before.first, span.last, before.size + span.size)
        else:
            result.append(span)
    return result


def is_one_of(jobs: Sequence[JobId]) -> str:
    """A constraint for these jobs. Testing a few values of ProcId first halves its cost to the schedd."""
    procs = sorted({proc for _, proc in jobs})
    by_id = is_job(f"{cluster}.{proc}" for cluster, proc in jobs)
    if len(procs) == 1:
        return f"ProcId == {procs[0]} && {by_id}"
    return f"member(ProcId, {quote(procs)}) && {by_id}" if len(procs) <= 8 else by_id
