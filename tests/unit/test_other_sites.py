"""Pools of pilots, visiting schedds, routes and grid resources."""

from types import SimpleNamespace

import pytest

from htcondor_medic.conditions.pilots import most_of, with_today
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.router import Route, routes_of
from htcondor_medic.faults.black_hole.sites import failing_sites, judge_sites
from htcondor_medic.faults.grid_resource_down import host_of_resource
from htcondor_medic.faults.matchmaking_stalled import FAULT, negotiation, pilots
from htcondor_medic.logs.attempts import Attempts, Failure
from htcondor_medic.logs.line import Line
from htcondor_medic.model import Role
from htcondor_medic.observe.roster import KnownDaemon
from htcondor_medic.observe.visitors import without_visitors
from tests.unit.builders import T0, observations


@pytest.mark.parametrize(("has_only_pilots", "expected"), [(True, ("NoPilots", 4 * 3600)), (False, ("NoMachines", 0))])
def test_an_empty_pool_of_pilots_is_a_fault_only_after_hours(has_only_pilots, expected):
    empty = negotiation.WithoutOpenSlots([negotiation.Waiting(KnownDaemon("schedd", "ap", "ap"), 12)], [])
    seen = observations(Role.WATCHER, "cm", T0, {negotiation.CLOSED: empty, pilots.HAS_ONLY_PILOTS: has_only_pilots})
    (rule,) = (rule for rule in FAULT.rules if negotiation.CLOSED in rule.needs)
    assert [(one.finding.cause, one.htcondor_timeout) for one in rule.symptoms(seen)] == [expected]


def test_a_schedd_is_a_visitor_only_if_it_names_another_collector_and_its_master_is_not_here():
    collectors = {
        "own": "CM:9618, cm2",
        "silent": None,
        "by-alias": "condor",
        "by-alias-without-master": "condor",
        "visitor": "far",
    }
    schedds = [{"Machine": host, "CollectorHost": named} for host, named in collectors.items()]
    client = SimpleNamespace(ads=lambda *_: [{"Machine": "by-alias"}])
    assert [ad["Machine"] for ad in without_visitors(client, schedds, "cm", None)] == list(collectors)[:-1]


def judged_site(failing, *, listed, good_at=None, trying=False, now=100):
    """Two jobs fail on each of the first nodes of a site, and the last node may start one."""
    attempts, site_of = Attempts(), {f"n{at}": "B" for at in range(10)}
    for at in range(2 * failing):
        attempts.begin((":shadow", f"1.{at}"), "1", 10 + at, f"n{at // 2}")
        line = Line("failed", ":shadow", "ShadowLog", at, 11 + at, True, f"1.{at}", "shadow")
        attempts.failed(line, attempts.end(line), Failure.EXIT)
    if good_at or trying:
        attempts.begin((":shadow", "2.0"), "2", good_at or 50, "n9")
    if good_at:
        attempts.succeed((":shadow", "2.0"), "2", good_at + 1)
    found = judge_sites(attempts, site_of, failing_sites(attempts, site_of), dict(list(site_of.items())[:listed]), now)
    return "gone" if "site B" in found.gone else "unsure" if found.unsure else "suspect" if found.suspects else None


@pytest.mark.parametrize(
    ("failing", "site", "expected"),
    [
        pytest.param(3, {"listed": 4}, "suspect", id="most of its nodes fail"),
        pytest.param(3, {"listed": 0}, "suspect", id="its short-lived pilots have just left"),
        pytest.param(3, {"listed": 0, "now": 4000}, "gone", id="no pilot has come since"),
        pytest.param(2, {"listed": 2}, None, id="two nodes are no site"),
        pytest.param(3, {"listed": 10}, "unsure", id="three bad nodes, and seven that are full of long jobs"),
        pytest.param(3, {"listed": 3, "trying": True}, "unsure", id="another node has just started a job"),
        pytest.param(3, {"listed": 3, "good_at": 50}, None, id="a job has started well there since"),
    ],
)
def test_a_site_is_suspected_only_if_its_other_nodes_do_not_speak_for_it(failing, site, expected):
    assert judged_site(failing, **site) == expected


def test_the_largest_pilot_counts_from_the_third_day_and_is_forgotten_after_a_week():
    offered, most = {}, []
    for day in range(9):
        offered = with_today(offered, {"memory": 64 if day == 0 else 16}, T0 + day * 86400)
        most.append(most_of(offered, "Memory"))
    assert most == [None, None, *[64] * 5, 16, 16]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("UNIVERSE VANILLA", [Route("A", "(true)", 100, 50)]),
        ("MaxJobs = 2 * 5\nMaxIdleJobs = -1\n requirements X &&\\\nY", [Route("A", "(true) && (X && Y)", 10, None)]),
        ("if defined X\nMaxJobs = 1\nelse\nMaxJobs = 2\nendif", [Route("A", "(true)", None, 50)]),
        ("[ Requirements = TARGET.X; ]", None),
        ("Requirements = X", None),
        ("", None),
    ],
)
def test_a_route_that_is_not_plain_is_not_guessed_at(text, expected):
    assert routes_of(Config({"JOB_ROUTER_ROUTE_NAMES": "A", "JOB_ROUTER_ROUTE_A": text})) == expected


@pytest.mark.parametrize(
    ("resource", "host"),
    [
        ("condor CE.example.org ce.example.org:9619", "ce.example.org"),
        ("condor queue@ce.example.org cm", "ce.example.org"),
        ("arc https://arc.example.org:443/arex", "arc.example.org"),
        ("batch slurm alice@login.example.org", "login.example.org"),
        ("batch slurm", ""),
        ("condor $(rm) x", ""),
        ("", ""),
    ],
)
def test_only_the_host_of_a_grid_resource_is_published(resource, host):
    assert host_of_resource(resource) == host
