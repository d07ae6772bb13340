"""Healthy sites that are no plain pool are quiet with no knob: a compute element, a pool of pilots, and a visitor."""

from htcondor_medic import files
from htcondor_medic.faults.matchmaking_stalled.pilots import COME_WITHIN
from htcondor_medic.lab.pool import wait_for
from htcondor_medic.store import state
from tests.pool import outages
from tests.pool.harness import ALICE, install, journal, passes, report
from tests.pool.network import Network
from tests.pool.other_sites import compute_element

PILOT = "IS_GLIDEIN = true\nSTARTD_ATTRS = $(STARTD_ATTRS) IS_GLIDEIN\nMASTER_ATTRS = IS_GLIDEIN\n"


def assert_quiet(cm):
    """Waits for longer than the update intervals and the grace."""
    passes(cm, 8, "watcher")
    view = wait_for(lambda: (found := report(cm, "pool"))["status"] != "Unknown" and found, "a whole view", 90)
    assert (view["status"], outages.watched(cm), journal(cm, "opened")) == ("OK", set(), [])
    return view


def test_a_compute_element_whose_routed_job_waits_is_ok():
    with compute_element("DAEMON_LIST = MASTER COLLECTOR SCHEDD") as ce:
        (job,) = ce.submit()
        wait_for(lambda: "RoutedToJobId" in ce.job(job) and ce.schedd("TotalIdleJobs == 1"), "the routed copy", 120)
        assert_quiet(ce)


class TestPilotsAndVisitors:
    def build(self):
        with Network(outages.TIMERS) as network:
            cm = network.central_manager()
            ap = network.access_point()
            network.execute_point("pilot", PILOT)
            home = network.central_manager("home")
            network.access_point("visitor", f"CONDOR_HOST = {home.name}\nFLOCK_TO = {cm.name}\n", hooks=False)
            install(cm)
            network.start()
            outages.await_watcher(cm, ap)
            yield network

    def test_a_visitor_without_hooks_is_left_out_and_a_pool_whose_pilots_have_left_is_ok(self, network):
        cm, ap, pilot, visitor = (network[name] for name in ("cm", "ap", "pilot", "visitor"))
        wait_for(lambda: outages.watcher_ad(cm).get("MedicHasOnlyPilots"), "the watcher to see the pilot")
        pilot.run("condor_off", "-daemon", "startd")
        wait_for(lambda: not cm.slots(), "the pilot to leave")
        visitor.submit(count=3)
        (job,) = ap.submit()
        schedds = ["condor_status", "-schedd", "-constraint", "TotalIdleJobs > 0", "-af", "Machine"]
        wait_for(lambda: set(cm.run(*schedds).stdout.split()) == {ap.name, visitor.name}, "both schedds' jobs", 120)
        view = assert_quiet(cm)
        assert visitor.name not in str(view) and view["jobs"]["idle"] == 1
        (answer,) = report(ap, "explain", job, user=ALICE)["answers"]
        assert answer["diagnosis"] == "NoMatch" and "pilots join this pool" in answer["reason"]

    def test_pilots_that_stay_away_for_hours_are_a_finding_until_one_comes(self, network):
        cm, ap, pilot = (network[name] for name in ("cm", "ap", "pilot"))
        pilot.run("condor_on", "-daemon", "startd")
        wait_for(lambda: outages.watcher_ad(cm).get("MedicHasOnlyPilots") and cm.slots(), "the pilot")
        pilot.run("condor_off", "-fast", "-daemon", "startd")
        wait_for(lambda: not cm.slots(), "the pilot to leave")
        ap.submit()
        wait_for(lambda: backdate_symptoms(cm, COME_WITHIN), "the watcher to see the jobs wait", 120)
        assert wait_for(lambda: outages.watched(cm), "the finding") == {("MatchmakingStalled", "NoPilots", cm.name)}
        pilot.run("condor_on", "-daemon", "startd")
        wait_for(lambda: not outages.watched(cm), "its end", 120)


def backdate_symptoms(cm, seconds):
    """Makes the watcher's symptoms of an empty pool so much older. Says whether there were any."""
    directory = cm.folder / "log/medic/watcher"
    with files.locked(directory / "lock", 60):
        stored = state.load(directory / "state.jsonl")
        aged = {key: one._replace(age=one.age + seconds) for key, one in stored.ages.items() if one.cause == "NoPilots"}
        stored.ages.update(aged)
        state.save(directory / "state.jsonl", stored)
    return bool(aged)
