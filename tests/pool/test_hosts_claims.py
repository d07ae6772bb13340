"""ClaimFailure between hosts. Each execute point has its own fault, and its own job that can run nowhere else."""

import os
import re
import signal
import time

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import BOB, assert_none, journal, past_grace
from tests.pool.network import Network, diagnosis, published, resets, slot_diagnosis

SHORT_TIMEOUT = "STARTD_CONTACT_TIMEOUT = 4\n"
DENYING = "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false\nSTARTD.DENY_DAEMON = */{ap.ip}\n"
ELSEWHERE = "203.0.113.7"


def claim_failure(network, name, cause):
    """The reason and the advice on the job that is bound for this host, once the schedd's ad names the host too."""
    ap, host = network["ap"], network[name]
    ad = diagnosis(ap, network.jobs[name][0], "ClaimFailure", cause)
    wait_for(lambda: ("ClaimFailure", cause, host.name) in published(ap), "the schedd's ad")
    assert host.name in ad["MedicReason"]
    return ad["MedicReason"], ad["MedicAdvice"]


def blamed(ap):
    return {entry["details"]["host"] for entry in journal(ap, "opened")}


class TestBrokenPaths:
    def build(self):
        with Network(SHORT_TIMEOUT) as network:
            network.central_manager()
            ap = network.access_point()
            for name in ("drops", "resets", "cuts", "hangs"):
                network.execute_point(name)
            network["resets"].set_clock(600)
            misnumbered = network.execute_point("misnumbered", f"NETWORK_INTERFACE = {ELSEWHERE}")
            misnumbered.run("ip", "address", "add", f"{ELSEWHERE}/32", "dev", "eth0")
            network.execute_point("nat", "STARTD.USE_SHARED_PORT = false\nSTARTD.TCP_FORWARDING_HOST = 198.51.100.99")
            network.start()
            network["drops"].firewall(f"ip saddr {ap.ip} drop")
            network["resets"].firewall(resets(ap))
            network["cuts"].firewall(f"ip saddr {ap.ip} meta l4proto tcp meta length > 1000 reject with tcp reset")
            os.kill(network["hangs"].pid("startd"), signal.SIGSTOP)
            network.jobs = {name: ap.submit_to(network[name], count=3) for name in list(network.hosts)[2:]}
            (network.unmatched,) = ap.submit("requirements = TARGET.Memory > 1000000")
            yield network

    def test_a_firewall_that_resets_is_named_with_both_ends(self, network):
        reason, advice = claim_failure(network, "resets", "Reset")
        assert f"{network['resets'].ip}:9618" in reason
        assert network["ap"].ip in advice and f"{network['resets'].ip}:9618" in advice

    def test_clock_skew_is_mentioned_where_there_is_some(self, network):
        ap, (job, *_) = network["ap"], network.jobs["resets"]
        wait_for(lambda: "10 min" in ap.job(job).get("MedicReason", ""), "the skew")

    def test_a_firewall_that_drops_is_told_from_one_that_resets(self, network):
        reason, advice = claim_failure(network, "drops", "Dropped")
        assert f"{network['drops'].ip}:9618" in reason and "clock" not in reason
        assert "firewall" in advice

    @pytest.mark.parametrize(("name", "advertised"), [("misnumbered", ELSEWHERE), ("nat", "198.51.100.99")])
    def test_a_wrong_address_is_named_beside_the_right_one_and_the_knobs(self, network, name, advertised):
        reason, advice = claim_failure(network, name, "WrongAddress")
        assert advertised in reason and network[name].ip in reason
        assert all(knob in advice for knob in ("NETWORK_INTERFACE", "TCP_FORWARDING_HOST", "CCB_ADDRESS"))

    def test_a_request_that_is_cut_short_points_at_the_network(self, network):
        reason, advice = claim_failure(network, "cuts", "CutShort")
        assert "MTU" in advice and "clock" not in reason

    def test_a_hung_startd_is_found_before_any_log_mentions_it(self, network):
        _, advice = claim_failure(network, "hangs", "StartdHung")
        assert network["hangs"].name in advice
        assert "Timed out requesting claim" not in network["ap"].log("SchedLog")

    def test_the_jobs_that_wait_behind_a_failing_one_are_marked_and_one_that_matches_nothing_is_not(self, network):
        for job in network.jobs["resets"]:
            diagnosis(network["ap"], job, "ClaimFailure", "Reset")
        assert "MedicFault" not in network["ap"].job(network.unmatched)

    @pytest.mark.ends_pool
    def test_each_host_has_one_steady_finding_which_clears_once_the_host_is_fixed(self, network):
        ap, broken = network["ap"], sorted(network[name].name for name in network.jobs)
        wait_for(lambda: sorted(host for _, _, host in published(ap)) == broken, "one finding for each host", 120)
        assert_none(journal(ap, "closed"))
        for name in ("drops", "resets", "cuts"):
            network[name].firewall()
        os.kill(network["hangs"].pid("startd"), signal.SIGCONT)
        ap.run("ip", "route", "add", ELSEWHERE, "dev", "eth0")
        network["nat"].run("ip", "address", "add", "198.51.100.99/32", "dev", "eth0")

        def all_run():
            # A schedd can overlook a job whose claim has failed, until a change to the queue has it list them anew.
            ap.run("condor_qedit", network.unmatched, "JobPrio", str(int(time.time())))
            return len(ap.jobs("JobStatus == 2")) == 3 * len(network.jobs)

        wait_for(all_run, "the jobs to run", 120)
        wait_for(lambda: ap.schedd('MedicStatus == "OK"') and not ap.jobs("MedicFault isnt undefined"), "no finding")


