"""The cron job: `python -m htcondor_medic.hooks startd|schedd [LOCAL_NAME EVERY]`.

A schedd reads its cron settings only when it starts, so it goes on running this every EVERY seconds whatever the
configuration says later. The hook makes up for that: it keeps to MEDIC_PERIOD itself, and retires once uninstalled.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import stat
import sys
import termios
import time

from htcondor_medic import debug
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import BadConfig, describe
from htcondor_medic.faults.catalog import read_settings
from htcondor_medic.faults.collector_unreachable import is_cut_off
from htcondor_medic.model import Role, Unchecked
from htcondor_medic.publish import ads
from htcondor_medic.run.cron import CRON
from htcondor_medic.run.hook import cron_output, output_without_config, retire, run_hook_pass

_MOST_SECONDS = 300
"""A pass keeps to its own deadlines. This ends one that a dead file server blocks, so that the next can start."""
_ONE_READ = 8192
"""A daemon reads little more than this from a job that has already exited."""


def main(arguments: list[str]) -> int:
    if len(arguments) not in (1, 3) or arguments[0] not in (role.value for role in CRON):
        print(__doc__, file=sys.stderr)
        return 3
    role, local_name, every = (*arguments, "", "")[:3]
    started, daemon = time.monotonic(), os.getppid()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.alarm(_MOST_SECONDS)
    try:
        output, again_after = _run(Config.load(try_first=False).of(role, local_name), int(every or 0))
    except BadConfig as error:
        output, again_after = output_without_config(Role(role), error, int(every or 0)), None
    except Exception as error:
        debug.log("The pass failed", traceback=True)
        verdict = ads.PassReport((), [Unchecked("anything", describe(error))], int(time.time()), 0)
        output, again_after = CRON[Role(role)].output(verdict, None), None
    with contextlib.suppress(BrokenPipeError):
        _deliver(output.encode())
        if again_after:
            signal.alarm(0)
            time.sleep(max(0.0, started + again_after - time.monotonic()))
            if os.getppid() == daemon != 1:
                os.execv(sys.executable, [sys.executable, "-I", "-m", "htcondor_medic.hooks", *arguments])
    return 0


def _run(config: Config, every: int) -> tuple[str, float | None]:
    """The output, and the time until the next pass if the daemon would start that too late."""
    if every and (config.evaluate("CONDOR_MEDIC_RETIRED") or not config.get("CONDOR_MEDIC_PYTHON")):
        return retire(config), None
    settings = read_settings(config)
    period = settings.period
    result = run_hook_pass(config, settings, at_least_after=period - every / 2 if 0 < every < int(period) else 0)
    output = cron_output(result) if result else ""  # which leaves the last verdict as it is
    if every and result and config.subsystem == "STARTD" and any(map(is_cut_off, result.report.findings)):
        return output, period / 2  # a startd does not repeat a failed update, and the next pass has it send one
    return output, period if period < every and config.subsystem == "SCHEDD" else None


def _deliver(output: bytes) -> None:
    with open(sys.stdout.fileno(), "wb", closefd=False) as pipe:
        pipe.write(output)
    if len(output) > _ONE_READ and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        parent = os.getppid()
        while any(fcntl.ioctl(sys.stdout.fileno(), termios.FIONREAD, bytes(4))) and os.getppid() == parent:
            time.sleep(0.05)


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))  # an orderly exit from the bindings costs more than the rest of a quiet pass
