"""The errors that the product expects. Each message is written for the person who will read it."""

from __future__ import annotations


class MedicError(Exception):
    """Something could not be done, for the reason in the message."""


class TimedOut(MedicError):
    """A daemon or a program gave no answer before the deadline."""


class Denied(MedicError):
    """A daemon would not authenticate or authorize us."""


class BadConfig(MedicError):
    """HTCondor's configuration does not parse. `since` is when that file last changed."""

    def __init__(self, path: str, line: int, detail: str = "", since: int | None = None) -> None:
        super().__init__(path, line, detail, since)
        self.path, self.line, self.detail, self.since = path, line, detail, since

    def __str__(self) -> str:
        return f"HTCondor's configuration does not parse, at line {self.line} of {self.path}. {self.detail}".strip()


class Busy(MedicError):
    """Another process holds a lock."""


def describe(error: BaseException) -> str:
    """Any exception as a phrase that can follow "because"."""
    if isinstance(error, MedicError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
