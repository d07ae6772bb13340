"""The answers that job ads alone support."""

from htcondor_medic.conditions.answers import answers_for
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.rules import judge_all


def answers_from_ads(ads, now, findings=(), **facts):
    return answers_for(judge_all(map(Group.of, ads), Facts(now, findings, **facts)))
