"""`condor_medic heal`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

import click

from htcondor_medic.attributes import cluster_of
from htcondor_medic.condor.config import Config
from htcondor_medic.heal.healer import Door
from htcondor_medic.heal.planner import Decision, Step, subjects
from htcondor_medic.install.selfcheck import daemons_of
from htcondor_medic.model import Finding
from htcondor_medic.observe.context import Look
from htcondor_medic.run.host_check import recall
from htcondor_medic.run.loop import examine
from htcondor_medic.store.state import Store
from htcondor_medic.text import printable, some


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be done, and do nothing.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.argument("targets", nargs=-1, metavar="[JOB|SLOT]...")
def heal(dry_run: bool, yes: bool, targets: tuple[str, ...]) -> int:
    """Heal this host's findings by hand, or just those of the jobs, clusters and slots named.

    You stand in for MEDIC_HEAL and MEDIC_HEAL_AFTER; every other safeguard holds. Exits 0 if all was done or there
    was nothing to do, 1 if something was held back or failed, and 3 if something could not be checked.
    """
    status, unmatched, anything = 0, set(targets), False
    for role, config in daemons_of(Config.load()):
        look, door, decisions = _plan(config, role, targets)
        for gap in look.unchecked:
            _say(f"Not checked: {gap.what}: {gap.why}")
        findings = [finding for decision in decisions for finding in decision.findings]
        unmatched -= {target for target in targets if any(_narrow(finding, [target]) for finding in findings)}
        anything |= bool(findings)
        steps = [_propose(door, decision, dry_run) for decision in decisions]
        agreed = [decision for decision, step in zip(decisions, steps) if step is Step.ACT]
        done = not agreed or ((yes or _ask()) and _act(config, role, targets, agreed))
        status = max(status, 3 if look.blind else 0, not done or Step.WAIT in steps or Step.HOLD in steps)
    if unmatched:
        _say(f"There is no finding that could be healed on {some(sorted(unmatched))}.")
    elif not anything:
        _say("There is nothing to heal.")
    return int(max(status, bool(unmatched)))


def _plan(config: Config, role: str, targets: Sequence[str]) -> tuple[Look, Door, list[Decision]]:
    look, store = Look(config, role, by_hand=True), Store(config, role)
    memory = recall(look, store)
    exam = examine(look, memory)
    door = Door(look, store, memory, exam)
    return look, door, door.plan(exam.findings, choose=lambda finding: _narrow(finding, targets))


def _narrow(finding: Finding, targets: Sequence[str]) -> Finding | None:
    """The part of a finding that the targets name."""
    if not targets or any(slot in targets or slot.partition("@")[0] in targets for slot in finding.slots):
        return finding
    jobs = tuple(job for job in finding.jobs if job in targets or cluster_of(job) in targets)
    return replace(finding, jobs=jobs) if jobs and not finding.slots else None


def _propose(door: Door, decision: Decision, dry_run: bool) -> Step:
    first = decision.findings[0]
    _say(f"{first.fault} ({first.cause})  {some([name for f in decision.findings for name in f.slots or f.jobs])}")
    _say(f"  {first.reason}")
    by_knob = ", but for MEDIC_HEAL_DRY_RUN" if decision.step is Step.REHEARSE else ""
    if decision.step in (Step.ACT, Step.REHEARSE) and dry_run:
        decision = door.carry_out(replace(decision, step=Step.REHEARSE))
    held = decision.step in (Step.WAIT, Step.HOLD)
    _say(f"  {decision.sentence}" if held else f"  Would {door.describe(decision)}{by_knob}.")
    return decision.step


def _ask() -> bool:
    try:
        return click.confirm("Go ahead?")
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise
        click.echo("\nNo answer, so nothing was done; --yes goes ahead without asking.")
        return False


def _act(config: Config, role: str, targets: Sequence[str], agreed: Sequence[Decision]) -> bool:
    """Says whether all went well. The admin may have taken minutes to answer, so this plans again, under the lock."""
    left = {subject for decision in agreed for subject in _subjects(decision)}
    with Store(config, role).locked(wait=60):
        look, door, decisions = _plan(config, role, targets)
        for decision in decisions:
            if decision.step is Step.ACT and _subjects(decision) <= left:
                look.renew()
                result = door.carry_out(decision)
                _say(f"Asked to {door.describe(result)}." if result.step is Step.ACT else result.sentence)
                left -= _subjects(result) if result.step is Step.ACT else set()
        if left:
            _say("Not all was done; run this again to see how things stand now.")
        time.sleep(2)
        look.renew()
        outcomes = door.settle()
    for outcome in outcomes:
        _say(f"{'Worked' if outcome['worked'] else 'Failed'}: {outcome['text']}.")
    if door.unsettled:
        _say("The hook will check the outcome: see condor_medic journal.")
    return not left and all(outcome["worked"] for outcome in outcomes)


def _subjects(decision: Decision) -> set[str]:
    return {subject for finding in decision.findings for subject in subjects(finding)}


def _say(text: str) -> None:
    click.echo(printable(text))
