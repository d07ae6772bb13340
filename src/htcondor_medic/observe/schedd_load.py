"""What a schedd uses: its time, its file descriptors and its job_queue.log."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.attributes import integer, number, text_in
from htcondor_medic.condor.classads import has_any
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD, SCHEDD_STATUS

BUSY = 0.9
LEAST_GROWTH = 256 << 20
_FOR_A_JOB, _FOR_A_NEW_JOB = 10 << 10, 100 << 10
"""The bytes that a job may add to the log in one span."""
_TAIL = 1 << 20
_MAX_CLUSTERS = 200


class Descriptors(NamedTuple):
    used: int
    allowed: int


class Sample(NamedTuple):
    """The counts are since the schedd's start."""

    lifetime: int
    busy_seconds: float
    submitted: int
    log_inode: int
    log_size: int


class Load(NamedTuple):
    span: float
    """The seconds over which it is measured."""
    duty_cycle: float = 0
    """0 until the schedd has been watched for a whole span."""
    excess_growth: int = 0
    """What job_queue.log has gained in that time, if that is far more than its jobs explain."""
    log_size: int = 0
    writer: tuple[str, str] | None = None
    """The owner of the jobs that most of the latest writes are to, and the attribute that is written most."""


def _descriptors(_: PassContext, seen: Observations) -> Descriptors | None:
    """Only root may list a daemon's descriptors. Linux 6.2 gives anyone their number, and the ad has the sockets'."""
    schedd = seen[SCHEDD_STATUS]
    with contextlib.suppress(OSError):  # it has just ended, or /proc hides it
        if process := schedd.processes.schedd:
            limit = re.search(r"Max open files +(\d+)", Path(f"/proc/{process.pid}/limits").read_text())
            used = os.stat(f"/proc/{process.pid}/fd").st_size or integer(schedd.ad, "MonitorSelfRegisteredSocketCount")
            return Descriptors(used, int(limit[1])) if limit else None
    return None


def _load(context: PassContext, seen: Observations) -> Load:
    config, ad = context.config, seen[SCHEDD].ad
    span = config.number("STATISTICS_WINDOW_SECONDS", 1200) / 4
    log = config.path("JOB_QUEUE_LOG") or Path(config.get("SPOOL"), "job_queue.log")
    status, lifetime = os.stat(log), integer(ad, "StatsLifetime")
    busy_seconds = number(ad, "DaemonCoreDutyCycle") * lifetime
    now = Sample(lifetime, busy_seconds, integer(ad, "JobsSubmitted"), status.st_ino, status.st_size)

    memory = context.memory.of("schedd load")
    stored = memory.get("samples", ()) if memory.get("started") == ad.get("DaemonStartTime") else ()
    samples = [one for one in (Sample(*values) for values in stored) if one.lifetime < lifetime] + [now]
    while samples[1:] and lifetime - samples[1].lifetime >= span:
        del samples[0]
    memory.update(started=ad.get("DaemonStartTime"), samples=samples)

    load, first = Load(span, log_size=now.log_size), samples[0]
    if first.lifetime >= span and lifetime - first.lifetime >= span > 0:  # the first span is the schedd's start
        load = load._replace(duty_cycle=min(1, (busy_seconds - first.busy_seconds) / (lifetime - first.lifetime)))
    first = next(one for one in samples if one.log_inode == now.log_inode)  # the schedd writes a new log now and then
    usual = _FOR_A_JOB * integer(ad, "TotalJobAds") + _FOR_A_NEW_JOB * (now.submitted - first.submitted)
    gained = now.log_size - first.log_size
    is_counted = "TotalJobAds" in ad  # not from a reconfig until the schedd's next update
    if is_counted and gained >= (LEAST_GROWTH + usual) * max(1, (lifetime - first.lifetime) / max(span, 300)):
        load = load._replace(excess_growth=gained)
    if gained and (load.excess_growth or load.duty_cycle >= BUSY):
        with contextlib.suppress(MedicError, OSError):  # it only adds to a finding
            load = load._replace(writer=_writer(context, log, min(gained, _TAIL)))
    return load


def _writer(context: PassContext, log: Path, size: int) -> tuple[str, str] | None:
    """From so many of the log's last bytes. The schedd's statistics do not say whose work it does."""
    with open(log, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - size))
        tail = file.read(size)
    clusters, attributes = Counter[int](), Counter[tuple[int, str]]()
    for write in re.finditer(rb"\n103 (\d{1,10})\.-?\d+ (\w{1,60}) .*", tail):
        clusters[int(write[1])] += len(write[0])
        attributes[int(write[1]), write[2].decode()] += len(write[0])
    wanted = has_any("ClusterId", {cluster for cluster, _ in clusters.most_common(_MAX_CLUSTERS)})
    jobs = context.daemons.jobs(("ClusterId", "Owner"), wanted, 5000) if clusters else []
    owner_of = {integer(job, "ClusterId"): text_in(job, "Owner", 60) for job in jobs}
    owners = Counter[str]()
    for cluster, owner in owner_of.items():
        owners[owner] += clusters[cluster]
    for owner, written in owners.most_common(1):
        if 2 * written > sum(clusters.values()):
            return owner, next(
                name for (cluster, name), _ in attributes.most_common() if owner_of.get(cluster) == owner
            )
    return None


DESCRIPTORS = Probe("the schedd's file descriptors", _descriptors, needs=[SCHEDD_STATUS])
SCHEDD_LOAD = Probe("the schedd's load", _load, needs=[SCHEDD])
