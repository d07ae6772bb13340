"""A hook's whole pass: observe, diagnose, heal, publish and remember. No step's failure stops the later ones."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

from htcondor_medic.condor.config import Config
from htcondor_medic.errors import describe
from htcondor_medic.model import Finding, merge
from htcondor_medic.observe.context import Look
from htcondor_medic.observe.processes import this_moment
from htcondor_medic.publish import ads, jobs, report
from htcondor_medic.run.loop import Examination, examine
from htcondor_medic.store.journal import Journal
from htcondor_medic.store.last_pass import LastPass
from htcondor_medic.store.state import Busy, Damaged, Memory, Store

_MAX_JOURNALLED = 50
"""Findings that one pass opens in the journal. The rest follow on later passes."""


def make_round(config: Config, role: str, rest: float = 0) -> str:
    """The hook's output.

    It is empty, which leaves the last verdict standing, if another pass is at work or the last began under `rest`
    seconds ago.
    """
    look, store = Look(config, role), Store(config, role)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(store.locked(wait=min(5, look.settings.period / 2)))
            memory, keeping = _recall(look, store)
        except Busy:
            return ""
        except OSError as error:
            look.miss("the state folder", describe(error))
            memory, keeping = _recall(look, store)[0], False
        elapsed = this_moment().elapsed(memory.moment)
        return "" if elapsed is not None and elapsed < rest else _round(look, store, memory, keeping)


def retire(config: Config, role: str) -> str:
    """Takes back all that the hook has published or steered, before it is uninstalled."""
    from htcondor_medic.heal.remedies import steer

    look, store = Look(config, role), Store(config, role)
    look.unchecked.clear()  # a bad knob is no obstacle to this
    if role == "schedd" and (store.verdict.exists() or config.evaluate("CONDOR_MEDIC_RETIRED")):
        with look.at("the jobs' attributes"):
            steer.restore(look, time.time(), everything=True)
            jobs.publish(look, (), jobs.marked(look))
            jobs.forget_actions(look)
    if not look.unchecked:
        with contextlib.suppress(OSError):
            store.verdict.unlink()  # which tells `uninstall` that this is done
    return ads.cleared(role)


def _recall(look: Look, store: Store) -> tuple[Memory, bool]:
    """The memory, and whether it may be written back."""
    with look.at(f"the state file {store.state}"):
        try:
            return store.load(), True
        except Damaged:
            store.set_aside()
            look.miss(f"the state file {store.state}", "it was damaged, and is set aside; findings start anew")
            return Memory(), True
    return Memory(), False


def _round(look: Look, store: Store, memory: Memory, keeping: bool) -> str:
    exam = examine(look, memory)
    findings, last_action, releases = exam.findings, None, None
    if keeping:
        with look.at("the journal"):
            _journal_changes(look, store, memory, exam)
    if look.settings.heal or any(store.folder.glob("actions*")):
        with look.at("healing"):
            findings, last_action, releases = _heal(look, store, memory, exam, keeping)
    if look.role == "schedd" and exam.answered:
        with look.at("the jobs' attributes"):
            _mark_jobs(look, findings)
    if keeping:
        with look.at("the state folder"):
            store.save(memory)

    interval = look.config.number("UPDATE_INTERVAL" if look.role == "startd" else "SCHEDD_INTERVAL", 300)
    stale_after = int(3 * look.settings.period + 30)
    verdict = ads.Verdict(findings, look.unchecked, int(time.time()), int(interval) + stale_after, last_action)
    with contextlib.suppress(OSError):  # saving the state has told of this already
        LastPass(verdict.report, verdict.checked_at, stale_after).write(store.verdict)
    return ads.for_startd(verdict, exam.slots, releases) if look.role == "startd" else ads.for_schedd(verdict)


def _journal_changes(look: Look, store: Store, memory: Memory, exam: Examination) -> None:
    journal, current = Journal(store.folder), {finding.id: finding for finding in merge(exam.findings)}
    for name, fault in list(memory.open_findings.items()):
        if name not in current and fault not in look.blind:
            journal.write(exam.moment, "closed", name, fault, "it is over")
            del memory.open_findings[name]
    for finding in [found for name, found in current.items() if name not in memory.open_findings][:_MAX_JOURNALLED]:
        details = report.finding_to_dict(finding)
        journal.write(exam.moment, "opened", finding.id, finding.fault, finding.reason, details=details)
        memory.open_findings[finding.id] = finding.fault


def _heal(
    look: Look, store: Store, memory: Memory, exam: Examination, keeping: bool
) -> tuple[list[Finding], tuple[str, int] | None, dict[str, str] | None]:
    """The findings, with whatever holds healing back added to their advice; the last action; the claims to release."""
    from htcondor_medic.heal.healer import Door
    from htcondor_medic.heal.planner import Step
    from htcondor_medic.heal.remedies.vacate import has_policy

    door = Door(look, store, memory, exam)
    if keeping and exam.answered:
        with look.at("the journal"):
            door.settle()
    memory.rehearsed = [key for key in memory.rehearsed if key in memory.watches]
    remarks = {}
    for decision in door.plan(exam.findings, None if keeping else "the state folder cannot be used"):
        if decision.step is Step.ACT:
            decision = door.carry_out(decision)
        elif decision.step is Step.REHEARSE:
            decision = door.rehearse(decision)
        if decision.step in (Step.HOLD, Step.REHEARSE):
            remarks.update(dict.fromkeys((finding.key for finding in decision.findings), decision.sentence))
    findings = [replace(f, advice=f"{f.advice} {remarks[f.key]}") if f.key in remarks else f for f in exam.findings]
    releases = {intent["slots"][0]: intent["release"] for intent in door.unsettled if "release" in intent}
    return findings, door.last_action, releases if has_policy(look.config) else None


def _mark_jobs(look: Look, findings: Sequence[Finding]) -> None:
    current = jobs.marked(look)
    if any("MedicAvoid" in ad for ad in current.values()):
        from htcondor_medic.heal.remedies import steer

        with look.at("the steered jobs"):
            steer.restore(look, time.time(), everything=False)
    jobs.publish(look, findings, current)
