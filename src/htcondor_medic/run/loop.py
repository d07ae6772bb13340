"""Observe and diagnose: the half of a pass that changes nothing, shared by the hooks, `check` and `heal`."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

from htcondor_medic.attributes import Ad, number
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.deadline import Budget
from htcondor_medic.diagnose import host_failures
from htcondor_medic.diagnose.faults import FAULTS, shadow_exception, symptoms
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.diagnose.tracker import Moment, track
from htcondor_medic.logs import tail
from htcondor_medic.logs.scanner import Scanner
from htcondor_medic.model import Finding
from htcondor_medic.observe import idle_claims, lock, peers, processes, removed_jobs, running_jobs, schedd
from htcondor_medic.observe.context import Look
from htcondor_medic.store.state import Memory

_LOGS = {"master": ("master",), "startd": ("master", "startd"), "schedd": ("master", "schedd", "shadow")}
_OF_JOBS = ("ClaimFailure", "LostStarter", "ShadowException", "BlackHole")


@dataclass
class Examination:
    scene: Scene
    moment: Moment
    findings: list[Finding] = field(default_factory=list)
    """One for each subject."""
    answered: bool = False
    """The daemon itself answered."""
    slots: list[Ad] = field(default_factory=list)
    population: int = 0
    """The host's claims or the queue's running jobs: what a storm is measured against."""


def examine(look: Look, memory: Memory) -> Examination:
    """Brings `memory` up to date too. What could not be looked at is left in `look`."""
    settings, now = look.settings, processes.this_moment().after(memory.moment)
    exam = Examination(Scene(memory.ledger, now.wall, look.host, look.role, period=settings.period), now)
    if settings.wants(*FAULTS):
        _observe_host(look, memory, exam)
    if look.role != "master":
        with look.at(f"the {look.role}", "OrphanedClaim", "StuckRemoval", "GhostJob", *_OF_JOBS):
            (_observe_startd if look.role == "startd" else _observe_schedd)(look, memory, exam)
    exam.findings, memory.watches = track(
        symptoms(exam.scene, settings.disabled, guard=lambda fault: look.at(fault, fault)),
        memory.watches,
        now=now,
        before=memory.moment,
        period=settings.period,
        grace_for=settings.grace_for,
        blind=look.blind,
        one_look=look.by_hand,
    )
    memory.moment = now
    return exam


def _observe_host(look: Look, memory: Memory, exam: Examination) -> None:
    if look.settings.wants("InstanceLock"):
        with look.at("the InstanceLock", "InstanceLock"):
            exam.scene = replace(exam.scene, lock=lock.inspect(look.config))
    for writer in _LOGS[look.role]:
        with look.at(f"the {writer}'s log"):
            _follow(look, memory, writer, exam.moment)
    host_failures.expire(memory.ledger, time.time(), look.settings.period)
    if look.role != "master" and look.settings.wants("CollectorUnreachable"):
        with look.at("the collectors", "CollectorUnreachable"):
            watching = any(key.startswith("CollectorUnreachable") for key in memory.watches)
            reach = peers.collectors(look, memory.ledger, watching)
            exam.scene = replace(exam.scene, collectors=reach, home_collectors=look.config.words("COLLECTOR_HOST"))


def _follow(look: Look, memory: Memory, writer: str, now: Moment) -> None:
    config = look.config if writer == look.role else look.config.of(writer)
    path = config.path(f"{writer.upper()}_LOG")
    if not path or (writer == "shadow" and not path.exists()):  # until the first job runs
        return
    scanner = Scanner(memory.ledger, "", writer, config.get("DEBUG_TIME_FORMAT").strip('"'))
    position, elapsed = memory.positions.get(writer), now.elapsed(memory.moment)
    if position and elapsed is not None:
        scanner.window = (now.wall - elapsed - 60, time.time() + 1)
    budget = Budget(look.budget.up_to(max(3, look.settings.period / 6)))
    memory.positions[writer], skipped = tail.follow(path, position, scanner, budget)
    if skipped:
        look.miss(f"part of {path.name}", skipped)


def _observe_startd(look: Look, memory: Memory, exam: Examination) -> None:
    exam.slots = idle_claims.slots(look)
    exam.answered, exam.population = True, sum(slot.get("State") == "Claimed" for slot in exam.slots)
    if look.settings.wants("OrphanedClaim") and (
        idle := idle_claims.suspects(look, exam.slots, memory, exam.scene.now)
    ):
        if not look.by_hand:
            time.sleep(idle_claims.delay(look.host, look.settings.period))
        exam.scene = replace(exam.scene, idle_claims=idle_claims.question(look, idle, memory))


def _observe_schedd(look: Look, memory: Memory, exam: Examination) -> None:
    wants, ledger, address = look.settings.wants, memory.ledger, Address.parse(look.daemon.address)
    exam.scene = replace(exam.scene, name=look.daemon.name, address=str(address))
    own = schedd.own_ad(look)
    family = processes.Family(look.daemon.address, look.config.path("SCHEDD_LOG"))
    if own is None:
        exam.scene = replace(exam.scene, silent_schedd=family.schedd or True)
        look.miss("the job queue", "the schedd does not answer", "StuckRemoval", "GhostJob", *_OF_JOBS)
        return
    name = own.get("Name", look.daemon.name)
    exam.answered, exam.population = True, len(family.shadows) or int(number(own, "TotalRunningJobs"))
    exam.scene = replace(exam.scene, name=name)
    if wants("StuckRemoval"):
        with look.at("the removed jobs", "StuckRemoval"):
            removed = removed_jobs.removed(look, family, memory)
            exam.scene = replace(exam.scene, removed=removed, removal_backlog=removed_jobs.backlog(look, len(removed)))
    if wants(*_OF_JOBS):
        with look.at("the jobs that the logs name", *_OF_JOBS):
            queue = schedd.queue(look, ledger)
            shadow_exception.sort_evictions(ledger, queue)
            exam.scene = replace(exam.scene, queue=queue)
    if wants("GhostJob"):
        with look.at("the running jobs", "GhostJob"):
            exam.scene = replace(exam.scene, unbacked=running_jobs.unbacked(look, name, family, memory, time.time()))
    if wants("ClaimFailure"):
        with look.at("the jobs behind those that fail", "ClaimFailure"):
            exam.scene = replace(exam.scene, behind=schedd.behind(look, ledger, exam.scene.queue))
        with look.at("the pending claims", "ClaimFailure"):
            exam.scene = replace(exam.scene, pending=peers.pending_claims(look, own, memory))
    if wants(*_OF_JOBS):
        with look.at("the hosts that the logs name"):
            exam.scene = replace(exam.scene, peers=peers.execute_points(look, name, ledger, exam.scene.pending))
