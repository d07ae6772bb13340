"""`conditions.json`: what the schedd's hook last learnt of its jobs' conditions, for `cq` and for its own next pass.

`cq` reads this on every run, so the module imports the rules' types only when a mark is really needed.
"""

from __future__ import annotations

import json

from htcondor_medic.errors import MedicError
from htcondor_medic.store import Checked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path
    from typing import Any

    from htcondor_medic.conditions.groups import Span
    from htcondor_medic.conditions.pilots import Offered
    from htcondor_medic.conditions.verdict import Verdict
    from htcondor_medic.model import Finding

FORMAT = 1
FILE_NAME = "conditions.json"

_OF_VERDICT = ("diagnosis", "cause", "waiting_helps", "reason", "topic")
_OF_FINDING = ("fault", "cause", "host", "daemon", "since", "reason")


class Mark:
    """A verdict that a job's ad alone does not give. It is valid while the job keeps its status and autocluster."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.data = data
        self.owner = str(data["owner"])
        self.status: int | None = data["job_status"]
        """None for the jobs that a factory has not made yet."""
        self.autocluster: int | None = data["autocluster"]
        self.ranges = [(tuple(span["first"]), tuple(span["last"])) for span in data["jobs"]]

    @staticmethod
    def of(verdict: Verdict, owner: str, status: int | None, autocluster: int | None, spans: Sequence[Span]) -> Mark:
        words = {name: getattr(verdict, name) for name in _OF_VERDICT}
        jobs = [{"first": span.first, "last": span.last} for span in spans]
        about = {"owner": owner, "job_status": status, "autocluster": autocluster, "jobs": jobs}
        who, text, commands = verdict.advice
        return Mark({**about, **words, "who": who.value, "advice": text, "commands": commands})

    def has(self, job: tuple[int, int]) -> bool:
        return any(first <= job <= last for first, last in self.ranges)

    def verdict(self) -> Verdict:
        from htcondor_medic.commands import Command
        from htcondor_medic.conditions.verdict import Verdict
        from htcondor_medic.model import Advice, Who

        words, commands = {name: self.data[name] for name in _OF_VERDICT}, map(tuple, self.data["commands"])
        advice = Advice.parse(Who(self.data["who"]), self.data["advice"])
        return Verdict(advice=advice._replace(commands=tuple(map(Command, commands))), **words)


class StoredConditions(Checked):
    """Its attributes are stored under their names."""

    def __init__(self) -> None:
        self.checked_at = 0.0
        self.stale_after = 0.0
        self.counts: dict[str, int] | None = None
        """By diagnosis. None if the queue could not be read."""
        self.unchecked: list[str] = []
        """Each says what could not be checked, and why."""
        self.marks: list[Mark] = []
        self.host_findings: list[dict[str, Any]] = []
        """The findings that explain a job by the host that it runs on, or last ran on."""
        self.passes_to_skip = 0
        self.finding_ids: list[str] = []
        """The findings that were open. A change makes the next pass look again."""
        self.unconfirmed: list[str] = []
        """Kinds of job that were unexplained. Each is marked only if it is so twice in a row."""
        self.offered_by_pilots: Offered = {}
        self.target: list[str] = []
        """The schedd and the collector that commands must name, on a compute element."""

    def set_host_findings(self, findings: Sequence[Finding]) -> None:
        self.host_findings = [
            {
                **{name: getattr(one, name) for name in _OF_FINDING},
                "advice": str(one.advice),
                "command": one.advice.command,
            }
            for one in findings
        ]

    def findings(self) -> list[Finding]:
        from htcondor_medic.model import Advice, Finding, Who

        return [
            Finding(
                advice=Advice.parse(Who.ADMIN, data["advice"], data.get("command", "")),
                **{name: data[name] for name in _OF_FINDING},
            )
            for data in self.host_findings
        ]

    def write(self, path: Path) -> None:
        from htcondor_medic.files import write_atomically

        data = {"format": FORMAT, **vars(self), "marks": [mark.data for mark in self.marks]}
        write_atomically(path, json.dumps(data))

    @staticmethod
    def read(path: Path | str) -> StoredConditions:
        stored = StoredConditions()
        try:
            with open(path, "rb") as file:
                data = json.load(file)
            if data["format"] != FORMAT:
                raise MedicError(f"{path} is of a newer version")
            stored.checked_at, stored.stale_after = float(data["checked_at"]), float(data["stale_after"])
            stored.counts = None if data["counts"] is None else dict(data["counts"])
            stored.unchecked = list(map(str, data["unchecked"]))
            stored.marks = list(map(Mark, data["marks"]))
            stored.host_findings = list(map(dict, data["host_findings"]))
            stored.passes_to_skip = int(data["passes_to_skip"])
            stored.finding_ids, stored.unconfirmed = list(data["finding_ids"]), list(data["unconfirmed"])
            stored.offered_by_pilots = {
                str(int(day)): {name: float(size) for name, size in dict(sizes).items()}
                for day, sizes in dict(data.get("offered_by_pilots", {})).items()
            }
            stored.target = list(map(str, data.get("target", ())))[:2]
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise MedicError(f"{path} is damaged") from None
        return stored


def last_conditions(directory: Path) -> StoredConditions:
    """From a hook's directory. Empty if they cannot be read."""
    try:
        return StoredConditions.read(directory / FILE_NAME)
    except (OSError, MedicError):
        return StoredConditions()
