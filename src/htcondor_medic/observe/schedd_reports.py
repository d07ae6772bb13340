"""The schedds' newest reports: on a job, before the schedd's ad has it; or in the ad of a schedd with no jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypedDict

from htcondor_medic.attributes import CHANGED_AT, Ad, integer, string, text_in
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.condor.deadline import gather
from htcondor_medic.observe.context import PassContext
from htcondor_medic.reports.in_queue import has_just_started, is_newer, is_protected, is_stale, read_report

MAX_SCHEDDS = 24
"""In one pass. With more, they take turns."""
_TIMEOUT = 5


class _Memory(TypedDict, total=False):
    reports: dict[str, Ad]
    """By schedd. The job that had one may have left the queue since."""
    asked_at: dict[str, float]


def read_newer_reports(context: PassContext, schedds: Sequence[Ad]) -> dict[str, Ad]:
    """By schedd. One that does not answer keeps its last report, or has only its ad."""
    memory: _Memory = context.memory.of("schedd reports")
    ads = {text_in(ad, "Name"): ad for ad in schedds if _may_have_one(ad)}
    reports, asked_at = memory.get("reports", {}), memory.get("asked_at", {})
    due = sorted(ads, key=lambda name: asked_at.get(name, 0))[:MAX_SCHEDDS]
    calls = {name: partial(_ask, context, ads[name], reports.get(name)) for name in due}
    answers = gather(context.daemons.budget.up_to(_TIMEOUT), calls)
    reports.update({name: answer for name, answer in answers.items() if isinstance(answer, dict)})
    memory["asked_at"] = {name: context.now.wall if name in due else asked_at.get(name, 0) for name in ads}
    memory["reports"] = {name: one for name, one in reports.items() if name in ads and is_newer(one, ads[name])}
    return memory["reports"]


def changed_at(schedds: Sequence[Ad]) -> dict[str, int]:
    """When each schedd's findings last changed, by its name."""
    return {text_in(ad, "Name"): integer(ad, CHANGED_AT) for ad in schedds}


def has_newer_ad(client: Client, known: Mapping[str, int]) -> bool:
    """Whether a known schedd that has no job for its report has advertised a change. The collector does not fork."""
    current = changed_at(client.ads("Schedd", ("Name", CHANGED_AT), f"TotalJobAds == 0 && {CHANGED_AT} > 0"))
    return any(at > known.get(name, at) for name, at in current.items())


def _may_have_one(schedd: Ad) -> bool:
    address = Address.parse(string(schedd, "MyAddress"))
    has_hook = (CHANGED_AT in schedd and not is_stale(schedd)) or has_just_started(schedd)
    return has_hook and address is not None and not address.brokered


def _ask(context: PassContext, schedd: Ad, known: Ad | None) -> Ad | None:
    daemon = Daemon(schedd["MyAddress"], string(schedd, "Name"), string(schedd, "CondorVersion"))
    report = read_report(context.daemons.client, daemon)
    if not report or report == known or not is_newer(report, schedd):
        return None
    return report if is_protected(context.config, daemon) else None
