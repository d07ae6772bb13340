"""Reads jobs from a schedd. A short queue is read job by job. A long one is grouped by the schedd."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from htcondor_medic.attributes import Ad, JobStatus, Universe, integer, job_id, string
from htcondor_medic.conditions import job_ad
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.groups import Group, is_one_of, span_of
from htcondor_medic.conditions.rules import ATTRIBUTES
from htcondor_medic.condor.classads import quote, to_plain

MAX_KINDS = 3000
"""How many groups of a long queue are read, the largest first."""
MAX_SINGLES = 1000
"""How many of a long queue's unusual jobs are read one by one."""

_KEY = (
    "JobStatus",
    "AutoClusterId",
    "User",
    "AccountingGroup",
    "NumShadowStarts",
    "HoldReasonCode",
    "HoldReasonSubCode",
    "MedicFault",
)
"""Jobs in which these are equal are judged together."""
_DIGEST = "JobMaterializeDigestFile"
_REQUEST_VARIES = re.compile(r"(?im)^[\w.+]*(?:request|require|gpus_)[\w.]*(?:@=|=.*\$)")
_UNUSUAL = (
    f"JobUniverse == {Universe.SCHEDULER.value} || JobUniverse == {Universe.LOCAL.value}"
    " || JobCoolDownExpiration > time() || JobDisconnectedDate isnt undefined"
    " || JobCurrentReconnectAttempt isnt undefined || TransferQueued"
)
"""What sets a job apart from the others of its group."""


Kinds = Sequence[tuple[str, Sequence[str]]]
"""For each kind of idle job: one job's whole ad as text, and the ids of the groups that it stands for."""


class Jobs(NamedTuple):
    groups: Sequence[Group] = ()
    to_match: Kinds = ()
    is_job_by_job: bool = True
    unread: int = 0
    constraint: str = "true"
    """It chose the jobs of a long queue."""


def read_job_by_job(source: Source, constraint: str, limit: int) -> Jobs | None:
    """Reads each job that meets the constraint. None if there are more jobs than the limit."""
    if constraint == "true" and source.client.job_classads(source.schedd, ["ClusterId"], constraint, limit + 1)[limit:]:
        return None  # which has cost the schedd next to nothing
    ads = source.client.job_classads(source.schedd, (), constraint, limit + 1)
    if len(ads) > limit:
        return None
    read = [(Group.of(job_ad.from_classad(ad, ATTRIBUTES)), ad) for ad in ads]
    return Jobs(sorted((group for group, _ in read), key=lambda group: group.span), kinds_to_match(read))


def read_in_groups(source: Source, constraint: str = "true", hosts: Collection[str] = ()) -> Jobs:
    """Has the schedd group its jobs, and reads one of each group. Those that run or ran on `hosts` are all read."""
    # The schedd applies the constraint to the groups' own ads too.
    selected = constraint if constraint == "true" else f"ClusterId is undefined || ({constraint})"
    found = source.client.group_classads(source.schedd, _KEY, selected)
    aggregates = [to_plain(ad, (*_KEY, "JobCount", "JobIds")) for ad in found]

    def key_of(ad: Ad) -> str:
        return repr([ad.get(name) for name in _KEY])

    spans = {key_of(aggregate): span_of(aggregate) for aggregate in aggregates}
    total = sum(span.size for span in spans.values())
    largest = sorted(spans, key=lambda key: -spans[key].size)[:MAX_KINDS]

    read = []
    for ad in _singles(source, constraint, aggregates, hosts):
        group = Group.of(job_ad.from_classad(ad, ATTRIBUTES))
        if (own := spans.get(key := key_of(group.ad))) and own.size:
            spans[key] = own._replace(size=own.size - 1)
            read.append((group, ad))
    singles = {group.span.first for group, _ in read}
    # A group's first job stands for it. If that is one of the singles, or has changed meanwhile, its last job does.
    ends = {key: sorted(spans[key][:2], key=singles.__contains__) for key in largest if spans[key].size}
    representatives = _by_id(source, [first for first, _ in ends.values()])
    represented = {key_of(job) for job, _ in representatives}
    representatives += _by_id(source, [other for key, (_, other) in ends.items() if key not in represented])
    for job, ad in sorted(representatives, key=lambda pair: ((own := Group.of(pair[0]).span).first in singles, own)):
        if (own := spans.pop(key_of(job), None)) and own.size:
            read.append(
                (Group(job, own, own.first == own.last or (job_ad.needs_a_slot(job) and "AutoClusterId" in job)), ad)
            )
    # Idle jobs that have no autocluster yet may differ in any way, so one of them cannot be matched for all.
    alike = [(group, ad) for group, ad in read if group.span.size == 1 or "AutoClusterId" in group.ad]
    groups = sorted((group for group, _ in read), key=lambda group: group.span)
    return Jobs(groups, kinds_to_match(alike), False, total - sum(group.span.size for group in groups), constraint)


