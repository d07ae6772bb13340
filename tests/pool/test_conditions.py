"""The quick ones of the cases in `stuck_jobs`."""

import fcntl
import platform

import pytest

from htcondor_medic.conditions.gather.machines import MAX_SLOTS
from htcondor_medic.lab.pool import wait_for
from htcondor_medic.run.job_conditions import JOBS_PER_PASS
from tests.pool.advertised import advertise, slot
from tests.pool.harness import ALICE, events
from tests.pool.stuck_jobs import CASES
from tests.pool.stuck_jobs.case import answers, backdate, observe, stage_for

SHARED = [case for case in CASES if case.is_shared]
ALONE = [case for case in CASES if case.in_ci]


@pytest.fixture(scope="class")
def made():
    """All the troubles are made first, so that they ripen side by side."""
    with stage_for(SHARED[0]) as pool:
        yield pool, {case.title: case.make(pool) for case in SHARED}


class TestInOnePool:
    @pytest.mark.parametrize("case", SHARED, ids=str)
    def test_the_owner_is_told_the_true_reason(self, made, case):
        pool, jobs = made
        answer, amiss = observe(case, pool, jobs[case.title])
        assert not amiss, answer


@pytest.mark.parametrize("case", ALONE, ids=str)
def test_the_owner_is_told_the_true_reason(case):
    with stage_for(case) as stage:
        answer, amiss = observe(case, stage, case.make(stage))
    assert not amiss, answer


class TestLargePoolAndQueue:
    """More static slots than are read one by one, and more jobs."""

    config = "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD\nNEGOTIATOR_INTERVAL = 10\nMAX_CONCURRENT_UPLOADS = 0"

    def test_one_unusual_slot_is_not_overlooked(self, pool):
        common = {"State": "Claimed", "Activity": "Busy", "Requirements": True, "Disk": 10**6, "Memory": 2048}
        common |= {"SlotTypeID": 1, "Arch": platform.machine().upper(), "OpSys": "LINUX", "HasFileTransfer": True}
        slots = [slot(f"ep{n // 5}", number=n % 5 + 1, SlotID=n % 5 + 1, **common) for n in range(MAX_SLOTS + 100)]
        slots[2502] |= {"SlotTypeID": 2, "Memory": 65536}
        advertise(pool, slots=slots)
        fits, too_big = pool.submit("request_memory = 32GB", count=400), pool.submit("request_memory = 1TB", count=200)

        wait_for(lambda: pool.schedd("MedicConditions.Busy == 400 && MedicConditions.TooBig == 200"), "the counts", 120)
        assert "It can run on 1 machine" in answers(pool, fits[0])[0]["reason"]
        assert "the largest machine has 64 GB" in answers(pool, too_big[0])[0]["reason"]
        with open(pool.folder / "log/medic/schedd/lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)  # so that its verdicts are out of date
            pool.run("condor_qedit", fits[0], "RequestMemory", "2000000")
            assert answers(pool, fits[0])[0]["diagnosis"] == "TooBig"
            pool.run("condor_off", "-daemon", "negotiator")
            wait_for(lambda: answers(pool, fits[1])[0]["diagnosis"] == "MatchmakingStalled", "the true reason")


class TestLargeQuietQueue:
    config = "DAEMON_LIST = MASTER COLLECTOR SCHEDD"

    def test_a_mark_without_a_fault_is_taken_off(self, pool):
        pool.submit("hold = true", count=JOBS_PER_PASS)
        job = pool.submit("hold = true")[0]
        wait_for(lambda: pool.schedd(f"MedicConditions.Held > {JOBS_PER_PASS}"), "the counts", 120)
        pool.run("condor_qedit", job, "MedicFault", '"GhostJob"', user="condor")
        wait_for(lambda: not pool.job(job).get("MedicFault"), "the mark to go", 120)


class TestJobsThatOnlyLookStuck:
    """DAGMan updates its job's ad as seldom as it does by default."""

    config, hooks = "PERIODIC_EXPR_INTERVAL = 2", False

    def test_one_hold_that_the_schedd_counts_three_times_is_no_loop(self, pool):
        (job,) = pool.submit(
            "periodic_hold = JobStatus == 2 && NumShadowStarts == 1 && time() - EnteredCurrentStatus > 4\n"
            "periodic_release = NumShadowStarts == 1\nlog = once.log"
        )
        wait_for(lambda: events(pool, "once.log").count("001") == 2, "the second run", 120)
        assert events(pool, "once.log").count("012") == 1 and pool.job(job)["NumHolds"] >= 3
        assert answers(pool, job)[0]["diagnosis"] == "Running"

    def test_an_interactive_job_may_be_idle_and_another_may_not(self, pool):
        (shell,), (batch,) = pool.submit("+InteractiveJob = true"), pool.submit()
        for job in (shell, batch):
            backdate(pool, job, 1800)
        wait_for(lambda: answers(pool, batch)[0]["diagnosis"] == "NoCpu", "the other job's diagnosis")
        assert answers(pool, shell)[0]["diagnosis"] == "Running"

    def test_a_slot_that_shows_no_cpu_use_proves_nothing_until_the_jobs_ad_has_caught_up(self, pool):
        (job,) = pool.submit()
        backdate(pool, job, 600)
        wait_for(lambda: pool.slots(f'JobId == "{job}" && CpusUsage < 0.01'), "the slot's reading")
        assert answers(pool, job)[0]["diagnosis"] == "Running"

    def test_a_dags_progress_is_that_of_its_log_while_its_ad_is_behind(self, pool):
        pool.write("work/lags.sub", "executable = /bin/sleep\narguments = $(seconds)\nqueue\n")
        nodes = "".join(f'JOB {name} lags.sub\nVARS {name} seconds="{n}"\n' for name, n in (("A", 5), ("B", 3600)))
        pool.write("work/lags.dag", f"{nodes}PARENT A CHILD B\n")
        dag = pool.run("condor_submit_dag", "lags.dag", user=ALICE).stdout.split("to cluster ")[1].split(".")[0] + ".0"
        wait_for(lambda: pool.jobs('DAGNodeName == "B" && JobStatus == 2'), "the second node")
        assert pool.job(dag).get("DAG_NodesDone", 0) == 0
        assert "Nodes done: 1 of 2" in answers(pool, dag)[0]["reason"]
