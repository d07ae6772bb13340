"""Chooses between the bindings and the host's own tools.

Newer bindings cannot authenticate by FS to older daemons, and the security check that stops them must stay on. So
where the host's HTCondor is older than the bindings, its own tools make the calls.
"""

from __future__ import annotations

from htcondor_medic.condor.by_bindings import ByBindings
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.condor.daemons import local_daemon, release_in


def client_for(config: Config) -> Client:
    if bindings_fit(config):
        return ByBindings(config)
    from htcondor_medic.condor.by_tools import ByTools

    return ByTools(config)


def bindings_fit(config: Config) -> bool:
    ours = release_in(bindings().version())
    daemons = (local_daemon(config, kind) for kind in ("startd", "schedd", "master"))
    return next((daemon.release for daemon in daemons if daemon and daemon.release), ours) >= ours
