"""Jobs in a pool that is broken."""

import os
import signal

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import install, is_running, passes
from tests.pool.stuck_jobs.case import Case, await_running, cluster, runs_script, submits

BROKEN_ON_EP2 = 'if [ "$(hostname)" = ep2.example.org ]; then echo "libfoo.so: not found" >&2; exit 127; fi\n'


def _turns_off(daemon, host=None):
    def make(stage):
        pool = stage[host] if host else stage
        pool.run("condor_off", "-fast", "-daemon", daemon)
        wait_for(lambda: not is_running(pool, daemon), "it")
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


def _loses_a_host(job_was_running):
    def make(network):
        ap, lost = network["ap"], network["ep2"]
        (job,) = ap.submit_to(lost)
        await_running(ap, job)
        passes(network["cm"], 2)
        lost.run("ip", "link", "set", "dev", "eth0", "down")
        return job if job_was_running else ap.submit_to(lost)[0]

    return make


def _fills_execute(network):
    full = network["ep2"]
    full.run("mount", "-t", "tmpfs", "-o", "size=64m", "scratch", full.folder / "execute")
    full.run("fallocate", "--length=64m", full.folder / "execute/filler")
    full.run("condor_restart", "-fast", "-daemon", "startd")
    wait_for(lambda: full.own_slots('MedicFault == "DiskFull"'), "the full disk to be found", 90)
    return network["ap"].submit_to(full, "request_disk = 10MB")[0]


def _closes_a_black_hole(network):
    ap, hole = network["ap"], network["ep2"]
    install(hole, "--quarantine")
    hole.reconfig()
    hole.run("mount", "-t", "tmpfs", "-o", "ro", "scratch", hole.folder / "execute")
    burned = ap.submit_to(hole, count=4)
    wait_for(lambda: hole.own_slots("MedicQuarantinedUntil > time()"), "the quarantine", 120)
    ap.run("condor_rm", cluster(burned))
    return ap.submit_to(hole)[0]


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
        in_ci=True,
    ),
    Case(
        "The negotiator hangs",
        _hangs_the_negotiator,
        "MatchmakingStalled .*",
        "Admin",
        False,
        ("cycle|hangs",),
        config="",
        everyday=False,
    ),
    Case(
        "The collector refuses the schedd's ad",
        _reconfigures({"cm": "collector"}, cm="DENY_ADVERTISE_SCHEDD = */{ap}"),
        "MatchmakingStalled .*",
        "Admin",
        False,
        ("no (submitter )?ad of the schedd", "ADVERTISE_SCHEDD"),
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
    ),
    Case(
        "The starter dies on one machine",
        _loses_its_starter,
        "(LostStarter|BlackHole) .*",
        "Admin",
        False,
        ("ep2.example.org", "starter"),
        hosts={"ep2": "USER_JOB_WRAPPER = /nonexistent"},
    ),
    Case(
        "Its machine has gone while it runs",
        _loses_a_host(job_was_running=True),
        "HostGone .*",
        "Admin",
        None,
        ("ep2.example.org", "lease"),
        hosts={},
        everyday=False,
    ),
    Case(
        "It must run on a machine that has gone",
        _loses_a_host(job_was_running=False),
        "HostGone .*",
        "Admin",
        False,
        ("must run on ep2.example.org",),
        hosts={"cm": "CLASSAD_LIFETIME = 15"},
        everyday=False,
    ),
    Case(
        "It must run on a machine whose EXECUTE is full",
        _fills_execute,
        "DiskFull .*",
        "Admin",
        False,
        ("ep2.example.org", "EXECUTE"),
        hosts={},
        everyday=False,
    ),
    Case(
        "It must run on a machine that is in quarantine",
        _closes_a_black_hole,
        "MachinesClosed Quarantined",
        "Admin",
        False,
        ("ep2.example.org is in quarantine", "scratch directories", "condor_medic reopen"),
        hosts={"ep2": "MEDIC_HEAL = BlackHole"},
        everyday=False,
    ),
]
