"""What the watcher has found, in the form in which it explains jobs."""

from __future__ import annotations

import time
from dataclasses import replace

from htcondor_medic.condor.config import Config
from htcondor_medic.errors import MedicError
from htcondor_medic.model import Finding
from htcondor_medic.observe.watcher_ads import watcher_ads
from htcondor_medic.reports import watchers

_ATTRIBUTES = ("Machine", "MedicCheckedAt", "MedicStaleAfter", "MedicWatchingSince", "MedicNotifies", "MedicFindings")
_DEADLINE = 5


def findings_of_watcher(config: Config, collector: str | None = None) -> list[Finding]:
    """One for each host that a finding covers. A silenced fault stops jobs too, so it is among them.

    There are none if no collector answers, which the jobs' own rules then report.
    """
    try:
        ads = watcher_ads(config, _ATTRIBUTES, _DEADLINE, collector, by_tool=True)
    except MedicError:
        return []
    return [
        replace(finding, host=host, machines=())
        for finding in watchers.read(ads, time.time()).findings
        for host in finding.hosts
    ]
