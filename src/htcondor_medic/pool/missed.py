"""The hooks' findings that opened and ended between two of the watcher's passes.

Each is shown for one pass as if it were open, so that it is announced, recorded and cleared like any other.
"""

from __future__ import annotations

from typing import TypedDict

from htcondor_medic.observe.pool_ads import POOL_REPORTS
from htcondor_medic.observe.probe import Judgement, Observations
from htcondor_medic.reports.hooks import Reported

_REMEMBERED_FOR = 3600


class _Memory(TypedDict, total=False):
    seen_at: dict[str, float]
    """By `Ended.key`."""


def _missed(seen: Observations, memory: _Memory) -> list[Reported]:
    """The ended findings that no pass has seen. A watcher that has just been installed has missed nothing."""
    pool, before = seen[POOL_REPORTS], memory.get("seen_at")
    recent = {key: at for key, at in (before or {}).items() if abs(seen.now - at) < _REMEMBERED_FOR}
    memory["seen_at"] = {**recent, **dict.fromkeys([*pool.open_keys, *(one.key for one in pool.ended)], seen.now)}
    return [one.reported for one in pool.ended if before is not None and one.key not in before]


MISSED = Judgement("the findings that have ended", _missed, [POOL_REPORTS], "missed findings")