def read_members(source: Source, group: Group, constraint: str, limit: int) -> list[Group] | None:
    """The jobs of one of `read_in_groups`'s groups. None if there are more than the limit.

    Jobs that are alike keep the group's ad, so only their ids are read.
    """
    same = " && ".join(f"{name} =?= {quote(group.ad.get(name))}" for name in _KEY)
    names = ("ClusterId", "ProcId", "TotalSubmitProcs") if group.is_alike else ATTRIBUTES
    ads = source.client.job_classads(source.schedd, names, f"({constraint}) && {same}", limit + 1)
    if len(ads) > limit:
        return None
    return [
        Group.of({**group.ad, **to_plain(ad, names)} if group.is_alike else job_ad.from_classad(ad, ATTRIBUTES))
        for ad in ads
    ]


def read_factories(source: Source, constraint: str = "true") -> list[Group]:
    """The jobs that factories have yet to make."""
    attributes = [_DIGEST, *(name for name in ATTRIBUTES if name != "ProcId")]
    ads = [
        {**job_ad.from_classad(ad, ATTRIBUTES), job_ad.ASKS_THE_SAME: _asks_the_same(source, to_plain(ad, [_DIGEST]))}
        for ad in source.client.factory_classads(source.schedd, attributes, constraint)
    ]
    return [group for ad in ads if job_ad.is_factory(ad) and (group := Group.of(ad)).span.size]


def _asks_the_same(source: Source, factory: Ad) -> bool:
    """Whether all of a factory's jobs have the same requests.

    The schedd's copy of the submit file still has the macros that differ from job to job.
    """
    digest, spool = Path(string(factory, _DIGEST)), source.config.of("schedd").path("SPOOL")
    try:
        is_readable = source.is_local and spool and digest.resolve().is_relative_to(spool.resolve())
        return bool(is_readable) and not _REQUEST_VARIES.search(digest.read_text(errors="replace"))
    except OSError:
        return False


def _by_id(source: Source, jobs: Sequence[tuple[int, int]]) -> list[tuple[Ad, Any]]:
    ads = source.client.job_classads(source.schedd, (), is_one_of(jobs), len(jobs)) if jobs else []
    return [(job_ad.from_classad(ad, ATTRIBUTES), ad) for ad in ads]


def _singles(source: Source, constraint: str, aggregates: Sequence[Ad], hosts: Collection[str]) -> list[Any]:
    """Reads the jobs that their group's representative cannot stand for.

    The queue is not searched if none of its groups can hold such a job.
    """
    terms = []
    if any("AutoClusterId" not in ad and job_ad.status_of(ad) == JobStatus.IDLE for ad in aggregates):
        terms.append(f"JobStatus == {JobStatus.IDLE.value} && AutoClusterId is undefined")
    if any("NumShadowStarts" in ad or job_ad.is_active(ad) for ad in aggregates):
        on_hosts = (
            f" || member(splitSlotName(RemoteHost ?: LastRemoteHost)[1], {quote(sorted(hosts))})" if hosts else ""
        )
        # Most jobs have never started, and the first test spares the schedd the others for them.
        terms.append(f"(NumShadowStarts isnt undefined || JobStatus == 2) && ({_UNUSUAL}{on_hosts})")
    if not terms:
        return []
    return source.client.job_classads(source.schedd, (), f"({constraint}) && ({' || '.join(terms)})", MAX_SINGLES)


def kinds_to_match(read: Iterable[tuple[Group, Any]]) -> Kinds:
    kinds: dict[object, tuple[Any, list[str]]] = {}
    for group, ad in read:
        if job_ad.needs_a_slot(group.ad):
            kinds.setdefault(_kind(group.ad), (ad, []))[1].append(job_id(group.ad))
    return [(repr(ad), jobs) for ad, jobs in kinds.values()]


def _kind(job: Ad) -> object:
    """A key that is equal for jobs that fit the same machines in the same way."""
    if kind := job_ad.kind_of(job):
        return kind, string(job, "AccountingGroup"), integer(job, "JobUniverse"), integer(job, "MinHosts")
    return job_id(job)
