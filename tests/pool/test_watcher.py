"""The central manager's watcher: the faults of the pool as a whole, their look-alikes, silences and the pause."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import ALICE, empty_queue, install, is_running, medic, passes, report, set_knobs, stopped
from tests.pool.network import Network
from tests.pool.outages import TIMERS, TWO_MANAGERS, await_notification, subjects

FEW_PASSES = "MEDIC_PERIOD = 4\n"
HAD = """
DAEMON_LIST = $(DAEMON_LIST) HAD
HAD_PORT = 51450
HAD_ARGS = -p $(HAD_PORT)
HAD_LIST = cm.example.org:$(HAD_PORT), cm2.example.org:$(HAD_PORT)
HAD_USE_PRIMARY = true
HAD_CONNECTION_TIMEOUT = 1
MASTER_NEGOTIATOR_CONTROLLER = HAD
"""
EVERY_SUBMITTER = 'MyType = "Query"\nTargetType = "Submitter"\nRequirements = true\n'


def listed(host, *command):
    return {(each["fault"], each["cause"], each["host"]): each for each in report(host, *command)["findings"]}


def found(cm, fault, cause, host):
    """Waits until the watcher has the finding, and gives it as `pool` shows it."""
    wait_for(lambda: (fault, cause, host.name) in outages.watched(cm), f"{fault} ({cause}) on {host.name}", 120)
    return wait_for(lambda: listed(cm, "pool").get((fault, cause, host.name)), "pool to show it")


def over(cm):
    wait_for(lambda: outages.watched(cm) == set(), "the watcher's findings to end", 120)


class TestFaults:
    def build(self):
        with Network(TIMERS) as network:
            cm = outages.keep_notifications(network.central_manager())
            ap = network.access_point(config=FEW_PASSES)
            ep = network.execute_point("ep", FEW_PASSES, hooks=True)
            outages.add_health_check(ep)
            outages.small_disk(ap, "spool")
            network.start()
            before = cm.pid("collector"), cm.pid("negotiator")
            install(cm)
            cm.reconfig()
            outages.await_watcher(cm, ap, ep)
            assert (cm.pid("collector"), cm.pid("negotiator")) == before
            yield network

    @pytest.fixture(autouse=True)
    def _calm(self, network):
        cm = network["cm"]
        wait_for(lambda: cm.schedd() and cm.slots(), "the collector to have the hosts' ads")
        passes(cm, 1)
        over(cm)

    def test_it_runs_unprivileged_is_ready_and_outlives_a_reconfig(self, network):
        cm = network["cm"]
        pid = outages.watcher_pid(cm)
        cm.reconfig()
        cm.run("condor_on")
        passes(cm, 2)
        assert (outages.watcher_pid(cm), os.stat(f"/proc/{pid}").st_uid) == (pid, cm.daemon_account.pw_uid)
        assert "IsReady = true" in cm.run("condor_who", "-quick").stdout
        assert report(cm, "check") == {"schema": 1, "status": "OK", "findings": [], "unchecked": []}

    def test_a_stopped_negotiator_is_a_daemon_down_and_stalls_the_jobs_that_come(self, network, began):
        cm, ap = network["cm"], network["ap"]
        with stopped(cm.pid("negotiator")) as pid:
            assert list(listed(cm, "check")) == [("DaemonDown", "Stopped", cm.name)]
            ap.submit()
            finding = found(cm, "MatchmakingStalled", "NoCycle", cm)
            assert (finding["severity"], finding["job_count"], finding["command"]) == (
                "Critical",
                1,
                f"kill -CONT {pid}",
            )
            assert list(listed(cm, "check")) == [("MatchmakingStalled", "NoCycle", cm.name)]
            await_notification(cm, "Critical: MatchmakingStalled (NoCycle)", began)
        await_notification(cm, "Cleared: MatchmakingStalled", began)
        empty_queue(ap)

    def test_a_failed_health_check_closes_the_only_node_and_a_silence_leaves_it_listed(self, network):
        cm, ap, ep = network["cm"], network["ap"], network["ep"]
        medic(cm, "silence", "ep", "--for", "1h", "--reason", "ticket 4711", SUDO_USER="carol")
        (silence,) = wait_for(lambda: report(ap, "silence", "--list", user=ALICE)["silences"], "the watcher's next ad")
        outages.set_health(ep, "CVMFS is missing")
        unhealthy = ("NodeUnhealthy", "SiteCheck", ep.name)
        finding = wait_for(lambda: listed(ap, "pool").get(unhealthy), "the finding")
        assert "CVMFS is missing" in finding["reason"] and finding["silenced"]
        assert (medic(ep, "check").returncode, medic(ap, "pool", user=ALICE).returncode) == (0, 0)
        assert (silence["host"], silence["by"], silence["reason"]) == ("ep", "carol", "ticket 4711")
        assert not any("NodeUnhealthy" in line for line in subjects(cm))
        ap.submit()
        medic(cm, "unsilence", ep.name)
        await_notification(cm, "Warning: NodeUnhealthy", 0)
        assert "1 unhealthy" in found(cm, "MatchmakingStalled", "AllClosed", cm)["reason"]
        empty_queue(ap)
        outages.set_health(ep, None)
        wait_for(lambda: not ep.own_slots("MedicFault isnt undefined"), "the node to be healthy")

    def test_a_spool_that_fills_is_found_while_the_schedd_still_runs(self, network):
        ap = network["ap"]
        schedd = ap.pid("schedd")
        with outages.filled(ap, "spool", leave=0.04):
            finding = wait_for(lambda: listed(ap, "pool").get(("DiskFull", "Spool", ap.name)), "the finding")
            assert "nearly full" in finding["reason"] and ("DiskFull", "Spool", ap.name) in listed(ap, "check")
        assert ap.pid("schedd") == schedd
        wait_for(lambda: ap.schedd('MedicStatus == "OK"'), "the finding to end")

    def test_a_schedd_that_is_off_is_missed_and_a_startd_that_is_off_is_listed(self, network):
        cm, ap, ep = network["cm"], network["ap"], network["ep"]
        ep.run("condor_off", "-daemon", "startd")
        ap.run("condor_off", "-daemon", "schedd")
        assert found(cm, "DaemonDown", "TurnedOff", ap)["daemon"] == "schedd"
        wait_for(lambda: [one["Host"] for one in outages.watcher_ad(cm)["MedicOff"]] == [ep.name], "the list")
        assert (medic(ap, "check").returncode, listed(ep, "check"), len(outages.watched(cm))) == (2, {}, 1)
        for host in (ap, ep):
            host.run("condor_on")
        wait_for(lambda: ap.schedd("MedicCheckedAt > 0") and ep.own_slots("MedicCheckedAt > 0"), "both to be back")

    def test_jobs_with_no_machine_are_stalled_unless_machines_come_on_demand(self, network):
        cm, ap, ep = network["cm"], network["ap"], network["ep"]
        ep.run("condor_off", "-daemon", "startd")
        wait_for(lambda: not cm.slots(), "the slots to go")
        ap.submit()
        found(cm, "MatchmakingStalled", "NoMachines", cm)
        set_knobs(cm, "MEDIC_ON_DEMAND = true")
        over(cm)
        empty_queue(ap)
        set_knobs(cm)
        ep.run("condor_on")

    def test_a_schedd_whose_submitters_the_collector_drops_is_stalled(self, network):
        cm, ap = network["cm"], network["ap"]
        set_knobs(cm, 'COLLECTOR_REQUIREMENTS = MyType =!= "Submitter"')
        cm.run("condor_advertise", "INVALIDATE_SUBMITTOR_ADS", "-", stdin=EVERY_SUBMITTER)
        ap.submit()
        assert found(cm, "MatchmakingStalled", "ScheddNotListed", ap)["job_count"] == 1
        empty_queue(ap)
        set_knobs(cm)

    def test_a_host_that_answers_while_its_updates_are_blocked_is_not_called_dead(self, network):
        cm, ep = network["cm"], network["ep"]
        cm.firewall(outages.refuses_updates(ep))
        try:
            assert "the daemons run and answer" in found(cm, "HostGone", "UpdatesLost", ep)["reason"]
        finally:
            cm.firewall()

    def test_a_collector_that_restarts_just_before_the_watchers_update_has_not_seen_hosts_shut_down(self, network):
        cm, ep = network["cm"], network["ep"]
        with contextlib.ExitStack() as blocked:
            with stopped(outages.watcher_pid(cm)):
                own = cm.run("condor_status", "-generic", "-long", "-constraint", "MedicCheckedAt > 0").stdout
                blocked.enter_context(outages.collector_restarted_without(cm, ep))
                cm.run("condor_advertise", "UPDATE_AD_GENERIC", cm.write("watcher-ad", own))
                wait_for(lambda: outages.watcher_ad(cm), "the new collector to have the watcher's ad")
            found(cm, "HostGone", "UpdatesLost", ep)

    def test_a_hung_schedd_reaches_pool(self, network):
        with stopped(network["ap"].pid("schedd")):
            assert found(network["cm"], "ScheddUnresponsive", "Unknown", network["ap"])["severity"] == "Critical"

    def test_a_host_keeps_the_pools_pause_while_the_collector_is_down_and_says_so(self, network, began):
        cm, ep = network["cm"], network["ep"]
        assert "add --pool" in medic(cm, "pause", "--reason", "why not").stderr
        assert ep.own_slots('MedicHealing == "Off"')
        assert medic(cm, "pause", "--pool", "--reason", "network work").stderr == ""
        set_knobs(ep, "MEDIC_HEAL = SAFE\nMEDIC_PERIOD = 1")
        wait_for(lambda: ep.own_slots('MedicHealing == "Paused"'), "the pause")
        cm.run("condor_off", "-daemon", "collector")
        await_notification(cm, "Critical: DaemonDown (TurnedOff)", began)
        assert list(listed(cm, "check")) == [("DaemonDown", "TurnedOff", cm.name)]
        assert "network work" in medic(ep, "resume").stdout
        cm.run("condor_on", "-daemon", "collector")
        medic(cm, "resume", "--pool")
        wait_for(lambda: ep.own_slots('MedicHealing == "On"'), "the end of the pause")
        set_knobs(ep)
        await_notification(cm, "Cleared: DaemonDown", began)
        assert not [line for line in subjects(cm, began) if "HostGone" in line]

    @pytest.mark.ends_pool
    def test_a_host_without_power_is_missed_until_forgotten_and_one_that_shuts_down_is_not(self, network, began):
        cm, ap, ep = network["cm"], network["ap"], network["ep"]
        ap.run("condor_off", "-master")
        outages.power_off(ep)
        finding = found(cm, "HostGone", "Unreachable", ep)
        assert (finding["lost"]["cores"], outages.watched(cm)) == (4, {("HostGone", "Unreachable", ep.name)})
        assert ("DaemonDown", "MasterNotRunning", ep.name) in listed(ep, "check")
        assert "knows of no host" in medic(cm, "forget", "typo").stderr
        medic(cm, "forget", "ep")
        over(cm)
        os.kill(cm.pid("master"), signal.SIGKILL)
        await_notification(cm, "Critical: DaemonDown (MasterNotRunning)", began)


class TestTwoCentralManagers:
    def build(self):
        with Network(TWO_MANAGERS) as network:
            for name in ("cm", "cm2"):
                install(outages.keep_notifications(network.central_manager(name)))
            network.access_point(hooks=False)
            network.start()
            for name in ("cm", "cm2"):
                outages.await_watcher(network[name], network["ap"])
            yield network

    @pytest.mark.ends_pool
    def test_one_notifies_either_takes_a_silence_and_the_other_takes_over_without_repeats(self, network):
        first, second, ap = network["cm"], network["cm2"], network["ap"]
        wait_for(lambda: [outages.watcher_ad(one).get("MedicLeads") for one in (first, second)] == [True, False], "one")
        medic(second, "silence", "rack7-*", "--for", "1h", "--reason", "set on the standby")
        wait_for(lambda: outages.watcher_ad(first)["MedicSwitches"], "the leader to copy it")
        ap.run("condor_off", "-daemon", "schedd")
        await_notification(first, "Critical: DaemonDown", 0)
        wait_for(lambda: any("DaemonDown" in one for one in outages.watcher_ad(second)["MedicAnnounced"]), "a note")
        first.run("condor_off", "-master")
        wait_for(lambda: outages.watcher_ad(second)["MedicLeads"], "the second to lead")
        ap.run("condor_on")
        await_notification(second, "Cleared: DaemonDown", 0)
        assert not [line for line in subjects(second) if line.startswith("Critical")]
        medic(second, "unsilence", "rack7-*")
        assert report(ap, "silence", "--list")["silences"] == []


class TestStandbyNegotiator:
    """`condor_had` lets only one of two central managers run its negotiator."""

    def build(self):
        with Network(TWO_MANAGERS) as network:
            managers = [outages.keep_notifications(network.central_manager(name, HAD)) for name in ("cm", "cm2")]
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
        wait_for(lambda: is_running(first, "negotiator") and not is_running(second, "negotiator"), "only one", 120)
        ap.submit("request_cpus = 100")
        passes(second, 8)
        for cm in (first, second):
            assert (outages.watched(cm), subjects(cm), report(cm, "check")["status"]) == (set(), [], "OK")

        set_knobs(second, "MEDIC_GRACE = 40")  # longer than condor_had takes, as the default grace is
        first.run("condor_off", "-master")
        wait_for(lambda: is_running(second, "negotiator"), "the standby to take over", 120)
        passes(second, 8)
        assert (outages.watched(second), report(second, "check")["status"]) == (set(), "OK")
        assert not [line for line in subjects(second) if "MatchmakingStalled" in line or "DaemonDown" in line]

        set_knobs(second)
        with stopped(second.pid("negotiator")):
            assert found(second, "MatchmakingStalled", "NoCycle", second)["job_count"] == 1


class TestUpgrade:
    def test_another_name_of_the_same_python_is_no_move(self, pool):
        installed = Path(pool.run("condor_config_val", "CONDOR_MEDIC_PYTHON").stdout.strip())
        other = installed.with_name("python" if installed.name != "python" else "python3")
        passes(pool, 1)
        done = pool.run(other, "-m", "htcondor_medic", "install", "--config-dir", pool.folder / "config.d")
        assert "condor_restart -daemon schedd" not in done.stdout
        pool.reconfig()
        passes(pool, 2)
        assert report(pool, "check", "--cached")["unchecked"] == report(pool, "check")["unchecked"] == []

    @pytest.mark.ends_pool
    def test_a_move_to_a_new_path_takes_the_watcher_along_and_names_the_schedd_that_stays_behind(self, pool):
        moved = pool.folder / "moved"
        moved.symlink_to(sys.prefix)
        python, watcher = str(moved / "bin/python"), outages.watcher_pid(pool)
        done = pool.run(python, "-m", "htcondor_medic", "install", "--config-dir", pool.folder / "config.d")
        assert "condor_restart -daemon schedd" in done.stdout
        pool.reconfig()
        wait_for(lambda: pool.processes().get(watcher, [""])[0] == python, "the watcher to run the new code")
        wait_for(lambda: "condor_restart" in pool.schedd().get("MedicUnchecked", ""), "the schedd's ad to say so")
        assert [gap["what"] for gap in report(pool, "check")["unchecked"]] == ["the schedd's hook"]
        medic(pool, "uninstall", "--config-dir", pool.folder / "config.d")
        wait_for(lambda: watcher not in pool.processes(), "the watcher to end")
        assert outages.watcher_ad(pool) == {} and "not installed" in medic(pool, "check").stdout
