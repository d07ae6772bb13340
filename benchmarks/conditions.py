"""Judging a large queue against a large pool: the schedd's hook, `cq` and `cq --why`."""

import re
import statistics
import sys
import time

from benchmarks import cq
from benchmarks.meters import cost, daemon_cpu, hook
from benchmarks.rows import Row
from htcondor_medic.lab.pool import wait_for
from htcondor_medic.run.job_conditions import MOST_PASSES
from tests.pool.harness import is_running, running_pool

KINDS, JOBS_PER_KIND, HELD_CLUSTERS, HELD = 200, 500, 20, 10_000
UNMATCHABLE_EVERY = 10
IDLE = KINDS * JOBS_PER_KIND
UNMATCHABLE = IDLE // UNMATCHABLE_EVERY
HOSTS, SLOTS_PER_HOST, HOSTS_PER_BATCH = 3125, 32, 125
PERIOD = 60
NOWHERE = "<127.0.0.1:9>"
CONFIG = f"""
NUM_CPUS = {SLOTS_PER_HOST - 1}
MEMORY = 65536
MAX_JOBS_PER_OWNER = 200000
CLASSAD_LIFETIME = 36000
MEDIC_PERIOD = 36000
"""
QUIET = "SCHEDD_INTERVAL = 36000\nSCHEDD_MIN_INTERVAL = 36000\nNEGOTIATOR_INTERVAL = 36000"
"""So that only the work that is measured costs the daemons anything."""


def measure():
    with running_pool(CONFIG, hooks=False) as pool:
        _fill_collector(pool)
        jobs = _fill_queue(pool)
        _negotiate_once(pool)
        yield from _passes(pool)
        pool.run(sys.executable, "-m", "htcondor_medic.hooks", "schedd", user="condor")
        listing = pool.run("cq", "-allusers")
        table = listing.stdout + listing.stderr
        assert len(re.findall("<- (?:TooBig|NoMatch)", table)) == KINDS // UNMATCHABLE_EVERY, table
        assert table.count("<- Held") == HELD_CLUSTERS, table
        for row in cq.measure(pool, IDLE + HELD):
            yield row._replace(work=f"{row.work}, of which {HELD + UNMATCHABLE:,} marked")
        for diagnosis, job in jobs.items():
            yield _why(pool, job, diagnosis)
        (pool.folder / "log/medic/schedd/conditions.json").unlink()
        yield _why(pool, jobs["Busy"], "Busy")._replace(
            work="The same before the hook has judged it", target="none", holds=True
        )


def _fill_collector(pool):
    """Each host has a real partitionable slot's ad, full of dynamic slots. Those have only a few attributes."""
    real = pool.run("condor_status", "-long").stdout.strip()
    for daemon in ("startd", "negotiator"):
        pool.run("condor_off", "-daemon", daemon)
    wait_for(lambda: not is_running(pool, "startd"), "it to stop")
    pool.run("condor_advertise", "INVALIDATE_STARTD_ADS", pool.write("ads", 'MyType = "Query"\nRequirements = true\n'))
    wait_for(lambda: not pool.slots(), "the real slot's ad to go")
    now = int(time.time())
    for first in range(0, HOSTS, HOSTS_PER_BATCH):
        ads = [ad for host in range(first, first + HOSTS_PER_BATCH) for ad in _host(host, real, now)]
        pool.run("condor_advertise", "-tcp", "-multiple", "UPDATE_STARTD_AD", pool.write("ads", "\n".join(ads)))
    slots = HOSTS * SLOTS_PER_HOST
    wait_for(lambda: len(pool.run("condor_status", "-af", "Cpus").stdout.split()) == slots, "all the ads", 300)


def _host(number, real, now):
    name, children = f"ep{number}.example.org", SLOTS_PER_HOST - 1
    where = f'Machine = "{name}"\nMyAddress = "{NOWHERE}"\n'
    yield (
        f'{real}\n{where}Name = "slot1@{name}"\nRack = {number % 40}\nTotalSlotMemory = {65536 + 1024 * (number % 8)}\n'
        f"Cpus = 0\nMemory = {1024 * (number % 8)}\nNumDynamicSlots = {children}\n"
        f"ChildCpus = {{{', '.join(['1'] * children)}}}\nChildMemory = {{{', '.join(['2048'] * children)}}}\n"
    )
    for child in range(1, SLOTS_PER_HOST):
        yield (
            f'MyType = "Machine"\n{where}Name = "slot1_{child}@{name}"\nSlotID = 1\nDynamicSlot = true\n'
            f'SlotType = "Dynamic"\nOpSys = "LINUX"\nArch = "X86_64"\nCpus = 1\nMemory = 2048\nLoadAvg = 1.0\n'
            f'State = "Claimed"\nActivity = "Busy"\nEnteredCurrentActivity = {now}\nJobStart = {now - 600}\n'
            "Requirements = true\n"
        )


