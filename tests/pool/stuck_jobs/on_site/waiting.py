"""Jobs that a machine takes, and that wait for it."""

from htcondor_medic.lab.pool import wait_for
from tests.pool.stuck_jobs.on_site.case import IDLE, RUNNING, WORKS, Healthy, Scene, Trouble, await_that, submit
from tests.site import BIO_USER, CMS_USER
from tests.site.policy import WANTS_GPU

_MATLAB = "requirements = HasMatlab\n+WantFlocking = true"
_PRIORITY = r"(?:has|have) a better priority"
_AHEAD = "ahead of it"
"""The owner's earlier jobs wait for other machines."""
_WAITS = {"who": "Nobody Owner", "waiting_helps": True}
_BY_PRIORITY = (
    "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio * 1.2\nNEGOTIATOR_CONSIDER_PREEMPTION = true"
)


def _running(site, description, count=1, **options):
    cluster = submit(site, description, count=count, **options).partition(".")[0]
    return [await_that(site, f"{cluster}.{proc}", RUNNING) for proc in range(count)]


def _behind(theirs, ours):
    def make(site):
        _running(site, theirs, user=CMS_USER)
        return submit(site, ours)

    return make


def _is_behind_its_owners_jobs(site):
    cluster = submit(site, "request_cpus = 12", count=30).partition(".")[0]
    await_that(site, f"{cluster}.2", RUNNING)
    return submit(site, "request_cpus = 12")


def _is_preempted(site):
    jobs = _running(site, _MATLAB, 2, script=WORKS)
    wait_for(lambda: len(site["ep3"].own_slots('Activity == "Busy"')) == 2, "both to execute")
    submit(site, "requirements = HasMatlab", count=2, user=CMS_USER)
    return jobs[0]


def _is_preempted_by_priority(site):
    site["cm"].run("condor_userprio", "-setfactor", f"group_bio.{BIO_USER}@example.org", "1000000")
    return _is_preempted(site)


SCENES = [
    Scene(
        [
            Trouble(
                "It was preempted by the machine's owners",
                _is_preempted,
                f"{IDLE} && NumShadowStarts > 0",
                ("(?i)evicted|preempted", "RANK|prefers"),
                false=(_PRIORITY,),
                **_WAITS,
            ),
            Trouble(
                "GPUs are free, and their machine's cores are not",
                _behind(f"{WANTS_GPU}request_cpus = 2", f"{WANTS_GPU}request_cpus = 7"),
                IDLE,
                ("7 cores", r"\b6\b"),
                false=(_PRIORITY, _AHEAD),
                **_WAITS,
            ),
            Trouble(
                "It is behind its owner's own jobs",
                _is_behind_its_owners_jobs,
                IDLE,
                (r"\b27\b", "(?i)ahead|before it", "condor_prio|JobPrio"),
                false=(_PRIORITY,),
                **_WAITS,
            ),
        ]
    ),
    Scene(
        [
            Trouble(
                "It was preempted for a user with a better priority",
                _is_preempted_by_priority,
                f"{IDLE} && NumShadowStarts > 0",
                ("(?i)evicted|preempted", "(?i)priority"),
                **_WAITS,
            ),
            Healthy(
                "The one A100 is in use",
                _behind(*[f"{WANTS_GPU}gpus_minimum_memory = 30G"] * 2),
                IDLE,
                "Busy",
                false=(_AHEAD, "free is 2"),
            ),
            Healthy(
                "The general machine is full",
                _behind("request_cpus = 36", "request_cpus = 12"),
                IDLE,
                "Busy",
                false=(_AHEAD,),
            ),
        ],
        {"cm": _BY_PRIORITY, "ep3": "RANK = 0"},
    ),
]
