"""The remedy for an orphaned claim: release that one slot."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.attributes import Ad
from htcondor_medic.condor import actions
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.faults.orphaned_claim import idle_for_no_one
from htcondor_medic.heal.remedy import BaseAction, Outcome, Published, for_second_check, unchanged
from htcondor_medic.model import Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.idle_claims import IDLE_CLAIMS, ask_schedds
from htcondor_medic.observe.probe import ProbeRunner
from htcondor_medic.observe.slots import ATTRIBUTES, claim_of, idle_period_of, is_idle_claim, read_slots
from htcondor_medic.store.journal import Details, Entry

_RELEASED_IN = 20


def has_policy(config: Config) -> bool:
    """Whether the opt-in release policy is in force. A later `START =` drops its clause."""
    return all("MedicRelease" in config.get(knob) for knob in ("START", "IS_OWNER"))


class Action(BaseAction):
    def __init__(self, context: PassContext, symptoms: Sequence[Symptom]) -> None:
        self._context = context

    def describe(self, symptoms: Sequence[Symptom]) -> str:
        return f"vacate {symptoms[0].finding.slots[0]}"

    def confirm(self, symptoms: Sequence[Symptom]) -> tuple[list[Symptom], Details]:
        context, details = for_second_check(self._context), Details(claim=symptoms[0].subject)
        slots = [slot for slot in read_slots(context) if _is_orphan(slot, symptoms[0].subject)]
        if slots and has_policy(context.config):
            details["release"] = f"{slots[0]['PublicClaimId']} {slots[0]['EnteredCurrentActivity']}"
        claims = ask_schedds(context, slots) if slots else []
        return unchanged(context, symptoms, idle_for_no_one, {IDLE_CLAIMS: claims}), details

    def act(self, symptoms: Sequence[Symptom], intent: Entry) -> None:
        if "release" in intent:
            return  # the hook publishes it, and the startd's own policy releases the claim
        config, daemons = self._context.config, self._context.daemons

        def check_and_vacate() -> None:
            # A vacate names a slot and not a claim, so nothing may come between this check and the call.
            slots = daemons.client.ads("Startd", ATTRIBUTES, at=daemons.own.address)
            same = [slot["Name"] for slot in slots if _is_orphan(slot, intent["claim"])]
            if same != intent["slots"]:
                raise MedicError("the slot changed at the last moment, and was left alone")
            actions.vacate(config, daemons.own, same[0])

        try:
            daemons.call(check_and_vacate)
        except Denied:
            raise Denied("the startd refuses the hook's account, which ALLOW_ADMINISTRATOR must include") from None

    def outcome(self, intent: Entry, age: float) -> Outcome | None:
        held = [slot for slot in read_slots(self._context) if claim_of(slot) == intent["claim"].partition(" ")[0]]
        if not held:
            return Outcome(True, "the claim is released")
        if not _is_orphan(held[0], intent["claim"]) and held[0].get("State") == "Claimed":
            return Outcome(False, "the claim is in use again")
        too_early = age < _RELEASED_IN + 2 * self._context.settings.period
        return None if too_early else Outcome(False, "the slot is still claimed")

    def attributes(self, pending: Sequence[Entry], probes: ProbeRunner, obstacle: str | None) -> Published:
        if not has_policy(self._context.config):
            return Published()
        releases = (intent for intent in pending if "release" in intent)
        return Published(
            {"MedicRelease": None}, {one["slots"][0]: {"MedicRelease": one["release"]} for one in releases}
        )


def _is_orphan(slot: Ad, subject: str) -> bool:
    return is_idle_claim(slot) and idle_period_of(slot) == subject
