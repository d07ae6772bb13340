"""The pass over saved logs. It needs no configuration and no pool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from htcondor_medic.conditions.answers import Answer
from htcondor_medic.conditions.verdict import Condition
from htcondor_medic.condor.config import Config
from htcondor_medic.model import Report, Role, Unchecked, Who
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import TOO_MANY
from htcondor_medic.observe.probe import Probe
from htcondor_medic.observe.saved_logs import SAVED_DAGS, SAVED_LOGS, SavedDag
from htcondor_medic.run.loop import PassResult, Stage, new_context, run_pass
from htcondor_medic.saved.answers import refusals
from htcondor_medic.saved.answers.answers import answers
from htcondor_medic.saved.attached.folders import File
from htcondor_medic.saved.jobs.records import MAX_RECORDS, NO_ID
from htcondor_medic.saved.read import Contents, read
from htcondor_medic.settings import Settings
from htcondor_medic.store.state import State

_ASK_FOR_MORE = "this listing does not say why they wait or are held; add condor_q -long, -hold or -better-analyze"


class Diagnosis(NamedTuple):
    report: Report
    answers: Sequence[Answer]


def diagnose(
    files: Sequence[File], not_found: Sequence[Unchecked] = (), advance: Callable[[int], None] = lambda _: None
) -> Diagnosis:
    """Finds the faults in the files, and judges their jobs. `advance` gets the size of each block that is read."""
    state, found = State(), list[Answer]()
    context = new_context(Role.SAVED_LOGS, Config({}), state, by_hand=True, settings=Settings())
    for gap in not_found:
        context.mark_unchecked(gap.what, gap.why)
    if (not_found and not files) or not (contents := _read(context, files, advance)):
        return Diagnosis(Report((), context.unchecked), ())
    dags = {
        dag.log.rpartition(":")[0]: SavedDag(dag.job if dag.has_an_id else None, dag.has_succeeded)
        for dag in contents.dags
    }
    stage = Stage("the jobs", lambda result: found.extend(_answers(contents, result)))
    given: dict[Probe[Any], object] = {SAVED_LOGS: contents.history, SAVED_DAGS: dags}
    report = run_pass(context, state, [stage], given=given).report
    findings = (replace(one, jobs=tuple(job for job in one.jobs if job != f"{NO_ID}.0")) for one in report.findings)
    return Diagnosis(report._replace(findings=tuple(findings)), found)


def _read(context: PassContext, files: Sequence[File], advance: Callable[[int], None]) -> Contents | None:
    """Reads the files, and marks what was left out as unchecked. None if the reading itself fails."""
    with context.checking(SAVED_LOGS.what):
        contents = read(context.messages, files, advance)
        for gap in contents.unread:
            context.mark_unchecked(gap.what, gap.why)
        if contents.history.failures.overflowed_at is not None:
            context.mark_unchecked("some failures", TOO_MANY)
        return contents
    return None


def _failed_commands(contents: Contents, result: PassResult) -> list[Answer]:
    """The answers for tools' errors. One that is not understood, or is all that the input has, is never OK."""
    found = [refusals.answer_for(error) for error in contents.tool_errors]
    for error, answer in zip(contents.tool_errors, found):
        if answer.verdict.diagnosis == Condition.UNEXPLAINED:
            result.context.mark_unchecked(f"an error in {error.quote.source}", "its cause is not known")
    if found and not (result.context.gaps or result.findings or contents.history.ends):
        result.context.mark_unchecked("the pool", "the input has a command's error, and no log")
    return found


def _answers(contents: Contents, result: PassResult) -> list[Answer]:
    if contents.jobs.overflowed or any(dag.overflowed for dag in contents.dags):
        result.context.mark_unchecked("some jobs", f"only {MAX_RECORDS:,} that have not ended can be followed at once")
    found = [*_failed_commands(contents, result), *answers(contents, result.findings)]
    is_explained = result.findings or any(answer.verdict.who is not Who.NOBODY for answer in found)
    for source in () if is_explained else contents.bare_listings:
        result.context.mark_unchecked(f"the jobs in {source}", _ASK_FOR_MORE)
    return found
