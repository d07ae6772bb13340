"""Makes real faults in a throwaway pool."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator

from htcondor_medic.attributes import cluster_of
from htcondor_medic.lab.pool import Pool, wait_for

REFUSING = "START = TARGET.Unwelcome =!= true || TARGET.ScheddName =?= undefined\n"
"""With this, a job that has +Unwelcome matches and is then refused: only the claim request carries ScheddName."""


def refused_jobs(pool: Pool, count: int = 1, description: str = "") -> list[str]:
    """ClaimFailure, in a pool that has `REFUSING`.

    Without a limit of their own, the jobs could take over another job's claim, and run without ever asking for one.
    """
    return pool.submit(f"+Unwelcome = true\nconcurrency_limits = unwelcome\n{description}", count=count)


def too_big(pool: Pool, count: int = 1, description: str = "") -> list[str]:
    return pool.submit(f"request_memory = 64GB\n{description}", count=count)


def without_input(pool: Pool, count: int = 1, description: str = "") -> list[str]:
    """Jobs that are held as soon as they get a slot."""
    return pool.submit(f"should_transfer_files = YES\ntransfer_input_files = data.csv\n{description}", count=count)


def idle_claims(pool: Pool, count: int = 1, description: str = "") -> list[str]:
    """The healthy look-alike of an orphan: slots that the schedd keeps on purpose. Gives their names."""
    jobs = pool.submit(f"arguments = 2\nkeep_claim_idle = 900\n{description}", count=count)
    which = f"ClusterId == {cluster_of(jobs[0])}"
    history = ("condor_history", "-limit", str(count), "-constraint", which, "-af", "LastRemoteHost")
    wait_for(lambda: not pool.jobs(which) and len(pool.run(*history).stdout.split()) == count, "the short jobs to end")
    # The schedd puts off writing that they have gone. Killed before its next durable write, it would reconnect.
    pool.run("condor_rm", pool.submit("hold = true")[0])
    return sorted(set(pool.run(*history).stdout.split()))


def kill_schedd(pool: Pool) -> None:
    """Kills the schedd. The new one knows nothing of its idle claims, so each becomes an OrphanedClaim."""
    old = pool.pid("schedd")
    os.kill(old, signal.SIGKILL)
    wait_for(lambda: pool.pid("schedd") != old and not pool.run("condor_q", check=False).returncode, "a new schedd")


def hung_shadows(pool: Pool, count: int = 1, description: str = "") -> list[str]:
    """Starts jobs, and stops their shadows."""
    jobs = pool.submit(description, count=count)
    for job in jobs:
        pool.starter(job)
        os.kill(pool.shadow(job), signal.SIGSTOP)
    return jobs


def stuck_removals(pool: Pool, count: int = 1, description: str = "") -> list[str]:
    jobs = hung_shadows(pool, count, description)
    pool.run("condor_rm", *jobs, user=pool.user)
    return jobs


def ghost_job(pool: Pool, description: str = "") -> str:
    """Makes a GhostJob on the schedd, and an OrphanedClaim on the startd."""
    (job,) = hung_shadows(pool, 1, description)
    os.kill(pool.starter(job), signal.SIGKILL)
    return job


def delete_lock(pool: Pool) -> None:
    """Deletes the InstanceLock, as people do when they take the file for a stale one."""
    (pool.folder / "lock/InstanceLock").unlink()


@contextlib.contextmanager
def foreign_lock(pool: Pool) -> Iterator[int]:
    """Holds the InstanceLock in another process, while no master runs. Gives the holder's pid."""
    hold = (
        "import fcntl, sys; lock = open(sys.argv[1], 'a'); fcntl.lockf(lock, fcntl.LOCK_EX); print(flush=True); input()"
    )
    account = pool.daemon_account.pw_name
    command = pool.command(sys.executable, "-c", hold, pool.folder / "lock/InstanceLock", user=account)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as holder:
        if holder.stdout:
            holder.stdout.readline()
        yield holder.pid
