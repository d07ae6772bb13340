"""The core faults' rules, on plain values."""

from dataclasses import replace

import pytest

from htcondor_medic.diagnose.faults import FAULTS, MESSAGES, symptoms
from htcondor_medic.diagnose.scene import IdleClaim, Lock, Process, Reach, RemovedJob, Scene
from htcondor_medic.logs.history import Ledger


def verdicts(**observed):
    found = symptoms(Scene(Ledger(live=True), host="here", **observed))
    return [(each.cause, each.treatable) for each in found]


CLAIM = IdleClaim("slot1_1@here", "<a>#1#2#...", 1000, 2000, False, "ap", "<192.0.2.1:9618>", Reach.ANSWERED, 500)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({"listed": True}, [], id="kept on purpose"),
        pytest.param({}, [("Forgotten", True)], id="not listed"),
        pytest.param({"schedd_started": 3000}, [("Forgotten", True)], id="restarted since it went idle"),
        pytest.param({"schedd_started": 1500}, [], id="reconnected, and so left out of the list"),
        pytest.param({"schedd_started": 3000, "job": "1.0", "job_status": 2}, [], id="waiting for a shadow"),
        pytest.param({"job": "1.0", "job_status": 2, "shadow_started": 900}, [("GhostJob", True)], id="ghost"),
        pytest.param({"job": "1.0", "job_status": 3, "shadow_started": 900}, [], id="its job is being removed"),
        pytest.param({"parallel": True}, [], id="gathered for a parallel job"),
        pytest.param({"parallel": True, "schedd_started": 3000}, [("Forgotten", True)], id="gathered, then restarted"),
        pytest.param({"parallel": True, "reach": Reach.GONE}, [("ScheddGone", False)], id="may be a finished node's"),
        pytest.param({"reach": Reach.GONE}, [("ScheddGone", True)], id="refused"),
        pytest.param({"reach": Reach.SILENT}, [("ScheddHung", False)], id="silent"),
        pytest.param({"reach": Reach.UNREACHABLE}, [("ScheddUnreachable", False)], id="no route"),
    ],
)
def test_an_idle_claim(changes, expected):
    assert verdicts(idle_claims=[replace(CLAIM, **changes)]) == expected


SHADOWED = {"JobUniverse": 5, "ShadowBday": 1, "RemoteHost": "slot1@ep"}
DAG = {"JobUniverse": 7, "ShadowBday": 1, "Cmd": "/usr/bin/condor_dagman"}
STOPPED, ASLEEP = Process(7, "condor_shadow", "T"), Process(7, "condor_shadow", "S")


@pytest.mark.parametrize(
    ("ad", "changes", "expected"),
    [
        (SHADOWED, {"process": STOPPED}, [("ShadowHung", True)]),
        (SHADOWED, {}, [("ShadowWaiting", True)]),
        (SHADOWED, {"vacate_time": None}, [("ShadowWaiting", False)]),
        ({**SHADOWED, "LeaveJobInQueue": True}, {}, [("ShadowWaiting", False)]),
        ({**SHADOWED, "StageInStart": 1}, {}, [("ShadowWaiting", False)]),
        ({**SHADOWED, "RoutedFromJobId": "1.0"}, {}, [("ShadowWaiting", False)]),
        ({**SHADOWED, "JobUniverse": 12}, {}, [("ProcessRunning", False)]),
        ({"JobUniverse": 5, "LeaveJobInQueue": True}, {}, []),
        ({"JobUniverse": 9, "Managed": "External"}, {}, [("GridManager", False)]),
        ({"JobUniverse": 5, "Managed": "External"}, {}, [("Routed", False)]),
        ({"JobUniverse": 5, "EnteredCurrentStatus": "soon"}, {}, [("Unknown", False)]),
        (DAG, {"has_nodes": True}, []),
        (DAG, {"process": replace(ASLEEP, children=1)}, []),
        (DAG, {"process": None}, []),
        (DAG, {}, [("DagmanHung", False)]),
    ],
)
def test_a_removed_job(ad, changes, expected):
    assert verdicts(removed=[replace(RemovedJob("1.0", ad, ASLEEP, 600), **changes)]) == expected


MASTER = Process(3, "condor_master", "S")


@pytest.mark.parametrize(
    ("lock", "cause"),
    [
        ({}, None),
        ({"holder": MASTER}, None),
        ({"holder": replace(MASTER, state="T")}, "MasterStopped"),
        ({"holder": Process(4, "backup", "S")}, "ForeignHolder"),
        ({"unopenable": "mode 0600"}, "Unopenable"),
        ({"displaced": MASTER}, "Deleted"),
        ({"displaced": MASTER, "holder": replace(MASTER, pid=9)}, "TwoMasters"),
    ],
)
def test_the_lock(lock, cause):
    assert verdicts(lock=Lock("/lock/InstanceLock", **lock)) == [(cause, False)] * bool(cause)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_every_cause_has_its_facts_and_says_who_should_act(fault):
    assert fault.rules
    for cause in fault.causes:
        found = fault.finding(cause, None, {})
        assert found.reason.endswith(".") and found.advice.startswith(("Admin: ", "Owner: "))


def test_no_two_messages_share_a_phrase():
    assert len({message.phrase for message in MESSAGES}) == len(MESSAGES)
