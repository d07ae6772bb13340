"""Who is blamed, what is counted, and what is told, over several logs."""

import itertools

import pytest

from tests.unit.logs import cases, diagnose, run, verdicts, write
from tests.unit.logs.cases import ACCEPTED, HOST, at, event, exception, executing, terminated
from tests.unit.logs.mangling import mail

OTHER = "ep8.example.org"


def only(report):
    (finding,) = report["findings"]
    return finding


def failing(times, job="12.0", start=0):
    error = f"Error from {cases.SLOT}: the image cannot be pulled"
    seconds = range(start, start + 20 * times, 20)
    return "".join(executing(at, job=job) + event(7, at + 1, "Shadow exception!", error, job=job) for at in seconds)


def test_one_job_that_runs_elsewhere_convicts_no_host(tmp_path):
    log = failing(2) + executing(100, OTHER, job="12.1") + terminated(400, job="12.1")
    finding = only(diagnose(write(tmp_path, {"job.log": log})))
    assert (finding["who"], finding["resolved"]) == ("Unknown", False)
    assert (
        "may be this host's" in finding["reason"] and "own files" in finding["advice"] and "admin" in finding["advice"]
    )


def test_many_jobs_that_run_elsewhere_blame_the_host_and_resolve_nothing(tmp_path):
    log = "".join(failing(1, f"12.{at}", start=20 * at) for at in range(8))
    log += "".join(executing(200, OTHER, job=f"12.{at}") for at in range(8))
    log += "".join(terminated(400, job=f"12.{at}") for at in range(8))

    def verdict():
        findings = diagnose(write(tmp_path, {"job.log": log}))["findings"]
        return {(one["who"], one["resolved"]) for one in findings if one["fault"] == "ShadowException"}

    assert verdict() == {("Admin", False)}
    log += executing(500, job="13.0") + terminated(900, job="13.0")
    assert {resolved for _, resolved in verdict()} == {True}


def test_without_a_run_elsewhere_the_host_is_not_blamed(tmp_path):
    assert only(diagnose(write(tmp_path, {"job.log": failing(3)})))["who"] == "Owner"


@pytest.mark.parametrize("then", [event(9, 1, "Job was aborted."), event(12, 11, "Job was held.")])
def test_one_error_that_ends_in_a_removal_or_a_late_hold_is_no_fault(tmp_path, then):
    assert not diagnose(write(tmp_path, {"job.log": executing(0) + exception(1) + then}))["findings"]


def test_counts_add_up_over_files_and_count_each_failure_once(tmp_path):
    logs = {"a.log": failing(3), "b.log": failing(2, "13.0"), "later.log": failing(4, start=600)}
    shadow = "".join(at(second + 1, f'(12.0) (77): ERROR "Error from {cases.SLOT}: no"') for second in (0, 20))
    finding = only(diagnose(write(tmp_path, {**logs, "all.log": logs["a.log"] + logs["b.log"], "ShadowLog": shadow})))
    assert (finding["count"], finding["job_count"]) == (9, 2)


def test_a_black_hole_in_two_logs_is_counted_once(tmp_path):
    log = cases.FAULTS["a black hole"].files["job.log"]
    assert only(diagnose(write(tmp_path, {"job.log": log, "dag.nodes.log": log})))["count"] == 5


def test_it_says_when_no_job_ever_started(tmp_path):
    lost, submitted = cases.disconnected(9) + cases.lost(10), event(0, 0, f"Job submitted from host: {cases.AP}")
    logs = [submitted + lost, submitted + executing(1) + lost, lost]
    said = ["No job ever started" in only(diagnose(write(tmp_path, {"job.log": log})))["reason"] for log in logs]
    assert said == [True, False, False]


DIES = at(0, "slot1: Remote job ID is 12.0") + at(
    600, "Starter pid 9 exited with status 4", "slot1: Changing activity: Busy -> Idle"
)
LATER = at(3000, "slot2: Changing activity: Idle -> Benchmarking")
ACCESS_POINT = {"ShadowLog": at(0, ACCEPTED), "SchedLog": cases.started(0) + at(3000, "Number of Active Workers 0")}


