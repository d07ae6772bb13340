"""A notification is not lost to trouble on the central manager: a full disk, or a notifier that fails or hangs."""

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import install, report, set_knobs, stopped
from tests.pool.network import Network
from tests.pool.outages import await_notification, subjects, watcher_ad

NOTIFIER_TIMEOUT = 30
UNHEALTHY = "MEDIC_NODE_HEALTHY = false"


def watcher_passes(cm, count):
    """By the watcher's ad, since its files may be on a full disk."""
    for _ in range(count):
        before = watcher_ad(cm).get("MedicCheckedAt", 0)
        wait_for(lambda before=before: watcher_ad(cm).get("MedicCheckedAt", 0) > before, "the watcher's next pass", 90)


def times_sent(cm, subject, since):
    return [one["time"] for one in outages.notifications(cm, since) if one["subject"].startswith(subject)]


class TestAFullDisk:
    def build(self):
        with Network(outages.TIMERS) as network:
            cm = outages.keep_notifications(network.central_manager(config="MEDIC_STATE_DIR = $(LOCAL_DIR)/state"))
            (cm.folder / "state").mkdir()
            for directory in ("log", "state"):
                outages.small_disk(cm, directory)
            install(cm)
            network.execute_point("ep")
            network.start()
            watcher_passes(cm, 4)
            yield network

    def test_the_disk_and_a_host_that_is_lost_meanwhile_are_each_announced_once(self, network, began):
        cm, ep = network["cm"], network["ep"]
        with outages.filled(cm, "state", leave=0):
            outages.power_off(ep)
            await_notification(cm, "Warning: HostGone", began)
            await_notification(cm, "Unknown: could not check", began)
            watcher_passes(cm, 2)
        watcher_passes(cm, 3)
        outages.power_on(ep)
        await_notification(cm, "Cleared: HostGone", began)
        assert len(subjects(cm, began)) == len(set(subjects(cm, began)))

    @pytest.mark.ends_pool
    def test_a_master_that_exits_between_two_passes_and_kills_the_watcher_is_announced(self, network, began):
        cm = network["cm"]
        set_knobs(cm, "MEDIC_PERIOD = 3600")
        wait_for(lambda: watcher_ad(cm).get("MedicStaleAfter", 0) > 3600, "a pass at the long period")
        killed = {cm.pid("master"), outages.watcher_pid(cm)}
        with outages.filled(cm, "state", leave=0), outages.filled(cm, "log", leave=0):
            with stopped(outages.watcher_pid(cm)):  # or the reconfig would start a pass
                wait_for(
                    lambda: cm.run("condor_reconfig", check=False) and killed.isdisjoint(cm.processes()), "their end"
                )
            await_notification(cm, "Critical: DiskFull (Log)", began)


class TestANotifierThatHangs:
    config = outages.TIMERS + "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR STARTD CONDOR_MEDIC_WATCHER"

    @pytest.mark.ends_pool
    def test_passes_go_on_before_it_is_tried_again(self, pool, began):
        outages.keep_notifications(pool)
        hangs = pool.write("notifier-hangs", "")
        set_knobs(pool, UNHEALTHY)
        await_notification(pool, "Warning: NodeUnhealthy", began)
        wait_for(lambda: "did not finish" in watcher_ad(pool).get("MedicUnchecked", ""), "the watcher to say so", 90)
        hangs.unlink()
        wait_for(lambda: times_sent(pool, "Warning: NodeUnhealthy", began)[1:], "the second try", 120)
        watcher_passes(pool, 2)
        first, second = times_sent(pool, "Warning: NodeUnhealthy", began)
        assert second - first >= 2 * NOTIFIER_TIMEOUT
        assert "MEDIC_NOTIFY" not in watcher_ad(pool).get("MedicUnchecked", "")


class TestTwoCentralManagers:
    def build(self):
        with Network(outages.TWO_MANAGERS) as network:
            managers = [outages.keep_notifications(network.central_manager(name)) for name in ("cm", "cm2")]
            for cm in managers:
                install(cm)
            ep = network.execute_point("ep", hooks=True)
            network.start()
            for cm in managers:
                outages.await_watcher(cm, ep)
            wait_for(lambda: [watcher_ad(cm).get("MedicLeads") for cm in managers] == [True, False], "one to lead")
            yield network

    def test_the_other_sends_what_the_leaders_notifier_fails_to_and_the_leader_does_not_repeat_it(self, network, began):
        leader, other, ep = network["cm"], network["cm2"], network["ep"]
        fails = leader.write("notifier-fails", "")
        set_knobs(ep, UNHEALTHY)
        await_notification(other, "Warning: NodeUnhealthy", began)
        watcher_passes(leader, 2)
        fails.unlink()
        watcher_passes(leader, 2)
        set_knobs(ep)
        wait_for(lambda: any("Cleared" in one for cm in (leader, other) for one in subjects(cm, began)), "its end")
        watcher_passes(leader, 3)
        sent = [one.partition(" (")[0] for cm in (other, leader) for one in subjects(cm, began)]
        assert sent == ["Warning: NodeUnhealthy", "Cleared: NodeUnhealthy"]

    @pytest.mark.ends_pool
    def test_the_loss_of_the_first_is_blamed_on_it_and_not_on_an_execute_point(self, network, began):
        first, second, ep = network["cm"], network["cm2"], network["ep"]
        first.kill()
        wait_for(lambda: watcher_ad(second).get("MedicLeads"), "the second to lead", 90)
        wait_for(lambda: subjects(second, began), "a notification", 90)
        watcher_passes(second, 3)
        assert all(first.name in one and ep.name not in one for one in subjects(second, began))
        assert {one["blame"]["name"] for one in report(second, "pool")["findings"]} == {first.name}


class TestACollectorWithoutStatistics:
    def build(self):
        with Network(outages.TIMERS) as network:
            install(outages.keep_notifications(network.central_manager(config="COLLECTOR_DAEMON_STATS = false")))
            ep = network.execute_point("ep")
            network.start()
            outages.await_watcher(network["cm"], ep)
            yield network

    @pytest.mark.ends_pool
    def test_the_watcher_is_ok_and_still_misses_a_host(self, network):
        cm = network["cm"]
        watcher_passes(cm, 3)
        assert report(cm, "check", "--cached") == {"schema": 1, "status": "OK", "findings": [], "unchecked": []}
        assert not subjects(cm)
        outages.power_off(network["ep"])
        await_notification(cm, "Warning: HostGone", 0)
