"""Finds the jobs that someone asks about, and judges them. It reads only what an ordinary user may."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from htcondor_medic.attributes import CONDITIONS, Ad, cluster_of, integer, job_id, job_order, number
from htcondor_medic.commands import change_jobs
from htcondor_medic.conditions import pilots
from htcondor_medic.conditions.answers import Answer, answers_for
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.gather import jobs as job_queries
from htcondor_medic.conditions.gather.jobs import Jobs
from htcondor_medic.conditions.gather.machines import SAMPLE, read_sample
from htcondor_medic.conditions.gather.queue import MAX_ENDED, read_history, read_recent_failures
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.gather.survey import survey
from htcondor_medic.conditions.groups import Group, Span
from htcondor_medic.conditions.job_ad import has_left_queue, is_dagman, is_factory
from htcondor_medic.conditions.rules import judge, judge_all
from htcondor_medic.conditions.rules.faults import explains_by_host
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.condor.classads import any_of, quote
from htcondor_medic.condor.deadline import Budget, attempt, started
from htcondor_medic.errors import MedicError
from htcondor_medic.explain import job_files, raised_requests
from htcondor_medic.explain.collector import ask_collector
from htcondor_medic.explain.findings import findings_for, who_acts
from htcondor_medic.explain.schedd import schedd_failure
from htcondor_medic.model import Finding, Unchecked
from htcondor_medic.observe.watcher_findings import findings_of_watcher
from htcondor_medic.store.conditions import last_conditions
from htcondor_medic.store.directory import HookDirectory

T = TypeVar("T")
Judged = list[tuple[Group, Verdict]]

MAX_JOB_BY_JOB = 2000
MAX_READ_FOR_COMMANDS = 20_000
MAX_DAG_DEPTH = 20
_QUEUE_DEADLINE = 600
"""HTCondor's own timeouts end a query to a silent schedd long before this. One that still sends is not cut off."""
_DEADLINE, _SAMPLE_DEADLINE = 60, 2


@dataclass(frozen=True)
class Inquiry:
    schedd: str
    version: str = ""
    answers: Sequence[Answer] = ()
    missing: Sequence[str] = ()
    """Ids that were asked about and not found."""
    findings_of_schedd: Sequence[Finding] = ()
    """Open findings that name no job."""
    unchecked: Sequence[Unchecked] = ()


def inquire(source: Source, ids: Sequence[str], owners: Sequence[str]) -> Inquiry:
    """Judges jobs for someone who asked.

    About the jobs with these ids or owners; with neither, all. An id is "12" or "12.3".

    Raises `schedd.ScheddFailure` if the schedd is down or silent.
    """
    with started(_SAMPLE_DEADLINE, {None: partial(read_sample, source)}) as result_of:
        report = findings_for(source, time.time())
        findings = [*report.findings, *findings_of_watcher(source.config, source.collector)]
        hosts = {finding.host for finding in findings if explains_by_host(finding) and finding.host}
        jobs = _read_queue(source, ids, owners, hosts)
        if jobs.to_match and isinstance(sample := result_of(None), list) and len(sample) == SAMPLE:
            source = source._replace(samples={source.collector: sample})
    ended, unchecked = _read_ended(source, ids, jobs.groups)
    if owners and not ids:
        ended, unchecked = _read_failures(source, owners)
    jobs = jobs._replace(groups=[*jobs.groups, *ended])
    judged, gaps = _judge(source, jobs, findings, faults_checked=not report.unchecked)
    unchecked = [*gaps, *unchecked, *_unread(jobs)]
    answers = answers_for(judged, source.target)
    if ids and not owners:  # a DAG comes before its nodes, and a job that is not made yet before its siblings
        answers.sort(key=lambda answer: not any(_has(span, name) for span in answer.spans for name in ids))
    if not ids:
        answers.sort(key=lambda answer: has_left_queue(answer.job))
    return Inquiry(
        source.schedd.name,
        source.schedd.version,
        answers,
        [name for name in ids if not any(_has(group.span, name) for group in jobs.groups) and jobs.is_job_by_job],
        [
            finding
            for finding in report.findings
            if not (finding.resolved or finding.job_count or explains_by_host(finding))
        ],
        [*(report.unchecked if jobs.groups else ()), *unchecked],
    )


