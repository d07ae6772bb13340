"""The queries that run beside the listing, for the jobs that may need a mark.

One query job by job is enough for most listings. Where it finds very many jobs, the schedd is asked to group them, and
then for one job of each kind. The first query is for whole ads, so that no rule is imported unless a job needs one.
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
    from collections.abc import Callable, Collection, Generator
    from typing import Any

    from htcondor_medic.conditions.groups import Span
    from htcondor_medic.store.conditions import StoredConditions

    Ads = list[dict[str, Any]]
    Members = list[tuple[Span, dict[str, Any]]]
    """Groups of jobs, each with the schedd's ad of it."""
    Key = tuple[str, ...]

FEW_JOBS, MAX_GROUPS, MAX_KINDS = 500, 20_000, 2000
GROUPS = "its groups"
"""No attribute, but the key under which a job's ad has the groups that it stands for."""

_OF_BATCH = ("JobBatchName", "DAGManJobId")
OF_CLUSTER = ("ClusterId", "TotalSubmitProcs", "JobMaterializeNextProcId", *_OF_BATCH)
_OF_KIND = (
    *("Owner", "JobUniverse", "JobStatus", "AutoClusterId", "HoldReasonCode", "HoldReasonSubCode"),
    *("MedicFault", "MedicCause"),
)
_OF_HOLD = ("HoldReason", "NumHolds")
ON_REQUEST = (1, 15)
"""The hold codes of condor_hold and hold = true. With any other, the command can depend on a job's sizes and paths."""
_IS_DAG = "JobUniverse == 7"
_UNLESS_IDLE = (
    "JobStatus != 2 || DAG_Status == 6 || JobDisconnectedDate isnt undefined || JobCurrentReconnectAttempt > 0"
)
"""What may show trouble in a job that is not idle."""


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
        """Set when the last query has answered. """
        self.is_grouped = False
        """The ads are of the whole queue, and not only of the jobs that the listing selects."""
        self.tells_holds_apart = False
        """The held jobs that one ad stands for have the same reason."""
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

    def _wanted(self, *more: str) -> str:
        return may_need_a_mark(self.stored, *[_IS_DAG] * self._request.may_batch, *more)

    def _plan(self) -> Generator[Program, Ads, Ads]:
        request = self._request
        selection = [*request.selection, *["-dag"] * request.may_batch]  # a DAG's id then selects its nodes too
        may_wait = ("-constraint", f"JobStatus == 1 || {_IS_DAG}", "-limit", "1")
        if self._judge_here and (yield self._ask(*selection, *may_wait, attributes=("ClusterId",))):
            self.stored = self._judge_here()
        if request.has("factory"):
            return (
                yield self._ask(
                    *selection, "-constraint", f"JobMaterializeDigestFile isnt undefined && ({self._wanted()})"
                )
            )
        if request.has("limit"):  # a further constraint would pick other jobs
            return (yield self._ask(*selection))
        selection += ["-constraint", self._wanted()]
        held = (self.stored.counts or {}).get("Held", 0) if self.stored else 0
        if held < FEW_JOBS or request.words or not (request.has("allusers") and _selects_whole_clusters(request)):
            ads = yield self._ask(*selection, "-limit", str(FEW_JOBS), attributes=())
            if len(ads) < FEW_JOBS:
                return ads
        if _selects_whole_clusters(request):
            everyone = ["-allusers", *_schedd_options(request)]
            # The schedd applies the constraint to the groups' own ads too.
            constraint = self._wanted("ProcId is undefined")
            of_cluster = [name for name in OF_CLUSTER if request.may_batch or name not in _OF_BATCH]
            for of_hold in (_OF_HOLD, ()):
                grouping = ("-group-by", "-stream-results", "-constraint", constraint, "-limit", str(MAX_GROUPS))
                groups = yield self._ask(*everyone, *grouping, attributes=(*of_cluster, *_OF_KIND, *of_hold))
                if 0 < len(groups) < MAX_GROUPS:
                    if ads := (yield from self._one_of_each_kind(groups, of_hold, everyone)):
                        return ads
                    break
        return (yield self._ask(*selection))

    def _one_of_each_kind(self, groups: Ads, of_hold: Key, everyone: list[str]) -> Generator[Program, Ads, Ads]:
        """Reads a job of each group or, if they are very many, one for the like groups of all clusters.

        Gives none if there are too many even so.
        """
        from htcondor_medic.conditions.groups import is_one_of, span_of
        from htcondor_medic.condor.classads import has_any

        members = [(span_of(group), group) for group in groups]
        mixed = _clusters_to_read(members, needs_ids=not self._request.may_batch or "--stuck" in self._request.own)
        members = [(span, group) for span, group in members if span.first[0] not in mixed]
        marked = {mark.autocluster for mark in self.stored.marks} - {None} if self.stored else set()
        kinds, alike_in = [[member] for member in members], of_hold
        if not any(map(str.isdecimal, self._request.words)):  # a cluster's note must not be about another's job
            for fewer in (of_hold, ()):
                if len(kinds) > MAX_KINDS:
                    kinds, alike_in = _by_kind(members, (*_OF_KIND, *fewer), marked), fewer
        if len(kinds) > MAX_KINDS:
            return []
        self.is_grouped, self.tells_holds_apart = True, bool(alike_in)
        by_first = {min(span.first for span, _ in alike): alike for alike in kinds}
        terms = [f"({is_one_of(list(by_first))})"] if by_first else []
        terms += [f"({has_any('ClusterId', mixed)} && ({self._wanted()}))"] if mixed else []
        limit = [] if mixed else ["-limit", str(len(by_first))]  # at which the schedd stops searching
        ads = yield self._ask(*everyone, "-constraint", " || ".join(terms), *limit)
        return [{**ad, GROUPS: by_first.get((ad["ClusterId"], ad["ProcId"]))} for ad in ads]

    def _ask(self, *arguments: str, attributes: Key | None = None) -> Program:
        """Starts a query for these attributes: by default those that the rules read, and with none, all."""
        if attributes is None:
            from htcondor_medic.conditions.rules import ATTRIBUTES

            attributes = ATTRIBUTES
        projection = ["-attributes", ",".join(attributes)] if attributes else []
        return self._programs.start("condor_q", [*arguments, "-json", *projection])


