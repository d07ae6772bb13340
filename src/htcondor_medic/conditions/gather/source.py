"""Where the facts come from."""

from __future__ import annotations

from typing import NamedTuple

from htcondor_medic.condor.by_tools import ByTools
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.settings import FaultNames, Settings


class Source(NamedTuple):
    client: Client
    config: Config
    schedd: Daemon
    is_local: bool = True
    """The schedd runs on this host."""
    collector: str | None = None
    """If it is not the one that the configuration names."""

    @property
    def settings(self) -> Settings:
        """Our knobs, apart from those that name faults."""
        return Settings.read(self.config.of("schedd"), FaultNames((), (), ()))

    @property
    def tools(self) -> ByTools:
        """For what only HTCondor's own programs can ask on every version."""
        return ByTools(self.config)
