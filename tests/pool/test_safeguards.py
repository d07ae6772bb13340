"""Healing when the world changes under it: races, broken answers, clocks, crashes, full disks and mass failures."""

import contextlib
import glob
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import (
    PERIOD,
    advice,
    free_slots,
    hook_processes,
    ignores_sigterm,
    journal,
    medic,
    outcomes,
    passes,
    report,
    running_pool,
    set_knobs,
    slot,
    stopped,
)

AT_ONCE = "MEDIC_HEAL = SAFE\nMEDIC_HEAL_AFTER = 0\n"


@contextlib.contextmanager
def between_decision_and_action(pool, name):
    """`condor_medic heal` proposes to vacate a slot, gets its "yes" after the body of the `with`, and must not act."""
    command = pool.command("condor_medic", "heal", name)
    with subprocess.Popen(command, env=pool.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as heal:
        proposal = b""
        while b"[y/N]" not in proposal:
            more = os.read(heal.stdout.fileno(), 4096)
            assert more, proposal
            proposal += more
        yield
        heal.communicate(b"y\n")
    assert heal.returncode == 1 and not journal(pool, "intent")


@contextlib.contextmanager
def cutting_proxy(port, whole, limit):
    """Relays to a port on loopback. After so many `whole` connections, it breaks off each answer at `limit` bytes."""

    def relay(source, sink, left):
        with contextlib.suppress(OSError):
            while left > 0 and (data := source.recv(left)):
                sink.sendall(data)
                left -= len(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def serve():
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            for number in range(100):
                client = sockets.enter_context(server.accept()[0])
                daemon = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
                threading.Thread(target=relay, args=(client, daemon, 1 << 20)).start()
                threading.Thread(target=relay, args=(daemon, client, 1 << 20 if number < whole else limit)).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


class TestRaces:
    @pytest.fixture(autouse=True)
    def _free_slots(self, pool):
        free_slots(pool)

    def test_the_slot_starts_a_job_between_the_finding_and_the_action(self, pool):
        job = faults.ghost_job(pool)
        name = pool.job(job)["RemoteHost"]
        wait_for(lambda: slot(pool, name, 'MedicCause == "GhostJob"'), "the finding")

        with between_decision_and_action(pool, name):
            os.kill(pool.shadow(job), signal.SIGCONT)
            starter = pool.starter(job)
            assert pool.job(job)["RemoteHost"] == name

        passes(pool, 1)
        assert pool.starter(job) == starter

    def test_the_slots_name_gets_a_new_claim_between_the_finding_and_the_action(self, pool):
        (name,) = faults.idle_claims(pool)
        faults.kill_schedd(pool)
        wait_for(lambda: slot(pool, name, 'MedicCause == "Forgotten"'), "the finding")

        with between_decision_and_action(pool, name):
            pool.run("condor_vacate", "-name", name)
            wait_for(lambda: not slot(pool, name), "the slot to go")
            assert faults.idle_claims(pool) == [name]

        assert slot(pool, name, 'State == "Claimed" && MedicFault is undefined')

    def test_an_answer_that_breaks_off_anywhere_is_unknown_and_never_an_orphan(self, pool):
        faults.idle_claims(pool, 3)
        passes(pool, 1)
        real = (pool.folder / "spool/.schedd_address").read_text()
        port = re.search(r":(\d+)\?", real)[1]
        startd_alone = {"_CONDOR_DAEMON_LIST": "MASTER STARTD", "_CONDOR_MEDIC_GRACE": "0"}

        def status(whole, limit):
            with cutting_proxy(int(port), whole, limit) as proxy:
                address = pool.write(f"proxied{proxy}", real.replace(port, str(proxy)))
                verdict = report(pool, "check", _CONDOR_SCHEDD_ADDRESS_FILE=str(address), **startd_alone)
            print(limit, verdict["unchecked"])
            return verdict["status"]

        with ThreadPoolExecutor(4) as threads:
            statuses = list(threads.map(lambda limit: status(1, limit), range(50, 1700, 150)))
        assert "Unknown" in statuses and set(statuses) <= {"Unknown", "OK"}
        assert status(1, 1 << 20) == "OK"
        assert status(0, 200) == "Unknown"


class TestCrashesAndDisks:
    config = AT_ONCE

    def test_a_hook_killed_between_intent_and_outcome_is_accounted_for_and_leaves_no_process(self, pool):
        (pool.folder / "bin").mkdir(0o755)
        pool.write("bin/condor_rm", "#!/bin/sh\nexec sleep 3602\n", 0o755)
        set_knobs(pool, f"BIN = {pool.folder}/bin")
        (job,) = faults.stuck_removals(pool)

        def stalled():
            return [pid for pid, line in pool.processes().items() if line[:2] == ["sleep", "3602"]]

        wait_for(stalled, "the action to begin")
        assert any(intent["jobs"] == [job] for intent in journal(pool, "intent")) and not outcomes(pool, job)
        pool.configure("70-test", "")
        os.kill(min(hook_processes(pool, "schedd")), signal.SIGKILL)

        wait_for(lambda: len(outcomes(pool, job)) == 2, "the second attempt")
        assert [entry["worked"] for entry in outcomes(pool, job)] == [False, True]
        assert not pool.job(job)
        wait_for(lambda: not stalled(), "the killed hook's tool to end by itself")

    def test_passes_at_once_act_once(self, pool):
        medic(pool, "pause", "--reason", "setting up")
        (job,) = faults.stuck_removals(pool)
        wait_for(lambda: "setting up" in advice(pool, job), "the finding")
        hook = pool.command(sys.executable, "-m", "htcondor_medic.hooks", "schedd", user="condor")

        (pool.folder / "log/medic/pause.json").unlink()
        others = [subprocess.Popen(hook, env=pool.environment, stdout=subprocess.DEVNULL) for _ in range(4)]

        assert [other.wait() for other in others] == [0] * 4
        wait_for(lambda: not pool.job(job), "the job to go")
        assert sum(intent["jobs"] == [job] for intent in journal(pool, "intent")) == 1

    def test_a_claim_that_a_forced_removal_leaves_behind_is_reported(self, pool):
        (job,) = faults.hung_shadows(pool)
        name = pool.job(job)["RemoteHost"]
        with stopped(pool.starter(job)):
            pool.run("condor_rm", job)
            (outcome,) = wait_for(lambda: outcomes(pool, job), "the outcome")
            assert outcome["worked"] and name in outcome["text"]
            wait_for(lambda: outcome["text"] in pool.schedd().get("MedicLastAction", ""), "the schedd's ad")

    @pytest.mark.ends_pool
    def test_no_journal_no_action_on_a_full_disk_or_a_read_only_one(self, pool):
        disk = pool.folder / "disk"
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k,mode=1777", "tmpfs", disk], check=True)
        try:
            set_knobs(pool, f"MEDIC_STATE_DIR = {disk}\nMEDIC_HEAL =")
            (job,) = faults.stuck_removals(pool)
            wait_for(lambda: pool.job(job).get("MedicFault"), "the finding")
            with contextlib.suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
                while filler.write(bytes(4096)):
                    pass
            set_knobs(pool, f"MEDIC_STATE_DIR = {disk}")
            wait_for(lambda: "No space left" in pool.schedd().get("MedicUnchecked", ""), "the reason")
            later = pool.schedd()["MedicCheckedAt"] + PERIOD
            wait_for(lambda: pool.schedd(f"MedicCheckedAt > {later}"), "two more passes")
            assert pool.job(job)

            def remount(mode):
                return not subprocess.run(["mount", "-o", f"remount,{mode}", disk], capture_output=True).returncode

            wait_for(lambda: remount("ro"), "a moment between passes")
            wait_for(lambda: "Read-only" in pool.schedd().get("MedicUnchecked", ""), "the reason")
            assert pool.job(job) and not journal(pool, "intent")

            assert remount("rw")
            (disk / "filler").unlink()
            wait_for(lambda: not pool.job(job) and pool.schedd('MedicStatus == "OK"'), "healing to go on")
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)


class TestTheClock:
    def test_a_jump_either_way_neither_cuts_a_vacate_time_short_nor_refills_the_limit(self):
        (library,) = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
        environment = f"LD_PRELOAD={library} FAKETIME_TIMESTAMP_FILE=$(LOCAL_DIR)/clock FAKETIME_NO_CACHE=1"
        config = f'SCHEDD_CRON_MEDIC_ENV = "{environment} DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1"\nMEDIC_HEAL_LIMIT = 1\n'
        with running_pool(AT_ONCE + config) as pool:

            def jump(seconds):
                pool.write("clock", f"{seconds:+}\n")
                passes(pool, 3, "schedd")
                return pool.schedd()["MedicCheckedAt"]

            (healed,) = faults.stuck_removals(pool)
            wait_for(lambda: not pool.job(healed), "the one action of this hour")
            (second,) = faults.stuck_removals(pool)
            wait_for(lambda: "MEDIC_HEAL_LIMIT" in advice(pool, second), "the limit")
            set_knobs(pool, "MachineMaxVacateTime = 600")
            wait_for(lambda: not pool.slots("MachineMaxVacateTime != 600"), "the new vacate time")
            (leaving,) = pool.submit(f"executable = {ignores_sigterm(pool)}")
            pool.starter(leaving)
            pool.run("condor_rm", leaving)

            assert jump(7200) - jump(-7200) > 14000
            assert "MedicFault" not in pool.job(leaving)
            assert "MEDIC_HEAL_LIMIT" in advice(pool, second)
            assert len(journal(pool, "intent")) == 1


class TestAMassFailure:
    def test_200_claims_at_once_are_held_back_until_proven_and_then_meet_the_limit(self):
        config = "NUM_CPUS = 200\nMEMORY = 100000\nJOB_START_COUNT = 1\nJOB_START_DELAY = 3000\nUPDATE_INTERVAL = 10\n"
        with running_pool(AT_ONCE + config + "MASTER_SCHEDD_BACKOFF_CONSTANT = 3000") as pool:

            def count(constraint):
                return len(pool.run("condor_status", "-constraint", constraint, "-af", "Name").stdout.split())

            pool.submit(count=200)
            wait_for(lambda: count('State == "Claimed"') == 200, "200 claims that wait for shadows", 120)
            idle = count('State == "Claimed" && Activity == "Idle"')
            assert idle >= 198 and not journal(pool, "opened")

            os.kill(pool.pid("schedd"), signal.SIGKILL)
            wait_for(lambda: count('MedicCause == "ScheddGone"') >= 198, "the findings", 120)
            passes(pool, 1, "startd")
            assert not journal(pool, "intent")

            (pool.folder / "spool/job_queue.log").unlink()  # as people do
            pool.run("condor_on", "-daemon", "schedd")
            limited = 'MedicCause == "Forgotten" && regexp("MEDIC_HEAL_LIMIT", MedicAdvice)'
            wait_for(lambda: count(limited) >= 188, "the limit", 120)
            passes(pool, 2, "startd")
            assert len(journal(pool, "intent")) == 10
            assert len(journal(pool, "opened")) == 2
