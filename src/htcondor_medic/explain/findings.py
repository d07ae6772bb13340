"""The open findings that may explain a job or a slot, as the hooks last reported them."""

from __future__ import annotations

import contextlib
from functools import partial

from htcondor_medic.attributes import OF_REPORT, Ad, number, string
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.collector import ask_collector
from htcondor_medic.model import Report, Unchecked, Who
from htcondor_medic.reports.entries import entries_in, from_entry
from htcondor_medic.reports.in_queue import is_newer, is_protected, is_stale, read_report, with_report
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass
from htcondor_medic.text import date_and_time

_FAULTS = "faults of the pool"
_OF_HOOK = ("MedicCheckedAt", "MedicFault", *OF_REPORT)
_DEADLINE = 10


def who_acts(fault: str, cause: str) -> Who:
    """Who must act on a fault's cause. The table of faults is slow to import, and seldom needed."""
    from htcondor_medic.faults import catalog

    return catalog.who_acts(fault, cause)


def last_pass(config: Config, role: str) -> LastPass:
    return LastPass.read(HookDirectory(config.of(role)).verdict)


def findings_for(source: Source, now: float) -> Report:
    """The schedd's findings: from its hook's file, or on other hosts from its ad and the report in its queue."""
    try:
        if source.is_local:
            with contextlib.suppress(PermissionError):
                last = last_pass(source.config, "schedd")
                return last.report if last.is_fresh(now) else _stopped(last.checked_at)
        ads = ask_collector(
            source.client, source.collector, "Schedd", _OF_HOOK, f"Name == {quote(source.schedd.name)}", _DEADLINE
        )
    except OSError:
        ads = []
    except MedicError as error:
        return Report(unchecked=(Unchecked(_FAULTS, str(error)),))
    ad = ads[0] if ads else {}
    report = attempt(_DEADLINE, partial(_report_in_queue, source, ad))
    ad = with_report(ad, None if isinstance(report, MedicError) else report)
    if "MedicStatus" not in ad:
        return Report(unchecked=(Unchecked(_FAULTS, f"htcondor-medic's hook does not run on {source.schedd.name}"),))
    if is_stale(ad):
        return _stopped(number(ad, "MedicCheckedAt"))
    unchecked = [Unchecked(f"some {_FAULTS}", string(ad, "MedicUnchecked"))] if "MedicUnchecked" in ad else []
    return Report(tuple(map(from_entry, entries_in(ad))), tuple(unchecked))


def _report_in_queue(source: Source, ad: Ad) -> Ad | None:
    report = read_report(source.client, source.schedd)
    return report if report and is_newer(report, ad) and is_protected(source.config, source.schedd) else None


def _stopped(checked_at: float) -> Report:
    why = f"htcondor-medic's hook has stopped; it last ran at {date_and_time(checked_at)}"
    return Report(unchecked=(Unchecked(_FAULTS, why),))
