"""Daemons that are refused, that crash, or that lose one another."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import journal, passes, report, set_knobs, slot
from tests.pool.network import Network, diagnosis, published, slot_diagnosis

SSL_FIRST = {"_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "SSL, FS"}
SLOW_PLUGIN = """#!/bin/sh
[ "$1" = -classad ] || exec sleep 3600
printf 'MultipleFileSupport = true\\nPluginType = "FileTransfer"\\nSupportedMethods = "slow"\\n'
"""


def found(host, fault, cause):
    """For a host whose ads do not reach the collector: the finding of its hook's last pass."""

    def finding():
        findings = report(host, "check", "--cached")["findings"]
        return next((each for each in findings if (each["fault"], each["cause"]) == (fault, cause)), None)

    return wait_for(finding, f"{fault} ({cause}) on {host.name}", 120)


def opened(host):
    return {entry["fault"] for entry in journal(host, "opened")}


class TestRefusalsAndCrashes:
    def build(self):
        with Network() as network:
            network.central_manager(
                config="DENY_ADVERTISE_STARTD = newcomer@*\nALLOW_DAEMON = $(ALLOW_DAEMON) newcomer@*"
            )
            network.access_point(config="SEC_DEFAULT_AUTHENTICATION_METHODS = SSL, IDTOKENS, FS")
            stranger, newcomer = (network.execute_point(name, hooks=True) for name in ("stranger", "newcomer"))
            newcomer.issue_token("newcomer")
            network.key = (stranger.folder / "passwords.d/POOL").read_text()
            stranger.write("passwords.d/POOL", "the key of some other pool", 0o600)
            stranger.issue_token()
            yield network.start(stranger, newcomer)

    def test_a_host_whose_token_is_refused_is_told_to_check_it(self, network):
        finding = found(network["stranger"], "AuthFailure", "RefusedByPeer")
        assert f"cannot authenticate to collector {network['cm'].name}" in finding["reason"]
        assert "condor_token_list" in finding["advice"]

    def test_a_host_that_lacks_an_access_level_is_told_its_identity_and_the_knob(self, network):
        finding = found(network["newcomer"], "AuthFailure", "DeniedByPeer")
        assert f"as newcomer@example.org, and the collector at {network['cm'].ip}:9618" in finding["reason"]
        assert "ALLOW_ADVERTISE_STARTD" in finding["advice"]

    def test_a_port_scan_one_failed_method_restarts_and_a_late_collector_are_no_findings(self, network):
        cm, ap = network["cm"], network["ap"]
        set_knobs(ap, "MEDIC_GRACE_COLLECTORUNREACHABLE = 120")
        cm.firewall(f"ip saddr {ap.ip} meta l4proto tcp reject with tcp reset")
        for starts in (2, 3, 4):
            network["stranger"].run("bash", "-c", f"echo 'GET / HTTP/1.0' > /dev/tcp/{ap.ip}/9618")
            ap.run("condor_ping", "-type", "schedd", "WRITE", user=ap.user, **SSL_FIRST)
            ap.run("condor_restart", "-daemon", "schedd")
            wait_for(
                lambda starts=starts: "update to" in "".join(ap.log("SchedLog").split("STARTING UP")[starts:]),
                "a failed update",
            )
        cm.firewall()
        passes(ap, 3)
        assert not opened(ap)

    def test_the_schedd_names_the_peers_that_it_keeps_refusing(self, network):
        ap, stranger, newcomer = network["ap"], network["stranger"], network["newcomer"]
        set_knobs(ap, "DENY_WRITE = newcomer@*")
        address = ap.schedd()["MyAddress"]

        def knock():
            for peer in (stranger, newcomer):
                peer.run("condor_reschedule", "-addr", address, check=False)
            return published(ap) >= {
                ("AuthFailure", "BadToken", stranger.ip),
                ("AuthFailure", "NotAllowed", newcomer.ip),
            }

        wait_for(knock, "both refusals on the schedd's ad")
        assert "add newcomer@example.org to ALLOW_WRITE" in found(ap, "AuthFailure", "NotAllowed")["advice"]
        assert "condor_token_create" in found(ap, "AuthFailure", "BadToken")["advice"]

    def test_the_refusals_clear_once_the_tokens_are_right(self, network):
        network["stranger"].write("passwords.d/POOL", network.key, 0o600)
        for name in ("stranger", "newcomer"):
            network[name].issue_token()
            network[name].reconfig()
        wait_for(lambda: len(network["ap"].slots('MedicStatus == "OK"')) == 2, "both hosts to be well", 120)
        wait_for(lambda: network["ap"].schedd('MedicStatus == "OK"'), "the schedd to be well")
        assert opened(network["stranger"]) == opened(network["newcomer"]) == {"AuthFailure"}

    def test_a_daemon_in_a_crash_loop_is_named_on_its_hosts_slots_until_it_stops(self, network):
        host = network["newcomer"]
        set_knobs(host, "DAEMON_LIST = $(DAEMON_LIST) SCHEDD\nJOB_QUEUE_LOG = $(SPOOL)/missing/job_queue.log")
        ad = slot_diagnosis(host, "DaemonCrash", "Exited")
        assert f"The schedd on {host.name} exited unasked, with status 4; this keeps happening" in ad["MedicReason"]
        assert "last ERROR line in the schedd's log" in ad["MedicAdvice"]
        assert host.own_slots('MedicStatus == "Critical"')
        set_knobs(host, "DAEMON_LIST = $(DAEMON_LIST) SCHEDD")
        wait_for(lambda: host.own_slots('MedicStatus == "OK"'), "the finding to clear")

    def test_a_collector_that_is_down_is_named_by_each_host_until_it_is_back(self, network):
        cm, hosts = network["cm"], (network["ap"], network["stranger"])
        cm.run("condor_off", "-daemon", "collector")
        for host in hosts:
            finding = found(host, "CollectorUnreachable", "Down")
            assert (finding["host"], finding["severity"]) == (cm.name, "Critical")
            assert f"start the collector on {cm.name}" in finding["advice"]
        cm.run("condor_on", "-daemon", "collector")
        for host in hosts:
            wait_for(lambda host=host: report(host, "check", "--cached")["status"] == "OK", "the finding to clear")


