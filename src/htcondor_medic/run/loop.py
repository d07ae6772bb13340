"""The pass. The hooks, `check`, `heal`, `diagnose` and `pool` all run it, and differ only in its last stages.

probe  ->  rule  ->  track  ->  suppress  ->  stages: heal, publish, store
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from htcondor_medic import debug
from htcondor_medic.clock import read_clock
from htcondor_medic.condor.config import Config
from htcondor_medic.detect.fault import Fault, Rule
from htcondor_medic.detect.suppress import suppress
from htcondor_medic.detect.tracker import track
from htcondor_medic.faults.catalog import FAULTS, MESSAGES, read_settings
from htcondor_medic.model import Finding, Report, Role, Unknown, merge
from htcondor_medic.observe.context import Gap, PassContext
from htcondor_medic.observe.daemon_calls import DaemonCalls
from htcondor_medic.observe.probe import Probe, ProbeRunner
from htcondor_medic.settings import DISABLE, Settings
from htcondor_medic.store.state import State


@dataclass
class PassResult:
    context: PassContext
    state: State
    probes: ProbeRunner
    findings: list[Finding]
    """One for each subject."""
    unknown: Unknown
    explained_by: Mapping[str, str]
    attributes: dict[str, object] = field(default_factory=dict)
    """What the stages want published besides the findings."""
    slot_attributes: dict[str, dict[str, object]] = field(default_factory=dict)
    last_action: tuple[str, int] | None = None

    @property
    def report(self) -> Report:
        return Report(tuple(merge(self.findings)), self.context.unchecked)


class Stage(NamedTuple):
    """Its failure leaves `what` unchecked, and does not stop the later stages."""

    what: str
    run: Callable[[PassResult], None]


def new_context(
    role: Role, config: Config, state: State, *, by_hand: bool, settings: Settings | None = None
) -> PassContext:
    settings, now = settings or read_settings(config), read_clock().after(state.clock)
    return PassContext(
        role=role,
        host=config.get("FULL_HOSTNAME").lower() or None,
        config=config,
        settings=settings,
        now=now,
        elapsed=now.elapsed(state.clock),
        by_hand=by_hand,
        daemons=DaemonCalls(config, settings, by_hand=by_hand),
        messages=MESSAGES,
        memory=state.memory,
        gaps=[Gap(problem, None) for problem in settings.problems],
    )


def run_pass(
    context: PassContext,
    state: State,
    stages: Sequence[Stage] = (),
    *,
    faults: Mapping[str, Fault] = FAULTS,
    given: Mapping[Probe[Any], object] | None = None,
) -> PassResult:
    """Brings `state` up to date too."""
    settings, probes, unknown = context.settings, ProbeRunner(context, given), Unknown()
    if settings.disabled.issuperset(FAULTS):
        context.mark_unchecked("any fault", f"{DISABLE.name} turns them all off")
    symptoms: list[Finding] = []
    untracked: list[Finding] = []
    for fault in faults.values():
        for rule in fault.rules if fault.name not in settings.disabled else ():
            if context.role in rule.roles:
                (symptoms if rule.tracked else untracked).extend(_apply(context, probes, fault, rule, unknown))
    findings, state.ages = track(
        symptoms, state.ages, unknown, settings, now=context.now, elapsed=context.elapsed, one_pass=context.by_hand
    )
    state.clock = context.now
    findings, explained_by = suppress([*findings, *untracked], faults)
    result = PassResult(context, state, probes, findings, unknown, explained_by)
    debug.log(f"{len(symptoms)} symptoms, {len(findings)} findings; unknown: {sorted(unknown.faults)}")
    for stage in stages:
        with context.checking(stage.what):
            stage.run(result)
    return result


def _apply(context: PassContext, probes: ProbeRunner, fault: Fault, rule: Rule, unknown: Unknown) -> list[Finding]:
    """Whatever the rule's probes could not check, and the rule's own failure, makes the fault unknown."""
    seen, gaps = probes.observe(rule.needs)
    symptoms, before = [], len(context.gaps)
    if seen:
        with context.checking(fault.name):
            symptoms = list(rule.symptoms(seen))
    for gap in (*gaps, *context.gaps[before:]):
        unknown.add(fault.name, gap.subjects)
    return symptoms
