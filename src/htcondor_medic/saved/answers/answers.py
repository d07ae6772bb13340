"""The answers for the jobs of saved input. Each job is judged as of the time at which its file ends."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, string
from htcondor_medic.conditions import job_ad
from htcondor_medic.conditions.answers import MAX_LISTED, Answer, answers_for
from htcondor_medic.conditions.facts import Facts, Files, Queue
from htcondor_medic.conditions.groups import Group, Span
from htcondor_medic.conditions.rules import judge, one_host
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import on_host, quoted, without_numbers
from htcondor_medic.facts.holds import FIRST_VACATE_CODE
from htcondor_medic.faults.catalog import who_acts
from htcondor_medic.model import Advice, Finding, Who
from htcondor_medic.saved.answers import analysed, fits
from htcondor_medic.saved.answers.merging import merged, quoted_holds, records_of
from htcondor_medic.saved.jobs.dagman import Dag
from htcondor_medic.saved.jobs.id_set import IdSet
from htcondor_medic.saved.jobs.records import NO_ID, Form, JobRecord
from htcondor_medic.saved.read import Contents

_MANY_STARTS = 10
_NO_COMMAND = "(No command is shown, because the input does not give the job's id.)"
_MAY_BE_OVER = "A ShadowLog does not show a later release or removal."
_ONE_FOR_EACH_JOB = ("shadow", "dagman")
"""The daemons that serve one job, on the access point."""


def answers(contents: Contents, findings: Sequence[Finding]) -> list[Answer]:
    jobs, dags = contents.jobs, contents.dags
    records, counted = merged(jobs, dags)
    judge_of_jobs = _Judge(contents, findings, records)
    judged = [
        (Group.of(ad), verdict) for ad, verdict in map(judge_of_jobs.judge, [*records, *quoted_holds(jobs, records)])
    ]
    judged += filter(None, (_failed_before(dag, contents) for dag in dags))
    for record, ids in counted:
        ad, verdict = judge_of_jobs.judge(record)
        judged += [(Group(ad, span), verdict) for span in _spans(ids)]
    covered_by_dag = {
        job for dag in dags for job, node in dag.nodes.items() if dag.record.has_ended or not node.has_ended
    }
    in_other_files = {job for _, job in jobs.records}
    return answers_for(
        (group, _without_id(verdict, at) if integer(group.ad, "ClusterId") == NO_ID else verdict)
        for at, (group, verdict) in enumerate(one_host.doubt_owners(judged))
        if verdict.is_marked or (job := job_id(group.ad)) not in covered_by_dag or job in in_other_files
    )


def _without_id(verdict: Verdict, number: int) -> Verdict:
    """The verdict on a job whose id is not known: it shares no answer, and gets no command that needs the id."""
    verdict = verdict._replace(topic=f"{NO_ID} {number}")
    if verdict.node or not verdict.advice.commands:
        return verdict
    return verdict._replace(advice=Advice(verdict.who, f"{verdict.advice.text} {_NO_COMMAND}"))


def _failed_before(dag: Dag, contents: Contents) -> tuple[Group, Verdict] | None:
    """The verdict on a DAG that has failed and has been started again, while the log shows no better outcome."""
    if not (before := dag.unresolved_failure):
        return None
    ad, verdict = _Judge(contents._replace(dags=[before]), (), list(records_of(before))).judge(before.record)
    again = f" as job {dag.job}" if dag.has_an_id else ""
    reason = f"{verdict.reason} It has been started again{again}, and the log does not show how that ends."
    advice = "Do not submit it again now. Read the end of its dagman.out: unless the cause was fixed, it fails again."
    return Group.of(ad), verdict._replace(reason=reason, waiting_helps=None, advice=Advice(Who.OWNER, advice))


class _Judge:
    def __init__(self, contents: Contents, findings: Sequence[Finding], records: Sequence[JobRecord]) -> None:
        self._contents = contents
        self._dags = {dag.job: dag for dag in contents.dags}
        self._facts = Facts(0, [finding for finding in findings if not finding.resolved], who_acts, False)
        self._faults = {job: finding for finding in reversed(self._facts.findings) for job in finding.jobs}
        self._nodes: dict[int, list[Ad]] = {}
        for record in records:
            if "DAGManJobId" in record.ad:
                self._nodes.setdefault(integer(record.ad, "DAGManJobId"), []).append(self._ad_of(record))

    def judge(self, record: JobRecord) -> tuple[Ad, Verdict]:
        ad = self._ad_of(record)
        job, file_ends = job_id(ad), self._contents.history.ends.get(record.log, 0)
        is_log = record.form in (Form.EVENTS, Form.DAGMAN)
        facts = self._facts._replace(now=max(record.time or 0, file_ends if is_log else 0))
        analysis = self._contents.jobs.analyses.get(job) if job_ad.needs_a_slot(ad) else None
        if job_ad.is_dagman(ad):
            facts = self._with_nodes(ad, facts)
        elif analysis:
            fit = fits.fit_of(ad, analysis)
            facts = facts._replace(fits={job: fit}, pool=fits.pool_of(ad, analysis, fit))
        verdict = judge(ad, facts)
        if verdict.diagnosis == Condition.UNEXPLAINED and job_ad.needs_a_slot(ad):
            verdict = _with_last_try(analysed.waiting(ad, analysis) if analysis else verdict, ad)
        if record.has_ended and record.form is Form.EVENTS and integer(ad, "NumJobStarts") >= _MANY_STARTS:
            verdict = _with_restarts(verdict, ad, facts)
        if (finding := self._faults.get(job)) and finding.fault == verdict.diagnosis:
            verdict = verdict._replace(advice=finding.advice)  # the logs show better than the cause who must act
        if record.form is Form.SHADOW:
            verdict = verdict._replace(reason=f"{verdict.reason} {_MAY_BE_OVER}")
        cited = (record.quote.evidence,) if record.quote else ()
        return ad, verdict._replace(evidence=(*cited, *(verdict.evidence if record.form is Form.AD else ())))

    def _ad_of(self, record: JobRecord) -> Ad:
        """The job's ad, with the attributes that the schedd's hook would have given it."""
        ad = dict(job_ad.from_json(record.ad))
        finding = self._faults.get(job_id(ad))
        if record.has_ended:
            ad[job_ad.LEFT_QUEUE] = "ServerTime" not in ad
        elif finding and "MedicFault" not in ad and _is_still_hit(ad, finding):
            ad.update(MedicFault=finding.fault, MedicCause=finding.cause)
            ad.update(MedicReason=finding.reason, MedicAdvice=str(finding.advice))
        return ad

    def _with_nodes(self, ad: Ad, facts: Facts) -> Facts:
        cluster, dag = integer(ad, "ClusterId"), self._dags.get(job_id(ad))
        nodes = self._nodes.get(cluster, [])
        ended = [node for node in nodes if job_ad.status_of(node) in (JobStatus.COMPLETED, JobStatus.REMOVED)]
        if dag and dag.failed_nodes:
            ended = [node for node in ended if string(node, "DAGNodeName") in dag.failed_nodes]
        ended.sort(key=lambda node: -integer(node, "ClusterId"))
        queued = [node for node in nodes if job_ad.status_of(node) not in (JobStatus.COMPLETED, JobStatus.REMOVED)]
        is_whole = bool(dag and (dag.is_whole or dag.is_failing_to_submit))
        files = Files(rescue_file=dag.rescue_file, dagman_log=tuple(dag.lines)) if dag else Files()
        return facts._replace(
            queue=Queue({}, {}, {cluster: queued}, is_whole, {cluster: ended}), files={job_id(ad): files}
        )


def _with_last_try(verdict: Verdict, ad: Ad) -> Verdict:
    """Adds why an idle job's last run was ended, if that is known."""
    if not (why := string(ad, "VacateReason")):
        return verdict
    reason = f"{verdict.reason} Its last try{on_host(ad)} was ended with: {quoted(why)}"
    is_an_error = 0 < integer(ad, "VacateReasonCode") < FIRST_VACATE_CODE
    quiet = verdict.quiet and not is_an_error
    return verdict._replace(reason=reason, topic=verdict.topic + without_numbers(why), quiet=quiet)


