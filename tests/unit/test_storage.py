"""The state, the journal and the pause: what a release stored opens whole, and damage is noticed."""

import json
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.errors import MedicError
from htcondor_medic.store import journal, pause, state
from htcondor_medic.store.journal import Journal
from htcondor_medic.store.last_pass import LastPass, passed_lately
from tests.unit.builders import moment

FIRST_FORMAT = Path(__file__).with_name("format-1")
"""A state folder recorded from a test pool. It is never to be edited: every later release must open it."""
STATE = (FIRST_FORMAT / "schedd/state.jsonl").read_bytes()


@pytest.mark.parametrize("hook", ["schedd", "startd"])
def test_the_first_format_opens_whole(hook):
    stored = (FIRST_FORMAT / hook / "state.jsonl").read_bytes()
    memory = state.decode(stored)
    assert memory.watches and memory.ledger.streaks and memory.positions and memory.open_findings
    assert state.decode(state.encode(memory).encode()).watches == memory.watches

    record = Journal(FIRST_FORMAT / hook)
    entries = record.everything()
    assert len(entries) == sum(
        len(path.read_bytes().splitlines()) for path in (FIRST_FORMAT / hook).glob("[af]*.jsonl")
    )
    assert {entry["event"] for entry in entries} == {"opened", "closed", "dry-run", "intent", "outcome"}
    assert not record.damaged and not record.newer
    assert LastPass.read(FIRST_FORMAT / hook / "verdict.json").report.findings


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"format": 2}, "newer version"), ({"report": []}, "damaged"), ({"checked_at": 10**400}, "damaged")],
)
def test_a_verdict_that_is_not_understood_is_not_believed(tmp_path, change, complaint):
    path = tmp_path / "verdict.json"
    LastPass(LastPass.read(FIRST_FORMAT / "schedd/verdict.json").report, time.time(), 600).write(path)
    assert passed_lately(path)

    path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    assert not passed_lately(path)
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
