"""Large queues before large, full pools, shaped as at a real site.

The schedd, the collector and one negotiation cycle are real, and so are the running jobs. The other machines are copies
of the ads of the test site's machines, so that each kind has its own START.
"""

import contextlib
import itertools
import json
import random
import sys
import time
from collections import Counter
from typing import NamedTuple

from htcondor_medic.lab.pool import wait_for
from tests.site import BIO_USER, CMS_USER, Site, policy

MACHINES, MEMORY_SIZES = 3000, 150
RETIRING_START = "time() + (TARGET.Hours ?: 1) * 3600 < RetiresAt"

_SLEEPER = "executable = /bin/sleep\ntransfer_executable = false\n"
_SUBMIT_EACH = """
import json, sys, htcondor2
schedd = htcondor2.Schedd()
print([schedd.submit(htcondor2.Submit(text)).cluster() for text in json.load(sys.stdin)][-1])
"""
_KINDS = {"ep1": policy.general(32, 64), "ep2": policy.GPU, "ep3": policy.GROUP_OWNED, "ep4": policy.BIG_MEMORY}
_MIX = ("ep1",) * 16 + ("ep2", "ep3", "ep3", "ep4")
_STATIC_SLOTS, _BIG_CLUSTER, _ADS_AT_ONCE = 8, 500, 4000
_AT_ONCE = 500
"""Submissions in one process. The bindings lose references to None with each, which ends Python before 3.12."""
_MOST_IN_TIME_WAIT = 20_000
"""Each submission leaves ports in TIME_WAIT for a minute, and a quick machine would use up all 28,000."""
_CONFIG = """
MAX_JOBS_PER_OWNER = 200000
CONDOR_FSYNC = false
CLASSAD_LIFETIME = 36000
MEDIC_PERIOD = 36000
NEGOTIATOR_CONSIDER_PREEMPTION = false
NEGOTIATOR_CYCLE_DELAY = 1
"""
_TIMERS = "SCHEDD_INTERVAL SCHEDD_MIN_INTERVAL NEGOTIATOR_INTERVAL NEGOTIATOR_MIN_INTERVAL PERIODIC_EXPR_INTERVAL"
_QUIET = "".join(f"{knob} = 36000\n" for knob in (*_TIMERS.split(), "MAX_PERIODIC_EXPR_INTERVAL"))
"""So that only the work that is measured costs the daemons anything."""


class Shape(NamedTuple):
    title: str
    site: Site
    counts: Counter
    """How many jobs have each diagnosis."""
    examples: dict
    """An idle job for each of its diagnoses."""


@contextlib.contextmanager
def single_jobs(scale=1.0):
    """Only idle clusters of one job, before machines of one kind that each retire at a time of their own."""
    jobs, machines = int(20_000 * scale), int(MACHINES * scale)
    with _site() as site:
        _fill_collector(site, ["ep1"] * machines, f"Start = {RETIRING_START}\n")
        last = submit_singly(site["ap"], (_memory(number) for number in range(jobs)))
        _negotiate_once(site)
        title = f"{jobs:,} single-job clusters, {machines:,} machines of one kind"
        yield Shape(title, site, Counter(Busy=jobs), {"Busy": last})