def judge_queue(
    source: Source, ids: Sequence[str], owners: Sequence[str], seconds: float
) -> tuple[Judged, list[Unchecked]]:
    """As `inquire`, with only what the schedd's hook would read: no files, and no jobs that have left the queue."""
    findings = [*findings_for(source, time.time()).findings, *findings_of_watcher(source.config, source.collector)]
    jobs = _read_queue(source, ids, owners, set())
    result = survey(source, jobs, Budget(seconds))
    facts = result.facts._replace(findings=[*findings, *result.facts.findings], who_acts=who_acts)
    return judge_all(jobs.groups, facts), [*result.unchecked, *_unread(jobs)]


def hooks_counts(source: Source) -> Ad | None:
    """The jobs by diagnosis, as the schedd's ad counts them. None if the schedd has no hook."""
    constraint = f"Name == {quote(source.schedd.name)} && MedicCheckedAt isnt undefined"
    ads = ask_collector(source.client, source.collector, "Schedd", [CONDITIONS], constraint)
    return None if not ads else counts if isinstance(counts := ads[0].get(CONDITIONS), dict) else {}


def _unread(jobs: Jobs) -> list[Unchecked]:
    why = "there are too many kinds of job; ask about them by id"
    return [Unchecked(f"{jobs.unread:,} jobs", why)] if jobs.unread else []


def _judge(
    source: Source, jobs: Jobs, findings: Sequence[Finding], *, faults_checked: bool
) -> tuple[Judged, Sequence[Unchecked]]:
    result = survey(source, jobs, Budget(_DEADLINE), asked={job_id(group.ad) for group in jobs.groups})
    findings = [*findings, *result.facts.findings]
    facts = result.facts._replace(findings=findings, who_acts=who_acts, faults_checked=faults_checked)
    ended_nodes = [job for nodes in (facts.queue.ended_nodes if facts.queue else {}).values() for job in nodes[:20]]
    ads = [*(group.ad for group in jobs.groups), *ended_nodes]
    facts = facts._replace(files=job_files.read(ads, is_on_access_point=source.is_local))
    if source.is_local and result.largest_pilot:
        offered = last_conditions(HookDirectory(source.config.of("schedd")).path).offered_by_pilots
        facts = facts._replace(offered_by_pilots=pilots.with_today(offered, result.largest_pilot, facts.now))
    asked = {group.span for group in jobs.groups}
    judged = [pair for pair in judge_all([*jobs.groups, *result.offered], facts) if pair[0].span in asked]
    return raised_requests.checked(source, _one_by_one(source, jobs.constraint, judged, facts), facts), result.unchecked


def _one_by_one(source: Source, constraint: str, judged: Judged, facts: Facts) -> Judged:
    """Reads the jobs of each group that a command would change, since a command needs their ids and own verdicts."""
    result, budget, left = [], Budget(_DEADLINE), MAX_READ_FOR_COMMANDS
    for group, verdict in judged:
        is_exact = group.span.size == 1 or (group.is_alike and group.span.is_whole) or is_factory(group.ad)
        members = None
        if not is_exact and change_jobs(verdict.advice.commands) and group.span.size <= left:
            members = attempt(budget.left, partial(job_queries.read_members, source, group, constraint, left))
        if not isinstance(members, list):
            result.append((group, verdict))
            continue
        left -= len(members)
        known = {job_id(other.ad) for other, _ in judged if other.span.size == 1}
        members = [one for one in members if job_id(one.ad) not in known]
        result += [(one, verdict if group.is_alike else judge(one.ad, facts)) for one in members]
    return result


