"""Pools of pilots and visiting schedds, as the watcher tells them from a plain pool."""

from types import SimpleNamespace

import pytest

from htcondor_medic.faults.matchmaking_stalled import FAULT, negotiation, pilots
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
