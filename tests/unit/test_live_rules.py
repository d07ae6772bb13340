"""The live rules, in cases that take a real pool too long to stage."""

from htcondor_medic.diagnose.faults import symptoms
from htcondor_medic.diagnose.scene import IDLE, Peer, Scene
from htcondor_medic.logs.history import Attempt, Ledger, Line


def line(time, job=None):
    return Line("text", "log", "log", 1, time, True, job, "shadow")


def fail(ledger, time, job, host, cause, fault="ShadowException"):
    ledger.begin(line(time, job), job, host)
    ledger.note(line(time + 1, job), fault, cause, host, job=job, attempt=ledger.fail(line(time, job)))


def verdicts(ledger, **observed):
    queue = {job: {"JobStatus": IDLE} for streak in ledger.streaks.values() for job in streak.jobs}
    scene = Scene(ledger, now=2000, host="ap", role="schedd", queue=queue, **observed)
    return {(finding.fault, finding.cause, finding.host) for finding in symptoms(scene)}


def exits_at_once(ledger, host, procs):
    for proc in procs:
        fail(ledger, 1000 + 2 * proc, f"1.{proc}", host, "JobsExitAtOnce", "BlackHole")


def test_a_cluster_that_breaks_after_running_well_makes_no_host_a_black_hole():
    ledger = Ledger(live=True)
    ledger.succeed("1.0", Attempt("ep1", 100, 0))
    exits_at_once(ledger, "ep2", range(1, 7))
    exits_at_once(ledger, "ep3", range(7, 13))
    assert verdicts(ledger) == set()


def test_two_hosts_are_black_holes_once_a_later_job_runs_well_elsewhere():
    ledger = Ledger(live=True)
    exits_at_once(ledger, "ep2", range(1, 7))
    exits_at_once(ledger, "ep3", range(7, 13))
    ledger.succeed("1.13", Attempt("ep1", 1030, 0))
    assert verdicts(ledger) == {("BlackHole", "JobsExitAtOnce", host) for host in ("ep2", "ep3")}


def test_an_attempt_that_passed_for_a_success_and_then_failed_does_not_clear_its_host():
    ledger = Ledger(live=True)
    ledger.succeed("1.0", Attempt("ep1", 1000, 0))
    ledger.succeed("1.1", Attempt("ep2", 1002, 0))
    for time in (1002, 1020):
        for job in ("1.1", "1.2", "1.3"):
            fail(ledger, time, job, "ep2", "ScratchDir")
    assert verdicts(ledger) == {("BlackHole", "ScratchDir", "ep2")}


def test_the_owner_is_not_blamed_when_no_host_can_connect_back_for_the_jobs_files():
    ledger = Ledger(live=True)
    ledger.succeed("2.0", Attempt("ep1", 900, 0))
    for time, host in enumerate(["ep1", "ep2"] * 2):
        fail(ledger, 1000 + 10 * time, "1.0", host, "NoConnectionBack")
    assert verdicts(ledger) == {("ShadowException", "NoConnectionBack", host) for host in ("ep1", "ep2")}


def test_refusals_without_a_pause_are_a_finding_and_one_burst_is_not():
    ledger = Ledger(live=True)
    for second in range(20):
        ledger.note(line(1000 + second), "AuthFailure", "BadToken", "peer")
        assert second > 5 or verdicts(ledger) == set()
    assert verdicts(ledger) == {("AuthFailure", "BadToken", "peer")}


def test_an_ad_that_a_stalled_startd_sends_late_is_not_taken_for_clock_skew():
    ledger = Ledger(live=True)
    for time in (1980, 1990):
        ledger.note(line(time), "ClaimFailure", "CutShort", "ep1", daemon="startd")
    reasons = [
        symptoms(Scene(ledger, now=2000, role="schedd", peers={"ep1": Peer(skew=skew)}))[0].reason
        for skew in (-40, -300)
    ]
    assert "clock" not in reasons[0]
    assert "clock is about 5 min behind" in reasons[1]
