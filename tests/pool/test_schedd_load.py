"""A schedd near its limits, and the hard work that is no fault."""

import contextlib
import subprocess
import threading
import time
from pathlib import Path

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, BOB, assert_none, empty_queue, journal, passes, set_knobs

_IDLE_PIPES = "".join(
    f"SCHEDD_CRON_JOBLIST = $(SCHEDD_CRON_JOBLIST) P{at}\nSCHEDD_CRON_P{at}_EXECUTABLE = /bin/sleep\n"
    f"SCHEDD_CRON_P{at}_ARGS = 9999\nSCHEDD_CRON_P{at}_MODE = OneShot\nSCHEDD_CRON_P{at}_JOB_LOAD = 0\n"
    for at in range(60)
)
"""They give the schedd so many descriptors that a tenth more is enough to run its hook."""


def overloaded(pool, cause, saying=""):
    def entry():
        entries = pool.schedd().get("MedicFindings", [])
        return next((one for one in entries if one["Cause"] == cause and saying in one["Reason"]), None)

    try:
        found = wait_for(entry, f"ScheddOverloaded ({cause})", 240)
    finally:
        print(pool.schedd().get("MedicReason"))
    assert found["Fault"] == "ScheddOverloaded"
    return found["Reason"]


def restart(pool, knobs=""):
    old = pool.schedd()["DaemonStartTime"]
    pool.configure("70-test", knobs)
    pool.run("condor_restart", "-daemon", "schedd")
    wait_for(lambda: pool.schedd(f"DaemonStartTime > {old} && MedicCheckedAt > 0"), "the new schedd", 120)


def well(pool):
    wait_for(lambda: pool.schedd('MedicStatus == "OK"'), "the finding to end", 120)


@contextlib.contextmanager
def repeated(action, threads=1):
    stop = threading.Event()

    def loop():
        while not stop.is_set():
            action()

    running = [threading.Thread(target=loop) for _ in range(threads)]
    try:
        for thread in running:
            thread.start()
        yield
    finally:
        stop.set()
        for thread in running:
            thread.join()


def submit_slowly(pool):
    """From its first job, for which it prints a dot, until its input ends, condor_submit has the schedd to itself."""
    command, pipes = pool.command("condor_submit", "-", user=BOB), dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, env=pool.environment, cwd=pool.work, bufsize=0, **pipes) as submit:
        submit.stdin.write(b"executable = /bin/true\nhold = true\nqueue\n")
        while submit.stdout.read(1) not in b".":
            pass
        time.sleep(0.4)
        submit.communicate()


class TestLimits:
    config = "DAEMON_LIST = MASTER COLLECTOR SCHEDD\n" + _IDLE_PIPES

    def test_a_burst_of_submissions_and_a_restart_with_that_queue_are_quiet(self, pool, began):
        pool.submit("hold = true", count=5000)
        passes(pool, 2, "schedd")
        restart(pool)
        passes(pool, role="schedd")
        assert_none([one for one in journal(pool, "opened", since=began) if one["fault"] == "ScheddOverloaded"])
        empty_queue(pool)

    def test_few_descriptors_left(self, pool):
        limit = len(list(Path(f"/proc/{pool.pid('schedd')}/fd").iterdir())) + 20
        restart(pool, f"SCHEDD_MAX_FILE_DESCRIPTORS = {limit}")
        assert f"of its {limit} file descriptors" in overloaded(pool, "FileDescriptors")
        restart(pool)
        well(pool)

    def test_a_loop_of_edits_fills_the_log_and_its_user_is_named(self, pool):
        restart(pool)  # the log may grow for the jobs that other tests have submitted
        pool.submit("hold = true", count=20, user=ALICE)
        cluster = pool.submit("hold = true", count=100, user=BOB)[0].partition(".")[0]
        passes(pool, 2, "schedd")
        for number in range(32):
            pool.run("condor_qedit", cluster, "Progress", f'"{number:0100000}"', user=BOB)
        assert f"jobs of {BOB}. The largest part is the attribute Progress" in overloaded(pool, "QueueLog", "Progress")
        empty_queue(pool)
        restart(pool)
        well(pool)

    def test_submissions_that_hold_the_queue_open_keep_it_busy(self, pool):
        set_knobs(pool, "STATISTICS_WINDOW_SECONDS = 80")
        with repeated(lambda: submit_slowly(pool), threads=5):
            assert f"jobs of {BOB}" in overloaded(pool, "DutyCycle", "jobs of")
        well(pool)
        set_knobs(pool)
        empty_queue(pool)
