"""The largest machines that a pool of pilots has offered in the last week. The next pilot may be of any size."""

from __future__ import annotations

from collections.abc import Mapping

Offered = Mapping[str, Mapping[str, float]]
"""By the number of a day, and by resource."""

DAYS, _FEWEST_DAYS = 7, 3


def with_today(offered: Offered, largest: Mapping[str, float], now: float) -> Offered:
    today = int(now // 86400)
    days = {day: sizes for day, sizes in offered.items() if 0 <= today - int(day) < DAYS}
    if largest:
        before = days.get(str(today), {})
        days[str(today)] = {**before, **{name: max(size, before.get(name, 0)) for name, size in largest.items()}}
    return days


def most_of(offered: Offered, resource: str) -> float | None:
    """None until pilots have been seen on several days."""
    if len(offered) < _FEWEST_DAYS:
        return None
    return max(sizes.get(resource.lower(), 0) for sizes in offered.values())
