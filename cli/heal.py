"""`condor_medic heal`."""

from __future__ import annotations

import click

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemons_with_hooks
from htcondor_medic.heal.planner import Decision, Step
from htcondor_medic.run.heal_by_hand import Proposal, named_by
from htcondor_medic.text import printable, some


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be done, and do nothing.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.argument("targets", nargs=-1, metavar="[JOB|SLOT]...")
def heal(dry_run: bool, yes: bool, targets: tuple[str, ...]) -> int:
    """Heal this host's findings by hand, or just those of the jobs, clusters and slots named.

    It ignores MEDIC_HEAL and MEDIC_HEAL_AFTER, and keeps every other safeguard. Exits 0 if all was done or there
    was nothing to do, 1 if something was not done or failed, and 3 if something could not be checked.
    """
    status, unmatched, anything = 0, set(targets), False
    for config in daemons_with_hooks(Config.load()):
        proposal = Proposal(config, targets)
        for gap in proposal.result.context.unchecked:
            _say(f"Not checked: {gap}")
        symptoms = [symptom for decision in proposal.decisions for symptom in decision.symptoms]
        unmatched -= {target for target in targets if any(named_by(symptom, [target]) for symptom in symptoms)}
        anything |= bool(symptoms)
        steps = [_propose(proposal, decision, dry_run) for decision in proposal.decisions]
        agreed = [decision for decision, step in zip(proposal.decisions, steps) if step is Step.ACT]
        done = not agreed or ((yes or _ask()) and proposal.carry_out(agreed, _say))
        status = max(
            status, 3 * bool(proposal.result.unknown.faults), not done or Step.WAIT in steps or Step.HOLD in steps
        )
    if unmatched:
        _say(f"There is no finding that could be healed on {some(sorted(unmatched))}.")
    elif not anything:
        _say("There is nothing to heal.")
    return int(max(status, bool(unmatched)))


def _propose(proposal: Proposal, decision: Decision, dry_run: bool) -> Step:
    findings = [symptom.finding for symptom in decision.symptoms]
    first = findings[0]
    _say(f"{first.fault} ({first.cause})  {some([name for f in findings for name in f.slots or f.jobs])}")
    _say(f"  {first.reason}")
    by_knob = " No action is taken, because of MEDIC_HEAL_DRY_RUN." * (decision.step is Step.DRY_RUN)
    decision = proposal.dry_run(decision) if dry_run else decision
    due = decision.step in (Step.ACT, Step.DRY_RUN)
    _say(f"  Would {proposal.healer.describe(decision)}.{by_knob}" if due else f"  {decision.sentence}")
    return decision.step


def _ask() -> bool:
    try:
        return click.confirm("Go ahead?")
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise
        click.echo("\nNo answer, so nothing was done; --yes goes ahead without asking.")
        return False


def _say(text: str) -> None:
    click.echo(printable(text))
