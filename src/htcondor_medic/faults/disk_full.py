"""DiskFull. A schedd aborts on the first write that fails, so the finding must come before the disk is full."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.detect.fault import Cause, Explains, Fault
from htcondor_medic.model import HOST_ROLES, Finding, Reach, Role, Status, Symptom
from htcondor_medic.observe.disks import DISKS, Disk
from htcondor_medic.observe.probe import Observations
from htcondor_medic.text import file_size

_GIB = 1 << 30


def _explains(full: Finding, other: Finding) -> bool:
    aborted = other.fault == "DaemonCrash" and other.cause in ("Aborted", "Exited")
    return aborted and other.host == full.host and full.severity is Status.CRITICAL


FAULT = Fault(
    name="DiskFull",
    means="`SPOOL`, `LOG` or `EXECUTE` is out of space or inodes, or about to be.",
    quiet_for="a large disk that is mostly used and has ample room",
    details="It is a Warning when less than 5% and less than 1 GB is free, or less than 5% and fewer than 10,000"
    " inodes. For `SPOOL` it is 10%, and 2 GB or the size of `job_queue.log`, whichever is more. It is Critical at a"
    " twentieth of that, and then has no grace unless the disk holds `EXECUTE` alone. A file system that holds several"
    " of the directories is one finding, under the first of the causes below.",
    explains=Explains(_explains),
    reaches=Reach.FULL_DISK,
    causes={
        "Spool": Cause(
            "SPOOL ({path}) on {host} is {state}: {room}.",
            "Free space there now, since the schedd and the negotiator abort when a write fails. Old history files and"
            " finished jobs' sandboxes may go. Never delete job_queue.log.",
        ),
        "Execute": Cause(
            "EXECUTE ({path}) on {host} is {state}: {room}.",
            "Find what uses it with du. Jobs that start there fail or are held until there is room.",
        ),
        "Log": Cause(
            "LOG ({path}) on {host} is {state}: {room}.",
            "Free space there now, since a daemon exits when it cannot write its log. Old logs and core files may go.",
        ),
    },
)


@FAULT.rule(*HOST_ROLES, Role.WATCHER, needs=[DISKS])
def _little_room(seen: Observations) -> Iterator[Symptom]:
    return (symptom for disk in seen[DISKS] if (symptom := _judge(disk, seen.host)) and not _is_urgent(disk, symptom))


@FAULT.rule(*HOST_ROLES, Role.WATCHER, needs=[DISKS], tracked=False)
def _no_room(seen: Observations) -> Iterator[Symptom]:
    """Finds the full disks, with no grace. A hook that cannot write its state could not count a grace."""
    return (symptom for disk in seen[DISKS] if (symptom := _judge(disk, seen.host)) and _is_urgent(disk, symptom))


def _is_urgent(disk: Disk, symptom: Symptom) -> bool:
    return symptom.finding.severity is Status.CRITICAL and disk.knobs != ("EXECUTE",)


def _judge(disk: Disk, host: str | None) -> Symptom | None:
    is_spool = "SPOOL" in disk.knobs
    least = min(disk.size / 10, max(2 * _GIB, disk.job_queue)) if is_spool else min(disk.size / 20, _GIB)
    least_inodes = min(disk.inodes / 20, 10_000)
    space = disk.free / least if least else 1, f"{file_size(disk.free)} of {file_size(disk.size)} free"
    inodes = (
        disk.free_inodes / least_inodes if least_inodes else 1,
        f"{disk.free_inodes:,} of {disk.inodes:,} inodes free",
    )
    share, room = min(space, inodes)
    if share >= 1:
        return None
    is_full = share <= 1 / 20
    finding = FAULT.finding(
        disk.knobs[0].title(),
        host,
        {"path": disk.path, "state": "full" if is_full else "nearly full", "room": room},
        also=[f"{knob} is on the same disk." for knob in disk.knobs[1:]],
        severity=Status.CRITICAL if is_full else Status.WARNING,
    )
    return Symptom(finding, disk.path, certain=True)
