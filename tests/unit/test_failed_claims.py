"""The probes of a host whose claims fail, on ports of loopback."""

import socket

import pytest

from htcondor_medic.attributes import found_no_room
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.faults.claim_failure.proof import FAILED_CLAIMS, QUESTIONS
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.execute_points import EXECUTE_POINTS, ExecutePoint
from htcondor_medic.observe.failing_jobs import FAILING_JOBS
from htcondor_medic.observe.probe import ProbeRunner
from tests.unit.recorded import Host


def probe(host, points, memory, failed_at=1):
    """One pass over hosts whose claims the log shows failing. Gives what is known of each host's port."""
    history, context = LogHistory(live=True), host.run().context
    for name in points:
        line = Line("text", ":schedd", "SchedLog", 1, failed_at, True, None, "schedd")
        history.failures.record(line, "ClaimFailure", "Reset", name, daemon="startd")
    context.memory.by_probe["failed_claims"] = memory
    probes = ProbeRunner(context, {SHADOW_LOG: history, FAILING_JOBS: {}, EXECUTE_POINTS: points})
    return {name: known.port for name, known in probes.need(FAILED_CLAIMS).items() if known.port}


def test_a_port_that_failed_while_its_startd_restarted_stops_counting_as_failing(tmp_path):
    host, memory = Host(tmp_path), {}
    with socket.socket() as startd:
        startd.bind(("127.0.0.1", 0))
        points = {"ep": ExecutePoint(f"<127.0.0.1:{startd.getsockname()[1]}>")}
        assert probe(host, points, memory) == {"ep": Reachability.GONE}
        startd.listen()
        assert probe(host, points, memory) == {"ep": Reachability.SILENT}
    assert probe(host, points, memory) == {"ep": Reachability.SILENT}


def test_a_port_that_worked_is_probed_again_when_a_later_connection_has_failed(tmp_path):
    host, memory = Host(tmp_path), {}
    with socket.create_server(("127.0.0.1", 0)) as startd:
        points = {"ep": ExecutePoint(f"<127.0.0.1:{startd.getsockname()[1]}>")}
        assert probe(host, points, memory) == {"ep": Reachability.SILENT}
    assert probe(host, points, memory, failed_at=memory["probed"]["ep"] + 1) == {"ep": Reachability.GONE}


def test_failing_hosts_that_are_too_many_for_one_pass_take_turns(tmp_path):
    host, memory = Host(tmp_path), {}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        points = {f"ep{at}": ExecutePoint(f"<127.0.0.1:{port}?alias=ep{at}>") for at in range(MAX_PEERS + 2)}
        assert len(probe(host, points, memory)) == MAX_PEERS
        assert probe(host, points, memory).keys() == points.keys()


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


@pytest.mark.parametrize(("submitted", "is_examined"), [(990, True), (1001, False)])
def test_a_job_that_no_cycle_can_have_seen_does_not_confirm_what_the_log_says(tmp_path, submitted, is_examined):
    history, context = LogHistory(live=True), Host(tmp_path).run().context
    line = Line("text", ":schedd", "SchedLog", 1, 1001, True, None, "schedd")
    history.failures.record(line, "ClaimFailure", "Refused", "ep", daemon="startd", job="1.0")
    context.memory.by_probe["failed_claims"] = {"requests": 5, "counted_at": 1000}
    jobs = {"1.0": {"ClusterId": 1, "ProcId": 0, "JobStatus": 1, "EnteredCurrentStatus": submitted}}
    probes = ProbeRunner(context, {SHADOW_LOG: history, FAILING_JOBS: jobs, EXECUTE_POINTS: {"ep": ExecutePoint()}})
    assert bool(probes.need(QUESTIONS).unconfirmed) is is_examined
