"""A job is shown as running on an idle slot while its shadow works before the starter begins, or after it has ended.

That is no ghost job, and every remedy is on to show that nothing is done about it.
"""

import fcntl
import os
import signal
from dataclasses import dataclass

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import EVERY_REMEDY, LONG_MAIL, PERIOD, assert_none, entries_on, events, outcomes, past_grace
from tests.pool.network import Host, Network, diagnosis

WAIT = 'while [ -e "$1" ]; do sleep 1; done\n'
PREPARE = """#!/bin/sh\nset -- "$(sed -n 's/^WaitsFor = "\\(.*\\)"$/\\1/p')"\n""" + WAIT
STAGED = '+HookKeyword = "STAGE"\n'


@dataclass
class Slow:
    """A job whose shadow waits until `release` is called."""

    ap: Host
    job: str
    release: object
    runs: int = 1


def submit(ap, name, description, **options):
    """Each case has its own concurrency limit of 1, so that its jobs run in turn, and on no other case's claim."""
    common = f"arguments = 1\nlog = {name}.$(Process).log\nconcurrency_limits = {name}\n"
    return ap.submit(common + description, **options)[-1]


def prepare_hook(ap, name):
    gate = ap.write(f"work/{name}", "")
    return Slow(ap, submit(ap, name, f'{STAGED}+WaitsFor = "{gate}"'), gate.unlink)


def prepare_hook_on_a_reused_claim(ap, name):
    """The second job fits only a slot that is already claimed. With a concurrency limit, 23 would not reuse it."""
    gate = ap.write(f"work/{name}1", "")
    reusing = "concurrency_limits =\nrequirements = ProcId == 0 || TARGET.DynamicSlot =?= true"
    job = submit(ap, name, f'{STAGED}+WaitsFor = "{ap.work / name}$(Process)"\n{reusing}', count=2)
    return Slow(ap, job, gate.unlink)


def prepare_hook_on_a_second_run(ap, name):
    gate = ap.work / name
    first_run = ap.write(f"{name}.sh", f"#!/bin/sh\n[ -e {gate}.ran ] || touch {gate} {gate}.ran\n", 0o755)
    twice = f"executable = {first_run}\non_exit_remove = NumJobCompletions > 1"
    return Slow(ap, submit(ap, name, f'{STAGED}+WaitsFor = "{gate}"\n{twice}'), gate.unlink, runs=2)


def mail(ap, name):
    gate = ap.write("work/mail", "")
    return Slow(ap, submit(ap, name, LONG_MAIL), gate.unlink)


def event_log_lock(ap, name):
    """The locked log takes only the last event. With any other, the shadow would wait while the starter still runs."""
    log = ap.write(f"work/{name}.locked", "", 0o666).open("a")
    fcntl.lockf(log, fcntl.LOCK_EX)
    return Slow(ap, submit(ap, name, f'+DAGManNodesLog = "{log.name}"\n+DAGManNodesMask = "5"'), log.close)


def cleanup_retry(ap, name):
    ap.configure("61-retry", "SHADOW_TEST_JOB_CLEANUP_RETRY = true\nSHADOW_JOB_CLEANUP_RETRY_DELAY = 3000")
    job = submit(ap, name, "")
    wait_for(lambda: "Testing Failure to perform final update" in ap.log("ShadowLog"), "the final update to fail")
    ap.configure("61-retry", "")  # no other shadow has read it
    return Slow(ap, job, release=None)


def forged_ghost(ap, name):
    """Where the schedd has no hook, nothing keeps an owner from setting the attributes of a finding."""
    gate = ap.write(f"work/{name}", "")
    forged = '+MedicFault = "GhostJob"\n+MedicCause = "ShadowHung"'
    return Slow(ap, submit(ap, name, f'{STAGED}+WaitsFor = "{gate}"\n{forged}'), gate.unlink)


CASES = {
    "cleanup_retry": ("ap", cleanup_retry),
    "event_log_lock": ("ap", event_log_lock),
    "mail": ("ap", mail),
    "prepare_hook": ("ap", prepare_hook),
    "prepare_hook_on_a_reused_claim": ("ap", prepare_hook_on_a_reused_claim),
    "prepare_hook_on_a_second_run": ("ap", prepare_hook_on_a_second_run),
    "mail_where_the_schedd_has_no_hook": ("bare", mail),
    "prepare_hook_where_the_schedd_has_no_hook": ("bare", prepare_hook),
}


