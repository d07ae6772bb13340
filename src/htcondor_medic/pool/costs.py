"""What two of the watcher's findings cost, which only the slots' ads show: a lost host's jobs, and the cores that stay
free while no job can be matched."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from htcondor_medic.attributes import Ad, count_in, host_in, text_in
from htcondor_medic.facts.slots import why_closed
from htcondor_medic.faults.catalog import names_with, reach_of
from htcondor_medic.model import Reach
from htcondor_medic.pool.problems import Problem, worst_problem_first
from htcondor_medic.pool.view import View
from htcondor_medic.reports.hooks import Slot


def is_lost_host(problem: Problem) -> bool:
    finding = problem.finding
    return reach_of(finding.fault, finding.cause) is Reach.LOST_HOST and any(one.cores for one in finding.machines)


def is_stall(problem: Problem) -> bool:
    """Whether the whole pool's matchmaking has stopped. Where one schedd is left out, others can use the cores."""
    finding = problem.finding
    return reach_of(finding.fault, finding.cause) is Reach.ALL_IDLE_JOBS and not finding.schedd and not problem.wasted


def with_costs(view: View, slots: Sequence[Ad]) -> View:
    """Adds these costs to the view's problems.

    `slots` are static and partitionable ones. A lost host's stay in the collector until they expire.
    """

    def costed(problem: Problem) -> Problem:
        if is_lost_host(problem):
            hosts = set(problem.hosts)
            return _with_jobs(problem, sum(_jobs_on(slot) for slot in slots if host_in(slot) in hosts))
        return replace(problem, wasted=list(_left_free(problem, view, slots))) if is_stall(problem) else problem

    problems = {problem.id: costed(problem) for problem in view.problems}
    hosts = [
        replace(host, problems=[problems[one.id] for one in host.problems]) if host.problems else host
        for host in view.hosts
    ]
    return replace(view, problems=sorted(problems.values(), key=worst_problem_first), hosts=hosts)


def _jobs_on(slot: Ad) -> int:
    if slot.get("PartitionableSlot") is True:
        return count_in(slot, "NumDynamicSlots") or 0
    return int(slot.get("State") == "Claimed")


def _with_jobs(problem: Problem, jobs: int) -> Problem:
    first, *others = problem.reports
    finding = replace(problem.finding, unlisted_jobs=jobs)
    return replace(problem, finding=finding, reports=[first._replace(finding=finding), *others])


def _left_free(stall: Problem, view: View, slots: Sequence[Ad]) -> Iterator[tuple[Slot, float]]:
    """One core for each job that waits, as far as the free cores of open hosts with no fault of their own go."""
    wanted, seconds = stall.finding.job_count, max(0.0, view.now - (stall.finding.since or view.now))
    faulty = {host.name for host in view.hosts if any(one.wasted for one in host.problems)}
    closing = names_with(Reach.CLOSED_HOST)
    for slot in slots:
        is_free = slot.get("State") == "Unclaimed" and host_in(slot) not in faulty
        cores = min(wanted, count_in(slot, "Cpus") or 0) if is_free else 0
        if cores and not why_closed(slot, view.now, closing):
            wanted -= cores
            yield Slot(text_in(slot, "Name"), host_in(slot), cores, True, 0), seconds
