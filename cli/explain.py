"""`condor_medic explain`: why a job is not running, what is wrong with a slot, or what a fault means."""

from __future__ import annotations

import difflib
import os
import pwd
import re
import shutil
import time
from collections.abc import Sequence

import click

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.config import Config
from htcondor_medic.diagnose.catalog import FAULTS
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.answer import to_text
from htcondor_medic.explain.fault import describe_fault
from htcondor_medic.explain.jobs import explain_jobs, explain_silence
from htcondor_medic.explain.look import Look, ScheddSilent
from htcondor_medic.explain.slots import explain_slots
from htcondor_medic.model import Status
from htcondor_medic.text import safe

_JOB_ID = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")


@click.command()
@click.argument("subjects", nargs=-1, metavar="[JOB... | SLOT | FAULT]")
@click.option("--owner", "owners", multiple=True, metavar="USER", help="Explain this user's jobs.")
@click.option("--all-users", is_flag=True, help="Explain everyone's jobs.")
@click.option("--name", metavar="SCHEDD", help="The schedd that has the jobs, if not this host's.")
@click.option("--pool", metavar="HOST[:PORT]", help="The collector to ask, if not this pool's.")
def explain(subjects: Sequence[str], owners: Sequence[str], all_users: bool, name: str | None, pool: str | None) -> int:
    """Say why a job is not running, whose problem that is, and what to do.

    JOB is an id such as 12.3, a cluster, or a DAG. With no id, your own jobs are explained.
    SLOT is a slot's name or a host's. FAULT is a name such as ClaimFailure.

    Exits 0 if it could explain, whatever it found, and 3 if not.
    """
    ids = [match for subject in subjects if (match := _JOB_ID.fullmatch(subject))]
    if len(ids) == len(subjects):
        if not (ids or owners or all_users):
            owners = [_me()]
        jobs = [".".join(str(int(part)) for part in match.groups() if part) for match in ids]
        return _jobs(Look(Config.load(), name, pool), jobs, owners)
    if len(subjects) > 1 or owners or all_users:
        raise click.UsageError("Give job ids such as 12.3, or one slot, or one fault.")
    fault = next((fault for fault in FAULTS.values() if fault.name.lower() == subjects[0].lower()), None)
    if not fault:
        return _slots(subjects[0], pool)
    sightings: list[Ad] | MedicError
    try:
        sightings = Look(Config.load(), pool=pool).sightings(fault.name)
    except MedicError as error:
        sightings = error
    click.echo(describe_fault(fault, sightings, _width()))
    return 0


def _jobs(look: Look, ids: Sequence[str], owners: Sequence[str]) -> int:
    schedd = look.schedd()
    try:
        queue = look.queue(schedd, ids, owners, time.time())
    except ScheddSilent as error:
        click.echo(to_text(explain_silence(schedd.name, error), time.time(), _width()))
        return Status.UNKNOWN.exit_code
    if not (ids or queue.jobs):
        click.echo(safe(f"The queue of {schedd.name} has no jobs of {' or '.join(owners) or 'anyone'}."))
        return 0
    click.echo(to_text(explain_jobs(queue, time.time()), time.time(), _width()))
    return Status.UNKNOWN.exit_code if queue.missing else 0


def _slots(name: str, pool: str | None) -> int:
    try:
        look = Look(Config.load(), pool=pool)
        slots = look.slots(name)
        if not slots:
            raise MedicError("the collector has no slot or host of that name")
    except MedicError as error:
        hint = "".join(f". Did you mean {fault}?" for fault in difflib.get_close_matches(name, FAULTS, 1))
        raise MedicError(f'"{name}" is no job id and no fault, and {error}{hint}') from None
    click.echo(to_text(explain_slots(slots, look.slot_findings(slots)), time.time(), _width()))
    return 0


def _me() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise MedicError("this account has no name: give --owner, or a job's id") from None


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 110)
