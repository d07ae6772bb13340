"""The pass over saved logs. It needs no configuration and no pool."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.condor.config import Config
from htcondor_medic.model import Role, Unchecked
from htcondor_medic.observe.saved_logs import SAVED_INPUT, SavedInput
from htcondor_medic.run.loop import PassResult, new_context, run_pass
from htcondor_medic.settings import Settings
from htcondor_medic.store.state import State


def diagnose(saved: SavedInput, not_found: Sequence[Unchecked] = ()) -> PassResult:
    state = State()
    context = new_context(Role.SAVED_LOGS, Config({}), state, by_hand=True, settings=Settings())
    for gap in not_found:
        context.mark_unchecked(gap.what, gap.why)
    return (
        run_pass(context, state, faults={})
        if not_found and not saved.logs
        else run_pass(context, state, given={SAVED_INPUT: saved})
    )
