"""Values that several tests need."""

from dataclasses import replace

from htcondor_medic.clock import ClockReading
from htcondor_medic.condor.config import Config
from htcondor_medic.model import Advice, Finding, Healable, Symptom, Unknown, Who
from htcondor_medic.observe.probe import Observations
from htcondor_medic.run.loop import new_context
from htcondor_medic.store.state import State

T0 = 1_800_000_000


def moment(seconds=0, *, jump=0, boot="boot-1"):
    return ClockReading(T0 + seconds + jump, 5000 + seconds, boot)


def finding(fault="OrphanedClaim", cause="Forgotten", **fields):
    fields = {"host": "ep1.example.org", "reason": "It is so.", "advice": Advice(Who.ADMIN, "Act."), **fields}
    return Finding(fault, cause, **fields)


def symptom(subject="a", fault="OrphanedClaim", cause="Forgotten", **fields):
    own = {name: fields.pop(name) for name in Symptom._fields if name in fields}
    return Symptom(finding(fault, cause, **fields), subject, **{"healable": Healable(), **own})


def observations(role, host, now, values, **more):
    context = new_context(role, Config({}), State(), by_hand=False)
    return Observations(replace(context, host=host, now=context.now._replace(wall=now), **more), values)


def unknown_of(fault=None, subjects=None):
    unknown = Unknown()
    if fault:
        unknown.add(fault, subjects)
    return unknown