@pytest.mark.parametrize(
    "padding", ["", at(0, "slot2: Changing state: Owner -> Unclaimed") * 2000], ids=["short", "long"]
)
def test_a_starter_that_aborts_after_its_job_leaves_a_ghost(tmp_path, padding):
    starter = cases.banner(0, "starter") + at(
        300, "Process exited, pid=10, status=0", 'ERROR "Assertion ERROR on (result)" at line 2 in file NTsenders.cpp'
    )
    report = diagnose(write(tmp_path, {**ACCESS_POINT, "StartLog": padding + DIES + LATER, "StarterLog": starter}))
    reasons = {finding["fault"]: finding["reason"] for finding in report["findings"]}
    assert "after its job had finished" in reasons["LostStarter"]
    assert all(words in reasons["GhostJob"] for words in ("shown as running", "status 4", "Idle for at least 40 min"))


@pytest.mark.parametrize(
    "files",
    [
        {"StartLog": DIES},
        {"StartLog": DIES + at(601, "slot1: Changing state and activity: Claimed/Idle -> Preempting/Vacating") + LATER},
        {"StartLog": DIES + at(601, "slot1: Remote job ID is 12.0") + LATER},
        {"StartLog": DIES + LATER, "SchedLog": cases.started(0)},
        {"StartLog": DIES + LATER, "ShadowLog": at(0, ACCEPTED, "(12.0) (77): Job 12.0 is being evicted")},
    ],
    ids=["the log ends", "released", "used again", "saved earlier", "the shadow noticed"],
)
def test_a_dead_starter_alone_makes_no_ghost(tmp_path, files):
    assert not diagnose(write(tmp_path, {**ACCESS_POINT, **files}))["findings"]


@pytest.mark.parametrize("named", [True, False])
def test_logs_in_one_mail_show_a_ghost_as_they_do_in_files_in_any_order(tmp_path, named):
    for schedd_log, faults in ((ACCESS_POINT["SchedLog"], {"GhostJob"}), (cases.started(0), set())):
        logs = {**ACCESS_POINT, "SchedLog": schedd_log, "StartLog": DIES + LATER}
        for order in itertools.permutations(logs):
            report = diagnose(write(tmp_path, {"mail": mail({name: logs[name] for name in order}, named)}))
            assert {finding["fault"] for finding in report["findings"]} == faults, order


def no_response(second, host=HOST):
    claim = f"slot1@{host} <10.0.3.{host[2]}:9618> for kim 12.0"
    matched = at(0, "Finished negotiating for kim in local pool: 1 matched, 0 rejected")
    return matched + at(second, f"Response problem from startd when requesting claim {claim}.")


def test_claims_that_are_closed_at_once_have_two_candidates_and_the_log_that_tells_them_apart(tmp_path):
    findings = diagnose(write(tmp_path, {"SchedLog": no_response(0) + no_response(0, OTHER)}))["findings"]
    assert [finding["cause"] for finding in findings] == ["ConnectionClosed"] * 2
    assert all(words in findings[0]["reason"] for words in ("denies", "firewall", "2 hosts"))
    assert all(words in findings[0]["advice"] for words in ("StartLog", "PERMISSION DENIED", "MTU"))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"SchedLog": no_response(20)}, "CutShort"),
        ({"StartLog": at(0, "command_request_claim(): Can't read ClaimId")}, "CutShort"),
        (
            {"StartLog": at(0, "PERMISSION DENIED to a@b from host 10.0.1.2 for command 442 (REQUEST_CLAIM)")},
            "Denied",
        ),
    ],
)
def test_the_startds_timeout_or_its_log_decides_why_a_claim_was_closed(tmp_path, files, cause):
    assert only(diagnose(write(tmp_path, {"SchedLog": no_response(0), **files})))["cause"] == cause


def exiting(daemon, status):
    return at(1, f"**** condor_{daemon} (condor_{daemon.upper()}) pid 7 EXITING WITH STATUS {status}")


@pytest.mark.parametrize(
    "padding", ["", at(0, "slot2: Changing state: Owner -> Unclaimed") * 2000], ids=["short", "long"]
)
def test_an_exit_with_an_error_status_is_a_crash_and_the_line_before_is_quoted(tmp_path, padding):
    log = (
        padding
        + cases.banner(0, "startd")
        + at(1, "Slot type 1 asks for more memory than there is")
        + exiting("startd", 4)
    )
    finding = only(diagnose(write(tmp_path, {"StartLog": log})))
    assert (finding["fault"], finding["cause"], finding["daemon"]) == ("DaemonCrash", "Exited", "startd")
    assert "more memory than there is" in finding["reason"]
    assert [item["line"] - padding.count("\n") for item in finding["evidence"]] == [2, 3]