@contextlib.contextmanager
def mixed(scale=1.0):
    """Half of the jobs have a cluster each. Some run, a tenth are held, and a twentieth fit no machine."""
    half, machines, running = int(50_000 * scale), int(MACHINES * scale), int(300 * scale)
    with _site(running=policy.reserved("running", running)) as site:
        ap = site["ap"]
        submit_singly(ap, ['+Project = "running"\nrequirements = Machine == "running.example.org"'] * running)
        wait_for(lambda: ap.log("ShadowLog").count("was ACCEPTED") == running, "the jobs to start", 1800)
        _fill_collector(site, itertools.islice(itertools.cycle(_MIX), machines))
        counts, examples = Counter(Running=running, Held=half // 10), {}
        counts["Busy"] = half - sum(counts.values())
        for user, count in ((BIO_USER, counts["Busy"] - half // 3), (CMS_USER, half // 3)):
            examples["Busy"] = submit_singly(ap, map(_workflow_job, range(count)), user)
        submit_singly(ap, ["hold = true"] * counts["Held"])
        for number in range(half // _BIG_CLUSTER):
            diagnosis, description = _big_cluster(number)
            counts[diagnosis] += _BIG_CLUSTER
            examples.setdefault(diagnosis, ap.submit(description, count=_BIG_CLUSTER)[-1])
        del examples["Held"]
        _negotiate_once(site)
        yield Shape(f"{2 * half:,} jobs, {machines:,} machines of four kinds", site, counts, examples)


def submit_singly(ap, descriptions, user=BIO_USER):
    """Submits a cluster of one job for each description, and gives the last id."""
    jobs = [f"{_SLEEPER}arguments = {36000 + number}\n{each}" for number, each in enumerate(descriptions)]
    for at in range(0, len(jobs), _AT_ONCE):
        wait_for(lambda: _in_time_wait(ap) < _MOST_IN_TIME_WAIT, "ports to come free", 120)
        last = ap.run(sys.executable, "-c", _SUBMIT_EACH, user=user, stdin=json.dumps(jobs[at : at + _AT_ONCE])).stdout
    return f"{last.strip()}.0"


def _in_time_wait(host):
    return int(host.run("cat", "/proc/net/sockstat").stdout.partition(" tw ")[2].split()[0])


def _size(number):
    """Like jobs come in runs, so that the first job of each kind is not at the head of the queue."""
    return number // 100 % MEMORY_SIZES


def _memory(number):
    return f"request_memory = {1000 + 100 * _size(number)}"


def _workflow_job(number):
    size = _size(number)
    flavour, gpus = ("longlunch", "workday", "tomorrow")[size % 3], int(size % 25 == 0)
    return f'{_memory(number)}\n+JobFlavour = "{flavour}"\nrequest_gpus = {gpus}\n+WantGPULab = {bool(gpus)}'


def _big_cluster(number):
    """The diagnosis of its jobs, and their submit commands."""
    if number % 10 == 0:
        return "Held", "hold = true"
    if number % 20 == 1:
        return "TooBig", f"request_memory = {600_000 + number}"
    if number % 20 == 2:
        return "NoMatch", f"requirements = TARGET.Rack == {100 + number}"
    return "Busy", f"request_memory = {2001 + number}\nrequirements = TARGET.Rack != {number % 40}"


@contextlib.contextmanager
def _site(**machines):
    with Site(_CONFIG, machines={**_KINDS, **machines}, short_timers=False, hooks=False) as site:
        site["ap"].run("sysctl", "net.ipv4.tcp_max_tw_buckets=10000")  # so that no submission waits for ports
        yield site.start()


def _fill_collector(site, kinds, settings=""):
    """Replaces the site's four machines with a full copy for each of `kinds`, and turns the negotiator off."""
    cm, chance, now = site["cm"], random.Random(1), int(time.time())
    real = {name: cm.run("condor_status", "-long", f"slot1@{site[name].name}").stdout.strip() for name in _KINDS}
    cores = {name: site[name].own_slots()[0]["Cpus"] for name in _KINDS}
    cm.run("condor_off", "-daemon", "negotiator")
    for name in _KINDS:
        site[name].run("condor_off", "-master")
    wait_for(lambda: not any(site[name].processes() or site[name].own_slots() for name in _KINDS), "them to leave")

    def slots(number, kind):
        name, ends = f"node{number}.example.org", now + chance.randrange(3600, 30 * 86400)
        host = f'Machine = "{name}"\nMyAddress = "<127.0.0.1:9>"\n'
        whole = f"{real[kind]}\n{host}Rack = {number % 40}\nShutdownAt = {ends}\nRetiresAt = {ends}\n{settings}"
        busy = f'State = "Claimed"\nActivity = "Busy"\nEnteredCurrentActivity = {now}\nJobStart = {now - 600}\n'
        if kind == "ep3":
            return [f'{whole}{busy}Name = "slot{at}@{name}"\nSlotID = {at}\n' for at in range(1, _STATIC_SLOTS + 1)]
        children = [f'{_DYNAMIC}{host}{busy}Name = "slot1_{at + 1}@{name}"\n' for at in range(cores[kind])]
        return [f'{whole}Name = "slot1@{name}"\n{_full(len(children), chance)}', *children]

    def count():
        return len(cm.run("condor_status", "-af", "Cpus").stdout.split())

    ads, total = (ad for machine in enumerate(kinds) for ad in slots(*machine)), count()
    while batch := list(itertools.islice(ads, _ADS_AT_ONCE)):
        cm.run("condor_advertise", "-tcp", "-multiple", "UPDATE_STARTD_AD", cm.write("ads", "\n".join(batch)))
        total += len(batch)
    wait_for(lambda: count() >= total, "all the ads", 600)


_DYNAMIC = (
    'MyType = "Machine"\nSlotID = 1\nDynamicSlot = true\nSlotType = "Dynamic"\nOpSys = "LINUX"\nArch = "X86_64"\n'
    "Cpus = 1\nMemory = 1920\nLoadAvg = 1.0\nRequirements = true\n"
)


def _full(children, chance):
    """The attributes of a partitionable slot that has no core left."""
    return (
        f"Cpus = 0\nMemory = {chance.randrange(0, 4096, 128)}\nDisk = {chance.randrange(10**7, 10**9)}\n"
        f"NumDynamicSlots = {children}\nChildCpus = {{{', '.join(['1'] * children)}}}\n"
        f"ChildMemory = {{{', '.join(['1920'] * children)}}}\n"
    )


def _negotiate_once(site):
    """That puts the jobs in autoclusters. No slot has room, so nothing is matched."""
    cm, ap = site["cm"], site["ap"]
    ap.reconfig()  # makes the schedd advertise
    idle = str(len(ap.run("condor_q", "-allusers", "-idle", "-af", "ProcId").stdout.split()))
    wait_for(lambda: idle in cm.run("condor_status", "-schedd", "-af", "TotalIdleJobs").stdout, "its ad", 600)
    for host in (ap, cm):
        host.configure("70-quiet", _QUIET)
        host.reconfig()
    before = len(cm.log("NegotiatorLog"))
    cm.run("condor_on", "-daemon", "negotiator")
    wait_for(lambda: "Finished Negotiation" in cm.log("NegotiatorLog")[before:], "a negotiation cycle", 3600)
    assert not ap.run(
        "condor_q", "-allusers", "-idle", "-constraint", "AutoClusterId is undefined", "-af", "ProcId"
    ).stdout
