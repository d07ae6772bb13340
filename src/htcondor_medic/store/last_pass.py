"""`verdict.json`: a hook's last report, kept for the commands that make no pass of their own.

`cq` has a small reader of its own, so as to start quickly.
"""

from __future__ import annotations

import json
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from htcondor_medic.errors import MedicError
from htcondor_medic.files import write_atomically
from htcondor_medic.model import Report
from htcondor_medic.store import Checked
from htcondor_medic.store.report_json import from_dict, to_dict

FORMAT = 1


@dataclass(frozen=True)
class LastPass(Checked):
    report: Report
    checked_at: float
    stale_after: float
    python: str | None = field(default_factory=lambda: sys.executable)
    """The Python that made the pass. Release 0.1.0 did not say."""

    def write(self, path: Path) -> None:
        header = {"format": FORMAT, "checked_at": self.checked_at, "stale_after": self.stale_after}
        write_atomically(path, json.dumps({**header, "python": self.python, "report": to_dict(self.report)}))

    @staticmethod
    def read(path: Path) -> LastPass:
        try:
            data = json.loads(path.read_bytes())
            if data["format"] != FORMAT:
                raise MedicError(f"{path} is of a newer version")
            return LastPass(
                from_dict(data["report"]), float(data["checked_at"]), float(data["stale_after"]), data.get("python")
            )
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise MedicError(f"{path} is damaged") from None


def recent_pass(path: Path) -> LastPass | None:
    try:
        last = LastPass.read(path)
    except (OSError, MedicError):
        return None
    return last if last.is_fresh(time.time()) else None
