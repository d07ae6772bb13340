"""The calm drill's pool, and what an event may do to it.

`ap1` and `ep1` are never restarted or drained, so a job that uses only those two has exactly one possible history.
`ap2`, `ep2` (static slots that urgent jobs preempt), `ep3` and `cm` are disturbed all the time.
"""

import contextlib
import itertools
import math
import threading
import time

from benchmarks.calm.endings import Submitted, events_of
from benchmarks.calm.events import BEFORE_START
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, EVERY_REMEDY, install
from tests.pool.network import Network

PERIOD, GRACE, HEAL_AFTER, VACATE_TIME = 5, 20, 10, 10
SLOW = GRACE + HEAL_AFTER + VACATE_TIME + 3 * PERIOD
"""A slow step lasts long enough to be found and healed, if it were taken for a fault."""

_EVERY_HOST = f"""{EVERY_REMEDY}
MEDIC_PERIOD = {PERIOD}
MEDIC_GRACE = {GRACE}
MEDIC_HEAL_AFTER = {HEAL_AFTER}
MEDIC_HEAL_LIMIT = 1000
MachineMaxVacateTime = ifThenElse(TARGET.WantLongVacate =?= true, 900, {VACATE_TIME})
KILLING_TIMEOUT = 10
PERIODIC_EXPR_INTERVAL = 3
CLAIM_WORKLIFE = 180
JOB_DEFAULT_LEASE_DURATION = 150
CONCURRENCY_LIMIT_DEFAULT = 1
KEPT_LIMIT = 100
MAX_DEFAULT_LOG = 0
"""
_PREEMPTING = """
NUM_SLOTS_TYPE_1 = 4
SLOT_TYPE_1 = 25%
SLOT_TYPE_1_PARTITIONABLE = false
RANK = TARGET.Urgent =?= true
MAXJOBRETIREMENTTIME = ifThenElse(TARGET.WantRetirement =?= true, 45, 0)
"""


class Over(Exception):
    """The drill is being cleaned up, so an event that is under way ends."""


class Site:
    def __init__(self, network, hooks):
        self.network, self.hooks = network, hooks
        self.submitted = []
        self.forgotten_claims = []
        self._stopped_until = {}
        self.over = threading.Event()
        self._numbers = itertools.count(1)
        self._restarting = {name: threading.RLock() for name in ("ap1", "ap2")}
        network.central_manager()
        for name in self._restarting:
            ap = network.access_point(name, hooks=hooks)
            slow = ap.write("slow", f"#!/bin/sh\nsleep {SLOW}\ncat >/dev/null\n", 0o755)
            ap.configure("60-slow", f"STAGE_HOOK_SHADOW_PREPARE_JOB = {slow}\nMAIL = {slow}")
        for name, config in (("ep1", "NUM_CPUS = 16"), ("ep2", _PREEMPTING), ("ep3", "NUM_CPUS = 8")):
            network.execute_point(name, config, hooks=hooks)

    @classmethod
    @contextlib.contextmanager
    def made(cls, hooks, version="25"):
        with Network(_EVERY_HOST, version=version) as network:
            yield cls(network, hooks)

    def __getitem__(self, name):
        return self.network[name]

    def start(self):
        for step in BEFORE_START:
            step(self)
        if self.hooks:
            install(self["cm"])
        self.network.start()

    def sleep(self, seconds):
        if self.over.wait(seconds):
            raise Over

    def wait_for(self, condition, what):
        return wait_for(lambda: self.sleep(0.6) or condition(), what, 600)

    @contextlib.contextmanager
    def stopping(self, host):
        """An admin stops some of a host's daemons inside this, and has them back by its end."""
        self._stopped_until[host.name] = math.inf
        try:
            yield
        finally:
            self._stopped_until[host.name] = time.time()

    def stopped_since(self, moment):
        return {name for name, until in list(self._stopped_until.items()) if until >= moment}

    def schedd_to_itself(self, ap):
        """Users' commands wait for this, so that none of them meets a schedd that is restarting."""
        return self._restarting[ap]

    def run(self, ap, *command, user=None, **options):
        with self.schedd_to_itself(ap):
            return self[ap].run(*command, user=user, **options).stdout

    def job(self, ap, job):
        with self.schedd_to_itself(ap):
            return self[ap].job(job)

    def new_name(self):
        return f"job{next(self._numbers)}"

    def script(self, ap, text):
        """The submit command that has a job run this shell script."""
        program = self[ap].write(self.new_name(), f"#!/bin/sh\n{text}\n", 0o755)
        return f"executable = {program}\n"

    def submit(self, ap, description, must, *, count=1, on=None, user=ALICE):
        """`must` is how each job must end, or a list with one ending for each. `on` ties the jobs to one host."""
        log = self[ap].work / f"{self.new_name()}.log"
        where = f'requirements = Machine == "{self[on].name}"\n' if on else ""
        with self.schedd_to_itself(ap):
            jobs = self[ap].submit(f"log = {log}\n{where}{description}", count=count, user=user)
        for job, ending in zip(jobs, must if isinstance(must, list) else [must] * count):
            self.expect(ap, job, log, ending)
        return jobs

    def expect(self, ap, job, log, ending):
        self.submitted.append(Submitted(threading.current_thread().name, self[ap], job, log, ending))

    def await_start(self, ap, job):
        log = next(each.log for each in self.submitted if (each.ap, each.job) == (self[ap], job))
        self.wait_for(lambda: "001" in events_of(log, job), f"job {job} to start")
