"""The watcher: `python -m htcondor_medic.hooks.watcher`, which the central manager's master starts.

Each pass runs in a child that reads the configuration again, so a reconfig needs no restart and no memory builds up.
Between passes the watcher replaces itself with newer code, once that imports. With `--alone` it has no master.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import htcondor_medic
import htcondor_medic.run.roles.watcher  # once, and not in each pass
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.condor.daemons import WATCHER, WATCHER_IN_DAEMON_LIST, daemon_account, has_watcher
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import read_settings
from htcondor_medic.observe import schedd_reports
from htcondor_medic.observe.own_daemons import OWN_DAEMONS
from htcondor_medic.observe.pool_ads import POOL_ADS
from htcondor_medic.publish import watcher_ad
from htcondor_medic.run.hook import run_hook_pass
from htcondor_medic.store import overrides as override_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.unsaved import Unsaved

_MODULE = "htcondor_medic.hooks.watcher"
_MOST_SECONDS = 300
"""A pass keeps to its own deadlines. This ends one that a dead file server blocks, so that the next can start."""
_LAST_PASSES = 3
_LOOK_EVERY, _LOOK_TIMEOUT = 15, 3
"""In seconds, for the query of the schedds' ads between two passes."""
_ALONE = "--alone"
_OF_THE_FAMILY = ("_CONDOR_ANCESTOR_", "CONDOR_INHERIT", "CONDOR_PRIVATE_INHERIT")
_ENDINGS = (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT)


class NextPass(NamedTuple):
    """What a pass leaves to be done until the next."""

    period: float
    grace: float
    python: str
    overrides: Path
    unsaved: Unsaved
    is_awaited: bool = False
    """The master does not have the watcher as ready, as after any condor_on."""
    master_answers: bool = False
    knobs: Mapping[str, str] = {}
    """The last configuration that could be read."""
    schedds: Mapping[str, int] = {}
    """When each one's findings last changed."""


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGHUP, *_ENDINGS])
    for ending in _ENDINGS:
        signal.signal(ending, lambda *_: sys.exit(0))  # any other status is a crash to the master
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)
    config, master = Config.load(try_first=False).of(WATCHER), os.getppid()
    if _ALONE in sys.argv and not has_watcher(config):  # systemd starts it on any host whose master fails
        return
    _leave_root(config)
    plan = _plan(config, Unsaved())
    if _ALONE not in sys.argv:
        plan = _run_under(master, config, plan)
    _run_alone(plan)


def _run_under(master: int, config: Config, plan: NextPass) -> NextPass:
    """Runs passes for as long as that master is the parent, or until newer code can replace this process."""
    python, code = plan.python, _changed_at(htcondor_medic.__file__)
    with _restarted_if_killed():
        while os.getppid() == master:
            started, overridden_at = time.monotonic(), _changed_at(plan.overrides)
            plan = _pass_in_child(plan)
            if plan.is_awaited:
                with contextlib.suppress(MedicError):
                    watcher_ad.report_ready(config)
            is_outdated = (plan.python, _changed_at(htcondor_medic.__file__)) != (python, code)
            if is_outdated and plan.python and not plan.unsaved and _imports(plan.python):
                break
            _wait(started + plan.period, plan, overridden_at)
    if os.getppid() == master:
        signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
        os.execv(plan.python, [plan.python, "-I", "-m", _MODULE])
    return plan


def _run_alone(plan: NextPass) -> None:
    """Runs just enough passes to report that the master is gone, however slow they are. A new master ends them.

    It goes on while it cannot store what it has announced, which the next watcher would announce again.
    """
    began = time.monotonic()
    for number in itertools.count(1):
        started, plan = time.monotonic(), _pass_in_child(plan._replace(master_answers=False))
        has_reported = number >= _LAST_PASSES and started - began >= plan.grace + plan.period
        if plan.master_answers or (has_reported and not (plan.unsaved and plan.python)):
            return
        time.sleep(max(0, started + plan.period - time.monotonic()))


@contextlib.contextmanager
def _restarted_if_killed() -> Iterator[None]:
    """Keeps a shell that starts the watcher again, alone, if it is killed meanwhile.

    A master that exits on an error, as when LOG is full, first kills its children and all their descendants. It knows
    those by their parents and by variables in their environment, so the shell has neither. The shell waits on a pipe.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_FAMILY)}
    waits = 'exec 3<&0; (read -r _ <&3 || exec "$@") &'
    command = ["/bin/sh", "-c", waits, "sh", sys.executable, "-I", "-m", _MODULE, _ALONE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as shell:
        shell.wait()
        try:
            yield
        finally:
            shell.communicate(b"\n")


def _pass_in_child(plan: NextPass) -> NextPass:
    new_plan = attempt(_MOST_SECONDS, partial(_one_pass, plan.unsaved, plan.knobs))
    return new_plan if isinstance(new_plan, NextPass) else plan


def _one_pass(unsaved: Unsaved, last_knobs: Mapping[str, str]) -> NextPass:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.environ.pop("CONDOR_PRIVATE_INHERIT", None)  # the daemons' session keys are not for MEDIC_NOTIFY
    config = Config.reload(last_knobs).of(WATCHER)
    if config.evaluate("CONDOR_MEDIC_RETIRED") or not config.get("CONDOR_MEDIC_PYTHON"):
        _retire(config)
        return _plan(config, unsaved)
    result = run_hook_pass(config, read_settings(config), unsaved=unsaved)
    own = result.probes.value(OWN_DAEMONS) if result else None
    watcher = own.children.get(WATCHER_IN_DAEMON_LIST) if own else None
    pool = result.probes.value(POOL_ADS) if result else None
    return _plan(config, unsaved)._replace(
        schedds=schedd_reports.changed_at(pool.schedds if pool else ()),
        is_awaited=bool(watcher and watcher.state == "Startup"),
        master_answers=bool(own and own.master is Reachability.ANSWERED),
    )


def _retire(config: Config) -> None:
    """Takes the ad back, before the watcher is uninstalled."""
    verdict = HookDirectory(config).verdict
    if verdict.exists():
        watcher_ad.withdraw(config)
        verdict.unlink()  # which tells `uninstall` that this is done


def _plan(config: Config, unsaved: Unsaved) -> NextPass:
    settings, path = read_settings(config), HookDirectory(config).path / override_file.NAME
    return NextPass(
        settings.period, settings.grace, config.get("CONDOR_MEDIC_PYTHON"), path, unsaved, knobs=config.to_dict()
    )


def _wait(until: float, plan: NextPass, overridden_at: int | None) -> None:
    """Waits for the next pass.

    A reconfig ends the wait, and so do a new silence or pause, and the update of a schedd whose findings have waited
    for it.
    """
    looked = time.monotonic()
    while not signal.sigtimedwait([signal.SIGHUP], min(1.0, max(0.1, until - time.monotonic()))):
        now = time.monotonic()
        if now >= until or _changed_at(plan.overrides) != overridden_at:
            return
        if plan.schedds and looked + _LOOK_EVERY <= now < until - _LOOK_TIMEOUT:
            looked = now
            if attempt(_LOOK_TIMEOUT, partial(_has_newer_ad, plan)) is True:
                return


def _has_newer_ad(plan: NextPass) -> bool:
    return schedd_reports.has_newer_ad(client_for(Config.reload(plan.knobs).of(WATCHER)), plan.schedds)


def _imports(python: str) -> bool:
    try:
        subprocess.run([python, "-I", "-c", f"import {_MODULE}"], check=True, capture_output=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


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
