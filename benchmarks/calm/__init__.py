"""What happens in the calm drill. To add look-alikes, write a module with the marks in events.py, and list it here."""

from benchmarks.calm import (
    admins,  # noqa: F401
    failing_together,  # noqa: F401
    other_sites,  # noqa: F401
    policies,  # noqa: F401
    settings,  # noqa: F401
    users,  # noqa: F401
    visitors,  # noqa: F401
)
