"""A host's knowledge of the pool-wide pause, and whether it heals."""

from __future__ import annotations

from pathlib import Path

from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.store import pause

_ASK_EVERY = 5
"""Periods between a host's questions to the collectors, while it has nothing to heal."""


def follow_pool_pause(context: PassContext, root: Path, *, may_act: bool) -> None:
    """Copies the watchers' pause to the state directory `root`. If they cannot be asked, nothing changes."""
    memory, now = context.memory.of("pool pause"), context.now.wall
    if not may_act and 0 <= now - memory.get("asked_at", 0) < _ASK_EVERY * context.settings.period:
        return
    from htcondor_medic.observe.watcher_ads import read_pause

    memory["asked_at"] = now
    try:
        override = read_pause(context.config, context.daemons.budget.up_to(context.daemons.timeout))
    except MedicError:
        return
    if override:
        pause.keep_pool_pause(
            root, pause.PoolPause(override.at, override.by, override.reason, override.until, override.lifted)
        )


def healing_state(context: PassContext, root: Path) -> str:
    """The value of `MedicHealing`."""
    if not context.settings.heal or context.settings.problems:
        return "Off"
    return "Paused" if pause.why_paused(root, context.now) else "DryRun" if context.settings.dry_run else "On"
