"""Jobs in a pool that is broken."""

import os
import signal

from htcondor_medic.lab.pool import wait_for
from tests.pool.stuck_jobs.case import Case, cluster, runs_script, submits

BROKEN_ON_EP2 = 'if [ "$(hostname)" = ep2.example.org ]; then echo "libfoo.so: not found" >&2; exit 127; fi\n'


def _turns_off(daemon, host=None):
    def make(stage):
        pool = stage[host] if host else stage
        pool.run("condor_off", "-fast", "-daemon", daemon)
        wait_for(lambda: not any(line[0].endswith(f"condor_{daemon}") for line in pool.processes().values()), "it")
        return None if daemon == "schedd" else submits()(stage)

    return make


def _reconfigures(restart, **configs):
    """`restart` has the daemon to restart on each host."""

    def make(network):
        for host, text in configs.items():
            network[host].configure("70-trouble", text.format(ap=network["ap"].ip))
        for host, daemon in restart.items():
            old = network[host].pid(daemon)
            network[host].run("condor_restart", "-fast", "-daemon", daemon)
            wait_for(lambda host=host, daemon=daemon, old=old: network[host].pid(daemon) != old, f"a new {daemon}")
        wait_for(lambda: not network["ap"].run("condor_q", check=False).returncode, "the schedd")
        return submits()(network)

    return make


def _hangs_the_negotiator(pool):
    os.kill(pool.pid("negotiator"), signal.SIGSTOP)
    return submits()(pool)


def _loses_its_starter(network):
    jobs = network["ap"].submit(count=8)
    lost = wait_for(lambda: network["ap"].jobs("MedicFault isnt undefined"), "a job with a fault", 120)
    return f"{cluster(jobs)}.{lost[0]['ProcId']}"


_NO_MATCH_PASSWORD = "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false\n"

CASES = [
    Case(
        "The negotiator is off",
        _turns_off("negotiator"),
        "MatchmakingStalled .*",
        "Admin",
        False,
        ("no negotiator",),
        config="",
    ),
    Case(
        "The negotiator hangs",
        _hangs_the_negotiator,
        "MatchmakingStalled .*",
        "Admin",
        False,
        ("cycle",),
        config="",
        in_ci=False,
        everyday=False,
    ),
    Case(
        "The collector refuses the schedd's ad",
        _reconfigures({"cm": "collector"}, cm="DENY_ADVERTISE_SCHEDD = */{ap}"),
        "MatchmakingStalled .*",
        "Admin",
        False,
        ("no ad of the schedd", "ADVERTISE_SCHEDD"),
        hosts={},
    ),
    Case(
        "The schedd refuses the negotiator",
        _reconfigures(
            {"ap": "schedd", "cm": "negotiator"}, ap=f"DENY_NEGOTIATOR = *\n{_NO_MATCH_PASSWORD}", cm=_NO_MATCH_PASSWORD
        ),
        "MatchmakingStalled .*",
        "Admin",
        False,
        ("DENY_NEGOTIATOR",),
        hosts={},
    ),
    Case(
        "The collector refuses every startd's ad",
        _reconfigures({"cm": "collector"}, cm="DENY_ADVERTISE_STARTD = *"),
        "MatchmakingStalled .*",
        "Admin",
        False,
        ("no slots", "ADVERTISE_STARTD"),
        hosts={},
        in_ci=False,
    ),
    Case(
        "The collector is off",
        _turns_off("collector", "cm"),
        "CollectorUnreachable .*",
        "Admin",
        False,
        ("cm.example.org",),
        hosts={},
    ),
    Case(
        "The schedd is off",
        _turns_off("schedd"),
        "DaemonDown .*",
        "Admin",
        False,
        ("is not running",),
        marked=False,
        config="",
    ),
    Case(
        "One machine holds every job that it gets",
        runs_script("work", f"{BROKEN_ON_EP2}sleep 3000", "transfer_output_files = result.txt", count=12),
        "BlackHole .*",
        "Admin",
        False,
        ("ep2.example.org", "condor_release"),
        hosts={},
        in_ci=False,
    ),
    Case(
        "One machine fails every job that it gets",
        runs_script("work", f"{BROKEN_ON_EP2}sleep 3000", count=16),
        "BlackHole .*",
        "Admin",
        False,
        ("ep2.example.org",),
        marked=False,
        hosts={},
        in_ci=False,
    ),
    Case(
        "The starter dies on one machine",
        _loses_its_starter,
        "(LostStarter|BlackHole) .*",
        "Admin",
        False,
        ("ep2.example.org", "starter"),
        hosts={"ep2": "USER_JOB_WRAPPER = /nonexistent"},
        in_ci=False,
    ),
]