def _fill_queue(pool):
    """Gives a job for each of three diagnoses."""
    jobs = {}
    for kind in range(KINDS):
        diagnosis, description = "Busy", f"request_memory = {1000 + kind}\nrequirements = TARGET.Rack != {kind % 40}"
        is_unmatchable = kind >= KINDS - KINDS // UNMATCHABLE_EVERY  # last, or they would keep back all the others
        if is_unmatchable and kind % 2:
            diagnosis, description = "TooBig", f"request_memory = {500_000 + kind}"
        elif is_unmatchable:
            diagnosis, description = "NoMatch", f"requirements = TARGET.Rack == {100 + kind}"
        jobs[diagnosis] = pool.submit(description, count=JOBS_PER_KIND)[-1]
    for _ in range(HELD_CLUSTERS):
        pool.submit("hold = true", count=HELD // HELD_CLUSTERS)
    return jobs


def _negotiate_once(pool):
    """That puts the jobs in autoclusters. No slot has room, so nothing is matched."""
    wait_for(lambda: pool.run("condor_status", "-submitters").stdout.strip(), "the submitter's ad")
    pool.configure("70-quiet", QUIET)
    pool.run("condor_reconfig", "-daemon", "schedd")
    pool.run("condor_on", "-daemon", "negotiator")
    wait_for(lambda: "Finished Negotiation" in pool.log("NegotiatorLog").partition("Negotiating with")[2], "it", 600)


def _passes(pool):
    schedd, collector = pool.pid("schedd"), pool.pid("collector")
    stored, queue_log, runs = pool.work / "state/schedd/conditions.json", pool.folder / "spool/job_queue.log", []

    def judging_pass():
        """The dearest kind of pass, which finds the last result due."""
        stored.write_text(re.sub(r'"passes_to_skip": \d+', '"passes_to_skip": 0', stored.read_text()))
        runs.append(hook(pool, "schedd"))

    hook(pool, "schedd")
    listing = daemon_cpu(schedd, lambda: cost(pool, "condor_q", "-allusers", "-nobatch"), 3)
    status = daemon_cpu(collector, lambda: cost(pool, "condor_status"), 3)
    before = queue_log.stat().st_size
    of_schedd = daemon_cpu(schedd, judging_pass)
    passes = int(re.search(r'"passes_to_skip": (\d+)', stored.read_text())[1]) + 1
    of_collector = daemon_cpu(collector, lambda: hook(pool, "schedd"), passes * max(1, MOST_PASSES // passes))
    written = queue_log.stat().st_size - before
    counts = {"Busy": IDLE - UNMATCHABLE, "Held": HELD, "TooBig": UNMATCHABLE // 2}
    assert all(f"{name} = {count}" in runs[-1].output for name, count in counts.items()), runs[-1].output

    work = f"Schedd pass, {IDLE:,} idle jobs of {KINDS} kinds, {HELD:,} held, {HOSTS * SLOTS_PER_HOST:,} slots"
    wall, memory = max(run.wall for run in runs), max(run.mebibytes for run in runs)
    against = f"{listing:.2f} s for `condor_q -allusers -nobatch`"
    yield Row(f"{work}: the schedd's CPU", f"{of_schedd:.2f} s", against, "under 1/4", of_schedd < listing / 4)
    measured, against = f"{of_collector:.2f} s; one pass in {passes} judges", f"{status:.2f} s for `condor_status`"
    yield Row("The collector's CPU, on average", measured, against, "under 1/4", of_collector < status / 4)
    yield Row("The longest pass", f"{wall:.1f} s", "", f"within {PERIOD // 2} s", wall <= PERIOD / 2)
    yield Row("The hook's memory", f"{memory:.0f} MiB", "", "under 150 MiB", memory < 150)
    yield Row("Written to `job_queue.log`", f"{written} bytes", "", "nothing", not written)


def _why(pool, job, diagnosis):
    assert pool.run("cq", "--why", job).stdout.startswith(diagnosis)
    times = cq.wall_times(pool, 5, ["cq", "--why", job], ["condor_q", "-allusers", "-better-analyze", job])
    ours, theirs = map(statistics.median, times)
    measured, baseline = f"{ours:.2f} s ({ours / theirs:.2f} times)", f"`condor_q -better-analyze` {theirs:.2f} s"
    return Row(f"`cq --why` on a job that is {diagnosis}", measured, baseline, "at most half", ours <= theirs / 2)
