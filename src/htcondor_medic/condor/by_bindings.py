"""The client that uses the official bindings."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from htcondor_medic.condor.client import Client, Kind, failure
from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.errors import Denied, MedicError


class ByBindings(Client):
    def __init__(self, config: Config) -> None:
        self._config = config
        self._htcondor = bindings()

    def classads(
        self,
        kind: Kind,
        attributes: Sequence[str],
        constraint: str = "true",
        at: str | None = None,
        *,
        limit: int = -1,
        statistics: str = "",
    ) -> list[Any]:
        if limit < 0:  # the bindings cannot ask for a limit
            try:
                with medic_errors():
                    collector = self._htcondor.Collector(at) if at else self._htcondor.Collector()
                    ad_type = getattr(self._htcondor.AdType, kind)
                    return list(collector.query(ad_type, constraint, list(attributes), statistics or None))
            except MedicError as error:
                # The bindings say only "Failed communication". The tool says why, or succeeds where they cannot.
                if isinstance(error, Denied) or not self._has_tools():
                    raise
        from htcondor_medic.condor.by_tools import ByTools

        return ByTools(self._config).classads(kind, attributes, constraint, at, limit=limit, statistics=statistics)

    def job_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Any]:
        with medic_errors():
            return list(self._htcondor.Schedd(location(schedd)).query(constraint, list(attributes), limit=limit))

    def group_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str) -> list[Any]:
        return self._query(schedd, attributes, constraint, self._htcondor.QueryOpt.GroupBy)

    def factory_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str) -> list[Any]:
        constraint = f"ProcId is undefined && JobMaterializeDigestFile isnt undefined && ({constraint})"
        return self._query(schedd, attributes, constraint, self._htcondor.QueryOpt.IncludeClusterAd)

    def total(self, schedd: Daemon, of: Literal["Jobs", "Removed"]) -> int | None:
        summary = self._query(schedd, (), "true", self._htcondor.QueryOpt.SummaryOnly, limit=0)
        totals = summary[0] if summary else {}
        counts = [totals.get(f"Allusers{universe}{of}", -1) for universe in ("", "Scheduler")]
        return sum(counts) if min(counts) >= 0 else None

    def _query(
        self, schedd: Daemon, attributes: Sequence[str], constraint: str, options: object, limit: int = -1
    ) -> list[Any]:
        with medic_errors():
            query = self._htcondor.Schedd(location(schedd)).query
            return list(query(constraint, list(attributes), limit=limit, opts=options))

    def _has_tools(self) -> bool:
        tool = self._config.tool("condor_status")
        return any(os.access(os.path.join(directory, tool), os.X_OK) for directory in os.get_exec_path())


def location(daemon: Daemon, kind: str = "Scheduler") -> Any:
    """The ad by which the bindings find a daemon."""
    import classad2

    where = {"Name": daemon.name, "MyAddress": daemon.address, "CondorVersion": daemon.version or bindings().version()}
    return classad2.ClassAd({"MyType": kind, **where})


@contextlib.contextmanager
def medic_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the bindings raise several kinds, which differ by version
        raise failure(str(error)) from None