def allow_slow_steps(ap):
    slow_mail = ap.write("mail", f"#!/bin/sh\nset -- {ap.work}/mail\n{WAIT}cat >/dev/null\n", 0o755)
    ap.configure(
        "60-slow",
        f"STAGE_HOOK_SHADOW_PREPARE_JOB = {ap.write('prepare', PREPARE, 0o755)}\n"
        "STAGE_HOOK_SHADOW_PREPARE_JOB_TIMEOUT = 1800\n"
        f"MAIL = {slow_mail}\nENABLE_USERLOG_LOCKING = true\nCREATE_LOCKS_ON_LOCAL_DISK = false",
    )


def idle_slot(ap, job, seconds):
    """The ad of the slot on which a job is shown as running, once that slot has been idle for so long."""

    def found():
        ad = ap.job(job)
        idle = f'State == "Claimed" && Activity == "Idle" && MyCurrentTime - EnteredCurrentActivity >= {seconds}'
        return ad.get("JobStatus") == 2 and ap.slots(f'Name == "{ad.get("RemoteHost")}" && {idle}')

    return wait_for(found, f"job {job} to be shown as running on an idle slot")[0]


class SlowShadows:
    def build(self):
        with Network(EVERY_REMEDY + "CONCURRENCY_LIMIT_DEFAULT = 1\n", version=self.version) as network:
            network.central_manager()
            allow_slow_steps(network.access_point("ap"))
            allow_slow_steps(network.access_point("bare", hooks=False))
            network.execute_point("ep", "NUM_CPUS = 12", hooks=True)
            network.start()
            network.slow = {name: make(network[host], name) for name, (host, make) in CASES.items()}
            network.forged = forged_ghost(network["bare"], "forged")
            yield network

    @pytest.mark.parametrize("name", CASES)
    def test_a_slow_step_is_no_finding_on_either_host(self, network, name):
        slow, ep = network.slow[name], network["ep"]
        slot = idle_slot(slow.ap, slow.job, PERIOD)
        past_grace(ep, slot["EnteredCurrentActivity"] + PERIOD)
        assert_none(entries_on(ep, slot["Name"], since=slot["EnteredCurrentState"]) + entries_on(slow.ap, slow.job))
        assert idle_slot(slow.ap, slow.job, PERIOD)["PublicClaimId"] == slot["PublicClaimId"]
        if name == "prepare_hook_on_a_reused_claim":
            earlier = slow.ap.run("condor_history", slow.job.replace(".1", ".0"), "-af", "LastPublicClaimId").stdout
            assert earlier.rpartition(">")[2].strip() == slot["PublicClaimId"].rpartition(">")[2]
        if slow.release:
            slow.release()
            wait_for(lambda: not slow.ap.job(slow.job), "the job to end")
            seen = events(slow.ap, f"{name}.{slow.job.partition('.')[2]}.log")
            assert (seen.count("001"), seen[-1]) == (slow.runs, "005")

    def test_a_job_whose_ad_calls_it_a_ghost_is_not_vacated_on_that_word(self, network):
        slow, ep = network.forged, network["ep"]
        slot = idle_slot(slow.ap, slow.job, PERIOD)
        past_grace(ep, slot["EnteredCurrentActivity"] + 2 * PERIOD)
        assert slow.ap.job(slow.job)["MedicCause"] == "ShadowHung"
        assert "intent" not in [one["event"] for one in entries_on(ep, slot["Name"], since=slot["EnteredCurrentState"])]
        slow.release()
        wait_for(lambda: not slow.ap.job(slow.job), "the job to end")
        assert [code for code in events(slow.ap, "forged.0.log") if code in ("001", "004", "005")] == ["001", "005"]

    @pytest.mark.parametrize("host", ["ap", "bare"])
    def test_a_real_ghost_job_is_found_and_its_slot_is_freed(self, network, host, began):
        ap, ep = network[host], network["ep"]
        (job,) = ap.submit(f"log = ghost.log\n{STAGED}")
        wait_for(lambda: "001" in events(ap, "ghost.log"), "the job to run")
        name, starter = ap.job(job)["RemoteHost"], ep.starter(f"{ap.name}#{job}")
        os.kill(ap.shadow(job), signal.SIGSTOP)
        os.kill(starter, signal.SIGKILL)

        (outcome,) = wait_for(lambda: outcomes(ep, name, began), "the slot to be freed")
        assert outcome["worked"]
        (intent,) = [entry for entry in entries_on(ep, name, since=began) if entry["event"] == "intent"]
        assert (intent["fault"], intent["cause"]) == ("OrphanedClaim", "GhostJob")
        if host == "ap":
            diagnosis(ap, job, "GhostJob", "ShadowHung")


class TestOn25(SlowShadows):
    version = "25"


@pytest.mark.repeat_on_23
class TestOn23(SlowShadows):
    version = "23"
