"""The faults' rules, on plain values."""

import re
from dataclasses import replace

import classad2
import pytest

from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.condor.expressions import constant, lasting_number
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.detect.suppress import suppress
from htcondor_medic.faults.black_hole.on_schedd import PROVEN_BEFORE
from htcondor_medic.faults.catalog import FAULTS, read_settings
from htcondor_medic.faults.claim_failure.departed import DEPARTED
from htcondor_medic.faults.claim_failure.proof import FAILED_CLAIMS, FailedClaims
from htcondor_medic.faults.claim_failure.sites import NEIGHBOURS
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.model import Role, Who
from htcondor_medic.observe.daemon_logs import MASTER_LOG, SCHEDD_LOG, STARTD_LOG
from htcondor_medic.observe.execute_points import EXECUTE_POINTS, ExecutePoint
from htcondor_medic.observe.failing_jobs import FAILING_JOBS
from htcondor_medic.observe.idle_claims import IDLE_CLAIMS, IdleClaim
from htcondor_medic.observe.lock import INSTANCE_LOCK, Lock
from htcondor_medic.observe.pending_claims import PENDING_CLAIMS, PendingClaim
from htcondor_medic.observe.processes import Process
from htcondor_medic.observe.removed_jobs import REMOVED_JOBS, RemovedJob, RemovedJobs
from htcondor_medic.observe.router import ROUTER_FAILURES, RouterFailures
from htcondor_medic.observe.running_jobs import JOBS_WITHOUT_SLOTS, JobsWithoutSlots, JobWithoutSlot
from htcondor_medic.observe.schedd import SCHEDD, Schedd
from tests.unit.builders import finding, observations

STOPPED, ASLEEP = Process(7, "condor_shadow", "T"), Process(7, "condor_shadow", "S")


def symptoms(fault, role, values, **more):
    values = {SCHEDD: Schedd("ap", "192.0.2.2:9618", {"Name": "ap"}, None), **values}
    rules = [rule for rule in FAULTS[fault].rules if role in rule.roles]
    return [symptom for rule in rules for symptom in rule.symptoms(observations(role, "here", 2000, values, **more))]


def verdicts(fault, role, values):
    return [(symptom.finding.cause, bool(symptom.healable)) for symptom in symptoms(fault, role, values)]


CLAIM = IdleClaim(
    "slot1_1@here", "#1#2 2000", 1000, 2000, False, "ap", "<192.0.2.1:9618>", schedd_started=500, listed=False
)
RUNNING = {"ClusterId": 1, "ProcId": 0, "JobStatus": 2}
WITH_SHADOW = {"job": RUNNING, "shadow_started": 900}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({"listed": True}, [], id="kept on purpose"),
        pytest.param({}, [("Forgotten", True)], id="not listed"),
        pytest.param({"listed": None}, [], id="its schedd cannot be asked for the list"),
        pytest.param({"schedd_started": 3000}, [("Forgotten", True)], id="restarted since it went idle"),
        pytest.param({"schedd_started": 1500}, [], id="reconnected, and so left out of the list"),
        pytest.param({"schedd_started": 3000, "job": RUNNING}, [], id="waiting for a shadow"),
        pytest.param(WITH_SHADOW, [], id="its shadow may be running a prepare hook"),
        pytest.param({**WITH_SHADOW, "starter_died": True}, [("GhostJob", True)], id="its starter died"),
        pytest.param(
            {**WITH_SHADOW, "job": {**RUNNING, "MedicFault": "GhostJob", "MedicCause": "ShadowHung"}},
            [("GhostJob", False)],
            id="the schedd's hook has found its shadow stopped",
        ),
        pytest.param(
            {**WITH_SHADOW, "job": {**RUNNING, "MedicFault": "GhostJob", "MedicCause": "ShadowUnaware"}},
            [("GhostJob", False)],
            id="the schedd's hook has found no reason for its shadow to wait",
        ),
        pytest.param({**WITH_SHADOW, "job": {"JobStatus": 3}, "starter_died": True}, [], id="its job is being removed"),
        pytest.param({"parallel": True}, [], id="gathered for a parallel job"),
        pytest.param({"parallel": True, "schedd_started": 3000}, [("Forgotten", True)], id="gathered, then restarted"),
        pytest.param(
            {"parallel": True, "reachability": Reachability.GONE},
            [("ScheddGone", False)],
            id="may be a finished node's",
        ),
        pytest.param({"reachability": Reachability.GONE}, [("ScheddGone", True)], id="refused"),
        pytest.param({"reachability": Reachability.SILENT}, [("ScheddHung", False)], id="silent"),
        pytest.param({"reachability": Reachability.CUT_SHORT}, [("ScheddUnreachable", False)], id="large packets lost"),
        pytest.param({"reachability": Reachability.UNREACHABLE}, [("ScheddUnreachable", False)], id="no route"),
    ],
)
def test_an_idle_claim(changes, expected):
    assert verdicts("OrphanedClaim", Role.STARTD, {IDLE_CLAIMS: [CLAIM._replace(**changes)]}) == expected


