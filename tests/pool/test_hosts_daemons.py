"""Daemons that are refused, that crash, or that lose one another."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import checked, events, journal, passes, report, set_knobs, slot
from tests.pool.network import Network, diagnosis, published, resets, slot_diagnosis

SSL_FIRST = {"_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "SSL, FS"}
SLOW_PLUGIN = """#!/bin/sh
[ "$1" = -classad ] || exec sleep 3600
printf 'MultipleFileSupport = true\\nPluginType = "FileTransfer"\\nSupportedMethods = "slow"\\n'
"""


def opened(host, since=0):
    return {entry["fault"] for entry in journal(host, "opened", since=since)}


class TestRefusals:
    def build(self):
        with Network() as network:
            network.central_manager(
                config="DENY_ADVERTISE_STARTD = newcomer@*\nALLOW_DAEMON = $(ALLOW_DAEMON) newcomer@*"
            )
            network.access_point(config="SEC_DEFAULT_AUTHENTICATION_METHODS = SSL, IDTOKENS, FS")
            foreign, newcomer = (network.execute_point(name, hooks=True) for name in ("foreign", "newcomer"))
            newcomer.issue_token("newcomer")
            network.key = (foreign.folder / "passwords.d/POOL").read_text()
            foreign.write("passwords.d/POOL", "the key of some other pool", 0o600)
            foreign.issue_token()
            yield network.start(foreign, newcomer)

    def test_a_port_scan_one_failed_method_restarts_and_a_late_collector_are_no_findings(self, network):
        cm, ap = network["cm"], network["ap"]
        set_knobs(ap, "MEDIC_GRACE_COLLECTORUNREACHABLE = 120")
        cm.firewall(resets(ap))
        for starts in (2, 3, 4):
            network["foreign"].run("bash", "-c", f"echo 'GET / HTTP/1.0' > /dev/tcp/{ap.ip}/9618")
            ap.run("condor_ping", "-type", "schedd", "WRITE", user=ap.user, **SSL_FIRST)
            ap.run("condor_restart", "-daemon", "schedd")
            wait_for(
                lambda starts=starts: "update to" in "".join(ap.log("SchedLog").split("STARTING UP")[starts:]),
                "a failed update",
            )
        cm.firewall()
        passes(ap, 3)
        assert not opened(ap)

    def test_a_host_whose_token_is_refused_is_told_to_check_it(self, network):
        finding = checked(network["foreign"], "AuthFailure", "RefusedByPeer", "--cached")
        assert network["cm"].name in finding["reason"]
        assert "condor_token_list" in finding["advice"]

    def test_a_host_that_lacks_an_access_level_is_told_its_identity_and_the_knob(self, network):
        finding = checked(network["newcomer"], "AuthFailure", "DeniedByPeer", "--cached")
        assert "newcomer@example.org" in finding["reason"] and f"{network['cm'].ip}:9618" in finding["reason"]
        assert "ALLOW_ADVERTISE_STARTD" in finding["advice"]

    @pytest.mark.ends_pool
    def test_the_schedd_names_the_peers_that_it_keeps_refusing_until_their_tokens_are_right(self, network):
        ap, foreign, newcomer = network["ap"], network["foreign"], network["newcomer"]
        set_knobs(ap, "DENY_WRITE = newcomer@*")
        address = ap.schedd()["MyAddress"]

        def refused():
            for peer in (foreign, newcomer):
                peer.run("condor_reschedule", "-addr", address, check=False)
            both = {("AuthFailure", "BadToken", foreign.ip), ("AuthFailure", "NotAllowed", newcomer.ip)}
            return published(ap) >= both

        wait_for(refused, "both refusals on the schedd's ad")
        advice = {entry["details"]["cause"]: entry["details"]["advice"] for entry in journal(ap, "opened")}
        assert "newcomer@example.org" in advice["NotAllowed"] and "ALLOW_WRITE" in advice["NotAllowed"]
        assert "condor_token_create" in advice["BadToken"]
        wait_for(lambda: opened(foreign) and opened(newcomer), "each peer's own finding")

        foreign.write("passwords.d/POOL", network.key, 0o600)
        for peer in (foreign, newcomer):
            peer.issue_token()
            peer.reconfig()
        wait_for(lambda: len(ap.slots('MedicStatus == "OK"')) == 2, "both hosts to be OK", 120)
        wait_for(lambda: ap.schedd('MedicStatus == "OK"'), "the schedd to be OK")
        assert opened(foreign) == opened(newcomer) == {"AuthFailure"}


def hooks_after_a_pass(host):
    passes(host, 1)
    return {pid for pid, line in host.processes().items() if "htcondor_medic.hooks" in line}


class TestCrashesAndRestarts:
    def build(self):
        with Network() as network:
            network.central_manager()
            network.access_point()
            network.execute_point("ep", hooks=True)
            yield network.start()

    def test_evictions_and_a_reconnect_are_no_findings(self, network, began):
        ap, ep = network["ap"], network["ep"]
        (job,) = ap.submit("log = evicted.log")
        for count in (1, 2, 3):
            wait_for(lambda count=count: events(ap, "evicted.log").count("001") == count, "the job to run")
            if count < 3:
                ap.run("condor_vacate_job", job)
        starter = ep.starter(job)
        faults.kill_schedd(ap)
        wait_for(lambda: "023" in events(ap, "evicted.log"), "the reconnect")
        passes(ap)
        assert not opened(ap, began) and not opened(ep, began)
        assert ep.starter(job) == starter

    def test_a_daemon_in_a_crash_loop_is_named_on_its_hosts_slots_until_it_stops(self, network):
        ep = network["ep"]
        set_knobs(ep, "DAEMON_LIST = $(DAEMON_LIST) SCHEDD\nJOB_QUEUE_LOG = $(SPOOL)/missing/job_queue.log")
        ad = slot_diagnosis(ep, "DaemonCrash", "Exited")
        assert all(fact in ad["MedicReason"] for fact in ("schedd", ep.name, "status 4"))
        assert ep.own_slots('MedicStatus == "Critical"')
        set_knobs(ep)
        wait_for(lambda: ep.own_slots('MedicStatus == "OK"'), "the finding to clear")

    def test_a_collector_that_is_down_is_named_by_each_host_until_it_is_back(self, network):
        cm, hosts = network["cm"], (network["ap"], network["ep"])
        cm.run("condor_off", "-daemon", "collector")
        for host in hosts:
            finding = checked(host, "CollectorUnreachable", "Down", "--cached")
            assert (finding["host"], finding["severity"]) == (cm.name, "Critical")
            assert cm.name in finding["advice"]
        wait_for(lambda: hooks_after_a_pass(hosts[1]) & hooks_after_a_pass(hosts[1]), "a hook that goes on by itself")
        cm.run("condor_on", "-daemon", "collector")
        for host in hosts:
            wait_for(lambda host=host: report(host, "check", "--cached")["status"] == "OK", "the finding to clear")
        wait_for(lambda: not hooks_after_a_pass(hosts[1]) & hooks_after_a_pass(hosts[1]), "that hook to end")


class TestScheddsOnOtherHosts:
    def build(self):
        with Network("MEDIC_HEAL_AFTER = 3\n") as network:
            network.central_manager()
            network.access_point()
            for name in ("forgets", "gone", "blocked"):
                network.access_point(name, hooks=False)
            network.execute_point("ep", "NUM_CPUS = 8", hooks=True)
            network.start()
            with ThreadPoolExecutor() as threads:
                names = ("forgets", "gone", "blocked")
                network.claims = dict(zip(names, threads.map(lambda name: faults.idle_claims(network[name])[0], names)))
            yield network

    def orphan(self, network, name, cause):
        ad = wait_for(lambda: slot(network["ep"], network.claims[name], f'MedicCause == "{cause}"'), cause, 120)
        assert ad["MedicFault"] == "OrphanedClaim" and network[name].name in ad["MedicReason"]
        return ad

    def test_kept_claims_and_a_job_that_is_still_getting_its_files_are_no_findings(self, network, began):
        ap, ep = network["ap"], network["ep"]
        plugin = ap.write("slow", SLOW_PLUGIN, 0o755)
        (job,) = ap.submit(
            f"should_transfer_files = yes\ntransfer_plugins = slow={plugin}\ntransfer_input_files = slow://input"
        )
        wait_for(lambda: ap.job(job)["JobStatus"] == 2, "the transfer to begin")
        passes(ep)
        assert ap.job(job)["JobStatus"] == 2 and "JobCurrentStartExecutingDate" not in ap.job(job)
        assert len(ep.slots('State == "Claimed" && Activity == "Idle"')) == 3
        assert not opened(ap, began) and not opened(ep, began)

    def test_a_job_shown_as_running_on_an_idle_slot_is_found_from_both_sides(self, network):
        ap, ep = network["ap"], network["ep"]
        (job,) = ap.submit()
        starter, shadow = ep.starter(job), ap.shadow(job)
        os.kill(shadow, signal.SIGSTOP)
        os.kill(starter, signal.SIGKILL)
        ad = diagnosis(ap, job, "GhostJob", "ShadowHung")
        assert ad["JobStatus"] == 2 and ad["RemoteHost"] in ad["MedicReason"]
        assert f"kill -KILL {shadow}" in ad["MedicAdvice"] and ap.name in ad["MedicAdvice"]
        assert slot_diagnosis(ep, "OrphanedClaim", "GhostJob")["Name"] == ad["RemoteHost"]

        os.kill(shadow, signal.SIGKILL)
        ep.starter(job)
        wait_for(lambda: "MedicFault" not in ap.job(job) and not ep.slots("MedicFault isnt undefined"), "no finding")

    @pytest.mark.ends_pool
    def test_claims_that_are_orphaned_in_three_ways(self, network):
        network["ep"].starter(network["ap"].submit()[0])
        self.a_schedd_that_forgot_one_that_is_gone_and_one_behind_a_firewall_are_told_apart(network)
        self.healing_frees_the_first_two_and_never_the_one_behind_the_firewall(network)

    def a_schedd_that_forgot_one_that_is_gone_and_one_behind_a_firewall_are_told_apart(self, network):
        faults.kill_schedd(network["forgets"])
        network["gone"].kill()
        network["blocked"].firewall(f"ip saddr {network['ep'].ip} drop")
        assert "condor_medic heal" in self.orphan(network, "forgets", "Forgotten")["MedicAdvice"]
        self.orphan(network, "gone", "ScheddGone")
        assert "firewall" in self.orphan(network, "blocked", "ScheddUnreachable")["MedicAdvice"]

    def healing_frees_the_first_two_and_never_the_one_behind_the_firewall(self, network):
        ep, claims = network["ep"], network.claims
        running = {ad["PublicClaimId"] for ad in ep.slots('Activity == "Busy"')}
        set_knobs(ep, "MEDIC_HEAL = SAFE")
        wait_for(lambda: [entry["worked"] for entry in journal(ep, "outcome")] == [True, True], "both outcomes", 120)
        assert {entry["slots"][0] for entry in journal(ep, "intent")} == {claims["forgets"], claims["gone"]}
        assert [ad["Name"] for ad in ep.slots('State == "Claimed" && Activity == "Idle"')] == [claims["blocked"]]
        assert {ad["PublicClaimId"] for ad in ep.slots('Activity == "Busy"')} == running

        network["blocked"].firewall()
        wait_for(lambda: slot(ep, claims["blocked"], 'MedicStatus == "OK"'), "the finding to clear")
