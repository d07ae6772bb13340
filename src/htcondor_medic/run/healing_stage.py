"""The stage that heals. It comes before publishing, so that the same pass can say what it did, or why not."""

from __future__ import annotations

from htcondor_medic import attributes
from htcondor_medic.model import Role
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.run.cron import CRON
from htcondor_medic.run.loop import PassResult, Stage
from htcondor_medic.run.pool_pause import follow_pool_pause, healing_state


def heal(result: PassResult) -> None:
    context, state = result.context, result.state
    directory, can_store = result.storage.directory.path, result.storage.can_store
    if context.settings.heal and can_store:
        may_act = any(symptom.finding.fault in context.settings.heal for symptom in result.symptoms)
        follow_pool_pause(context, directory.parent, may_act=may_act)
    result.attributes[attributes.HEALING] = healing_state(context, directory.parent)
    if not (context.settings.heal or any(directory.glob("actions*"))):
        return
    from htcondor_medic.heal.healer import Healer
    from htcondor_medic.heal.planner import Reason, Step

    healer = Healer(context, directory, result.symptoms)
    if can_store and result.probes.value(CRON[context.role].daemon):
        with context.checking("the journal"):
            healer.check_outcomes()
    state.dry_runs = [key for key in state.dry_runs if key in state.ages]
    obstacle, remarks = None if can_store else "the state directory cannot be used", {}
    for decision in healer.plan(state.ages, population(result), obstacle):
        if decision.step is Step.ACT:
            decision = healer.carry_out(decision)
        elif decision.step is Step.DRY_RUN:
            decision = healer.dry_run(decision, state.dry_runs)
        if decision.step in (Step.HOLD, Step.DRY_RUN) or decision.reason is Reason.TOO_YOUNG:
            remarks.update(dict.fromkeys((symptom.key for symptom in decision.symptoms), decision.sentence))
    result.symptoms = [
        one.with_finding(advice=one.finding.advice.after(remarks[one.key])) if one.key in remarks else one
        for one in result.symptoms
    ]
    result.last_action, result.actions = healer.last_action, healer.latest_actions()
    for published in healer.attributes(result.probes, obstacle):
        result.attributes.update(published.on_daemon)
        result.slot_attributes.update(published.by_slot)


def population(result: PassResult) -> int:
    """What a mass failure is measured against: the host's claims, or the queue's running jobs."""
    if result.context.role is Role.STARTD:
        return sum(slot.get("State") == "Claimed" for slot in result.probes.value(SLOTS) or ())
    return schedd.running_jobs if (schedd := result.probes.value(SCHEDD)) else 0


HEALING = Stage("healing", heal)
