"""What a hook cannot see is never OK. A finding that it cannot confirm is neither closed nor healed."""

import contextlib
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import EVERY_REMEDY, assert_none, journal, medic, passes, report, set_knobs
from tests.pool.network import Network, published


def read_only_execute(host):
    host.run("mount", "-t", "tmpfs", "-o", "ro", "scratch", host.folder / "execute")


def failing_cluster(ap, host):
    """One job fills `good`, and its three siblings fail on `host`, though they match both."""
    where = f'Machine == "good.example.org" || (ProcId > 0 && Machine == "{host.name}")'
    return ap.submit(f"request_cpus = 4\nrequirements = {where}\npriority = -$(Process)", count=4)


def open_faults(ap):
    """The faults of the findings that the journal has opened and not closed."""
    last = {entry["id"]: entry for entry in journal(ap, "opened", "closed")}
    return {entry["fault"] for entry in last.values() if entry["event"] == "opened"}


@contextlib.contextmanager
def knob(ap, text):
    set_knobs(ap, text)
    try:
        yield
    finally:
        set_knobs(ap)


@contextlib.contextmanager
def write_only_shadow_log(ap):
    (ap.folder / "log/ShadowLog").chmod(0o200)
    try:
        yield
    finally:
        (ap.folder / "log/ShadowLog").chmod(0o644)


UNSEEN = {
    "every_log_in_syslog": lambda ap: knob(ap, "LOG_TO_SYSLOG = true"),
    "shadow_log_in_syslog": lambda ap: knob(ap, "SHADOW_LOG = SYSLOG"),
    "unreadable_log": write_only_shadow_log,
    "every_fault_disabled": lambda ap: knob(ap, "MEDIC_DISABLE = ALL"),
}


class TestABlackHoleThatCannotBeSeen:
    def build(self):
        with Network(EVERY_REMEDY) as network:
            network.central_manager()
            ap = network.access_point()
            hole = network.execute_point("hole", "NUM_CPUS = 12")
            network.execute_point("good")
            network.start()
            ap.run("sh", "-c", "[ ! -e /dev/log ] || mount --bind /dev/null /dev/log")  # spares this machine's syslog
            medic(ap, "pause", "--reason", "until the finding cannot be seen")
            read_only_execute(hole)
            failing_cluster(ap, hole)
            yield network

    @pytest.fixture(autouse=True)
    def _found(self, network):
        ap = network["ap"]
        medic(ap, "pause", "--reason", "only the pause is in the way")
        wait_for(lambda: len(ap.jobs('MedicFault == "BlackHole" && regexp("only the", MedicAdvice)')) == 3, "it", 120)

    @pytest.mark.parametrize("how", UNSEEN)
    def test_it_is_neither_closed_nor_healed_and_the_status_is_not_ok(self, network, how, began):
        ap = network["ap"]
        with UNSEEN[how](ap):
            passes(ap, 2)
            medic(ap, "resume")
            passes(ap, 5)
            verdict, ad = report(ap, "check", user="condor"), ap.schedd()
            medic(ap, "pause", "--reason", "the test is over")
            assert_none(journal(ap, "closed", "intent", since=began))
            assert not ap.schedd('MedicStatus == "OK"') and ad.get("MedicUnchecked")
        assert verdict["unchecked"] and verdict["status"] == ("Critical" if verdict["findings"] else "Unknown")

    @pytest.mark.ends_pool
    def test_it_is_healed_while_it_can_be_seen(self, network):
        ap = network["ap"]
        medic(ap, "resume")
        wait_for(lambda: len(ap.jobs(f'MedicAvoid == "{network["hole"].name}"')) == 3, "the steering")


def quick_exits(first_cluster):
    """ShadowLog lines for one job on each of 1,100 hosts that exits at once, as a broken cluster's do."""
    stamp, lines = time.strftime("%m/%d/%y %H:%M:%S"), []
    for proc in range(1100):
        job, slot = f"{first_cluster}.{proc}", f"slot1_1@node{proc}.example.org <192.0.2.{proc % 250 + 1}:9618>"
        lines += [
            f"{stamp} ({job}) (1): Request to run on {slot} was ACCEPTED\n",
            f"{stamp} ({job}) (1): Job {job} terminated: exited with status 1\n",
        ]
    return "".join(lines).encode()


class TestFindingsThatMustNotBeHidden:
    """Jobs flap on two broken hosts. Both are black holes too, but that fault has a long grace."""

    def build(self):
        with Network() as network:
            network.central_manager()
            ap = network.access_point(config="MEDIC_GRACE_BLACKHOLE = 3600")
            scratch = network.execute_point("scratch", "NUM_CPUS = 12")
            wrapper = network.execute_point("wrapper", "NUM_CPUS = 12\nUSER_JOB_WRAPPER = /nonexistent")
            network.execute_point("good", "NUM_CPUS = 8")
            network.start()
            read_only_execute(scratch)
            network.siblings = [self.cluster_with_a_held_sibling(ap, host) for host in (scratch, wrapper)]
            yield network

    def cluster_with_a_held_sibling(self, ap, host):
        where = f'Machine == (ProcId == 0 ? "good.example.org" : "{host.name}")'
        return ap.submit(f"requirements = {where} && (ProcId > 0 || MayRun =?= true)", count=4)[0]

    @pytest.fixture(autouse=True)
    def _found(self, network):
        wait_for(lambda: self.both_stand(network["ap"]), "both findings", 120)

    def both_stand(self, ap):
        return {fault for fault, _, _ in published(ap)} == open_faults(ap) == {"ShadowException", "LostStarter"}

    def test_quick_exits_on_1100_hosts_close_no_finding(self, network, began):
        ap = network["ap"]
        with open(ap.folder / "log/ShadowLog", "ab", buffering=0) as log:
            for cluster in range(1000, 1006):
                log.write(quick_exits(cluster))
                passes(ap, 1)
                assert self.both_stand(ap)
        assert not journal(ap, "closed", since=began)

    @pytest.mark.ends_pool
    def test_a_black_hole_inside_its_grace_hides_neither(self, network, began):
        ap = network["ap"]
        for job in network.siblings:
            ap.run("condor_qedit", job, "MayRun", "true")
            network["good"].starter(job)
        passes(ap, 5)
        assert self.both_stand(ap) and not journal(ap, "closed", since=began)

        set_knobs(ap, "MEDIC_GRACE_BLACKHOLE = 0")
        wait_for(lambda: [fault for fault, _, _ in published(ap)] == ["BlackHole"] * 2, "the black holes")
