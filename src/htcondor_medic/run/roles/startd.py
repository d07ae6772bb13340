"""The stages of the startd's hook."""

from htcondor_medic.run.changes_stage import CHANGES, JOURNAL
from htcondor_medic.run.healing_stage import HEALING
from htcondor_medic.run.loop import SAVING
from htcondor_medic.run.plan import Plan

PLAN = Plan([JOURNAL, HEALING, CHANGES, SAVING])
