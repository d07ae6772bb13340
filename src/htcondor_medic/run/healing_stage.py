"""The stage that heals. It comes before publishing, so that the same pass can say what it did, or why not."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from htcondor_medic.attributes import HEALING
from htcondor_medic.faults import black_hole
from htcondor_medic.faults.black_hole.on_host import OWN_FAILURES
from htcondor_medic.model import Role
from htcondor_medic.run.loop import PassResult
from htcondor_medic.run.pool_pause import follow_pool_pause, healing_state
from htcondor_medic.run.roles import HOOKS

if TYPE_CHECKING:
    from htcondor_medic.heal.healer import Healer


def heal(directory: Path, result: PassResult, *, can_store: bool) -> None:
    context, state = result.context, result.state
    if context.settings.heal and can_store:
        may_act = any(finding.fault in context.settings.heal for finding in result.findings)
        follow_pool_pause(context, directory.parent, may_act=may_act)
    result.attributes[HEALING] = healing_state(context, directory.parent)
    if not (context.settings.heal or any(directory.glob("actions*"))):
        return
    from htcondor_medic.heal.healer import Healer
    from htcondor_medic.heal.planner import Step

    hook, healer = HOOKS[context.role], Healer(context, directory, result.findings)
    daemon = result.probes.value(hook.daemon)
    if can_store and daemon:
        with context.checking("the journal"):
            healer.check_outcomes()
    state.dry_runs = [key for key in state.dry_runs if key in state.ages]
    obstacle, remarks = None if can_store else "the state directory cannot be used", {}
    for decision in healer.plan(state.ages, hook.population(daemon) if daemon else 0, obstacle):
        if decision.step is Step.ACT:
            if context.role is Role.STARTD and decision.findings[0].fault == black_hole.FAULT.name:
                result.attributes["MedicQuarantineAsked"] = True
            decision = healer.carry_out(decision)
        elif decision.step is Step.DRY_RUN:
            decision = healer.dry_run(decision, state.dry_runs)
        if decision.step in (Step.HOLD, Step.DRY_RUN):
            remarks.update(dict.fromkeys((finding.key for finding in decision.findings), decision.sentence))
    result.findings = [replace(one, healing=remarks[one.key]) if one.key in remarks else one for one in result.findings]
    result.last_action = healer.last_action
    if context.role is Role.STARTD:
        _release_claims(result, healer)
        _quarantine(result, healer, obstacle)


def _release_claims(result: PassResult, healer: Healer) -> None:
    from htcondor_medic.heal.remedies.vacate import has_policy

    if has_policy(result.context.config):
        result.attributes["MedicRelease"] = None
        for intent in healer.without_outcome:
            if "release" in intent:
                result.slot_attributes[intent["slots"][0]] = {"MedicRelease": intent["release"]}


def _quarantine(result: PassResult, healer: Healer, obstacle: str | None) -> None:
    """Unlike other actions it lasts, so whatever would keep it from starting also ends it."""
    context, name = result.context, black_hole.FAULT.name
    for intent in (intent for intent in healer.without_outcome if intent["fault"] == name):
        from htcondor_medic.heal.remedies.quarantine import keep_closed

        node, settings = result.probes.value(OWN_FAILURES), context.settings
        if name not in settings.heal - settings.disabled or settings.dry_run or (node and not node.may_close):
            obstacle = "the configuration no longer asks for it"
        result.attributes.update(keep_closed(context, intent, node, obstacle or healer.obstacle()))
