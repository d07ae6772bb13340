"""Healthy jobs of both groups, submitted as workflow tools do: mostly one cluster for each job."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.site.policy import BIO_USER, CMS_USER, WANTS_GPU

_KINDS = {
    ("", 1): 12,
    ('+JobFlavour = "workday"', 1): 3,
    ('+Experiment = "lhc"\nrequest_memory = 1500', 1): 1,
    (WANTS_GPU, 1): 1,
    ("request_memory = 128GB", 1): 1,
    ("", 4): 1,
}
"""Submit commands and the size of the cluster, and how often each comes."""
_SUBMITTED, _STARTED, _ENDED = "000", "001", "005"
_ROUTINE = ("006", "040")
"""Updates of a job's size, and file transfers."""


@dataclass
class History:
    """What a job's event log says of it."""

    events: list = field(default_factory=list)
    hosts: set = field(default_factory=set)
    """Those on which it started."""
    has_failed: bool = False

    @property
    def has_ended_well(self):
        return self.events == [_SUBMITTED, _STARTED, _ENDED] and not self.has_failed

    @property
    def is_harmed(self):
        """Whether anything has happened to it but one start and one good end."""
        return self.has_failed or self.events != [_SUBMITTED, _STARTED, _ENDED][: len(self.events)]


class Workload:
    """Within a `with`, submits a cluster every so many seconds on average. Its jobs sleep for a time in `seconds`.

    The site needs its general, GPU and big-memory machines. With a `backlog`, each group also has so many long jobs
    that take turns on the one A100, and stay after the `with`. Default timers need that: a group whose last submitter
    ad asks for no more than the group now uses gets no match until the schedd's next update.
    """

    def __init__(self, access_point, *, every=4, seconds=(20, 50), backlog=0, seed=1):
        self._backlog = backlog
        self._ap, self._every, self._seconds, self._chance = access_point, every, seconds, random.Random(seed)
        self._stop, self._thread = threading.Event(), ThreadPoolExecutor(1)

    def __enter__(self):
        if self._backlog:
            for user in (BIO_USER, CMS_USER):
                # Last in their owner's order, since a schedd offers only the first 20 jobs of each user.
                long_job = f"{WANTS_GPU}gpus_minimum_memory = 30G\npriority = -1\nlog = workload-{user}.log"
                self._ap.submit(long_job, count=self._backlog, user=user)
            self._ap.reconfig()  # makes the schedd advertise both groups
        self._submitting = self._thread.submit(self._keep_submitting)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.shutdown()
        self._submitting.result()

    def histories(self):
        """Each job's, by its id."""
        jobs = {}
        for log in self._ap.work.glob("workload-*.log"):
            for code, cluster, proc, text in re.findall(
                r"(?ms)^(\d{3}) \((\d+)\.(\d+)\.(.*?)^\.\.\.$", log.read_text()
            ):
                job = jobs.setdefault(f"{int(cluster)}.{int(proc)}", History())
                job.events += [code] * (code not in _ROUTINE)
                job.hosts.update(re.findall(r"alias=([\w.-]+)", text) if code == _STARTED else ())
                job.has_failed |= code == _ENDED and "(return value 0)" not in text
        return jobs

    def _keep_submitting(self):
        chance = self._chance
        while not self._stop.wait(chance.uniform(0.5, 1.5) * self._every):
            ((kind, count),) = chance.choices(list(_KINDS), _KINDS.values())
            user = chance.choice((BIO_USER, CMS_USER))
            own = f"arguments = {chance.randint(*self._seconds)}\nrequest_memory = {chance.randrange(200, 500, 50)}"
            self._ap.submit(f"{own}\nlog = workload-{user}.log\n{kind}", count=count, user=user)
