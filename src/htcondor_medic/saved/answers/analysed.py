"""The verdict on an idle job that some slots would take, from the counts of `condor_q -analyze`."""

from __future__ import annotations

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, string
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import quoted
from htcondor_medic.model import Advice, Who
from htcondor_medic.saved.jobs.records import Analysis
from htcondor_medic.text import counted, safe

_ASK_THE_POOL = "The analysis does not look at the negotiator, limits or quotas. To check those on the access point:"


def waiting(job: Ad, analysis: Analysis) -> Verdict:
    """Says what the counts show. It is Busy only if every slot that would take the job is in use."""
    said = string(job, "LastRejMatchReason")
    negotiator = f" The negotiator last said: {quoted(said)}" if said else ""
    if not analysis.total:
        reason = f"It is idle, and the analysis has no summary of the slots that would take it.{negotiator}"
        advice = Advice(Who.UNKNOWN, "To see whether there are any, ask on the access point:", commands.EXPLAIN())
        return Verdict(Condition.UNEXPLAINED, "NotChecked", None, reason, advice, quiet=True)
    counts = _counts(analysis)
    if analysis.available or not (analysis.in_use or analysis.when_drained):
        reason = f"It is idle, although its requirements are met. {counts}{negotiator}"
        if analysis.available and not analysis.counts_slots:
            reason += " A machine can count as able to run it while other jobs leave too little of it free."
        advice = Advice(Who.UNKNOWN, _ASK_THE_POOL, commands.EXPLAIN())
        return Verdict(Condition.UNEXPLAINED, "NotChecked", None, reason, advice, topic=reason)
    reason = f"It waits for room that other jobs are using. {counts}"
    if analysis.when_drained:
        if lacking := [safe(step.text, 120) for step in analysis.clauses if step.needs_draining]:
            reason += f" No slot meets this until jobs end: {lacking[0]}."
        text = (
            "Wait, or ask for less. If smaller jobs keep taking the room that comes free, the admin must drain a"
            " machine. To see whether they do, ask on the access point:"
        )
        advice, helps = Advice(Who.NOBODY, text, commands.EXPLAIN()), None
    else:
        advice = Advice(Who.NOBODY, "Wait. To see who is ahead:", commands.LIST_PRIORITIES())
        helps = True if "LastRejMatchTime" in job else None  # only a rejection shows that the negotiator works
    return Verdict(Condition.BUSY, "MachinesInUse", helps, reason + negotiator, advice, topic=reason)


def _counts(analysis: Analysis) -> str:
    parts = [
        f"{count:,} {one if count == 1 else many}"
        for count, one, many in (
            (analysis.available, "is willing to run it", "are willing to run it"),
            (analysis.in_use, "matches and is in use", "match and are in use"),
            (analysis.when_drained, "would match if drained", "would match if drained"),
            (analysis.offline, "matches and is offline", "match and are offline"),
            (analysis.rejecting, "refuses it by START", "refuse it by START"),
            (analysis.rejected_by_job, "does not meet its requirements", "do not meet its requirements"),
        )
        if count
    ]
    total = counted(analysis.total, "slot" if analysis.counts_slots else "machine")
    return f"Of {total}, {'; '.join(parts) or 'none is counted'}."
