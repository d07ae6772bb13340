"""The remedy for a black hole, on the execute point itself: close it to new jobs.

The hook only publishes attributes, and the opt-in policy in START does the rest. The host is closed for as long as the
intent has no outcome and the hook keeps `MedicQuarantinedUntil` ahead of the clock.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TypedDict

from htcondor_medic.attributes import list_in, number
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.black_hole import on_host
from htcondor_medic.faults.black_hole.on_host import NodeFailures
from htcondor_medic.heal.remedy import BaseAction, Outcome, Published
from htcondor_medic.model import Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import ProbeRunner
from htcondor_medic.observe.watcher_ads import watcher_ads
from htcondor_medic.store.journal import Details, Entry

PERIODS_AHEAD = 5
FIRST_TRIAL, LONGEST_WAIT = 15, 240
"""In periods. Before the first, one job may try whose owner has not failed there."""
_NOT_FOR = "MedicTrialNotFor"
_MOST_OWNERS = 20


class _Memory(TypedDict, total=False):
    until: int
    ended_because: str
    owners: list[str]
    """Those whose jobs had failed when the host closed."""


class Action(BaseAction):
    def __init__(self, context: PassContext, symptoms: Sequence[Symptom]) -> None:
        self._context = context
        self._memory: _Memory = context.memory.of("quarantine")
        self._asks = False

    def describe(self, symptoms: Sequence[Symptom]) -> str:
        return f"close {symptoms[0].finding.host} to new jobs"

    def confirm(self, symptoms: Sequence[Symptom]) -> tuple[list[Symptom], Details]:
        """Checks that the watcher has granted the closing.

        A dry run asks for no grant, since it would keep that from a host that needs it.
        """
        if self._context.by_hand:
            raise MedicError("only the hook can keep a host closed, and it needs MEDIC_HEAL = BlackHole")
        self._asks = not self._context.settings.dry_run
        if not (self._context.settings.dry_run or _is_granted(self._context)):
            raise MedicError(
                "the watcher has not granted the closing. It grants none for the last open machine, or for more than a"
                " tenth of the pool"
            )
        return list(symptoms), {}

    def act(self, symptoms: Sequence[Symptom], intent: Entry) -> None:
        self._memory.pop("ended_because", None)
        self._memory.pop("owners", None)
        self._memory["until"] = _ahead(self._context)

    def outcome(self, intent: Entry, age: float) -> Outcome | None:
        if not on_host.is_proven(self._context.memory):
            return Outcome(True, "the fault is over, and the host is open again")
        if self._memory.get("until", 0) > self._context.now.wall:
            return None
        return Outcome(False, f"the quarantine has ended: {self._memory.get('ended_because', 'it was not renewed')}")

    def attributes(self, pending: Sequence[Entry], probes: ProbeRunner, obstacle: str | None) -> Published:
        """Asks for the grant, and keeps the host closed.

        Unlike other actions a quarantine lasts, so whatever would keep it from starting also ends it.
        """
        attributes: dict[str, object] = {"MedicQuarantineAsked": True} if self._asks else {}
        for intent in pending:
            node, settings = probes.value(on_host.OWN_FAILURES), self._context.settings
            is_wanted = intent["fault"] in settings.heal - settings.disabled and not settings.dry_run
            if not is_wanted or (node and not node.may_close):
                obstacle = "the configuration no longer asks for it"
            attributes.update(keep_closed(self._context, intent, node, obstacle))
        return Published(attributes)


def keep_closed(
    context: PassContext, intent: Entry, node: NodeFailures | None, obstacle: str | None
) -> dict[str, object]:
    """The attributes of a closed host. Where the failures or the grant cannot be read, the closing is not extended."""
    memory: _Memory = context.memory.of("quarantine")
    if not obstacle and node:
        with contextlib.suppress(MedicError):
            if _is_granted(context):
                memory["until"] = _ahead(context)
            else:
                obstacle = "the watcher no longer grants it"
    if obstacle:
        memory.update({"until": 0, "ended_because": obstacle})
        return {}
    attributes: dict[str, object] = {"MedicQuarantineAsked": True, "MedicQuarantinedUntil": memory.get("until")}
    if node and node.proof:
        failing = node.proof.get("owners", [])
        has_had_early_trial = memory.setdefault("owners", failing) != failing
        if context.now.wall >= next_trial(intent["time"], node.proof["last_failure"], context.settings.period):
            attributes["MedicTrialAt"] = node.job_starts
        elif 0 < len(failing) <= _MOST_OWNERS and not has_had_early_trial and _NOT_FOR in context.config.get("START"):
            attributes.update({"MedicTrialAt": node.job_starts, _NOT_FOR: ",".join(failing)})
    return {**attributes, "MedicQuarantine": f"BlackHole: {intent['reason']}"}


def next_trial(closed_at: float, last_failure: float, period: float) -> float:
    """Each trial job that fails doubles the wait."""
    start = max(closed_at, last_failure)
    return start + min(FIRST_TRIAL * period + (start - closed_at), LONGEST_WAIT * period)


def _ahead(context: PassContext) -> int:
    return int(context.now.wall + PERIODS_AHEAD * context.settings.period)


def _is_granted(context: PassContext) -> bool:
    wanted = ("MedicLeads", "MedicCheckedAt", "MedicStaleAfter", "MedicGranted")
    leaders = [
        ad
        for ad in watcher_ads(context.config, wanted, context.daemons.budget.up_to(context.daemons.timeout))
        if ad.get("MedicLeads") is True
        and context.now.wall - number(ad, "MedicCheckedAt") < number(ad, "MedicStaleAfter")
    ]
    if not leaders:
        raise MedicError("no watcher runs on the central manager, and each closing needs its grant")
    return all(context.host in list_in(ad, "MedicGranted") for ad in leaders)
