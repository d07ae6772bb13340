"""A cause that is in the input is in the answer: hold reasons in any form, evictions, analyses and DAGs."""

import json

import pytest

from tests.unit.logs import FOLDER, diagnose, run, write
from tests.unit.logs.cases import SLOT, at, event, exception, executing, terminated
from tests.unit.logs.mangling import text_forms

JOBS = FOLDER / "jobs"
REASONS = {
    (13, 2): f"Transfer input files failure at access point ap while sending files to execution point {SLOT}."
    " Details: reading from file /home/kim/in.dat: (errno 2) No such file or directory",
    (34, 102): f"Error from {SLOT}: Job has gone over cgroup memory limit of 2048 megabytes. Last measured usage: 9",
    (8, 2): f"Error from {SLOT}: Failed to open '/home/kim/nope' as standard input: No such file or directory",
    (19, 1): f"Error from {SLOT}: PREPARE_JOB (hook.sh) failed (reported status 001): Unable to download image a.sif",
}
QUOTINGS = {
    "bare": "{}",
    "labelled": "Hold reason: {}",
    "an attribute": 'HoldReason = "{}"',
    "a masked analysis": "XXXXX.000:  Job is held.\n\nHold reason: {}\n\nLast successful match: Sat Mar  1 10:00 2025",
    "a masked row": " ID      OWNER    HELD_SINCE  HOLD_REASON\n12XXX.0  kim   3/1  10:00 {}",
    "a masked event": "012 (XXXX.000.000) 2025-03-01 10:00:00 Job was held.\n\t{}\n...",
    "an event's body": "Job was held.\n\t{}\n",
    "dagman.out": "03/01/25 10:00:00   Hold reason: {}",
    "a sentence": 'Hi,\n\nall my jobs are held with "{}". What can I do?',
    "twice": 'My job is held with "{0}".\n\nHold reason: {0}',
}


def answers(folder, text):
    return diagnose(write(folder, {"paste": text}))["answers"]


def gist(answer):
    return answer["diagnosis"], answer["cause"], answer["who"], " ".join(answer["reason"].split())


@pytest.mark.parametrize("quoting", QUOTINGS)
@pytest.mark.parametrize("codes", REASONS, ids=str)
def test_a_hold_reason_gets_the_same_answer_however_it_is_quoted(tmp_path, codes, quoting):
    whole = event(12, 0, "Job was held.", REASONS[codes], "Code {} Subcode {}".format(*codes))
    (expected,), text = answers(tmp_path, whole), QUOTINGS[quoting].format(REASONS[codes]) + "\n"
    for form in (text, text_forms([80])["wrapped at 80 with ''"](text)):
        (answer,) = answers(tmp_path, form)
        assert gist(answer) == gist(expected) and (answer["jobs"], answer["command"]) == ([], None), form


def test_each_reason_of_a_listing_without_ids_has_its_own_answer():
    found = diagnose(JOBS / "25-q-af.txt")["answers"]
    assert len(found) == 3 and not any("undefined" in one["reason"] or "0.0" in one["reason"] for one in found)


def test_a_reason_that_a_mail_repeats_is_no_second_job(tmp_path):
    text = f'My job is held with "{REASONS[8, 2]}".\n\n' + event(12, 0, "Job was held.", REASONS[8, 2])
    assert [answer["jobs"] for answer in answers(tmp_path, text)] == [["12.0"]]


def test_a_masked_job_that_is_released_and_succeeds_is_not_held(tmp_path):
    log = event(12, 0, "Job was held.", REASONS[8, 2]) + event(13, 9, "Job was released.") + terminated(99)
    (answer,) = answers(tmp_path, log.replace("(012.", "(<id>."))
    assert (answer["diagnosis"], answer["jobs"]) == ("Succeeded", [])


@pytest.mark.parametrize(("second", "cause"), [(60, "UrlTransfer"), (900, "Other")])
def test_a_hold_with_no_reason_has_that_of_an_error_just_before_it(tmp_path, second, cause):
    error = exception(60, f"Error from {SLOT}: FILETRANSFER:1:non-zero exit (1) from curl_plugin: https://a.example/b")
    (answer,) = answers(tmp_path, error + event(12, second, "Job was held.", "Reason unspecified", "Code 0 Subcode 0"))
    assert answer["cause"] == cause and ("a.example/b" in answer["reason"]) == (second == 60)


