"""The commands that stand inside a sentence. `tests/unit/test_pasted.py` fails for one that is not listed here."""

import re

import pytest

from htcondor_medic.commands import Template
from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import ALICE, await_hooks, empty_queue, install, medic, report, slot
from tests.pool.network import Network, slot_diagnosis
from tests.pool.pastes.harness import paste_without_a_queue, pastes, queue, shell

ONLY_READ = {
    "cq --why": (ALICE, "Held"),
    "cq --stuck": ("", "Held"),
    "cq -help": ("", "Usage"),
    "condor_medic check": ("", "MEDIC"),
    "condor_medic check --config": ("", "MEDIC OK"),
    "condor_medic explain": ("GhostJob", "GhostJob"),
    "condor_medic history": ("", "incident"),
    "condor_medic install --print": ("", "STARTD_CRON"),
    "condor_medic journal": ("", ""),
    "condor_medic pool": ("", "MEDIC"),
    "condor_medic silence --list": ("", "silence"),
    "condor_config_val -v": ("START", "START = "),
    "condor_ping -verbose": ("WRITE", "Authorized"),
    "condor_q -json": ("", "HoldReason"),
    "condor_q -long": ("", "HoldReason"),
    "condor_status -direct": ('"$(condor_status -limit 1 -af MyAddress)"', "slot1@"),
    "condor_status {host} -af:r": ("Name", "slot1@"),
}
"""Each with the arguments that its sentence leaves to the reader, and a part of its output."""

INCOMPLETE = {
    "chmod +x": "missing operand",
    "chmod u+w": "missing operand",
    "condor_drain -cancel": "specify",
    "condor_medic silence": "--reason|Missing|Name ",
    "condor_qusers -edit": "^$",
    "condor_rm -forcex": "did not specify|Usage",
    "condor_userprio -setceiling": "(?i)usage|requires",
}
"""These name an option. Without the target that only the reader can choose, they do nothing, and say this."""

INSTALL = Template("condor_medic install")
RECONFIG = Template("condor_reconfig")
RESTART_SCHEDD = Template("condor_restart -daemon {schedd}")
RESUME = Template("condor_medic resume")
RESUME_POOL = Template("condor_medic resume --pool")
HEAL = Template("condor_medic heal")
REOPEN = Template("condor_medic reopen")
FORGET = Template("condor_medic forget {host}")
"""These set up or direct htcondor-medic itself, and take no jobs."""


def spelled_in(text, template):
    found = re.search(re.sub(r"\{\w+\}", lambda _: r"[\w.-]*\w", template.line), " ".join(text.split()))
    assert found, text
    return found[0]


class TestOnOneHost:
    config = "MEDIC_HEAL = StuckRemoval"

    def unchanged_by(self, pool, line, **options):
        (held,), (running,) = pool.submit("hold = true"), pool.submit()
        pool.starter(running)
        before = queue(pool)
        output = shell(pool, line, user=None, **options)
        assert [queue(pool)[job] for job in (held, running)] == [before[held], before[running]]
        assert not pool.slots("Draining") and not report(pool, "silence", "--list")["silences"]
        return output

    def test_those_that_only_read_work_and_change_nothing(self, pool):
        lines = {
            spelled: f"{spelled.format(host='slot1@$(hostname)')} {more}" for spelled, (more, _) in ONLY_READ.items()
        }
        script = "".join(f"{line} 2>&1; echo '=====' $?\n" for line in lines.values())
        results = re.findall(r"(?s)(.*?)===== (\d+)\n", self.unchanged_by(pool, script))
        assert len(results) == len(lines)
        for spelled, (output, status) in zip(lines, results):
            assert status == "0" and ONLY_READ[spelled][1] in output, f"{spelled}: {output}"

    def test_those_that_lack_a_target_do_nothing(self, pool):
        script = "".join(f"{line} 2>&1; echo '=====' $?\n" for line in INCOMPLETE)
        results = re.findall(r"(?s)(.*?)===== (\d+)\n", self.unchanged_by(pool, script))
        assert len(results) == len(INCOMPLETE)
        for spelled, (output, _) in zip(INCOMPLETE, results):
            assert re.search(INCOMPLETE[spelled], output), f"{spelled}: {output}"

    @pastes(RESUME, RESUME_POOL)
    def test_a_pause_is_ended(self, pool):
        for template, options in ((RESUME, []), (RESUME_POOL, ["--pool"])):
            said = medic(pool, "pause", "--reason", "network work", *options).stdout
            wait_for(lambda: pool.slots('MedicHealing == "Paused"'), "the pause")
            paste_without_a_queue(pool, spelled_in(said, template))
            wait_for(lambda: not pool.slots('MedicHealing == "Paused"'), "the end of the pause")

    @pastes(HEAL)
    def test_healing_by_hand_frees_the_orphaned_slot_and_no_other(self, pool):
        (healthy,) = pool.submit()
        starter, (name,) = pool.starter(healthy), faults.idle_claims(pool)
        faults.kill_schedd(pool)
        orphan = wait_for(lambda: slot(pool, name, 'MedicFault == "OrphanedClaim"'), "the finding", 120)
        paste_without_a_queue(pool, spelled_in(orphan["MedicAdvice"], HEAL), then_type="y\n")
        wait_for(lambda: not slot(pool, name, 'State == "Claimed"'), "the slot to be free")
        assert pool.starter(healthy) == starter


class TestSettingUp:
    hooks = False

    @pastes(INSTALL, RECONFIG, RESTART_SCHEDD)
    def test_following_check_starts_every_hook_and_a_running_job_goes_on(self, pool):
        (job,) = pool.submit()
        starter = pool.starter(job)
        for template in (INSTALL, RECONFIG, RESTART_SCHEDD):
            paste_without_a_queue(pool, spelled_in(medic(pool, "check").stdout, template))
        await_hooks(pool)
        wait_for(lambda: medic(pool, "check").returncode == 0, "check to say OK")
        assert pool.starter(job) == starter and pool.job(job)["JobStatus"] == 2


class TestOnSeveralHosts:
    def build(self):
        with Network("MEDIC_PERIOD = 4\nUPDATE_INTERVAL = 3") as network:
            install(network.central_manager())
            network.access_point(hooks=False)
            network.execute_point("ep", hooks=True)
            yield network.start()

    @pastes(REOPEN)
    def test_a_repaired_black_hole_is_cleared(self, network):
        ap, ep = network["ap"], network["ep"]
        ep.run("mount", "-t", "tmpfs", "-o", "ro", "scratch", ep.folder / "execute")
        ap.submit(count=4, user=ALICE)
        slot_diagnosis(ep, "BlackHole", "ScratchDir")
        empty_queue(ap)
        ep.run("umount", "--lazy", ep.folder / "execute")
        paste_without_a_queue(ep, spelled_in(medic(ep, "check").stdout, REOPEN))
        wait_for(lambda: not ep.own_slots('MedicFault == "BlackHole"'), "the end of the finding")

    @pytest.mark.ends_pool
    @pastes(FORGET)
    def test_a_retired_host_is_forgotten(self, network):
        cm, ep = network["cm"], network["ep"]
        outages.await_watcher(cm, ep)
        outages.power_off(ep)
        wait_for(lambda: "HostGone" in medic(cm, "pool").stdout, "the finding", 120)
        paste_without_a_queue(cm, spelled_in(medic(cm, "pool").stdout, FORGET))
        wait_for(lambda: "HostGone" not in medic(cm, "pool").stdout, "the end of the finding")
