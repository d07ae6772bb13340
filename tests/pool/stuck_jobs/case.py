"""A described case, the pools that cases run in, and the comparison of an answer with what is expected."""

import contextlib
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Optional

from htcondor_medic.errors import TimedOut
from htcondor_medic.lab.pool import wait_for
from tests.pool.cq_harness import cq
from tests.pool.harness import ALICE, install, medic, running_pool
from tests.pool.network import Network

TRANSFER = "should_transfer_files = YES\n"
UNWANTED = "+Unwanted = true\nconcurrency_limits = unwanted"
"""Without a limit of its own, such a job could take over another job's claim."""
SHARED_POOL = """
NUM_CPUS = 32
MACHINE_RESOURCE_Widgets = 2
MATLAB_LIMIT = 1
MAX_CONCURRENT_UPLOADS_PER_USER = 0
PERIODIC_EXPR_INTERVAL = 2
POLLING_INTERVAL = 2
STARTER_UPDATE_INTERVAL = 2
STARTER_INITIAL_UPDATE_INTERVAL = 1
DAGMAN_QUEUE_UPDATE_INTERVAL = 2
START = TARGET.NeedsProject =!= true || TARGET.ProjectName =!= undefined
NEGOTIATOR_JOB_CONSTRAINT = Unwanted =!= true
SYSTEM_PERIODIC_REMOVE = Overstays =?= true && JobStatus == 2 && time() - JobCurrentStartDate > 3
WANT_SUSPEND = TARGET.Suspends =?= true
SUSPEND = TARGET.Suspends =?= true
CONTINUE = false
PREEMPT = TARGET.Preempted =?= true && time() - JobStart > 3
use POLICY : HOLD_IF_MEMORY_EXCEEDED
"""
"""Each of its policies applies only to the jobs that ask for it, so that many cases can share the pool."""


@dataclass(frozen=True)
class Case:
    title: str
    make: Callable
    """Makes the trouble, given the pool or the network. Gives the id to ask about, or None for the owner's jobs."""
    diagnosis: str
    """With the cause, as in "TooBig Memory"."""
    who: str
    waiting_helps: Optional[bool]
    says: tuple = ()
    """Patterns that the reason, the advice and the command must match between them."""
    marked: bool = True
    """Whether plain cq shows the diagnosis."""
    config: Optional[str] = None
    """For a case that needs a pool to itself."""
    hosts: Optional[dict] = None
    """For one that needs several hosts: the configuration of cm, ap, ep1 and ep2, where it has any."""
    command_cures: bool = False
    """After the answer's command, the job runs or has ended well."""
    since: int = 23
    """The first major version of HTCondor on which the trouble can be made."""
    in_ci: bool = False
    """CI also runs the cases that share a pool."""
    everyday: bool = True
    """It counts toward the score. The others test what the everyday cases leave out."""

    def __str__(self):
        return self.title

    @property
    def is_shared(self):
        return self.config is None and self.hosts is None


@contextlib.contextmanager
def stage_for(case, version="25"):
    if case.hosts is None:
        with running_pool(SHARED_POOL if case.is_shared else case.config, version=version) as pool:
            yield pool
        return
    with Network("MEDIC_PERIOD = 5\n", version=version) as network:
        install(network.central_manager(config=case.hosts.get("cm", "")))
        network.access_point(config=case.hosts.get("ap", ""))
        for name in ("ep1", "ep2"):
            network.execute_point(name, case.hosts.get(name, ""), hooks=name == "ep2")
        yield network.start()


def access_point(stage):
    return stage["ap"] if isinstance(stage, Network) else stage


def answers(pool, job):
    return json.loads(medic(pool, "explain", "--json", *filter(None, [job]), user=ALICE).stdout or "{}").get("answers")


def observe(case, stage, job):
    """Waits for the expected answer. Gives the first answer as it then stands, and what is amiss with it."""
    pool, last = access_point(stage), []

    def is_right():
        answer = next(iter(answers(pool, job) or ()), None)
        last[:] = answer, _differences(case, answer) or _differences_in_table(case, pool, job)
        time.sleep(2 if last[1] else 0)  # asking costs more than the trouble does
        return not last[1]

    with contextlib.suppress(TimedOut):
        wait_for(is_right, case.title, 90)
    answer, amiss = last
    amiss = amiss or (_try_command(pool, job, answer) if case.command_cures else [])
    if case.is_shared:  # so that its loops do not slow the other cases
        pool.run("condor_rm", job.partition(".")[0], check=False)
    return answer, amiss


def _differences(case, answer):
    if not answer:
        return ["there is no answer"]
    found = {**answer, "diagnosis": f"{answer['diagnosis']} {answer['cause']}"}
    amiss = [f"{name} is {found[name]}" for name in ("who", "waiting_helps") if found[name] != getattr(case, name)]
    if not re.fullmatch(case.diagnosis, found["diagnosis"]):
        amiss.append(f"the diagnosis is {found['diagnosis']}")
    words = f"{answer['reason']} {answer['advice']} {answer['command']}"
    return amiss + [f"it does not say {pattern}" for pattern in case.says if not re.search(pattern, words)]


def _differences_in_table(case, pool, job):
    table = cq(pool, job or "", ALICE).stdout
    notes = [f"{name} {cause}" for name, cause in re.findall(r"(?m)^(\w+) \((\w+)\)  \d", table)]
    is_marked = any(re.fullmatch(case.diagnosis, note) for note in notes)
    return [] if is_marked == case.marked else [f"cq has these notes: {notes}"]


def _try_command(pool, job, answer):
    done = pool.run("sh", "-c", answer["command"], user=ALICE, check=False)
    if done.returncode:
        return [f"its command fails: {done.stderr}{done.stdout}"]
    try:
        wait_for(lambda: any(a["diagnosis"] in ("Running", "Succeeded") for a in answers(pool, job)), "the cure")
    except TimedOut:
        return [f"after its command: {answers(pool, job)}"]
    return []


def submits(description="", count=1, proc=None):
    """A `make` that submits these jobs, and asks about their cluster or about one of them."""

    def make(stage):
        jobs = access_point(stage).submit(description, count=count)
        return cluster(jobs) if proc is None else jobs[proc]

    return make


def runs_script(name, text, description="", count=1):
    def make(stage):
        pool = access_point(stage)
        return cluster(pool.submit(script(pool, name, text) + description, count=count))

    return make


def script(pool, name, text):
    """The submit lines for a shell script, with its error output kept."""
    path = pool.write(f"work/{name}.sh", f"#!/bin/sh\n{text}\n", 0o755)
    return f"executable = {path}\ntransfer_executable = true\narguments =\nerror = {name}.$(Process).err\n{TRANSFER}"


def cluster(jobs):
    return jobs[0].partition(".")[0]


def slow_link(host):
    host.run("tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "4mbit", "burst", "32kb", "latency", "400ms")


def await_running(pool, job):
    wait_for(lambda: pool.slots(f'JobId == "{job}" && Activity == "Busy"'), f"job {job} to run")


def backdate(pool, job, seconds):
    """Makes a running job's ad say that it started that long ago."""
    wait_for(lambda: pool.run("condor_q", job, "-af", "JobCurrentStartExecutingDate").stdout[:1].isdigit(), "its start")
    start = int(time.time()) - seconds
    pool.run("condor_qedit", job, f"JobCurrentStartDate={start}", f"JobCurrentStartExecutingDate={start}")
