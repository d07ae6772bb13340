"""The queries that run beside the listing, for the jobs that may need a mark.

One query job by job is enough for most listings. Where it finds very many jobs, the schedd is asked to group them, and
then for one job of each group. The first query is for whole ads, so that no rule is imported unless a job needs one.
"""

from __future__ import annotations

import json
import time

from htcondor_medic.errors import MedicError

from .arguments import HAS_FAULT, Request
from .programs import Program, Programs
from .terminal import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any

    from htcondor_medic.store.conditions import StoredConditions

    Ads = list[dict[str, Any]]

FEW_JOBS = 500
MAX_GROUPS = 2000

MAY_SHOW_TROUBLE = (
    "(JobStatus == 1 ? NumShadowStarts > 2 : JobStatus != 2 || NumShadowStarts > 2 || DAG_Status == 6"
    " || JobDisconnectedDate isnt undefined || JobCurrentReconnectAttempt > 0)"
)
"""A constraint that is true of every job that is marked for its ad alone, apart from those that have a fault."""

_KEY = ("ClusterId", "JobStatus", "AutoClusterId", "HoldReasonCode", "HoldReasonSubCode", "MedicFault")
_OF_HOLD = (
    *(
        "HoldReason",
        "Cmd",
        "Iwd",
        "PeriodicHold",
        "RequestMemory",
        "MemoryProvisioned",
        "MemoryUsage",
        "ResidentSetSize",
    ),
    *("RequestDisk", "DiskProvisioned", "DiskUsage", "AllowedExecuteDuration", "AllowedJobDuration", "NumHolds"),
)
"""Held jobs in which these are equal too need the same command."""
_IS_DAG = "JobUniverse == 7"


class Queries:
    def __init__(
        self,
        request: Request,
        programs: Programs,
        stored: StoredConditions | None,
        judge_here: Callable[[], StoredConditions | None] | None = None,
    ) -> None:
        """`judge_here` takes the place of `stored`. It is slow, and is called only if some job needs it."""
        self._request, self._programs, self._judge_here = request, programs, judge_here
        self.stored = stored
        self.ads: Ads | None = None
        """Set when the last query has answered. An ad with `JobIds` stands for that group of jobs."""
        self.is_grouped = False
        """The ads are of the whole queue, and not only of the jobs that the listing selects."""
        self.holds_are_alike = False
        """Each group of held jobs needs one and the same command."""
        self.has_answer = False
        self._error: Exception | None = None
        self._steps = self._plan()
        self._running = next(self._steps)

    def advance(self, *, tolerate_failure: bool = False) -> None:
        """Starts the next query if the last one has ended."""
        if self.ads is not None or self._error or self._running.status is None:
            return
        self.has_answer = True
        if self._running.status and not tolerate_failure:
            return
        try:
            self._running = self._steps.send(_parse(self._running.out))
        except StopIteration as end:
            self.ads = end.value
        except Exception as error:
            self._error = error

    def finish(self, deadline: float, *, tolerate_failure: bool = False) -> Ads:
        """Waits for the last query, and gives its ads.

        With `tolerate_failure`, a query that failed for one schedd of several gives the others' jobs.
        """
        while self.ads is None:
            if self._error:
                raise self._error
            if self._running.status is None and time.monotonic() < deadline:
                self._programs.read(deadline - time.monotonic())
            elif self._running.status is None or (self._running.status and not tolerate_failure):
                self._running.result()
            started = time.monotonic()
            self.advance(tolerate_failure=tolerate_failure)
            deadline += time.monotonic() - started  # it is for the schedd's answers, and not for our own work
        return self.ads

    @property
    def _wanted(self) -> str:
        return _may_need_a_mark(self.stored) + (f" || {_IS_DAG}" if self._request.may_batch else "")

    def _plan(self) -> Generator[Program, Ads, Ads]:
        request = self._request
        selection = [*request.selection, *["-dag"] * request.may_batch]  # a DAG's id then selects its nodes too
        may_wait = ("-constraint", f"JobStatus == 1 || {_IS_DAG}", "-limit", "1")
        if self._judge_here and (yield self._ask(*selection, *may_wait, attributes=("ClusterId",))):
            self.stored = self._judge_here()
        if request.has("factory"):
            return (
                yield self._ask(
                    *selection, "-constraint", f"JobMaterializeDigestFile isnt undefined && ({self._wanted})"
                )
            )
        if request.has("limit"):  # a further constraint would pick other jobs
            return (yield self._ask(*selection))
        selection += ["-constraint", self._wanted]
        ads = yield self._ask(*selection, "-limit", str(FEW_JOBS), attributes=())
        if len(ads) < FEW_JOBS:
            return ads
        if _selects_whole_clusters(request):
            everyone = ["-allusers", *_schedd_options(request)]
            # The schedd applies the constraint to the groups' own ads too.
            constraint = f"{self._wanted} || JobCount > 0"
            for key in ((*_KEY, *_OF_HOLD), _KEY):
                groups = yield self._ask(
                    *everyone, "-group-by", "-constraint", constraint, "-limit", str(MAX_GROUPS), attributes=key
                )
                if 0 < len(groups) < MAX_GROUPS:
                    self.is_grouped, self.holds_are_alike = True, key != _KEY
                    return (yield from self._one_of_each(groups, everyone))
        return (yield self._ask(*selection))

    def _one_of_each(self, groups: Ads, everyone: list[str]) -> Generator[Program, Ads, Ads]:
        """Where single jobs must be told apart, a group that has gaps in its ids is read job by job."""
        from htcondor_medic.conditions.groups import is_one_of, span_of
        from htcondor_medic.condor.classads import has_any

        spans = {span_of(group).first: group for group in groups}
        needs_ids = not self._request.may_batch or "--stuck" in self._request.own
        mixed = {first[0] for first, group in spans.items() if needs_ids and not span_of(group).is_whole}
        spans = {first: group for first, group in spans.items() if first[0] not in mixed}
        terms = [f"({is_one_of(list(spans))})"] if spans else []
        terms += [f"({has_any('ClusterId', mixed)} && ({self._wanted}))"] if mixed else []
        ads = yield self._ask(*everyone, "-constraint", " || ".join(terms))
        for ad in ads:
            if group := spans.get((ad["ClusterId"], ad["ProcId"])):
                ad.update(JobIds=group["JobIds"], JobCount=group["JobCount"])
        return ads

    def _ask(self, *arguments: str, attributes: tuple[str, ...] | None = None) -> Program:
        """Starts a query for these attributes: by default those that the rules read, and with none, all."""
        if attributes is None:
            from htcondor_medic.conditions.rules import ATTRIBUTES

            attributes = ATTRIBUTES
        projection = ["-attributes", ",".join(attributes)] if attributes else []
        return self._programs.start("condor_q", [*arguments, "-json", *projection])


