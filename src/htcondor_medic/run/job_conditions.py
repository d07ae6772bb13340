"""A stage of the schedd's hook: judges every job, and keeps the result for `cq`. It writes nothing to the queue.

A condition is no finding. So a failure here is kept out of the pass's report, and changes no MedicStatus.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from htcondor_medic.attributes import CONDITIONS
from htcondor_medic.conditions import pilots
from htcondor_medic.conditions.gather import jobs as job_queries
from htcondor_medic.conditions.gather.jobs import Jobs
from htcondor_medic.conditions.gather.queue import read_schedd
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.gather.survey import survey
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import is_factory
from htcondor_medic.conditions.rules import faults, judge_all
from htcondor_medic.conditions.verdict import CONDITIONS as KNOWN_CONDITIONS
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.condor.deadline import Budget, within
from htcondor_medic.errors import describe
from htcondor_medic.model import Finding
from htcondor_medic.observe import pilot_sites
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.observe.watcher_findings import findings_of_watcher
from htcondor_medic.run.loop import PassResult, Stage
from htcondor_medic.store.conditions import FILE_NAME, StoredConditions, last_conditions
from htcondor_medic.store.marks import marks_of
from htcondor_medic.text import safe

MAX_JOB_BY_JOB = 500
JOBS_PER_PASS, SLOTS_PER_PASS = 2500, 1000
"""A larger queue or pool is looked at only every few passes, so that its average cost stays that of this size."""
MOST_PASSES = 10
_LEAST_SECONDS = 10


def _count_jobs(result: PassResult) -> None:
    """Judges the queue if that is due, and stores the result. Gives the number of jobs by diagnosis, if it is known."""
    context, findings = result.context, list(result.report.findings)
    result.attributes[CONDITIONS] = None
    if not (schedd := result.probes.value(SCHEDD)):
        return
    daemons, directory = context.daemons, result.storage.directory.path
    source = Source(daemons.client, context.config, daemons.own._replace(name=schedd.name))
    seconds = daemons.budget.up_to(max(context.settings.period / 2, _LEAST_SECONDS))
    now, last = time.time(), last_conditions(directory)
    if last.counts and not _has_no_collector(findings):
        findings += findings_of_watcher(source.config)
    relevant = [finding for finding in findings if faults.explains_unmarked_jobs(finding) and not finding.resolved]
    finding_ids = sorted({finding.id for finding in relevant})
    if last.passes_to_skip > 0 and last.is_fresh(now) and last.finding_ids == finding_ids:
        stored = last
        stored.passes_to_skip -= 1
    else:
        try:
            stored = _judge_queue(source, relevant, last, Budget(seconds))
        except Exception as error:
            stored = StoredConditions()
            stored.offered_by_pilots = last.offered_by_pilots
            stored.unchecked = [f"the jobs' conditions: {safe(describe(error))}"]
    stored.checked_at, stored.stale_after, stored.finding_ids = now, context.settings.stale_after, finding_ids
    stored.target = list(filter(None, source.target))
    if stored.offered_by_pilots:
        context.memory.of(pilot_sites.MEMORY)["has_pilots"] = True
    elif last.offered_by_pilots:
        context.memory.take(pilot_sites.MEMORY)
    with contextlib.suppress(OSError):  # the pass reports a state directory that cannot be written
        stored.write(directory / FILE_NAME)
    result.attributes[CONDITIONS] = stored.counts


JOB_CONDITIONS = Stage("the jobs' conditions", _count_jobs)


def _judge_queue(
    source: Source, findings: Sequence[Finding], last: StoredConditions, budget: Budget
) -> StoredConditions:
    of_hosts = [finding for finding in findings if faults.explains_by_host(finding) and finding.host]
    hosts = {str(finding.host) for finding in of_hosts}
    jobs = within(budget.left / 2, partial(_read_queue, source, hosts, sum((last.counts or {}).values())))
    result = survey(source, jobs, budget, ask_pool=not _has_no_collector(findings))
    stored = StoredConditions()
    offered = stored.offered_by_pilots = pilots.with_today(last.offered_by_pilots, result.largest_pilot, time.time())
    facts = result.facts._replace(findings=[*findings, *result.facts.findings], offered_by_pilots=offered)
    judged = judge_all(jobs.groups, facts)
    stored.unchecked = list(map(str, result.unchecked))
    if jobs.unread:
        stored.unchecked.append(f"{jobs.unread:,} jobs: there are too many kinds of job")
    stored.counts = _counts(judged, jobs.unread)
    stored.marks, stored.unconfirmed = marks_of(judged, set(last.unconfirmed).__contains__)
    stored.set_host_findings([*of_hosts, *result.facts.findings])
    queued = sum(group.span.size for group in jobs.groups if not is_factory(group.ad))
    passes = math.ceil(max(queued / JOBS_PER_PASS, result.slots_read / SLOTS_PER_PASS))
    is_worth_a_retry = result.unchecked and not last.unchecked
    stored.passes_to_skip = 0 if is_worth_a_retry else min(passes, MOST_PASSES) - 1
    return stored


def _has_no_collector(findings: Sequence[Finding]) -> bool:
    return any(map(faults.has_no_collector, findings))


def _read_queue(source: Source, hosts: set[str], last_count: int) -> Jobs:
    jobs = None if last_count > 10 * MAX_JOB_BY_JOB else job_queries.read_job_by_job(source, "true", MAX_JOB_BY_JOB)
    jobs = jobs or job_queries.read_in_groups(source, hosts=hosts)
    may_have_factories = jobs.is_job_by_job or read_schedd(source).get("JobsUnmaterialized") != 0
    return jobs._replace(groups=[*jobs.groups, *(job_queries.read_factories(source) if may_have_factories else ())])


def _counts(judged: Sequence[tuple[Group, Verdict]], unread: int) -> dict[str, int]:
    """Counts the jobs by diagnosis.

    A DAG that only waits for a node counts as running, since the node is counted too. A fault that stops a routed
    copy is another pool's to report.
    """
    counts = Counter({Condition.UNEXPLAINED: unread})
    for group, verdict in judged:
        name = Condition.RUNNING if verdict.node else verdict.diagnosis
        is_ours = name in KNOWN_CONDITIONS or not verdict.is_of_copy
        counts[name if is_ours and name.isascii() and name.isidentifier() else Condition.UNEXPLAINED] += group.span.size
    return dict((+counts).most_common())
