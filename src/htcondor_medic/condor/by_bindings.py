"""The client that uses the official bindings."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from htcondor_medic.condor.client import Daemon, Kind, failure, to_plain
from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.model import Ad

if TYPE_CHECKING:
    from htcondor_medic.condor.by_tools import ByTools


class ByBindings:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._htcondor = bindings()

    def ads(self, kind: Kind, attributes: Sequence[str], constraint: str = "true", at: str | None = None) -> list[Ad]:
        try:
            with self._errors():
                collector = self._htcondor.Collector(at) if at else self._htcondor.Collector()
                found = collector.query(getattr(self._htcondor.AdType, kind), constraint, list(attributes))
        except MedicError as error:
            # The bindings say only "Failed communication". The tool says why, or gets through where they cannot.
            return self._tools(error).ads(kind, attributes, constraint, at)
        return [to_plain(ad, attributes) for ad in found]

    def jobs(self, schedd: Daemon, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Ad]:
        with self._errors():
            found = self._htcondor.Schedd(self._location(schedd)).query(constraint, list(attributes), limit=limit)
        return [to_plain(ad, attributes) for ad in found]

    def edit(self, schedd: Daemon, jobs: Sequence[str] | str, values: Sequence[tuple[str, str]]) -> None:
        with self._errors():
            queue = self._htcondor.Schedd(self._location(schedd))
            for name, value in values:
                queue.edit(jobs if isinstance(jobs, str) else list(jobs), name, value)

    def force_remove(self, schedd: Daemon, constraint: str, reason: str) -> None:
        # Schedd.act drops the reason, which is how the job's owner learns why the job went.
        self._tools().force_remove(schedd, constraint, reason)

    def vacate(self, startd: Daemon, slot: str) -> None:
        if not hasattr(self._htcondor.Startd, "vacateSlot"):
            self._tools().vacate(startd, slot)
            return
        try:
            with self._errors():
                self._htcondor.Startd(self._location(startd, "Machine")).vacateSlot(slot)
        except MedicError as error:
            raise (self._tools().refusal(startd, "ADMINISTRATOR") or error) from None

    def _location(self, daemon: Daemon, kind: str = "Scheduler") -> Any:
        import classad2

        version = daemon.version or self._htcondor.version()
        return classad2.ClassAd(
            {"MyType": kind, "Name": daemon.name, "MyAddress": daemon.address, "CondorVersion": version}
        )

    def _tools(self, otherwise: MedicError | None = None) -> ByTools:
        import shutil

        from htcondor_medic.condor.by_tools import ByTools

        if otherwise and (isinstance(otherwise, Denied) or not shutil.which(self._config.tool("condor_status"))):
            raise otherwise
        return ByTools(self._config)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the bindings raise several kinds, which differ by version
            raise failure(str(error)) from None
