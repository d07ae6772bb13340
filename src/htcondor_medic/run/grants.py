"""The watcher's stage that lets execute points close."""

from __future__ import annotations

from htcondor_medic.faults.black_hole import FAULT
from htcondor_medic.observe.quarantine_requests import QUARANTINE_GRANTS, earlier_grants
from htcondor_medic.run.watcher_pass import WatcherPass


def publish_grants(this: WatcherPass) -> None:
    """A pass that cannot count the machines grants nothing new, and takes nothing back."""
    if FAULT.name not in this.context.settings.disabled:
        grants = this.probes.value(QUARANTINE_GRANTS)
        this.attributes["MedicGranted"] = (grants.granted if grants else earlier_grants(this.context)) or None
