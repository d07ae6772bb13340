"""What could pass for a black hole. Every execute point has the quarantine policy, and none may close."""

from benchmarks.calm.endings import FAILS, REMOVED_WHILE_HELD, SUCCEEDS
from benchmarks.calm.events import before_start, by_user
from benchmarks.calm.site import SLOW
from tests.pool.harness import ALICE, BOB, install


@before_start
def add_policy(site):
    for name in ("ep1", "ep2", "ep3") if site.hooks else ():
        install(site[name], "--quarantine")


@by_user
def two_owners_fail_on_one_host(site, chance):
    """Two owners' broken sweeps that only one host matches, beside their good jobs elsewhere"""
    for ap, user in (("ap1", ALICE), ("ap2", BOB)):
        site.submit(ap, f"arguments = {SLOW // 2}", SUCCEEDS, on="ep3", user=user)
        site.submit(ap, "executable = /bin/false", FAILS, count=8, on="ep1", user=user)


@by_user
def two_owners_are_held(site, chance):
    """Two owners' jobs that are held wherever they start, for a program that is missing"""
    removed = f"periodic_remove = JobStatus == 5 && time() - EnteredCurrentStatus > {SLOW}"
    for user in (ALICE, BOB):
        site.submit("ap1", f"executable = /no/such/program\n{removed}", REMOVED_WHILE_HELD, count=5, user=user)
