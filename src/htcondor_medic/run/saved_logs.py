"""The pass over saved logs. It needs no configuration and no pool."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from htcondor_medic.conditions.answers import Answer
from htcondor_medic.condor.config import Config
from htcondor_medic.model import Report, Role, Unchecked, Who
from htcondor_medic.observe.saved_logs import SAVED_CONTENTS, SAVED_INPUT, SavedInput
from htcondor_medic.run.loop import PassResult, Stage, new_context, run_pass
from htcondor_medic.saved.answers.answers import answers
from htcondor_medic.saved.jobs.records import MAX_RECORDS
from htcondor_medic.settings import Settings
from htcondor_medic.store.state import State

_ASK_FOR_MORE = "this listing does not say why they wait or are held; add condor_q -long, -hold or -better-analyze"


class Diagnosis(NamedTuple):
    report: Report
    answers: Sequence[Answer]


def diagnose(saved: SavedInput, not_found: Sequence[Unchecked] = ()) -> Diagnosis:
    state, found = State(), list[Answer]()
    context = new_context(Role.SAVED_LOGS, Config({}), state, by_hand=True, settings=Settings())
    for gap in not_found:
        context.mark_unchecked(gap.what, gap.why)
    if not_found and not saved.logs:
        return Diagnosis(Report((), context.unchecked), ())
    stage = Stage("the jobs", lambda result: found.extend(_answers(result)))
    return Diagnosis(run_pass(context, state, [stage], given={SAVED_INPUT: saved}).report, found)


def _answers(result: PassResult) -> list[Answer]:
    if not (contents := result.probes.value(SAVED_CONTENTS)):
        return []
    if contents.jobs.overflowed or any(dag.overflowed for dag in contents.dags):
        result.context.mark_unchecked("some jobs", f"only {MAX_RECORDS:,} that have not ended can be followed at once")
    found = answers(contents, result.findings)
    is_explained = result.findings or any(answer.verdict.who is not Who.NOBODY for answer in found)
    for source in () if is_explained else contents.bare_listings:
        result.context.mark_unchecked(f"the jobs in {source}", _ASK_FOR_MORE)
    return found
