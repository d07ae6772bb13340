"""The history: what it makes of a series of passes, and that its file stays sound and small."""

import contextlib
import json
import os
import signal
import sqlite3
from dataclasses import replace

import pytest

from htcondor_medic.errors import MedicError
from htcondor_medic.pool.view import View
from htcondor_medic.publish.history import to_text
from htcondor_medic.run import history_stage
from htcondor_medic.run.history_stage import record
from htcondor_medic.store import history, history_queries
from tests.unit.pool_ads import HOUR_AGO, NOW, failing, orphan, schedd, silence, slot, view_of, watched, watcher

GAP, DAY = 210, 86400
HEALTHY = [slot("ep1")]
BROKEN = [slot("ep1", "BlackHole", "NoScratch", GPUs=1)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / history.FILE_NAME


def passes(path, *slots_of_each, start=NOW, step=180):
    for number, slots in enumerate(slots_of_each):
        record(path, view_of(slots=slots, now=start + number * step), GAP)


def incidents(path, since=0):
    return json.loads(b"[%s]" % b",".join(history_queries.records(path, since)))


def text(path, since, now):
    return to_text(history_queries.summary(path, since, places=10, worst=10), now, 200)


def test_an_incident_is_open_until_its_host_is_seen_to_be_well_and_its_cost_adds_up(path):
    passes(path, BROKEN, BROKEN)
    assert [(one["until"], one["resolved"]) for one in incidents(path)] == [(None, False)]
    passes(path, BROKEN, HEALTHY, HEALTHY, start=NOW + 360)
    (incident,) = incidents(path)
    assert (incident["fault"], incident["cause"], incident["host"]) == ("BlackHole", "NoScratch", "ep1")
    assert (incident["since"], incident["until"], incident["resolved"]) == (HOUR_AGO, NOW + 540, True)
    assert incident["lost"] == {"slots": 1, "cores": 4, "core_hours": 4.4, "jobs": 0, "gpus": 1, "gpu_hours": 1.1}


def test_what_was_lost_stays_when_the_slot_is_busy_again(path):
    passes(path, BROKEN, [BROKEN[0] | {"Activity": "Busy"}])
    assert incidents(path)[0]["lost"]["core_hours"] == 4


def test_a_slot_with_two_faults_is_lost_once(path):
    passes(path, [slot("ep1", "BlackHole", MedicFaults=["BlackHole", "AuthFailure"], MedicSince=HOUR_AGO)])
    assert sorted(one["lost"]["core_hours"] for one in incidents(path)) == [0, 4]


def test_the_jobs_hit_are_the_most_at_one_time(path):
    for number, jobs in enumerate((3, 10, 5)):
        record(path, view_of([failing("ap1", ["ep1"], MedicNumJobs=jobs)], HEALTHY, now=NOW + number), GAP)
    assert [one["lost"]["jobs"] for one in incidents(path)] == [10]


def test_a_silent_collector_or_host_ends_nothing(path):
    passes(path, BROKEN, [], [slot("ep1", MedicStatus="Unknown")])
    record(path, View(NOW + 600), GAP)
    assert [(one["until"], one["last_seen"]) for one in incidents(path)] == [(None, NOW)]


def test_an_incident_that_ended_unwatched_ends_when_it_was_last_seen(path):
    passes(path, BROKEN, HEALTHY, step=DAY)
    assert incidents(path)[0]["until"] == NOW


def test_a_finding_that_comes_back_is_the_same_incident_only_if_it_never_stopped(path):
    passes(path, BROKEN, HEALTHY, BROKEN, HEALTHY, [BROKEN[0] | {"MedicSince": NOW + 630}])
    first, second = incidents(path)
    assert (first["since"], first["until"], first["lost"]["core_hours"]) == (HOUR_AGO, NOW + 540, 4.4)
    assert (second["since"], second["until"], second["lost"]["core_hours"]) == (NOW + 630, None, 0.1)


def test_a_rack_that_goes_is_one_incident_even_if_it_is_silenced(path):
    rack = [f"gone{number}" for number in range(50)]
    for now, findings in ((NOW, [watched("HostGone", "Silent", *rack)]), (NOW + 60, [])):
        ads = [watcher(*findings, now=now, MedicSwitches=[silence("gone*")])]
        record(path, view_of(slots=HEALTHY, watchers=ads, now=now), GAP)
    (incident,) = incidents(path)
    assert (incident["silenced"], incident["until"], len(incident["hosts"])) == (True, NOW + 60, 50)
    assert (incident["lost"]["core_hours"], incident["lost"]["gpu_hours"]) == (400, 50)


def test_an_action_is_listed_once_with_the_outcome_that_comes_after_the_end(path):
    def acted(ad, what):
        return [ad | {"MedicLastAction": what, "MedicLastActionTime": NOW + 100}]

    earlier = orphan("ep1", "ap1", MedicLastAction="long ago", MedicLastActionTime=HOUR_AGO - 1)
    passes(path, [earlier], acted(HEALTHY[0], "vacate slot1"), acted(HEALTHY[0], "vacate slot1: it is free"))
    action = {"time": NOW + 100, "daemon": "startd", "host": "ep1", "text": "vacate slot1: it is free", "certain": True}
    assert [one["actions"] for one in incidents(path)] == [[action]]


def test_an_earlier_hooks_action_counts_once_under_what_it_can_heal_and_says_when_that_is_in_doubt(path):
    findings = ("ClaimFailure", "Dropped", "ep1"), ("StuckRemoval", "ShadowHung", None), ("GhostJob", "Unknown", None)
    record(path, view_of([schedd("ap1", *findings, MedicLastAction="steer", MedicLastActionTime=NOW)], HEALTHY), GAP)
    ((fault, action),) = [(one["fault"], action) for one in incidents(path) for action in one["actions"]]
    assert fault != "GhostJob" and not action["certain"]


def action(fault, host, text, time=NOW):
    return {"Time": time, "Fault": fault, "Host": host, "Text": text}


def test_each_action_counts_once_under_its_own_incident_however_many_come_at_once(path, monkeypatch):
    monkeypatch.setattr(history_stage, "MAX_ACTIONS", 2)
    findings = ("ClaimFailure", "Dropped", "ep1"), ("ClaimFailure", "Dropped", "ep2"), ("StuckRemoval", "Hung", None)
    actions = [action("ClaimFailure", "ep2", "steer"), *(action("StuckRemoval", None, f"remove {n}") for n in range(3))]
    with_outcomes = [{**one, "Text": one["Text"] + ": done"} for one in actions]
    for number, published in enumerate((actions, actions, with_outcomes)):
        ads = [schedd("ap1", *findings, MedicActions=published)], [slot(f"ep{number}") for number in range(9)]
        record(path, view_of(*ads, now=NOW + number), GAP)
    assert {one["host"]: (one["action_count"], [a["text"] for a in one["actions"]]) for one in incidents(path)} == {
        "ep1": (0, []),
        "ep2": (1, ["steer: done"]),
        "ap1": (3, ["remove 0: done", "remove 1: done"]),
    }
    assert "4 actions by healing" in text(path, 0, NOW)


def gone(path, now, *silences, cores=0):
    ads = [watcher(watched("HostGone", "Unreachable", "ep2"), now=now, MedicSwitches=list(silences))]
    record(path, view_of(slots=HEALTHY, watchers=ads, now=now), 3600, cores)


def test_planned_work_stands_apart_until_it_outlasts_its_silence(path):
    for now in (NOW, NOW + 450):
        gone(path, now, silence("ep2"))
    assert ": no incident was recorded." in text(path, 0, NOW + 450)
    gone(path, NOW + 900, silence("ep2"))
    assert [(one["planned"], one["until"], one["lost"]["core_hours"]) for one in incidents(path)] == [
        (True, NOW + 900, 9),
        (False, None, 1),
    ]
    said = text(path, 0, NOW + 900)
    assert ": 1 incident (1 open), 1.0 core-hours" in said and "not counted: 1 incident, 9.0 core-hours" in said


def test_a_fault_that_is_silenced_after_it_began_is_not_planned_work(path):
    gone(path, NOW)
    gone(path, NOW + 60, silence("ep2"))
    assert [(one["planned"], one["silenced"]) for one in incidents(path)] == [(False, True)]


def test_the_loss_is_given_as_a_share_of_the_pools_core_time(path):
    for now in range(NOW, NOW + 3601, 1800):
        gone(path, now, cores=800)
    assert "That is 2.00% of the 800 core-hours that the pool had" in text(path, 0, NOW + 3600)


def test_no_share_is_given_for_a_time_of_which_the_capacity_is_partly_unknown(path):
    for now in range(NOW, NOW + 4 * 3600, 1800):
        gone(path, now, cores=800 * (now > NOW + 2 * 3600))
    assert "That is" not in text(path, 0, now) and "That is" in text(path, NOW + 3 * 3600, now)


def test_the_totals_keep_what_has_been_dropped_for_its_age(path):
    passes(path, BROKEN, BROKEN, HEALTHY)
    before = history_queries.totals(path)
    assert before == [("BlackHole", False, 1, pytest.approx(4.2), pytest.approx(1.05), 0)]
    passes(path, HEALTHY, start=NOW + history.KEPT_FOR + DAY)
    assert not incidents(path) and history_queries.totals(path) == before


def test_an_incident_says_if_it_ended_without_a_retest(path):
    passes(path, BROKEN)
    ended = replace(view_of(slots=HEALTHY, now=NOW + 60), not_retested={("BlackHole", "ep1"): "no job has run there"})
    record(path, ended, GAP)
    assert incidents(path)[0]["not_retested"] == "no job has run there"
    assert "It was not retested: no job has run there." in text(path, 0, NOW + 60)


def test_the_text_sums_up_by_cause_and_host_and_leaves_out_what_ended_earlier(path):
    passes(path, [slot("old", "LostStarter", MedicSince=NOW - 10 * DAY)], [slot("old")], start=NOW - 9 * DAY)
    passes(path, [*BROKEN, slot("ep2", "BlackHole", "NoScratch", Cpus=16)], [*BROKEN, slot("ep2")])
    lines = [" ".join(line.split()) for line in text(path, NOW - 7 * DAY, NOW + 180).splitlines() if line]
    assert lines[0].endswith(": 2 incidents (1 open), 20.2 core-hours and 1.1 GPU-hours lost, 0 actions by healing.")
    assert lines[1:7] == [
        "Not known: the watcher saw the pool for only 3 min of this time.",
        "CAUSE INCIDENTS TIME CORE-HOURS GPU-HOURS JOBS ACTIONS",
        "BlackHole (NoScratch) 2 2 h 20.2 1.1 0 0",
        "HOST INCIDENTS TIME CORE-HOURS GPU-HOURS JOBS ACTIONS",
        "ep2 1 63 min 16.0 0.0 0 0",
        "ep1 1 63 min 4.2 1.1 0 0",
    ]
    assert len(incidents(path, NOW - 7 * DAY)) == 2 and len(incidents(path)) == 3


def test_no_incident_is_an_all_clear_only_for_the_time_that_was_watched(path):
    passes(path, *[HEALTHY] * 6)
    assert text(path, NOW, NOW + 960).endswith(": no incident was recorded.")
    passes(path, *[[]] * 4, start=NOW + 1080)
    assert "Not known: the watcher did not see the pool for 12 min" in text(path, NOW, NOW + 1620)


def test_a_kill_in_the_middle_of_a_pass_leaves_the_pass_before(path):
    passes(path, BROKEN)
    before = incidents(path)
    if not (child := os.fork()):
        try:
            with history.recording(path) as recorder:
                (incident,) = recorder.followed(0)
                incident.finding["reason"] = "x" * 5_000_000  # more than SQLite's cache, so the file is written to
                recorder.save(incident)
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL and path.stat().st_size > 1_000_000
    assert incidents(path) == before
    passes(path, HEALTHY, start=NOW + 60)
    assert [one["until"] for one in incidents(path)] == [NOW + 60]


def test_old_incidents_go_and_open_ones_stay(path):
    passes(path, [*BROKEN, slot("ep2", "BlackHole")], [*BROKEN, slot("ep2")])
    passes(path, BROKEN, start=NOW + history.KEPT_FOR)
    assert len(incidents(path)) == 2
    passes(path, BROKEN, start=NOW + history.KEPT_FOR + DAY)
    assert [one["host"] for one in incidents(path)] == ["ep1"]


def test_a_flood_pushes_out_the_oldest_and_their_time_is_no_longer_called_watched(path, monkeypatch):
    monkeypatch.setattr(history, "MAX_BYTES", 300_000)
    hosts = [f"ep{number}" for number in range(60)]
    for start in range(NOW, NOW + 8 * 360, 360):
        passes(path, [slot(host, "BlackHole", MedicSince=start) for host in hosts], list(map(slot, hosts)), start=start)
    kept = incidents(path)
    assert path.stat().st_size < 500_000 and kept[-1]["since"] == start
    assert NOW < history_queries.watched(path, 0)[0][0] <= kept[0]["since"]


def test_a_damaged_file_is_kept_and_reported_and_the_history_starts_again(path):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(MedicError, match="is damaged"):
        incidents(path)
    with pytest.raises(MedicError, match=r"kept as history\.damaged"):
        passes(path, BROKEN)
    passes(path, BROKEN)
    assert len(incidents(path)) == 1 and path.with_suffix(".damaged").read_bytes() == b"not a database" * 100


def test_a_newer_releases_file_is_left_alone(path):
    passes(path, BROKEN)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {history.VERSION + 1}")
    content = path.read_bytes()
    for use in (lambda: incidents(path), lambda: passes(path, HEALTHY)):
        with pytest.raises(MedicError, match="newer release"):
            use()
    assert path.read_bytes() == content


def test_a_reader_that_stops_halfway_does_not_block_the_watcher(path):
    passes(path, BROKEN)
    with contextlib.closing(history_queries.records(path, 0)) as batches:
        next(batches)
        passes(path, HEALTHY, start=NOW + 60)
    assert incidents(path)[0]["until"] == NOW + 60
