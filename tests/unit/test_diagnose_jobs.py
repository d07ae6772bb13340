"""The answers for jobs. The files in logs/jobs were recorded on test pools, and are named after their versions."""

import json
import random
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from htcondor_medic.saved.jobs import records
from htcondor_medic.saved.jobs.id_set import IdSet
from tests.unit.logs import FOLDER, cases, diagnose, run, write
from tests.unit.logs.cases import at, event, executing, terminated
from tests.unit.logs.mangling import mail, text_forms

RECORDED = {
    "25-evict.log": ("Restarting Evicted", "Admin", "PREEMPT"),
    "23-retry.log": ("Restarting FailsAndReruns", "Owner", "on_exit_remove = NumJobCompletions > JobMaxRetries"),
    "25-loop.log": ("Restarting HeldAndReleased", "Owner", "periodic_release = true .*missing.dat does not exist"),
    "25-noexe.log": ("Held CannotExecute", "Owner", "/nonexistent"),
    "25-noout_xml.log": ("Held MissingOutput", "Owner", "output file res.dat"),
    "23-prm.log": ("Removed JobPolicy", "Owner", "periodic_remove"),
    "25-sig.log": ("Failed Signal", "Owner", "SIGSEGV"),
    "25-held.dag.dagman.out": ("Held MissingOutput", "Owner", r"waits for node A \(job 43.0\)"),
    "25-nofile.dag.dagman.out": ("Failed NodeFailed", "Owner", "failed: A.*could not open submit file"),
    "23-fail.dag.dagman.out": ("Failed NodeFailed", "Owner", "1 of 3.*Node B .* exited with code 1"),
    "23-ba-big.txt": ("TooBig Memory", "Owner", "64 GB"),
    "25-ba-conflict.txt": ("NoMatch Requirement", "Owner", "HasFoo"),
    "25-ba-refuse.txt": ("RefusedByPolicy Start", "Unknown", "START"),
    "23-ba-noout.txt": ("Held MissingOutput", "Owner", "res.dat"),
    "25-ba-limit.txt": ("Limit Concurrency", "Nobody", "limit zz"),
    "23-q-hold.txt": ("Held MissingOutput", "Owner", "res.dat"),
    "25-q-hold.txt": ("Held MissingOutput", "Owner", "res.dat"),
}
TEXTS = {name: (FOLDER / "jobs" / name).read_text() for name in RECORDED}


def answers(folder, **files):
    return diagnose(write(folder, files))["answers"]


def kinds(found):
    return sum((Counter({f"{one['diagnosis']} {one['cause']}": one["job_count"]}) for one in found), Counter())


def submitted(second, job="12.0", *body):
    return event(0, second, f"Job submitted from host: {cases.AP}", *body, job=job)


def held(second, job="12.0"):
    reason = f"Error from {cases.SLOT}: Job has gone over cgroup memory limit of 2048 megabytes."
    return event(12, second, "Job was held.", reason, "Code 34 Subcode 102", job=job)


@pytest.mark.parametrize("name", RECORDED)
def test_recorded_output_gets_the_live_diagnosis(name):
    report, (kind, who, words) = diagnose(FOLDER / "jobs" / name), RECORDED[name]
    first = report["answers"][0]
    assert (*kinds([first]), first["who"]) == (kind, who) and re.search(words, first["reason"])
    assert report["status"] == "OK" and not report["findings"]


@pytest.mark.parametrize("name", ["25-evict.log", "25-held.dag.dagman.out", "23-ba-big.txt", "23-q-hold.txt"])
def test_the_diagnosis_is_the_same_however_it_is_pasted(tmp_path, name):
    forms = text_forms([80])
    for form in (
        "quoted",
        "indented",
        "double-spaced",
        "CRLF",
        "coloured",
        "cut at 80 with ''",
        "wrapped at 80 with ''",
    ):
        found = answers(tmp_path, mail=mail({name: forms[form](TEXTS[name])}, False))
        assert found[0]["diagnosis"] == RECORDED[name][0].split()[0], form


