"""Idle jobs that no machine takes."""

import time

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import BOB
from tests.pool.stuck_jobs.case import UNWANTED, Case, await_running, submits

HEALTH_CHECK = """
NODE_IS_HEALTHY = false
NODE_STATUS = "CVMFS is missing"
STARTD_ATTRS = NODE_IS_HEALTHY NODE_STATUS
START = NODE_IS_HEALTHY =?= true
"""


def _grows_after_an_eviction(pool):
    (job,) = pool.submit("request_memory = ifThenElse(NumJobStarts > 0, 16000, 100)")
    pool.starter(job)
    pool.run("condor_vacate_job", job)
    return job


def _drains(pool):
    await_running(pool, *pool.submit())
    pool.run("condor_drain", "-reason", "kernel update", pool.slots("PartitionableSlot")[0]["Name"])
    wait_for(lambda: pool.slots("Draining"), "the drain")
    return pool.submit()[0]


def _beside_short_jobs(pool):
    pool.submit("arguments = 3\nmax_materialize = 3", count=500, user=BOB)
    return pool.submit(UNWANTED)[0]


def _cools_down(pool):
    (job,) = pool.submit("hold = true")
    pool.run("condor_qedit", job, "JobCoolDownExpiration", "4000000000")
    pool.run("condor_release", job)
    return job


def _wants_gpus(description, in_use=0):
    def make(pool):
        found = 'DetectedGPUs="GPU-1a, GPU-2b"\nCommon=[Capability=7.5;]\nGPU_1a=[id="GPU-1a";]\nGPU_2b=[id="GPU-2b";]'
        discovery = pool.write("gpus", f"#!/bin/sh\necho '{found}'\n", 0o755)
        pool.configure("70-gpus", f"MACHINE_RESOURCE_INVENTORY_GPUs = {discovery}")
        pool.run("condor_restart", "-fast", "-daemon", "startd")
        wait_for(lambda: pool.slots("TotalGPUs == 2"), "the GPUs")
        for job in pool.submit("request_gpus = 1", count=in_use) if in_use else ():
            await_running(pool, job)
        return pool.submit(f"request_gpus = 1\n{description}")[0]

    return make


