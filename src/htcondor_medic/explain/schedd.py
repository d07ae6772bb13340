"""Finds the schedd that has the jobs, and says what it means if that schedd does not answer."""

from __future__ import annotations

from functools import partial

from htcondor_medic.attributes import string
from htcondor_medic.conditions.answers import Answer
from htcondor_medic.conditions.gather.queue import read_schedd
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.rules.faults import is_of_lost_host
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.condor.classads import any_of, quote
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.condor.daemons import Daemon, is_listed, local_daemon
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.condor.master import has_ever_run
from htcondor_medic.condor.ports import Reachability, probe_port
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.explain.collector import ask_collector
from htcondor_medic.facts.schedd import is_hung
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.observe.watcher_findings import findings_of_watcher
from htcondor_medic.text import safe

_SECOND_TRY = 5
_KEEP_THE_QUEUE = "Do not delete job_queue.log: it is the queue, and every job would be lost."


class ScheddFailure(MedicError):
    """The schedd is down or silent. That is itself the answer."""

    def __init__(self, schedd: str, fault: str, cause: str, reason: str, advice: Advice, error: str = "") -> None:
        super().__init__(reason)
        evidence = (Evidence("query", None, safe(error)),) if error else ()
        self.schedd = schedd
        self.answer = Answer(Verdict(fault, cause, False, reason, advice, evidence), {}, (), reason, advice)


def find_schedd(config: Config, name: str | None, pool: str | None) -> Source:
    """The schedd of that name, or else this host's, or else the pool's only one."""
    client, name = client_for(config), name or config.get("SCHEDD_HOST")
    if not name:
        if found := local_daemon(config, "schedd"):
            return Source(client, config, found, collector=pool)
        if is_listed(config, "SCHEDD") and config.get("SCHEDD_ADDRESS_FILE") and has_ever_run(config):
            raise _down(config, pool, config.get("FULL_HOSTNAME"))
    constraint = any_of(f"{part} == {quote(name)}" for part in ("Name", 'split(Name, ".")[0]')) if name else "true"
    ads = ask_collector(client, pool, "Schedd", ["Name", "MyAddress", "CondorVersion"], constraint)
    ads = [ad for ad in ads if string(ad, "Name").lower() == name.lower()] or ads
    if len(ads) != 1 and not name:
        raise MedicError(f"this host has no schedd, and the pool has {len(ads) or 'none'}; to ask one, give its name")
    if len(ads) != 1:
        raise MedicError(f"the collector knows {'more than one' if ads else 'no'} schedd called {name}")
    schedd = Daemon(*(string(ads[0], attribute) for attribute in ("MyAddress", "Name", "CondorVersion")))
    return Source(client, config, schedd, is_local=False, collector=pool)


def schedd_failure(source: Source, error: MedicError, waited: float) -> MedicError:
    """The error to raise for a query of the queue that failed after so many seconds."""
    name, address = source.schedd.name, Address.parse(source.schedd.address)
    plain = MedicError(f"cannot read the queue of {name}: {error}")
    if isinstance(error, Denied) or not address or address.brokered:
        return plain
    reach = attempt(_SECOND_TRY, partial(probe_port, address))
    if reach is Reachability.GONE:
        return _down(source.config, source.collector, name, str(error))
    if not is_hung(reach is Reachability.SILENT, waited):
        return plain
    if not isinstance(attempt(_SECOND_TRY, partial(read_schedd, source)), MedicError):
        return MedicError(f"the schedd {name} answers, but was too slow to give its jobs ({error}); try again")
    from htcondor_medic.faults.schedd_unresponsive import FAULT

    finding = FAULT.finding("Unknown", host_of(name), {})
    reason = f"{finding.reason} Its jobs are still in the queue, but none can start or finish while that lasts."
    return ScheddFailure(name, finding.fault, finding.cause, reason, finding.advice, str(error))


def _down(config: Config, pool: str | None, schedd: str, error: str = "") -> ScheddFailure:
    """The failure of a schedd that is not running, with the watcher's finding if there is one."""
    from htcondor_medic.faults.daemon_down import FAULT

    is_down = f"The schedd {schedd} is not running. Its queue is kept on disk, and its jobs go on when it is back."
    for finding in findings_of_watcher(config, pool):
        if is_of_lost_host(finding) and finding.host == host_of(schedd) and finding.daemon in (None, "schedd"):
            advice = finding.advice._replace(text=f"{_KEEP_THE_QUEUE} {finding.advice.text}")
            return ScheddFailure(schedd, finding.fault, finding.cause, f"{is_down} {finding.reason}", advice, error)
    step = f"Run condor_medic check on the schedd's host, then start the schedd. {_KEEP_THE_QUEUE}"
    return ScheddFailure(schedd, FAULT.name, "NotRunning", is_down, Advice(Who.ADMIN, step), error)