def _may_need_a_mark(stored: StoredConditions | None) -> str:
    terms = [MAY_SHOW_TROUBLE, HAS_FAULT]
    marks = [mark for mark in stored.marks if mark.status] if stored else []
    if autoclusters := {mark.autocluster for mark in marks if mark.autocluster is not None}:
        from htcondor_medic.condor.classads import has_any

        terms.insert(0, f"(JobStatus == 1 && {has_any('AutoClusterId', autoclusters)})")
    if ends := [end[0] for mark in marks if mark.autocluster is None for span in mark.ranges for end in span]:
        terms.append(f"(AutoClusterId is undefined && ClusterId >= {min(ends)} && ClusterId <= {max(ends)})")
    if stored and stored.host_findings:
        from htcondor_medic.condor.classads import quote

        hosts = quote(sorted({str(finding["host"]) for finding in stored.host_findings}))
        terms.append(f"member(splitSlotName(RemoteHost)[1], {hosts})")
    return " || ".join(terms)


def _selects_whole_clusters(request: Request) -> bool:
    """The schedd groups all of its jobs, whoever asks. The table's rows then show which groups are listed."""
    narrows = ("constraint", "global", "submitter", "schedd-constraint", "jobads")
    has_one_schedd = len([*request.options.get("name", ()), *request.options.get("address", ())]) <= 1
    names_a_job = any("." in word for word in request.words)
    is_narrowed = request.has(*narrows) or names_a_job or "--problems" in request.own
    return request.lists_jobs and has_one_schedd and not is_narrowed


def _schedd_options(request: Request) -> list[str]:
    return [
        word
        for name in ("name", "pool", "address")
        for value in request.options.get(name, ())
        for word in (f"-{name}", value)
    ]


def _parse(output: bytearray) -> Ads:
    try:
        ads: Ads = json.loads(decode(output).strip() or "[]", strict=False)
    except ValueError:
        raise MedicError("condor_q -json gave something other than JSON") from None
    return ads
