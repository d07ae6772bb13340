"""Describes a fault: what it means, its causes, and where the pool has it now."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.attributes import Ad, string
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client, Kind
from htcondor_medic.detect.fault import Fault
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.collector import ask_collector
from htcondor_medic.explain.render import field, paragraph
from htcondor_medic.text import some


def find_reporters(client: Client, pool: str | None, fault: str) -> list[Ad]:
    """The schedds, slots and watchers that report the fault. A watcher has all that stand in the pool."""
    kinds: tuple[Kind, ...] = ("Schedd", "Startd", "Generic")
    has_it = f'member({quote(fault)}, MedicFaults) && MedicStatus isnt "Unknown"'
    return [ad for kind in kinds for ad in ask_collector(client, pool, kind, ["Name"], has_it)]


def describe_fault(fault: Fault, reporters: Sequence[Ad] | MedicError, width: int = 80) -> str:
    """The text that describes a fault. `reporters` may be the reason why they are not known."""
    if isinstance(reporters, MedicError):
        now = f"not checked: {reporters}"
    elif reporters:
        now = f"reported by {some(sorted(string(ad, 'Name') for ad in reporters), 8)}. See: condor_medic pool"
    else:
        now = "no slot, schedd or watcher reports it."
    does = "; ".join(remedy.does for remedy in fault.remedies.values())
    healing = f"{does} (only if MEDIC_HEAL names it)" if does else "none; there is only advice."
    fields = {"Means:": fault.means, "Quiet for:": fault.quiet_for, "Healing:": healing, "In this pool:": now}
    lines = [fault.name, *(line for label, text in fields.items() for line in field(label, [text], width))]
    for name, cause in fault.causes.items():
        lines += ["", f"Cause {name}", *(paragraph(words, width, "  ") for words in cause.outline())]
    return "\n".join(lines)
