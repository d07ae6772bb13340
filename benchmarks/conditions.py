"""Judging a large queue against a large pool: the schedd's hook, `cq` and `cq --why`."""

import statistics
import sys

from benchmarks import cq, shapes
from benchmarks.meters import cost, daemon_cpu, daemons_cpu, hook
from benchmarks.rows import Row

PASSES = 20
"""Enough for the hook's slowest round of work to come twice."""
LONGEST_PASS, MOST_MEBIBYTES, MOST_FOR_WHY = 10, 150, 1.5


def measure(scale):
    for make in (shapes.single_jobs, shapes.mixed):
        with make(scale) as shape:
            yield from passes(shape)
            yield from commands(shape)


def passes(shape):
    """The hook's first passes, one after the other."""
    ap, runs = shape.site["ap"], []
    schedd, collector = ap.pid("schedd"), shape.site["cm"].pid("collector")
    listing = daemon_cpu(schedd, lambda: cost(ap, "condor_q", "-allusers", "-nobatch"))
    status = daemon_cpu(collector, lambda: cost(ap, "condor_status"), 3)
    spent = [daemons_cpu([schedd, collector], lambda: runs.append(hook(ap, "schedd"))) for _ in range(PASSES)]
    of_schedd, of_collector = zip(*spent)
    right = sum(all(f"{name} = {count}" in run.output for name, count in shape.counts.items()) for run in runs)
    yield Row(f"{shape.title}: passes with every diagnosis right", f"{right} of {PASSES}", "", "all", right == PASSES)

    mean, dearest, against = (
        statistics.mean(of_schedd),
        max(of_schedd),
        f"`condor_q -allusers -nobatch` {listing:.2f} s",
    )
    work = "The schedd's CPU for a pass, on average"
    yield Row(work, _times(mean, listing), against, "at most 1/4", mean <= listing / 4)
    yield Row("The same for the dearest pass", _times(dearest, listing), against, "at most 1", dearest <= listing)
    mean, against = statistics.mean(of_collector), f"`condor_status` {status:.2f} s"
    yield Row("The collector's CPU, on average", _times(mean, status), against, "under 1/4", mean < status / 4)
    longest, memory = max(runs, key=lambda run: run.wall), max(run.mebibytes for run in runs)
    measured = f"{longest.wall:.1f} s, with {longest.cpu:.1f} s of CPU"
    yield Row("The longest pass", measured, "", f"within {LONGEST_PASS} s", longest.wall <= LONGEST_PASS)
    yield Row("The hook's memory", f"{memory:.0f} MiB", "", f"under {MOST_MEBIBYTES} MiB", memory < MOST_MEBIBYTES)
    written = (ap.folder / "spool/job_queue.log").read_bytes().count(b" Medic")
    yield Row("Written to `job_queue.log`", f"{written} attributes", "", "nothing", not written)


def commands(shape):
    ap = shape.site["ap"]
    ap.run(sys.executable, "-m", "htcondor_medic.hooks", "schedd", user="condor")
    listing = ap.run("cq", "-allusers").stdout
    assert all(f"<- {name}" in listing for name in shape.counts.keys() - {"Busy", "Running"}), listing[-3000:]
    yield from cq.measure(ap, sum(shape.counts.values()))
    for diagnosis, job in shape.examples.items():
        yield _why(ap, job, diagnosis)


def _why(ap, job, diagnosis):
    answer = ap.run("cq", "--why", job).stdout
    assert answer.startswith(diagnosis), answer
    times = cq.wall_times(ap, 5, ["cq", "--why", job], ["condor_q", "-allusers", "-better-analyze", job])
    ours, theirs = map(statistics.median, times)
    baseline, target = f"`condor_q -better-analyze` {theirs:.2f} s", f"at most {MOST_FOR_WHY} times"
    work = f"`cq --why` on a job that is {diagnosis}"
    return Row(work, _times(ours, theirs), baseline, target, ours <= MOST_FOR_WHY * theirs)


def _times(ours, theirs):
    return f"{ours:.2f} s ({ours / theirs:.2f} times)"
