"""A removed job is forced out only when its vacate time is known and past, and nothing else runs for it."""

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import (
    BOTH_SERIES,
    EVERY_REMEDY,
    PERIOD,
    VACATE_TIME,
    assert_none,
    entries_on,
    outcomes,
    past_grace,
    running_pool,
    stopped,
)

SLOTS = f"""
SlotVacateTime = ifThenElse(TARGET.WantLongVacate =?= true, 900, {VACATE_TIME})
STARTD_ATTRS = $(STARTD_ATTRS) SlotVacateTime
SLOT_TYPE_1_MachineMaxVacateTime = $(SlotVacateTime)
SLOT_TYPE_2_MachineMaxVacateTime = MY.SlotVacateTime
SLOT_TYPE_3_MaxJobRetirementTime = ifThenElse(TARGET.WantLongVacate =?= true, 900, 0)
SLOT_TYPE_4_MachineMaxVacateTime = ifThenElse(time() > 0, {VACATE_TIME}, 900)
""" + "".join(
    f"NUM_SLOTS_TYPE_{kind} = 1\nSLOT_TYPE_{kind} = 25%\nSLOT_TYPE_{kind}_PARTITIONABLE = true\n"
    for kind in (1, 2, 3, 4)
)
SAVING = {
    "by_the_job": "requirements = SlotID == 1",
    "through_a_slot_attribute": "requirements = SlotID == 2",
    "out_of_retirement_time": "requirements = SlotID == 3\njob_max_vacate_time = 900",
    "asked_for_by_an_expression": "requirements = SlotID == 3\njob_max_vacate_time = 900 * TARGET.Cpus",
}
"""Jobs that HTCondor gives 900 s to save their work."""
SAVES_WHEN_TOLD = """#!/bin/sh
trap 'until [ -e "$1.go" ]; do sleep 0.5; done; touch "$1.saved"; exit' TERM
touch "$1.ready"
while :; do sleep 1; done
"""


@pytest.fixture(scope="class", params=BOTH_SERIES)
def removed(request):
    """A pool whose jobs have been in X for long enough to be forced out if they were owed only the short time."""
    with running_pool(EVERY_REMEDY + SLOTS, version=request.param) as pool:
        saves = f"executable = {pool.write('saves', SAVES_WHEN_TOLD, 0o755)}\n+WantLongVacate = true"
        jobs = {
            name: pool.submit(f"{saves}\narguments = {pool.work / name}\n{description}")[0]
            for name, description in SAVING.items()
        }
        (jobs["short"],) = faults.hung_shadows(pool, description="requirements = SlotID == 1")
        (jobs["by_the_clock"],) = faults.hung_shadows(pool, description="requirements = SlotID == 4")
        wait_for(lambda: all((pool.work / f"{name}.ready").exists() for name in SAVING), "the jobs to run")
        pool.run("condor_rm", "-all")
        past_grace(pool, pool.job(jobs["short"])["EnteredCurrentStatus"] + VACATE_TIME + PERIOD)
        yield pool, jobs


class TestVacateTimes:
    @pytest.mark.parametrize("name", SAVING)
    def test_a_job_inside_a_vacate_time_that_depends_on_it_is_no_finding_and_saves_its_work(self, removed, name):
        pool, jobs = removed
        assert_none(entries_on(pool, jobs[name]))
        assert pool.job(jobs[name])["JobStatus"] == 3
        (pool.work / f"{name}.go").touch()
        wait_for((pool.work / f"{name}.saved").exists, "the work to be saved")

    def test_a_job_that_the_same_expression_gives_a_short_time_is_forced_out_when_its_shadow_hangs(self, removed):
        pool, jobs = removed
        (outcome,) = wait_for(lambda: outcomes(pool, jobs["short"]), "the action")
        assert (outcome["fault"], outcome["worked"]) == ("StuckRemoval", True) and not pool.job(jobs["short"])

    def test_a_job_whose_vacate_time_depended_on_the_clock_is_never_forced_out(self, removed):
        pool, jobs = removed
        assert "intent" not in [entry["event"] for entry in entries_on(pool, jobs["by_the_clock"])]
        assert pool.job(jobs["by_the_clock"])["JobStatus"] == 3


class TestARoutedJob:
    config = f"""{EVERY_REMEDY}
DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
JOB_ROUTER_POLLING_PERIOD = 1
JOB_ROUTER_ROUTE_NAMES = Here
JOB_ROUTER_ROUTE_Here @=end
    UNIVERSE vanilla
    REQUIREMENTS WantRouting =?= true
    SET WantRouting false
    SET Requirements true
@end
"""

    def test_it_waits_for_the_router_and_is_never_told_that_nothing_is_lost(self, pool):
        (job,) = pool.submit("+WantRouting = true\nrequirements = false")
        copy = wait_for(lambda: pool.job(job).get("RoutedToJobId"), "the job to be routed")
        starter = pool.starter(copy)
        wait_for(lambda: "ShadowBday" in pool.job(job), "the router to copy the attributes of the running copy")
        with stopped(pool.pid("job_router")):
            pool.run("condor_rm", job)
            ad = wait_for(lambda: "MedicFault" in (ad := pool.job(job)) and ad, "the finding")
            assert (ad["MedicFault"], ad["MedicCause"]) == ("StuckRemoval", "Routed")
            assert "nothing is lost" not in ad["MedicAdvice"].lower()
            past_grace(pool, ad["EnteredCurrentStatus"] + VACATE_TIME)
            assert [entry["event"] for entry in entries_on(pool, job)] == ["opened"]
            assert pool.starter(copy) == starter
