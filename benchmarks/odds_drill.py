"""False black holes in a simulated healthy pool: `python -m benchmarks.odds_drill [HOURS [SEED]]`.

One schedd fills every core. Its jobs fail at once at random, at a rate that differs by cluster, and a claim takes the
next job of the same cluster, so that failures come in a row. Once a period the product's rule judges the hosts. The
hook would also wait for the grace and check the jobs' ads, which can only leave fewer findings.

A week has about 175 million starts, so they are counted here with less work than `Attempts` does for a log's lines. It
needs no HTCondor, and PyPy runs it several times as fast.
"""

import random
import sys
from collections import Counter, defaultdict

from htcondor_medic.facts import bad_host
from htcondor_medic.facts.bad_host import AT_ONCE, Standing
from htcondor_medic.logs.attempts import Attempts, ClusterTotals, FailedAttempt, Failure, HostRecord
from htcondor_medic.logs.suspects import suspects

CORES, MEAN_RUN, LONGEST_FAILURE, CLUSTERS, PERIOD = 32, 600, 10, 100, 60


class Cluster:
    def __init__(self, chance, name, now):
        self.name, self.totals = str(name), ClusterTotals(now, now)
        self.size, self.failure_rate = int(10 ** chance.uniform(1, 5)), chance.uniform(0.01, 0.9)


class Start:
    __slots__ = ("cluster", "ends", "failures_before", "host", "source", "starts_before", "time")


class SimulatedPool(Attempts):
    def __init__(self, hosts, seed):
        super().__init__()
        self.chance, self.submitted, self.starts, self.failures = random.Random(seed), 0, 0, 0
        self.queue = [self._submit(0) for _ in range(CLUSTERS)]
        self.failed_on, self.good_start = [[] for _ in range(hosts)], [-1] * hosts
        self.young, self.broken, self.accused = [], None, set()
        self.failing, self.freed = defaultdict(list), defaultdict(list)
        for host in [*range(hosts)] * CORES:
            self.freed[self.chance.randrange(PERIOD)].append(host)

    def run(self, first_second, last_second):
        for now in range(first_second, last_second):
            for start in self.failing.pop(now, ()):
                start.cluster.totals.failures += 1
                self.failures += 1
                self.failed_on[start.host].append(start)
                self._start(now, start.host, start.source)
            for host in self.freed.pop(now, ()):
                self._start(now, host, int(self.chance.random() * CLUSTERS))
            if now % PERIOD == 0:
                self._judge(now)
        return self

    def running_well(self):
        return {name for name in self.hosts if self.good_start[name] >= 0}

    def undecided_by_cluster(self):
        starts = (*self.young, *(start for ending in self.failing.values() for start in ending))
        return Counter(start.cluster.name for start in starts)

    def _submit(self, now):
        self.submitted += 1
        return Cluster(self.chance, self.submitted, now)

    def _start(self, now, host, source):
        start, cluster = Start(), self.queue[source]
        start.time, start.host, start.source, start.cluster = now, host, source, cluster
        start.starts_before, start.failures_before = cluster.totals.starts, cluster.totals.failures
        cluster.totals.starts += 1
        self.starts += 1
        if cluster.totals.starts == cluster.size:
            self.queue[source] = self._submit(now)
        if self.chance.random() < cluster.failure_rate or host == self.broken:
            start.ends = now + 1 + int(LONGEST_FAILURE * self.chance.random())
            self.failing[start.ends].append(start)
        else:
            start.ends = now + 1 + int(self.chance.expovariate(1 / MEAN_RUN))
            self.freed[start.ends].append(host)
            self.young.append(start)

    def _judge(self, now):
        starts, self.young = self.young, []
        for start in starts:
            if start.ends <= now or now - start.time > AT_ONCE:
                self.good_runs += 1
                self.good_start[start.host] = max(self.good_start[start.host], start.time)
            else:
                self.young.append(start)
        self.good_runs *= 1 - PERIOD / (7 * 86400)
        self.hosts, self.clusters = {}, {}
        for host, failed in enumerate(self.failed_on):
            failed[:] = [start for start in failed if start.time > self.good_start[host]]
            if len(failed) >= bad_host.FEWEST_JOBS:
                self.hosts[host] = HostRecord([self._attempt(start) for start in failed])
        self.accused.update((one.host, one.failed[0].time) for one in suspects(self) if one.standing is Standing.BAD)

    def _attempt(self, start):
        self.clusters[start.cluster.name] = start.cluster.totals
        job = f"{start.cluster.name}.{start.starts_before}"
        return FailedAttempt(job, start.time, start.ends, Failure.EXIT, start.starts_before, start.failures_before)


if __name__ == "__main__":
    hours, seed = map(int, (*sys.argv[1:], *("168", "1")[len(sys.argv) - 1 :]))
    pool = SimulatedPool(3000, seed)
    for hour in range(hours):
        pool.run(3600 * hour, 3600 * (hour + 1))
        print(f"{hour + 1} h: {len(pool.accused)} false findings", file=sys.stderr)
    print(f"{pool.starts:,} starts, of which {pool.failures:,} failed at once. False findings: {len(pool.accused)}.")
    sys.exit(bool(pool.accused))
