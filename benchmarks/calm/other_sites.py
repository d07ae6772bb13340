"""Healthy flocking, pilots and routing. The far machine and the pilots take only the jobs that ask for them."""

from benchmarks.calm.endings import FAILS, SUCCEEDS
from benchmarks.calm.events import before_start, by_admin, by_user
from benchmarks.calm.site import GRACE, PERIOD
from tests.pool.harness import BOB, assert_none, journal
from tests.pool.other_sites import FAR_MACHINE, TO_FAR_POOL, add_pilot, at_sites, compute_element

_PILOTS = {"a1": "A", "b1": "B", "b2": "B", "b3": "B"}
_ON_PILOTS = at_sites("A", "B")


@before_start
def add_hosts(site):
    far = site.network.central_manager("far")
    site.network.execute_point("far-ep", FAR_MACHINE + "START = TARGET.WantFar =?= true", manager="far")
    site["ap2"].configure("60-flocking", f"FLOCK_TO = {far.name}")
    for name, place in _PILOTS.items():
        add_pilot(site.network, name, place, "NUM_CPUS = 1")


@by_user
def flocking_jobs(site, chance):
    """More jobs than the pool that they flock to has room for"""
    site.submit("ap2", f"{TO_FAR_POOL}+WantFar = true\narguments = {chance.randint(5, 30)}", SUCCEEDS, count=3)


@by_user
def bad_inputs_on_pilots(site, chance):
    """A sweep on two sites' pilots, half of whose jobs fail at once"""
    fails = [chance.random() < 0.5 for _ in range(12)]
    program = site.script(
        "ap1", f"case $1 in {'|'.join(str(at) for at, bad in enumerate(fails) if bad) or '-'}) exit 1;; esac; sleep 3"
    )
    endings = [FAILS if bad else SUCCEEDS for bad in fails]
    site.submit("ap1", f"{_ON_PILOTS}{program}arguments = $(ProcId)", endings, count=len(fails), user=BOB)


@by_admin
def pilot_retires(site, chance):
    """A pilot retires, and another takes its node"""
    pilot = site[chance.choice(list(_PILOTS))]
    pilot.run("condor_off", "-master", "-peaceful")
    site.wait_for(lambda: not pilot.processes(), "the pilot to retire")
    site.sleep(GRACE + 2 * PERIOD)
    pilot.start()


@by_admin
def routed_jobs(site, chance):
    """A compute element routes jobs through a route that is at its limit, and one is removed"""
    with compute_element() as ce:
        jobs = ce.submit('+Queue = "small"\narguments = 5', count=3)
        site.wait_for(lambda: "RoutedToJobId" in ce.job(jobs[0]), "a routed job")
        ce.run("condor_rm", jobs[0], check=False)
        site.wait_for(lambda: not ce.jobs(), "the routed jobs to end")
        assert_none(journal(ce, "opened", "intent"))
