"""The watcher: `python -m htcondor_medic.hooks.watcher`, which the central manager's master starts.

Each pass runs in a child that reads the configuration again, so a reconfig needs no restart and no memory builds up.
Between passes the watcher replaces itself with newer code, once that imports.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import htcondor_medic
import htcondor_medic.run.roles.watcher  # once, and not in each pass
from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.condor.daemons import WATCHER, WATCHER_IN_DAEMON_LIST, daemon_account
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import read_settings
from htcondor_medic.observe.own_daemons import OWN_DAEMONS
from htcondor_medic.publish import watcher_ad
from htcondor_medic.run.hook import run_hook_pass
from htcondor_medic.store import overrides as override_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.unsaved import Unsaved

_MODULE = "htcondor_medic.hooks.watcher"
_MOST_SECONDS = 300
"""A pass keeps to its own deadlines. This ends one that a dead file server blocks, so that the next can start."""
_LAST_PASSES = 3
_ENDINGS = (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT)


class NextPass(NamedTuple):
    """What a pass leaves to be done until the next."""

    period: float
    grace: float
    python: str
    overrides: Path
    log: str
    unsaved: Unsaved
    is_awaited: bool = False
    """The master does not have the watcher as ready, as after any condor_on."""


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGHUP, *_ENDINGS])
    for ending in _ENDINGS:
        signal.signal(ending, lambda *_: sys.exit(0))  # any other status is a crash to the master
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)
    config, master, code = Config.load(try_first=False).of(WATCHER), os.getppid(), _changed_at(htcondor_medic.__file__)
    _leave_root(config)
    plan, passes_alone, alone_since = _plan(config, Unsaved()), 0, 0.0
    python = plan.python
    # It outlives a master that was killed for just long enough to report that, however slow its passes then are.
    while passes_alone <= _LAST_PASSES or time.monotonic() - alone_since < plan.grace + 2 * plan.period:
        started, seen = time.monotonic(), _reasons_for_a_pass(plan)
        if isinstance(new_plan := attempt(_MOST_SECONDS, partial(_one_pass, plan.unsaved)), NextPass):
            plan = new_plan
            if plan.is_awaited:
                with contextlib.suppress(MedicError):
                    watcher_ad.report_ready(config)
        if plan.python and not plan.unsaved and (plan.python != python or _changed_at(htcondor_medic.__file__) != code):
            _upgrade(plan.python)
        _wait(started + plan.period, plan, seen)
        if os.getppid() != master:
            passes_alone, alone_since = passes_alone + 1, alone_since or time.monotonic()


def _one_pass(unsaved: Unsaved) -> NextPass:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.environ.pop("CONDOR_PRIVATE_INHERIT", None)  # the daemons' session keys are not for MEDIC_NOTIFY
    bindings().reload_config()
    config = Config.load(try_first=False).of(WATCHER)
    if config.evaluate("CONDOR_MEDIC_RETIRED") or not config.get("CONDOR_MEDIC_PYTHON"):
        _retire(config)
        return _plan(config, unsaved)
    result = run_hook_pass(config, read_settings(config), unsaved=unsaved)
    own = result.probes.value(OWN_DAEMONS) if result else None
    watcher = own.children.get(WATCHER_IN_DAEMON_LIST) if own else None
    return _plan(config, unsaved)._replace(is_awaited=bool(watcher and watcher.state == "Startup"))


def _retire(config: Config) -> None:
    """Takes the ad back, before the watcher is uninstalled."""
    verdict = HookDirectory(config).verdict
    if verdict.exists():
        watcher_ad.withdraw(config)
        verdict.unlink()  # which tells `uninstall` that this is done


def _plan(config: Config, unsaved: Unsaved) -> NextPass:
    settings, path = read_settings(config), HookDirectory(config).path / override_file.NAME
    return NextPass(
        settings.period, settings.grace, config.get("CONDOR_MEDIC_PYTHON"), path, config.get("LOG"), unsaved
    )


def _wait(until: float, plan: NextPass, seen: object) -> None:
    """Waits for the next pass. A reconfig ends the wait too."""
    while not signal.sigtimedwait([signal.SIGHUP], min(1.0, max(0.1, until - time.monotonic()))):
        if time.monotonic() >= until or _reasons_for_a_pass(plan) != seen:
            return


def _reasons_for_a_pass(plan: NextPass) -> object:
    """Changes with a new silence or pause, and when LOG fills: the master will then soon exit, and end the watcher."""
    is_full = False
    with contextlib.suppress(OSError):
        is_full = os.statvfs(plan.log).f_bavail == 0
    return _changed_at(plan.overrides), is_full


def _upgrade(python: str) -> None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        subprocess.run([python, "-I", "-c", f"import {_MODULE}"], check=True, capture_output=True, timeout=60)
        signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
        try:
            os.execv(python, [python, "-I", "-m", _MODULE])
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)


def _leave_root(config: Config) -> None:
    """Switches to the daemons' account.

    The master starts it as root where the daemons' account is known only by CONDOR_IDS.
    """
    if os.geteuid() == 0:
        if not (account := daemon_account(config)):
            sys.exit("The watcher does not run as root, and found no account of the daemons.")
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)


def _changed_at(path: str | Path) -> int | None:
    """When the file last changed.

    An installer may give a new file an old time of modification, but not an old time of change.
    """
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


if __name__ == "__main__":
    main()
