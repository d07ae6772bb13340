"""The causes that a pool seldom meets, each made on real daemons."""

import fcntl
import os
import signal

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, checked, empty_queue, free_slots, is_running, set_knobs, stopped
from tests.pool.network import diagnosis
from tests.unit.logs import diagnose, write


def causes(found):
    return {(one["fault"], one["cause"]) for one in found["findings"]}


class TestWhatARemovalWaitsFor:
    config = "KILLING_TIMEOUT = 2\nENABLE_USERLOG_LOCKING = true\nCREATE_LOCKS_ON_LOCAL_DISK = false\n"

    @pytest.fixture(autouse=True)
    def _free(self, pool):
        free_slots(pool)

    def test_an_execute_point_that_does_not_end_the_job(self, pool):
        (job,) = pool.submit()
        with stopped(pool.starter(job)), stopped(pool.pid("startd")):
            pool.run("condor_rm", job)
            assert "Look at the starter" in diagnosis(pool, job, "StuckRemoval", "ShadowWaiting")["MedicAdvice"]
        wait_for(lambda: not pool.job(job), "the job to go", 120)

    def test_a_lock_on_the_jobs_event_log(self, pool):
        (job,) = pool.submit("log = locked.log")
        wait_for(lambda: "JobCurrentStartExecutingDate" in pool.job(job), "the job to run")
        wait_for(lambda: "Job executing" in (pool.work / "locked.log").read_text(), "the event")
        with open(pool.work / "locked.log", "a") as log:
            fcntl.lockf(log, fcntl.LOCK_EX)
            pool.run("condor_rm", job)
            assert str(pool.shadow(job)) in diagnosis(pool, job, "StuckRemoval", "ShadowBusy")["MedicReason"]
        wait_for(lambda: not pool.job(job), "the job to go")

    def test_a_dagman_that_is_stopped_while_its_node_stays(self, pool):
        pool.write("work/node.sub", "executable = /bin/sleep\narguments = 900\nhold = true\nqueue\n")
        pool.run("condor_submit_dag", pool.write("work/hung.dag", "JOB A node.sub\n"), user=ALICE)
        (node,) = wait_for(lambda: pool.jobs("DAGManJobId > 0"), "the node")
        (dagman,) = (pid for pid, line in pool.processes().items() if "-Dag" in line)
        with stopped(dagman):
            pool.run("condor_rm", dag := f"{node['DAGManJobId']}.0", user=ALICE)
            assert str(dagman) in diagnosis(pool, dag, "StuckRemoval", "DagmanHung")["MedicReason"]
        wait_for(lambda: not pool.job(dag), "the DAG to go", 120)


class TestHowADaemonEnds:
    config = "SCHEDD_NOT_RESPONDING_TIMEOUT = 15\n"

    def test_on_a_signal(self, pool):
        for _ in range(3):
            os.kill(crashed := pool.pid("negotiator"), signal.SIGSEGV)
            wait_for(lambda crashed=crashed: pool.pid("negotiator") != crashed, "a new negotiator")
        assert "signal 11" in checked(pool, "DaemonCrash", "Signal")["reason"]

    def test_killed_by_the_master_when_it_hangs(self, pool):
        with stopped(pool.pid("schedd")) as hung:
            wait_for(lambda: hung not in pool.processes(), "the master to kill it", 180)
        wait_for(lambda: not pool.run("condor_q", check=False).returncode, "a new schedd")
        assert ("ScheddUnresponsive", "KilledByMaster") in causes(diagnose(pool.folder / "log/MasterLog"))

    @pytest.mark.ends_pool
    def test_on_a_corrupt_record_of_the_queue(self, pool):
        pool.submit("hold = true")
        pool.run("condor_off", "-daemon", "schedd")
        wait_for(lambda: not is_running(pool, "schedd"), "the schedd to exit")
        log = pool.folder / "spool/job_queue.log"
        log.write_bytes(log.read_bytes() + b"105 \n103 1.0 A 1\nnot a record\n103 1.0 B 2\n106 \n")
        pool.run("condor_on", "-daemon", "schedd")
        assert "would lose every job" in checked(pool, "DaemonCrash", "CorruptQueue")["advice"]


class TestSlotsThatHTCondorTakesOut:
    config = "TEST_JOB_CAN_BREAK_SLOT = true\n"

    @pytest.mark.ends_pool
    def test_a_dynamic_one_that_a_job_has_broken_leaves_the_node_open(self, pool):
        pool.submit("arguments = 1\n+StarterShouldExitBroken = 1")
        finding = checked(pool, "NodeUnhealthy", "MissingSlot")
        assert "Could not clean up after job" in finding["reason"] and "clean up after a job" in finding["advice"]
        pool.starter(pool.submit()[0])

    @pytest.mark.ends_pool
    def test_one_whose_execute_directory_is_missing(self, pool):
        slots = "SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1_PARTITIONABLE = false\n"
        set_knobs(pool, f"{slots}SLOT2_EXECUTE = {pool.folder}/missing")
        pool.run("condor_restart", "-daemon", "startd")
        finding = checked(pool, "NodeUnhealthy", "BrokenSlot")
        assert [name.partition("@")[0] for name in finding["slots"]] == ["slot2"]
        pool.starter(pool.submit()[0])


class TestSavedOutput:
    hooks = False

    def test_a_starters_log_names_a_missing_wrapper(self, pool):
        set_knobs(pool, "USER_JOB_WRAPPER = /missing/wrapper")
        pool.submit()
        wait_for(lambda: "/missing/wrapper" in pool.log("StarterLog.slot1_1"), "the starter to fail")
        set_knobs(pool)
        empty_queue(pool)
        assert ("LostStarter", "WrapperMissing") in causes(diagnose(pool.folder / "log/StarterLog.slot1_1"))

    def test_a_jobs_log_names_a_lease_that_has_ended(self, pool):
        (job,) = pool.submit("job_lease_duration = 20\nlog = lease.log")
        starter, log = pool.starter(job), pool.work / "lease.log"
        wait_for(lambda: "Job executing" in log.read_text(), "the job to run")
        with stopped(pool.pid("startd")):
            os.kill(starter, signal.SIGKILL)
            wait_for(lambda: "Job reconnection failed" in log.read_text(), "the lease to end", 180)
            found = diagnose(log)
        free_slots(pool)
        assert causes(found) == {("LostStarter", "LeaseExpired")}

    @pytest.mark.ends_pool
    def test_the_tools_name_daemons_that_were_killed(self, pool, tmp_path):
        pool.kill()
        for tool, expected in {
            "condor_q": ("DaemonDown", "NoConnection"),
            "condor_status": ("CollectorUnreachable", "QueryFails"),
        }.items():
            done = pool.run(tool, check=False)
            assert causes(diagnose(write(tmp_path, {"saved": done.stderr}))) == {expected}
