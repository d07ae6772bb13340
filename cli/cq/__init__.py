"""`cq`: condor_q, with diagnoses beside the jobs.

People run this many times a day, so the main path imports only light modules, and starts condor_q before the rest.
"""

from __future__ import annotations

import os
import sys

from htcondor_medic import __version__
from htcondor_medic.errors import MedicError, describe

from .arguments import Request, parse
from .programs import become_condor_q, called_by_cq
from .terminal import remark, write

HELP = """\
Usage: cq [--stuck] [--problems] [--watch[=SECONDS]] [condor_q arguments]
       cq --why [JOB...] [OWNER] [-name SCHEDD] [-pool COLLECTOR] [-json]

Runs condor_q, marks each job that is not getting anywhere, and gives the reason
and the next step below the table. With nothing wrong, the output is condor_q's.

  --stuck            List only the marked jobs.
  --problems         List only the jobs that a fault of the pool stops.
  --why [JOB]        Say why a job is not getting anywhere, or why yours are not.
  --watch[=SECONDS]  List again every 10 seconds, or as given. Press q to quit.
  --help, --version  This text; cq's version.

Every other argument is condor_q's: see "cq -help". Output that is meant for
programs (-af, -format, -json, -long, -xml, -print-format) is never changed.
Called as condor_q, or with --as-condor-q first, cq changes only what goes to a
terminal.
"""
_AS_CONDOR_Q = "--as-condor-q"


def script() -> None:
    os._exit(main())  # nothing is buffered, and an orderly exit would only keep the user waiting


def main(arguments: list[str] | None = None) -> int:
    """Gives condor_q's exit status. An error of cq's own is 1, as condor_q's are."""
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        import signal

        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)  # so that a shell's loop ends too
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("CONDOR_MEDIC_TRACEBACK"):
            raise
        remark(describe(error))
        return 1


def _run(arguments: list[str]) -> int:
    has_flag = arguments[:1] == [_AS_CONDOR_Q]
    arguments = arguments[has_flag:]
    if called_by_cq():
        become_condor_q(arguments)
    is_condor_q = has_flag or os.path.basename(sys.argv[0]) == "condor_q"
    request = parse(arguments)
    if is_condor_q and not os.isatty(1) and not request.own - {"--help", "--version"}:
        become_condor_q(arguments)
    if request.own & {"--help", "--version"}:
        write(1, HELP if "--help" in request.own else f"cq (htcondor-medic) {__version__}\n")
        return 0
    if "--why" in request.own:
        return _explain(request)
    if request.parse_error:
        remark(f"no diagnoses: {request.parse_error}")
        become_condor_q(request.arguments)
    if request.watch:
        from .watch import watch

        return watch(request)
    if request.verbatim and "--stuck" not in request.own:
        become_condor_q(request.arguments)

    from .listing import make_listing

    listing = make_listing(request)
    listing.print()
    return listing.status


def _explain(request: Request) -> int:
    others = sorted({*request.options, *request.own} - {"name", "pool", "allusers", "all-users", "json", "--why"})
    if request.parse_error or others:
        mistake = request.parse_error or f"not {others[0]}"
        raise MedicError(f"--why takes only job ids, an owner, -allusers, -name, -pool and -json: {mistake}")
    jobs = [word for word in request.words if word[:1].isdigit()]
    options = [f"--{name}={value}" for name in ("name", "pool") for value in request.options.get(name, [])]
    options += [f"--owner={word}" for word in request.words if word not in jobs]
    options += ["--all-users"] * request.has("allusers", "all-users") + ["--json"] * request.has("json")

    from ..main import main as condor_medic

    sys.argv[1:] = ["explain", *options, *jobs]
    condor_medic()
