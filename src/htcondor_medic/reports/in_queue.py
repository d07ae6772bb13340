"""A schedd's report on one of its jobs.

A hook's output reaches the schedd's ad only every SCHEDD_INTERVAL, and nothing can hasten that, while the job queue is
always current. So for as long as the ad is behind, one job has `MedicReport`: a nested ad with the same attributes.
"""

from __future__ import annotations

from htcondor_medic.attributes import CHANGED_AT, OF_FINDINGS, OF_REPORT, REPORT, Ad, integer, list_in, string
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import Daemon

_JUST_STARTED = 60
"""A schedd's first update comes before its hook's first output."""


def is_newer(report: Ad, schedd: Ad) -> bool:
    """Whether the report says more than the schedd's ad does."""
    ours, theirs = integer(report, CHANGED_AT), integer(schedd, CHANGED_AT)
    listed = len(list_in(report, "MedicFindings")) - len(list_in(schedd, "MedicFindings"))
    return ours > theirs or (ours == theirs and listed > 0)


def has_just_started(schedd: Ad) -> bool:
    """Whether this is a schedd's ad from before its hook could have run."""
    started = integer(schedd, "DaemonStartTime")
    return "MedicStatus" not in schedd and 0 < started > integer(schedd, "MyCurrentTime") - _JUST_STARTED


def is_stale(ad: Ad) -> bool:
    """Whether a hook's last check is too old. A fault outranks what is unchecked, so only age makes that Unknown."""
    is_unknown = ad.get("MedicStatus") not in (None, "OK", "Warning", "Critical")
    return is_unknown and ("MedicFault" in ad or not string(ad, "MedicUnchecked"))


def with_report(schedd: Ad, report: Ad | None) -> Ad:
    """The schedd's ad as it will be at its next update."""
    if not report or is_stale(schedd) or not is_newer(report, schedd):
        return schedd
    kept = {name: value for name, value in schedd.items() if name not in (*OF_FINDINGS, *OF_REPORT)}
    return {**kept, **{name: report[name] for name in OF_REPORT if name in report}}


def read_report(client: Client, schedd: Daemon) -> Ad | None:
    """The report that the schedd's hook has put on a job, if it has."""
    jobs = client.jobs(schedd, (REPORT,), f"{REPORT} isnt undefined", 1)
    report = jobs[0].get(REPORT) if jobs else None
    return report if isinstance(report, dict) else None


def is_protected(config: Config, schedd: Daemon) -> bool:
    """Whether the schedd keeps users from setting the report. If not, it counts for nothing."""
    from htcondor_medic.condor.by_tools import ByTools

    return REPORT.lower() in (ByTools(config).knob(schedd.address, "PROTECTED_JOB_ATTRS") or "").lower()
