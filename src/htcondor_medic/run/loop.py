"""The pass. The hooks, the watcher, `check`, `heal` and `diagnose` all run it, and differ only in its last stages.

probe  ->  rule  ->  track  ->  suppress  ->  stages: heal, publish, store
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from htcondor_medic import debug
from htcondor_medic.attributes import Ad
from htcondor_medic.clock import read_clock
from htcondor_medic.condor.config import Config
from htcondor_medic.detect.fault import Fault, Rule
from htcondor_medic.detect.suppress import suppress
from htcondor_medic.detect.tracker import track
from htcondor_medic.faults.catalog import FAULTS, MESSAGES, read_settings
from htcondor_medic.model import Finding, Report, Role, Symptom, Unknown, merge
from htcondor_medic.observe.context import Gap, PassContext
from htcondor_medic.observe.daemon_calls import DaemonCalls
from htcondor_medic.observe.probe import Probe, ProbeRunner
from htcondor_medic.settings import DISABLE, Settings
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.state import State
from htcondor_medic.store.unsaved import Unsaved

if TYPE_CHECKING:
    from htcondor_medic.pool.view import View


class Storage(NamedTuple):
    """Where a pass keeps its files."""

    directory: HookDirectory
    unsaved: Unsaved
    can_store: bool


@dataclass
class PassResult:
    context: PassContext
    state: State
    storage: Storage
    probes: ProbeRunner
    symptoms: list[Symptom]
    """Those that are findings by now."""
    unknown: Unknown
    explained_by: Mapping[str, str]
    attributes: dict[str, object] = field(default_factory=dict)
    """What the faults and the stages want published besides the findings."""
    slot_attributes: dict[str, dict[str, object]] = field(default_factory=dict)
    last_action: tuple[str, int] | None = None
    actions: Sequence[Ad] = ()
    """The latest, as entries of `MedicActions`."""
    view: View | None = None
    """The whole pool, in the watcher."""

    @property
    def findings(self) -> list[Finding]:
        """One for each subject."""
        return [symptom.in_full for symptom in self.symptoms]

    @property
    def report(self) -> Report:
        return Report(tuple(merge(self.findings)), self.context.unchecked)


class Stage(NamedTuple):
    """Its failure leaves `what` unchecked, and does not stop the later stages."""

    what: str
    run: Callable[[PassResult], None]


def _save(result: PassResult) -> None:
    directory, unsaved, can_store = result.storage
    if can_store:
        unsaved.write(directory.state, state_file.encode(result.state))


SAVING = Stage("the state directory", _save)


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
        awaiting_success={
            (age.fault, age.subject)
            for age in state.ages.values()
            if age.confirmed_for is not None and age.fault in FAULTS and FAULTS[age.fault].ends_on_success
        },
    )


def run_pass(
    context: PassContext,
    state: State,
    stages: Sequence[Stage] = (),
    *,
    faults: Mapping[str, Fault] = FAULTS,
    given: Mapping[Probe[Any], object] | None = None,
    storage: Storage | None = None,
) -> PassResult:
    """Finds the faults, brings `state` up to date, and runs the stages. Without `storage` nothing is written."""
    settings, probes, unknown = context.settings, ProbeRunner(context, given), Unknown()
    if settings.disabled.issuperset(FAULTS):
        context.mark_unchecked("any fault", f"{DISABLE.name} turns them all off")
    enabled = [fault for fault in faults.values() if fault.name not in settings.disabled]
    symptoms: list[Symptom] = []
    untracked: list[Symptom] = []
    for fault in enabled:
        for rule in (rule for rule in fault.rules if context.role in rule.roles):
            (symptoms if rule.tracked else untracked).extend(_apply(context, probes, fault, rule, unknown))
    found, state.ages = track(
        symptoms, state.ages, unknown, settings, now=context.now, elapsed=context.elapsed, one_pass=context.by_hand
    )
    state.clock, found = context.now, [*found, *untracked]
    left, explained_by = suppress([symptom.finding for symptom in found], faults)
    found = [found[at]._replace(finding=finding) for at, finding in left.items()]
    storage = storage or Storage(HookDirectory(context.config), Unsaved(), can_store=False)
    result = PassResult(context, state, storage, probes, found, unknown, explained_by)
    debug.log(f"{len(symptoms)} symptoms, {len(found)} findings; unknown: {sorted(unknown.faults)}")
    for fault in (fault for fault in enabled if context.role in fault.attributes):
        with context.checking(fault.name):
            result.attributes.update(fault.attributes[context.role](probes))
    for stage in stages:
        with context.checking(stage.what):
            stage.run(result)
    return result


def _apply(context: PassContext, probes: ProbeRunner, fault: Fault, rule: Rule, unknown: Unknown) -> list[Symptom]:
    """Runs a rule. Whatever its probes could not check, and the rule's own failure, makes the fault unknown."""
    seen, gaps = probes.observe(rule.needs)
    symptoms, before = [], len(context.gaps)
    if seen:
        with context.checking(fault.name):
            symptoms = list(rule.symptoms(seen))
    for gap in (*gaps, *context.gaps[before:]):
        unknown.add(fault.name, gap.subjects)
    return symptoms
