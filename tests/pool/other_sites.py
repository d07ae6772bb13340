"""How to build a compute element, pilots and a pool to flock to. The tests and the drills share these."""

import contextlib

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import ALICE, passes, report, running_pool

_COMPUTE_ELEMENT = """
DAEMON_LIST = MASTER COLLECTOR SCHEDD JOB_ROUTER
SCHEDD_NAME = ce@localhost
JOB_ROUTER_SCHEDD2_NAME = {name}
JOB_ROUTER_SCHEDD2_POOL = {collector}
JOB_ROUTER_SCHEDD2_SPOOL = {spool}
JOB_ROUTER_POLLING_PERIOD = 2
JOB_ROUTER_ROUTE_NAMES = Batch Small
JOB_ROUTER_ROUTE_Batch @=end
  UNIVERSE VANILLA
  REQUIREMENTS Queue is undefined
@end
JOB_ROUTER_ROUTE_Small @=end
  UNIVERSE VANILLA
  MaxJobs = 1
  REQUIREMENTS Queue == "small" && RequestCpus == 1
@end
"""
BATCH = "SCHEDD_NAME = batch@localhost\nQUEUE_SUPER_USER_MAY_IMPERSONATE = .*\n"
FAR_MACHINE = 'Pool = "far"\nSTARTD_ATTRS = $(STARTD_ATTRS) Pool\nNUM_CPUS = 2\n'
TO_FAR_POOL = 'requirements = Pool == "far"\n'


def routing_to(batch):
    """The configuration of a compute element in front of this pool."""
    name = wait_for(batch.schedd, "the batch schedd")["Name"]
    collector, spool = (batch.run("condor_config_val", knob).stdout.strip() for knob in ("COLLECTOR_HOST", "SPOOL"))
    return _COMPUTE_ELEMENT.format(name=name, collector=collector, spool=spool)


@contextlib.contextmanager
def compute_element(batch_config=""):
    """A started compute element with hooks. Its `batch` is the pool behind it, which has none."""
    with (
        running_pool(BATCH + batch_config, hooks=False) as batch,
        running_pool(outages.TIMERS + routing_to(batch)) as ce,
    ):
        ce.batch = batch
        yield ce


def grid_job_for(pool):
    """The submit commands of a job for that pool's schedd."""
    collector = pool.run("condor_config_val", "COLLECTOR_HOST").stdout.strip()
    return f"universe = grid\ngrid_resource = condor {pool.schedd()['Name']} {collector}\n"


def add_pilot(network, name, site, config=""):
    """A node behind CCB with no hooks. It takes only the jobs that name its site in DESIRED_Sites."""
    return network.execute_point(
        name,
        f"CCB_ADDRESS = $(COLLECTOR_HOST)\nUSE_SHARED_PORT = false\nSTARTD_NAME = glidein_{name}\n"
        f'IS_GLIDEIN = true\nGLIDEIN_Site = "{site}"\n'
        "STARTD_ATTRS = IS_GLIDEIN GLIDEIN_Site\nMASTER_ATTRS = $(STARTD_ATTRS)\n"
        f'START = stringListMember(GLIDEIN_Site, TARGET.DESIRED_Sites ?: "")\n{config}',
    )


def at_sites(*sites):
    return f'+DESIRED_Sites = "{",".join(sites)}"\nrequirements = IS_GLIDEIN\n'


def on_node(pilot):
    return f'requirements = Machine == "{pilot.name}"\n'


def start_well_then_spread(ap, site, count):
    """One cluster, of which some jobs run well at the site A before the others may go to this site too."""
    ap.submit(at_sites("A") + "arguments = 3", count=count)
    wait_for(lambda: len(ap.jobs()) <= count - 4, "jobs to run well", 180)
    passes(ap, 2)
    ap.run("condor_qedit", "-constraint", "JobStatus == 1", "DESIRED_Sites", f'"A,{site}"')


def fail_every_job(pilot):
    wrapper = pilot.write("wrapper", "#!/bin/sh\nexit 1\n", 0o755)
    pilot.configure("60-wrapper", f"USER_JOB_WRAPPER = {wrapper}")


def new_connections_from(*hosts):
    """The start of a firewall rule."""
    return f"ip saddr {{ {', '.join(host.ip for host in hosts)} }} tcp flags syn / syn,ack"


def answer(pool, job, diagnosis, cause, having=""):
    """Waits until `condor_medic explain` says this of a job, with these words, and gives the answer."""
    seen = []

    def is_right():
        seen[:] = report(pool, "explain", job, user=ALICE)["answers"][:1]
        return seen and (seen[0]["diagnosis"], seen[0]["cause"]) == (diagnosis, cause) and having in seen[0]["reason"]

    try:
        wait_for(is_right, f"{diagnosis} ({cause}) for job {job}", 180)
    finally:
        print(seen)
    return seen[0]


def findings(pool):
    """Those of the hooks' last pass."""
    return report(pool, "check", "--cached")["findings"]


def finding(pool, fault, cause):
    """Waits until this is the hooks' only finding, and gives it."""
    seen = []

    def is_alone():
        seen[:] = findings(pool)
        return [(one["fault"], one["cause"]) for one in seen] == [(fault, cause)]

    try:
        wait_for(is_alone, f"only {fault} ({cause})", 240)
    finally:
        print(seen)
    return seen[0]


def no_findings(pool, seconds=240):
    try:
        wait_for(lambda: not findings(pool), "the findings to end", seconds)
    finally:
        print(findings(pool))


def await_mark(pool, job, diagnosis):
    """Waits until plain `cq` marks the job so, and gives the listing."""

    def listing():
        text = pool.run("cq", "-nobatch", job, user=ALICE).stdout
        return any(line.split()[:1] == [job] and diagnosis in line for line in text.splitlines()) and text

    return wait_for(listing, f"the mark {diagnosis} on job {job}", 120)
