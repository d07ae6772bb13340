"""The demo: a throwaway pool is broken in several ways, diagnosed, and healed."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable

from htcondor_medic.attributes import JobStatus
from htcondor_medic.lab import faults, release
from htcondor_medic.lab.interrupts import run_within
from htcondor_medic.lab.pool import Pool, wait_for
from htcondor_medic.lab.private import readable_python

_TIMERS = "MEDIC_PERIOD = 2\nMEDIC_GRACE = 5\nMEDIC_HEAL_AFTER = 4\nMachineMaxVacateTime = 3\nNUM_CPUS = 3\n"
STEPS = 7


class Demo:
    def __init__(self, heading: Callable[[str], None], say: Callable[[str], None]) -> None:
        self._heading, self._say = heading, say

    def run(self) -> None:
        condor = release.installed() or release.debian(say=self._say)
        run_within(lambda: Pool(condor, _TIMERS + faults.REFUSING), self._tour)
        self._say("The pool and its directory are gone. To watch a real pool: condor_medic install")

    def _tour(self, pool: Pool) -> None:
        self._pool = pool
        with readable_python(pool, self._say):
            self._start()
            self._lock_out_the_master()
            slot = self._orphan_a_claim()
            removed = self._stick_a_removal()
            refused = self._refuse_a_claim()
            self._heal(slot, removed, refused)
            self._heading("Cleaning up")

    def _start(self) -> None:
        pool = self._pool
        self._heading(f"Setting up a pool in {pool.folder}, on loopback, from {pool.release}, with timers of seconds")
        self._show("condor_medic", "install", "--config-dir", str(pool.folder / "config.d"), check=True)

    def _lock_out_the_master(self) -> None:
        self._heading("InstanceLock: another process holds the master's lock, so no daemon can start")
        with faults.foreign_lock(self._pool):
            self._pool.run("condor_master", "-f", check=False)
            self._show("condor_medic", "check")
        self._say("With that process ended, the master starts.")
        self._pool.start()
        wait_for(lambda: self._pool.slots('MedicStatus == "OK"'), "the hooks' first pass")
        self._show("condor_status", "-af:h", "Name", "State", "MedicStatus")

    def _orphan_a_claim(self) -> str:
        self._heading("OrphanedClaim: the schedd is killed while it keeps a claim, and forgets it")
        (slot,) = faults.idle_claims(self._pool)
        faults.kill_schedd(self._pool)
        wait_for(lambda: self._pool.slots('MedicCause == "Forgotten"'), "the orphaned claim to be found")
        self._show("condor_status", "-constraint", 'MedicFault == "OrphanedClaim"', "-af", "Name", "MedicReason")
        return slot

    def _stick_a_removal(self) -> str:
        self._heading("StuckRemoval: a job's shadow hangs, and then the job is removed")
        (job,) = faults.stuck_removals(self._pool, description="batch_name = removed")
        wait_for(lambda: self._pool.job(job).get("MedicFault"), "the stuck removal to be found")
        self._show("cq", "-allusers", "-nobatch")
        return job

    def _refuse_a_claim(self) -> str:
        self._heading("Jobs that do not start: some are too big, one is held, and the startd refuses another's claim")
        (held,) = faults.without_input(self._pool, description="batch_name = held")
        wait_for(lambda: self._pool.job(held).get("JobStatus") == JobStatus.HELD, "the job to be held")
        (job,) = faults.refused_jobs(self._pool, description="batch_name = refused")
        mistakes = [held, *faults.too_big(self._pool, 20, "batch_name = big")]
        wait_for(lambda: self._pool.job(job).get("MedicFault"), "the failing claim to be found")
        counted = "MedicNumJobs == 2 && MedicConditions.TooBig > 0 && MedicConditions.Held > 0"
        wait_for(lambda: self._pool.schedd(counted), "the schedd's ad")
        self._show("cq", "-allusers")
        self._say("Only a fault of the pool changes MedicStatus. The owners' own troubles are counted apart.")
        self._show("condor_status", "-schedd", "-af:ht", "MedicStatus", "MedicFaults", "MedicConditions")
        self._pool.run("condor_rm", *mistakes)
        return job

    def _heal(self, slot: str, removed: str, refused: str) -> None:
        pool = self._pool
        self._heading("Healing: MEDIC_HEAL = SAFE, and the admin corrects START as advised")
        waiting = pool.submit("batch_name = waiting", count=2)
        pool.configure("60-heal", "MEDIC_HEAL = SAFE\nSTART = true")
        pool.reconfig()
        wait_for(lambda: not pool.job(removed), f"job {removed} to be forced out")
        wait_for(
            lambda: all(pool.job(job).get("JobStatus") == 2 for job in (refused, *waiting)), f"{slot} to run a job"
        )
        settled = 'MedicStatus == "OK" && regexp(": ", MedicLastAction)'
        wait_for(lambda: not pool.slots(f"({settled}) =!= true") and pool.schedd(settled), "the pool to recover")
        self._show("condor_medic", "journal")
        self._show("cq", "-allusers")
        self._show("condor_medic", "check")

    def _show(self, *command: str, check: bool = False) -> None:
        ours = {"condor_medic": [], "cq": ["q"]}.get(command[0])
        real = command if ours is None else (sys.executable, "-m", "htcondor_medic", *ours, *command[1:])
        self._say(f"$ {shlex.join(command)}")
        done = self._pool.run(*real, check=check)
        self._say((done.stdout + done.stderr).strip("\n") + "\n")
