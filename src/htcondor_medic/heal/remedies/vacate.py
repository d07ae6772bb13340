"""The remedy for an orphaned claim: release that one slot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from htcondor_medic.attributes import Ad
from htcondor_medic.condor import actions
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.diagnose.faults import symptoms
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.heal.remedy import unchanged
from htcondor_medic.logs.history import Ledger
from htcondor_medic.model import Finding
from htcondor_medic.observe import idle_claims
from htcondor_medic.observe.context import Look
from htcondor_medic.store.journal import Entry
from htcondor_medic.store.state import Memory

_SETTLES_IN = 20
_STATE = ("Name", "State", "Activity", "PublicClaimId", "EnteredCurrentActivity", "RemoteScheddName")


def has_policy(config: Config) -> bool:
    """Whether the opt-in policy is in force. A later `START =` drops its clause without a word."""
    return all("MedicRelease" in config.get(knob) for knob in ("START", "IS_OWNER"))


class Vacate:
    def __init__(self, look: Look, memory: Memory) -> None:
        self._look, self._memory = look, memory

    def describe(self, findings: Sequence[Finding]) -> str:
        return f"vacate {findings[0].slots[0]}"

    def confirm(self, findings: Sequence[Finding]) -> tuple[list[Finding], dict[str, object]]:
        look, by_policy = self._look, has_policy(self._look.config)
        slots = [slot for slot in idle_claims.slots(look) if self._is_orphan(slot, findings[0].subject)]
        claims = idle_claims.question(look, slots, replace(self._memory)) if slots else []
        fresh = symptoms(Scene(Ledger(live=True), host=look.host, idle_claims=claims))
        facts: dict[str, object] = {"claim": findings[0].subject}
        if by_policy and slots:
            facts["release"] = f"{slots[0]['PublicClaimId']} {slots[0]['EnteredCurrentActivity']}"
        return unchanged(findings, fresh), facts

    def act(self, findings: Sequence[Finding], intent: Entry) -> None:
        if "release" in intent:
            return  # the hook publishes it, and the startd's own policy lets the claim go
        daemon = self._look.daemon

        def look_and_vacate(client: Client) -> None:
            # A vacate names a slot and not a claim, so nothing may come between this look and the call.
            slots = client.ads("Startd", _STATE, at=daemon.address)
            same = [slot["Name"] for slot in slots if self._is_orphan(slot, intent["claim"])]
            if same != intent["slots"]:
                raise MedicError("the slot changed at the last moment, and was left alone")
            actions.vacate(self._look.config, daemon, same[0])

        try:
            self._look.own(look_and_vacate)
        except Denied:
            raise Denied("the startd refuses the hook's account, which ALLOW_ADMINISTRATOR must include") from None

    def outcome(self, intent: Entry, age: float) -> tuple[bool, str] | None:
        claim = intent["claim"].partition(" ")[0]
        held = [
            slot for slot in idle_claims.slots(self._look) if idle_claims.subject_of(slot).partition(" ")[0] == claim
        ]
        if not held:
            return True, "the claim is released"
        if not self._is_orphan(held[0], intent["claim"]) and held[0].get("State") == "Claimed":
            return False, "the claim is in use again"
        return None if age < _SETTLES_IN + 2 * self._look.settings.period else (False, "the slot is still claimed")

    @staticmethod
    def _is_orphan(slot: Ad, subject: str) -> bool:
        return idle_claims.is_idle_claim(slot) and idle_claims.subject_of(slot) == subject
