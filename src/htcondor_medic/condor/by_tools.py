"""The client that uses the host's own command-line tools."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Sequence
from typing import IO, Any

from htcondor_medic.condor.client import Daemon, Kind, failure, to_plain
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import Denied, MedicError, describe
from htcondor_medic.model import Ad

_VACATE_BY_NAME = (24, 12, 19)


class ByTools:
    def __init__(self, config: Config) -> None:
        self._config = config

    def ads(self, kind: Kind, attributes: Sequence[str], constraint: str = "true", at: str | None = None) -> list[Ad]:
        which = {"Startd": [], "Submitter": ["-submitters"]}.get(kind, [f"-{kind.lower()}"])
        return self._query(["condor_status", *which, *(["-pool", at] if at else [])], attributes, constraint)

    def jobs(self, schedd: Daemon, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Ad]:
        limits = ["-limit", str(limit)] if limit >= 0 else []
        return self._query(["condor_q", "-allusers", *limits], attributes, constraint, schedd)

    def edit(self, schedd: Daemon, jobs: Sequence[str] | str, values: Sequence[tuple[str, str]]) -> None:
        which = ["-constraint", jobs] if isinstance(jobs, str) else jobs
        self._run("condor_qedit", *which, *(f"{name}={value}" for name, value in values), schedd=schedd)

    def force_remove(self, schedd: Daemon, constraint: str, reason: str) -> None:
        self._run("condor_rm", "-addr", schedd.address, "-forcex", "-reason", reason, "-constraint", constraint)

    def vacate(self, startd: Daemon, slot: str) -> None:
        if startd.release < _VACATE_BY_NAME:
            raise MedicError("this version's condor_vacate cannot name one slot")
        self._run("condor_vacate", "-name", slot)  # never with -addr, which vacates the whole host

    def whole_ads(self, *command: str, schedd: Daemon | None = None) -> list[Any]:
        """The ads that `condor_q` or `condor_status` lists, as `classad2.ClassAd`."""
        import classad2

        lines = self._run(*command, "-long:new", schedd=schedd).split("\n")  # one to a line, whatever its strings hold
        return [classad2.ClassAd(line) for line in lines if line.startswith("[")]

    def refusal(self, daemon: Daemon, level: str) -> Denied | None:
        """The daemon's refusal of this account at an access level, if it does refuse."""
        try:
            self._run("condor_ping", "-verbose", "-address", daemon.address, level)
        except MedicError as error:
            return error if isinstance(error, Denied) else None
        return None

    def _query(
        self, command: list[str], attributes: Sequence[str], constraint: str, schedd: Daemon | None = None
    ) -> list[Ad]:
        ads = self.whole_ads(*command, "-constraint", constraint, "-attributes", ",".join(attributes), schedd=schedd)
        return [to_plain(ad, attributes) for ad in ads]

    def _run(self, tool: str, *arguments: str, schedd: Daemon | None = None) -> str:
        left = signal.getitimer(signal.ITIMER_REAL)[0]
        # condor_q and condor_qedit take no address, and a name needs a collector. So they get an address file.
        with _nameless_file() as address:
            address.write(f"{schedd.address}\n{schedd.version}\n" if schedd else "")
            address.flush()
            path = f"/proc/self/fd/{address.fileno()}"
            aim = {"ADDRESS_FILE": path, "SUPER_ADDRESS_FILE": path, "DAEMON_AD_FILE": "", "HOST": ""} if schedd else {}
            try:
                done = subprocess.run(
                    [self._config.tool(tool), *arguments],
                    env={**os.environ, **{f"_CONDOR_SCHEDD_{knob}": value for knob, value in aim.items()}},
                    pass_fds=[address.fileno()],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    preexec_fn=lambda: signal.setitimer(signal.ITIMER_REAL, left),  # the tool shares our deadline
                )
            except OSError as error:
                raise MedicError(f"cannot run {describe(error)}") from None
        if done.returncode:
            raise failure(f"{tool}: {done.stderr.strip() or done.stdout.strip() or f'exit status {done.returncode}'}")
        return done.stdout


def _nameless_file() -> IO[str]:
    """In memory, so that a full disk is no obstacle, unless this Python was built without that, as conda's is."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("address"), "w")
    import tempfile

    return tempfile.TemporaryFile("w")
