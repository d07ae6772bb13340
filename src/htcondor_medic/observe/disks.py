"""The room that is left for SPOOL, EXECUTE and LOG."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.condor.config import Config
from htcondor_medic.model import Role
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe


class Disk(NamedTuple):
    """One file system. What is free is what an account other than root may use."""

    knobs: tuple[str, ...]
    """Those of SPOOL, EXECUTE and LOG that are on it, in that order."""
    path: str
    """The first one's."""
    size: int
    free: int
    inodes: int
    free_inodes: int
    job_queue: int = 0
    """The size of job_queue.log, which the schedd writes again from time to time."""


def _observe(context: PassContext, _: Observations) -> list[Disk]:
    """Reads the room on each file system.

    Every daemon of a host calls a file system by the same name, so that they report one finding.
    """
    config, listed = context.config, {name.upper() for name in context.config.of("master").words("DAEMON_LIST")}
    listed.add(config.subsystem)
    by_device: dict[int, list[tuple[str, Path]]] = {}
    for knob, path in _directories(config, listed):
        with context.checking(f"the room left for {knob}"):
            by_device.setdefault(path.stat().st_dev, []).append((knob, path))
    other = {Role.STARTD: "SPOOL", Role.SCHEDD: "EXECUTE", Role.WATCHER: "EXECUTE"}.get(context.role)
    disks = []
    for on_it in by_device.values():
        knobs, path = tuple(dict.fromkeys(knob for knob, _ in on_it)), on_it[0][1]
        if knobs != (other,):
            room, queue = os.statvfs(path), config.path("JOB_QUEUE_LOG") or path / "job_queue.log"
            queue_size = queue.stat().st_size if "SPOOL" in knobs and os.path.exists(queue) else 0
            space = room.f_blocks * room.f_frsize, room.f_bavail * room.f_frsize
            disks.append(Disk(knobs, str(path), *space, room.f_files, room.f_favail, queue_size))
    return disks


def _directories(config: Config, daemons: set[str]) -> Iterator[tuple[str, Path]]:
    knobs = [("SPOOL", "SPOOL")] if daemons & {"SCHEDD", "NEGOTIATOR"} else []
    if "STARTD" in daemons:
        knobs += [("EXECUTE", name) for name in ("EXECUTE", *(f"SLOT{slot}_EXECUTE" for slot in range(1, 17)))]
    for knob, name in (*knobs, ("LOG", "LOG")):
        if path := config.path(name):
            yield knob, path


DISKS = Probe("the disks", _observe)
