"""cq's own output, and what the terminal allows."""

from __future__ import annotations

import os
import select


def write(stream: int, text: str | bytes | bytearray) -> bool:
    """Writes all of it. False if the reader has gone, as `head` does."""
    left = memoryview(encode(text) if isinstance(text, str) else text)
    while left:
        try:
            left = left[os.write(stream, left) :]
        except BlockingIOError:
            select.select([], [stream], [])
        except OSError as error:
            if stream == 2 or isinstance(error, BrokenPipeError):
                return False
            raise
    return True


def remark(text: str) -> None:
    """One line on stderr."""
    from htcondor_medic.text import safe

    write(2, f"cq: {safe(text, 1000)}\n")


def decode(data: bytes | bytearray) -> str:
    """Text that `encode` turns back into the same bytes, whatever they are."""
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def columns() -> int | None:
    """The terminal's width; None if the output goes elsewhere."""
    try:
        return os.get_terminal_size(1).columns or None
    except OSError:
        return None


def is_smart() -> bool:
    return os.isatty(1) and os.environ.get("TERM", "dumb") != "dumb"


class Style:
    def __init__(self, width: int | None = None, colour: bool = False) -> None:
        self.width = width
        """What a row may take; None for no limit."""
        self.colour = colour

    def alert(self, text: str) -> str:
        return f"\x1b[1;31m{text}\x1b[0m" if self.colour else text