CASES = [
    Case(
        "It asks for more memory than any machine has",
        submits("request_memory = 64GB", count=3),
        "TooBig Memory",
        "Owner",
        False,
        ("64 GB of memory; the largest machine has 8 GB", r"condor_qedit \d+ RequestMemory 4096$"),
    ),
    Case(
        "Its memory request grows past every machine after an eviction",
        _grows_after_an_eviction,
        "TooBig Memory",
        "Owner",
        False,
        ("15.6 GB of memory",),
        everyday=False,
    ),
    Case(
        "It asks for GPUs in a pool that has none",
        submits("request_gpus = 1"),
        "TooBig GPUs",
        "Owner",
        False,
        ("1 GPU; no machine has any", "without request_gpus"),
    ),
    Case(
        "It asks for more cores than any machine has",
        submits("request_cpus = 64"),
        "TooBig Cpus",
        "Owner",
        False,
        ("64 cores; the largest machine has 32",),
        everyday=False,
    ),
    Case(
        "It asks for more of a custom resource than any machine has",
        submits("request_widgets = 3"),
        "TooBig CustomResource",
        "Owner",
        False,
        ("3 of the resource Widgets; the largest machine has 2",),
        command_cures=True,
        everyday=False,
    ),
    Case(
        "It asks for more disk than any machine has",
        submits("request_disk = 500TB"),
        "TooBig Disk",
        "Owner",
        False,
        (r"500 TB of disk; the largest machine has [\d.,]+ [MGT]B", "RequestDisk"),
    ),
    Case(
        "Its requirements misspell an attribute",
        submits("requirements = OpSysMajorVersion >= 0"),
        "NoMatch UnknownAttribute",
        "Owner",
        False,
        ("No machine has the attribute OpSysMajorVersion", r"Did you mean OpSysMajorVer\?"),
        command_cures=True,
    ),
    Case(
        "Its requirements misspell a value",
        submits('requirements = OpSysName == "Debain"'),
        "NoMatch Requirement",
        "Owner",
        False,
        ('OpSysName: "Debian"', 'Did you mean "Debian"'),
        command_cures=True,
    ),
    Case(
        "Two of its requirements are never met on one machine",
        submits("request_memory = 12GB\nrequirements = HasMatlab"),
        "NoMatch Conflict",
        "Owner",
        False,
        ("12 GB of memory; the largest machine that also meets HasMatlab has 8 GB",),
        hosts={"ep1": "MEMORY = 16384", "ep2": "HasMatlab = true\nSTARTD_ATTRS = HasMatlab"},
        command_cures=True,
    ),
    Case(
        "It needs a shared file system, and no machine has one",
        submits("should_transfer_files = NO"),
        "NoMatch SharedFileSystem",
        "Owner",
        False,
        ("should_transfer_files = YES",),
        hosts={},
    ),
    Case(
        "It needs a container runtime, and no machine has one",
        submits("container_image = docker://python:3.12"),
        "NoMatch ContainerRuntime",
        "Owner",
        False,
        ("container runtime", "container_image"),
    ),
    Case(
        "No machine has a plugin for its URL",
        submits("should_transfer_files = YES\ntransfer_input_files = osdf2:///x"),
        "NoMatch UrlPlugin",
        "Owner",
        False,
        ("osdf2://, and no machine has a plugin",),
    ),
    Case(
        "START wants an attribute that the job lacks",
        submits("+NeedsProject = true"),
        "RefusedByPolicy MissingAttribute",
        "Owner",
        False,
        ("takes only jobs that set ProjectName", r"\+ProjectName = "),
    ),
    Case(
        "A health check has closed the only machine",
        submits(),
        "MachinesClosed Unhealthy|MatchmakingStalled AllClosed",
        "Admin",
        False,
        ("CVMFS is missing",),
        config=HEALTH_CHECK,
    ),
    Case(
        "The same, where the hook is told of the health check",
        submits(),
        "NodeUnhealthy SiteCheck",
        "Admin",
        False,
        ("CVMFS is missing",),
        config=f"{HEALTH_CHECK}MEDIC_NODE_HEALTHY = NODE_IS_HEALTHY\nMEDIC_NODE_REASON = NODE_STATUS",
        in_ci=True,
        everyday=False,
    ),
    Case(
        "The only machine is with its owner",
        submits(),
        "MachinesClosed Owner",
        "Nobody",
        None,
        (r"requires KeyboardIdle > 99999999 \(here KeyboardIdle = \d+\)",),
        config="START = KeyboardIdle > 99999999\nIS_OWNER = START =?= false",
        everyday=False,
    ),
    Case(
        "The only machine is draining",
        _drains,
        "MachinesClosed Draining|MatchmakingStalled AllClosed",
        "Admin",
        None,
        ('draining, for the reason "kernel update',),
        config="MAXJOBRETIREMENTTIME = 86400",
        in_ci=True,
    ),
    Case(
        "It is a parallel job in a pool with no dedicated machines",
        submits("universe = parallel\nmachine_count = 2"),
        "NoMatch NoDedicatedMachines",
        "Owner",
        False,
        ("DedicatedScheduler",),
    ),
    Case(
        "It is a parallel job with more nodes than the dedicated machines hold",
        submits("universe = parallel\nmachine_count = 9"),
        "TooBig MachineCount",
        "Owner",
        False,
        ("9 slots at once", "machine_count of 8 or less"),
        config='DedicatedScheduler = "DedicatedScheduler@$(FULL_HOSTNAME)"\nSTARTD_ATTRS = DedicatedScheduler',
        everyday=False,
    ),
    Case(
        "It is deferred",
        lambda pool: pool.submit(f"deferral_time = {int(time.time()) + 86400}")[0],
        "Deferred DeferralTime",
        "Nobody",
        True,
        (r"\(in 24 h\)",),
        marked=False,
    ),
    Case(
        "It is deferred, and is too big to start then",
        lambda pool: pool.submit(f"deferral_time = {int(time.time()) + 86400}\nrequest_memory = 64GB")[0],
        "TooBig Memory",
        "Owner",
        False,
        everyday=False,
    ),
    Case(
        "It has missed its deferral time",
        lambda pool: pool.submit(f"deferral_time = {int(time.time()) - 600}")[0],
        "NoMatch MissedDeferral",
        "Owner",
        False,
        ("deferral_window",),
        everyday=False,
    ),
    Case(
        "Its requirements depend on an attribute of its own that is not set",
        submits("requirements = TARGET.Memory > MY.Needed"),
        "NoMatch .*",
        "Owner",
        False,
        ("Needed",),
        everyday=False,
    ),
    Case(
        "It is a local universe job whose requirements are false",
        submits("universe = local\nrequirements = false"),
        "Unexplained NotStarted",
        "Unknown",
        None,
        ("requirements",),
        config="",
        everyday=False,
    ),
    Case(
        "That policy keeps it from a machine on which other jobs come and go",
        _beside_short_jobs,
        "Unexplained .*",
        "Unknown",
        None,
        config="NEGOTIATOR_JOB_CONSTRAINT = Unwanted =!= true\nCLAIM_WORKLIFE = 0",
        everyday=False,
    ),
    *(
        Case(title, submits(), "Unexplained .*", "Unknown", None, config=config, everyday=False)
        for title, config in (
            ("The schedd's START_VANILLA_UNIVERSE is false", "START_VANILLA_UNIVERSE = false"),
            ("The negotiator is told to pass over every slot", "NEGOTIATOR_SLOT_CONSTRAINT = false"),
            ("The negotiator is told to pass over its owner", "NEGOTIATOR_SUBMITTER_CONSTRAINT = false"),
            ("START tests the priority that only the negotiator knows", "START = TARGET.SubmitterUserPrio < 0"),
        )
    ),
    Case("It is cooling down", _cools_down, "CoolingDown .*", "Nobody", True, marked=False, everyday=False),
    Case(
        "A policy of the negotiator that no rule knows keeps it from a free machine",
        submits(UNWANTED),
        "Unexplained .*",
        "Unknown",
        None,
        ("is free and matches it", "Ruled out"),
        everyday=False,
    ),
    Case(
        "No GPU has the capability that it requires",
        _wants_gpus("require_gpus = Capability >= 8.0"),
        "NoMatch GpuProperties",
        "Owner",
        False,
        config="",
        everyday=False,
    ),
    Case(
        "The GPUs that it requires are in use",
        _wants_gpus("require_gpus = Capability >= 7.0", in_use=2),
        "Busy MachinesInUse",
        "Nobody",
        True,
        marked=False,
        config="",
        everyday=False,
    ),
    Case(
        "It is too big for the machines seen now, in a pool that gets more on demand",
        submits("request_memory = 64GB"),
        "TooBig Memory",
        "Unknown",
        None,
        ("on demand", "None$"),
        marked=False,
        config="MEDIC_ON_DEMAND = true",
        everyday=False,
    ),
]
