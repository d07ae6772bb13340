"""Values that several tests need."""

from htcondor_medic.clock import ClockReading
from htcondor_medic.model import Advice, Finding, Unknown, Who

T0 = 1_800_000_000


def moment(seconds=0, *, jump=0, boot="boot-1"):
    return ClockReading(T0 + seconds + jump, 5000 + seconds, boot)


def finding(subject="a", fault="OrphanedClaim", cause="Forgotten", **fields):
    fields = {
        "host": "ep1.example.org",
        "reason": "It is so.",
        "advice": Advice(Who.ADMIN, "Act."),
        "healable": True,
        **fields,
    }
    return Finding(fault, cause, subject=subject, **fields)


def unknown_of(fault=None, subjects=None):
    unknown = Unknown()
    if fault:
        unknown.add(fault, subjects)
    return unknown
