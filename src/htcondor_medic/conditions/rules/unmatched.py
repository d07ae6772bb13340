"""What the verdicts on a job that no machine takes have in common."""

from __future__ import annotations

from htcondor_medic import commands
from htcondor_medic.commands import Command
from htcondor_medic.conditions import machine_words, pilots
from htcondor_medic.conditions.analysis.results import Edit, Fit, Shortfall
from htcondor_medic.conditions.facts import Facts, Growth
from htcondor_medic.conditions.rules.faults import lost_hosts
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.conditions.words import amount
from htcondor_medic.condor.classads import literal
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import safe, some


def reason_for(fit: Fit, first: str = "") -> str:
    """What keeps the job off the machines that it was meant for. `first` replaces the words for the main obstacle."""
    group = fit.groups[0] if fit.groups else None
    told = [machine_words.sentences(one, group) for one in group.obstacles[bool(first) : 3]] if group else []
    return " ".join(dict.fromkeys(filter(None, [first, *told, *map(machine_words.of_origin, fit.origins)])))


def advice_for(fit: Fit, step: str, without_edits: str = "") -> Advice:
    """The owner's next step, and then the edits with which a machine was seen to take the job."""
    if not fit.edits:
        return Advice(Who.OWNER, f"{step} {without_edits}".strip())
    computed = {origin.attribute for origin in fit.origins if origin.transform and origin.inputs}
    own = [edit for edit in fit.edits if edit.attribute != "Requirements" and edit.attribute not in computed]
    lines = " and ".join(map(machine_words.submit_line, own))
    text = f"{step} With {lines} in its submit file, it would match." if lines else f"{step} It would then match."
    if not all(edit.is_for_queue for edit in fit.edits):
        return Advice(Who.OWNER, text)
    return Advice(Who.OWNER, f"{text} To change it in the queue:", sum(map(_command, fit.edits), ()))


def for_machines_seen(verdict: Verdict, fit: Fit, facts: Facts) -> Verdict:
    """Weakens a verdict that rests on all of the pool's machines, where there may be others."""
    pool = facts.pool
    growth = list(pool.may_grow) if pool else []
    may_grow = "a machine that fits it is asleep" if fit.sleeping else growth[0].value if growth else ""
    if (
        growth == [Growth.PILOTS]
        and not (fit.sleeping or (pool and pool.incomplete))
        and (seen := _no_pilot(fit, facts))
    ):
        advice = "Ask for less, or ask the admin whether the factory can send a pilot of that size."
        reason = f"{verdict.reason} {seen}"
        return verdict._replace(waiting_helps=None, reason=reason, advice=Advice(Who.UNKNOWN, advice))
    if may_grow:
        doubt = f"That is true of the machines seen now. Others may yet come, because {may_grow}."
    elif pool and pool.incomplete:
        doubt = f"That is true of the machines seen now. {pool.incomplete}"
    elif down := hosts_down(facts):
        return verdict._replace(reason=f"{verdict.reason} Not compared, because they are down: {safe(some(down, 3))}.")
    else:
        return verdict
    advice = "If it does not start, check its requests, and ask the admin whether such machines exist."
    return verdict._replace(
        waiting_helps=None, reason=f"{verdict.reason} {doubt}", advice=Advice(Who.UNKNOWN, advice), quiet=True
    )


def _no_pilot(fit: Fit, facts: Facts) -> str:
    """A sentence, if no pilot of the last days was large enough either."""
    short = fit.mismatch
    if not isinstance(short, Shortfall) or (most := pilots.most_of(facts.offered_by_pilots, short.resource)) is None:
        return ""
    days = f"This schedd has seen pilots on {len(facts.offered_by_pilots)} of the last {pilots.DAYS} days"
    size = f"more than {amount(short.resource, most)}" if most else "any"
    return f"{days}, and none had {size}." if short.largest <= most < short.asked else ""


def hosts_down(facts: Facts) -> list[str]:
    """The execute points that are known to be lost or turned off."""
    return sorted(
        {*(str(finding.host) for finding in lost_hosts(facts)), *(facts.pool.turned_off if facts.pool else ())}
    )


def _command(edit: Edit) -> tuple[Command, ...]:
    if edit.attribute == "Requirements":
        return commands.SET_REQUIREMENTS(requirements=edit.value)
    if edit.attribute.startswith("Request") and type(edit.value) is int:
        return commands.SET_REQUEST(resource=edit.attribute.removeprefix("Request"), amount=edit.value)
    return commands.SET_ATTRIBUTE(attribute=edit.attribute, value=literal(edit.value))
