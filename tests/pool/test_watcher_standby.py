"""Two central managers of which `condor_had` lets only one run its negotiator."""

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import install, passes, report, set_knobs, stopped
from tests.pool.network import Network
from tests.pool.test_watcher import TIMERS, found, news

HAD = """
DAEMON_LIST = $(DAEMON_LIST) HAD
HAD_PORT = 51450
HAD_ARGS = -p $(HAD_PORT)
HAD_LIST = cm.example.org:$(HAD_PORT), cm2.example.org:$(HAD_PORT)
HAD_USE_PRIMARY = true
HAD_CONNECTION_TIMEOUT = 1
MASTER_NEGOTIATOR_CONTROLLER = HAD
"""


def negotiates(cm):
    return any(line[0].endswith("condor_negotiator") for line in cm.processes().values())


@pytest.mark.slow
class TestStandbyNegotiator:
    def build(self):
        with Network(TIMERS + "COLLECTOR_HOST = cm.example.org, cm2.example.org\n") as network:
            managers = [outages.keep_news(network.central_manager(name, HAD)) for name in ("cm", "cm2")]
            others = network.access_point(), network.execute_point("ep")
            for host in network.hosts.values():
                install(host)
            for cm in managers:
                cm.run("condor_master")  # `start` would wait for its negotiator
            for host in others:
                host.start()
            for cm in managers:
                outages.await_watcher(cm, *others)
            yield network

    @pytest.mark.ends_pool
    def test_it_is_no_fault_until_it_has_taken_over_and_hangs(self, network):
        first, second, ap = network["cm"], network["cm2"], network["ap"]
        wait_for(lambda: negotiates(first) and not negotiates(second), "one negotiator", 120)
        ap.submit("request_cpus = 100")
        passes(second, 8)
        for cm in (first, second):
            assert (outages.watched(cm), news(cm), report(cm, "check")["status"]) == (set(), [], "OK")

        set_knobs(second, "MEDIC_GRACE = 40")  # longer than condor_had takes, as the default grace is
        first.run("condor_off", "-master")
        wait_for(lambda: negotiates(second), "the standby to take over", 120)
        passes(second, 8)
        assert (outages.watched(second), report(second, "check")["status"]) == (set(), "OK")
        assert not [line for line in news(second) if "MatchmakingStalled" in line or "DaemonDown" in line]

        set_knobs(second)
        with stopped(second.pid("negotiator")):
            assert found(second, "MatchmakingStalled", "NoCycle", second)["job_count"] == 1