def _with_restarts(ending: Verdict, ad: Ad, facts: Facts) -> Verdict:
    """Adds a job's evictions to the verdict on its ending, since the next such job will lose as much time."""
    before = judge({**ad, "JobStatus": JobStatus.IDLE, "NumJobStarts": integer(ad, "NumJobStarts") - 1}, facts)
    if before.diagnosis != Condition.RESTARTING or before.cause != "Evicted":
        return ending
    ending = ending._replace(reason=f"{ending.reason} Before that: {before.reason}", topic=f"{ending.topic} restarts")
    return ending._replace(advice=before.advice) if ending.who is Who.NOBODY else ending


def _is_still_hit(ad: Ad, finding: Finding) -> bool:
    """Whether a job that a finding lists has not since been held, or started on another host."""
    is_there = (
        string(ad, "RemoteHost").rpartition("@")[2].lower() == finding.host or finding.daemon in _ONE_FOR_EACH_JOB
    )
    return job_ad.status_of(ad) == JobStatus.IDLE or (job_ad.is_active(ad) and is_there)


def _spans(ids: IdSet) -> Iterator[Span]:
    """The first jobs one by one, for the answer's list, and then all the others."""
    first = list(itertools.islice(ids.in_order(), MAX_LISTED + 1))
    yield from (Span(job, job, 1) for job in first[:MAX_LISTED])
    if first[MAX_LISTED:]:
        yield Span(first[-1], next(ids.in_order(reverse=True)), len(ids) - MAX_LISTED)
