"""The master's InstanceLock. It is an fcntl lock, so /proc/locks names its holder; the file is never opened."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import time
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.condor.address import master_of
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemon_account, local_daemon
from htcondor_medic.errors import MedicError
from htcondor_medic.observe import processes
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.processes import Process

_LOCK = re.compile(r"^\d+: (?:POSIX|OFDLCK) +\w+ +\w+ +(-?\d+) ([0-9a-f]+):([0-9a-f]+):(\d+) ", re.MULTILINE)
_READ_AGAIN_AFTER = 0.5


class Lock(NamedTuple):
    path: str
    holder: Process | None = None
    unopenable: str = ""
    """Why the daemons' account cannot open the file."""
    account: str = "condor"
    displaced: Process | None = None
    """A running master whose lock is on a file that is no longer at the path."""


def _observe(context: PassContext, _: Observations) -> Lock:
    """Reads the lock, twice if a master seems displaced.

    The locks and the masters are read one after the other, so a master that starts meanwhile can seem displaced.
    """
    lock = _inspect(context.config)
    if lock.displaced:
        time.sleep(_READ_AGAIN_AFTER)
        return _inspect(context.config)
    return lock


def _inspect(config: Config) -> Lock:
    config = config.of("master")
    path = config.path("MASTER_INSTANCE_LOCK") or Path(config.get("LOCK")) / "InstanceLock"
    locks = [
        (int(pid), os.makedev(int(major, 16), int(minor, 16)), int(inode))
        for pid, major, minor, inode in _LOCK.findall(Path("/proc/locks").read_text())
    ]
    try:
        status = path.stat()
    except FileNotFoundError:
        status = None
    # Overlays and btrfs give one device to stat and another to /proc/locks, and only then is the inode alone enough.
    on_inode = [(pid, device) for pid, device, inode in locks if status and inode == status.st_ino]
    holders = [pid for pid, device in on_inode if status and (device == status.st_dev or not os.major(status.st_dev))]
    holder = processes.process(holders[0]) if holders else None
    if holders and not holder:
        raise MedicError(f"{path} is held by a process that this account cannot see")
    master = _master(config)
    displaced = master and master.pid not in holders and any(pid == master.pid for pid, _, _ in locks)
    if holder and master and master.pid == holder.pid:
        master, displaced = _earlier_master(config, holder, {pid for pid, _, _ in locks}), True
    account = daemon_account(config)
    why = _why_unopenable(path, status, account) if account else ""
    return Lock(str(path), holder, why, account.pw_name if account else "condor", master if displaced else None)


def _master(config: Config) -> Process | None:
    """The master that last got as far as starting daemons. Their sockets are named for it."""
    for role in ("master", "startd", "schedd"):
        daemon = local_daemon(config, role)
        if daemon and (pid := master_of(daemon.address)):
            found = processes.process(pid)
            return found if found and found.name == "condor_master" else None
    return next(iter(_logged_masters(config)[::-1]), None)


def _earlier_master(config: Config, holder: Process, locking: set[int]) -> Process | None:
    """Another master of this configuration that is alive and holds some lock."""
    return next((one for one in _logged_masters(config) if one.pid != holder.pid and one.pid in locking), None)


def _logged_masters(config: Config) -> list[Process]:
    """The live masters whose start the end of the MasterLog records."""
    with contextlib.suppress(OSError), open(config.get("MASTER_LOG"), "rb", opener=_without_waiting) as log:
        log.seek(max(0, os.fstat(log.fileno()).st_size - (1 << 18)))
        pids = dict.fromkeys(re.findall(rb"\*\* PID = (\d+)", log.read(1 << 18) or b""))
        return [one for pid in pids if (one := processes.process(int(pid))) and one.name == "condor_master"]
    return []


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _why_unopenable(path: Path, status: os.stat_result | None, account: pwd.struct_passwd) -> str:
    target = path if status else path.parent
    if not status and not target.is_dir():
        return ""  # the master makes the directory
    status = status or target.stat()
    in_group = status.st_gid in os.getgrouplist(account.pw_name, account.pw_gid)
    may_write = 0o200 if status.st_uid == account.pw_uid else 0o020 if in_group else 0o002
    if status.st_mode & may_write:
        return ""
    which = "it" if target == path else "its directory"
    return f"{which} belongs to uid {status.st_uid}, with mode {status.st_mode & 0o777:04o}"


INSTANCE_LOCK = Probe("the InstanceLock", _observe)
