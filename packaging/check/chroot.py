"""A Debian system with the suite's own HTCondor, in a chroot that has only loopback and its own processes.

It has a shell as its first process, or boots with systemd as a container does.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from htcondor_medic.lab import release
from htcondor_medic.lab.pool import wait_for

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8", "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"}
APT_INSTALL = "apt-get -qq update && apt-get -qq install -y --no-install-recommends"
_UNSHARE = ("unshare", "--net", "--mount", "--uts", "--pid", "--kill-child")
_WITH_PROC = 'mount -t proc proc "$0/proc" && exec chroot "$0" "$@"'
_INIT = """
    mount -t proc proc "$0/proc" && mount -t tmpfs tmpfs "$0/dev/shm" && ip link set lo up && hostname localhost || exit
    echo ready && read
"""

_IN_A_NEW_GROUP = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
_BOOT = """
    mount --bind "$0" "$0" && cd "$0" && ip link set lo up && hostname localhost
    mount -t proc proc proc && mount --bind -o ro proc/sys proc/sys
    mount -t sysfs -o ro sysfs sys && mount -t cgroup2 cgroup2 sys/fs/cgroup
    mount -t tmpfs -o mode=755 tmpfs run && mount -t tmpfs -o mode=755 tmpfs dev
    cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom dev
    pivot_root . mnt && umount --lazy /mnt
    echo ready && exec env container=other /usr/lib/systemd/systemd >/dev/null
"""
"""The kernel's settings are read-only and there are no real devices, so that systemd can change nothing of the host."""


class Chroot:
    def __init__(self, root, init=None, root_inside=None):
        self.root, self._init, self._inside = root, init, root_inside or root

    def run(self, script, *, online=False, check=True):
        """A shell script's output. Only apt has a reason to be `online`, on the host's network."""
        if online:
            enter = ["unshare", "--pid", "--fork", "--mount", "sh", "-c", _WITH_PROC, self.root]
        else:
            pids = f"--pid=/proc/{self._init}/ns/pid_for_children"
            enter = ["nsenter", f"--target={self._init}", "--net", "--mount", "--uts", pids, "chroot", self._inside]
        with tempfile.TemporaryFile("w+") as output:  # not a pipe, which a daemon would hold open
            command = [*enter, "sh", "-ec", script]
            done = subprocess.run(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            output.seek(0)
            text = output.read()
        assert not (check and done.returncode), f"{script}\n{text}"
        assert "Traceback" not in text, text
        return text.strip()

    def path(self, name):
        return self.root / name.lstrip("/")


@contextlib.contextmanager
def debian_system(suite):
    """A throwaway copy. Its processes and mounts end with its init."""
    with _copy_of(suite) as root:
        command = [*_UNSHARE, "bash", "-c", _INIT, root]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as init:
            assert init.stdout.readline() == "ready\n"
            yield Chroot(root, init.pid)


@contextlib.contextmanager
def booted_system(suite, prepare):
    """A throwaway copy under systemd, in a control group of its own. `prepare` gets it before it boots."""
    with _copy_of(suite) as root, _control_group() as group:
        prepare(Chroot(root))
        command = ["sh", "-c", _IN_A_NEW_GROUP, group, *_UNSHARE, "--ipc", "--cgroup", "bash", "-ec", _BOOT, root]
        with subprocess.Popen(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as init:
            try:
                assert init.stdout.readline() == b"ready\n"
                yield Chroot(root, init.pid, root_inside="/")
            finally:
                init.kill()


@contextlib.contextmanager
def _copy_of(suite):
    with tempfile.TemporaryDirectory(prefix="medic-chroot-", dir="/var/tmp") as folder:
        subprocess.run(["cp", "-a", bootstrapped(suite), root := Path(folder) / suite], check=True)
        yield root


@contextlib.contextmanager
def _control_group():
    top = subprocess.check_output(["findmnt", "--first-only", "-nt", "cgroup2", "-o", "TARGET"], text=True).strip()
    group = Path(tempfile.mkdtemp(prefix="medic-release-", dir=top))
    group.chmod(0o755)
    try:
        yield group
    finally:
        wait_for(lambda: "populated 0" in (group / "cgroup.events").read_text(), "the system's processes to end")
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)


def bootstrapped(suite):
    """Made once, and kept in the cache folder."""
    root = release.cache_folder() / f"chroot-{suite}"
    if not (root / ".ready").exists():
        shutil.rmtree(root, ignore_errors=True)
        mirror = release.mirror() if release.mirror().startswith("http") else ""
        # An older debootstrap has no script under a newer suite's name, and they are all sid's anyway.
        subprocess.run(
            ["unshare", "--mount", "debootstrap", "--variant=minbase", suite, root, mirror, "sid"], check=True
        )
        system = Chroot(root)
        shutil.copy("/etc/hosts", system.path("/etc/hosts"))
        system.path("/etc/apt/apt.conf.d/host").write_bytes(subprocess.check_output(["apt-config", "dump", "Acquire"]))
        system.path("/usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")  # start no service
        system.path("/usr/sbin/policy-rc.d").chmod(0o755)
        system.run(f"{APT_INSTALL} condor procps && apt-get clean", online=True)
        (root / ".ready").touch()
    return root
