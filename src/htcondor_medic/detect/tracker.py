"""Ages each symptom from pass to pass, and makes a finding of it once it has lasted longer than its grace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from htcondor_medic.clock import ClockReading
from htcondor_medic.model import Symptom, Unknown
from htcondor_medic.settings import Settings


class SymptomAge(NamedTuple):
    """The spans are measured by uptime."""

    fault: str
    subject: str
    cause: str
    since: int
    htcondor_timeout: float
    age: float
    observed_for: float
    """The part of `age` that passes saw for themselves."""
    confirmed_for: float | None
    """How long it has been a finding, with this cause, on every pass. None until it is one."""
    unknown: bool = False
    """The last pass could not check everything about it, so `confirmed_for` starts again."""


def track(
    symptoms: Iterable[Symptom],
    ages: Mapping[str, SymptomAge],
    unknown: Unknown,
    settings: Settings,
    *,
    now: ClockReading,
    elapsed: float | None,
    one_pass: bool = False,
) -> tuple[list[Symptom], dict[str, SymptomAge]]:
    """The symptoms that are findings by now, and the ages for the next pass.

    With `one_pass` no other pass will follow, so what is certain needs no grace.
    """
    step = elapsed if elapsed is not None and elapsed <= 2 * settings.period + 60 else None
    kept = {key: age._replace(unknown=True) for key, age in ages.items() if unknown.covers(age.fault, age.subject)}
    confirmed = []
    for symptom in symptoms:
        age = _aged(symptom, ages.get(symptom.key), now, step)
        # Passes come slightly less than a period apart, which must not delay a finding by a whole period.
        tolerance = min(settings.period / 10, age.observed_for)
        due = age.age + tolerance >= age.htcondor_timeout + settings.grace_for(age.fault)
        is_unknown = unknown.covers(age.fault, age.subject)
        confirmed_for = None if not due else 0 if is_unknown else age.confirmed_for or 0
        kept[symptom.key] = age._replace(confirmed_for=confirmed_for, unknown=is_unknown)
        if due or (one_pass and symptom.certain):
            confirmed.append(symptom if symptom.finding.since == age.since else symptom.with_finding(since=age.since))
    return confirmed, kept


def _aged(symptom: Symptom, old: SymptomAge | None, now: ClockReading, step: float | None) -> SymptomAge:
    """A symptom's age after this pass. `step` is None if passes were missed since the last one."""
    finding = symptom.finding
    # The symptom's own start counts, but no further back than the clock can be trusted.
    own_age = 0.0 if finding.since is None else min(max(0.0, now.wall - finding.since), now.steady_for)
    since = int(now.wall if finding.since is None else min(finding.since, now.wall))
    new = SymptomAge(finding.fault, symptom.subject, finding.cause, since, symptom.htcondor_timeout, own_age, 0, None)
    if not old:
        return new
    unbroken = step is not None and old.cause == finding.cause and not old.unknown
    return new._replace(
        since=old.since,
        htcondor_timeout=max(old.htcondor_timeout, symptom.htcondor_timeout),
        age=max(old.age + (step or 0), own_age),
        observed_for=old.observed_for + (step or 0),
        confirmed_for=old.confirmed_for + (step or 0) if unbroken and old.confirmed_for is not None else None,
    )
