"""The stages of the schedd's hook."""

from __future__ import annotations

from htcondor_medic.attributes import CONDITIONS
from htcondor_medic.run.changes_stage import CHANGES, JOURNAL
from htcondor_medic.run.healing_stage import HEALING
from htcondor_medic.run.job_conditions import count_jobs
from htcondor_medic.run.loop import SAVING, PassResult, Stage
from htcondor_medic.run.marking_stage import MARKING
from htcondor_medic.run.plan import Plan


def _count_jobs(result: PassResult) -> None:
    result.attributes[CONDITIONS] = count_jobs(result)


PLAN = Plan([JOURNAL, HEALING, CHANGES, MARKING, Stage("the jobs' conditions", _count_jobs), SAVING])
