"""Adds diagnoses to condor_q's text: each schedd's table gets its marks, and the notes below it."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.commands import Target

from .arguments import Request
from .coverage import TITLE
from .jobs import Job
from .notes import notes
from .table import Table
from .terminal import Style


class Annotation:
    def __init__(
        self,
        jobs: list[Job],
        request: Request,
        style: Style,
        now: float,
        *,
        only_rows: bool = False,
        own_target: Sequence[str] = (),
    ) -> None:
        """With `only_rows`, some of the jobs are not listed at all, so only those that are found on a row get a note.

        `own_target` is for the commands on this host's own schedd.
        """
        self._jobs, self._request, self._style, self._now = jobs, request, style, now
        self._early_notes = ""
        self._only_rows, self._own_target = only_rows, own_target
        self._tables = [("", Table([], style))]
        """Each with its schedd's name, if the title gives that. The first is what stands before any title."""

    def add(self, text: str) -> None:
        """Takes the next piece of the listing, which ends where a line does, and leaves the newline to the next.

        A listing of other hosts' schedds must come in one piece, since its titles decide whose jobs are whose.
        """
        titles = list(TITLE.finditer(text))
        hosts, starts = [(title[2] or "").lower() for title in titles], [title.start() for title in titles]
        self._tables[-1][1].add(text[: starts[0]] if titles else text)
        for at, (title, host, end) in enumerate(zip(titles, hosts, [*starts[1:], len(text)])):
            if not self._request.is_remote:
                own = self._jobs
            elif not host:
                own = [job for job in self._jobs if job.schedd == (title[1] or "").lower()]
            else:
                own = [job for job in self._jobs if len(titles) == 1 or job.schedd.rpartition("@")[2] == host]
            if host and hosts.count(host) > 1:  # under -submitter, the titles do not tell one host's schedds apart
                table = Table([] if host in hosts[at + 1 :] else own, self._style, marks_rows=False)
            else:
                table = Table(own, self._style, only_rows=self._only_rows)
            table.add(text[title.start() : end])
            self._tables.append((title[1] or "", table))
        if self._tables[-1][1].is_complete and not (self._early_notes or self._request.is_remote):
            self._early_notes = self._notes(self._jobs, "")  # condor_q takes a while to get to its totals

    def finish(self) -> str:
        """The whole listing, with its marks and notes."""
        parts = []
        for schedd, table in self._tables:
            text, listed = table.finish()
            if len(self._tables) == 1 and not self._only_rows:  # a site's own format, or an analysis of machines
                listed = [job for job in self._jobs if job.verdict]
            parts.append(text)
            if listed:
                parts += ["" if text.endswith("\n\n") else "\n", "cq adds:\n\n" if self._request.analyzes else ""]
                parts.append(
                    (table.is_complete and self._early_notes) or self._notes(listed, schedd or listed[0].schedd)
                )
        return "".join(parts)

    def _notes(self, jobs: list[Job], schedd: str) -> str:
        pool = self._request.options.get("pool", [""])[-1]
        target = Target(schedd, pool) if self._request.is_remote else Target(*self._own_target)
        return notes(jobs, target, self._style, self._now)
