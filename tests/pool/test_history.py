"""`condor_medic history`, from a real watcher that sees a real fault being healed."""

import contextlib
import os
import signal

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, medic, report, running_pool, stopped


def test_a_healed_fault_is_in_the_history_though_the_watcher_was_killed_meanwhile():
    with running_pool("MEDIC_HEAL = StuckRemoval\nMEDIC_HEAL_AFTER = 0") as pool:

        def await_incident(what, condition):
            def found():
                return [one for one in report(pool, "history", user=ALICE)["incidents"] if condition(one)]

            return wait_for(found, what, 120)[0]

        wait_for(lambda: medic(pool, "history").returncode == 0, "the watcher's first pass")
        pool.run("condor_medic", "pause", "--reason", "until the watcher has seen the fault")
        (job,) = pool.submit()
        pool.starter(job)
        with stopped(pool.shadow(job)):
            pool.run("condor_rm", job)
            opened = await_incident("the incident", lambda one: one["fault"] == "StuckRemoval")
            assert (opened["until"], opened["actions"]) == (None, [])
            watchers = [pid for pid, line in pool.processes().items() if "htcondor_medic.hooks.watcher" in line]
            assert watchers
            for pid in watchers:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            pool.run("condor_medic", "resume")
            ended = await_incident("its end", lambda one: one["id"] == opened["id"] and one["until"])

        assert (ended["since"], ended["lost"]["jobs"]) == (opened["since"], 1)
        assert [(action["daemon"], job in action["text"]) for action in ended["actions"]] == [("schedd", True)]
        text = medic(pool, "history", "--since", "1h", user=ALICE).stdout
        assert "StuckRemoval (ShadowHung)" in text and "Healing on " in text
        medic(pool, "pool", "--html", "page.html", user=ALICE)
        assert "StuckRemoval" in (pool.work / "page.html").read_text().partition('id="week"')[2]

        for options, variables, complaint in (
            (["--since", "soon"], {}, "--since"),
            ([], {"_CONDOR_MEDIC_STATE_DIR": str(pool.work)}, "on the central manager"),
        ):
            done = medic(pool, "history", *options, **variables)
            assert done.returncode == 3 and complaint in done.stderr


def test_a_hung_collector_is_critical_in_pool_on_the_central_manager_and_ends_in_the_history():
    with running_pool("DAEMON_LIST = MASTER COLLECTOR") as pool:

        def critical():
            data = report(pool, "pool", "--timeout", "1", user=ALICE)
            return data["status"] == "Critical" and data["findings"]

        wait_for(lambda: medic(pool, "history").returncode == 0, "the watcher's first pass")
        with stopped(pool.pid("collector")):
            (finding,) = wait_for(critical, "the watcher's finding", 120)
        assert (finding["fault"], finding["daemon"]) == ("DaemonDown", "collector")
        ended = wait_for(lambda: [one for one in report(pool, "history")["incidents"] if one["until"]], "its end", 120)
        assert [one["id"] for one in ended] == [finding["id"]]
