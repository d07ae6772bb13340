"""The schedd's hook on a large queue with no machines, with and without a mass fault; and `cq` on a small queue."""

import subprocess
import sys

from benchmarks import cq
from benchmarks.conditions import PASSES
from benchmarks.meters import cost, daemon_cpu, hook
from benchmarks.rows import Row
from benchmarks.shapes import submit_singly
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import running_pool, set_knobs

CONFIG = "DAEMON_LIST = MASTER COLLECTOR SCHEDD\nMAX_JOBS_PER_OWNER = 200000\nGRIDMANAGER = $(LOCAL_DIR)/gridmanager\n"
STALLS = """
import select, sys, time, htcondor2
schedd, longest = htcondor2.Collector(sys.argv[1]), 0
while not select.select([sys.stdin], [], [], 0.02)[0]:
    asked = time.monotonic()
    schedd.query(htcondor2.AdType.Schedd, "true", ["Name"])
    longest = max(longest, time.monotonic() - asked)
print(longest)
"""


def measure(scale):
    small, large = int(10_000 * scale), int(100_000 * scale)
    with running_pool(CONFIG) as pool:
        pool.write("gridmanager", "#!/bin/sh\nexec sleep 36000\n", 0o755)
        set_knobs(pool, "SCHEDD_INTERVAL = 36000\nSCHEDD_MIN_INTERVAL = 36000\nMEDIC_PERIOD = 36000")
        pool.run(sys.executable, "-m", "htcondor_medic.hooks", "schedd", user="condor")
        queued = submit(pool, 20)
        yield from cq.measure(pool, queued)
        costs = {}
        for size in (small, large):
            queued += submit(pool, size - queued)
            run, rows = healthy(pool, size)
            if size == large:
                yield from rows
                yield flooded_log(pool)
            marking, rows = affected(pool, size)
            costs[size] = run, marking
        yield from rows
        yield growth(costs)


def submit(pool, count):
    """Half of the jobs have a cluster each."""
    singles = count // 2
    submit_singly(pool, [""] * singles)
    for at in range(singles, count, 500):
        pool.submit(count=min(500, count - at))
    return count


def queue_log(pool):
    return (pool.folder / "spool/job_queue.log").stat().st_size


def medic_writes(pool):
    pool.run("condor_rm", pool.submit("hold = true")[0])  # makes the schedd flush its log
    return (pool.folder / "spool/job_queue.log").read_bytes().count(b" Medic")


def healthy(pool, size):
    schedd = pool.pid("schedd")
    hook(pool, "schedd")
    baseline = daemon_cpu(schedd, lambda: cost(pool, "condor_q", "-allusers", "-nobatch"), 3)
    before = queue_log(pool)
    runs = []
    spent = daemon_cpu(schedd, lambda: runs.append(hook(pool, "schedd")), PASSES)
    run = max(runs, key=lambda run: run.mebibytes)
    written = queue_log(pool) - before
    assert '? "OK"' in run.output, run.output
    work, against = f"Schedd pass, {size:,} healthy jobs", f"{baseline:.2f} s for `condor_q -allusers -nobatch`"
    return run, [
        Row(f"{work}: the schedd's CPU", f"{spent:.2f} s", against, "at most 1/4", spent <= baseline / 4),
        Row(f"{work}: the hook's memory", f"{run.mebibytes:.0f} MiB", "", "under 60 MiB", run.mebibytes < 60),
        Row(f"{work}: written to `job_queue.log`", f"{written} bytes", "", "nothing", not written),
    ]


def affected(pool, size):
    """A tenth as many again are removed grid jobs, whose gridmanager does nothing."""
    stuck = size // 10
    jobs = pool.submit('universe = grid\ngrid_resource = condor none 127.0.0.1:1\n+Managed = "External"', count=stuck)
    cluster = jobs[0].partition(".")[0]
    pool.run("condor_rm", cluster)
    address = (pool.folder / "spool/.schedd_address").read_text().split()[0]
    pool.run("condor_q", "-totals")
    probe = pool.command(sys.executable, "-c", STALLS, address)
    with subprocess.Popen(probe, env=pool.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as prober:
        first = hook(pool, "schedd", MEDIC_GRACE=0)
        stall = float(prober.communicate(b"")[0])
    marked = pool.run("condor_q", "-allusers", "-constraint", 'MedicFault == "StuckRemoval"', "-af", "ProcId").stdout
    assert len(marked.split()) == stuck, first.output
    before = medic_writes(pool)
    second = hook(pool, "schedd", MEDIC_GRACE=0)
    written, memory = medic_writes(pool) - before, max(first.mebibytes, second.mebibytes)
    pool.run("condor_rm", "-forcex", cluster)
    wait_for(lambda: not pool.job(jobs[-1]), "the stuck jobs to go", 300)
    work = f"The same and {stuck:,} stuck removals"
    return first, [
        Row(f"{work}: the pass that marks them", f"{first.wall:.1f} s", "", "within 30 s", first.wall <= 30),
        Row(f"{work}: the schedd's longest silence", f"{stall:.2f} s", "", "at most 1 s", stall <= 1),
        Row(f"{work}: the hook's memory", f"{memory:.0f} MiB", "", "under 150 MiB", memory < 150),
        Row(f"{work}: written by the next pass", f"{written} attributes", "", "nothing", not written),
    ]


def flooded_log(pool):
    address = "<192.0.2.7:9618?addrs=192.0.2.7-9618&alias=ep7.example.org&noUDP&sock=startd_1_2b3c>"
    log = pool.write("flooded", "")
    hook(pool, "schedd", SCHEDD_LOG=log)
    with open(log, "a") as file:
        for job in range(10**8):
            slot = f"slot1_{job % 64}@ep{job % 500}.example.org {address} for alice"
            file.write(
                f"01/02/26 03:04:05 (pid:9) Started shadow for job 7.{job} on {slot}, (shadow pid = {job})\n"
                f"01/02/26 03:04:05 (pid:9) Shadow pid {job} for job 7.{job} exited with status 100\n"
                f"01/02/26 03:04:05 (pid:9) Match record ({slot}, 7.{job}) deleted\n"
            )
            if job % 1000 == 0 and file.tell() >= 10**8:
                break
    run = hook(pool, "schedd", SCHEDD_LOG=log)
    said = next((line.partition("flooded: ")[2] for line in run.output.split("\n") if "MedicUnchecked" in line), "")
    measured = f'{run.wall:.1f} s; "{said}'
    return Row(
        "A SchedLog that gains 100 MB", measured, "", "on time; says what it skipped", run.wall < 30 and bool(said)
    )


def growth(costs):
    small, large = costs.values()
    ratios = [(after.wall / before.wall, after.mebibytes / before.mebibytes) for before, after in zip(small, large)]
    words = (f"{kind}: time {t:.1f}x, memory {m:.1f}x" for kind, (t, m) in zip(("healthy", "a tenth stuck"), ratios))
    holds = max(ratio for pair in ratios for ratio in pair) <= 10
    return Row(
        f"From {min(costs):,} to {max(costs):,} jobs",
        "; ".join(words),
        "10x the work",
        "no faster than the work",
        holds,
    )