def _read_queue(source: Source, ids: Sequence[str], owners: Sequence[str], hosts: set[str]) -> Jobs:
    """Reads these jobs, the nodes of the DAGs among them, and the jobs that their factories have yet to make."""
    of_owners = [f"Owner == {quote(owner)}" for owner in owners]
    terms = [*map(_has_id, ids), *of_owners] or ["true"]
    clusters = [*(_has_id(cluster_of(name)) for name in ids), *of_owners] or ["true"]
    jobs = _ask_schedd(source, partial(_read_with_nodes, source, terms, hosts))
    if ids and not owners and all("." in name and any(_has(g.span, name) for g in jobs.groups) for name in ids):
        return jobs
    factories = _ask_schedd(source, partial(job_queries.read_factories, source, any_of(clusters)))
    if ids and not owners:
        factories = [group for group in factories if any(_has(group.span, name) for name in ids)]
        if more := [cluster for group in factories if (cluster := str(group.span.first[0])) not in ids]:
            return _read_queue(source, [*ids, *more], owners, hosts)
    return jobs._replace(groups=[*jobs.groups, *factories])


def _ask_schedd(source: Source, call: Callable[[], T]) -> T:
    began = time.monotonic()
    result = attempt(_QUEUE_DEADLINE, call)
    if isinstance(result, MedicError):
        raise schedd_failure(source, result, time.monotonic() - began)
    return result


def _read_with_nodes(source: Source, terms: list[str], hosts: set[str]) -> Jobs:
    jobs = Jobs()
    for _ in range(MAX_DAG_DEPTH):
        constraint = any_of(terms) if terms[1:] else terms[0]
        few = job_queries.read_job_by_job(source, constraint, MAX_JOB_BY_JOB)
        jobs = few or job_queries.read_in_groups(source, constraint, hosts)
        of_nodes = {f"DAGManJobId == {group.span.first[0]}" for group in jobs.groups if is_dagman(group.ad)}
        if of_nodes <= set(terms) or not any(term.startswith("ClusterId") for term in terms):
            break
        terms = sorted({*terms, *of_nodes})
    return jobs


def _read_ended(source: Source, ids: Sequence[str], queued: Sequence[Group]) -> tuple[list[Group], list[Unchecked]]:
    """The jobs of these ids that have left the queue."""
    ended: dict[str, Ad] = {}
    budget = Budget(_DEADLINE)
    for name in ids:
        present = [group for group in queued if _has(group.span, name)]
        if present and ("." in name or not _has_lost_jobs(present)):
            continue
        submitted = min((number(group.ad, "QDate") for group in present), default=0)
        result = attempt(budget.left, partial(_read_history, source, name, submitted))
        if isinstance(result, MedicError):
            return list(map(Group.of, ended.values())), [Unchecked("the history", str(result))]
        ended.update((job_id(job), job) for job in reversed(result))
    in_queue = {job_id(group.ad) for group in queued if not is_factory(group.ad)}
    is_cut = len(ended) >= MAX_ENDED
    unchecked = [Unchecked("older jobs", f"only the last {MAX_ENDED} of a cluster are read from the history")] * is_cut
    return [Group.of(job) for name, job in ended.items() if name not in in_queue], unchecked


def _read_failures(source: Source, owners: Sequence[str]) -> tuple[list[Group], list[Unchecked]]:
    """Reads the owners' recent failures.

    A job that fails leaves the queue at once, so its owner may never have seen its id.
    """
    result = attempt(_DEADLINE, partial(read_recent_failures, source, owners))
    if isinstance(result, MedicError):
        return [], [Unchecked("the jobs that have lately failed", str(result))]
    return list(map(Group.of, result)), []


def _read_history(source: Source, name: str, submitted: float) -> list[Ad]:
    """Reads a job or a cluster from the history.

    The history is searched only back to when the cluster was submitted, which its last job tells.
    """
    if "." in name or not submitted:
        last = read_history(source, _has_id(name), 1)
        if "." in name or not last or integer(last[0], "TotalSubmitProcs") == 1:
            return last
        submitted = number(last[0], "QDate")
    return read_history(source, _has_id(name), MAX_ENDED, submitted)


def _has_lost_jobs(cluster: Sequence[Group]) -> bool:
    return sum(group.span.size for group in cluster) < integer(cluster[0].ad, "TotalSubmitProcs")


def _has(span: Span, name: str) -> bool:
    if "." in name:
        return span.first <= job_order(name) <= span.last
    return span.first[0] <= int(name) <= span.last[0]


def _has_id(name: str) -> str:
    cluster, _, proc = name.partition(".")
    return f"ClusterId == {int(cluster)}" + (f" && ProcId == {int(proc)}" if proc else "")
