"""The errors that the product expects. Each message is written for the person who will read it."""


class MedicError(Exception):
    """Something could not be done, for the reason in the message."""


class TimedOut(MedicError):
    """A daemon or a program gave no answer before the deadline."""


class Denied(MedicError):
    """A daemon would not authenticate or authorize us."""


class Busy(MedicError):
    """Another process holds a lock."""


def describe(error: BaseException) -> str:
    """Any exception as a phrase that can follow "because"."""
    if isinstance(error, MedicError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
