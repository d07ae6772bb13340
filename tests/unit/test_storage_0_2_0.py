"""Whatever release 0.2.0 stored opens whole.

format-2/ has the state directories of four hosts of a test pool, as that release left them. It is never to be edited.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from htcondor_medic.store import history, history_queries, notifications, overrides, pause, state
from htcondor_medic.store.conditions import StoredConditions
from htcondor_medic.store.last_pass import LastPass
from tests.unit.builders import moment

RECORDED = Path(__file__).with_name("format-2")
DIRECTORIES = ("ap/schedd", "bad/startd", "good/startd", "cm/watcher")
WATCHER = RECORDED / "cm/watcher"


def stored(path):
    return json.loads(path.read_text())


def lost(before, after, where=""):
    """The places at which `after` lacks something that `before` has, or has something else. It may have more."""
    if isinstance(before, dict) and isinstance(after, dict):
        return [one for key in before for one in lost(before[key], after.get(key, KeyError), f"{where}/{key}")]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [one for at, pair in enumerate(zip(before, after)) for one in lost(*pair, f"{where}/{at}")]
    return [] if before == after else [f"{where}: {before!r} became {after!r}"]


def printed(tmp_path, host, *command):
    """The JSON that a command prints on a copy of a host's directory."""
    shutil.copytree(RECORDED / host, tmp_path / "state")
    config = tmp_path / "condor_config"
    config.write_text(f"MEDIC_STATE_DIR = {tmp_path}/state\nDAEMON_LIST = MASTER COLLECTOR SCHEDD STARTD\n")
    program = [sys.executable, "-m", "htcondor_medic", *command, "--json"]
    return json.loads(subprocess.check_output(program, env={**os.environ, "CONDOR_CONFIG": str(config)}))


@pytest.mark.parametrize("directory", DIRECTORIES)
def test_the_state(directory):
    content = (RECORDED / directory / "state.jsonl").read_bytes()
    header, before = map(json.loads, content.splitlines())
    assert header["format"] == 2 and before["ages"]
    assert not lost(before, json.loads(state.encode(state.decode(content)).splitlines()[1]))


@pytest.mark.parametrize("directory", DIRECTORIES)
def test_the_verdict(directory, tmp_path):
    path = RECORDED / directory / "verdict.json"
    LastPass.read(path).write(tmp_path / "again")
    before = stored(path)
    for finding in before["report"]["findings"] if directory == "cm/watcher" else ():
        del finding["id"]  # release 0.2.0 did not read it back either
    assert before["report"]["findings"] and not lost(before, stored(tmp_path / "again"))


def test_the_jobs_conditions(tmp_path):
    path = RECORDED / "ap/schedd/conditions.json"
    before, opened = stored(path), StoredConditions.read(path)
    opened.write(tmp_path / "again")
    del before["large_pool_read_at"], before["busy"]  # a cache for large pools, which the next pass would replace
    assert not lost(before, stored(tmp_path / "again"))
    for old, mark in zip(before["marks"], opened.marks):
        verdict = mark.verdict()
        assert (verdict.diagnosis, verdict.cause, verdict.reason) == (old["diagnosis"], old["cause"], old["reason"])
        assert verdict.advice.text in old["advice"] and list(map(list, verdict.advice.commands)) == old["commands"]
    assert [(one.fault, one.host, str(one.advice)) for one in opened.findings()] == [
        (old["fault"], old["host"], old["advice"]) for old in before["host_findings"]
    ]


@pytest.mark.parametrize("host", ["ap", "bad", "good"])
def test_the_journal(host, tmp_path):
    lines = [line for path in RECORDED.glob(f"{host}/*/[af]*.jsonl") for line in path.read_text().splitlines()]
    before = sorted(map(json.loads, lines), key=lambda entry: (entry["time"], entry["id"], entry["event"]))
    after = printed(tmp_path, host, "journal", "--since", "9999w")["entries"]
    assert before and not lost(before, sorted(after, key=lambda entry: (entry["time"], entry["id"], entry["event"])))


def test_the_pauses_still_hold():
    assert pause.why_paused(RECORDED / "good", moment()) == "root said: kernel upgrade"
    assert pause.why_paused(RECORDED / "ap", moment()) == "for the whole pool, carol said: network work"


def test_the_silences_and_the_pools_pause():
    assert [one.to_ad() for one in overrides.load(WATCHER)] == stored(WATCHER / "switches.json")["switches"]


def test_the_history(tmp_path):
    with contextlib.closing(sqlite3.connect(f"{(WATCHER / 'history.sqlite').as_uri()}?immutable=1", uri=True)) as old:
        before = [json.loads(text) for (text,) in old.execute("SELECT json FROM records ORDER BY number")]
    assert {one["resolved"] for one in before} == {True, False}
    assert not lost(before, printed(tmp_path, "cm", "history", "--since", "9999w")["incidents"])
    path = tmp_path / "state/watcher/history.sqlite"
    unmigrated = history_queries.summary(path, 0, places=10, worst=10)
    with history.recording(path) as recorder:
        followed = [incident.to_record() for incident in recorder.followed(0) if not incident.until]
    assert not lost([one for one in before if not one["resolved"]], followed)
    assert history_queries.summary(path, 0, places=10, worst=10) == unmigrated
    assert sum(one.incidents for one in history_queries.totals(path)) == unmigrated.total.incidents == len(before)


def test_what_has_been_announced():
    path = WATCHER / "notify.json"
    again = json.loads(notifications.encode(notifications.decode(path.read_bytes(), path)))
    assert stored(path)["announced"] and not lost(stored(path), again)
