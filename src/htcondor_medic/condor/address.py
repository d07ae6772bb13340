"""HTCondor's addresses ("sinful strings") and the host names in slots' names."""

from __future__ import annotations

import re
from typing import NamedTuple

_SINFUL = re.compile(r"<?(?:\[([^\]\s]+)\]|([^\s:<>?\[\]]+))(?::(\d{1,5}))?(?:\?([^\s>]*))?>?")


class Address(NamedTuple):
    ip: str
    port: int | None = None
    alias: str | None = None
    brokered: bool = False
    """Behind CCB: the daemon connects out, so its own address is private and means nothing to us."""
    socket: str | None = None
    """Its name behind a shared port."""

    @staticmethod
    def parse(text: str) -> Address | None:
        match = _SINFUL.match(text.strip())
        if not match:
            return None
        options = dict(option.partition("=")[::2] for option in re.split("&amp;|&", match[4] or ""))
        return Address(
            ip=match[1] or match[2],
            port=int(match[3]) if match[3] and int(match[3]) < 65536 else None,
            alias=options.get("alias", "").lower() or None,
            brokered="CCBID" in options,
            socket=options.get("sock"),
        )

    def __str__(self) -> str:
        host = f"[{self.ip}]" if ":" in self.ip else self.ip
        return f"{host}:{self.port}" if self.port else host

    @property
    def host(self) -> str:
        return self.alias or self.ip


def master_of(address: str) -> int | None:
    """The pid of a daemon's master, which names the daemon's socket behind a shared port after itself."""
    named = re.search(r"sock=\w*?(\d+)_[0-9a-f]{4}", address)
    return int(named[1]) if named else None


def host_of(name: str) -> str:
    """The host in a slot's or a daemon's name: "slot1_3@glidein_7@EP1.example.org" gives "ep1.example.org"."""
    return name.rpartition("@")[2].lower()