def test_a_hold_without_its_code_is_judged_as_one_with_it():
    older, newer = (diagnose(FOLDER / "jobs" / f"{version}-q-hold.txt")["answers"] for version in (23, 25))
    assert set(kinds(older)) ^ set(kinds(newer)) == {"Held Other", "Held JobPolicy"}  # a reason of the owner's own


def test_the_headline_is_no_all_clear_over_a_held_job_and_the_exit_status_is(tmp_path):
    status, output = run(write(tmp_path, {"job.log": executing(0) + held(60)}))
    assert status == 0 and output.startswith("MEDIC ATTENTION: 1 job for the owner (Held) |")
    assert "\n    condor_qedit 12.0 RequestMemory 4096 && condor_release 12.0\n" in output
    assert run(write(tmp_path, {"job.log": executing(0) + terminated(60)}))[1].startswith("MEDIC OK: no faults found")


def test_a_memory_kill_and_a_removal_ask_for_more_memory(tmp_path):
    kill = cases.exception(60, f"Error from {cases.SLOT}: Job has gone over cgroup memory limit of 2048 megabytes.")
    log = executing(0) + kill + event(9, 60, "Job was aborted.", "via condor_rm (by user kim)")
    report = diagnose(write(tmp_path, {"job.log": log}))
    assert kinds(report["answers"]) == {"Removed OverMemory": 1} and not report["findings"]


AD = {"ClusterId": 12, "ProcId": 0, "JobStatus": 5, "HoldReasonCode": 3, "HoldReason": 'a "quoted" \u00e9 & <b>'}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([{"List": [{"JobStatus": 1}, {"JobStatus": 2}], **AD}], indent=2),
        json.dumps([AD]),
        "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in AD.items()),
        '$ condor_q -l 12.0 | grep Hold\nHoldReason = "a \\"quoted\\" \u00e9 & <b>"\nHoldReasonCode = 3\n',
        '<c>\n<a n="ClusterId"><i>12</i></a>\n<a n="JobStatus"><i>5</i></a>\n<a n="HoldReasonCode"><i>3</i></a>\n'
        '<a n="HoldReason"><s>a &quot;quoted&quot; &#233; &amp; &lt;b&gt;</s></a>\n</c>\n',
    ],
    ids=["json", "one line", "long", "grep", "xml"],
)
def test_an_ad_is_read_in_each_form(tmp_path, text):
    (answer,) = answers(tmp_path, paste=text)
    assert (answer["jobs"], answer["cause"]) == (["12.0"], "JobPolicy") and AD["HoldReason"] in answer["reason"]


def test_a_job_whose_id_is_not_given_gets_none_and_no_command(tmp_path):
    (answer,) = answers(tmp_path, paste='HoldReason = "too slow"\nHoldReasonCode = 3\n')
    assert (answer["jobs"], answer["job_count"], answer["command"]) == ([], 1, None)


def test_a_remark_after_a_row_is_no_part_of_its_hold_reason(tmp_path):
    row = "12.0   kim   3/1  10:00 The job has been running for longer than this site allows\n"
    (answer,) = answers(tmp_path, mail=f"{row}What should I do?\n")
    assert answer["reason"].endswith('this site allows".')


def test_a_listing_that_gives_no_reasons_is_unknown(tmp_path):
    listing = " ID   OWNER  SUBMITTED  RUN_TIME ST PRI SIZE CMD\n 3.0  kim  3/1  10:00   0+00:00:02 H  0  2.0 sleep\n"
    report = diagnose(write(tmp_path, {"paste": listing}))
    assert report["status"] == "Unknown" and "-better-analyze" in report["unchecked"][0]["why"]