class TestOtherPoolsAndPilots:
    def build(self):
        with Network(SHORT_TIMEOUT) as network:
            cm, far = network.central_manager(), network.central_manager("far")
            ap = network.access_point(config=f"FLOCK_TO = {far.name}\nMIN_FLOCK_LEVEL = 1\n")
            network.execute_point("resets", manager="far")
            network.execute_point("denies", DENYING.format(ap=ap), manager="far", hooks=True)
            network.execute_point("refuses", faults.REFUSING)
            for at, name in enumerate(("pilot", "vanishes", "blocked")):
                private = f"192.0.2.{at + 1}"
                pilot = network.execute_point(name, f"CCB_ADDRESS = {cm.name}\nNETWORK_INTERFACE = {private}")
                pilot.run("ip", "address", "add", f"{private}/32", "dev", "eth0")
            network.start()
            network["resets"].firewall(resets(ap))
            ap.firewall(f"ip saddr {{ {network['blocked'].ip}, 192.0.2.3 }} meta l4proto tcp reject with tcp reset")
            # Whatever the access point sends to a private address arrives at the central manager, which counts it.
            cm.run("ip", "route", "add", "local", "192.0.2.0/24", "dev", "lo")
            ap.run("ip", "route", "add", "192.0.2.0/24", "via", cm.ip)
            cm.firewall(f"ip saddr {ap.ip} ip daddr 192.0.2.0/24 counter drop")
            network.jobs = {name: ap.submit_to(network[name], user=BOB) for name in ("resets", "denies", "blocked")}
            (network.steady,) = ap.submit_to(network["pilot"])
            (network.lost,) = ap.submit_to(network["vanishes"], "job_lease_duration = 20")
            network["vanishes"].starter(network.lost)
            network["vanishes"].kill()
            ap.submit_to(network["vanishes"])
            yield network

    def test_a_job_that_flocks_to_a_host_that_resets_says_that_it_flocked_and_where(self, network):
        claim_failure(network, "resets", "Reset")
        ap, (job,) = network["ap"], network.jobs["resets"]
        wait_for(lambda: network["far"].name in ap.job(job)["MedicReason"], "the pool")

    def test_a_denied_claim_is_seen_from_both_sides_and_is_no_auth_failure(self, network):
        reason, advice = claim_failure(network, "denies", "Denied")
        assert network["far"].name in reason
        assert "ALLOW_DAEMON" in advice
        assert slot_diagnosis(network["denies"], "ClaimFailure", "Denied")["MedicFaults"] == ["ClaimFailure"]

    def test_a_live_pilot_that_cannot_connect_back_is_told_from_a_wrong_address(self, network):
        reason, advice = claim_failure(network, "blocked", "BrokerFailed")
        assert "flock" not in reason
        assert "CCB_ADDRESS" in advice and f"{network['ap'].ip}:9618" in advice

    def test_one_refusal_is_no_finding(self, network):
        ap, refuses = network["ap"], network["refuses"]
        (job,) = ap.submit_to(refuses, "+Unwelcome = true")
        wait_for(lambda: f"NOT accepted for claim slot1@{refuses.name}" in ap.log("SchedLog"), "a refusal")
        ap.run("condor_qedit", job, "Requirements", "false")  # so that it stays idle, and is not refused again
        past_grace(ap, time.time())
        assert ap.job(job)["JobStatus"] == 1 and "MedicFault" not in ap.job(job)
        assert refuses.name not in blamed(ap)

    def test_a_pilot_behind_ccb_is_never_probed_and_one_that_vanishes_is_no_finding(self, network):
        ap, vanishes = network["ap"], network["vanishes"]
        failed_claim = f"REQUEST_CLAIM to startd slot1@{vanishes.name}"
        wait_for(lambda: failed_claim in ap.log("SchedLog"), "a failed claim")
        wait_for(lambda: ap.job(network.lost)["JobStatus"] == 1, "the lease to end")
        failures = re.findall(rf"(?m)^(\S+ \S+) .*{failed_claim}", ap.log("SchedLog"))
        first_failure = time.mktime(time.strptime(failures[0], "%m/%d/%y %H:%M:%S"))
        past_grace(ap, max(first_failure, ap.job(network.lost)["EnteredCurrentStatus"]))
        assert (ap.job(network.steady)["JobStatus"], ap.job(network.steady)["NumShadowStarts"]) == (2, 1)
        assert "counter packets 0 " in network["cm"].run("nft", "list", "ruleset").stdout
        assert blamed(ap) <= {network[name].name for name in network.jobs}
