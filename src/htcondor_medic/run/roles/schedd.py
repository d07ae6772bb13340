"""The stages of the schedd's hook."""

from __future__ import annotations

from htcondor_medic.run.changes_stage import CHANGES, JOURNAL
from htcondor_medic.run.healing_stage import HEALING
from htcondor_medic.run.job_conditions import JOB_CONDITIONS
from htcondor_medic.run.loop import SAVING
from htcondor_medic.run.marking_stage import MARKING
from htcondor_medic.run.plan import Plan

PLAN = Plan([JOURNAL, HEALING, CHANGES, MARKING, JOB_CONDITIONS, SAVING])
