"""A private pool of real daemons in a temporary directory, on loopback, with stock security and short timers."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from htcondor_medic.errors import MedicError, TimedOut
from htcondor_medic.lab.interrupts import ENDINGS

T = TypeVar("T")
P = TypeVar("P", bound="Pool")


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """The first true result of `condition`. Raises if there is none in time."""
    end = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        if time.monotonic() > end:
            raise TimedOut(f"waited {seconds:.0f} s in vain for {what}")
        time.sleep(min(0.5 + 3 * (time.monotonic() - asked), 2.5))  # on a busy machine, asking slows the daemons


class Pool:
    """As root, the daemons run as in production, dropping to `daemon_account`, and `user` submits the jobs.

    As anyone else, that account does everything.
    """

    def __init__(self, release: Path, config: str = "", *, user: str = "nobody") -> None:
        self.release = release
        self.folder = Path(tempfile.mkdtemp(prefix="medic-", dir="/tmp"))  # short: it holds Unix sockets
        self.work = self.folder / "work"
        self.user = user if os.geteuid() == 0 else None
        self.daemon_account = _daemon_account()
        self.folder.chmod(0o755)
        for name in ("config.d", "passwords.d", "tokens.d", "log", "spool", "execute", "lock", "run", "work"):
            (self.folder / name).mkdir()
            (self.folder / name).chmod(0o1777 if name == "work" else 0o755)
            if self.user and not name.endswith(".d"):
                os.chown(self.folder / name, self.daemon_account.pw_uid, self.daemon_account.pw_gid)
        shared = Path(__file__).with_name("pool.conf").read_text()
        paths = f"RELEASE_DIR = {release}\nLOCAL_DIR = {self.folder}\n"
        self.write("condor_config", paths + shared + self._network() + self._accounts())
        self.configure("10-pool", config)
        self.environment = {
            "CONDOR_CONFIG": str(self.folder / "condor_config"),
            "PATH": f"{release}/bin:{release}/sbin:{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.work),
            "LANG": "C.UTF-8",
        }

    def __enter__(self: P) -> P:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends every process of this pool and removes its directory. A second Ctrl-C waits until that is done."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
        try:
            self.kill()
            shutil.rmtree(self.folder, ignore_errors=True)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def start(self: P) -> P:
        """Starts the master, and waits until the collector has the ads of the daemons that it should run."""
        self.run("condor_master")
        daemons = self.run("condor_config_val", "DAEMON_LIST").stdout
        for daemon, kind in (("SCHEDD", ["-schedd"]), ("STARTD", []), ("NEGOTIATOR", ["-negotiator"])):
            if daemon in daemons:
                self._await(daemon, kind)
        return self

    def kill(self) -> None:
        def none_left() -> bool:
            left = self.processes()
            for pid in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not left

        wait_for(none_left, "the pool's processes to end")

    def write(self, name: str, text: str, mode: int = 0o644) -> Path:
        """Writes a file in the pool's directory."""
        path = self.folder / name
        path.write_text(text)
        path.chmod(mode)
        return path

    def configure(self, name: str, text: str) -> None:
        """Writes a file in config.d. Running daemons need `reconfig` after it."""
        self.write(f"config.d/{name}.conf", text + "\n")

    def add_schedd(self, name: str) -> None:
        """Configures a further schedd, called NAME@pool, before the pool is started."""
        spool, knob = self.folder / "spool" / name, name.upper()
        spool.mkdir()
        spool.chmod(0o755)
        os.chown(spool, self.daemon_account.pw_uid, self.daemon_account.pw_gid)
        self.configure(
            f"20-{name}",
            f"DAEMON_LIST = $(DAEMON_LIST) {knob}\nDC_DAEMON_LIST = + {knob}\n"
            f"{knob} = $(SCHEDD)\n{knob}_ARGS = -local-name {name}\n{knob}.SCHEDD_NAME = {name}@pool\n"
            f"{knob}.SPOOL = {spool}\n{knob}.SCHEDD_LOG = $(LOG)/{name}Log\n{knob}.SHADOW_LOG = $(LOG)/{name}ShadowLog",
        )

    def reconfig(self) -> None:
        self.run("condor_reconfig")

    def command(self, *command: str | Path, user: str | None = None) -> list[str]:
        """The command line that runs `command` on the pool's host, given `environment`."""
        drop = []
        if user and os.geteuid() == 0:
            account = pwd.getpwnam(user)
            drop = ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
        return [*drop, *map(str, command)]

    def run(
        self, *command: str | Path, user: str | None = None, check: bool = True, stdin: str = "", **variables: str
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            self.command(*command, user=user),
            env={**self.environment, **variables},
            cwd=self.work,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
            start_new_session=True,  # Linux shares the CPU by session, and each daemon has its own
        )
        if check and done.returncode:
            raise MedicError(f"{command[0]} exited {done.returncode}: {done.stderr.strip() or done.stdout.strip()}")
        return done

    def submit(self, description: str = "", *, count: int = 1, user: str | None = None) -> list[str]:
        """Submits jobs, which sleep for an hour unless the description says otherwise. Gives their ids."""
        text = f"executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\n{description}\nqueue {count}\n"
        cluster = self.run("condor_submit", "-terse", "-", user=user or self.user, stdin=text).stdout.split(".")[0]
        return [f"{cluster}.{proc}" for proc in range(count)]

    def slots(self, constraint: str = "true") -> list[dict[str, Any]]:
        """Slot ads, as `condor_status` shows them."""
        return self._ads("condor_status", "-constraint", constraint)

    def jobs(self, constraint: str = "true") -> list[dict[str, Any]]:
        return self._ads("condor_q", "-allusers", "-constraint", constraint)

    def job(self, job: str) -> dict[str, Any]:
        """A job's ad; empty if it is not in the queue."""
        return next(iter(self._ads("condor_q", "-allusers", job)), {})

    def schedd(self, constraint: str = "true") -> dict[str, Any]:
        """The schedd's ad in the collector; empty if it does not match."""
        return next(iter(self._ads("condor_status", "-schedd", "-constraint", constraint)), {})

    def log(self, name: str) -> str:
        path = self.folder / "log" / name
        return path.read_text(errors="replace") if path.exists() else ""

    def processes(self) -> dict[int, list[str]]:
        """This pool's processes and their command lines. They are known by its directory in their environment."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"={self.folder}/".encode() in (entry / "environ").read_bytes() and int(entry.name) != os.getpid():
                    found[int(entry.name)] = (entry / "cmdline").read_text(errors="replace").split("\0")
        return found

    def pid(self, daemon: str) -> int:
        """The pid of "master", "schedd" and so on. Of several, the oldest: the others are its forked workers."""

        def oldest() -> int | None:
            pids = [pid for pid, line in self.processes().items() if line[0].endswith(f"condor_{daemon}")]
            with contextlib.suppress(OSError):  # one has just ended, so look again
                return min(pids, key=lambda pid: int(_stat(pid)[19]), default=None)
            return None

        return wait_for(oldest, f"the {daemon}")

    def shadow(self, job: str) -> int:
        """The pid of a job's shadow, once the job runs."""
        pattern = re.compile(rf"\({re.escape(job)}\) \((\d+)\): Request to run on .* was ACCEPTED")
        pid = int(wait_for(lambda: pattern.findall(self.log("ShadowLog")), f"job {job} to start")[-1])
        if pid not in self.processes():
            raise MedicError(f"the shadow of job {job} has gone")
        return pid

    def starter(self, job: str) -> int:
        """The pid of a job's starter, once the job's own process runs.

        Where several schedds may have a job of that id, give it as "SCHEDD#ID".
        """
        marker = f"{job}#" if "#" in job else f"#{job}#"

        def parent() -> int | None:
            processes = self.processes()
            for pid in processes:
                with contextlib.suppress(OSError):
                    ad = re.search(rb"_CONDOR_JOB_AD=([^\0]+)", Path(f"/proc/{pid}/environ").read_bytes())
                    starter = int(_stat(pid)[1])
                    under_starter = processes.get(starter, [""])[0].endswith("condor_starter")
                    if ad and under_starter and marker.encode() in Path(ad[1].decode()).read_bytes():
                        return starter
            return None

        return wait_for(parent, f"job {job} to run")

    def _ads(self, *command: str) -> list[dict[str, Any]]:
        ads = json.loads(self.run(*command, "-json").stdout or "[]", strict=False)
        return [{name: value for name, value in ad.items() if value is not None} for ad in ads]

    def _await(self, daemon: str, kind: Sequence[str]) -> None:
        here = self.run("condor_config_val", "FULL_HOSTNAME").stdout.strip()
        query = ("condor_status", *kind, "-af", "Machine")
        wait_for(lambda: here in self.run(*query, check=False).stdout.split(), f"the {daemon.lower()} to come up")

    def _network(self) -> str:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        return (
            f"CONDOR_HOST = 127.0.0.1\nCOLLECTOR_HOST = 127.0.0.1:{port}\nSHARED_PORT_PORT = {port}\n"
            "NETWORK_INTERFACE = 127.0.0.1\nBIND_ALL_INTERFACES = false\n"
        )

    def _accounts(self) -> str:
        """Where the daemons' account is not called "condor", it gets the rights that "condor" has."""
        name, uid, gid = self.daemon_account.pw_name, self.daemon_account.pw_uid, self.daemon_account.pw_gid
        if name == "condor":
            return ""
        rights = [f"ALLOW_{level} = $(ALLOW_{level}) {name}@*\n" for level in ("DAEMON", "NEGOTIATOR", "ADMINISTRATOR")]
        return f"CONDOR_IDS = {uid}.{gid}\nQUEUE_SUPER_USERS = root {name}\n" + "".join(rights)


def _daemon_account() -> pwd.struct_passwd:
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid())
    try:
        return pwd.getpwnam("condor")
    except KeyError:
        return pwd.getpwnam("daemon")


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
