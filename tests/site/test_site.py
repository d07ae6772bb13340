"""The site is what the tests and drills that use it take it for."""

import re

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.accounts import make_accounts
from tests.pool.harness import assert_none, journal, passes
from tests.site import BIO_USER, CMS_USER, Site, Workload, policy


@pytest.fixture(scope="module", autouse=True)
def _accounts():
    make_accounts()


def host_of(ap, job):
    return wait_for(lambda: ap.job(job).get("RemoteHost"), f"job {job} to start").partition("@")[2].partition(".")[0]


def test_each_kind_of_job_runs_on_its_kind_of_machine_and_nothing_is_found():
    with Site() as site:
        ap, login = site.start()["ap"], site.login_host()
        meant_for = {
            login.submit('+Experiment = "lhc"\nrequest_memory = 2500', user=BIO_USER)[0]: "ep1",
            ap.submit(f"{policy.WANTS_GPU}gpus_minimum_memory = 30G")[0]: "ep2",
            ap.submit("requirements = HasMatlab", user=CMS_USER)[0]: "ep3",
            ap.submit("request_memory = 128GB")[0]: "ep4",
        }
        assert {job: host_of(ap, job) for job in meant_for} == meant_for
        transformed = login.run("condor_q", "1.0", "-af", "RequestCpus", "MaxRuntime", "AccountingGroup", user=BIO_USER)
        assert transformed.stdout.split() == ["3", "7200", f"group_bio.{BIO_USER}"]
        assert "https" in site["ep1"].own_slots()[0]["HasFileTransferPluginMethods"]

        with Workload(ap, every=1, seconds=(1, 3)) as work:
            wait_for(lambda: sum(job.has_ended_well for job in work.histories().values()) >= 10, "ten jobs to end")
            passes(ap)
        assert not {name: job for name, job in work.histories().items() if job.is_harmed}
        assert all(job.hosts for job in work.histories().values() if job.has_ended_well)
        for name in ("cm", "ap", *policy.MACHINES):
            assert_none(journal(site[name], "opened"))


def test_without_short_timers_no_timer_is_set():
    with Site(short_timers=False, machines={"ep1": policy.general()}) as site:
        for host in site.hosts.values():
            changed = host.run("condor_config_val", "-summary").stdout
            assert "DAEMON_LIST" in changed
            assert not re.findall(
                r"(?im)^\w*(?:INTERVAL|DELAY|PERIOD\b|GRACE|VacateTime|BACKOFF|RESCHEDULE).*", changed
            )