@pytest.mark.parametrize(("daemon", "status"), [("startd", 0), ("startd", 99), ("shadow", 107), ("starter", 1)])
def test_other_exits_are_no_crash(tmp_path, daemon, status):
    assert diagnose(write(tmp_path, {"log": cases.banner(0, daemon) + exiting(daemon, status)}))["status"] == "OK"


CLOSED = "condor_write(): Socket closed when trying to write 4112 bytes to collector cm.example.org, fd is 7"
COLLECTOR_STARTS = 'Started DaemonCore process "/usr/sbin/condor_collector", pid and pgroup = 5'


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"StartLog": at(0, CLOSED, cases.NO_UPDATE) + at(300, CLOSED, cases.NO_UPDATE)}, "OK"),
        ({"StartLog": at(0, CLOSED, cases.NO_UPDATE) + at(300, cases.NO_UPDATE)}, "Warning"),
        ({"StartLog": at(0, cases.NO_UPDATE), "MasterLog": at(2, COLLECTOR_STARTS)}, "OK"),
        ({"StartLog": at(0, cases.NO_UPDATE), "SchedLog": cases.started(1800)}, "OK"),
        ({"StartLog": at(0, cases.NO_UPDATE), "SchedLog": cases.started(200)}, "Warning"),
    ],
    ids=["restarts", "stays down", "its master starts it", "half an hour of quiet", "too early to say"],
)
def test_a_collectors_restart_leaves_nothing_standing(tmp_path, files, status):
    assert diagnose(write(tmp_path, files))["status"] == status


@pytest.mark.parametrize("host", [HOST, None])
def test_a_failed_reconnect_is_never_blamed_on_the_access_point(tmp_path, host):
    log = at(0, f"DaemonCore: command socket at {cases.AP}", "(12.0) (77): Reconnect FAILED: Job not found")
    log += at(0, f"(12.0) (77): Job 12.0 is being evicted from {cases.SLOT}") if host else ""
    assert verdicts(diagnose(write(tmp_path, {"ShadowLog": log}))) == {("LostStarter", "Vanished", host)}


@pytest.mark.parametrize(
    "prose",
    [
        "Failed to send update to collector is what I saw last week.\n",
        "Last week, before the upgrade, I kept seeing a message that read\nFailed to send update to collector cm.\n",
        "Failed to send update to collector is a message that came last week,\nand my colleague has fixed that.\n",
    ],
)
def test_prose_that_quotes_a_message_is_no_finding(tmp_path, prose):
    assert diagnose(write(tmp_path, {"mail": f"{prose}\n{cases.started(0)}"}))["status"] == "OK"


@pytest.mark.parametrize("prose", ["Any ideas?", "I restarted it and nothing changed.", "Then it stops for good."])
def test_prose_after_an_entry_is_not_quoted_with_it(tmp_path, prose):
    finding = only(diagnose(write(tmp_path, {"mail": at(0, cases.NO_UPDATE) + prose})))
    assert finding["evidence"][0]["text"] == at(0, cases.NO_UPDATE).strip()


def test_a_finding_has_a_span_and_no_age(tmp_path):
    output = run(write(tmp_path, {"SchedLog": cases.unreachable(0) + cases.unreachable(600)}))[1]
    assert "from 2025-03-01 10:00:00 to 10:10:00 (10 min)" in output and "days" not in output


@pytest.mark.parametrize(
    ("output", "verdict"),
    [
        (
            "Error: communication error\nCEDAR:6001:Failed to connect to <10.0.0.1:9618>\n"
            "Error: Couldn't contact the condor_collector on cm.example.org\n",
            ("CollectorUnreachable", "QueryFails", "10.0.0.1"),
        ),
        (
            "Error: Couldn't contact the condor_collector on cm.example.org. \n",
            ("CollectorUnreachable", "QueryFails", "cm.example.org"),
        ),
        (
            "Error: communication error\nSECMAN:2007:Read failure during security negotiation.\n",
            ("CollectorUnreachable", "QueryFails", None),
        ),
        (
            "Error: communication error\nAUTHENTICATE:1003:Failed to authenticate with any method\n"
            "Error: Couldn't contact the condor_collector on cm.example.org\n",
            ("AuthFailure", "RefusedByPeer", None),
        ),
    ],
    ids=["refused", "named", "hung", "denied"],
)
def test_a_failing_condor_status_is_one_finding(tmp_path, output, verdict):
    assert verdicts(diagnose(write(tmp_path, {"terminal": output}))) == {verdict}
