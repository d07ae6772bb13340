"""Spares the schedd most of the grouping of a long queue, by starting from the autoclusters that it keeps anyway.

An autocluster that lies within one cluster has one owner. So its fresh jobs, those that are idle and have never
started, are one group, and their number is what the autocluster's other groups leave.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from htcondor_medic.attributes import Ad, JobStatus, integer
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.groups import JobId, Span, span_of
from htcondor_medic.conditions.job_ad import status_of
from htcondor_medic.condor.classads import has_any, to_plain


class Fresh(NamedTuple):
    span: Span
    """Its ends are the autocluster's, and need not be fresh."""
    representative: JobId


class Autoclusters(NamedTuple):
    narrow: Mapping[int, Span]
    """Those that lie within one cluster."""
    all_but_fresh: str
    """A constraint for every job that is not a fresh one of those."""


def read_autoclusters(source: Source) -> Autoclusters | None:
    """None if the narrow ones have too few of the jobs to save the schedd any work."""
    ads = (to_plain(ad, ("AutoClusterId", "JobCount", "JobIds")) for ad in source.client.autoclusters(source.schedd))
    spans = {integer(ad, "AutoClusterId"): span_of(ad) for ad in ads if "JobIds" in ad}
    narrow = {autocluster: span for autocluster, span in spans.items() if span.first[0] == span.last[0]}
    total = sum(span.size for span in spans.values())
    if sum(span.size for span in narrow.values()) <= 0.75 * total:
        return None
    terms = [f"JobStatus != {JobStatus.IDLE.value}", "NumShadowStarts isnt undefined"]
    if source.client.total(source.schedd, "Jobs") != total:
        terms.append("AutoClusterId is undefined")
    if wide := spans.keys() - narrow.keys():
        terms.append(has_any("AutoClusterId", wide))
    return Autoclusters(narrow, " || ".join(terms))


def is_fresh(job: Ad) -> bool:
    return status_of(job) == JobStatus.IDLE and "NumShadowStarts" not in job


def fresh_jobs(narrow: Mapping[int, Span], others: Sequence[Ad]) -> dict[int, Fresh] | None:
    """From the groups of `all_but_fresh`. None if some autocluster has fresh jobs, and the id of none is known."""
    sizes, taken = {autocluster: span.size for autocluster, span in narrow.items()}, set()
    for group in others:
        span = span_of(group)
        taken |= {span.first, span.last}
        if (autocluster := group.get("AutoClusterId")) in sizes:
            sizes[autocluster] -= span.size
    fresh = {}
    for autocluster, (first, last, _) in narrow.items():
        if sizes[autocluster] > 0:
            if {first, last} <= taken:
                return None
            fresh[autocluster] = Fresh(Span(first, last, sizes[autocluster]), last if first in taken else first)
    return fresh
