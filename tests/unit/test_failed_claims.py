"""The probes of a host whose claims fail, on ports of loopback."""

import socket

import pytest

from htcondor_medic.attributes import found_no_room
from htcondor_medic.faults.claim_failure.proof import _probe_ports
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.execute_points import ExecutePoint


def unprobed(*names):
    return {name: {"waiting": [], "refused": [], "port": None} for name in names}


def test_a_port_that_failed_while_its_startd_restarted_stops_counting_as_failing():
    hosts = unprobed("ep")
    with socket.socket() as startd:
        startd.bind(("127.0.0.1", 0))
        points = {"ep": ExecutePoint(f"<127.0.0.1:{startd.getsockname()[1]}>")}
        probed = _probe_ports(hosts, points, {}, 100)
        assert hosts["ep"]["port"] == "Gone"
        startd.listen()
        probed = _probe_ports(hosts, points, probed, 160)
    assert hosts["ep"]["port"] == "Silent"
    assert _probe_ports(hosts, points, probed, 220) == {"ep": 160}


def test_failing_hosts_that_are_too_many_for_one_pass_take_turns():
    hosts = unprobed(*(f"ep{at}" for at in range(MAX_PEERS + 2)))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        points = {name: ExecutePoint(f"<127.0.0.1:{closed.getsockname()[1]}?alias={name}>") for name in hosts}
        first = _probe_ports(hosts, points, {}, 100)
        second = _probe_ports(hosts, points, first, 160)
    assert len(first) == MAX_PEERS and set(second) == set(hosts)


@pytest.mark.parametrize(
    ("rejection", "expected"),
    [
        ("no match found ", True),
        ("PREEMPTION_REQUIREMENTS == False ", True),
        ("insufficient priority ", True),
        ("concurrency limit matlab reached ", False),
        ("group quota exceeded ", False),
    ],
)
def test_a_busy_host_is_not_taken_for_a_limit(rejection, expected):
    assert found_no_room(rejection) is expected
