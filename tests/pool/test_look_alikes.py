"""Healthy things that look like the core faults. Every remedy is on, and nothing may be found or done."""

import os
import signal
import time

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import (
    ALICE,
    EVERY_REMEDY,
    free_slots,
    ignores_sigterm,
    journal,
    passes,
    running_pool,
    set_knobs,
    slot,
    stopped,
)


def assert_quiet(pool):
    passes(pool)
    assert not journal(pool, "opened", "intent")
    assert not pool.jobs("MedicFault isnt undefined")


def idle_claims(pool):
    return pool.slots('State == "Claimed" && Activity == "Idle"')


class TestClaimedIdle:
    dedicated = 'DedicatedScheduler = "DedicatedScheduler@$(FULL_HOSTNAME)"\nSTARTD_ATTRS = DedicatedScheduler\n'
    config = EVERY_REMEDY + dedicated + "NUM_SLOTS_TYPE_1 = 4\nSLOT_TYPE_1 = 25%\nSLOT_TYPE_1_PARTITIONABLE = false"

    @pytest.fixture(autouse=True)
    def _free_slots(self, pool):
        free_slots(pool)
        set_knobs(pool)

    def test_claim_reuse_by_short_jobs_and_a_job_that_matches_nothing(self, pool):
        pool.submit("requirements = false")
        cluster = pool.submit("arguments = 0", count=40)[0].partition(".")[0]
        wait_for(lambda: "0" in pool.run("condor_history", cluster, "-af", "ExitCode").stdout, "the first to end")
        assert_quiet(pool)

    def test_a_schedd_that_starts_shadows_slowly(self, pool):
        set_knobs(pool, "JOB_START_COUNT = 1\nJOB_START_DELAY = 25")
        pool.submit(count=3)
        waiting = wait_for(lambda: len(idle_claims(pool)) >= 2 and idle_claims(pool), "claims that wait for a shadow")
        assert_quiet(pool)
        assert {ad["PublicClaimId"] for ad in waiting} <= {ad.get("PublicClaimId") for ad in pool.slots()}

    def test_a_parallel_job_that_is_gathering_slots(self, pool):
        set_knobs(pool, "NEGOTIATOR_SLOT_CONSTRAINT = SlotID != 4")
        pool.submit("universe = parallel\nmachine_count = 4")
        wait_for(lambda: idle_claims(pool), "the dedicated scheduler's claims")
        assert_quiet(pool)
        assert idle_claims(pool)

    def test_a_parallel_job_whose_first_node_has_finished(self, pool):
        node = pool.write("node", '#!/bin/sh\n[ "$_CONDOR_PROCNO" = 0 ] || exec sleep 3600\n', 0o755)
        waits = '+ParallelShutdownPolicy = "WAIT_FOR_ALL"'
        (job,) = pool.submit(f"universe = parallel\nmachine_count = 3\nexecutable = {node}\n{waits}")
        wait_for(lambda: len(pool.slots('Activity == "Busy"')) == 2 and idle_claims(pool), "the first node to finish")
        assert_quiet(pool)
        assert pool.job(job)["JobStatus"] == 2


class TestClaimedPartitionableSlot:
    def test_it_is_idle_by_nature(self):
        with running_pool(
            EVERY_REMEDY + "ENABLE_CLAIMABLE_PARTITIONABLE_SLOTS = true\nMATCH_CLAIMED_PSLOTS = true"
        ) as pool:
            pool.submit()
            wait_for(lambda: pool.slots('SlotType == "Partitionable" && State == "Claimed"'), "the claim")
            assert_quiet(pool)


class TestKeptClaims:
    config = EVERY_REMEDY + "MASTER_COLLECTOR_BACKOFF_CONSTANT = 3000"

    def test_a_schedd_that_restarts_reconnects_and_then_keeps_the_claim(self, pool):
        done = pool.work / "done"
        waiter = pool.write("waiter", f"#!/bin/sh\nuntil [ -e {done} ]; do sleep 1; done\n", 0o755)
        (job,) = pool.submit(f"executable = {waiter}\nkeep_claim_idle = 900")
        starter = pool.starter(job)
        pool.run("condor_rm", pool.submit("hold = true")[0])
        faults.kill_schedd(pool)
        wait_for(lambda: "Reconnect SUCCESS" in pool.log("ShadowLog"), "the job to reconnect")
        passes(pool, 2)
        assert pool.starter(job) == starter

        done.touch()
        wait_for(lambda: not pool.job(job), "the job to end")
        assert_quiet(pool)

    @pytest.mark.ends_pool
    def test_a_kept_claim_is_no_orphan_when_the_schedd_is_slow_or_the_collector_is_down(self, pool):
        (name,) = faults.idle_claims(pool)
        for _ in range(6):
            with stopped(pool.pid("schedd")):
                time.sleep(1.5)
            time.sleep(0.5)
        assert_quiet(pool)
        assert slot(pool, name, 'State == "Claimed" && Activity == "Idle"')

        claims = pool.log("StartLog").count("-> Preempting")
        os.kill(pool.pid("collector"), signal.SIGKILL)
        passes(pool, 5)
        assert {entry["fault"] for entry in journal(pool, "opened", "intent")} <= {"CollectorUnreachable"}
        assert pool.log("StartLog").count("-> Preempting") == claims


class TestRemovedJobs:
    # The access point's own setting says 4 s. Only the slot's counts.
    config = EVERY_REMEDY + "STARTD.MachineMaxVacateTime = 5 * 60"

    def dag(self, pool, name, text):
        pool.write(f"work/{name}.dag", text)
        listing = pool.run("condor_submit_dag", "-f", f"{name}.dag", user=ALICE).stdout
        return listing.split("cluster ")[1].partition(".")[0] + ".0"

    def test_leave_in_queue_and_a_job_inside_its_vacate_time(self, pool):
        jobs = pool.submit("leave_in_queue = true") + pool.submit(f"executable = {ignores_sigterm(pool)}")
        starter = [pool.starter(job) for job in jobs][1]
        pool.run("condor_rm", *jobs)
        passes(pool, 2)
        assert_quiet(pool)
        assert [pool.job(job)["JobStatus"] for job in jobs] == [3, 3]
        assert pool.starter(jobs[1]) == starter

    def test_removed_dags_whose_final_node_script_or_sub_dag_still_runs(self, pool):
        pool.write("work/long.sub", "executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\nqueue\n")
        pool.write("work/short.sub", "executable = /bin/true\ntransfer_executable = false\nqueue\n")
        pool.write("work/inner.dag", "JOB A long.sub\nFINAL Z long.sub\n")
        dags = [
            self.dag(pool, "final", "JOB A long.sub\nFINAL Z long.sub\n"),
            self.dag(pool, "script", "JOB A long.sub\nFINAL Z short.sub\nSCRIPT POST Z /bin/sleep 3601\n"),
            self.dag(pool, "outer", "SUBDAG EXTERNAL S inner.dag\nFINAL Z long.sub\n"),
        ]
        wait_for(lambda: len(pool.jobs('DAGNodeName == "A" && JobStatus == 2')) == 3, "the nodes to run", 120)
        pool.run("condor_rm", *dags, user=ALICE)

        def script():
            return [pid for pid, line in pool.processes().items() if line[1:2] == ["3601"]]

        wait_for(lambda: len(pool.jobs('DAGNodeName == "Z" && JobStatus == 2')) == 3 and script(), "FINAL nodes", 120)
        assert_quiet(pool)
        assert [pool.job(dag)["JobStatus"] for dag in dags] == [3, 3, 3]
        assert script()
