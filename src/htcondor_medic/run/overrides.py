"""How a command sets and lifts silences, the pool-wide pause and hosts to forget. Only silences work from any host."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER, has_watcher
from htcondor_medic.errors import MedicError, describe
from htcondor_medic.faults.catalog import read_settings
from htcondor_medic.observe.roster import hosts_in
from htcondor_medic.observe.watcher_ads import read_watchers
from htcondor_medic.overrides import Kind, Override, in_force, latest
from htcondor_medic.publish import watcher_ad
from htcondor_medic.store import overrides as override_file
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory

MAX_OVERRIDES = 300
"""They all travel in the watcher's ad."""
_TIMEOUT = 5
_PUBLISHED_WITHIN = 20


def current(config: Config) -> list[Override]:
    """Reads the silences, the pause and the forgotten hosts.

    On a central manager its own file counts too, so this works there while the collector is down.
    """
    if not has_watcher(config):
        return read_watchers(config, _TIMEOUT).overrides
    overrides = override_file.load(HookDirectory(config.of(WATCHER)).path)
    with contextlib.suppress(MedicError):
        overrides += read_watchers(config, _TIMEOUT).overrides
    return latest(overrides)


def known_hosts(config: Config) -> set[str] | None:
    """The hosts that this watcher remembers. None if its state cannot be read."""
    try:
        return hosts_in(state_file.load(HookDirectory(config.of(WATCHER)).state).memory) or None
    except (OSError, MedicError):
        return None


def require_watcher(config: Config) -> None:
    if not has_watcher(config):
        raise MedicError(
            "this host has no watcher. Run this on the central manager, after condor_medic install and condor_reconfig"
        )


def set_overrides(config: Config, overrides: Sequence[Override]) -> bool:
    """Says whether the watcher has published them. If not, it will once it runs and its collector does."""
    if any(one.kind is not Kind.SILENCE for one in overrides):
        require_watcher(config)
    known, now = current(config), time.time()
    keys = {one.key for kind in Kind for one in in_force([*known, *overrides], kind, now)}
    if len(keys) > MAX_OVERRIDES and not all(one.lifted or one.kind is Kind.PAUSE for one in overrides):
        raise MedicError(
            f"the watcher keeps at most {MAX_OVERRIDES}; name many hosts with a pattern, such as 'rack7-*'"
        )
    at = max([now, *(one.at + 0.001 for one in known)])  # the other central manager's clock may be ahead
    overrides = [one._replace(at=round(at, 3)) for one in overrides]
    if not has_watcher(config):
        return _request(config, overrides)
    try:
        override_file.add(HookDirectory(config.of(WATCHER)).path, overrides, now)
    except PermissionError as error:
        raise MedicError(f"{describe(error)}. Run this as root, or as the daemons' account") from None
    return _await_publication(config, overrides, _PUBLISHED_WITHIN)


def _request(config: Config, silences: Sequence[Override]) -> bool:
    """Sends silences through the collector, and waits for the watcher's next pass."""
    if not read_watchers(config, _TIMEOUT).leader:
        raise MedicError("no watcher runs on the central manager. Run condor_medic check there")
    seconds = read_settings(config).period + 2 * _PUBLISHED_WITHIN
    watcher_ad.request(config, silences, seconds)
    if _await_publication(config, silences, seconds):
        return True
    raise MedicError(
        "the watcher has not taken this. Run it as root, on a host that has ALLOW_DAEMON at the collector, or on the"
        " central manager"
    )


def _await_publication(config: Config, overrides: Sequence[Override], seconds: float) -> bool:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            published = {(one.key, one.at) for one in read_watchers(config, _TIMEOUT, by_tool=True).overrides}
        except MedicError:
            break
        if all((one.key, one.at) in published for one in overrides):
            return True
        time.sleep(seconds / 40)
    return False