@pytest.mark.parametrize(
    ("shadow", "ad", "expected"),
    [
        pytest.param(STOPPED, {}, [("ShadowHung", 0)], id="stopped"),
        pytest.param(ASLEEP, {}, [("ShadowUnaware", 150)], id="asleep, after the time for its retries"),
        pytest.param(replace(ASLEEP, children=1), {}, [], id="running a hook or a mail program"),
        pytest.param(replace(ASLEEP, waits_for_lock=True), {}, [], id="waiting for the event log's lock"),
        pytest.param(replace(ASLEEP, state="D"), {}, [], id="waiting for a file server"),
        pytest.param(ASLEEP, {"TerminationPending": True}, [], id="finishing"),
        pytest.param(ASLEEP, {"JobDisconnectedDate": 1}, [], id="reconnecting"),
    ],
)
def test_a_job_without_a_slot(shadow, ad, expected):
    jobs = JobsWithoutSlots([JobWithoutSlot({**RUNNING, "RemoteHost": "slot1@ep", **ad}, shadow, 1000)])
    found = symptoms("GhostJob", Role.SCHEDD, {JOBS_WITHOUT_SLOTS: jobs})
    assert [(symptom.finding.cause, symptom.htcondor_timeout) for symptom in found] == expected


SHADOWED = {"JobUniverse": 5, "ShadowBday": 1, "RemoteHost": "slot1@ep"}
DAG = {"JobUniverse": 7, "ShadowBday": 1, "Cmd": "/usr/bin/condor_dagman"}


@pytest.mark.parametrize(
    ("ad", "changes", "expected"),
    [
        (SHADOWED, {"process": STOPPED}, [("ShadowHung", True)]),
        (SHADOWED, {}, [("ShadowWaiting", True)]),
        (SHADOWED, {"vacate_time": None}, []),
        (SHADOWED, {"vacate_time": None, "process": STOPPED}, [("ShadowHung", False)]),
        (SHADOWED, {"process": replace(ASLEEP, children=1)}, [("ShadowBusy", False)]),
        ({**SHADOWED, "LeaveJobInQueue": True}, {}, [("ShadowWaiting", False)]),
        ({**SHADOWED, "StageInStart": 1}, {}, [("ShadowWaiting", False)]),
        ({**SHADOWED, "RoutedFromJobId": "1.0"}, {}, [("ShadowWaiting", False)]),
        ({**SHADOWED, "Managed": "External", "RoutedToJobId": "2.0"}, {"process": None}, [("Routed", False)]),
        ({**SHADOWED, "JobUniverse": 12}, {}, [("ProcessRunning", False)]),
        ({"JobUniverse": 5, "LeaveJobInQueue": True}, {}, []),
        ({"JobUniverse": 9, "Managed": "External"}, {}, [("GridManager", False)]),
        ({"JobUniverse": 5, "EnteredCurrentStatus": "soon"}, {}, [("Unknown", False)]),
        (DAG, {"has_nodes": True}, []),
        (DAG, {"process": replace(ASLEEP, children=1)}, []),
        (DAG, {"process": None}, []),
        (DAG, {}, [("DagmanHung", False)]),
    ],
)
def test_a_removed_job(ad, changes, expected):
    removed = RemovedJobs([RemovedJob("1.0", ad, ASLEEP, 600)._replace(**changes)])
    assert verdicts("StuckRemoval", Role.SCHEDD, {REMOVED_JOBS: removed, ROUTER_FAILURES: RouterFailures()}) == expected


@pytest.mark.parametrize(
    ("ad", "since", "timeout"),
    [
        pytest.param(SHADOWED, 100, 630, id="a shadow's time runs from the removal"),
        pytest.param(DAG, None, 0, id="DAGMan may be between its FINAL node and that node's script"),
        pytest.param({"JobUniverse": 5, "LeaveJobInQueue": False}, None, 1200, id="leave_in_queue may have just ended"),
    ],
)
def test_a_removed_jobs_wait_is_counted_from_when_it_began(ad, since, timeout):
    removed = RemovedJobs([RemovedJob("1.0", {**ad, "EnteredCurrentStatus": 100}, ASLEEP, 600)])
    (symptom,) = symptoms("StuckRemoval", Role.SCHEDD, {REMOVED_JOBS: removed, ROUTER_FAILURES: RouterFailures()})
    assert (symptom.finding.since, symptom.htcondor_timeout) == (since, timeout)


