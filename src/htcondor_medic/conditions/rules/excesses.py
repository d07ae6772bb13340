"""Jobs that were stopped for using more memory, disk or time than they may."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from htcondor_medic.attributes import Ad, number
from htcondor_medic.conditions.usage import last_request, memory_used
from htcondor_medic.conditions.words import amount

READS = ("DiskUsage",)

_ROOM_TO_GROW = 1.25


class Excess(NamedTuple):
    resource: str
    asked: float
    used: float
    """0 where a figure is not known."""
    is_of_request: bool = False
    """HTCondor's own limit stopped it, which is the request."""

    @property
    def sentence(self) -> str:
        asked, used = amount(self.resource, self.asked), amount(self.resource, self.used, named=False)
        if not self.asked:
            return f"It used more {self.resource.lower()} than it asked for" + (f": {used}." if self.used else ".")
        if self.used > self.asked:
            return f"It asked for {asked} and used {used}."
        return f"It asked for {asked} and tried to use more" + (
            f"; the last measured use was {used}." if self.used else "."
        )

    @property
    def enough(self) -> int:
        """A request to try next: a power of two, or a whole number of GB above 4 GB. 0 if nothing is known."""
        needed = self.used * _ROOM_TO_GROW if self.used > self.asked * 1.1 else 2 * self.asked
        gigabyte = 1024 if self.resource == "Memory" else 1024**2
        if needed < 1:
            return 0
        return (
            int(2 ** math.ceil(math.log2(needed))) if needed < 4 * gigabyte else math.ceil(needed / gigabyte) * gigabyte
        )


def memory(job: Ad, message: str) -> Excess:
    """The memory that the job asked for and used.

    The starter's message has the figures at the moment of the kill. The ad's can be minutes older.
    """
    limit = re.search(r"memory limit of (\d{1,12})", message)
    measured = re.search(r"(?:measured|[Pp]eak) usage: (\d{1,12})", message)
    asked = float(limit[1]) if limit else last_request(job, "Memory")
    return Excess("Memory", asked, max(memory_used(job), float(measured[1]) if measured else 0))


def disk(job: Ad) -> Excess:
    return Excess("Disk", last_request(job, "Disk"), number(job, "DiskUsage"))


def excess_in(job: Ad, message: str, subcode: int = 0) -> Excess | None:
    """The resource that a message from the starter or from a policy is about, if the job did use too much of it."""
    for excess, its_subcode, pattern in (
        (memory(job, message), 102, "(?:memory|ResidentSet)"),
        (disk(job), 104, "disk"),
    ):
        is_certain = subcode == its_subcode or re.search(
            rf"(?i)gone over .*{pattern}|exceeded allocated {pattern}|out-of-{pattern} event", message
        )
        if is_certain or (re.search(f"(?i){pattern}", message) and excess.used > excess.asked > 0):
            return excess._replace(is_of_request=bool(is_certain))
    return None
