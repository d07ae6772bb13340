"""A pass of a hook or of the watcher: it runs its role's stages, and keeps its state."""

from __future__ import annotations

import contextlib
import sys
import time

from htcondor_medic import debug
from htcondor_medic.attributes import CHANGED_AT
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import BadConfig, Busy, MedicError, describe
from htcondor_medic.faults import misconfigured
from htcondor_medic.model import Role, Symptom, Unchecked
from htcondor_medic.publish import ads
from htcondor_medic.reports.entries import to_entry
from htcondor_medic.run.cron import CRON
from htcondor_medic.run.loop import SAVING, PassResult, Storage, new_context, run_pass
from htcondor_medic.run.plan import plan_of, role_of
from htcondor_medic.settings import Settings
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass
from htcondor_medic.store.state import Damaged, State
from htcondor_medic.store.unsaved import Unsaved

_DEFAULT_UPDATE_INTERVAL = 300


def run_hook_pass(
    config: Config, settings: Settings, *, at_least_after: float = 0, unsaved: Unsaved | None = None
) -> PassResult | None:
    """Runs one pass under the directory's lock.

    None if another pass is running, or if the last began less than `at_least_after` seconds ago.

    A caller that keeps `unsaved` from pass to pass loses nothing when the state directory cannot be written.
    """
    directory, problems = HookDirectory(config), []
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(directory.locked(wait=min(5, settings.period / 2)))
            if settings.debug:
                debug.start(directory.debug_log)
        except Busy:
            return None
        except OSError as error:
            problems.append(Unchecked("the state directory", describe(error)))
        can_store, unsaved = unsaved is not None or not problems, Unsaved() if unsaved is None else unsaved
        if directory.state in unsaved:
            problems.append(Unchecked(SAVING.what, f"{directory.state} could not be written"))
        state, can_store = load_state(directory, problems, unsaved, can_store=can_store)
        context = new_context(role_of(config), config, state, by_hand=False, settings=settings)
        if context.elapsed is not None and context.elapsed < at_least_after:
            return None
        if context.role is Role.SCHEDD and config.get("CONDOR_MEDIC_PYTHON", sys.executable) != sys.executable:
            from htcondor_medic.install.selfcheck import why_outdated

            if why := why_outdated(config, sys.executable):
                problems.append(Unchecked("the schedd's hook", why))
        for problem in problems:
            context.mark_unchecked(problem.what, problem.why)
        plan, storage = plan_of(context.role), Storage(directory, unsaved, can_store)
        result = run_pass(context, state, plan.stages, given=plan.given(context, storage), storage=storage)
        with contextlib.suppress(OSError):  # saving the state has reported this already
            LastPass(result.report, int(time.time()), settings.stale_after).write(directory.verdict)
        return result


def cron_output(result: PassResult) -> str:
    context, cron = result.context, CRON[result.context.role]
    report = ads.PassReport(
        result.symptoms,
        context.unchecked,
        int(time.time()),
        int(context.update_interval) + context.settings.stale_after,
        result.last_action,
        result.attributes,
        result.slot_attributes,
    )
    return cron.output(report, result.probes.value(cron.daemon))


def output_without_config(role: Role, error: BadConfig, every: int) -> str:
    """With no configuration there is no state, no knob and no daemon to ask. So it assumes the default timers."""
    report, now = misconfigured.without_config(error, None), int(time.time())
    changes = {"MedicFindings": [{**to_entry(one), "Opened": one.since} for one in report.findings], CHANGED_AT: now}
    stale_after = _DEFAULT_UPDATE_INTERVAL + max(Settings().stale_after, 3 * every)
    verdict = ads.PassReport(list(map(Symptom, report.findings)), report.unchecked, now, stale_after, more=changes)
    return CRON[role].output(verdict, None)


def retire(config: Config) -> str:
    """Removes all that the hook has published or steered, before it is uninstalled."""
    from htcondor_medic.heal.remedies import steer
    from htcondor_medic.publish import jobs

    context, directory = new_context(role_of(config), config, State(), by_hand=False), HookDirectory(config)
    context.gaps.clear()  # a bad knob is no obstacle to this
    if context.role is Role.SCHEDD and (directory.verdict.exists() or config.evaluate("CONDOR_MEDIC_RETIRED")):
        with context.checking("the jobs' attributes"):
            steer.restore(context, time.time(), everything=True)
            jobs.publish(context, (), marked := jobs.marked(context))
            jobs.put_on_one_job(context, marked, {})
            jobs.forget_actions(context)
    if not context.gaps:
        with contextlib.suppress(OSError):
            directory.verdict.unlink()  # which tells `uninstall` that this is done
    return ads.cleared(CRON[context.role].own_attributes)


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
