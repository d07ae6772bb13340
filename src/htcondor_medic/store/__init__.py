"""What is kept on disk. Every later release must be able to open it."""


class Checked:
    """What a pass has stored for other programs to read."""

    checked_at: float
    stale_after: float

    def is_fresh(self, now: float) -> bool:
        return abs(now - self.checked_at) <= self.stale_after
