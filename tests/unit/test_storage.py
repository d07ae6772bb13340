"""The state, the journal and the pause: what a release stored opens whole, and damage is noticed."""

import json
import os
import time
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.errors import MedicError
from htcondor_medic.logs.routine import MATCHED_IN_POOL, STOPPING
from htcondor_medic.store import journal, pause, state
from htcondor_medic.store.journal import Journal
from htcondor_medic.store.last_pass import LastPass, recent_pass
from tests.unit.builders import moment

FIRST_FORMAT = Path(__file__).with_name("format-1")
"""A state folder recorded from a test pool. It is never to be edited: every later release must open it."""
STATE = (FIRST_FORMAT / "schedd/state.jsonl").read_bytes()


@pytest.mark.parametrize("hook", ["schedd", "startd"])
def test_the_first_format_opens_whole(hook):
    stored = (FIRST_FORMAT / hook / "state.jsonl").read_bytes()
    old, opened = json.loads(stored.splitlines()[1]), state.decode(stored)
    assert {key: (age.since, age.cause, age.confirmed_for) for key, age in opened.ages.items()} == {
        key: (row[0], row[1], row[5]) for key, row in old["watches"].items()
    }
    assert [
        (one.key, one.count, one.bursts, list(one.jobs), [quote.text for quote in one.quotes])
        for one in opened.memory.history.failures.series.values()
    ] == [
        (
            "|".join(str(one[name]) for name in ("fault", "cause", "log", "host", "daemon")),
            one["count"],
            one["rounds"],
            list(one["jobs"]),
            [row[2] for row in one["lines"]],
        )
        for one in old["ledger"]["streaks"]
    ]
    assert {log: list(position) for log, position in opened.memory.positions.items()} == old["positions"]
    assert (opened.open_findings, opened.clock.to_json()) == (old["open_findings"], old["moment"])
    assert state.encode(state.decode(state.encode(opened).encode())) == state.encode(opened)

    record = Journal(FIRST_FORMAT / hook)
    entries = record.everything()
    assert len(entries) == sum(
        len(path.read_bytes().splitlines()) for path in (FIRST_FORMAT / hook).glob("[af]*.jsonl")
    )
    assert {entry["event"] for entry in entries} == {"opened", "closed", "dry-run", "intent", "outcome"}
    assert not record.damaged and not record.newer
    assert LastPass.read(FIRST_FORMAT / hook / "verdict.json").report.findings


def test_the_first_formats_notes_attempts_and_probe_memory_carry_over():
    old = json.loads(STATE.splitlines()[1])
    exits = {**old["ledger"]["streaks"][1], "fault": "BlackHole", "cause": "JobsExitAtOnce", "log": ":shadow"}
    old["ledger"]["streaks"] += [exits, {**exits, "fault": "ShadowException", "cause": "Evicted"}]
    old["ledger"]["notes"] += [[":master", "stopping 77", [5.0]], ["pools", "far.example.org", True]]
    body = json.dumps({**old, "ghosts": ["9.0"], "addresses": {"#1#2 5": "<192.0.2.1:9618>"}}).encode()
    memory = state.decode(json.dumps({"format": 1, "crc32": zlib.crc32(body)}).encode() + b"\n" + body).memory
    history, host = memory.history, "node.example.org"
    assert [attempt.job for attempt in history.attempts.hosts[host].failed] == ["4.0"]
    assert [eviction.line.job for eviction in history.evictions] == ["4.0"]
    assert history.attempts.running_well() == {host} and history.host_at("127.0.0.1") == host
    assert history.notes.of_log(":master", STOPPING, "77")
    assert history.notes.of_log(":schedd", MATCHED_IN_POOL, "far.example.org")
    assert memory.of("running_jobs")["suspects"] == ["9.0"] and memory.of("idle_claims")["addresses"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"format": 2}, "newer version"), ({"report": []}, "damaged"), ({"checked_at": 10**400}, "damaged")],
)
def test_a_verdict_that_is_not_understood_is_not_believed(tmp_path, change, complaint):
    path = tmp_path / "verdict.json"
    LastPass(LastPass.read(FIRST_FORMAT / "schedd/verdict.json").report, time.time(), 600).write(path)
    assert recent_pass(path)

    path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    assert not recent_pass(path)
    with pytest.raises(MedicError, match=complaint):
        LastPass.read(path)


def test_a_pause_of_the_first_format_still_holds():
    assert pause.why_paused(FIRST_FORMAT, moment()) == "root said: kernel upgrade"


@given(st.integers(0, len(STATE) - 2), st.integers(0, 50), st.binary(max_size=20))
def test_damaged_state_is_refused_and_never_half_believed(at, cut, filling):
    try:
        memory = state.decode(STATE[:at] + filling + STATE[at + cut :])
    except MedicError:
        return
    assert state.encode(memory) == state.encode(state.decode(STATE))


@given(st.lists(st.one_of(st.binary(max_size=60), st.sampled_from([b"[]", b"{}", b'{"format": 1, "time": "x"}']))))
def test_junk_in_the_journal_costs_no_entry(tmp_path_factory, junk):
    folder = tmp_path_factory.mktemp("journal")
    for number, line in enumerate(junk[:4]):
        Journal(folder).write(moment(), "intent", str(number), "OrphanedClaim", "vacate")
        with open(folder / "actions.jsonl", "ab") as file:
            file.write(line)  # with no newline, as a crash leaves it
    assert [entry["id"] for entry in Journal(folder).actions()] == [str(number) for number in range(len(junk[:4]))]


def test_the_journal_is_bounded_and_findings_cannot_push_out_actions(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_FILE", 1000)
    record = Journal(tmp_path)
    record.write(moment(), "intent", "kept", "OrphanedClaim", "vacate")
    for number in range(100):
        record.write(moment(number), "opened", str(number), "OrphanedClaim", "x")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 6000
    assert [entry["id"] for entry in record.everything()][:: len(record.everything()) - 1] == ["kept", "99"]


def test_the_last_hours_actions_are_never_rotated_away(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_FILE", 100)
    record = Journal(tmp_path)
    for number in range(10):
        record.write(moment(), "intent", str(number), "OrphanedClaim", "vacate")
    assert len(record.actions()) == 10
    os.utime(tmp_path / "actions.3.jsonl", (0, 0))
    record.write(moment(), "intent", "10", "OrphanedClaim", "vacate")
    assert record.actions()[0]["id"] == "1"


def test_a_newer_journal_is_noticed(tmp_path):
    (tmp_path / "actions.jsonl").write_text('{"format": 2}\n')
    record = Journal(tmp_path)
    assert (record.actions(), record.newer) == ([], True)


@pytest.mark.parametrize("jump", [0, 86400, -86400])
def test_a_pause_lasts_its_time_whatever_the_clock_does(tmp_path, jump):
    pause.pause(tmp_path, "why", "who", 600, moment())
    assert [pause.why_paused(tmp_path, moment(at, jump=jump)) for at in (599, 600)] == ["who said: why", None]
