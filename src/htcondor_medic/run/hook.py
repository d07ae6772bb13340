"""A hook's pass: it also heals, publishes and keeps its state."""

from __future__ import annotations

import contextlib
import sys
import time
from functools import partial

from htcondor_medic import debug
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import Busy, MedicError, describe
from htcondor_medic.model import Role, Unchecked
from htcondor_medic.observe.context import PassContext
from htcondor_medic.publish import ads, jobs
from htcondor_medic.run.healing_stage import heal
from htcondor_medic.run.journal_stage import write_changes
from htcondor_medic.run.loop import PassResult, Stage, new_context, run_pass
from htcondor_medic.run.roles import HOOKS, role_of
from htcondor_medic.settings import Settings
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass
from htcondor_medic.store.state import Damaged, State
from htcondor_medic.store.unsaved import Unsaved


def run_hook_pass(config: Config, settings: Settings, at_least_after: float = 0) -> str:
    """The hook's output.

    It is empty, which leaves the last verdict as it is, if another pass is running or the last began less than
    `at_least_after` seconds ago.
    """
    directory, problems = HookDirectory(config), []
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(directory.locked(wait=min(5, settings.period / 2)))
            if settings.debug:
                debug.start(directory.debug_log)
        except Busy:
            return ""
        except OSError as error:
            problems.append(Unchecked("the state directory", describe(error)))
        state, can_store = load_state(directory, problems, Unsaved(), can_store=not problems)
        context = new_context(role_of(config), config, state, by_hand=False, settings=settings)
        if context.elapsed is not None and context.elapsed < at_least_after:
            return ""
        if context.role is Role.SCHEDD and config.get("CONDOR_MEDIC_PYTHON", sys.executable) != sys.executable:
            from htcondor_medic.install.selfcheck import why_outdated

            problems.append(Unchecked("the schedd's hook", why_outdated(config, sys.executable) or ""))
        for problem in problems:
            context.mark_unchecked(problem.what, problem.why)
        return _publish(directory, run_pass(context, state, _stages(context, directory, can_store)))


def retire(config: Config) -> str:
    """Removes all that the hook has published or steered, before it is uninstalled."""
    from htcondor_medic.heal.remedies import steer

    context, directory = new_context(role_of(config), config, State(), by_hand=False), HookDirectory(config)
    context.gaps.clear()  # a bad knob is no obstacle to this
    if context.role is Role.SCHEDD and (directory.verdict.exists() or config.evaluate("CONDOR_MEDIC_RETIRED")):
        with context.checking("the jobs' attributes"):
            steer.restore(context, time.time(), everything=True)
            jobs.publish(context, (), marked := jobs.marked(context))
            jobs.put_bad_hosts(context, marked, None, ())
            jobs.forget_actions(context)
    if not context.gaps:
        with contextlib.suppress(OSError):
            directory.verdict.unlink()  # which tells `uninstall` that this is done
    return ads.cleared(HOOKS[context.role].own_attributes)


def load_state(
    directory: HookDirectory, problems: list[Unchecked], unsaved: Unsaved, *, can_store: bool
) -> tuple[State, bool]:
    """The state, and whether it may be written back."""
    what = f"the state file {directory.state}"
    try:
        try:
            return state_file.load(directory.state, unsaved), can_store
        except Damaged:
            directory.state.replace(directory.state.with_suffix(".damaged"))
            problems.append(Unchecked(what, "it was damaged, and is kept as state.damaged; findings start again"))
            return State(), can_store
    except (OSError, MedicError) as error:
        problems.append(Unchecked(what, describe(error)))
        return State(), False


def _stages(context: PassContext, directory: HookDirectory, can_store: bool) -> list[Stage]:
    journal = Stage("the journal", partial(write_changes, directory.path))
    healing = Stage("healing", partial(heal, directory.path, can_store=can_store))
    saving = Stage("the state directory", lambda result: state_file.save(directory.state, result.state))
    own = HOOKS[context.role].stages
    return [journal, healing, *own, saving] if can_store else [healing, *own]


def _publish(directory: HookDirectory, result: PassResult) -> str:
    context, hook = result.context, HOOKS[result.context.role]
    daemon, stale_after = result.probes.value(hook.daemon), int(3 * context.settings.period + 30)
    verdict = ads.PassReport(
        result.findings,
        context.unchecked,
        int(time.time()),
        int(context.config.number(hook.update_interval, 300)) + stale_after,
        result.last_action,
        result.attributes,
        result.slot_attributes,
    )
    with contextlib.suppress(OSError):  # saving the state has reported this already
        LastPass(verdict.report, verdict.checked_at, stale_after).write(directory.verdict)
    return hook.output(verdict, daemon)
