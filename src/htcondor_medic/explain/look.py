"""Everything that `explain` reads: only what an ordinary user may, and each under a deadline."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from htcondor_medic.attributes import Ad, cluster_of
from htcondor_medic.condor.address import host_of
from htcondor_medic.condor.classads import any_of, quote
from htcondor_medic.condor.client import Kind, failure
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.condor.daemons import Daemon, local_daemon
from htcondor_medic.condor.deadline import attempt, gather, within
from htcondor_medic.errors import MedicError, TimedOut, describe
from htcondor_medic.explain import queue as q
from htcondor_medic.explain.answer import clock, number_in, text_in
from htcondor_medic.explain.jobs import alike
from htcondor_medic.explain.queue import JOB_ATTRIBUTES, Matching, Queue, job_id
from htcondor_medic.explain.slots import SLOT_ATTRIBUTES
from htcondor_medic.model import Finding, Report, Unchecked
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass

DEADLINE = 15
MAX_JOBS = 2000
"""Of each kind: with a fault, held, and the rest."""
MAX_ANALYSES = 20
MAX_DAG_DEPTH = 20

_FAULTY = "MedicFault isnt undefined"
_KINDS = (
    _FAULTY,
    f"MedicFault is undefined && JobStatus == {q.HELD}",
    f"MedicFault is undefined && JobStatus != {q.HELD}",
)
_HOOK = "faults of the pool"


class ScheddSilent(TimedOut):
    """The schedd let the deadline pass."""


class Look:
    def __init__(self, config: Config, name: str | None = None, pool: str | None = None) -> None:
        self._config, self._name, self._pool = config, name, pool
        self._client = client_for(config)
        self._gaps: list[Unchecked] = []

    def slots(self, name: str) -> list[Ad]:
        """By a slot's name, with or without its host, or by a host's, with or without its domain."""
        word = quote(name)
        parts = ("Name", "Machine", 'split(Name, "@")[0]', 'split(Machine, ".")[0]')
        return self._ads("Startd", SLOT_ATTRIBUTES, any_of(f"{part} == {word}" for part in parts))

    def slot_findings(self, slots: Sequence[Ad]) -> tuple[Finding, ...]:
        """The startd hook's findings with their evidence, if these slots are all this host's."""
        here = self._config.get("FULL_HOSTNAME").lower()
        hosts = {host_of(text_in(slot, "Name")) for slot in slots}
        try:
            return self._last_pass("startd").report.findings if hosts == {here} else ()
        except (OSError, MedicError):
            return ()

    def sightings(self, fault: str) -> list[Ad]:
        has_it = f"member({quote(fault)}, MedicFaults)"
        return self._ads("Schedd", ["Name"], has_it) + self._ads("Startd", ["Name"], has_it)

    def schedd(self) -> Daemon:
        name = self._name or self._config.get("SCHEDD_HOST")
        if not name:
            if found := local_daemon(self._config, "schedd"):
                return found
            raise MedicError("no schedd runs on this host; to ask another, give its name")
        ads = self._ads("Schedd", ["Name", "MyAddress", "CondorVersion"], _is_schedd(name))
        ads = [ad for ad in ads if text_in(ad, "Name").lower() == name.lower()] or ads
        if len(ads) != 1:
            raise MedicError(f"the collector knows {'more than one' if ads else 'no'} schedd called {name}")
        return Daemon(*(text_in(ads[0], attribute) for attribute in ("MyAddress", "Name", "CondorVersion")))

    def queue(self, schedd: Daemon, ids: Sequence[str], owners: Sequence[str], now: float) -> Queue:
        """The jobs with these ids or owners; with neither, all. An id is "12" or "12.3"."""
        terms = [*map(_has_id, ids), *(f"Owner == {quote(owner)}" for owner in owners)]
        jobs = self._with_nodes(schedd, self._jobs(schedd, any_of(terms) if terms else "true"))
        present = {name for job in jobs for name in (job_id(job), cluster_of(job_id(job)))}
        history = {name: self._history(schedd, name) for name in ids if name not in present}
        waiting = [group[0] for group in alike(filter(q.awaits_a_match, jobs), now)][:MAX_ANALYSES]
        matching = self._matching(schedd, list(map(job_id, waiting)))
        queue = Queue(
            schedd.name,
            schedd.version,
            tuple(jobs),
            gone=tuple(ad for ad in history.values() if ad),
            missing=tuple(name for name, ad in history.items() if not ad),
            matching=matching,
            ahead=self._ahead(schedd, waiting),
            machines=self._machines() if any(result.matches <= 0 for result in matching.values()) else (),
        )
        report = self._hook_report(schedd, now) if jobs else Report()
        unchecked = tuple(dict.fromkeys([*report.unchecked, *self._gaps]))
        return replace(queue, watched=not report.unchecked, findings=report.findings, unchecked=unchecked)

    def _jobs(self, schedd: Daemon, constraint: str, kinds: Sequence[str] = _KINDS) -> list[Ad]:
        """Each kind has its own limit, so that a long queue hides no job in trouble."""
        calls = {
            kind: partial(self._client.jobs, schedd, JOB_ATTRIBUTES, f"({constraint}) && {kind}", MAX_JOBS)
            for kind in kinds
        }
        jobs: list[Ad] = []
        for result in gather(DEADLINE, calls).values():
            if isinstance(result, TimedOut):
                raise ScheddSilent(str(result))
            if isinstance(result, MedicError):
                raise MedicError(f"cannot read the queue of {schedd.name}: {result}")
            if len(result) >= MAX_JOBS:
                self._gaps.append(Unchecked("some jobs", f"only {MAX_JOBS:,} of a kind are read; ask by id for others"))
            jobs += result
        return jobs

    def _with_nodes(self, schedd: Daemon, jobs: list[Ad]) -> list[Ad]:
        known = {job_id(job): job for job in jobs}
        for _ in range(MAX_DAG_DEPTH):
            dags = [f"DAGManJobId == {number_in(job, 'ClusterId')}" for job in jobs if q.is_dag(job)]
            if not dags:
                break
            jobs = [job for job in self._jobs(schedd, any_of(dags)) if job_id(job) not in known]
            known.update((job_id(job), job) for job in jobs)
        return list(known.values())

    def _ahead(self, schedd: Daemon, waiting: list[Ad]) -> tuple[Ad, ...]:
        lines = [f"Owner == {quote(line[0])} && AutoClusterId == {line[1]}" for line in map(q.line_of, waiting) if line]
        return tuple(self._jobs(schedd, f"JobStatus == {q.IDLE} && {any_of(lines)}", [_FAULTY])) if lines else ()

    def _history(self, schedd: Daemon, name: str) -> Ad | None:
        def read() -> Ad | None:
            shape = ("-limit", "1", "-json", "-attributes", ",".join(JOB_ATTRIBUTES))
            ads = json.loads(
                self._tool("condor_history", *self._aim(schedd), name, *shape).strip() or "[]", strict=False
            )
            return {attribute: value for attribute, value in ads[0].items() if value is not None} if ads else None

        result = attempt(DEADLINE, read)
        if isinstance(result, MedicError):
            self._gaps.append(Unchecked("the history", str(result)))
            return None
        return result

    def _matching(self, schedd: Daemon, jobs: list[str]) -> dict[str, Matching]:
        if not jobs:
            return {}
        analyze: Callable[[], str] = partial(self._tool, "condor_q", *self._aim(schedd), "-better-analyze", *jobs)
        text = attempt(2 * DEADLINE, analyze)
        if isinstance(text, MedicError):
            self._gaps.append(Unchecked("which slots match", str(text)))
            return {}
        if results := q.read_analysis(text):
            return results
        # With no slots in the pool, condor_q prints no summary.
        slots = attempt(DEADLINE, lambda: len(self._client.ads("Startd", ["Name"], at=self._pool)))
        return dict.fromkeys(jobs, Matching(0, 0, 0)) if slots == 0 else {}

    def _machines(self) -> tuple[Ad, ...]:
        try:
            return tuple(self._ads("Startd", [f"TotalSlot{name}" for name in q.RESOURCES], "PartitionableSlot"))
        except MedicError as error:
            self._gaps.append(Unchecked("the machines' sizes", str(error)))
            return ()

    def _hook_report(self, schedd: Daemon, now: float) -> Report:
        """From the hook's own file on its host, and from the schedd's ad elsewhere."""
        try:
            if not self._aim(schedd):
                try:
                    last = self._last_pass("schedd")
                    return last.report if last.is_fresh(now) else _stopped(last.checked_at)
                except OSError:
                    pass
            names = ["MedicStatus", "MedicCheckedAt", "MedicUnchecked"]
            ad = next(iter(self._ads("Schedd", names, f"Name == {quote(schedd.name)}")), {})
        except MedicError as error:
            return Report(unchecked=(Unchecked(_HOOK, str(error)),))
        if "MedicStatus" not in ad:
            return Report(unchecked=(Unchecked(_HOOK, f"no medic hook has reported for {schedd.name}"),))
        if "MedicUnchecked" in ad:
            return Report(unchecked=(Unchecked(f"some {_HOOK}", text_in(ad, "MedicUnchecked")),))
        return _stopped(number_in(ad, "MedicCheckedAt")) if ad["MedicStatus"] == "Unknown" else Report()

    def _last_pass(self, role: str) -> LastPass:
        return LastPass.read(HookDirectory(self._config.of(role)).verdict)

    def _ads(self, kind: Kind, attributes: Sequence[str], constraint: str) -> list[Ad]:
        try:
            return within(DEADLINE, lambda: self._client.ads(kind, attributes, constraint, self._pool))
        except MedicError as error:
            raise MedicError(f"cannot ask the collector: {error}") from None

    def _aim(self, schedd: Daemon) -> list[str]:
        """The arguments that turn a tool to another host's schedd."""
        if not (self._name or self._config.get("SCHEDD_HOST")):
            return []
        return ["-name", schedd.name, *(["-pool", self._pool] if self._pool else [])]

    def _tool(self, name: str, *arguments: str) -> str:
        try:
            done = subprocess.run(
                [self._config.tool(name), *arguments], capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise MedicError(f"cannot run {describe(error)}") from None
        if done.returncode:
            raise failure(f"{name}: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout


def _stopped(checked_at: float) -> Report:
    return Report(
        unchecked=(Unchecked(_HOOK, f"the medic hook has stopped; its last pass was at {clock(checked_at)}"),)
    )


def _has_id(name: str) -> str:
    cluster, _, proc = name.partition(".")
    return f"ClusterId == {int(cluster)}" + (f" && ProcId == {int(proc)}" if proc else "")


def _is_schedd(name: str) -> str:
    return any_of(f"{part} == {quote(name)}" for part in ("Name", 'split(Name, ".")[0]'))
