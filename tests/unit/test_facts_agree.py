"""The faults, the conditions, `pool`, `explain`, the watcher and `diagnose` are given the same ads, and must agree."""

import ast
import json
import time
from pathlib import Path

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import htcondor_medic
from htcondor_medic.conditions import job_ad, rules
from htcondor_medic.conditions.analysis.fit import fit_of
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.slot_table import as_row
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.conditions.facts import Facts, PoolState, Queue
from htcondor_medic.conditions.gather.machines import slot_faults
from htcondor_medic.explain.slots import SLOT_ATTRIBUTES, explain_slots
from htcondor_medic.facts.evictions import Evicted, why_evicted
from htcondor_medic.facts.holds import FIRST_VACATE_CODE, Code
from htcondor_medic.facts.matchmaking import Matchmaking
from htcondor_medic.facts.slots import Closed, Closure, plain_slot
from htcondor_medic.faults import matchmaking_stalled
from htcondor_medic.faults.black_hole.grants import takes_jobs
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.faults.matchmaking_stalled.negotiation import NEGOTIATOR, WAITING, Negotiator, Waiting, closures
from htcondor_medic.model import Advice, Finding, Who
from htcondor_medic.observe.pool_census import CensusAds
from htcondor_medic.pool.census import census_of
from tests.unit.logs import diagnose, write
from tests.unit.logs.cases import HOST, SLOT, event, executing, terminated

NOW = int(time.time())
OPEN_SLOT = f"""
    Name = "slot1@ep1"; Machine = "ep1"; State = "Unclaimed"; LastHeardFrom = {NOW}; EnteredCurrentState = {NOW - 9000};
    Cpus = 8; Memory = 8192; Disk = 1000000; Start = true; Requirements = START; Open = true; NodeIsHealthy = true;
    KeyboardIdle = 5; MedicStatus = "OK";
"""
JOB = f"""[ClusterId = 1; ProcId = 0; JobStatus = 1; JobUniverse = 5; QDate = {NOW - 9000}; Owner = "alice";
    RequestCpus = 1; RequestMemory = 128; RequestDisk = 1024; Requirements = true; HealthProject = true; Hours = 1]"""
CLAUSES = [
    *("true", "false", "Open", "MY.Open", "NodeIsHealthy =?= true", "KeyboardIdle > 900", "Cpus > 0"),
    *(
        'TARGET.Owner =?= "alice"',
        "TARGET.HealthProject =?= true",
        "(TARGET.Hours ?: 99) < 24",
        "(Open || TARGET.Hours > 0)",
    ),
]
"""The job meets each of those that refer to it."""
STATES = [
    *(
        "Open = false",
        "NodeIsHealthy = false",
        "Draining = true",
        "Offline = true",
        "Healthy = false",
        "Healthy = true",
    ),
    *('State = "Owner"', 'State = "Drained"', 'State = "Claimed"', "NumDynamicSlots = 2", "Requirements = false"),
    *(f"MedicQuarantinedUntil = {NOW + 9000}", f"MedicQuarantinedUntil = {NOW - 9000}", 'SlotBrokenReason = "no disk"'),
    *('MedicFault = "NodeUnhealthy"; MedicReason = "No CVMFS"', 'MedicFault = "OrphanedClaim"'),
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(CLAUSES), min_size=1, max_size=3), st.lists(st.sampled_from(STATES), max_size=2))
def test_all_agree_whether_a_slot_takes_jobs(start, states):
    ad = classad2.ClassAd(f"[{OPEN_SLOT} Start = {' && '.join(start)}; {'; '.join(states)}]")
    slot = plain_slot(ad, ["Machine", *SLOT_ATTRIBUTES])
    fit = fit_of(Job(JOB), Slots([as_row(json.loads(ad.printJson()))], ad.keys(), slot_faults()))
    nodes = census_of(CensusAds([slot]), {"ep1"}, NOW).nodes
    told = explain_slots([slot], []).sections[0].facts[1:]

    assert bool(fit.willing) == takes_jobs(slot, NOW) == (not nodes) == (not told)
    closed = fit.obstacle
    if isinstance(closed, Closed):
        assert closed.reason in nodes[0].reason and bool(closures([slot], NOW)) == closed.needs_admin
        assert closed.closure in (Closure.SHUTTING_DOWN, Closure.OWNER) or closed.reason in told[0]
    else:
        assert closed is None and closures([slot], NOW) is None


