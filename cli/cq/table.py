"""One schedd's part of a listing, with a mark on each row that has a diagnosis."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.text import counted

from .batches import Batches
from .jobs import Job
from .terminal import Style

_LEAST_COMMAND = 12
"""How much of the CMD column a mark must leave."""


class Table:
    """It reads the rows as they come, so that little is left to do when condor_q has printed the last."""

    def __init__(self, jobs: list[Job], style: Style, *, only_rows: bool = False, marks_rows: bool = True) -> None:
        self._style, self._only_rows = style, only_rows
        self._marked = [job for job in jobs if job.verdict]
        self._job_count = sum(job.group.span.size for job in self._marked)
        self.is_complete = False
        """Each marked job's row has come and has its mark, so the further rows are only kept."""
        self._clusters: dict[str, list[Job]] = {}
        for job in self._marked if marks_rows else ():
            self._clusters.setdefault(str(job.id[0]), []).append(job)
        self._by_proc: dict[str, dict[str, Job]] = {}
        self._batches = Batches(jobs, style.width)
        self._lines, self._labels, self._placed = [""], dict[int, str](), set[Job]()

    def add(self, text: str) -> None:
        start = len(self._lines)
        self._lines[-1:] = (self._lines[-1] + text).split("\n")
        if self._is_by_job:
            self._read_ids(start)
            if (len(self._labels), len(self._placed)) == (self._job_count, len(self._marked)):
                self._lines = self._with_marks().rsplit("\n", 1)
                self._labels, self.is_complete = {}, True
        elif self._is_by_batch:
            for number, cluster in self._batches.read(self._lines, start):
                if jobs := self._clusters.get(cluster):
                    self._mark(number, jobs)

    def finish(self) -> tuple[str, list[Job]]:
        """The text with its marks, and the marked jobs that it lists or counts."""
        if self._is_by_batch:
            for number, jobs in self._batches.place(job for job in self._marked if job not in self._placed).items():
                self._mark(number, jobs)
        has_all = not (self._is_by_job or self._only_rows)
        return self._with_marks(), [job for job in self._marked if has_all or job in self._placed or job.is_factory]

    def _with_marks(self) -> str:
        command = self._heading.find(" CMD") + 1 if self._heading.rstrip().endswith(" CMD") else None
        _add_marks(self._lines, self._labels, command, self._style)
        return "\n".join(self._lines)

    @property
    def _heading(self) -> str:
        """It follows an empty line and the title. Empty if no row is to be marked."""
        return self._lines[2] if self._clusters and len(self._lines) > 2 and not self.is_complete else ""

    @property
    def _is_by_job(self) -> bool:
        return self._heading.split()[:1] == ["ID"] and "COUNT" not in self._heading  # autoclusters have ids too

    @property
    def _is_by_batch(self) -> bool:
        return self._heading.split()[:2] == ["OWNER", "BATCH_NAME"]

    def _mark(self, number: int, jobs: Sequence[Job]) -> None:
        self._labels[number] = _label(jobs)
        self._placed.update(jobs)

    def _read_ids(self, start: int) -> None:
        """For rows that open with a job's id, or with a cluster's as under -factory."""
        for number, line in enumerate(self._lines[start:], start):
            cluster, dot, rest = line.lstrip().partition(".")
            if not dot or cluster not in self._clusters:
                continue
            if not (proc := rest.partition(" ")[0]):
                self._mark(number, self._clusters[cluster])
                continue
            if cluster not in self._by_proc:
                self._by_proc[cluster] = _by_proc(self._clusters[cluster])
            if (job := self._by_proc[cluster].get(proc)) and job.verdict:
                self._labels[number] = job.verdict.diagnosis
                self._placed.add(job)


def _by_proc(jobs: Sequence[Job]) -> dict[str, Job]:
    return {
        str(proc): job
        for job in jobs
        if job.group.span.is_whole and not job.is_factory
        for proc in range(job.id[1], job.group.span.last[1] + 1)
    }


def _label(jobs: Sequence[Job]) -> str:
    counts: dict[str, int] = {}
    for job in jobs:
        if job.verdict:
            counts[job.verdict.diagnosis] = counts.get(job.verdict.diagnosis, 0) + job.group.span.size
    return ", ".join(f"{name} ({counted(count, 'job')})" for name, count in counts.items())


def _add_marks(lines: list[str], labels: dict[int, str], command: int | None, style: Style) -> None:
    """Puts each label on its line.

    A label goes at its row's end. If it does not fit, the command makes room, or the label takes the next line.
    """
    rows = {number: lines[number].rstrip() for number in labels}
    column = min(100, max(map(len, rows.values()), default=0))
    shown = {label: style.alert(label) for label in set(labels.values())}
    for number, label in labels.items():
        row, room = rows[number], style.width - 1 - len(" <- ") - len(label) if style.width else column
        if style.width and len(row) > room:
            if command is None or room < command + _LEAST_COMMAND:
                lines[number] = f"{row}\n{' ' * min(8, max(0, room))}^ {shown[label]}"
                continue
            row = row[: room - 3] + "..."
        lines[number] = f"{row.ljust(room if room < column else column)} <- {shown[label]}"
