"""What counts as a mistake in START, and the watcher's comparisons of one pass's ads with the last."""

import classad2
import pytest

from htcondor_medic.attributes import NO_PILOT
from htcondor_medic.condor.config import Config
from htcondor_medic.facts.start import flaws_in, misspelt
from htcondor_medic.faults import misconfigured, node_unhealthy
from htcondor_medic.model import Role
from htcondor_medic.observe.daemon_ads import DAEMON_ADS, DaemonAds
from htcondor_medic.observe.probe import ProbeRunner
from htcondor_medic.observe.roster import OVERRIDES
from htcondor_medic.run.loop import new_context
from htcondor_medic.store.state import State
from tests.unit.builders import T0

MACHINE = """KeyboardIdle = 9; NODE_IS_HEALTHY = true; MaxJobRuntime = 86400; IsOwner = false; TotalCpus = 4;
    Slot1_State = "Owner"; Paused = undefined; Checked = MY.Missing > 1"""

STARTS = {
    'KeyboardIdle > "15" && TARGET.RequestCpus < 64': "error",
    "isStrng(KeyboardIdle)": "error",
    '"true"': "error",
    "MY.Missing": "unset",
    "Checked": "unset",
    "TARGET.RequestCpus < MY.MaxCpus": "unset",
    "Experiment < MY.Missing": "unset",
    "MY.NODE_IS_HEALTY =?= true": "unset",
    "NODE_IS_HEALTY == true && RequestCpus < 64": "misspelt",
    "NodeIsHealthy =?= true": "misspelt",
    "KeybaordIdle > 5 || KeyboardIdle > 900": "misspelt",
    "MaxRuntime <= MaxJobRuntime": "bare",
    "TotalGPUs > 0": "bare",
    'Slot2_State == "Owner"': "bare",
    "NODE_IS_HEALTY || Experiment == 7": "bare",
    "undefined": "undefined",
    "Paused": "undefined",
    **dict.fromkeys(
        [
            *("true", "false", "MY.InService =?= true", "MY.Retired =!= true", "(MY.Missing ?: 1) > 0"),
            *('Owner == "bob"', 'TARGET.Owner == "bob" || MY.Missing', "TARGET.NODE_IS_HEALTY", "WantGPULab"),
            *("NODE_IS_HEALTY || NODE_IS_HEALTHY", 'eval("Missing")', 'regexp("a", TARGET.Cmd)', "CurrentTime > 3"),
            *("time() + TARGET.MaxRuntime < MaxJobRuntime", "ifThenElse(TARGET.Short, true, MY.Missing)"),
        ]
    ),
}


@pytest.mark.parametrize(("start", "kind"), STARTS.items())
def test_the_flaw_of_a_start(start, kind):
    ad = classad2.ClassAd(f"[{MACHINE}; Start = {start}]")
    found = next(flaws_in(ad), None)
    if found and found.bare:
        found = "misspelt" if misspelt(found.missing, ad) else "bare"
    elif found:
        found = "error" if found.is_error else "unset" if found.unset else "undefined"
    assert found == kind


class Watcher:
    """Runs one rule on each pass's slots, with the memory that the last pass left."""

    def __init__(self, rule, **knobs):
        self._rule, self._state = (
            next(r for f in (misconfigured, node_unhealthy) for r in f.FAULT.rules if r.symptoms is rule),
            State(),
        )
        self._config = Config({"FULL_HOSTNAME": "cm", **knobs})

    def sees(self, seconds, slots):
        context = new_context(Role.WATCHER, self._config, self._state, by_hand=False)
        context.now = context.now._replace(wall=T0 + seconds)
        ads = [{"Name": f"slot1@{h}", "Machine": h, "LastHeardFrom": T0 + seconds, **ad} for h, ad in slots.items()]
        given = {DAEMON_ADS: DaemonAds("<10.0.0.1:9618>", slots=ads, expected=f"({NO_PILOT})"), OVERRIDES: ()}
        seen, gaps = ProbeRunner(context, given).observe(self._rule.needs)
        assert not gaps
        return [symptom.finding for symptom in self._rule.symptoms(seen)]


def clocks(seconds, **skews):
    return seconds, {host: {"MyCurrentTime": T0 + seconds + skew} for host, skew in skews.items()}


def test_ads_that_come_late_are_no_wrong_clock():
    watcher = Watcher(misconfigured._wrong_clock)
    for seconds, skew in ((0, -900), (1, -601), (2, -302), (300, 0), (600, -400), (900, 0)):
        assert not watcher.sees(*clocks(seconds, ep1=skew))


@pytest.mark.parametrize(("right", "blamed"), [({}, ["cm"]), ({"d": 0, "e": 1}, ["a", "b", "c"])])
def test_a_clock_that_differs_from_nearly_all_others_is_the_wrong_one(right, blamed):
    watcher = Watcher(misconfigured._wrong_clock)
    assert not watcher.sees(*clocks(0, a=3600, b=3601, c=3599, **right))
    assert [one.hosts for one in watcher.sees(*clocks(300, a=3600, b=3600, c=3600, **right))] == [blamed]


@pytest.mark.parametrize(
    ("addresses", "is_duplicate"), [("1a 2b 1a", True), ("1a 2b 1c", False), ("1a 1b 1a", False), ("1a 2b 2b", False)]
)
def test_only_an_address_that_comes_back_from_another_host_shows_a_duplicate_name(addresses, is_duplicate):
    watcher = Watcher(misconfigured._duplicate_name)
    for at, (ip, socket) in enumerate(addresses.split()):
        slots = {"ep1": {"MyAddress": f"<10.0.1.{ip}:9618?noUDP&sock={socket}>"}}
        found = watcher.sees(60 * at, slots)
    assert bool(found) is is_duplicate and not watcher.sees(3600, slots)


def sized(cores, gpus, memory, **more):
    return {"TotalCpus": cores, "TotalGPUs": gpus, "TotalMemory": memory, **more}


@pytest.mark.parametrize(("knobs", "hosts"), [({}, [500]), ({"MEDIC_ON_DEMAND": "true"}, [])])
def test_many_hosts_that_shrink_alike_are_one_finding(knobs, hosts):
    watcher, names = Watcher(node_unhealthy._shrunk, **knobs), [f"ep{number}" for number in range(500)]
    watcher.sees(0, dict.fromkeys(names, sized(64, 0, 256_000)))
    assert [len(one.hosts) for one in watcher.sees(60, dict.fromkeys(names, sized(32, 0, 256_000)))] == hosts
    assert not watcher.sees(120, dict.fromkeys(names, sized(64, 0, 256_000)))


def test_a_gpu_that_goes_offline_and_comes_back_is_not_lost():
    watcher, offline = Watcher(node_unhealthy._shrunk), {"OfflineGPUs": "GPU-a"}
    for at, size in enumerate(
        [sized(8, 2, 99), sized(8, 2, 99, **offline), sized(8, 1, 98, **offline), sized(8, 2, 99)]
    ):
        assert not watcher.sees(60 * at, {"ep1": size})
