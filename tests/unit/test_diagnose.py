"""What `condor_medic diagnose` makes of each fault and each look-alike."""

import time

import pytest

from tests.unit.logs import FOLDER, cases, diagnose, run, verdicts, write
from tests.unit.logs.cases import ACCEPTED, FAULTS, HOST, LOOK_ALIKES, at
from tests.unit.logs.mangling import forms, text_forms


def only(report):
    (finding,) = report["findings"]
    return finding


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_found_with_its_cause_and_host(tmp_path, name):
    report = diagnose(write(tmp_path, FAULTS[name].files))
    assert verdicts(report) == FAULTS[name].found and not report["unchecked"]


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_each_look_alike_is_quiet(tmp_path, name):
    report = diagnose(write(tmp_path, LOOK_ALIKES[name]))
    assert report["status"] == "OK" and not report["findings"]


@pytest.mark.parametrize("name", [*FAULTS, *LOOK_ALIKES])
def test_the_same_faults_are_found_however_a_log_is_pasted(tmp_path, name):
    texts, found = FAULTS.get(name) or (LOOK_ALIKES[name], set())
    wrong = []
    for number, (form, files) in enumerate(forms(texts, [60 + len(name)])):
        if "no times" in form and name in ("a black hole", "updates that fail", "the first seconds after a start"):
            continue  # these are told by their times
        faults = {fault for fault, _, _ in verdicts(diagnose(write(tmp_path / str(number), files)))}
        if faults != {fault for fault, _, _ in found}:
            wrong.append(form)
    assert not wrong


@pytest.mark.parametrize("name", ["starter-killed.xml", "starter-killed.json"])
def test_a_real_event_log_is_read_in_either_form_and_cited_by_line(name):
    finding = only(diagnose(FOLDER / name))
    assert (finding["fault"], finding["host"], finding["jobs"]) == ("LostStarter", "ep.example.org", ["1.0"])
    assert finding["resolved"]
    from_there = "".join((FOLDER / name).read_text().splitlines(True)[finding["evidence"][0]["line"] - 1 :])
    assert from_there.startswith(("<c>", "{")) and "JobReconnectFailedEvent" in from_there[:400]


@pytest.mark.parametrize("name", ["starter-killed.xml", "starter-killed.json", "ShadowLog.all-flags"])
def test_a_real_log_is_read_however_it_is_pasted(tmp_path, name):
    text, wrong = (FOLDER / name).read_text(), []
    for form, change in text_forms([60, 80]).items():
        if {fault for fault, _, _ in verdicts(diagnose(write(tmp_path, {"paste": change(text)})))} != {"LostStarter"}:
            wrong.append(form)
    assert not wrong


def test_json_events_are_read_from_one_line_and_without_their_first_brace(tmp_path):
    text = (FOLDER / "starter-killed.json").read_text()
    for paste in (
        "[" + " ".join(text.split()).replace("} {", "}, {") + "]",
        text[text.rindex("{", 0, text.index('"Reason"')) + 1 :],
    ):
        assert verdicts(diagnose(write(tmp_path, {"paste": paste}))) == {("LostStarter", "Vanished", "ep.example.org")}


def test_a_finding_cites_the_file_and_the_line_on_which_its_entry_starts(tmp_path):
    paste = "Hello,\n\n" + text_forms([60])["wrapped at 60 with '> '"](cases.unreachable(0))
    (evidence,) = only(diagnose(write(tmp_path, {"mail": paste})))["evidence"]
    assert evidence["source"] == str(tmp_path / "mail")
    assert "Failed to send REQUEST_CLAIM" in paste.split("\n")[evidence["line"] - 1]
    assert evidence["text"] == cases.unreachable(0).split("\n")[1]
    assert f"mail:{evidence['line']}: " in run(tmp_path)[1]


def test_the_exit_status_is_the_worst_open_finding(tmp_path):
    logs = [cases.started(0), cases.unreachable(0), at(0, cases.LOCKED_OUT), "a shopping list\n"]
    assert [run(write(tmp_path, {"log": text}))[0] for text in logs] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "recovery"),
    [
        ("a reset claim", cases.started(60)),
        ("a starter that vanishes", cases.executing(60) + cases.terminated(300)),
        ("a daemon's segfault", cases.spawned(20)),
        ("a master locked out", cases.banner(60, "master") + cases.spawned(61)),
    ],
)
def test_a_fault_is_resolved_once_the_log_shows_recovery(tmp_path, name, recovery):
    ((file, text),) = FAULTS[name].files.items()
    assert not only(diagnose(write(tmp_path, {file: text})))["resolved"]
    report = diagnose(write(tmp_path, {file: text + recovery}))
    assert only(report)["resolved"] and report["status"] == "OK"


