"""The calls that change a queue or a slot. Only healing and the publishing of job attributes may import this.

Each blocks, so callers run it under a deadline.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TypeVar

from htcondor_medic.attributes import job_id
from htcondor_medic.condor.by_bindings import location, medic_errors
from htcondor_medic.condor.by_tools import ByTools
from htcondor_medic.condor.classads import is_job, literal
from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.condor.connect import bindings_fit, client_for
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.errors import Denied, MedicError, TimedOut

T = TypeVar("T")

BATCH = 1000
_NEVER_HUNG = 10 * 365 * 86400
"""The master kills a program that sends no further keep-alive within so many seconds."""

Values = Sequence[tuple[str, str]]
"""Attributes and the expressions to give them, in order."""


def batches(jobs: Sequence[T]) -> list[list[T]]:
    """Splits jobs into the parts for one edit each. An edit blocks the schedd, so one call takes only so many jobs."""
    return [list(jobs[at : at + BATCH]) for at in range(0, len(jobs), BATCH)]


def edit_matching(config: Config, schedd: Daemon, constraint: str, values: Values) -> None:
    """Edits the jobs that match. Unlike in HTCondor, it is no error if none does."""
    try:
        _edit(config, schedd, constraint, values)
    except (Denied, TimedOut):
        raise
    except MedicError:
        if client_for(config).jobs(schedd, ("ProcId",), constraint, 1):
            raise


def edit_jobs(config: Config, schedd: Daemon, jobs: Sequence[str], values: Values) -> None:
    """One job that has left the queue fails a whole edit, so a failed edit is retried on those that remain."""
    for _ in range(5):
        try:
            return _edit(config, schedd, jobs, values)
        except (Denied, TimedOut):
            raise
        except MedicError:
            left = [job_id(ad) for ad in client_for(config).jobs(schedd, ("ClusterId", "ProcId"), is_job(jobs))]
            if len(left) == len(jobs):
                raise
            if not left:
                return None
            jobs = left
    return edit_matching(config, schedd, is_job(jobs), values)


def _edit(config: Config, schedd: Daemon, jobs: Sequence[str] | str, values: Values) -> None:
    if bindings_fit(config):
        with medic_errors():
            queue = bindings().Schedd(location(schedd))
            for name, value in values:
                queue.edit(jobs if isinstance(jobs, str) else list(jobs), name, value)
    else:
        which = ["-constraint", jobs] if isinstance(jobs, str) else jobs
        ByTools(config).run("condor_qedit", *which, *(f"{name}={value}" for name, value in values), schedd=schedd)


def force_remove(config: Config, schedd: Daemon, constraint: str, reason: str) -> None:
    """By `condor_rm`, since `Schedd.act` drops the reason, from which the owner learns why the job has gone."""
    ByTools(config).run("condor_rm", "-addr", schedd.address, "-forcex", "-reason", reason, "-constraint", constraint)


def vacate(config: Config, startd: Daemon, slot: str) -> None:
    """Vacates one slot."""
    if "@" not in slot:
        raise MedicError(f"HTCondor would take {slot} for a host's name, and vacate all of its slots")
    if not (bindings_fit(config) and hasattr(bindings().Startd, "vacateSlot")):
        # Many collectors cannot find a startd by a slot's name, so the tool asks the startd itself for the slot.
        # With -addr in place of -pool it would vacate the whole host.
        ByTools(config).run("condor_vacate", "-pool", startd.address, "-name", slot)
        return
    try:
        with medic_errors():
            bindings().Startd(location(startd, "Machine")).vacateSlot(slot)
    except MedicError as error:
        raise _refusal(config, startd) or error from None


def _refusal(config: Config, startd: Daemon) -> Denied | None:
    """Finds out whether a startd has refused this account.

    The bindings do not say when a startd has refused this account.
    """
    try:
        ByTools(config).run("condor_ping", "-verbose", "-address", startd.address, "ADMINISTRATOR")
    except MedicError as error:
        return error if isinstance(error, Denied) else None
    return None


def advertise(config: Config, collector: str, command: str, ad: Mapping[str, object]) -> None:
    """Sends an ad to the collector. The collector does not say whether it took the ad."""
    text = "".join(f"{name} = {literal(value)}\n" for name, value in ad.items() if value is not None)
    ByTools(config).run("condor_advertise", "-pool", collector, "-tcp", command, "-", stdin=text)


def report_ready(config: Config) -> None:
    """Tells the master that this program has started.

    Until a program in DAEMON_LIST does this, its master is not `IsReady`. The master knows it by its pid.
    """
    if bindings_fit(config):  # no tool can send it
        with medic_errors():
            bindings().send_alive(pid=os.getpid(), timeout=_NEVER_HUNG)
