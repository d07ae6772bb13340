"""What the job router's log says that it cannot do, as far as the jobs' ads confirm it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from htcondor_medic.attributes import JobStatus, job_id, job_order, string
from htcondor_medic.condor.classads import is_job
from htcondor_medic.condor.router import ROUTER, destination, has_router
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import Messages
from htcondor_medic.logs.notes import Topic
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import daemon_log, log_of
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD

LOG = Messages()
COPIES = "routed copies"
"""The subject of the finding on copies. That of a route's finding is its name."""
_JOB = r"\d{1,10}\.\d{1,10}"
_NOT_SUBMITTED: Topic[tuple[str, str, int, float]] = Topic("not routed")
"""About a job: that job, its route, how often it was tried, and when last."""
_TRIES_AGAIN_WITHIN = 600
_NOT_REMOVED: Topic[tuple[str, str]] = Topic("copy not removed")
"""About a copy: that copy, and its source."""
_GONE = (None, JobStatus.REMOVED, JobStatus.COMPLETED)


class RouterFailures(NamedTuple):
    not_submitted: Mapping[str, Sequence[str]] = {}
    """By route: the idle jobs that it has failed to submit more than once, and that have no copy."""
    orphans: tuple[str, ...] = ()
    """The copies that are idle, held or running, though their sources have been removed."""
    destination: str = ""


@LOG.on((ROUTER,), "JobRouter failure (src=", rf"(?P<source>{_JOB}),route=(?P<route>.{{1,100}}?)\): failed to submit")
def _not_submitted(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    job = found["source"]
    _, _, times, _ = history.notes.recall(line, _NOT_SUBMITTED, job) or ("", "", 0, 0)
    history.notes.remember(line, _NOT_SUBMITTED, (job, found["route"], times + 1, line.time or 0), job)


@LOG.on((ROUTER,), "JobRouter (src=", rf"(?P<source>{_JOB}),dest=(?P<copy>{_JOB})[^)]*\): failed to remove dest job")
def _not_removed(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, _NOT_REMOVED, (found["copy"], found["source"]), found["copy"])


def _observe(context: PassContext, seen: Observations) -> RouterFailures:
    if not has_router(context.config):
        return RouterFailures()
    notes = daemon_log(ROUTER, may_be_missing=True).run(context, seen).notes
    failed, copies = notes.all(_NOT_SUBMITTED), dict(notes.all(_NOT_REMOVED))
    if not (failed or copies):
        return RouterFailures()
    try:
        return _confirmed(context, failed, copies)
    except MedicError as error:  # which must not keep other removed jobs from being healed
        context.mark_unchecked("the routed copies", str(error), {COPIES, *(route for _, route, *_ in failed)})
        return RouterFailures()


def _confirmed(
    context: PassContext, failed: Sequence[tuple[str, str, int, float]], copies: Mapping[str, str]
) -> RouterFailures:
    """Reads both queues, and forgets the failures that are over."""
    notes, daemons = context.memory.history.notes, context.daemons
    wanted = ("ClusterId", "ProcId", "JobStatus", "RoutedFromJobId")
    sources = queue.jobs_by_id(daemons, wanted, [*(job for job, *_ in failed), *copies.values()])
    schedd, _ = daemons.call(partial(destination, daemons.client, context.config, daemons.own))
    constraint = (
        f"RoutedFromJobId isnt undefined && JobStatus != {JobStatus.REMOVED} && JobStatus != {JobStatus.COMPLETED}"
    )
    constraint += "" if failed else f" && {is_job(copies)}"
    open_copies = {
        job_id(ad): string(ad, "RoutedFromJobId")
        for ad in daemons.call(partial(daemons.client.jobs, schedd, wanted, constraint))
    }
    routed, not_submitted, orphans = set(open_copies.values()), dict[str, list[str]](), []
    for job, route, times, last in failed:
        is_idle = sources.get(job, {}).get("JobStatus") == JobStatus.IDLE
        if job in routed or not is_idle or context.now.wall - last > _TRIES_AGAIN_WITHIN:
            notes.forget(log_of(ROUTER), _NOT_SUBMITTED, job)
        elif times > 1:
            not_submitted.setdefault(route, []).append(job)
    for copy, source in copies.items():
        if open_copies.get(copy) != source:
            notes.forget(log_of(ROUTER), _NOT_REMOVED, copy)
        elif sources.get(source, {}).get("JobStatus") in _GONE:
            orphans.append(copy)
    return RouterFailures(not_submitted, tuple(sorted(orphans, key=job_order)), schedd.name or "of this host")


ROUTER_FAILURES = Probe("the job router", _observe, needs=[SCHEDD])
