"""How a finding gets from a hook to the watcher: whole, once, and cleared only on its hook's word."""

import classad2
import pytest

from htcondor_medic.condor.classads import literal, to_plain
from htcondor_medic.model import Advice, Role, Who
from htcondor_medic.observe.pool_ads import POOL_REPORTS
from htcondor_medic.pool import missed
from htcondor_medic.pool.changes import announced, changes_in
from htcondor_medic.reports import hooks
from htcondor_medic.reports.entries import from_entry, to_entry
from htcondor_medic.reports.in_queue import with_report
from htcondor_medic.run.changes_stage import CHANGES
from tests.unit.builders import finding, observations, symptom
from tests.unit.pool_ads import NOW, schedd, slot, view_of
from tests.unit.recorded import Host

CLAIMS = finding("ClaimFailure", "Reset", host="ep1", daemon="startd", schedd="ap", since=NOW - 60)
OPEN = {**to_entry(CLAIMS), "Opened": NOW - 30}
ENDED = {**OPEN, "Ended": NOW}
REPORT = {"MedicStatus": "Warning", "MedicFindings": [OPEN], "MedicNumFindings": 1, "MedicChangedAt": 5}


def through_an_ad(value):
    return to_plain(classad2.ClassAd(literal({"A": value})), ["A"])["A"]


def test_an_entry_keeps_a_finding_whole():
    sent = finding(advice=Advice(Who.OWNER, "Do so:", (("kill", "-CONT", "7"),)), slots=("a@b",), unlisted_jobs=3)
    assert from_entry(through_an_ad(to_entry(sent))) == sent


def test_other_hosts_get_the_list_of_jobs_but_no_users_text_and_no_command_on_jobs():
    on_jobs = Advice(Who.ADMIN, "Release 1.0.", (("condor_release", "1.0"),))
    sent = symptom(error="a secret", advice_on_jobs=on_jobs).for_the_pool
    assert (sent.reason, sent.advice) == ("It is so.", Advice(Who.ADMIN, "Act. Release 1.0."))


def test_the_time_of_change_moves_when_a_finding_ends_and_not_when_it_stays(tmp_path):
    host = Host(tmp_path)
    first, same, later = (
        host.run(stages=[CHANGES], **knobs).attributes for knobs in ({}, {}, {"MEDIC_DISABLE": "LostStarter"})
    )
    assert same == first and later["MedicChangedAt"] > first["MedicChangedAt"]
    assert [entry["Fault"] for entry in later["MedicFindings"]] == ["StuckRemoval"]
    assert [(entry["Fault"], "MEDIC_DISABLE" in entry["NotRetested"]) for entry in later["MedicEnded"]] == [
        ("LostStarter", True)
    ]


def test_a_finding_that_could_not_be_checked_has_not_ended(tmp_path):
    host = Host(tmp_path)
    host.run(stages=[CHANGES])
    host.daemons.silent = {"Job"}
    assert host.run(stages=[CHANGES]).attributes["MedicEnded"] is None


@pytest.mark.parametrize(
    ("ad", "faults"),
    [
        pytest.param({"MedicChangedAt": 4}, ["ClaimFailure"], id="the ad is behind"),
        pytest.param({"MedicChangedAt": 6}, [], id="the ad is newer"),
        pytest.param({"MedicChangedAt": 4, "MedicStatus": "Unknown"}, [], id="the hook has stopped"),
    ],
)
def test_the_report_in_the_queue_counts_only_while_the_ad_is_behind(ad, faults):
    view = view_of([with_report(schedd("ap", **ad), REPORT)])
    assert [one.fault for one in view.report.findings] == faults


def test_only_an_ended_finding_that_no_pass_has_seen_is_shown_and_only_once():
    def shown(memory, **ad):
        pool = hooks.read(hooks.PoolAds([schedd("ap", **ad)]))
        seen = observations(Role.WATCHER, "cm", NOW, {POOL_REPORTS: pool})
        return [one.finding for one in missed._missed(seen, memory)]

    unseen, seen = {}, {}
    assert shown(unseen) + shown(seen, **REPORT) == []
    assert [shown(unseen, MedicEnded=[ENDED]) for _ in range(2)] == [[CLAIMS], []]
    assert shown(seen, MedicEnded=[ENDED]) == []


@pytest.mark.parametrize(("ended", "is_cleared"), [(None, False), ([{**ENDED, "NotRetested": "why"}], True)])
def test_one_unchecked_item_keeps_no_other_finding_from_clearing(ended, is_cleared):
    (problem,) = view_of([schedd("ap", **REPORT)]).problems
    later = view_of([schedd("ap", MedicStatus="Unknown", MedicUnchecked="the disks: no", MedicEnded=ended)])
    changes = changes_in(later, {problem.id: announced(problem, NOW)})
    assert (changes.cleared, list(changes.not_retested.values())) == ([problem.id] * is_cleared, ["why"] * is_cleared)


def test_one_unchecked_item_does_not_blank_the_jobs_diagnoses():
    ad = schedd("ap", MedicStatus="Unknown", MedicUnchecked="jobs on ep2: no answer", MedicConditions={"Busy": 4})
    assert view_of([ad]).census.conditions == {"Busy": 4}


def test_the_pool_is_not_ok_above_jobs_that_it_counts_under_a_fault():
    view = view_of([schedd("ap", MedicConditions={"MatchmakingStalled": 3, "Busy": 1})])
    assert [gap.what for gap in view.unchecked] == ["3 jobs counted under MatchmakingStalled"]


@pytest.mark.parametrize(("age", "is_told_to_restart"), [(1, False), (300, True)])
def test_a_schedd_that_has_just_started_is_not_told_to_restart(age, is_told_to_restart):
    (gap,) = view_of([schedd("ap", MedicStatus=None, DaemonStartTime=NOW - age, MyCurrentTime=NOW)]).unchecked
    assert ("condor_restart" in gap.why) is is_told_to_restart


@pytest.mark.parametrize(("behind", "what"), [(7200, "1 host with a wrong clock"), (0, "1 host with no recent check")])
def test_a_slow_clock_is_not_taken_for_a_hook_that_has_stopped(behind, what):
    ad = slot("ep1", MedicStatus="Unknown", MedicCheckedAt=NOW - 7200, MyCurrentTime=NOW - behind, LastHeardFrom=NOW)
    assert [gap.what for gap in view_of(slots=[ad]).unchecked] == [what]


def test_a_finding_counts_although_its_own_slot_has_sent_no_update():
    orphan = finding(host="ep1", schedd="ap", slots=("slot1_1@ep1",))
    view = view_of(slots=[slot("ep1", MedicFindings=[to_entry(orphan)], MedicChangedAt=1)])
    assert [(one.fault, one.schedd) for one in view.report.findings] == [("OrphanedClaim", "ap")]


def test_a_startd_says_which_collector_it_misses_and_gives_its_lesser_fault_its_words():
    down = finding("CollectorUnreachable", "Down", host="cm1", daemon="collector", reason="No answer.")
    listed = {"MedicFindings": [to_entry(down)], "MedicChangedAt": 1}
    ad = slot("ep1", "DiskFull", "Log", MedicFaults=["DiskFull", "CollectorUnreachable"], **listed)
    assert ("cm1", "No answer.") in [(one.host, one.reason) for one in view_of(slots=[ad]).report.findings]
