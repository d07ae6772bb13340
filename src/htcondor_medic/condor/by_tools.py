"""The client that uses the host's own command-line tools."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Sequence
from typing import Any

from htcondor_medic.condor.client import Client, Kind, failure
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.errors import MedicError, describe
from htcondor_medic.files import nameless_file

_OPTIONS = {
    "Startd": [],
    "StartDaemon": ["-startd"],
    "Submitter": ["-submitters"],
    "Accounting": ["-subsystem", "accounting"],
}


class ByTools(Client):
    def __init__(self, config: Config) -> None:
        self._config = config

    def classads(
        self,
        kind: Kind,
        attributes: Sequence[str],
        constraint: str = "true",
        at: str | None = None,
        *,
        limit: int = -1,
        statistics: str = "",
    ) -> list[Any]:
        if "MedicStatus" in attributes:  # the tool does not print what an attribute refers to
            attributes = [*attributes, "MedicCheckedAt", "MedicStaleAfter"]
        command = ["condor_status", *_OPTIONS.get(kind, [f"-{kind.lower()}"])]
        command += ["-pool", at] if at else []
        command += ["-statistics", statistics] if statistics else []
        return self._query(command, attributes, constraint, limit)

    def job_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Any]:
        return self._query(["condor_q", "-allusers"], attributes, constraint, limit, schedd)

    def group_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str) -> list[Any]:
        return self._query(["condor_q", "-allusers", "-group-by"], attributes, constraint, -1, schedd)

    def factory_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str) -> list[Any]:
        return self._query(["condor_q", "-allusers", "-factory"], attributes, constraint, -1, schedd)

    def json_ads(
        self, kind: Kind, attributes: Sequence[str], constraint: str, at: str | None, limit: int
    ) -> list[dict[str, Any]]:
        """As `classads`, in the form that JSON gives. For thousands of ads this is several times quicker."""
        options = [*_OPTIONS.get(kind, [f"-{kind.lower()}"]), *(["-pool", at] if at else [])]
        options += ["-attributes", ",".join(attributes)] if attributes else []
        output = self.run("condor_status", *options, "-constraint", constraint, "-limit", str(limit), "-json")
        ads: list[dict[str, Any]] = json.loads(output.strip() or "[]", strict=False)
        return ads

    def history(self, attributes: Sequence[str], constraint: str, limit: int, *options: str) -> list[dict[str, Any]]:
        """Jobs that have left the queue, newest first, as JSON gives them. The options are condor_history's."""
        shape = ("-limit", str(limit), "-json", "-attributes", ",".join(attributes))
        output = self.run("condor_history", *options, "-constraint", constraint, *shape)
        ads: list[dict[str, Any]] = json.loads(output.strip() or "[]", strict=False)
        return ads

    def knob(self, address: str, name: str) -> str | None:
        """A knob's value in the daemon at that address. None if it is not set."""
        try:
            value = self.run("condor_config_val", "-address", address, name).strip()
        except MedicError as error:
            if "Not defined" not in str(error):
                raise
            return None
        return None if value.startswith("Not defined") else value

    def _query(
        self, command: list[str], attributes: Sequence[str], constraint: str, limit: int, schedd: Daemon | None = None
    ) -> list[Any]:
        import classad2

        options = ["-long:new", "-constraint", constraint]
        options += ["-attributes", ",".join(attributes)] if attributes else []
        options += ["-limit", str(limit)] if limit >= 0 else []
        lines = self.run(*command, *options, schedd=schedd).split("\n")  # one ad to a line, whatever its strings hold
        return [classad2.ClassAd(line) for line in lines if line.startswith("[")]

    def run(self, tool: str, *arguments: str, schedd: Daemon | None = None, stdin: str = "") -> str:
        """Runs one of HTCondor's tools, aimed at `schedd` if that is given. Gives its output."""
        import subprocess

        left = signal.getitimer(signal.ITIMER_REAL)[0]
        # condor_q and condor_qedit take no address, and a name needs a collector. So they get an address file.
        with nameless_file() as address:
            address.write(f"{schedd.address}\n{schedd.version}\n".encode() if schedd else b"")
            address.flush()
            path = f"/proc/self/fd/{address.fileno()}"
            aim = {"ADDRESS_FILE": path, "SUPER_ADDRESS_FILE": path, "DAEMON_AD_FILE": "", "HOST": ""} if schedd else {}
            try:
                done = subprocess.run(
                    [self._config.tool(tool), *arguments],
                    env={**os.environ, **{f"_CONDOR_SCHEDD_{knob}": value for knob, value in aim.items()}},
                    pass_fds=[address.fileno()],
                    input=stdin.encode(errors="replace"),
                    capture_output=True,
                    preexec_fn=lambda: signal.setitimer(signal.ITIMER_REAL, left),  # the tool shares our deadline
                )
            except OSError as error:
                raise MedicError(f"cannot run {describe(error)}") from None
        if done.returncode:
            said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace")
            raise failure(f"{tool}: {said or f'exit status {done.returncode}'}")
        return done.stdout.decode(errors="replace")
