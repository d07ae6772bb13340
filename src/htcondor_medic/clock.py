"""The time by the clock and by the kernel. Spans are measured by uptime, so that a clock that jumps changes none."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

JUMP = 5
"""The clock has jumped if it has moved this many seconds more or less than the uptime."""


class ClockReading(NamedTuple):
    wall: float
    uptime: float
    boot: str
    steady_for: float = float(2**31)
    """Seconds since the clock last jumped."""

    def elapsed(self, earlier: ClockReading | None) -> float | None:
        """The seconds since an earlier reading. None if that is not known, as after a reboot."""
        return max(0.0, self.uptime - earlier.uptime) if earlier and earlier.boot == self.boot else None

    def after(self, earlier: ClockReading | None) -> ClockReading:
        """This reading, with `steady_for` continued from the earlier one."""
        elapsed = self.elapsed(earlier)
        if earlier is None or elapsed is None:
            return self
        jumped = abs(self.wall - earlier.wall - elapsed) > JUMP
        return self._replace(steady_for=0 if jumped else earlier.steady_for + elapsed)

    def to_json(self) -> dict[str, object]:
        return {"wall": self.wall, "uptime": self.uptime, "boot": self.boot, "steady": self.steady_for}

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> ClockReading:
        return ClockReading(data["wall"], data["uptime"], data["boot"], data["steady"])


def read_clock() -> ClockReading:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ClockReading(time.time(), float(Path("/proc/uptime").read_text().split()[0]), boot)
