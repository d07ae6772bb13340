"""A compute element's jobs are told about routes and copies, and grid jobs about their site."""

import contextlib

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import ALICE, assert_none, empty_queue, journal, passes, running_pool, set_knobs, stopped
from tests.pool.network import diagnosis
from tests.pool.other_sites import answer, await_mark, compute_element, finding, grid_job_for, no_findings

HOLDS_UNROUTED_JOBS = """
SYSTEM_PERIODIC_HOLD = RoutedToJobId is undefined && time() - EnteredCurrentStatus > 10
SYSTEM_PERIODIC_HOLD_REASON = "Held due to no matching routes, route job limit, or route failure threshold"
PERIODIC_EXPR_INTERVAL = 2
"""


def copy_of(ce, job):
    return wait_for(lambda: ce.job(job).get("RoutedToJobId"), f"the copy of job {job}", 120)


class TestComputeElement:
    def build(self):
        with compute_element() as ce:
            yield ce

    @pytest.fixture
    def ce(self, network):
        yield network
        network.run("condor_rm", "-all", check=False)
        wait_for(lambda: not network.jobs(), "the router to let the jobs go", 120)
        empty_queue(network.batch)
        no_findings(network)

    def test_each_waiting_job_is_told_what_it_waits_for_and_none_is_a_finding(self, ce, began):
        (lost,), (big,) = ce.submit('+Queue = "small"\nrequest_cpus = 2'), ce.submit("request_memory = 625 GB")
        (first,) = ce.submit('+Queue = "small"')
        copy_of(ce, first)
        (second,) = ce.submit('+Queue = "small"')

        reason = answer(ce, lost, "NoMatch", "NoRoute")["reason"]
        assert 'Batch requires Queue is undefined (it has Queue = "small")' in reason
        assert "Small requires RequestCpus == 1 (it has RequestCpus = 2)" in reason
        await_mark(ce, lost, "NoMatch")
        answer(ce, second, "Limit", "Route", "Small (MaxJobs = 1)")
        assert answer(ce, big, "TooBig", "Memory", f"job {copy_of(ce, big)} of the schedd batch@")["command"] is None
        await_mark(ce, big, "TooBig")
        passes(ce)
        assert_none(journal(ce, "opened", since=began))

    def test_a_printed_command_acts_on_its_own_queue_from_the_batch_systems_shell(self, ce):
        (job,) = ce.submit('hold = true\n+Queue = "none"')
        command = answer(ce, job, "Held", "Submitted")["command"]
        assert command.startswith("condor_release -name ")
        wait_for(lambda: command in ce.run("cq", user=ALICE).stdout, "cq to print the same")
        ce.batch.run("sh", "-c", command, user=ALICE)
        assert ce.job(job)["JobStatus"] == 1

    def test_a_job_whose_copy_is_held_names_the_copy(self, ce):
        (job,) = ce.submit("request_memory = 625 GB")
        copy = copy_of(ce, job)
        ce.batch.run("condor_hold", copy)
        answer(ce, job, "Held", "ByAdmin", f"job {copy} of the schedd batch@")

    def test_a_job_that_is_held_for_want_of_a_route_is_told_which_cause_it_is(self, ce):
        (first,) = ce.submit('+Queue = "small"')
        copy_of(ce, first)
        set_knobs(ce, HOLDS_UNROUTED_JOBS)
        (lost,), (second,) = ce.submit('+Queue = "none"'), ce.submit('+Queue = "small"')
        assert answer(ce, lost, "Held", "NoRoute", 'it has Queue = "none"')["command"] is None
        assert answer(ce, second, "Held", "RouteLimit", "Small (MaxJobs = 1)")["who"] == "Admin"

        ce.run("condor_rm", first)
        release = answer(ce, second, "Held", "NotRouted", "not at its limit now")["command"]
        set_knobs(ce)
        ce.run("sh", "-c", release)
        assert copy_of(ce, second) and ce.job(lost)["JobStatus"] == 5

    def test_a_job_that_waits_for_a_stopped_router_has_that_finding(self, ce):
        with stopped(ce.pid("job_router")):
            (job,) = ce.submit()
            answer(ce, job, "DaemonDown", "Stopped", "It fits the route Batch")

    def test_a_router_that_cannot_submit_is_found_until_it_can(self, ce):
        set_knobs(ce.batch, "SUBMIT_REQUIREMENT_NAMES = None\nSUBMIT_REQUIREMENT_None = false")
        try:
            wait_for(
                lambda: (
                    ce.batch.run(
                        "sh", "-c", "echo queue | condor_submit executable=/bin/true -", user=ALICE, check=False
                    ).returncode
                ),
                "refusals",
            )
            (job,) = ce.submit()
            assert "route Batch" in diagnosis(ce, job, "MatchmakingStalled", "RouterCannotSubmit")["MedicReason"]
        finally:
            set_knobs(ce.batch)
        copy_of(ce, job)
        no_findings(ce)

    @pytest.mark.ends_pool
    def test_a_copy_that_outlives_its_source_is_reported(self, ce):
        (job,) = ce.submit("request_memory = 625 GB")
        copy = copy_of(ce, job)
        with refusing_the_router(ce.batch):
            ce.run("condor_rm", job)
            assert copy in finding(ce, "StuckRemoval", "RoutedCopy")["reason"]
        ce.batch.run("condor_rm", copy, check=False)
        no_findings(ce)


@contextlib.contextmanager
def refusing_the_router(batch):
    def restart(knobs):
        batch.kill()
        batch.configure("70-test", knobs)
        batch.start()

    restart("SCHEDD.DENY_WRITE = *")
    yield
    restart("")


def test_a_grid_job_is_quiet_in_the_remote_queue_and_found_when_that_site_is_down():
    timers = (
        "GRIDMANAGER_RESOURCE_PROBE_INTERVAL = 5\nCONDOR_JOB_POLL_INTERVAL = 5\nGRIDMANAGER_CONTACT_SCHEDD_DELAY = 1\n"
    )
    only_a_queue = "DAEMON_LIST = MASTER COLLECTOR SCHEDD\n"
    with (
        running_pool(only_a_queue + "SCHEDD_NAME = remote@localhost", hooks=False) as site,
        running_pool(outages.TIMERS + only_a_queue + timers + "MEDIC_DISABLE = MatchmakingStalled") as ap,
    ):
        description = grid_job_for(site)
        (sent,) = ap.submit(description)
        wait_for(lambda: site.jobs("JobStatus == 1"), "the job to get there", 180)
        answer(ap, sent, "Unexplained", "OtherQueue")
        passes(ap)
        assert_none(journal(ap, "opened"))

        site.kill()
        (unsent,) = ap.submit(description)
        for job in (sent, unsent):
            diagnosis(ap, job, "GridResourceDown", "Unavailable")
        assert finding(ap, "GridResourceDown", "Unavailable")["host"] == "localhost"
        site.start()
        no_findings(ap)
