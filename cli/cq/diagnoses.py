"""The marks for one listing: from the jobs' own ads, and from what the schedd's hook has stored."""

from __future__ import annotations

import contextlib
import time

from .arguments import Request
from .coverage import HookStatus
from .programs import Program, Programs
from .queries import Queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .jobs import Job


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
        if stored and stored.marks:
            from . import table  # noqa: F401  It will probably be needed, and the queries leave time to import it.

    def advance(self) -> None:
        """Starts the next query if that is due. After the last, judges the jobs while condor_q is still at work."""
        self.queries.advance()
        if self.queries.ads:
            with contextlib.suppress(Exception):  # `jobs` raises it again when the listing is safe
                self.jobs(time.monotonic())

    def jobs(self, deadline: float, *, tolerate_failure: bool = False) -> list[Job]:
        if self._jobs is None:
            ads, stored = self.queries.finish(deadline, tolerate_failure=tolerate_failure), self.queries.stored
            if not (ads or (stored and stored.marks)):
                return []
            from htcondor_medic.conditions.facts import Facts, ScheddPolicy

            from .jobs import judge_jobs, paused_factories

            facts = Facts(
                time.time(), stored.findings() if stored else (), policy=ScheddPolicy.of(self.coverage.knob_of_schedd)
            )
            jobs = judge_jobs(ads, stored, facts, holds_are_alike=self.queries.holds_are_alike)
            self._jobs = jobs + (paused_factories(stored, self._request) if stored else [])
        return self._jobs
