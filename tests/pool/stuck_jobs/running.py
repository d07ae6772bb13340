"""Jobs that run and do not finish, and jobs that have ended."""

from htcondor_medic.attributes import job_id
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE
from tests.pool.stuck_jobs.case import TRANSFER, Case, await_running, backdate, runs_script, slow_link, submits


def _is_cut_off(network):
    ap = network["ap"]
    (job,) = ap.submit_to(network["ep2"])
    await_running(ap, job)
    ap.run("condor_rm", ap.submit("hold = true")[0])  # makes the schedd write that the job runs
    network["ep2"].run("ip", "link", "set", "dev", "eth0", "down")
    ap.run("condor_restart", "-fast", "-daemon", "schedd")
    return job


def _sleeps_for_half_an_hour(pool):
    (job,) = pool.submit("request_cpus = 2")
    backdate(pool, job, 1800)
    return job


def _waits_for_common_files(network):
    ap = network["ap"]
    slow_link(ap)
    ap.run("truncate", "--size=500M", "common.dat")
    ap.submit(f'{TRANSFER}MY.CommonInputFiles = "common.dat"\nrequest_disk = 600MB', count=2)
    return job_id(wait_for(lambda: ap.jobs("JobStatus == 9"), "a blocked job")[0])


def _is_evicted_once(pool):
    (job,) = pool.submit("arguments = 8")
    pool.starter(job)
    pool.run("condor_vacate_job", job)
    return job


def _is_spooled(pool):
    description = "executable = /bin/true\nqueue\n"
    job = pool.run("condor_submit", "-terse", "-spool", "-", user=ALICE, stdin=description).stdout.split()[0]
    wait_for(lambda: pool.job(job), "the job")
    return job


CASES = [
    Case(
        "It is held and released over and over",
        submits(f"{TRANSFER}arguments = 0\ntransfer_output_files = result.txt\nperiodic_release = true"),
        "Restarting HeldAndReleased",
        "Owner",
        False,
        (r"held \d+ times", "periodic_release = true", "result.txt"),
    ),
    Case(
        "It fails and reruns for ever",
        runs_script("again", "sleep 1; echo 'no licence' >&2; exit 1", "on_exit_remove = ExitCode == 0"),
        "Restarting FailsAndReruns",
        "Owner",
        False,
        (r"to its end \d+ times", "on_exit_remove = ExitCode == 0", "exited with code 1"),
    ),
    Case(
        "It is evicted again and again",
        submits("+Preempted = true"),
        "Restarting Evicted",
        "Admin",
        False,
        (r"evicted \d+ times", "PREEMPT"),
    ),
    Case(
        "It uses no CPU",
        _sleeps_for_half_an_hour,
        "NoCpu .*",
        "Owner",
        None,
        ("2 cores", "next to no CPU"),
        marked=False,
    ),
    Case(
        "It is blocked until its common input files arrive",
        _waits_for_common_files,
        "Running Blocked",
        "Nobody",
        True,
        ("files that it shares",),
        marked=False,
        hosts={},
        since=25,
        everyday=False,
    ),
    Case("It is suspended", submits("+Suspends = true"), "Paused Suspended", "Unknown", None, ("SUSPEND",)),
    Case(
        "Its machine is cut off",
        _is_cut_off,
        "Disconnected .*|HostGone .*",
        "Admin",
        None,
        ("ep2.example.org", "lease"),
        hosts={},
    ),
    Case(
        "Its script calls a command that does not exist",
        runs_script("typo", "pyhton analyse.py"),
        "Failed ExitCode",
        "Owner",
        False,
        ("code 127", r"typo\.0\.err", "pyhton: not found"),
        marked=False,
    ),
    Case(
        "A policy of the site has removed it",
        submits("+Overstays = true"),
        "Removed SitePolicy",
        "Owner",
        False,
        ("JobCurrentStartDate > 3", "would be removed again"),
        marked=False,
    ),
    Case(
        "It was evicted once, and then succeeded",
        _is_evicted_once,
        "Succeeded ExitCode",
        "Nobody",
        None,
        ("exited with code 0",),
        marked=False,
    ),
    Case(
        "It was spooled, and stays in the queue when it is done",
        _is_spooled,
        "Succeeded OutputInSpool",
        "Owner",
        False,
        ("condor_transfer_data",),
        marked=False,
        command_cures=True,
    ),
]
