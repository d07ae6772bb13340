"""The marks for one listing: from the jobs' own ads, and from what the schedd's hook has stored."""

from __future__ import annotations

import os
import time

from . import terminal
from .arguments import Request
from .coverage import HookStatus
from .programs import Program, Programs
from .queries import Queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .annotation import Annotation
    from .jobs import Job

_LEAST_PIECE = 1 << 15


class Diagnoses:
    def __init__(self, request: Request, programs: Programs, config: Program) -> None:
        """`config` is the condor_config_val that tells where the hook keeps its files."""
        self._request = request
        self.coverage = HookStatus(request, programs, config)
        stored = self.coverage.stored_conditions()
        self.queries = Queries(
            request, programs, stored, self.coverage.judge_here if self.coverage.must_judge_here() else None
        )
        self._jobs: list[Job] | None = None
        self._annotation: Annotation | None = None
        self._bytes_read = 0
        self._error: Exception | None = None
        if stored and stored.marks:
            from . import annotation  # noqa: F401  It will probably be needed, and the queries leave time to import it.

    def advance(self, listing: bytearray) -> None:
        """Starts the next query if that is due. After the last, reads the listing while condor_q still prints it."""
        self.queries.advance()
        if self.queries.ads and not self._error:
            try:
                self.jobs(time.monotonic())
                if len(listing) > self._bytes_read + _LEAST_PIECE and not self._request.is_remote:
                    self._read(listing, listing.rfind(b"\n"))
            except Exception as error:  # it is raised again when the listing is safe
                self._error = error

    def annotated(self, listing: bytearray) -> bytes | bytearray:
        """The finished listing with its marks and notes, after `jobs`."""
        self._read(listing, len(listing))
        return terminal.encode(self._annotation.finish()) if self._annotation else listing

    def _read(self, listing: bytearray, end: int) -> None:
        request, jobs, stored = self._request, self._jobs or [], self.queries.stored
        if not (self._bytes_read or request.verbatim) and any(job.verdict for job in jobs):
            from .annotation import Annotation

            width = request.width or (None if request.has("wide") else terminal.columns())
            style = terminal.Style(width, colour=terminal.is_smart() and not os.environ.get("NO_COLOR"))
            own = stored.target if stored else ()
            only_rows = self.queries.is_grouped
            self._annotation = Annotation(jobs, request, style, time.time(), only_rows=only_rows, own_target=own)
        if end > self._bytes_read:
            if self._annotation:
                self._annotation.add(terminal.decode(listing[self._bytes_read : end]))
            self._bytes_read = end

    def jobs(self, deadline: float, *, tolerate_failure: bool = False) -> list[Job]:
        if self._error:
            raise self._error
        if self._jobs is None:
            ads, stored = self.queries.finish(deadline, tolerate_failure=tolerate_failure), self.queries.stored
            if not (ads or (stored and stored.marks)):
                return []
            from htcondor_medic.conditions.facts import Facts, ScheddPolicy

            from .jobs import judge_jobs, paused_factories

            facts = Facts(
                time.time(), stored.findings() if stored else (), policy=ScheddPolicy.of(self.coverage.knob_of_schedd)
            )
            jobs = judge_jobs(ads, stored, facts, tells_holds_apart=self.queries.tells_holds_apart)
            self._jobs = jobs + (paused_factories(stored, self._request) if stored else [])
        return self._jobs
