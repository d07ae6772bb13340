"""Which daemons this host runs, where they listen, and under which account."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.condor.config import Config

WATCHER = "watcher"
"""The subsystem as which the watcher reads the configuration."""
WATCHER_IN_DAEMON_LIST = "CONDOR_MEDIC_WATCHER"


class Daemon(NamedTuple):
    address: str
    name: str = ""
    version: str = ""
    """The whole "$CondorVersion: ... $" text."""

    @property
    def release(self) -> tuple[int, ...]:
        return release_in(self.version)


def release_in(version: str) -> tuple[int, ...]:
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", version)
    return tuple(map(int, match.groups())) if match else ()


def local_daemon(config: Config, kind: str) -> Daemon | None:
    """This host's "schedd", "startd" and so on, from the files that it writes. None after a clean stop."""
    host, name = config.get("FULL_HOSTNAME"), config.get(f"{kind.upper()}_NAME")
    name = name if "@" in name else f"{name}@{host}" if name and name != host else host
    # A daemon with a local name writes an address file only if one is set under that name. A schedd writes its ad too.
    address_file = f"{config.local_name}.{kind}_ADDRESS_FILE".lstrip(".")
    for knob in (address_file, *[f"{kind}_DAEMON_AD_FILE"] * bool(config.local_name)):
        with contextlib.suppress(OSError):
            text = Path(config.get(knob)).read_text(errors="replace")
            address = re.search(r'^(?:MyAddress = ")?(<.*>)', text, re.MULTILINE)
            version = re.search(r"\$CondorVersion: .*\$", text)
            if address and version:
                return Daemon(address[1], name, version[0])
    return None


def daemons_with_hooks(config: Config) -> list[Config]:
    """The configuration as each startd and schedd in DAEMON_LIST sees it. `subsystem` tells which it is."""
    found = []
    for name in dict.fromkeys(name.upper() for name in config.of("master").words("DAEMON_LIST")):
        kind = name.lower() if name in ("STARTD", "SCHEDD") else os.path.basename(config.get(name))
        if (kind := kind.replace("condor_", "")) in ("startd", "schedd"):
            arguments = config.get(f"{name}_ARGS").replace('"', "").split()
            local_name = arguments[arguments.index("-local-name") + 1] if "-local-name" in arguments[:-1] else name
            found.append(config.of(kind, local_name))
    return found


def is_listed(config: Config, daemon: str) -> bool:
    return daemon in (name.upper() for name in config.of("master").words("DAEMON_LIST"))


def has_watcher(config: Config) -> bool:
    return is_listed(config, WATCHER_IN_DAEMON_LIST)


def daemon_account(config: Config) -> pwd.struct_passwd | None:
    """The account that daemons and hooks run as: CONDOR_IDS, else the owner of the logs, else "condor"."""
    with contextlib.suppress(KeyError, ValueError):
        return pwd.getpwuid(int((os.environ.get("CONDOR_IDS") or config.get("CONDOR_IDS")).partition(".")[0]))
    with contextlib.suppress(KeyError, OSError):
        if owner := os.stat(config.get("LOG")).st_uid:
            return pwd.getpwuid(owner)
    with contextlib.suppress(KeyError):
        return pwd.getpwnam("condor")
    return None