def _clusters_to_read(groups: Members, *, needs_ids: bool) -> set[int]:
    """The clusters to read job by job: those whose holds may each need their own command, unless the jobs are too many.

    Where single jobs must be told apart, also those that have a group with gaps in its ids.
    """
    held = {
        span.first[0]
        for span, group in groups
        if group.get("JobStatus") == 5 and group.get("HoldReasonCode") not in ON_REQUEST
    }
    are_few = sum(span.size for span, _ in groups if span.first[0] in held) <= MAX_KINDS
    with_gaps = {span.first[0] for span, _ in groups if needs_ids and not span.is_whole}
    return held | with_gaps if are_few else with_gaps


def _by_kind(groups: Members, key: Key, marked: Collection[int | None]) -> list[Members]:
    """Joins the groups that agree in `key`, where that decides their mark: a hold, a fault, or a marked autocluster."""
    kinds: dict[object, Members] = {}
    for span, group in groups:
        status, has_fault = group.get("JobStatus"), group.get("MedicFault") is not None
        is_decided = status == 5 or has_fault or (status == 1 and group.get("AutoClusterId") in marked)
        kind = repr([*map(group.get, key)]) if is_decided and group.get("JobUniverse") != 7 else span
        kinds.setdefault(kind, []).append((span, group))
    return list(kinds.values())


def may_need_a_mark(stored: StoredConditions | None, *more: str) -> str:
    """A constraint for every job that its ad or the hook could mark, and for those that meet one of `more`.

    The schedd pays for each term on each job, so a job is tested only for what its status allows.
    """
    terms, of_idle = ["NumShadowStarts > 2", HAS_FAULT, *more], []
    marks = [mark for mark in stored.marks if mark.status] if stored else []
    if autoclusters := {mark.autocluster for mark in marks if mark.autocluster is not None}:
        from htcondor_medic.condor.classads import has_any

        of_idle.append(has_any("AutoClusterId", autoclusters))
    if ends := [end[0] for mark in marks if mark.autocluster is None for span in mark.ranges for end in span]:
        terms.append(f"(AutoClusterId is undefined && ClusterId >= {min(ends)} && ClusterId <= {max(ends)})")
    if stored and stored.host_findings:
        from htcondor_medic.condor.classads import quote

        hosts = quote(sorted({str(finding["host"]) for finding in stored.host_findings}))
        terms.append(f"member(splitSlotName(RemoteHost)[1], {hosts})")
    return f"(JobStatus is 1 ? {' || '.join([*of_idle, *terms])} : {' || '.join([_UNLESS_IDLE, *terms])})"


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