def analysis(*steps, in_use=0):
    table = "".join(f"[{step}]  {matched:9}  {clause}\n" for step, (matched, clause) in enumerate(steps))
    return (
        f"The Requirements expression for job 12.000 reduces to these conditions:\n\n{table}\n"
        "Last failed match: Sat Mar  1 10:00:00 2025\n\n"
        "012.000:  Run analysis summary ignoring user priority.  Of 9 machines,\n"
        f"  {9 - in_use} are rejected by your job's requirements\n  {in_use} match but are serving other users\n"
    )


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (analysis((4, 'Site == "A"'), (5, 'Site == "B"'), (0, "[0] && [1]")), "NoMatch Conflict", 'Site == "B" (5'),
        (analysis((0, "Old"), (9, "New"), (9, "[0] || [1]"), (0, "HasDocker")), "NoMatch ContainerRuntime", "Docker"),
        (analysis((0, "Old"), (0, "New"), (0, "[0] || [1]")), "NoMatch Requirement", "Old || New"),
        (
            analysis((3, "TARGET.Cpus >= RequestCpus"), in_use=3),
            "Busy MachinesInUse",
            "Of 9 machines, 3 match and are in use",
        ),
    ],
    ids=["conflict", "one side of an or", "both sides", "busy"],
)
def test_the_clause_that_fails_is_found_in_an_analysis(tmp_path, text, kind, words):
    (answer,) = answers(tmp_path, paste=text)
    assert kinds([answer]) == {kind: 1} and words in answer["reason"]


def test_a_job_in_two_files_has_one_answer_from_the_later(tmp_path):
    early = submitted(0) + executing(1) + held(60)
    late = early + event(13, 70, "Job was released.") + executing(80) + terminated(90)
    assert kinds(answers(tmp_path, early=early, late=late, again=late)) == {"Succeeded ExitCode": 1}
    another_schedds = early.replace("2025-03-01", "2024-03-01")
    assert kinds(answers(tmp_path, early=another_schedds)) == {"Succeeded ExitCode": 1, "Held OverMemory": 1}


def test_a_node_that_succeeds_on_a_retry_needs_nobody(tmp_path):
    tries = (
        submitted(0, job, "DAG Node: A") + executing(1, job=job) + terminated(99, status, job)
        for job, status in (("12.0", 1), ("13.0", 0))
    )
    assert kinds(answers(tmp_path, log="".join(tries))) == {"Succeeded ExitCode": 1}


def dagman(job, *lines):
    return at(0, f"** condor_scheduniv_exec.{job} (CONDOR_DAGMAN) STARTING UP", *lines)


def test_only_a_dags_latest_submission_counts(tmp_path):
    rescued = dagman("90.0", "**** condor_scheduniv_exec.90.0 (condor_DAGMAN) pid 7 EXITING WITH STATUS 0")
    (answer,) = answers(tmp_path, out=TEXTS["23-fail.dag.dagman.out"] + rescued)
    assert (answer["jobs"], answer["diagnosis"]) == (["90.0"], "Succeeded")


def test_a_dag_that_cannot_submit_a_node_is_its_owners_trouble(tmp_path):
    lines = ["ERROR: on Line 3 of submit file: bad value", "ERROR: submit attempt failed", "Job submit try 2/6 failed"]
    running = "Event: ULOG_EXECUTE for HTCondor Node A (12.0.0) {03/01/25 10:00:00}"
    (answer,) = answers(tmp_path, out=dagman("11.0", running, *lines))
    assert (answer["cause"], answer["who"]) == ("NodeSubmitFails", "Owner") and "bad value" in answer["reason"]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["DAG Input file is a.dag", "ERROR: Unknown child node Z", "Failed to parse a.dag"], "Unknown child node Z"),
        (["ERROR: bad value", "ERROR: submit attempt failed", "Job submit failed after 6 tries."], "bad value"),
        (["Node B job proc (12.0.0) failed with status 7."], "exited with code 7"),
    ],
)
def test_an_excerpt_of_a_dag_in_trouble_is_no_all_clear(tmp_path, lines, words):
    output = run(write(tmp_path, {"a.dag.dagman.out": at(0, "DAG status: 0 (DAG_STATUS_OK)", *lines)}))[1]
    assert output.startswith("MEDIC ATTENTION: 1 job for the owner") and words in " ".join(output.split())