def test_a_fault_that_comes_back_is_not_resolved(tmp_path):
    log = cases.unreachable(0) + cases.started(60) + cases.unreachable(120)
    assert not only(diagnose(write(tmp_path, {"SchedLog": log})))["resolved"]


@pytest.mark.parametrize(("skew", "words"), [(300, "5 min ahead of"), (-45, "45 s behind"), (2, None)])
def test_two_hosts_logs_join_in_one_finding_that_tells_of_their_clocks(tmp_path, skew, words):
    shadow = at(600, ACCEPTED) + at(660, "(12.0) (77): Reconnect FAILED: Job not found at execution machine")
    startd = at(600 + skew, "slot1: Remote job ID is 12.0") + at(658 + skew, "Starter pid 9 died on signal 11")
    finding = only(diagnose(write(tmp_path, {"ShadowLog": shadow, "StartLog": startd})))
    assert (finding["cause"], finding["host"], finding["jobs"], finding["count"]) == ("Crashed", HOST, ["12.0"], 1)
    assert f"clock is about {words}" in finding["reason"] if words else "clock" not in finding["reason"]
    assert [item["source"].rpartition("/")[2] for item in finding["evidence"]] == ["StartLog", "ShadowLog"]


@pytest.mark.parametrize(
    ("stamp", "dated"),
    [
        ("03/01/25 10:00:00", True),
        ("03/01/2025 10:00:00.767 (pid:5) (D_ALWAYS)", True),
        ("2025-03-01T10:00:00", True),
        ("01.03.2025 10:00:00", True),
        ("3/1 10:00:00", False),
        ("Mar  1 10:00:00", False),
    ],
)
def test_a_finding_has_a_start_only_where_the_log_gives_the_year(tmp_path, stamp, dated):
    log = cases.unreachable(0).replace("03/01/25 10:00:00", stamp)
    since = only(diagnose(write(tmp_path, {"SchedLog": log})))["since"]
    assert since == (time.mktime((2025, 3, 1, 10, 0, 0, 0, 0, -1)) if dated else None)


def test_a_log_with_no_year_goes_on_over_new_year(tmp_path):
    old, new = at(0, cases.LOCKED_OUT), cases.banner(0, "master") + cases.spawned(1)
    log = old.replace("03/01/25", "12/31") + new.replace("03/01/25", "1/1")
    assert only(diagnose(write(tmp_path, {"MasterLog": log})))["resolved"]


def test_no_part_of_a_claim_id_is_shown_at_any_width(tmp_path):
    log = at(0, ACCEPTED, f'(12.0) (77): ERROR "ClaimId ({cases.CLAIM}) is unknown" at line 5 in file shadow.cpp')
    for form, change in text_forms(range(41, 130, 7)).items():
        output = run(write(tmp_path, {"ShadowLog": change(log)}))[1]
        letters = "".join(filter(str.isalnum, output))
        assert "ShadowException" in output, form
        assert not any(cases.KEY[start : start + 6] in letters for start in range(59)), form


def test_no_control_character_is_shown_from_a_log_or_its_name(tmp_path):
    log = cases.executing(0) + cases.exception(1, "Error from slot1@ep\x07: \x1b]0;title\x07 \x9b2J \u202e")
    write(tmp_path, {"job\x1b[2J.log": log})
    output = run(tmp_path, tmp_path / "gone\x1b[2J")[1]
    assert "title" in output and output.replace("\n", "").isprintable()
    assert "\\u001b" not in run("--json", tmp_path, tmp_path / "gone\x1b[2J")[1]


@pytest.mark.parametrize(("seconds", "found"), [([0], []), ([0, 60], ["CutShort"])])
def test_a_claim_id_that_cannot_be_read_is_a_finding_only_if_it_happens_again(tmp_path, seconds, found):
    log = "".join(at(second, "Can't read ClaimId") for second in seconds)
    assert [cause for _, cause, _ in verdicts(diagnose(write(tmp_path, {"StartLog": log})))] == found