class Seen(dict):
    now, host = NOW, "cm"


@given(
    st.builds(
        lambda *known, **more: Matchmaking(*known, **more),
        st.booleans(),
        st.none() | st.sampled_from([5, 100, 320, 900, 1400, 1700, 9000]).map(lambda age: NOW - age),
        st.sampled_from([20, 60, 600]),
        answers=st.booleans(),
        shows_work=st.sampled_from([None, True, False]),
    )
)
def test_the_watcher_and_the_conditions_agree_whether_matchmaking_has_stalled(matchmaking):
    seen = Seen({NEGOTIATOR: Negotiator("cm", matchmaking), WAITING: [Waiting(None, 1)]})
    (rule,) = (rule for rule in matchmaking_stalled.FAULT.rules if NEGOTIATOR in rule.needs)
    found = [(one.finding.fault, one.finding.cause) for one in rule.symptoms(seen)]
    job = job_ad.from_classad(classad2.ClassAd(JOB), rules.ATTRIBUTES)
    verdict = rules.judge(job, Facts(NOW, queue=Queue({}), pool=PoolState(matchmaking, machines=1)))
    assert found == ([(verdict.diagnosis, verdict.cause)] if verdict.diagnosis in FAULTS else [])


REASONS = [
    "It failed",
    f"Error from {SLOT}: it failed",
    "The job attribute OnExitHold expression 'ExitCode != 0' evaluated to TRUE",
    "reading from file /a: (errno 2) No such file or directory",
    "writing to file /a: (errno 28) No space left on device",
]


@settings(max_examples=60)
@given(
    code=st.sampled_from([int(code) for code in Code if code < FIRST_VACATE_CODE] + [3, 12, 13, 14] * 6),
    reason=st.sampled_from(REASONS),
)
def test_all_agree_whether_a_host_can_have_caused_a_hold(tmp_path_factory, code, reason):
    held = {
        "JobStatus": 5,
        "HoldReasonCode": code,
        "HoldReason": reason,
        "LastRemoteHost": SLOT,
        "EnteredCurrentStatus": NOW,
    }
    hole = Finding("BlackHole", "Held", HOST, "Jobs fail there.", Advice(Who.ADMIN, "Look."), since=NOW - 600)
    log = "".join(
        executing(20 * at, job=f"12.{at}")
        + executing(20 * at + 1, "ep8.example.org", f"12.{at + 50}")
        + event(12, 20 * at + 2, "Job was held.", reason, f"Code {code} Subcode 0", job=f"12.{at}")
        for at in range(20)
    ) + "".join(terminated(900, job=f"12.{at + 50}") for at in range(20))
    in_saved_logs = [
        one["fault"] for one in diagnose(write(tmp_path_factory.mktemp("logs"), {"job.log": log}))["findings"]
    ]

    by_condition = rules.judge(held, Facts(NOW, [hole])).diagnosis == "BlackHole"
    assert by_condition == (why_evicted(held, 1) is Evicted.HELD) == ("BlackHole" in in_saved_logs)


PACKAGE = Path(htcondor_medic.__file__).parent
MAY_NAME_FAULTS = ("faults/", "lab/", "store/format_1.py", "observe/lock.py")
"""Besides the declarations: the demo, the migration of the first release's state, and HTCondor's file InstanceLock."""


@pytest.mark.parametrize("package", ["", *sorted(path.name for path in PACKAGE.iterdir() if path.is_dir())])
def test_only_its_declaration_spells_a_faults_name(package):
    paths = (PACKAGE / package).rglob("*.py") if package else PACKAGE.glob("*.py")
    spelt = [
        f"{name}: {node.value}"
        for path in paths
        if not (name := str(path.relative_to(PACKAGE))).startswith(MAY_NAME_FAULTS)
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in FAULTS
    ]
    assert not spelt
