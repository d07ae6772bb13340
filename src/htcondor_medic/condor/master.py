"""What a master says of its daemons. Its ad lags by minutes, and does not tell a crash from condor_off."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.condor.config import Config
from htcondor_medic.errors import MedicError


class Child(NamedTuple):
    pid: int
    """0 if it is not running."""
    state: str
    """Alive, Startup, Hung, Hold, Dead, WaitForStartup, or one that starts with Shutdown."""
    address: str = ""

    @property
    def is_off(self) -> bool:
        return self.state == "Hold"

    @property
    def is_stopping(self) -> bool:
        return self.state.startswith("Shutdown")


def children(config: Config, address: str | None = None) -> dict[str, Child]:
    """By their names in DAEMON_LIST, from this host's master or the one at `address`. It blocks."""
    import tempfile

    from htcondor_medic.condor.by_tools import ByTools

    if not address:
        return parse(ByTools(config).run("condor_who", "-quick"))
    with tempfile.TemporaryDirectory() as directory:  # the tool finds a master only by its address file
        Path(directory, ".master_address").write_text(f"{address}\n")
        return parse(ByTools(config).run("condor_who", "-quick", "-logdir", directory))


def has_ever_run(config: Config) -> bool:
    """Whether a master has left a log, a lock or an address on this host. True if that cannot be seen."""
    own = config.of("master")
    paths = [own.get(knob) for knob in ("MASTER_LOG", "MASTER_INSTANCE_LOCK", "MASTER_ADDRESS_FILE")]
    for path in (*paths, f"{paths[0]}.old", f"{own.get('LOCK')}/InstanceLock"):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            with contextlib.suppress(PermissionError):
                os.lstat(path)
            return True
    return paths[0].upper() == "SYSLOG" or own.evaluate("LOG_TO_SYSLOG") is True


def parse(output: str) -> dict[str, Child]:
    values = dict(re.findall(r'(?m)^(\w+) = "?(.*?)"?$', output))
    found = {
        name.upper(): Child(int(pid), state, values.get(f"{name}_Addr", ""))
        for name, state in values.items()
        if (pid := values.get(f"{name}_PID", "")).isdecimal()
    }
    if not found:
        raise MedicError("the master did not say which daemons it runs")
    return found
