"""The history's totals as Prometheus counters."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.publish.prometheus import Metric
from htcondor_medic.store.history_queries import Totals


def counters(totals: Sequence[Totals]) -> list[Metric]:
    """Each known fault has series from the start, since Prometheus sees no increase in a series that is new."""
    rows = {(fault, planned): Totals(fault, planned) for fault in FAULTS for planned in (False, True)}
    rows.update({(one.fault, one.planned): one for one in totals if one.fault in FAULTS})

    def counter(name: str, meaning: str, value: Callable[[Totals], float]) -> Metric:
        samples = [({"fault": one.fault, "planned": str(one.planned).lower()}, value(one)) for one in rows.values()]
        return Metric(name, meaning, samples)

    return [
        counter("incidents_total", "Incidents in the history.", lambda one: one.incidents),
        counter("incident_core_seconds_total", "Core time lost to incidents.", lambda one: one.core_hours * 3600),
        counter("incident_gpu_seconds_total", "GPU time lost to incidents.", lambda one: one.gpu_hours * 3600),
        counter("healing_actions_total", "Actions that healing has taken.", lambda one: one.actions),
    ]
