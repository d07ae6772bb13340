"""Faults that look alike, or that leave little trace. Each must be one steady finding, with the right cause."""

import os
import signal
import time

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import journal, passes
from tests.pool.network import Network, diagnosis

SHADOW_PORTS = "SHADOW.OUT_LOWPORT = 20000\nSHADOW.OUT_HIGHPORT = 20999\n"
FAILS_WHEN_TOLD = """#!/bin/sh
touch {0}
while [ -e {0} ]; do sleep 0.2; done
echo 'HookStatusCode = 300'
echo 'HookStatusMessage = "no such data set"'
"""


def history_of(ap, host):
    """What the journal says of the findings on one host: (event, fault, cause) for each opening and closing."""
    entries = journal(ap, "opened", "closed")
    opened = {e["id"]: e["details"] for e in entries if e["event"] == "opened" and e["details"]["host"] == host.name}
    return [(e["event"], e["fault"], opened[e["id"]]["cause"]) for e in entries if e["id"] in opened]


class TestSilentFailures:
    def build(self):
        with Network() as network:
            network.central_manager()
            ap = network.access_point(config=SHADOW_PORTS)
            hosts = [network.execute_point(name) for name in ("small-packets", "hangs", "no-shadows")]
            network.start()
            network["small-packets"].firewall(f"ip saddr {ap.ip} meta length > 1000 drop")
            os.kill(network["hangs"].pid("startd"), signal.SIGSTOP)
            network["no-shadows"].firewall(f"ip saddr {ap.ip} tcp sport 20000-20999 reject with tcp reset")
            network.jobs = {host.name.partition(".")[0]: ap.submit_to(host)[0] for host in hosts}
            yield network

    def test_a_host_that_drops_large_packets_is_cut_short_for_a_minute_and_never_hung(self, network):
        ap, host, job = network["ap"], network["small-packets"], network.jobs["small-packets"]
        diagnosis(ap, job, "ClaimFailure", "CutShort")
        end, shown = time.monotonic() + 60, set()
        while time.monotonic() < end:
            passes(ap, 1)
            shown.add(ap.job(job).get("MedicCause"))
        assert history_of(ap, host) == [("opened", "ClaimFailure", "CutShort")]
        assert shown == {"CutShort"}

    def test_a_stopped_startd_is_hung(self, network):
        diagnosis(network["ap"], network.jobs["hangs"], "ClaimFailure", "StartdHung")
        assert history_of(network["ap"], network["hangs"]) == [("opened", "ClaimFailure", "StartdHung")]

    def test_an_activation_that_the_shadow_cannot_deliver_is_found(self, network):
        ap, job = network["ap"], network.jobs["no-shadows"]
        wait_for(lambda: ap.job(job).get("NumShadowStarts", 0) >= 3, "three attempts", 120)
        ad = wait_for(lambda: "MedicFault" in (ad := ap.job(job)) and ad, "the finding")
        assert ad["MedicFault"] in ("ClaimFailure", "ShadowException")
        assert network["no-shadows"].name in ad["MedicReason"]


class TestAStartersErrorOn23:
    version, config = "23", "MEDIC_PERIOD = 6"

    def test_it_is_found_though_the_job_is_running_again_at_each_pass(self, pool):
        preparing = pool.work / "preparing"
        hook = pool.write("prepare", FAILS_WHEN_TOLD.format(preparing), 0o755)
        pool.configure("60-hook", f"BROKEN_HOOK_PREPARE_JOB = {hook}")
        (job,) = pool.submit('+HookKeyword = "BROKEN"')
        for _ in range(6):
            wait_for(preparing.exists, "the next attempt")
            passes(pool, 1, "schedd")
            if journal(pool, "opened"):
                break
            preparing.unlink()
        print(pool.log("ShadowLog")[-3000:])
        assert [(e["fault"], e["details"]["jobs"]) for e in journal(pool, "opened")] == [("ShadowException", [job])]
