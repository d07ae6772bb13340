"""What saved logs show the faults' rules. These probes read nothing: `run.saved_logs` supplies their values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.observe.probe import Probe


class SavedDag(NamedTuple):
    job: str | None
    """None if the log does not give DAGMan's own job id."""
    succeeded: bool


SAVED_LOGS: Probe[LogHistory] = Probe("the input", lambda *_: LogHistory(live=False))
SAVED_DAGS: Probe[Mapping[str, SavedDag]] = Probe("the input", lambda *_: {})
"""By the origin of each dagman.out."""
