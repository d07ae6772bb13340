"""Why this host's starters have aborted. The StartLog has only their exit status."""

from __future__ import annotations

import contextlib
import os
import re

from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import STARTD_LOG
from htcondor_medic.observe.probe import Observations, Probe

_MAX_LOGS, _TAIL = 50, 1 << 16


def _read(context: PassContext, seen: Observations) -> list[str]:
    """The last error in each StarterLog that has been written since the first abort."""
    series = seen[STARTD_LOG].failures.series.values()
    aborts = [one.first or 0 for one in series if one.cause == "Aborted" and one.writer == "startd" and not one.daemon]
    if not aborts or not (base := context.config.of("starter").path("STARTER_LOG")):
        return []
    errors: list[bytes] = []
    with contextlib.suppress(OSError):  # the aborts are then reported as they are
        logs = sorted(
            ((path.stat(), path) for path in base.parent.glob(f"{base.name}*")), key=lambda one: one[0].st_mtime
        )
        for status, path in logs[-_MAX_LOGS:]:
            if status.st_mtime >= min(aborts) - 1:
                with open(path, "rb") as file:
                    tail = os.pread(file.fileno(), _TAIL, max(0, status.st_size - _TAIL))
                errors += re.findall(rb'ERROR "(.*)" at line \d+ in file', tail)[-1:]
    return [error.decode(errors="replace") for error in errors]


STARTER_ERRORS = Probe("the starters' logs", _read, needs=[STARTD_LOG])
