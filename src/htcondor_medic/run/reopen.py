"""The admin says that a host is fixed."""

from __future__ import annotations

import time

from htcondor_medic.condor.config import Config
from htcondor_medic.faults.black_hole import on_host, on_schedd
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.logs.failures import subject_of_series
from htcondor_medic.model import Role
from htcondor_medic.run.plan import role_of
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory


def reopen(config: Config, host: str) -> bool:
    """Clears the host's failures from the state of one daemon's hook, and says whether they had proven a fault."""
    directory, role = HookDirectory(config), role_of(config)
    if not directory.state.exists() or (role is Role.STARTD and host != config.get("FULL_HOSTNAME").lower()):
        return False
    with directory.locked(wait=60):
        state, now = state_file.load(directory.state), time.time()
        was_proven = (
            on_host.clear(state.memory, now) if role is Role.STARTD else on_schedd.clear(state.memory, host, now)
        )
        failures, own_host = state.memory.history.failures, config.get("FULL_HOSTNAME").lower()
        for fault in (fault for fault in FAULTS.values() if fault.ends_on_success):
            for series in (one for one in failures.of(fault.name) if (one.host or own_host) == host):
                was_proven |= f"{fault.name} {subject_of_series(host, series.daemon)}" in state.ages
                failures.drop(series)
        for name in FAULTS:
            state.memory.not_retested(name, host, "an admin ran condor_medic reopen")
        state_file.save(directory.state, state)
    return was_proven
