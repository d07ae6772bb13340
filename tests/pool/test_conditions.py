"""The quick ones of the cases in `stuck_jobs`."""

import fcntl
import platform

import pytest

from htcondor_medic.conditions.gather.machines import MAX_SLOTS
from htcondor_medic.lab.pool import wait_for
from tests.pool.advertised import advertise, slot
from tests.pool.stuck_jobs import CASES
from tests.pool.stuck_jobs.case import answers, observe, stage_for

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

        def is_from_hook(job):
            return [item["source"] for item in answers(pool, job)[0]["evidence"]] == ["the schedd's hook"]

        wait_for(lambda: is_from_hook(fits[0]) and is_from_hook(too_big[0]), "the hook's verdicts to be used")
        with open(pool.folder / "log/medic/schedd/lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)  # so that its verdicts are out of date
            pool.run("condor_qedit", fits[0], "RequestMemory", "2000000")
            assert answers(pool, fits[0])[0]["diagnosis"] == "TooBig"
            pool.run("condor_off", "-daemon", "negotiator")
            wait_for(lambda: answers(pool, fits[1])[0]["diagnosis"] == "MatchmakingStalled", "the true reason")
