"""Claim requests that get no answer. For half an hour, a hung startd leaves no line in the SchedLog."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import job_id, job_order, number, string
from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.observe import matching, queue
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD, can_list_claims

_MAX_IDLE = 2000
_NOT_CLAIMED = 'State =!= "Claimed"'
_NO_ANSWER = (Reachability.SILENT, Reachability.CUT_SHORT, Reachability.UNREACHABLE)


class PendingClaim(NamedTuple):
    """It has been pending since the last pass at least, and its startd does not answer this pass either."""

    host: str
    address: str
    reachability: Reachability | None
    """None for a startd behind CCB, which cannot be asked."""
    since: float
    jobs: tuple[str, ...] = ()


class _Memory(TypedDict, total=False):
    since: dict[str, float]
    """When a request to each startd's address was first seen pending."""


def _observe(context: PassContext, seen: Observations) -> list[PendingClaim]:
    memory: _Memory = context.memory.of("pending_claims")
    schedd, daemons = seen[SCHEDD], context.daemons
    earlier, memory["since"] = memory.get("since", {}), {}
    if not number(schedd.ad, "NumPendingClaims") or not can_list_claims(daemons.own.version, schedd.running_jobs):
        return []
    query = partial(daemons.client.ads, "Startd", ("Name", "State", "MyAddress"), _NOT_CLAIMED, daemons.own.address)
    claims = [ad for ad in daemons.call(query) if ad.get("State") != "Claimed" and "MyAddress" in ad]
    hosts = {ad["MyAddress"]: host_of(string(ad, "Name")) for ad in claims}
    since = memory["since"] = {at: earlier.get(at, seen.now) for at in list(hosts)[:1000]}
    stuck = [at for at in since if (at in earlier or context.by_hand) and (to := Address.parse(at)) and not to.brokered]
    silent: dict[str, Reachability | None] = {at: None for at in earlier if at in since and "CCBID" in at}
    jobs: Mapping[str, tuple[str, ...]] = {}
    if waiting := {*silent, *stuck[:MAX_PEERS]}:  # before the startds are asked, since a request may fail meanwhile
        with contextlib.suppress(MedicError):  # the finding does not depend on its jobs
            jobs = _asked_for(context, Counter(ad["MyAddress"] for ad in claims if ad["MyAddress"] in waiting))
    answers = daemons.ping(stuck[:MAX_PEERS], "Startd")
    silent.update({at: one for at, one in answers.items() if isinstance(one, Reachability) and one in _NO_ANSWER})
    return [PendingClaim(hosts[at], at, answer, since[at], jobs.get(at, ())) for at, answer in silent.items()]


def _asked_for(context: PassContext, requests: Mapping[str, int]) -> dict[str, tuple[str, ...]]:
    """The jobs that each pending request is for.

    Nothing says which job a request is for. It shows where few jobs match the slot, or only one kind does.
    """
    idle = queue.idle_jobs(context.daemons, _MAX_IDLE)
    kinds = {job_id(ads[0]): ads for ads in queue.by_kind(idle).values()}
    if len(idle) == _MAX_IDLE or len(kinds) > queue.MAX_KINDS:
        return {}
    found = {}
    for address, matched in matching.match_requests(context.daemons, kinds, requests).items():
        jobs = [ad for first in matched for ad in kinds[first]]
        if len(jobs) > requests[address]:
            jobs = queue.starved(context.daemons, jobs) if len(matched) == 1 else []
        found[address] = tuple(sorted(map(job_id, jobs), key=job_order))
    return found


PENDING_CLAIMS = Probe("the pending claims", _observe, needs=[SCHEDD])
