"""The hooks' debug log, which MEDIC_DEBUG turns on. `logging` is slow to import, so it is imported only then."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from htcondor_medic.text import printable, redact

if TYPE_CHECKING:
    import logging

MAX_BYTES = 5 << 20

_logger: logging.Logger | None = None


def start(path: Path) -> None:
    import logging.handlers

    global _logger
    handler = logging.handlers.RotatingFileHandler(path, maxBytes=MAX_BYTES, backupCount=1, errors="replace")
    handler.setFormatter(logging.Formatter("%(asctime)s (pid:%(process)d) %(message)s"))
    _logger = logging.Logger("htcondor_medic")
    _logger.addHandler(handler)


def log(message: str, *, traceback: bool = False) -> None:
    """Writes a line to the debug log, if that is on.

    With `traceback`, adds that of the exception that is being handled.
    """
    if _logger:
        from traceback import format_exc

        lines = [message, *(format_exc().splitlines() if traceback else ())]
        _logger.debug("\n".join(printable(redact(line)) for line in lines))
