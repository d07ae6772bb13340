"""The entry point for callers that have job ads and no pool."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from htcondor_medic.conditions import job_ad
from htcondor_medic.conditions.answers import Answer, answers_for
from htcondor_medic.conditions.facts import Facts, WhoActs, unknown_who
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.rules import judge_all
from htcondor_medic.model import Finding


def answers_from_ads(
    ads: Iterable[Any],
    now: float,
    findings: Sequence[Finding] = (),
    who_acts: WhoActs = unknown_who,
) -> list[Answer]:
    """The answers that job ads alone support, worst first. `Answer.to_dict` gives each as JSON.

    It opens no file and no socket, and with plain ads it does not import the bindings.

    `ads`: for each job, a `classad2.ClassAd`, or a dict of those of `job_ad.ATTRIBUTES` that are known. A dict that is
    rebuilt from an event log needs only ClusterId, ProcId, JobStatus and what the events say: HoldReason with its
    codes, ExitCode, ExitBySignal, LastRemoteHost, RemoveReason, NumJobStarts, NumHolds, NumJobCompletions and so on.
    `job_ad.from_json` prepares a dict from `condor_q -json`. Set `job_ad.LEFT_QUEUE` for a job from the history.
    `now`: when the ads were true, such as their ServerTime or the time of the last event.
    `findings`: a fault on a host explains the jobs that run or failed there.
    `who_acts`: `diagnose.catalog.who_acts`, for ads that have MedicFault.

    An idle job whose ad shows no reason is `Unexplained`, with the cause `NotChecked`.
    """
    groups = [Group.of(ad if isinstance(ad, dict) else job_ad.from_classad(ad)) for ad in ads]
    return answers_for(judge_all(groups, Facts(now, findings, who_acts)))
