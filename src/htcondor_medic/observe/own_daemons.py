"""This host's master, and the daemons that it should run."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from htcondor_medic.condor import master
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import local_daemon
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.condor.master import Child
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError, TimedOut
from htcondor_medic.observe import processes
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import probe_ports
from htcondor_medic.observe.lock import INSTANCE_LOCK, Lock
from htcondor_medic.observe.probe import Observations, Probe

_MASTER_TIMEOUT = 8
_COLLECTOR_TIMEOUT = 10
_RESTART = 3
"""Seconds for which a daemon that is told to restart does not run."""


class OwnDaemons(NamedTuple):
    master: Reachability
    children: Mapping[str, Child]
    """Without the master, and without a high-availability standby."""
    stopped: frozenset[str] = frozenset()
    """Those that a signal has stopped."""
    silent: frozenset[str] = frozenset()
    """Those that were asked, and did not answer."""
    service_failure: str = ""
    """systemd's word for how the master has ended, if it has started this watcher for that reason."""


def _observe(context: PassContext, seen: Observations) -> OwnDaemons:
    own = _ask_master(context, seen[INSTANCE_LOCK])
    if context.by_hand and (own.master is Reachability.GONE or any(_is_missing(one) for one in own.children.values())):
        time.sleep(_RESTART)
        own = _ask_master(context, INSTANCE_LOCK.run(context, seen))
    running = {name: processes.process(child.pid) for name, child in own.children.items() if child.pid}
    own = own._replace(stopped=frozenset(name for name, process in running.items() if process and process.stopped))
    if "COLLECTOR" in running and not own.stopped and (address := own.children["COLLECTOR"].address):
        calls = {address: lambda client: client.ads("Negotiator", ("Name",), "false", address)}
        if context.daemons.ask(calls, _COLLECTOR_TIMEOUT)[address] is Reachability.SILENT:
            return own._replace(silent=frozenset(["COLLECTOR"]))
    return own


def _is_missing(child: Child) -> bool:
    return not child.pid and not child.is_off


def _ask_master(context: PassContext, lock: Lock) -> OwnDaemons:
    config = context.config.of("master")
    if lock.holder and lock.holder.stopped:
        return OwnDaemons(Reachability.SILENT, {})
    if not _may_run(config, lock):
        return OwnDaemons(Reachability.GONE, {}, service_failure=os.environ.get("SERVICE_RESULT", ""))
    answer = attempt(context.daemons.budget.up_to(_MASTER_TIMEOUT), partial(master.children, config))
    if not isinstance(answer, MedicError):
        standby = {name.upper() for name in config.words("MASTER_HA_LIST")}
        standby.update(name for name in answer if config.get(f"MASTER_{name}_CONTROLLER"))
        wanted = {name: one for name, one in answer.items() if name != "MASTER" and (one.pid or name not in standby)}
        return OwnDaemons(Reachability.ANSWERED, wanted)
    if isinstance(answer, TimedOut):
        return OwnDaemons(Reachability.SILENT, {})
    raise answer


def _may_run(config: Config, lock: Lock) -> bool:
    """Whether a master may be running. In a container, /proc may not show the master. Its port still does."""
    if lock.displaced or (lock.holder and lock.holder.name == "condor_master"):
        return True
    daemon = local_daemon(config, "master")
    return bool(daemon and probe_ports([daemon.address]).get(daemon.address) is Reachability.SILENT)


OWN_DAEMONS = Probe("this host's daemons", _observe, needs=[INSTANCE_LOCK])
