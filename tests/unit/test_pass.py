"""Whole passes, from recorded ads and logs to findings, the journal and the hook's output."""

import time
from types import SimpleNamespace

import pytest

from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.heal.healer import Healer
from htcondor_medic.heal.planner import Reason
from htcondor_medic.model import Role, Status, Symptom
from htcondor_medic.observe.probe import Probe
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.run.changes_stage import JOURNAL
from htcondor_medic.run.loop import run_pass
from htcondor_medic.store.journal import Journal
from htcondor_medic.store.state import State
from tests.unit.recorded import HOST, Host, found

LOST, STUCK = ("LostStarter", "Vanished", "3.0"), ("StuckRemoval", "ShadowWaiting", "1.0")


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def journalled(host, **knobs):
    (host.directory / "medic/schedd").mkdir(parents=True, exist_ok=True)
    result = host.run(stages=[JOURNAL], **knobs)
    return result, [(entry["event"], entry["fault"]) for entry in Journal(result.storage.directory.path).everything()]


def test_the_schedds_pass_finds_both_faults_and_spares_the_job_inside_its_own_vacate_time(host):
    result = host.run()
    assert found(result) == {LOST, STUCK}
    assert not result.report.unchecked and {finding.host for finding in result.findings} == {HOST}
    assert found(host.run()) == {LOST, STUCK}


def test_the_startds_pass_checks_everything_and_finds_its_slots_well(host):
    assert host.run(Role.STARTD).report.status is Status.OK


def test_nothing_is_a_finding_inside_its_grace(host):
    result = host.run(MEDIC_GRACE=600)
    assert not result.findings and result.report.status is Status.OK


@pytest.mark.parametrize(
    "knobs",
    [
        pytest.param({"LOG_TO_SYSLOG": "true"}, id="every log in syslog"),
        pytest.param({"SHADOW_LOG": "SYSLOG"}, id="the ShadowLog in syslog"),
        pytest.param({"SHADOW_LOG": "/"}, id="a log that cannot be read"),
        pytest.param({"SHADOW_LOG": "/nonexistent"}, id="no ShadowLog although jobs have run"),
        pytest.param({"MEDIC_DISABLE": "ALL"}, id="every fault disabled"),
    ],
)
def test_what_cannot_be_seen_is_never_ok_and_closes_nothing(host, knobs):
    journalled(host)
    result, journal = journalled(host, **knobs)
    assert result.report.unchecked and result.report.status is not Status.OK
    assert ("opened", "LostStarter") in journal and ("closed", "LostStarter") not in journal


def test_a_failed_query_makes_unknown_just_the_faults_that_need_it(host):
    journalled(host)
    host.daemons.silent = {"Job"}
    result, journal = journalled(host)
    assert {"StuckRemoval", "LostStarter"} <= result.unknown.faults and "InstanceLock" not in result.unknown.faults
    assert result.report.status is Status.UNKNOWN and not [event for event, _ in journal if event == "closed"]


def test_a_finding_is_not_healed_while_a_probe_of_its_fault_is_incomplete(host, monkeypatch):
    def decided(result):
        return {
            one.reason for one in Healer(result.context, host.directory, result.symptoms).plan(result.state.ages, 9)
        }

    eager = {"MEDIC_HEAL": "SAFE", "MEDIC_HEAL_AFTER": 0}
    assert decided(host.run(**eager)) == {Reason.TOO_YOUNG}
    monkeypatch.setattr("htcondor_medic.observe.removed_jobs.MAX_JOBS", 1)
    assert decided(host.run(**eager)) == {Reason.UNKNOWN}


def test_a_job_that_is_not_tried_again_keeps_its_finding(host, monkeypatch):
    assert LOST in found(host.run())
    later = time.time() + 3600
    monkeypatch.setattr("htcondor_medic.observe.daemon_logs.time", SimpleNamespace(time=lambda: later))
    assert LOST in found(host.run())
    assert LOST not in found(host.run(MEDIC_DISABLE="LostStarter")) | found(host.run()), "it was no longer awaited"


def test_quick_exits_on_thousands_of_hosts_leave_a_real_finding_and_nothing_unchecked(host):
    for at in range(3000):
        shadow = f"(9.{at}) (77):"
        accepted = f"{shadow} Request to run on slot1@ep{at} <192.0.2.1:9618> was ACCEPTED"
        host.append("ShadowLog", accepted, f"{shadow} Job 9.{at} terminated: exited with status 1")
    result = host.run()
    assert LOST in found(result) and not result.report.unchecked


def test_a_flood_of_one_fault_is_reported_and_pushes_out_no_other(host):
    peers = (f"10.0.{at // 250}.{at % 250}" for at in range(1200))
    host.append("SchedLog", *(f"PERMISSION DENIED to x@y from host {peer} for command 421 (R)" for peer in peers))
    result = host.run()
    assert LOST in found(result) and [gap.what for gap in result.report.unchecked] == ["some failures"]


def test_a_new_fault_needs_only_its_declaration(host):
    fault = Fault("BusySlot", "A slot is busy.", "", {"Busy": Cause("{slot} is busy.", "wait.")})
    busy = Probe("the busy slots", lambda _, seen: [ad for ad in seen[SLOTS] if ad["Activity"] == "Busy"], [SLOTS])

    @fault.rule(Role.STARTD, needs=[busy])
    def _rule(seen):
        return (Symptom(fault.finding("Busy", seen.host, {"slot": ad["Name"]}), ad["Name"]) for ad in seen[busy])

    context = host.run(Role.STARTD).context
    result = run_pass(context, State(), faults={fault.name: fault})
    assert [str(finding.advice) for finding in result.findings] == ["Admin: wait."] * 2


def test_a_rule_that_reads_a_probe_it_has_not_declared_leaves_its_fault_unknown(host):
    fault = Fault("Careless", "", "", {})
    fault.rule(Role.STARTD, needs=[])(lambda seen: seen[SLOTS])
    result = run_pass(host.run(Role.STARTD).context, State(), faults={**FAULTS, fault.name: fault})
    assert result.unknown.faults == {"Careless"} and result.report.unchecked
