"""Whether a schedd hangs. `cq` imports this, so it imports nothing."""

LEAST_SILENCE = 18
"""HTCondor's tools give a schedd 20 s. A query that failed sooner did not time out."""


def is_hung(takes_connections: bool, silent_for: float) -> bool:
    """Whether it is there, and has given no answer for so many seconds. One that is down or refuses does not hang."""
    return takes_connections and silent_for >= LEAST_SILENCE