class TestScheddsOnOtherHosts:
    def build(self):
        with Network("MEDIC_HEAL_AFTER = 3\n") as network:
            network.central_manager()
            network.access_point()
            for name in ("forgets", "gone", "walled"):
                network.access_point(name, hooks=False)
            network.execute_point("ep", "NUM_CPUS = 8", hooks=True)
            network.start()
            with ThreadPoolExecutor() as threads:
                names = ("forgets", "gone", "walled")
                network.claims = dict(zip(names, threads.map(lambda name: faults.idle_claims(network[name])[0], names)))
            yield network

    def orphan(self, network, name, cause):
        ad = wait_for(lambda: slot(network["ep"], network.claims[name], f'MedicCause == "{cause}"'), cause, 120)
        assert ad["MedicFault"] == "OrphanedClaim" and network[name].name in ad["MedicReason"]
        return ad

    def test_kept_claims_and_a_job_that_is_still_getting_its_files_are_no_findings(self, network):
        ap, ep = network["ap"], network["ep"]
        plugin = ap.write("slow", SLOW_PLUGIN, 0o755)
        (job,) = ap.submit(
            f"should_transfer_files = yes\ntransfer_plugins = slow={plugin}\ntransfer_input_files = slow://input"
        )
        wait_for(lambda: ap.job(job)["JobStatus"] == 2, "the transfer to begin")
        passes(ep)
        assert ap.job(job)["JobStatus"] == 2 and "JobCurrentStartExecutingDate" not in ap.job(job)
        assert len(ep.slots('State == "Claimed" && Activity == "Idle"')) == 3
        assert not opened(ap) and not opened(ep)

    def test_a_job_shown_as_running_on_an_idle_slot_is_found_from_both_sides(self, network):
        ap, ep = network["ap"], network["ep"]
        (job,) = ap.submit()
        starter, shadow = ep.starter(job), ap.shadow(job)
        os.kill(shadow, signal.SIGSTOP)
        os.kill(starter, signal.SIGKILL)
        ad = diagnosis(ap, job, "GhostJob", "ShadowHung")
        assert ad["JobStatus"] == 2 and ad["RemoteHost"] in ad["MedicReason"]
        assert f"kill -KILL {shadow} on {ap.name}" in ad["MedicAdvice"]
        assert slot_diagnosis(ep, "OrphanedClaim", "GhostJob")["Name"] == ad["RemoteHost"]

        os.kill(shadow, signal.SIGKILL)
        ep.starter(job)
        wait_for(lambda: "MedicFault" not in ap.job(job) and not ep.slots("MedicFault isnt undefined"), "no finding")

    def test_a_schedd_that_forgot_one_that_is_gone_and_one_behind_a_firewall_are_told_apart(self, network):
        faults.kill_schedd(network["forgets"])
        network["gone"].kill()
        network["walled"].firewall(f"ip saddr {network['ep'].ip} drop")
        assert "condor_medic heal" in self.orphan(network, "forgets", "Forgotten")["MedicAdvice"]
        assert "start the schedd" in self.orphan(network, "gone", "ScheddGone")["MedicAdvice"]
        assert "firewall" in self.orphan(network, "walled", "ScheddUnreachable")["MedicAdvice"]

    def test_healing_frees_the_first_two_and_never_the_one_behind_the_firewall(self, network):
        ep, claims = network["ep"], network.claims
        running = {ad["PublicClaimId"] for ad in ep.slots('Activity == "Busy"')}
        set_knobs(ep, "MEDIC_HEAL = SAFE")
        wait_for(lambda: [entry["worked"] for entry in journal(ep, "outcome")] == [True, True], "both outcomes", 120)
        assert {entry["slots"][0] for entry in journal(ep, "intent")} == {claims["forgets"], claims["gone"]}
        assert [ad["Name"] for ad in ep.slots('State == "Claimed" && Activity == "Idle"')] == [claims["walled"]]
        assert {ad["PublicClaimId"] for ad in ep.slots('Activity == "Busy"')} == running

        network["walled"].firewall()
        wait_for(lambda: slot(ep, claims["walled"], 'MedicStatus == "OK"'), "the finding to clear")