def evicted(second, reason):
    return event(4, second, "Job was evicted. Code 1003 Subcode 0", "0  -  Run Bytes Received By Job", reason)


def test_the_reason_of_an_eviction_is_quoted(tmp_path):
    (answer,) = answers(tmp_path, executing(0) + evicted(60, "Reason: The pilot is retiring"))
    assert "The pilot is retiring" in answer["reason"]
    (answer,) = answers(tmp_path, executing(0) + evicted(60, "Reason: Old") + executing(90) + evicted(200, ""))
    assert "Old" not in answer["reason"]


def test_a_job_that_is_evicted_again_and_again_before_it_starts_is_restarting(tmp_path):
    (answer,) = answers(tmp_path, "".join(evicted(60 * turn, "Reason: No scratch space") for turn in range(5)))
    assert answer["cause"] == "NeverStarts" and "5 times" in answer["reason"] and "No scratch" in answer["reason"]


@pytest.mark.parametrize(
    ("name", "diagnosis", "words"),
    [
        ("25-ba-drain.txt", "Busy", ["1 would match if drained", "TARGET.Cpus >= RequestCpus"]),
        ("23-ba-full.txt", "Unexplained", ["1 is willing", "no match found"]),
        ("25-strict.dag.dagman.out", "Failed", ["strict.dag.nodes.log is in /tmp"]),
        ("25-chmod.dag.dagman.out", "Failed", ["Failed to execute POST for Node A", "check.sh", "chmod +x"]),
        ("25-again.dag.dagman.out", "Failed", ["POST Script of node A failed", "started again as job 5.0"]),
    ],
)
def test_recorded_output_gets_the_cause_that_it_has(name, diagnosis, words):
    answer = diagnose(JOBS / name)["answers"][0]
    assert answer["diagnosis"] == diagnosis and [part for part in words if part in answer["reason"]] == words


@pytest.mark.parametrize("path", sorted(JOBS.glob("*-ba-*")), ids=lambda path: path.name)
def test_the_command_that_was_pasted_is_never_advised(tmp_path, path):
    for text in (path.read_text(), path.read_text().partition("Run analysis")[0]):
        assert not any("analyze" in str(one["command"]) + one["advice"] for one in answers(tmp_path, text))


@pytest.mark.parametrize("path", sorted(JOBS.glob("*.dagman.out")), ids=lambda path: path.name)
def test_no_command_for_a_saved_dag_needs_its_directory(path):
    assert "cd " not in json.dumps([answer["command"] for answer in diagnose(path)["answers"]])


def test_a_failure_is_dropped_once_the_dags_next_submission_gets_further(tmp_path):
    text = (JOBS / "25-again.dag.dagman.out").read_text() + at(0, "Of 2 nodes total:", "1 0 1 0 0 0 0 0")
    assert "Failed" not in [answer["diagnosis"] for answer in answers(tmp_path, text)]


def test_a_service_node_that_is_removed_when_its_dag_succeeds_needs_nobody():
    files = sorted(JOBS.glob("25-service.dag.*"))
    assert {answer["diagnosis"] for answer in diagnose(*files)["answers"]} == {"Succeeded"}
    assert run(*files)[1].startswith("MEDIC OK: no faults found")


def test_an_analysis_whose_id_is_masked_is_read(tmp_path):
    (answer,) = answers(tmp_path, (JOBS / "25-ba-drain.txt").read_text().replace("27.000", "XX.000"))
    assert (answer["diagnosis"], answer["jobs"], answer["command"]) == ("Busy", [], None)


def test_a_bare_error_from_a_slot_in_the_sites_own_words_is_quoted(tmp_path):
    (answer,) = answers(tmp_path, f"Error from {SLOT}: Over the quota of this site\n")
    assert answer["diagnosis"] == "Held" and "Over the quota" in answer["reason"]


def test_an_eviction_for_an_error_is_no_all_clear(tmp_path):
    log = evicted(60, "Reason: Out of memory").replace("Code 1003", "Code 34")
    assert run(write(tmp_path, {"job.log": log}))[1].startswith("MEDIC ATTENTION")
