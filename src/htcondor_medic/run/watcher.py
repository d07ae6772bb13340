"""The watcher's pass over the whole pool.

To add to it, put a line in `STAGES`. A stage gets the `WatcherPass`: it adds to the watcher's ad through `attributes`,
keeps JSON values from pass to pass in `context.memory.of(NAME)` and files in `directory`, and reads ads with
`probes.value(PROBE)`, such as `POOL_ADS`. A probe runs at most once in a pass.
"""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

from htcondor_medic import debug
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER_IN_DAEMON_LIST
from htcondor_medic.condor.expressions import expression_in
from htcondor_medic.errors import Busy, MedicError, describe
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import Report, Role, Unchecked
from htcondor_medic.observe import daemon_ads
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.own_daemons import OWN_DAEMONS
from htcondor_medic.observe.pool_ads import POOL_QUERY, PoolQuery
from htcondor_medic.observe.probe import Probe
from htcondor_medic.observe.roster import FORGOTTEN, SILENCES
from htcondor_medic.observe.watcher_ads import read_watchers
from htcondor_medic.overrides import Kind, Override, in_force, latest
from htcondor_medic.pool.reported import with_pool_rules
from htcondor_medic.publish import watcher_ad
from htcondor_medic.reports.watchers import Watchers
from htcondor_medic.run.grants import publish_grants
from htcondor_medic.run.history_stage import keep_history
from htcondor_medic.run.hook import load_state
from htcondor_medic.run.loop import PassResult, Stage, new_context, run_pass
from htcondor_medic.run.notification_stage import send_notifications
from htcondor_medic.run.watcher_pass import WatcherPass, WatcherStage
from htcondor_medic.settings import EXPECT, NOTIFY, Settings
from htcondor_medic.store import overrides as override_file
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass
from htcondor_medic.store.unsaved import Unsaved

STAGES: list[WatcherStage] = [
    WatcherStage("the history", keep_history),
    WatcherStage(f"the delivery to {NOTIFY.name}", send_notifications),
    WatcherStage("the quarantines", publish_grants),
]
"""They run on every watcher, in this order, before the state is saved and the ad is sent."""


def run_watcher_pass(config: Config, settings: Settings, unsaved: Unsaved) -> str | None:
    """`config` is as the watcher sees it. Gives the watcher's state as its master has it, if that is known."""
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
        state, can_store = load_state(directory, problems, unsaved, can_store=True)
        context = new_context(Role.WATCHER, config, state, by_hand=False, settings=settings)
        for problem in problems:
            context.mark_unchecked(problem.what, problem.why)
        seen = _watchers(context)
        watchers = seen or Watchers()
        overrides = _overrides(context, directory, watchers)

        def finish(result: PassResult) -> None:
            this = WatcherPass(result, directory.path, watchers, overrides, unsaved)
            for stage in STAGES:
                with context.checking(stage.what):
                    stage.run(this)
            if can_store:
                with context.checking("the state directory"):
                    unsaved.write(directory.state, state_file.encode(state))
            _publish(directory, this)

        given = _given(context, overrides, collector_answers=seen is not None)
        result = run_pass(context, state, [Stage("the pool", finish)], faults=with_pool_rules(FAULTS), given=given)
        own = result.probes.value(OWN_DAEMONS)
        watcher = own.children.get(WATCHER_IN_DAEMON_LIST) if own else None
        return watcher.state if watcher else None


def retire(config: Config) -> None:
    """Takes the ad back, before the watcher is uninstalled."""
    verdict = HookDirectory(config).verdict
    if verdict.exists():
        watcher_ad.withdraw(config)
        verdict.unlink()  # which tells `uninstall` that this is done


def _watchers(context: PassContext) -> Watchers | None:
    """None if no collector answers. The probes then report that, and this watcher leads."""
    try:
        return read_watchers(context.config, context.daemons.timeout, by_tool=True)
    except MedicError:
        return None


def _given(context: PassContext, overrides: list[Override], *, collector_answers: bool) -> dict[Probe[Any], object]:
    """A collector that hangs must not use up the time that it takes to say so."""
    query = PoolQuery(timeout=context.daemons.own_timeout if collector_answers else 2)
    with context.checking(EXPECT.name):
        query = query._replace(expected=expression_in(context.config, EXPECT.name) or query.expected)
    if len(context.config.words("COLLECTOR_HOST")) == 1 and not context.config.get(EXPECT.name):
        query = query._replace(of_first_slots=daemon_ads.SLOT_ATTRIBUTES)
    return {
        POOL_QUERY: query,
        SILENCES: in_force(overrides, Kind.SILENCE, context.now.wall),
        FORGOTTEN: in_force(overrides, Kind.FORGET, context.now.wall),
    }


def _overrides(context: PassContext, directory: HookDirectory, watchers: Watchers) -> list[Override]:
    """A full disk must not end a silence or the pause."""
    for read in (partial(override_file.add, overrides=watchers.overrides, now=context.now.wall), override_file.load):
        with context.checking("the silences and the pause"):
            return latest([*read(directory.path), *watchers.overrides])
    return watchers.overrides


def _publish(directory: HookDirectory, this: WatcherPass) -> None:
    context = this.context
    with context.checking("the watcher's ad"):
        watcher_ad.advertise(context.config, this.to_ad())
    report = Report(tuple(this.own_findings), this.own_unchecked)
    with contextlib.suppress(OSError):  # saving the state has reported this already
        LastPass(report, context.now.wall, this.stale_after).write(directory.verdict)
