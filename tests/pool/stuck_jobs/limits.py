"""Jobs that match a machine, and are kept back."""

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, BOB
from tests.pool.stuck_jobs.case import TRANSFER, Case, await_running, cluster, slow_link, submits

STATIC_SLOTS = "NUM_CPUS = 4\nuse FEATURE : StaticSlots\n"
QUOTAS = """
GROUP_NAMES = group_phys, group_chem
GROUP_QUOTA_group_phys = 1
GROUP_QUOTA_group_chem = 3
GROUP_ACCEPT_SURPLUS = false
"""


def _set_for_alice(pool, option, value):
    domain = pool.run("condor_config_val", "UID_DOMAIN").stdout.strip()
    pool.run("condor_userprio", option, f"{ALICE}@{domain}", value)


def _has_a_ceiling(pool):
    _set_for_alice(pool, "-setceiling", "2")
    return pool.submit(count=5)[4]


def _has_a_limit_of_its_own(pool):
    await_running(pool, *pool.submit())
    pool.run("condor_qusers", "-edit", ALICE, "MaxJobsRunning=1")
    return pool.submit()[0]


def _has_a_poor_priority(pool):
    _set_for_alice(pool, "-setfactor", "1000000")
    pool.submit(count=10, user=BOB)
    wait_for(lambda: len(pool.slots('Activity == "Busy"')) == 2, "a full pool")
    return pool.submit()[0]


def _starves(pool):
    _set_for_alice(pool, "-setfactor", "1")
    pool.submit("arguments = $$([7 + 3 * ($(Process) % 4)])", count=200, user=BOB)
    wait_for(lambda: len(pool.slots('Activity == "Busy"')) == 4, "a full pool")
    return pool.submit("request_cpus = 4")[0]


def _pauses_a_factory(pool):
    jobs = pool.submit("max_materialize = 1\narguments = 4", count=50)
    wait_for(lambda: pool.job(jobs[0]), "the first job")
    pool.run("condor_hold", cluster(jobs), user=ALICE)
    pool.run("condor_release", "-constraint", f"ClusterId == {cluster(jobs)} && ProcId >= 0", user=ALICE)
    wait_for(lambda: not pool.jobs(f"ClusterId == {cluster(jobs)}"), "the first job to end")
    return cluster(jobs)


def _fills_the_transfer_queue(network):
    ap = network["ap"]
    slow_link(ap)
    ap.run("truncate", "--size=500M", "large.dat")
    jobs = ap.submit(f"{TRANSFER}transfer_input_files = large.dat\nrequest_disk = 600MB", count=4)
    waiting = wait_for(lambda: ap.jobs("TransferQueued && JobStatus == 2")[2:], "transfers to wait")
    return f"{cluster(jobs)}.{waiting[0]['ProcId']}"


def _has_as_many_uploads_as_a_user_may(network):
    ap = network["ap"]
    slow_link(ap)
    ap.run("truncate", "--size=500M", "large.dat")
    ap.submit(f"{TRANSFER}transfer_input_files = large.dat\nrequest_disk = 600MB", count=2)
    wait_for(lambda: ap.jobs("TransferringInput")[1:], "two transfers")
    return ap.submit()[0]


def _waits_for_a_whole_machine(pool):
    await_running(pool, *pool.submit())
    return pool.submit("request_cpus = 8")[0]


def _is_behind_jobs_that_never_match(pool):
    pool.submit("request_memory = 64GB", count=40)
    return pool.submit()[0]


