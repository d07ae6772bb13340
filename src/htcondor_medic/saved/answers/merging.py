"""Makes one record of each job from all the files that show it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from htcondor_medic.attributes import JobStatus, integer, job_id, number, string
from htcondor_medic.conditions.job_ad import has_failed
from htcondor_medic.saved.jobs import event_log
from htcondor_medic.saved.jobs.dagman import Dag
from htcondor_medic.saved.jobs.id_set import IdSet
from htcondor_medic.saved.jobs.records import NO_ID, Alike, Form, JobRecord, JobRecords, new_ad

_ZONES_DIFFER_BY = 900
_OF_A_DAG = ("DAG_", "DAGMan", "DAGNode", "Cmd", "JobUniverse", "Arguments")


def merged(jobs: JobRecords, dags: Sequence[Dag]) -> tuple[list[JobRecord], list[Alike]]:
    """The jobs that have records, and those that are only counted."""
    ended = IdSet()
    settled = {job for dag in dags for job in dag.earlier_jobs} - {dag.job for dag in dags} - {f"{NO_ID}.0"}
    for alike in jobs.ended.values():
        ended |= alike.ids
    versions: dict[tuple[str, str], list[JobRecord]] = {}
    for record in (*jobs.records.values(), *(record for dag in dags for record in records_of(dag))):
        versions.setdefault((job_id(record.ad), record.log if _id(record)[0] == NO_ID else ""), []).append(record)
    records = [_newest(same) for all_versions in versions.values() for same in _by_submission(all_versions)]
    records = [record for record in records if record.has_ended or _id(record) not in ended]
    known = IdSet()
    for record in records:
        known.add(*_id(record))
    counted = [Alike(alike.record, alike.ids - known) for alike in jobs.ended.values()]
    known |= ended
    for alike in (*_running(jobs), _waiting(jobs)):
        counted.append(alike._replace(ids=alike.ids - known))
        known |= alike.ids
    records = [record for record in _without_retried(records) if job_id(record.ad) not in settled]
    records = _without_service_jobs(records, dags)
    return records, [alike for alike in counted if len(alike.ids)]


def _id(record: JobRecord) -> tuple[int, int]:
    return record.ad["ClusterId"], record.ad["ProcId"]


def records_of(dag: Dag) -> Iterator[JobRecord]:
    """The records of a DAG's own job and of its nodes' jobs."""
    if dag.has_a_state:
        yield dag.record
    for node in dag.nodes.values():
        yield replace(node, ad={**node.ad, "DAGManJobId": dag.record.ad["ClusterId"]})


def _by_submission(versions: list[JobRecord]) -> Iterable[list[JobRecord]]:
    """Groups the records of one id by their submit times, in any zone, since two schedds can give out the same id."""
    same: list[list[JobRecord]] = []
    for record in sorted(versions, key=lambda record: not _submitted_at(record)):
        apart = ((_submitted_at(record) or _submitted_at(group[0])) - _submitted_at(group[0]) for group in same[:20])
        is_same = (abs(gap) < 86400 and (gap + 60) % _ZONES_DIFFER_BY <= 120 for gap in apart)
        if (at := next((at for at, fits in enumerate(is_same) if fits), None)) is None:
            same.append([record])
        else:
            same[at].append(record)
    return same


def _submitted_at(record: JobRecord) -> float:
    return number(record.ad, "QDate") if record.dated else 0


def _newest(versions: list[JobRecord]) -> JobRecord:
    """The newest record, with the attributes of the others that agree with it on the job's status."""
    if len(versions) == 1:
        return versions[0]
    has_times = all(one.time for one in versions) and len({one.dated for one in versions}) == 1
    newest = max(
        versions, key=lambda one: (one.has_ended, one.time if has_times else one.form is Form.LISTING, one.form)
    )
    agreeing = [one for one in versions if one.ad["JobStatus"] == newest.ad["JobStatus"]]
    agreeing.sort(key=lambda one: (one.form, one is newest))
    ad = {name: value for one in versions for name, value in one.ad.items() if name.startswith(_OF_A_DAG)}
    ad.update(item for one in agreeing for item in one.ad.items())
    if newest.form is Form.DAGMAN or any(one.form is Form.DAGMAN for one in agreeing):  # its own ad lags by minutes
        ad.update(item for one in versions if one.form is Form.DAGMAN for item in one.ad.items() if "DAG_" in item[0])
    return replace(agreeing[-1], ad=ad)


def _without_retried(records: list[JobRecord]) -> list[JobRecord]:
    """Leaves out the failed jobs of each DAG node of which a later job has succeeded."""

    def node_of(record: JobRecord) -> tuple[object, str]:
        return integer(record.ad, "DAGManJobId") or record.log, string(record.ad, "DAGNodeName")

    def has_succeeded(record: JobRecord) -> bool:
        return record.ad["JobStatus"] == JobStatus.COMPLETED and not has_failed(record.ad)

    last_success = {node_of(one): _id(one)[0] for one in sorted(filter(has_succeeded, records), key=_id)}
    return [
        one
        for one in records
        if not (one.has_ended and node_of(one)[1] and _id(one)[0] < last_success.get(node_of(one), 0))
        or has_succeeded(one)
    ]


def _without_service_jobs(records: list[JobRecord], dags: Sequence[Dag]) -> list[JobRecord]:
    """Leaves out the jobs that a DAG removed when it succeeded, as it does those of its SERVICE nodes."""
    succeeded = [dag for dag in dags if dag.has_succeeded]
    nodes = {job for dag in succeeded for job in dag.nodes}
    clusters = {str(_id(dag.record)[0]) for dag in succeeded}

    def is_left_over(record: JobRecord) -> bool:
        remover = re.search(r"DAGManJobId =\?= (\d+)", string(record.ad, "RemoveReason"))
        is_node = job_id(record.ad) in nodes or bool(remover and remover[1] in clusters)
        return is_node and record.ad["JobStatus"] != JobStatus.COMPLETED

    return [record for record in records if not is_left_over(record)]


def quoted_holds(jobs: JobRecords, records: Sequence[JobRecord]) -> list[JobRecord]:
    """The holds with no job id, except those that only repeat another job's reason, or a part of it."""
    if not jobs.quoted_holds:
        return []
    names = ("HoldReason", "LastHoldReason", "VacateReason")
    known = {_letters(string(record.ad, name)) for record in records for name in names} - {""}
    found = []
    for record in sorted(jobs.quoted_holds.values(), key=lambda record: -len(record.ad["HoldReason"])):
        reason = _letters(record.ad["HoldReason"])
        if not any(reason in other or other in reason for other in known):
            known.add(reason)
            found.append(record)
    return found


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z]+", "", text)


def _running(jobs: JobRecords) -> Iterator[Alike]:
    ids, first = IdSet(), min(jobs.running.items(), key=lambda item: item[0][1], default=None)
    for _, job in jobs.running:
        ids.add(*map(int, job.split(".")))
    if first:
        (log, job), (time, dated, host) = first
        record = JobRecord(new_ad(job, JobStatus.IDLE), Form.EVENTS, log, time, dated)
        event_log.start(record.ad, host or "", time or 0)
        yield Alike(record, ids)


def _waiting(jobs: JobRecords) -> Alike:
    return Alike(JobRecord(new_ad(f"{NO_ID}.0", JobStatus.IDLE), Form.EVENTS, ""), jobs.submitted)
