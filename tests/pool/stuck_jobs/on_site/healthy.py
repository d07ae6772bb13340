"""Jobs that look stuck and are not, and the one trouble that takes as long to show."""

from tests.pool.stuck_jobs.on_site import server
from tests.pool.stuck_jobs.on_site.case import (
    ENDED,
    HELD,
    RUNNING,
    WORKS,
    Healthy,
    Scene,
    Trouble,
    dask,
    submit,
    submits,
    submits_dag,
)

_LONG = 360
_PLUGIN = "printf '#!/bin/sh\\nexec sleep 3000\\n' > plug.sh; chmod +x plug.sh"
_HOLDS_200_MB = "/usr/bin/python3 -c 'import time; x = b\"x\" * 200 * 2**20; time.sleep(3000)' &"
_SECOND_RUN = f"{RUNNING} && NumShadowStarts == 2"


def _fails_once(site):
    return submit(site, "max_retries = 3", f"mkdir {site['ap'].work}/failed-once && exit 1\n{WORKS}")


def _has_a_factory(site):
    return submit(site, "max_materialize = 2", WORKS, count=20)


SCENES = [
    Scene(
        [
            Trouble(
                "Its transfer plugin hangs",
                submits("transfer_plugins = store=plug.sh\ntransfer_input_files = store://x/y", before=_PLUGIN),
                RUNNING,
                ("(?i)transfer", "(?i)no (progress|byte|data)|nothing has|hang|stall"),
                who="Owner Admin",
                after=420,
            ),
            # The site has no sshd, so this is the job that condor_submit -i leaves, without the session.
            Healthy("An interactive shell is idle", submits("+InteractiveJob = true"), RUNNING, after=_LONG),
            Healthy("A dask worker is idle", dask("cores=1, memory='1GB'"), RUNNING, after=_LONG),
            Healthy(
                "It checkpoints itself",
                submits("checkpoint_exit_code = 85", f'timeout 30 sh -c "{WORKS}"; touch state; exit 85'),
                f"{RUNNING} && ExitCode == 85",
                after=_LONG,
            ),
            Healthy(
                "A memory retry has worked",
                submits("request_memory = 100\nretry_request_memory = 500", f"{_HOLDS_200_MB}\n{WORKS}"),
                f"{RUNNING} && RequestMemory == 500",
            ),
            Healthy("Its download is slow", submits("transfer_input_files = SERVER/slow/x"), RUNNING, after=420),
            Healthy(
                "Its URL failed once",
                submits("transfer_input_files = SERVER/once/x\nperiodic_release = true", WORKS),
                _SECOND_RUN,
            ),
            Healthy("It failed once, and runs again", _fails_once, _SECOND_RUN),
            Healthy("It runs in the local universe", submits("universe = local"), RUNNING),
            Healthy("Its factory makes two jobs at a time", _has_a_factory, RUNNING, "Running|Limit"),
            Healthy(
                "It is a cron job",
                submits("cron_minute = *\non_exit_remove = false", "true"),
                "NumJobCompletions > 2",
                "Deferred|Running|New",
            ),
            Healthy(
                "A DAG with a FINAL node runs",
                submits_dag(
                    {
                        "top.dag": "JOB a job.sub\nJOB b long.sub\nFINAL c job.sub\nPARENT a CHILD b",
                        "long.sub": "executable = /bin/sh\narguments = long.sh\ntransfer_input_files = long.sh\nqueue",
                        "long.sh": WORKS,
                    }
                ),
                f"{RUNNING} && DAG_NodesDone == 1",
            ),
            Healthy("It was submitted on hold", submits("hold = true"), HELD, "Held", "Owner", marked=True),
            Healthy(
                "It was spooled, and is done", submits(script="true", options="-spool"), ENDED, "Succeeded", "Owner"
            ),
        ],
        before=server.start,
    )
]
