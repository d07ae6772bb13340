"""Adds diagnoses to condor_q's text: a mark on each row, and the notes below each schedd's table."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.commands import Target
from htcondor_medic.text import counted

from . import batches
from .arguments import Request
from .coverage import TITLE
from .jobs import Job
from .notes import notes
from .terminal import Style

_LEAST_COMMAND = 12
"""How much of the CMD column a mark must leave."""


def annotate(
    listing: str,
    jobs: list[Job],
    request: Request,
    style: Style,
    now: float,
    *,
    only_rows: bool = False,
    own_target: Sequence[str] = (),
) -> str:
    """The listing with its marks and notes.

    With `only_rows`, some of the jobs are not listed at all, so only those that are found on a row get a note.
    `own_target` is for the commands on this host's own schedd.
    """

    def notes_after(text: str, listed: Sequence[Job], schedd: str = "") -> str:
        if not listed:
            return ""
        pool = request.options.get("pool", [""])[-1]
        target = Target(schedd or listed[0].schedd, pool) if request.is_remote else Target(*own_target)
        gap = "" if text.endswith("\n\n") else "\n"
        return gap + ("cq adds:\n\n" if request.analyzes else "") + notes(listed, target, style, now)

    titles = list(TITLE.finditer(listing))
    if not titles:  # a site's own format, or an analysis of machines
        return listing + notes_after(listing, [job for job in jobs if job.verdict and not only_rows])
    hosts = [(title[2] or "").lower() for title in titles]
    parts = [listing[: titles[0].start()]]
    ends = [title.start() for title in titles[1:]] + [len(listing)]
    for at, (title, host, end) in enumerate(zip(titles, hosts, ends)):
        part = listing[title.start() : end]
        if not request.is_remote:
            own = jobs
        elif not host:
            own = [job for job in jobs if job.schedd == (title[1] or "").lower()]
        else:
            own = [job for job in jobs if len(titles) == 1 or job.schedd.rpartition("@")[2] == host]
        if host and hosts.count(host) > 1:  # under -submitter, the titles do not tell one host's schedds apart
            listed = [job for job in own if job.verdict and host not in hosts[at + 1 :]]
        else:
            part, listed = _mark_rows(part, own, style, only_rows)
        parts += [part, notes_after(part, listed, title[1] or "")]
    return "".join(parts)


def _mark_rows(part: str, jobs: list[Job], style: Style, only_rows: bool) -> tuple[str, list[Job]]:
    """One schedd's part with its marks, and the marked jobs that it lists or counts."""
    marked = [job for job in jobs if job.verdict]
    lines = part.split("\n")
    heading = lines[2] if len(lines) > 2 else ""  # after an empty line and the title
    by_job = heading.split()[:1] == ["ID"] and "COUNT" not in heading  # autoclusters have ids too
    if marked and by_job:
        labels, placed = _by_id(lines, marked)
    elif marked and heading.split()[:2] == ["OWNER", "BATCH_NAME"]:
        rows = batches.place(lines, jobs, style.width)
        labels = {number: _label(row) for number, row in rows.items()}
        placed = {job for row in rows.values() for job in row}
    else:
        labels, placed = {}, set()
    command = heading.find(" CMD") + 1 if heading.rstrip().endswith(" CMD") else None
    _add_marks(lines, labels, command, style)
    return "\n".join(lines), [job for job in marked if job in placed or job.is_factory or not (by_job or only_rows)]


def _by_id(lines: list[str], jobs: list[Job]) -> tuple[dict[int, str], set[Job]]:
    """For tables whose rows open with a job's id, or with a cluster's as under -factory."""
    clusters: dict[str, list[Job]] = {}
    for job in jobs:
        clusters.setdefault(str(job.id[0]), []).append(job)
    labels: dict[int, str] = {}
    placed: set[Job] = set()
    cluster, by_proc = "", dict[str, Job]()
    for number in [number for number, line in enumerate(lines) if line.partition(".")[0].lstrip() in clusters]:
        own, _, rest = lines[number].lstrip().partition(".")
        if not (proc := rest.partition(" ")[0]):
            labels[number] = _label(clusters[own])
            placed.update(clusters[own])
            continue
        if own != cluster:
            cluster, by_proc = own, _by_proc(clusters[own])
        if (found := by_proc.get(proc)) and found.verdict:
            labels[number] = found.verdict.diagnosis
            placed.add(found)
    return labels, placed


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
