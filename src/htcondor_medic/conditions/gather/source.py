"""Where the facts come from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from htcondor_medic.commands import Target
from htcondor_medic.condor.by_tools import ByTools
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.condor.router import has_router, routes_elsewhere
from htcondor_medic.settings import FaultNames, Settings


class Source(NamedTuple):
    client: Client
    config: Config
    schedd: Daemon
    is_local: bool = True
    """The schedd runs on this host."""
    collector: str | None = None
    """If it is not the one that the configuration names."""
    samples: Mapping[str | None, Sequence[dict[str, Any]]] = {}
    """By collector: a few whole slot ads of a large pool, if they were read beforehand."""

    @property
    def settings(self) -> Settings:
        """Our knobs, apart from those that name faults."""
        return Settings.read(self.config.of("schedd"), FaultNames((), (), ()))

    @property
    def has_router(self) -> bool:
        return self.is_local and has_router(self.config)

    @property
    def target(self) -> Target:
        """What a command must name. On a compute element, the usual tools act on the batch system's queue."""
        if not self.is_local:
            return Target(self.schedd.name, self.collector or "")
        collectors = self.config.words("COLLECTOR_HOST") if routes_elsewhere(self.config) else []
        return Target(self.schedd.name, collectors[0]) if collectors else Target()

    @property
    def tools(self) -> ByTools:
        """For what only HTCondor's own programs can ask on every version."""
        return ByTools(self.config)
