"""`condor_medic explain`: why a job is not getting anywhere, what is wrong with a slot, or what a fault means."""

from __future__ import annotations

import json
import re
import shutil
import time
from collections.abc import Sequence

import click

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.render import to_text
from htcondor_medic.model import Status, Unchecked
from htcondor_medic.text import safe

from .output import json_option

_JOB_ID = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")


@click.command()
@click.argument("subjects", nargs=-1, metavar="[JOB... | SLOT | FAULT]")
@click.option("--owner", "owners", multiple=True, metavar="USER", help="Explain this user's jobs.")
@click.option("--all-users", is_flag=True, help="Explain everyone's jobs.")
@click.option("--name", metavar="SCHEDD", help="The schedd that has the jobs, if not this host's.")
@click.option("--pool", metavar="HOST[:PORT]", help="The collector to ask, if not this pool's.")
@json_option
def explain(
    subjects: Sequence[str], owners: Sequence[str], all_users: bool, name: str | None, pool: str | None, as_json: bool
) -> int:
    """Say why a job is not getting anywhere, who must act, and what to do.

    JOB is an id such as 12.3, a cluster, or a DAG. With no id, your own jobs are explained.
    SLOT is a slot's name or a host's. FAULT is a name such as ClaimFailure. JSON is for jobs only.

    Exits 0 if it could explain, whatever it found, and 3 if not.
    """
    ids = [match for subject in subjects if (match := _JOB_ID.fullmatch(subject))]
    if len(ids) == len(subjects):
        jobs = list(dict.fromkeys(".".join(str(int(part)) for part in match.groups() if part) for match in ids))
        return _jobs(jobs, owners, all_users, name, pool, as_json)
    if len(subjects) > 1 or owners or all_users or as_json:
        raise click.UsageError("Give job ids such as 12.3. Or give one slot or one fault, with no option but --pool.")

    from htcondor_medic.faults.catalog import FAULTS

    fault = next((fault for fault in FAULTS if fault.lower() == subjects[0].lower()), None)
    return _fault(fault, pool) if fault else _slots(subjects[0], pool, list(FAULTS))


def _jobs(
    ids: Sequence[str], owners: Sequence[str], all_users: bool, name: str | None, pool: str | None, as_json: bool
) -> int:
    config = Config.load()  # before anything imports the bindings, which end the process over a bad configuration

    from htcondor_medic.conditions.answers import to_dict
    from htcondor_medic.explain.inquiry import Inquiry, inquire
    from htcondor_medic.explain.job_files import own_name
    from htcondor_medic.explain.jobs import explain_jobs
    from htcondor_medic.explain.schedd import ScheddFailure, find_schedd

    if not (ids or owners or all_users):
        if not own_name():
            raise MedicError("this account has no name: give --owner, or a job's id")
        owners = [own_name()]
    try:
        inquiry = inquire(find_schedd(config, name, pool), ids, owners)
        status = Status.UNKNOWN.exit_code if inquiry.missing else 0
    except ScheddFailure as failure:
        inquiry, status = Inquiry(failure.schedd, answers=[failure.answer]), Status.UNKNOWN.exit_code
    if as_json:
        missing = [Unchecked(f"job {job}", "it is not in the queue or the history") for job in inquiry.missing]
        click.echo(json.dumps(to_dict(inquiry.answers, [*inquiry.unchecked, *missing]), indent=2))
    elif ids or inquiry.answers:
        click.echo(to_text(explain_jobs(inquiry, time.time()), time.time(), _width()))
    else:
        click.echo(safe(f"The queue of {inquiry.schedd} has no jobs of {' or '.join(owners) or 'anyone'}."))
    return status


def _fault(name: str, pool: str | None) -> int:
    from htcondor_medic.explain.fault import describe_fault, find_reporters
    from htcondor_medic.faults.catalog import FAULTS

    reporters: list[Ad] | MedicError
    try:
        reporters = find_reporters(client_for(Config.load()), pool, name)
    except MedicError as error:
        reporters = error
    click.echo(describe_fault(FAULTS[name], reporters, _width()))
    return 0


def _slots(name: str, pool: str | None, faults: Sequence[str]) -> int:
    import difflib

    from htcondor_medic.explain.slots import explain_slots, find_slots, host_sections, local_findings

    try:
        config = Config.load()
        slots = find_slots(client_for(config), pool, name)
        of_hosts = host_sections(config, pool, name, slots, time.time())
        if not (slots or of_hosts):
            raise MedicError("the collector has no slot or host of that name")
    except MedicError as error:
        hint = "".join(f". Did you mean {fault}?" for fault in difflib.get_close_matches(name, faults, 1))
        raise MedicError(f'"{name}" is no job id and no fault, and {error}{hint}') from None
    click.echo(to_text(explain_slots(slots, local_findings(config, slots), of_hosts), time.time(), _width()))
    return 0


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 110)
