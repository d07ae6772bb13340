"""`condor_medic history`, from a real watcher that sees a real fault being healed."""

import contextlib
import os
import signal

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import ALICE, empty_queue, install, medic, report, running_pool, stopped
from tests.pool.network import Network

GPUS = "MACHINE_RESOURCE_GPUs = GPU-a, GPU-b\nOFFLINE_MACHINE_RESOURCE_GPUs = GPU-b"


def test_a_healed_fault_is_in_the_history_though_the_watcher_was_killed_meanwhile():
    with running_pool("MEDIC_HEAL = StuckRemoval\nMEDIC_HEAL_AFTER = 0") as pool:

        def await_incident(what, condition):
            def found():
                return [one for one in report(pool, "history", user=ALICE)["incidents"] if condition(one)]

            return wait_for(found, what, 120)[0]

        wait_for(lambda: medic(pool, "history").returncode == 0, "the watcher's first pass")
        pool.run("condor_medic", "pause", "--reason", "until the watcher has seen the fault")
        (job,) = pool.submit()
        pool.starter(job)
        with stopped(pool.shadow(job)):
            pool.run("condor_rm", job)
            opened = await_incident("the incident", lambda one: one["fault"] == "StuckRemoval")
            assert (opened["until"], opened["actions"]) == (None, [])
            watchers = [pid for pid, line in pool.processes().items() if "htcondor_medic.hooks.watcher" in line]
            assert watchers
            for pid in watchers:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            pool.run("condor_medic", "resume")
            ended = await_incident("its end", lambda one: one["id"] == opened["id"] and one["until"])

        assert (ended["since"], ended["lost"]["jobs"], ended["owners"]) == (opened["since"], 1, {ALICE: 1})
        assert [(action["daemon"], job in action["text"]) for action in ended["actions"]] == [("schedd", True)]
        text = medic(pool, "history", "--since", "1h", user=ALICE).stdout
        assert "StuckRemoval (ShadowHung)" in text and "Healing on " in text
        assert f"OWNER INCIDENTS JOBS {ALICE} 1 1" in " ".join(text.split())
        medic(pool, "pool", "--html", "page.html", "--prometheus", "pool.prom", user=ALICE)
        actions = 'htcondor_medic_healing_actions_total{scope="pool",fault="StuckRemoval",planned="false"} 1\n'
        assert actions in (pool.work / "pool.prom").read_text()
        assert "StuckRemoval" in (pool.work / "page.html").read_text().partition('id="week"')[2]

        for options, variables, complaint in (
            (["--since", "soon"], {}, "--since"),
            ([], {"_CONDOR_MEDIC_STATE_DIR": str(pool.work)}, "on the central manager"),
        ):
            done = medic(pool, "history", *options, **variables)
            assert done.returncode == 3 and complaint in done.stderr


def test_a_hung_collector_is_critical_in_pool_on_the_central_manager_and_ends_in_the_history():
    with running_pool("DAEMON_LIST = MASTER COLLECTOR") as pool:

        def critical():
            data = report(pool, "pool", "--timeout", "1", user=ALICE)
            return data["status"] == "Critical" and data["findings"]

        wait_for(lambda: medic(pool, "history").returncode == 0, "the watcher's first pass")
        with stopped(pool.pid("collector")):
            (finding,) = wait_for(critical, "the watcher's finding", 120)
        assert (finding["fault"], finding["daemon"]) == ("DaemonDown", "collector")
        ended = wait_for(lambda: [one for one in report(pool, "history")["incidents"] if one["until"]], "its end", 120)
        assert [one["id"] for one in ended] == [finding["id"]]


class TestCosts:
    def build(self):
        with Network(outages.TIMERS) as network:
            install(network.central_manager())
            network.access_point(hooks=False)
            hosts = [network.execute_point("ep1", GPUS), network.execute_point("ep2")]
            network.start()
            outages.await_watcher(network["cm"], *hosts)
            yield network

    def incident(self, cm, fault, host):
        def found():
            incidents = report(cm, "history")["incidents"]
            return [one for one in incidents if (one["fault"], one["host"]) == (fault, host.name)]

        return wait_for(found, fault, 120)[0]

    def test_an_offline_gpu_is_neither_there_nor_in_use(self, network):
        capacity = report(network["cm"], "pool")["capacity"]
        assert (capacity["gpus"], capacity["gpus_in_use"]) == (1, 0)

    def test_stalled_matchmaking_costs_a_free_core_for_each_job_that_waits(self, network):
        cm, ap = network["cm"], network["ap"]
        with stopped(cm.pid("negotiator")):
            ap.submit(count=5)
            lost = self.incident(cm, "MatchmakingStalled", cm)["lost"]
            assert (lost["cores"], lost["jobs"]) == (5, 5) and lost["core_hours"] > 0
            wait_for(lambda: report(cm, "pool")["lost"]["cores"] == 5, "pool to say the same")
            empty_queue(ap)

    @pytest.mark.ends_pool
    def test_a_lost_host_costs_its_jobs_and_one_that_was_silenced_first_is_planned_work(self, network):
        cm, ap, lost, planned = (network[name] for name in ("cm", "ap", "ep1", "ep2"))
        ap.submit_to(lost, count=3)
        wait_for(lambda: lost.own_slots("NumDynamicSlots == 3"), "the jobs to run")
        assert "knows of no host ep22" in medic(cm, "silence", "ep22", "--for", "1h", "--reason", "a typo").stderr
        silence = ("silence", "ep2", "--for", "1h", "--reason", "a new disk")
        refused = medic(planned, *silence, user=ALICE)
        assert refused.returncode == 3 and len(report(cm, "silence", "--list")["silences"]) == 1
        assert medic(planned, *silence).stdout.startswith("Silenced ep2")
        assert medic(planned, "unsilence", "ep22").stdout == "Ended the silence of ep22.\n"
        assert [one["host"] for one in report(cm, "silence", "--list")["silences"]] == ["ep2"]
        for host in (lost, planned):
            outages.power_off(host)
        incidents = [self.incident(cm, "HostGone", host) for host in (lost, planned)]
        assert [(one["planned"], one["lost"]["jobs"]) for one in incidents] == [(False, 3), (True, 0)]
        view = wait_for(lambda: (data := report(cm, "pool"))["lost"]["cores"] == 8 and data, "pool to have both")
        assert (view["capacity"]["cores_in_use"], view["lost"]["jobs"]) == (0, 3)
        text = " ".join(medic(cm, "history").stdout.split())
        assert "is not counted: 1 incident" in text and "that the pool had" in text
