"""Finds the row of the batch view that each job was folded into.

condor_q folds a DAG's nodes into the outermost DAG that it lists, other jobs into a row for their owner and batch
name, and the rest by cluster. A row shows those names, perhaps cut short, and the least and greatest job id.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from htcondor_medic.attributes import integer, string

from .jobs import Job

_ROW = re.compile(
    r"(\S+) +(.*?) +\d+/\d+ +\d+:\d+(?: +[^\s.]+)*? +(\d+)\.(\d+)(?:-(\d+)| \.\.\. (\d+)\.(\d+)|[-. \d]*) *"
)
_CUT_CHARACTER = re.compile("[\udc80-\udcff]+$")
_ENDLESS = (1 << 62, 0)


class _Row:
    def __init__(self, number: int, match: re.Match[str], width: int | None) -> None:
        self.number = number
        self.owner, self.name = match[1], _CUT_CHARACTER.sub("", match[2])
        self.first = int(match[3]), int(match[4])
        self.last = int(match[6] or match[3]), int(match[7] or match[5] or match[4])
        if _may_be_cut(match[0], width):
            self.last = _ENDLESS


class Batches:
    def __init__(self, jobs: list[Job], width: int | None) -> None:
        self._width, self._dags = width, {job.id[0]: job for job in jobs if job.is_dag}
        self._by_name: dict[str, list[_Row]] = {}
        self._by_cluster: dict[int, _Row | None] = {}

    def read(self, lines: list[str], start: int) -> Iterator[tuple[int, str]]:
        """Gives the rows that plainly have one cluster, as most of a long table do. Keeps the others for `place`."""
        for number, line in enumerate(lines[start:], start):
            cluster, dot, _ = line.rpartition(" ")[2].partition(".")
            if dot and not (self._dags or "..." in line or _may_be_cut(line, self._width)):
                yield number, cluster
            elif match := _ROW.fullmatch(line):
                row = _Row(number, match, self._width)
                self._by_name.setdefault(row.name, []).append(row)
                # A cluster is never split, so a row that names it is the right one.
                self._by_cluster[row.first[0]] = self._by_cluster[row.last[0]] = row

    def place(self, jobs: Iterable[Job]) -> dict[int, list[Job]]:
        """These jobs, by line number. A job whose row is in doubt is left out: the notes still name it."""
        dags, by_name = self._dags, self._by_name
        dag_rows = _dag_rows([dag for dag in dags.values() if _root(dag, dags) is dag], by_name)

        def by_its_name(job: Job) -> _Row | None:
            root = _root(job, dags)
            row = dag_rows.get(root.id[0])
            rows = [row] if row else [r for r in _named(root, by_name) if job.is_dag or r.first <= job.id <= r.last]
            return rows[0] if len(rows) == 1 else None

        placed: dict[int, list[Job]] = {}
        for job in jobs:
            if job.id[0] not in self._by_cluster:
                self._by_cluster[job.id[0]] = by_its_name(job)
            if row := self._by_cluster[job.id[0]]:
                placed.setdefault(row.number, []).append(job)
        return placed


def _may_be_cut(line: str, width: int | None) -> bool:
    return bool(width and len(line.encode(errors="surrogateescape")) >= width - 1)


def _dag_rows(roots: list[Job], by_name: dict[str, list[_Row]]) -> dict[int, _Row]:
    """Finds each outermost DAG's row, by its cluster id. DAGs that look alike have a row each, in order of id."""
    alike: dict[tuple[_Row, ...], list[Job]] = {}
    for root in roots:
        alike.setdefault(tuple(_named(root, by_name)), []).append(root)
    return {dag.id[0]: row for rows, dags in alike.items() if len(rows) == len(dags) for dag, row in zip(dags, rows)}


def _named(job: Job, by_name: dict[str, list[_Row]]) -> list[_Row]:
    """The rows that show the job's owner and batch name, or as much of that name as any row does."""
    name = string(job.ad, "JobBatchName").strip() or f"{'DAG' if job.is_dag else 'ID'}: {job.id[0]}"
    for length in range(min(len(name), 500), 0, -1):
        if rows := [row for row in by_name.get(name[:length], ()) if string(job.ad, "Owner").startswith(row.owner)]:
            return rows
    return []


def _root(job: Job, dags: dict[int, Job]) -> Job:
    while (parent := dags.get(integer(job.ad, "DAGManJobId"))) and parent.id < job.id:
        job = parent
    return job
