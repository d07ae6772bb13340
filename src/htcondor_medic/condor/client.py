"""Queries to the daemons. Each blocks, so callers run it under a deadline. Writing calls are in `actions`."""

from __future__ import annotations

import abc
import re
from collections.abc import Sequence
from typing import Any, Literal

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.classads import to_plain
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.errors import Denied, MedicError, TimedOut
from htcondor_medic.text import safe

Kind = Literal[
    "Startd", "StartDaemon", "Schedd", "Submitter", "Master", "Negotiator", "Collector", "Accounting", "Generic", "Any"
]


class Client(abc.ABC):
    """Failures are raised as `MedicError`, `TimedOut` or `Denied`.

    A `classad2.ClassAd` cannot leave the process that has the deadline, so work on it there.
    """

    @abc.abstractmethod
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
        """Ads from the pool's collector, or from the collector or daemon at the address `at`.

        With no `attributes` they are whole. Asked for "Startd" ads, a startd gives its slots, and a schedd gives the
        slots that it has claimed.
        """

    @abc.abstractmethod
    def job_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Any]:
        """Jobs' ads. With no `attributes` they are whole."""

    @abc.abstractmethod
    def group_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str) -> list[Any]:
        """One ad for all the jobs in which these attributes are equal, with `JobCount` and the first and last `JobIds`.

        The schedd applies the constraint to the jobs and then again to these ads, which have only those attributes.
        """

    @abc.abstractmethod
    def factory_classads(self, schedd: Daemon, attributes: Sequence[str], constraint: str) -> list[Any]:
        """The cluster ads of job factories."""

    def total(self, schedd: Daemon, of: Literal["Jobs", "Removed"]) -> int | None:
        """From the counts that the schedd keeps up to date, so it searches nothing. A client need not give it."""
        return None

    def ads(
        self,
        kind: Kind,
        attributes: Sequence[str],
        constraint: str = "true",
        at: str | None = None,
        *,
        statistics: str = "",
    ) -> list[Ad]:
        """As `classads`, in plain values."""
        found = self.classads(kind, attributes, constraint, at, statistics=statistics)
        return [to_plain(ad, attributes) for ad in found]

    def jobs(self, schedd: Daemon, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Ad]:
        """As `job_classads`, in plain values."""
        return [to_plain(ad, attributes) for ad in self.job_classads(schedd, attributes, constraint, limit)]


def failure(message: str) -> MedicError:
    """The error for one of HTCondor's messages."""
    message = re.sub(r"\?addrs=[^>]*", "", message.partition("Extra Info:")[0])
    message = safe(" ".join(message.split()), 300)
    if re.search("AUTHENTICATE:100[34]|DENIED|[Pp]ermission denied|SECMAN:2010", message):
        return Denied(message)
    return TimedOut(message) if re.search("did not respond|timed out|timeout", message) else MedicError(message)
