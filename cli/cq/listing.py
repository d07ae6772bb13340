"""One listing: condor_q, and beside it the queries for the diagnoses and for the state of the hooks."""

from __future__ import annotations

import os
import time

from htcondor_medic.errors import MedicError, describe

from .arguments import Request
from .programs import Program, Programs
from .terminal import decode, remark, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .diagnoses import Diagnoses

SAY_WAITING_AFTER = 3
"""Seconds without any answer, after which cq says what it is waiting for."""
EXTRA_TIME = 2
"""Seconds that a finished listing may wait for its diagnoses."""
_STUCK_DEADLINE = 120
_OF_SCHEDD = "LOG|MEDIC_STATE_DIR|SYSTEM_PERIODIC_HOLD.*|(PROTECTED|IMMUTABLE)_JOB_ATTRS"
_KNOBS = rf"^((SCHEDD\.)?({_OF_SCHEDD})|SCHEDD_HOST|FULL_HOSTNAME)$"


class Listing:
    def __init__(self) -> None:
        self.output: bytes | bytearray = b""
        self.errors = b""
        """What condor_q said on stderr, unless that has been passed on already."""
        self.remarks: list[str] = []
        self.status = 0

    def print(self) -> bool:
        """Writes the listing and the remarks. False if nobody reads the output any more."""
        wanted = write(1, self.output)
        write(2, self.errors)
        for text in self.remarks if wanted else ():
            remark(text)
        return wanted


def make_listing(request: Request) -> Listing:
    listing, diagnoses = Listing(), None
    with Programs() as programs:
        if "--stuck" in request.own:
            diagnoses = _start_diagnoses(request, programs)
            arguments = ["-constraint", _stuck_jobs(request, diagnoses), *request.arguments]
            table = programs.start("condor_q", arguments, foreground=True)
        else:
            table = programs.start("condor_q", request.arguments, foreground=True)
            try:
                diagnoses = None if request.verbatim else _start_diagnoses(request, programs)
            except Exception as error:
                listing.remarks.append(f"diagnoses are missing: {describe(error)}")
        errors = _wait_for(table, request, programs, diagnoses)
        listing.output, listing.status = table.out, table.status or 0
        listing.errors = bytes(table.err) if request.watch else b""
        if errors and diagnoses:
            from .silence import unresponsive

            listing.remarks += unresponsive(errors)
        if diagnoses and not (listing.status and b"\n-- " not in listing.output):
            try:
                _add_diagnoses(listing, table.out, diagnoses)
            except Exception as error:  # whatever goes wrong in our part, the listing still prints
                listing.remarks.append(f"diagnoses are missing: {describe(error)}")
    return listing


def _start_diagnoses(request: Request, programs: Programs) -> Diagnoses:
    config = programs.start("condor_config_val", ["-dump", "-expand", _KNOBS])

    from .diagnoses import Diagnoses  # while that runs

    return Diagnoses(request, programs, config)


def _stuck_jobs(request: Request, diagnoses: Diagnoses) -> str:
    from .stuck import constraint_for

    if request.has("userlog") or not all(map(os.path.isfile, request.options.get("jobads", []))):
        raise MedicError("--stuck needs a schedd, or a regular file for -jobads")
    return constraint_for(diagnoses.jobs(time.monotonic() + _STUCK_DEADLINE), by_schedd=request.is_remote)


def _wait_for(
    table: Program, request: Request, programs: Programs, diagnoses: Diagnoses | None
) -> list[tuple[float, str]]:
    """Gives what condor_q said on stderr, each piece with the seconds of silence that came before it."""
    errors: list[tuple[float, str]] = []
    heard, last, told = 0, table.started, False
    while table.status is None or len(table.err) > heard:
        programs.read(0.25 if table.status is None else 0)
        now = time.monotonic()
        if len(table.err) > heard:
            news, heard = bytes(table.err[heard:]), len(table.err)
            errors.append((now - last, decode(news)))
            last = now
            if not request.watch:
                write(2, news)
        if diagnoses:
            diagnoses.advance(table.out)
            # Once a short query is answered, the schedd works and the listing is only long.
            if not (diagnoses.queries.has_answer or told) and now - table.started > SAY_WAITING_AFTER:
                remark(f"still waiting for {diagnoses.coverage.awaited()} to answer; Ctrl-C stops")
                told = True
    return errors


def _add_diagnoses(listing: Listing, printed: bytearray, diagnoses: Diagnoses) -> None:
    diagnoses.jobs(time.monotonic() + EXTRA_TIME, tolerate_failure=bool(listing.status))
    remarks = diagnoses.coverage.remarks(printed, time.monotonic() + EXTRA_TIME)
    listing.output = diagnoses.annotated(printed)
    listing.remarks += remarks
