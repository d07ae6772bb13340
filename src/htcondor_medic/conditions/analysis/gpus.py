"""Why machines that have GPUs have too few of those that a job requires."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from htcondor_medic.attributes import Ad
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.requirements import most_similar
from htcondor_medic.conditions.analysis.results import GpuMismatch
from htcondor_medic.conditions.analysis.slot_table import Row, SlotSet, to_classad
from htcondor_medic.conditions.analysis.slots import Slots, device_attribute, devices
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.clauses import clauses_of, evaluate, is_true, with_values

_COMPARISON = re.compile(r"(?:MY\.|TARGET\.)?(\w+) (>=?|<=?|==|is|=\?=) (.+)")
_SHOWN = ("DeviceName", "Capability", "GlobalMemoryMb")


def gpu_mismatch(job: Job, among: SlotSet, slots: Slots) -> GpuMismatch | None:
    """Compares the GPUs of these slots with those that the job requires.

    None if the job only asks for more GPUs than these slots have, whatever their properties.
    """
    required = with_values(
        job.text("RequireGPUs") or "true", lambda name: quote(job.value(name)) if job.has(name) else None
    )
    asked = int(job.number("RequestGPUs") or 1)
    if (key := (required, asked, among)) not in slots.remembered:
        slots.remembered[key] = _mismatch(required, asked, list(slots.empty.pick(slots.empty.rows, among)))
    mismatch: GpuMismatch | None = slots.remembered[key]
    return mismatch


def _mismatch(required: str, asked: int, rows: Sequence[Row]) -> GpuMismatch | None:
    results: dict[tuple[str, str], bool] = {}

    def meets(clause: str, gpu: Ad) -> bool:
        """Whether a GPU meets a clause. GPUs of one model differ only in their ids, for which few jobs ask."""
        key = clause, json.dumps([value for name, value in gpu.items() if name.lower() in clause.lower()])
        if key not in results:
            results[key] = is_true(clause, to_classad(gpu), to_classad({}))
        return results[key]

    in_service: list[Ad] = []
    most, surely, perhaps = 0, list[str](), list[str]()
    for row in rows:
        offline = {one: _properties(row, one) for one in devices(row, "offlinegpus")}
        working = [_properties(row, one) for one in devices(row, "assignedgpus") if one not in offline]
        count = sum(meets(required, gpu) for gpu in working)
        fitting = [one for one, gpu in offline.items() if meets(required, gpu)]
        unknown = [one for one, gpu in offline.items() if not gpu and one not in fitting]
        surely += fitting if count + len(fitting) >= asked else []
        perhaps += unknown if count + len(fitting) + len(unknown) >= asked else []
        in_service, most = [*in_service, *working], max(most, count)
    if required == "true" and not surely:
        return None
    models = {
        repr(model): model for gpu in in_service if (model := {name: gpu[name] for name in _SHOWN if name in gpu})
    }
    found = GpuMismatch(
        asked, required, most, list(models.values()), offline=surely or perhaps, offline_would_do=bool(surely)
    )
    clause = next((one for one in clauses_of(required) if not any(meets(one, gpu) for gpu in in_service)), None)
    if not (clause and (compared := _COMPARISON.fullmatch(clause))):
        return found._replace(required=clause or required)
    name, wanted = compared[1], evaluate(compared[3], to_classad({}))
    offered = [value for gpu in in_service for key, value in gpu.items() if key.lower() == name.lower()]
    nearest = _nearest(wanted, compared[2], offered)
    return found._replace(
        required=clause,
        property=name,
        wanted=wanted if isinstance(wanted, (int, float, str)) else None,
        nearest=nearest,
    )


def _nearest(wanted: object, operator: str, offered: Sequence[object]) -> object:
    if isinstance(wanted, str):
        names = [value for value in offered if isinstance(value, str)]
        return next((name for name in names if wanted.lower() in name.lower()), most_similar(wanted, names) or None)
    numbers = [value for value in offered if isinstance(value, (int, float))]
    return {">": max, "<": min}[operator[0]](numbers, default=None) if operator[0] in "<>" else None


def _properties(row: Row, device: str) -> Ad:
    """A GPU's ad. Empty for a GPU that was already offline when the startd started."""
    properties = row.get(device_attribute("GPUs", device))
    return properties if isinstance(properties, dict) else {}
