"""The open findings that may explain a job or a slot, as the hooks last reported them."""

from __future__ import annotations

import contextlib

from htcondor_medic.attributes import number, string
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.collector import ask_collector
from htcondor_medic.model import Advice, Finding, Report, Unchecked, Who
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass
from htcondor_medic.text import date_and_time

_FAULTS = "faults of the pool"
_OF_HOOK = ("MedicStatus", "MedicCheckedAt", "MedicUnchecked", "MedicFindings")
_DEADLINE = 10


def who_acts(fault: str, cause: str) -> Who:
    """The table of faults is slow to import, and most jobs have no fault."""
    from htcondor_medic.faults import catalog

    return catalog.who_acts(fault, cause)


def last_pass(config: Config, role: str) -> LastPass:
    return LastPass.read(HookDirectory(config.of(role)).verdict)


def findings_for(source: Source, now: float) -> Report:
    """From the hook's own file on the schedd's host. Elsewhere, or if that may not be read, from the schedd's ad."""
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
    if "MedicStatus" not in ad:
        return Report(unchecked=(Unchecked(_FAULTS, f"htcondor-medic's hook does not run on {source.schedd.name}"),))
    if ad["MedicStatus"] == "Unknown" and "MedicUnchecked" not in ad:
        return _stopped(number(ad, "MedicCheckedAt"))
    listed = ad.get("MedicFindings")
    findings = [_in_outline(item) for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    unchecked = [Unchecked(f"some {_FAULTS}", string(ad, "MedicUnchecked"))] if "MedicUnchecked" in ad else []
    return Report(tuple(findings), tuple(unchecked))


def _in_outline(item: dict[str, object]) -> Finding:
    """A schedd's ad has only the names, the host and the time of each finding."""
    from htcondor_medic.faults.catalog import FAULTS

    fault, host = string(item, "Fault"), string(item, "Host")
    means = FAULTS[fault].means if fault in FAULTS else ""
    return Finding(
        fault,
        string(item, "Cause"),
        host or None,
        reason=f"{fault} is reported{f' on {host}' if host else ''}. {means}".strip(),
        advice=Advice(who_acts(fault, string(item, "Cause")), "For the details, run condor_medic pool."),
        since=int(number(item, "Since")) or None,
        unlisted_jobs=int(number(item, "Jobs")),
    )


def _stopped(checked_at: float) -> Report:
    why = f"htcondor-medic's hook has stopped; it last ran at {date_and_time(checked_at)}"
    return Report(unchecked=(Unchecked(_FAULTS, why),))
