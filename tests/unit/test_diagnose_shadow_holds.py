"""The holds that only a ShadowLog shows. The lines follow the messages in HTCondor's source."""

import pytest

from tests.unit.logs import diagnose, run, write
from tests.unit.logs.cases import EP, SLOT, at, event, executing, terminated

OVER_MEMORY = f"Error from {SLOT}: Job has gone over cgroup memory limit of 128 megabytes. Peak usage: 300 megabytes."
MESSAGE = f"Job 12.0 going into Hold state (code 34,102): {OVER_MEMORY}"
HELD = at(100, f"(12.0) (77): {MESSAGE}")


def answers(report):
    return [(one["diagnosis"], one["cause"], one["jobs"]) for one in report["answers"]]


@pytest.mark.parametrize("name", ["ShadowLog", "paste"])
@pytest.mark.parametrize("text", [HELD, HELD * 2000, f"(12.0) (77): {MESSAGE}\n"], ids=["a line", "long", "no time"])
def test_a_hold_gets_the_answer_of_a_held_job(tmp_path, name, text):
    path = write(tmp_path, {name: text}) / name
    assert answers(report := diagnose(path)) == [("Held", "OverMemory", ["12.0"])]
    assert "does not show a later release" in report["answers"][0]["reason"]
    assert run(path)[1].startswith("MEDIC ATTENTION: 1 job for the owner (Held)")


def test_a_job_that_runs_again_is_not_held(tmp_path):
    again = at(200, f"(12.0) (78): Request to run on {SLOT} {EP} was ACCEPTED")
    assert answers(diagnose(write(tmp_path, {"ShadowLog": HELD + again}))) == []


def test_an_event_log_that_shows_more_counts_in_its_place(tmp_path):
    held = executing(0) + event(12, 100, "Job was held.", OVER_MEMORY, "Code 34 Subcode 102")
    report = diagnose(write(tmp_path, {"ShadowLog": HELD, "job.log": held}))
    assert answers(report) == [("Held", "OverMemory", ["12.0"])] and "ShadowLog" not in report["answers"][0]["reason"]
    ended = held + event(13, 150, "Job was released.") + executing(200) + terminated(300)
    assert answers(diagnose(write(tmp_path, {"job.log": ended}))) == [("Succeeded", "ExitCode", ["12.0"])]