@pytest.mark.parametrize(
    ("expression", "alone", "with_the_job"),
    [
        ("10 * 60", 600, 600),
        ("ifThenElse(TARGET.WantLong =?= true, 900, 10)", None, 900),
        ("WantLong ? Long : 10", None, 1800),
        ('Owner == "time()" ? 1 : 2', None, 2),
        ("time() > 0 ? 900 : 10", None, None),
        ("Weekend ? 900 : 10", None, None),
        ('Activity == "Idle" ? 900 : 10', None, None),
        ("TARGET.NumJobStarts > 1 ? 900 : 10", None, None),
        ("TARGET.Missing", None, None),
    ],
)
def test_a_vacate_time_is_known_only_with_the_ads_that_it_refers_to(expression, alone, with_the_job):
    bindings()
    slot = classad2.ClassAd(
        f'[T = {expression}; Long = 2 * 900; Weekend = ClockDay == 0; ClockDay = 0; Activity = "Busy"]'
    )
    job = classad2.ClassAd('[WantLong = true; Owner = "kim"; NumJobStarts = 2]')
    assert (constant(expression), lasting_number("T", slot, job)) == (alone, with_the_job)


def line(time, log):
    return Line("text", f":{log}", "log", 1, time, True, None, log)


def claims(cause, *, known=None, point=None, pending=None, granted_since=False, times=(1970, 1980, 1990), bad=()):
    history = LogHistory(live=True)
    for time in times if cause else ():
        history.failures.record(line(time, "schedd"), "ClaimFailure", cause, "ep", daemon="startd", job="1.0")
    for series in history.failures.series.values() if granted_since else ():
        series.bursts = 0
    values = {
        SCHEDD_LOG: history,
        FAILING_JOBS: {"1.0": {"JobStatus": 1}},
        PENDING_CLAIMS: [PendingClaim("ep", "<192.0.2.1:9618>", pending, 1900)] if pending else [],
        EXECUTE_POINTS: {"ep": ExecutePoint(**point or {})},
        FAILED_CLAIMS: {"ep": FailedClaims(**known or {})},
        NEIGHBOURS: {},
        DEPARTED: set(),
        PROVEN_BEFORE: bad,
    }
    return symptoms("ClaimFailure", Role.SCHEDD, values)


WAITING = {"waiting": ["1.0"], "port": Reachability.SILENT}


@pytest.mark.parametrize(
    ("logged", "evidence", "expected"),
    [
        pytest.param("Refused", {}, [], id="only the log says so"),
        pytest.param("Refused", {"known": {"waiting": ["2.0"]}}, [], id="only another job's one refusal is confirmed"),
        pytest.param("Refused", {"known": WAITING}, [("Refused", False)], id="refused with no claim granted between"),
        pytest.param("Refused", {"known": WAITING, "granted_since": True}, [], id="races on a busy host"),
        pytest.param("Denied", {"known": WAITING}, [("Denied", False)], id="confirmed, and not reproduced"),
        pytest.param("Reset", {"known": WAITING}, [("Reset", False)], id="the port answers the hook"),
        pytest.param(
            "Reset", {"known": {**WAITING, "port": Reachability.GONE}}, [("Reset", True)], id="the port fails"
        ),
        pytest.param("Refused", {"known": {**WAITING, "refused": ["1.0"]}}, [("Refused", True)], id="START refuses"),
        pytest.param(
            "Refused", {"known": {"port": Reachability.CUT_SHORT}}, [("CutShort", False)], id="a slow refusal"
        ),
        pytest.param(None, {"pending": Reachability.CUT_SHORT}, [("CutShort", False)], id="large packets are lost"),
        pytest.param(None, {"pending": Reachability.SILENT}, [("StartdHung", False)], id="no answer and no update"),
        pytest.param(
            None,
            {"pending": Reachability.SILENT, "point": {"heard_from": 1990}},
            [("NoAnswer", False)],
            id="no answer, but it updates the collector",
        ),
    ],
)
def test_a_failing_claim(logged, evidence, expected):
    assert [(symptom.finding.cause, bool(symptom.healable)) for symptom in claims(logged, **evidence)] == expected


@pytest.mark.parametrize(("times", "expected"), [((1984, 1987, 1990), 0), ((1870, 1930, 1990), 1)])
def test_one_job_that_tries_each_claim_of_a_closing_host_is_no_finding(times, expected):
    assert len(claims("ActivationRefused", known={**WAITING, "refused": ["1.0"]}, times=times)) == expected


