"""Which of the execute points that ask to close may do so."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple


class ClosingRequest(NamedTuple):
    host: str
    since: int
    is_closed: bool
    asks: bool = True
    """One that has stopped asking counts against the limit for as long as it is closed."""


class Grants(NamedTuple):
    granted: Sequence[str] = ()
    refused: Sequence[str] = ()
    machines: int = 0
    since: int = 0
    """Of the earliest request."""


def grant(
    requests: Sequence[ClosingRequest], machines: int, open_hosts: Collection[str], earlier: Collection[str]
) -> Grants:
    """At most a tenth of the machines or one, and never the last open one. Those that have a grant keep it."""
    asking = sorted(
        (request for request in requests if request.asks),
        key=lambda one: (not one.is_closed, one.host not in earlier, one.since, one.host),
    )
    hosts = [request.host for request in asking]
    room = max(1, machines // 10) - sum(request.is_closed and not request.asks for request in requests)
    if not set(open_hosts) - {request.host for request in requests}:
        room = min(room, len(hosts) - 1)
    room = max(0, room)
    return Grants(hosts[:room], hosts[room:], machines, min((request.since for request in asking), default=0))