CASES = [
    Case(
        "Jobs that can never match use up its submitter's offers",
        _is_behind_jobs_that_never_match,
        "Limit BehindOtherJobs",
        "Owner",
        False,
        (r"only the first 20 .*MAX_CONCURRENT_UPLOADS_PER_USER", r"cluster 1 \(TooBig\)"),
        config="",
        command_cures=True,
        everyday=False,
        since=25,
        in_ci=True,
    ),
    Case(
        "A concurrency limit is reached",
        submits("concurrency_limits = matlab", count=4, proc=3),
        "Limit Concurrency",
        "Nobody",
        True,
        ("concurrency limit matlab", "1 of 1 in use"),
    ),
    Case(
        "It needs more of a concurrency limit than there is",
        submits("concurrency_limits = matlab:2"),
        "Limit Concurrency",
        "Admin",
        False,
        ("needs 2 of the concurrency limit matlab, which allows only 1",),
        everyday=False,
    ),
    Case(
        "Its group has used its quota",
        submits("accounting_group = group_phys", count=3, proc=2),
        "Limit GroupQuota",
        "Nobody",
        True,
        ("group_phys uses 1 of its quota of 1",),
        config=STATIC_SLOTS + QUOTAS,
    ),
    Case(
        "Its submitter has reached a ceiling",
        _has_a_ceiling,
        "Limit Ceiling",
        "Nobody",
        True,
        ("uses 2 of a ceiling of 2",),
        config=STATIC_SLOTS,
    ),
    Case(
        "Its submitter's ceiling is below the size of the only slot",
        _has_a_ceiling,
        "Limit CeilingBelowSlot",
        "Admin",
        False,
        ("uses 0 of a ceiling of 2", "smallest free slot counts as 8"),
        config="",
    ),
    Case(
        "The schedd runs as many jobs as it may",
        submits(count=3, proc=2),
        "Limit MaxJobsRunning",
        "Nobody",
        True,
        ("runs 1 of the 1 jobs", "MAX_JOBS_RUNNING"),
        config="MAX_JOBS_RUNNING = 1",
    ),
    Case(
        "The pool is full, and its submitter has a poor priority",
        _has_a_poor_priority,
        "Busy MachinesInUse",
        "Nobody",
        True,
        ("better priority", "condor_userprio"),
        marked=False,
        config="NUM_CPUS = 2",
    ),
    Case(
        "It needs a whole machine, and small jobs keep starting",
        _starves,
        "Fragmented Cpus",
        "Admin",
        False,
        ("4 cores on one machine", "condor_defrag"),
        config="NUM_CPUS = 4\nCLAIM_WORKLIFE = 0",
    ),
    Case(
        "It needs a whole machine, on which one long job runs",
        _waits_for_a_whole_machine,
        "Busy MachinesInUse",
        "Nobody",
        True,
        marked=False,
        config="",
        everyday=False,
    ),
    Case(
        "Its factory makes one job at a time",
        submits("max_materialize = 1", count=50, proc=5),
        "Limit Factory",
        "Nobody",
        True,
        ("49 jobs that the schedd has not made yet", "max_materialize = 1"),
        marked=False,
    ),
    Case(
        "Its factory is paused, and its last job has left",
        _pauses_a_factory,
        "Paused Factory",
        "Owner",
        False,
        (r"4\d jobs that the schedd has not made yet", "ProcId is undefined"),
    ),
    Case(
        "Its input waits in the transfer queue",
        _fills_the_transfer_queue,
        "Limit TransferQueue",
        "Nobody",
        True,
        ("input files wait", "1 of 1", "MAX_CONCURRENT_UPLOADS"),
        marked=False,
        hosts={"ap": "MAX_CONCURRENT_UPLOADS = 1\nBYTES_REQUIRED_TO_QUEUE_FOR_TRANSFER = 0"},
    ),
    Case(
        "Its owner has as many uploads as a user may",
        _has_as_many_uploads_as_a_user_may,
        "Limit UploadsPerUser",
        "Nobody",
        True,
        ("MAX_CONCURRENT_UPLOADS_PER_USER",),
        marked=False,
        hosts={"ap": "MAX_CONCURRENT_UPLOADS_PER_USER = 2\nBYTES_REQUIRED_TO_QUEUE_FOR_TRANSFER = 0"},
        since=25,
        everyday=False,
    ),
    Case(
        "Its owner runs as many jobs as the admin allows that user",
        _has_a_limit_of_its_own,
        "Limit UserMaxJobsRunning",
        "Nobody",
        True,
        ("MaxJobsRunning",),
        config="",
        since=25,
        everyday=False,
    ),
]
