"""Jobs whose own machine is closed or gone, while the others go on refusing them."""

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import passes
from tests.pool.stuck_jobs.on_site.case import IDLE, Scene, Trouble, await_that, in_hours, submit, submits
from tests.site.policy import WANTS_GPU

_ANOTHER_MACHINE = (r"(?:add|set) \+?(WantFlocking|WantGPULab)|condor_qedit \S+ (Want|RequestMem)|does not set Want",)


def _after_its_like_ran(site):
    await_that(site, submit(site, script="sleep 3"), "JobStatus == 4")
    passes(site["cm"], 1)


def _finds_its_machine_down(site):
    _after_its_like_ran(site)
    ep1 = site["ep1"]
    ep1.kill()
    query = site["cm"].write("query", f'MyType = "Query"\nRequirements = Machine == "{ep1.name}"\n')
    for kind in ("STARTD", "MASTER"):
        site["cm"].run("condor_advertise", f"INVALIDATE_{kind}_ADS", query)
    wait_for(lambda: not site["ap"].slots(f'Machine == "{ep1.name}"'), "its ads to go")
    return submit(site)


def _finds_a_stale_ad(site):
    """A job that ignores SIGTERM keeps the startd in its shutdown until it is killed."""
    ep1, ap = site["ep1"], site["ap"]
    job = submit(site, script="trap '' TERM; while :; do sleep 1; done")
    ep1.starter(job)
    ep1.run("condor_off", "-daemon", "startd")
    wait_for(
        lambda: ap.slots(f'Machine == "{ep1.name}" && PartitionableSlot && unparse(Requirements) == "false"'),
        "its last ad",
    )
    ep1.kill()
    ap.run("condor_rm", job)
    return submit(site)


def _for_the_admin(title, make, *says):
    return Trouble(title, make, IDLE, says, who="Admin Nobody", false=_ANOTHER_MACHINE, after=60)


SCENES = [
    Scene(
        [
            Trouble(
                "The only A100 was taken offline",
                submits(f"{WANTS_GPU}gpus_minimum_capability = 8.0"),
                IDLE,
                ("(?i)offline", "ep2"),
                who="Admin",
                false=("properties that no machine",),
            ),
            Trouble(
                "It would overrun a maintenance window",
                submits('+JobFlavour = "tomorrow"'),
                IDLE,
                ("ep1", "ShutdownAt", "MaxRuntime|JobFlavour"),
                who="Owner Nobody",
                false=_ANOTHER_MACHINE,
                cured_by_command=True,
            ),
        ],
        {"ep2": "OFFLINE_MACHINE_RESOURCE_GPUs = GPU-aaaa0001", "ep1": f"ShutdownAt = {in_hours(4)}"},
    ),
    Scene(
        [
            _for_the_admin(
                "The general machine is down", _finds_its_machine_down, "ep1", "(?i)down|gone|missing|no longer"
            )
        ]
    ),
    Scene(
        [
            _for_the_admin(
                "The general machine died while it shut down", _finds_a_stale_ad, "ep1", "(?i)shut|down|gone|stopp"
            )
        ]
    ),
    Scene(
        [_for_the_admin("A health check has closed the general machine", submits(), "ep1", "(?i)health")],
        {"ep1": "NodeIsHealthy = false"},
    ),
]
