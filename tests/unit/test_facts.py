"""Each question that faults, conditions and the pool view share, with its one answer."""

import time

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.facts import holds, slots
from htcondor_medic.facts.matchmaking import Matchmaking, Stall, is_alive, stall_of
from htcondor_medic.facts.slots import Closure

NOW = int(time.time())
CLOSING = ["NodeUnhealthy"]


@pytest.mark.parametrize(
    ("code", "reason", "can"),
    [
        *((code, "", False) for code in (0, 1, 3, 4, 14, 15, 16, 20, 21, 26, 33, 34, 46, 47, 48, 49, 1011, 9999)),
        *((code, "", True) for code in (6, 7, 8, 12, 13, 19, 35, 45, 1007, 1024)),
        (3, "The job attribute OnExitHold expression 'ExitCode != 0' evaluated to TRUE", True),
        (6, "Failed to execute '/a': invalid interpreter (/bin/sh^M) specified on first line", False),
        (14, "Error from slot1@ep1: Cannot access initial working directory /a", True),
        (13, "Transfer input files failure at access point: reading from file /a: (errno 2) No such file", False),
        (13, "Transfer input files failure at execution point: writing to file /a: (errno 28) No space", True),
        (12, "Transfer output files failure at execution point: reading from file /a: (errno 2) No such file", True),
        (12, "Transfer output files failure at access point: writing to file /a: (errno 13) Permission denied", False),
    ],
)
def test_which_holds_an_execute_point_can_cause(code, reason, can):
    assert holds.host_can_have_held({"HoldReasonCode": code, "HoldReason": reason}) == can


def closed(text):
    return slots.why_closed(slots.plain_slot(classad2.ClassAd(f'[State = "Unclaimed"; {text}]')), NOW, CLOSING)


@pytest.mark.parametrize(
    "text",
    [
        "Start = true",
        'Start = TARGET.Owner =?= "alice"',
        'Start = Reserved; Reserved = Owner is "alice"',
        "Start = TARGET.HealthProject =?= true",
        "Start = HealthProject =?= true",
        "Start = time() + (TARGET.Hours ?: 1) * 3600 < RetiresAt; RetiresAt = 5",
        "Start = ifThenElse(isUndefined(TARGET.Project), false, true)",
        'Start = userMap("Projects", Name) =?= "ok"; Name = "a"',
        'Start = eval("TARGET.Vip") =?= true',
        "Start = Memory > 1000; Memory = 0; NumDynamicSlots = 4",
        "Start = Open || TARGET.Vip =?= true; Open = false",
    ],
)
def test_a_slot_that_some_job_could_use_is_not_closed(text):
    assert closed(text) is None


@pytest.mark.parametrize(
    ("text", "closure", "needs_admin"),
    [
        ("Start = false", Closure.POLICY, True),
        ("Start = MY.Open && TARGET.Vip; Open = false", Closure.POLICY, True),
        (
            "Start = Site; Site = TARGET.Hours < 9 && MY.NodeIsHealthy =?= true; NodeIsHealthy = false",
            Closure.UNHEALTHY,
            True,
        ),
        ("Start = false; NumDynamicSlots = 1", Closure.POLICY, False),
        ("Start = ClockMin > 1080; ClockMin = 600", Closure.POLICY, False),
        ('Start = KeyboardIdle > 900; KeyboardIdle = 3; State = "Owner"', Closure.OWNER, False),
        ("Draining = true", Closure.DRAINING, True),
        ("Healthy = false", Closure.UNHEALTHY, True),
        ('MedicFault = "NodeUnhealthy"', Closure.UNHEALTHY, True),
        ("MedicQuarantinedUntil = time() + 600", Closure.QUARANTINED, False),
        ("Offline = true; Start = false", Closure.ASLEEP, False),
    ],
)
def test_why_a_slot_is_closed(text, closure, needs_admin):
    assert (closed(text).closure, closed(text).needs_admin) == (closure, needs_admin)


STATES = {
    "State": ['"Unclaimed"', '"Owner"', '"Drained"', '"Claimed"'],
    "Offline": ["true", "false"],
    "Draining": ["true", "false", '"yes"'],
    "Healthy": ["true", "false", "0", "1"],
    "SlotBrokenReason": ['"no disk"', "3"],
    "MedicFault": ['"NodeUnhealthy"', '"GhostJob"'],
    "MedicQuarantinedUntil": [NOW - 9000, NOW + 9000],
    "Start": ["true", "false", "undefined", 'TARGET.Owner =?= "alice"', "TARGET.Vip && false", "TARGET.Vip"],
}


@given(st.lists(st.sampled_from([f"{name} = {one}" for name, values in STATES.items() for one in values]), max_size=4))
def test_the_collectors_constraint_agrees_with_the_function(settings):
    ad = classad2.ClassAd(f"[{';'.join(settings)}]")
    is_closed = slots.why_closed(slots.plain_slot(ad), NOW, CLOSING) is not None
    is_reserved = "Start" in ad and "alice" in str(ad.lookup("Start"))
    assert classad2.ExprTree(slots.may_be_closed(CLOSING)).eval(ad) is (is_closed or is_reserved)


@pytest.mark.parametrize(
    ("matchmaking", "alive", "stall"),
    [
        pytest.param(Matchmaking(True, NOW - 30), True, None, id="a recent cycle"),
        pytest.param(Matchmaking(True, NOW - 320, last_with_schedd=NOW - 100), True, None, id="in a long cycle"),
        pytest.param(Matchmaking(True, NOW - 900), False, None, id="perhaps in a long cycle"),
        pytest.param(Matchmaking(True, NOW - 9000), False, Stall.NO_CYCLE, id="longer than any cycle"),
        pytest.param(Matchmaking(True, NOW - 9000, shows_work=True), False, None, id="seen to work"),
        pytest.param(Matchmaking(True, NOW - 9000, answers=True), False, None, id="a long interval"),
        pytest.param(Matchmaking(True, NOW - 5, shows_work=False), False, Stall.NO_CYCLE, id="seen to hang"),
        pytest.param(Matchmaking(False, NOW - 30), True, None, id="the collector has restarted"),
        pytest.param(Matchmaking(False, None), False, Stall.NO_NEGOTIATOR, id="none"),
    ],
)
def test_matchmaking_is_alive_or_stalled_only_on_evidence(matchmaking, alive, stall):
    assert (is_alive(matchmaking, NOW), stall_of(matchmaking, NOW)) == (alive, stall)