def test_a_job_that_succeeds_after_many_evictions_is_no_all_clear(tmp_path):
    log = "".join(executing(at) + event(4, at + 50, "Job was evicted.") for at in range(0, 1200, 100))
    output = run(write(tmp_path, {"job.log": log + executing(1200) + terminated(3000)}))[1]
    assert output.startswith("MEDIC ATTENTION") and "evicted 12 times" in " ".join(output.split())


def test_a_dagman_that_aborts_is_its_owners_trouble(tmp_path):
    error = 'ERROR "Assertion ERROR on (procs >= 0)" at line 4 in file src/condor_dagman/dag.cpp'
    report = diagnose(write(tmp_path, {"out": at(0, "BAD EVENT: job (12.0.0) ended", error) + dagman("11.0")}))
    (finding,) = report["findings"]
    assert (finding["fault"], finding["who"], finding["jobs"]) == ("DaemonCrash", "Owner", ["11.0"])
    assert "procs >= 0" in finding["reason"] and "BAD EVENT" in finding["reason"]
    assert [answer["who"] for answer in report["answers"]] == ["Owner"]


def test_many_jobs_are_counted_as_a_few_would_be(tmp_path, monkeypatch):
    chance, log = random.Random(1), []
    for number in range(1500):
        job, host = f"{number // 7 + 1}.{number % 7}", f"ep{number % 3}.example.org"
        ending = chance.choice([terminated(999, 0, job)] * 4 + [terminated(999, 2, job), held(999, job), ""])
        log += [submitted(0, job), *([executing(1, host, job), ending] if number % 11 else [])]
    in_detail = answers(tmp_path, log="".join(log))
    monkeypatch.setattr(records, "IN_DETAIL", 20)
    counted = answers(tmp_path, copy="".join(log))
    assert kinds(counted) == kinds(in_detail) and sum(kinds(counted).values()) == 1500
    assert {item["line"] for answer in counted[:1] for item in answer["evidence"]} == {
        in_detail[0]["evidence"][0]["line"]
    }


def test_too_many_jobs_in_trouble_are_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORDS", 3)
    assert (
        diagnose(write(tmp_path, {"log": "".join(held(0, f"12.{proc}") for proc in range(4))}))["status"] == "Unknown"
    )


@settings(max_examples=30)
@given(*[st.sets(st.tuples(st.integers(0, 70), st.integers(0, 70)))] * 2)
def test_an_id_set_is_a_set(ours, theirs):
    left, right = IdSet(), IdSet()
    for ids, jobs in ((left, ours), (right, theirs)):
        for job in jobs:
            ids.add(*job)
    assert list((left - right).in_order()) == sorted(ours - theirs) and len(left) == len(ours)
    assert list(left.in_order(reverse=True)) == sorted(ours, reverse=True) and all(job in left for job in ours)


DAMAGE = ["\n", "9" * 5000, '"', "{", "[3]", "-1", "\u0663", "\x1b[", "\nJobStatus = 99\n", '\nClusterId = "x"\n', " "]


@settings(max_examples=60)
@given(
    st.sampled_from(sorted(TEXTS)), st.lists(st.tuples(st.floats(0, 1), st.sampled_from(DAMAGE), st.integers(0, 40)))
)
def test_damaged_output_never_breaks_the_rules_or_the_terminal(tmp_path_factory, name, changes):
    text = TEXTS[name]
    for share, piece, cut in changes[:8]:
        place = int(share * len(text))
        text = text[:place] + piece + text[place + cut :]
    output = run(write(tmp_path_factory.getbasetemp() / "damaged-jobs", {"paste": text}))[1]
    assert output.replace("\n", "").isprintable() and not re.search(r"Not checked: .*\w+Error", output)