@pytest.mark.parametrize(("bad", "expected"), [(["ep"], 0), (["other"], 1)])
def test_the_refusals_of_a_black_hole_that_is_being_closed_are_no_finding(bad, expected):
    known = {**WAITING, "refused": ["1.0"]}
    assert len(claims("ActivationRefused", known=known, times=(1870, 1930, 1990), bad=bad)) == expected


def test_refusals_are_aged_from_the_first_only_if_the_hook_has_reproduced_them():
    assert [claims("Refused", known={**WAITING, "refused": jobs})[0].finding.since for jobs in (["1.0"], [])] == [
        1970,
        None,
    ]


def test_an_ad_that_a_stalled_startd_sends_late_is_not_taken_for_clock_skew():
    reasons = [claims("CutShort", known=WAITING, point={"skew": skew})[0].finding.reason for skew in (-100, -300)]
    assert "clock" not in reasons[0]
    assert "clock is about 5 min behind" in reasons[1]


def test_refusals_without_a_pause_are_a_finding_and_one_burst_is_not():
    history = LogHistory(live=True)
    values = {MASTER_LOG: history, STARTD_LOG: history}
    for second in range(20):
        history.failures.record(
            line(1000 + second, "startd"), "AuthFailure", "BadToken", "peer", facts={"who": "startd"}
        )
        assert second > 5 or not symptoms("AuthFailure", Role.STARTD, values)
    assert verdicts("AuthFailure", Role.STARTD, values) == [("BadToken", False)]


@pytest.mark.parametrize(("log", "expected"), [("master", 1), ("schedd", 0)])
def test_only_the_masters_log_proves_a_crash(log, expected):
    history = LogHistory(live=True)
    for time in (1900, 1950, 1990):
        history.failures.record(line(time, log), "DaemonCrash", "Aborted", None, daemon="schedd", facts={"error": "x"})
    assert len(symptoms("DaemonCrash", Role.SCHEDD, {MASTER_LOG: history})) == expected


MASTER = Process(3, "condor_master", "S")


@pytest.mark.parametrize(
    ("lock", "cause"),
    [
        ({}, None),
        ({"holder": MASTER}, None),
        ({"holder": replace(MASTER, state="T")}, "MasterStopped"),
        ({"holder": Process(4, "backup", "S")}, "ForeignHolder"),
        ({"unopenable": "mode 0600"}, "Unopenable"),
        ({"displaced": MASTER}, "Deleted"),
        ({"displaced": MASTER, "holder": replace(MASTER, pid=9)}, "TwoMasters"),
    ],
)
def test_the_lock(lock, cause):
    values = {INSTANCE_LOCK: Lock("/lock/InstanceLock", **lock)}
    assert verdicts("InstanceLock", Role.MASTER, values) == [(cause, False)] * bool(cause)


def test_a_black_hole_takes_over_the_jobs_that_restart_on_it_and_no_others():
    hole = finding("BlackHole", host="ep1", schedd="ap", jobs=("1.0",))
    here, there = (finding("LostStarter", host=host, jobs=("2.0",)) for host in ("ep1", "ep2"))
    left, explained_by = suppress([here, hole, there], FAULTS)
    assert [(one.fault, one.jobs) for one in left.values()] == [
        ("BlackHole", ("1.0", "2.0")),
        ("LostStarter", ("2.0",)),
    ]
    assert explained_by == {here.id: "BlackHole"}


def test_a_host_name_that_looks_like_a_key_stays_whole():
    name = f"{'5e1fa93c' * 4}.cloud.example"
    found = FAULTS["ClaimFailure"].finding("Refused", name, {})
    assert found.host == name and name in found.reason


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_every_cause_has_its_facts_and_says_who_must_act(fault):
    assert fault.rules
    for cause in fault.causes:
        words = " ".join(fault.causes[cause].outline())
        facts = {name.replace(" ", "_"): 7 for name in re.findall(r"<([a-z ]+)>", words)}
        found = fault.finding(cause, None, facts)
        assert found.reason.endswith(".") and found.advice.who in (Who.ADMIN, Who.OWNER)
        assert found.advice.text[0] not in "abdefghijklmnopqrstuvwxyz"  # condor_rm may start a sentence


def test_a_fact_that_a_rule_does_not_give_is_an_error_and_no_command_has_an_unknown_blank():
    stopped = FAULTS["ScheddUnresponsive"]
    for facts in ({"pdi": 7}, {"pid": None}):
        with pytest.raises(KeyError, match="pid"):
            stopped.finding("Stopped", "ap", facts)
    assert "an unknown pid" in stopped.finding("DiskWait", "ap", {"pid": None}).reason


def test_safe_never_grows():
    assert read_settings(Config({"MEDIC_HEAL": "SAFE"})).heal == {"OrphanedClaim", "StuckRemoval"}
