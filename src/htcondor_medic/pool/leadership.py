"""Which watcher sends the notifications and decides for the pool."""

from __future__ import annotations

from typing import NamedTuple, TypedDict

from htcondor_medic.observe.probe import Judgement, Observations, Probe
from htcondor_medic.reports.watchers import Watcher, Watchers


class Leadership(NamedTuple):
    own: Watcher
    others: Watchers
    leads: bool


class _Memory(TypedDict, total=False):
    since: int


def _judge(seen: Observations, memory: _Memory) -> Leadership:
    """Decides whether this watcher leads.

    A watcher's time starts again whenever the others could not see it, since one of them has then taken the lead.
    """
    others = Watchers([one for one in seen[WATCHERS].all if one.host != seen.host])
    is_seen = any(one.host == seen.host and one.is_fresh for one in seen[WATCHERS].all)
    if "since" not in memory or not is_seen:
        memory["since"] = int(seen.now)
    own = Watcher(seen.host or "", memory["since"], bool(seen.settings.notify), True, int(seen.now))
    other = others.leader
    if not other or own.notifies != other.notifies:
        return Leadership(own, others, not other or own.notifies)
    return Leadership(own, others, is_seen and own.seniority < other.seniority)


WATCHERS: Probe[Watchers] = Probe("the watchers", lambda *_: Watchers())
"""Their ads as they were before this pass. The watcher supplies them."""
LEADERSHIP = Judgement("which watcher leads", _judge, [WATCHERS], "watcher")
