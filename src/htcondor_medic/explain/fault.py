"""Describes a fault: what it means, its causes, and where the pool has it now."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.attributes import Ad
from htcondor_medic.diagnose.fault import Fault
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.answer import paragraph, text_in
from htcondor_medic.text import some


def describe_fault(fault: Fault, sightings: Sequence[Ad] | MedicError, width: int = 80) -> str:
    """`sightings` are the ads of the slots and schedds that report it, or the reason why they are not known."""
    if isinstance(sightings, MedicError):
        now = f"not checked: {sightings}"
    elif sightings:
        now = f"reported by {some(sorted(text_in(ad, 'Name') for ad in sightings), 8)}. See: condor_medic pool"
    else:
        now = "no slot or schedd reports it."
    does = "; ".join(remedy.does for remedy in fault.remedies.values())
    healing = f"{does} (only if MEDIC_HEAL names it)" if does else "none; there is only advice."
    fields = {"Means:": fault.means, "Quiet for:": fault.quiet_for, "Healing:": healing, "In this pool:": now}
    lines = [fault.name, *(paragraph(text, width, f"  {label:15}", " " * 17) for label, text in fields.items())]
    for name, cause in fault.causes.items():
        words = cause.outline()
        lines += ["", f"Cause {name}", paragraph(words.reason, width, "  "), paragraph(words.advice, width, "  ")]
    return "\n".join(lines)
