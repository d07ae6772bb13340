"""The rules for jobs' conditions, on plain values and small ClassAds."""

import ast
import inspect
import json
import shlex
from dataclasses import replace

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.cli.cq.queries import may_need_a_mark
from htcondor_medic.conditions import job_ad, rules
from htcondor_medic.conditions.analysis.fit import fit_of
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.results import Fit, Shortfall
from htcondor_medic.conditions.analysis.slot_table import as_row
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.conditions.facts import Facts, Growth, Offers, PoolState, Queue
from htcondor_medic.conditions.gather.machines import slot_faults
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.groups import Group, Span
from htcondor_medic.conditions.rules import judge, judge_all
from htcondor_medic.condor.clauses import clauses_of
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import MedicError
from htcondor_medic.facts.matchmaking import Matchmaking
from htcondor_medic.model import Advice, Evidence, Finding, Who
from htcondor_medic.store.conditions import StoredConditions
from tests.unit.from_ads import answers_from_ads

NOW = 1_800_000_000
LONG_AGO = NOW - 5000
POOL = PoolState(Matchmaking(has_negotiator=True, last_cycle=NOW - 5, cycle=60, last_with_schedd=NOW - 5), machines=1)
SLOT = f"""
    Name = "slot1@ep1"; Machine = "ep1"; State = "Unclaimed"; EnteredCurrentState = {LONG_AGO}; LastHeardFrom = {NOW};
    PartitionableSlot = true; MachineResources = "Cpus Memory Disk"; NumDynamicSlots = 0; OpSys = "LINUX";
    Cpus = 8; TotalSlotCpus = 8; Memory = 8192; TotalSlotMemory = 8192; Disk = 1000000; TotalSlotDisk = 1000000;
    Start = true; Requirements = START && WithinResourceLimits;
"""
JOB = f"""
    ClusterId = 1; ProcId = 0; JobStatus = 1; JobUniverse = 5; User = "ann@x"; QDate = {LONG_AGO};
    RequestCpus = 1; RequestMemory = 128; RequestDisk = 1024; Requirements = true; AutoClusterId = 1;
"""
FULL = "Cpus = 0; NumDynamicSlots = 8; ChildCpus = {1,1,1,1,1,1,1,1};"
ONE_CORE_FREE = "Cpus = 1; NumDynamicSlots = 7; ChildCpus = {1,1,1,1,1,1,1};"
JUST_CHANGED = f"NumDynamicSlotsTime = {NOW - 3};"
REJECTED = f'LastRejMatchTime = {NOW - 20}; LastRejMatchReason = "no match found";'
QUARANTINED = """
    MedicQuarantinedUntil = 4000000000; MedicQuarantine = "BlackHole: Jobs fail on ep1.";
    Start = true && (!((MY.MedicQuarantinedUntil > time()) =?= true) || MY.GlobalJobId isnt undefined);
"""


def idle(job="", slot="", pool=POOL, findings=()):
    """The verdict on a job in a pool of one machine. Later attributes replace earlier ones."""
    ad, machine = classad2.ClassAd(f"[{JOB}{job}]"), classad2.ClassAd(f"[{SLOT}{slot}]")
    fit = fit_of(Job(repr(ad)), Slots([as_row(json.loads(machine.printJson()))], machine.keys(), slot_faults()))
    return judge(
        job_ad.from_classad(ad, rules.ATTRIBUTES), Facts(NOW, findings, queue=Queue({}), pool=pool, fits={"1.0": fit})
    )


def job(status, cluster=1, proc=0, **ad):
    return {"ClusterId": cluster, "ProcId": proc, "JobStatus": status, "JobUniverse": 5, "Owner": "ann", **ad}


def summary(verdict):
    return f"{verdict.diagnosis} {verdict.cause}", verdict.waiting_helps


@pytest.mark.parametrize(
    ("job", "slot", "diagnosis", "waiting_helps"),
    [
        pytest.param("", FULL, "Busy MachinesInUse", True, id="a full machine"),
        pytest.param(f"QDate = {NOW - 5}", "", "New Submitted", True, id="just submitted"),
        pytest.param("", "", "Unexplained NotMatched", None, id="beside a free machine"),
        pytest.param(REJECTED, "", "Unexplained NotMatched", None, id="rejected beside a free machine"),
        pytest.param(REJECTED, JUST_CHANGED, "New SlotJustFreed", True, id="the machine has just come free"),
        pytest.param("", JUST_CHANGED, "Unexplained NotMatched", None, id="never offered, beside churn"),
        pytest.param(REJECTED, ONE_CORE_FREE + JUST_CHANGED, "Busy MachinesInUse", True, id="between two cycles"),
        pytest.param("", ONE_CORE_FREE + JUST_CHANGED, "Busy LittleRoom", None, id="never offered, in a busy pool"),
        pytest.param(REJECTED, ONE_CORE_FREE, "Busy LittleRoom", None, id="an old startd gives no time"),
        pytest.param("RequestMemory = 9000", FULL, "TooBig Memory", False, id="too big for a full machine"),
        pytest.param(f"QDate = {NOW}; RequestCpus = 9", "", "TooBig Cpus", False, id="new and too big"),
        pytest.param(f"DeferralTime = {NOW + 999}", "", "Deferred DeferralTime", True, id="deferred"),
        pytest.param(f"DeferralTime = {NOW + 999}; RequestCpus = 9", "", "TooBig Cpus", False, id="deferred, too big"),
        pytest.param('RequestMemory = "2 GB"', "", "NoMatch InvalidRequest", False, id="a request that is text"),
        pytest.param("", f"{FULL} Start = TARGET.Vip", "RefusedByPolicy MissingAttribute", False, id="full, refusing"),
        pytest.param("", f"{FULL} Start = false", "MachinesClosed Policy", None, id="full and closed"),
        pytest.param("", "Disk = -9999", "MachinesClosed NoResources", False, id="a full disk, and no hook"),
        pytest.param("", "Cpus = 0; Memory = 0", "MachinesClosed NoResources", False, id="a broken slot"),
        pytest.param("", QUARANTINED, "MachinesClosed Quarantined", False, id="quarantined"),
        pytest.param(f"QDate = {NOW}; NumShadowStarts = 9", "", "Restarting NeverStarts", False, id="starts fail"),
        pytest.param(
            "", 'Disk = 0; MedicFault = "DiskFull"; MedicCause = "Space"', "DiskFull Space", False, id="a full disk"
        ),
        pytest.param(
            "RequestCpus = 9", 'Disk = 0; MedicFault = "DiskFull"', "TooBig Cpus", False, id="too big in any case"
        ),
    ],
)
def test_waiting_is_said_to_help_only_on_evidence(job, slot, diagnosis, waiting_helps):
    assert summary(idle(job, slot)) == (diagnosis, waiting_helps)


@pytest.mark.parametrize("last_cycle", [None, LONG_AGO])
@pytest.mark.parametrize(("job", "slot"), [("", FULL), (f"QDate = {NOW}", "")])
def test_nobody_is_told_to_wait_without_a_recent_cycle(job, slot, last_cycle):
    pool = POOL._replace(matchmaking=POOL.matchmaking._replace(last_cycle=last_cycle, last_with_schedd=0))
    assert idle(job, slot, pool).waiting_helps is not True


def test_a_long_negotiation_cycle_is_no_outage():
    matchmaking = POOL.matchmaking._replace(last_cycle=NOW - 320, last_with_schedd=NOW - 100)
    assert summary(idle("", FULL, POOL._replace(matchmaking=matchmaking))) == ("Busy MachinesInUse", True)


@pytest.mark.parametrize("value", ["yes", "true"])
def test_on_demand_is_read_as_the_hooks_read_it(value):
    assert Source(None, Config({"MEDIC_ON_DEMAND": value}), None).settings.on_demand


def test_a_faults_command_reaches_the_job():
    found = idle(pool=POOL._replace(matchmaking=Matchmaking(False, None)))
    published = [Finding(found.diagnosis, found.cause, "cm", "There is none.", found.advice)]
    assert found.advice.command == idle(findings=published).advice.command == "condor_on -daemon negotiator"


def test_the_advice_for_a_loop_of_holds_is_one_whole_step():
    loop = {"NumHolds": 4, "NumShadowStarts": 4, "LastReleaseReason": "PeriodicRelease", "EnteredCurrentStatus": NOW}
    advice = judge(job(5, HoldReasonCode=13, HoldReason="http://a/b failed", **loop), Facts(NOW)).advice
    assert advice.text == "Stop it until the cause is fixed. No policy releases a hold by hand:"


def test_a_rule_cannot_read_what_none_declares(monkeypatch):
    monkeypatch.setattr(rules, "RULES", [lambda job, facts: job.get("NumRestarts")])
    with pytest.raises(AssertionError, match="NumRestarts"):
        judge(job(1), Facts(NOW))


@pytest.mark.parametrize(
    "module", [one for one in vars(rules).values() if inspect.ismodule(one)], ids=lambda one: one.__name__
)
def test_each_name_that_a_rule_spells_is_declared(module):
    """This also covers the branches that no test takes."""
    calls = [] if module.__name__ == "sys" else ast.walk(ast.parse(inspect.getsource(module)))
    on_jobs = [
        call
        for call in calls
        if isinstance(call, ast.Call)
        and call.args[1:]
        and getattr(call.args[0], "id", "") in ("job", "dag", "node", "factory")
        and getattr(call.func, "id", "") in ("number", "integer", "string", "cite", "path_of")
    ]
    names = {one.value for call in on_jobs for one in call.args[1:] if isinstance(one, ast.Constant)}
    assert names <= set(rules.ATTRIBUTES)


def test_where_machines_may_come_too_big_has_no_mark_and_no_command():
    verdict = idle("RequestCpus = 9", pool=POOL._replace(may_grow=[Growth.PILOTS]))
    assert summary(verdict) == ("TooBig Cpus", None) and not verdict.is_marked and not verdict.advice.commands


def test_a_quarantined_machine_gives_its_reason():
    verdict = idle(slot=QUARANTINED)
    assert verdict.who is Who.ADMIN and "ep1 is in quarantine. BlackHole: Jobs fail on ep1." in verdict.reason


def test_a_free_slot_on_a_host_that_refuses_claims_is_no_mystery():
    lines = tuple(Evidence("SchedLog", 1, text) for text in ("(1.0) failed", "(57.0) failed", "10.0.3.7 failed"))
    refusing = Finding("ClaimFailure", "Refused", "ep1", "Claims fail.", Advice(Who.ADMIN, "Look."), evidence=lines)
    verdict = idle(findings=[refusing])
    assert (verdict.diagnosis, verdict.evidence) == ("ClaimFailure", (lines[0], lines[2]))
    assert idle(findings=[replace(refusing, host="ep2")]).diagnosis == "Unexplained"


def test_a_job_that_names_a_lost_host_is_not_its_owners_problem():
    gone = [Finding("HostGone", "Silent", "ep2", "ep2 has gone.", Advice(Who.ADMIN, "Look."))]
    assert idle('Requirements = TARGET.Machine == "ep2"', findings=gone).diagnosis == "HostGone"
    assert idle('Requirements = TARGET.Machine == "ep22"', findings=gone).diagnosis == "NoMatch"
    assert idle("RequestCpus = 9", findings=gone).reason.endswith("because they are down: ep2.")


@pytest.mark.parametrize(
    ("ad", "diagnosis", "waiting_helps"),
    [
        (job(1), "Unexplained NotChecked", None),
        (job(4, ExitBySignal=False, ExitCode=0, ExitSignal=15), "Succeeded ExitCode", None),
        (job(4, ExitBySignal=True, ExitCode=0, ExitSignal=9), "Failed Signal", False),
        (job(2, TransferringInput=True, JobCurrentStartDate=NOW - 60), "Running TransferringInput", True),
        (job(2, TransferringInput=True, JobCurrentStartDate=LONG_AGO), "Running TransferringInput", None),
        (job(5, HoldReasonCode=16, EnteredCurrentStatus=NOW - 5), "Held Spooling", True),
        (job(5, HoldReasonCode=16, EnteredCurrentStatus=LONG_AGO), "Held Spooling", None),
        (job(9, EnteredCurrentStatus=NOW - 60), "Running Blocked", True),
        (job(9, EnteredCurrentStatus=LONG_AGO), "Unexplained Blocked", None),
        (job(10, EnteredCurrentStatus=NOW - 1), "New Preparing", True),
        (job(10, EnteredCurrentStatus=LONG_AGO), "Unexplained Preparing", None),
        (job(11), "Unexplained UnknownStatus", None),
    ],
)
def test_what_a_jobs_ad_alone_shows(ad, diagnosis, waiting_helps):
    (answer,) = answers_from_ads([ad], NOW)
    assert summary(answer.verdict) == (diagnosis, waiting_helps)


@pytest.mark.parametrize(
    "ad",
    [
        job(2, NumShadowStarts=4, NumJobStarts=4, RemoteWallClockTime=30, JobCurrentStartDate=LONG_AGO),
        job(2, NumShadowStarts=9, NumJobStarts=9, NumVacates=8, JobCheckpointNumber=7),
        job(2, NumShadowStarts=6, NumJobStarts=1),
        job(1, NumShadowStarts=9, NumJobStarts=9, NumJobCompletions=9, DeferralTime=NOW + 60),
    ],
    ids=["it now runs for longer", "it saves checkpoints", "its schedd has restarted", "a cron job"],
)
def test_healthy_jobs_that_start_often_get_no_mark(ad):
    assert not answers_from_ads([ad], NOW)[0].verdict.is_marked


MISSING_OUTPUT = {"HoldReasonCode": 12, "HoldReason": "reading from file /x/dir_1/out: (errno 2) No such file"}
MISSING_INPUT = {"HoldReasonCode": 13, "HoldReason": "reading from file /home/in: (errno 2) No such file"}


@pytest.mark.parametrize(
    ("ad", "diagnosis"),
    [
        pytest.param(job(5, **MISSING_OUTPUT), "BlackHole", id="held there"),
        pytest.param(job(4, ExitCode=127), "BlackHole", id="failed there"),
        pytest.param(job(4, ExitCode=127, LastRemoteHost="slot1@ep3"), "Failed", id="failed elsewhere"),
        pytest.param(job(4, ExitCode=1, JobCurrentStartDate=LONG_AGO), "Failed", id="started before it broke"),
        pytest.param(job(5, **MISSING_INPUT), "Held", id="its input is missing"),
        pytest.param(job(5, HoldReasonCode=1), "Held", id="held by hand"),
        *(pytest.param(job(5, HoldReasonCode=code), "Held", id=f"its own hold {code}") for code in (3, 4, 20, 33, 34)),
    ],
)
def test_a_black_hole_explains_only_the_jobs_that_it_failed(ad, diagnosis):
    hole = Finding("BlackHole", "Exit", "ep2", "Jobs fail on ep2.", Advice(Who.ADMIN, "Look."), since=NOW - 600)
    ad = {"LastRemoteHost": "slot1_1@ep2", "JobCurrentStartDate": NOW - 60, **ad}
    verdict = answers_from_ads([ad], NOW, [hole])[0].verdict
    assert verdict.diagnosis == diagnosis and (verdict.who is Who.ADMIN) == (diagnosis == "BlackHole")


def test_failures_on_one_host_are_not_blamed_on_the_owner_before_they_are_proved():
    failed = [job(4, proc=proc, ExitCode=127, LastRemoteHost="slot1@ep2") for proc in range(3)]
    verdict = answers_from_ads([*failed, job(2, proc=3, RemoteHost="slot1@ep1")], NOW)[0].verdict
    assert verdict.who is Who.UNKNOWN and "were on ep2" in verdict.reason


@pytest.mark.parametrize(
    ("ahead", "own", "diagnosis"),
    [
        pytest.param(20, {}, "Limit BehindOtherJobs", id="they use up the offers"),
        pytest.param(19, {}, "Busy MachinesInUse", id="one offer is left"),
        pytest.param(20, {"JobPrio": 1}, "Busy MachinesInUse", id="it has the higher priority"),
        pytest.param(20, {"User": "bob@x"}, "Busy MachinesInUse", id="they are another submitter's"),
    ],
)
def test_a_job_behind_jobs_that_never_match_is_not_told_to_wait(ahead, own, diagnosis):
    rejected = {"LastRejMatchTime": NOW - 9, "LastRejMatchReason": "no match found"}
    first = Group(job(1, User="ann@x", **rejected), Span((1, 0), (1, ahead - 1), ahead))
    last = Group.of(job(1, 2, **{"User": "ann@x", **own}))
    fits = {"1.0": Fit(Shortfall("Cpus", 64, 8)), "2.0": Fit(fitting=1, willing=1, in_use=1)}
    facts = Facts(NOW, queue=Queue({}, offers=Offers(20, "A_KNOB")), pool=POOL, fits=fits)
    assert summary(judge_all([first, last], facts)[1][1]) == (diagnosis, diagnosis.startswith("Busy"))


def test_the_json_has_the_documented_keys():
    (answer,) = answers_from_ads(
        [job(5, 12, proc, HoldReasonCode=15, TotalSubmitProcs=200) for proc in range(200)], NOW
    )
    data = answer.to_dict()
    assert (
        " ".join(data)
        == "jobs job_count diagnosis cause who waiting_helps reason advice command evidence machines usage"
    )
    assert (len(data["jobs"]), data["job_count"], data["command"]) == (100, 200, "condor_release 12")


@given(st.sets(st.tuples(st.integers(1, 3), st.integers(0, 4)), min_size=1))
def test_a_command_selects_just_the_jobs_of_its_answer(held):
    """The others are held too, with the same code, for another missing file."""
    queue = [
        job(5, *at, TotalSubmitProcs=5, HoldReasonCode=13, HoldReasonSubCode=2)
        | {"HoldReason": f"reading from file /{'a' if at in held else 'b'}: (errno 2) No such file"}
        for at in ((cluster, proc) for cluster in (1, 2, 3) for proc in range(5))
    ]
    (answer,) = (answer for answer in answers_from_ads(queue, NOW) if "/a " in answer.reason)
    words = shlex.split(answer.advice.command)[1:]

    def is_selected(ad):
        if words[0] == "-constraint":
            return classad2.ExprTree(words[1]).eval(classad2.ClassAd(ad)) is True
        return bool({str(ad["ClusterId"]), f"{ad['ClusterId']}.{ad['ProcId']}"} & set(words))

    assert {(ad["ClusterId"], ad["ProcId"]) for ad in queue if is_selected(ad)} == held


def test_a_file_name_stays_one_word_of_a_command():
    ad = job(5, HoldReasonCode=6, HoldReason="invalid interpreter (/bin/sh^M)", Cmd="/a/$(reboot); b'.sh")
    assert shlex.split(answers_from_ads([ad], NOW)[0].advice.command)[4] == ad["Cmd"]


@given(
    st.integers(1, 10),
    st.dictionaries(
        st.sampled_from(["NumHolds", "NumJobCompletions", "NumVacates", "NumJobStarts", "JobCurrentReconnectAttempt"]),
        st.integers(0, 5),
    ),
)
def test_cq_asks_for_every_job_that_its_ad_alone_would_mark(status, counts):
    starts = max([0, *counts.values()])
    ad = job(status, NumShadowStarts=starts, ReleaseReason="PeriodicRelease", **counts)
    if answers_from_ads([ad], NOW)[0].verdict.is_marked:
        assert classad2.ExprTree(may_need_a_mark(None)).eval(classad2.ClassAd(ad)) is True


@pytest.mark.parametrize(
    ("expression", "clauses"),
    [
        ("((a && (b)) && c)", ["a", "b", "c"]),
        ("(a || b) && (c && d)", ["a || b", "c", "d"]),
        ("a && b || c", ["a && b || c"]),
        ("a && b ? c : d", ["a && b ? c : d"]),
        ('a =?= "x && (y" && f(b && c)', ['a =?= "x && (y"', "f(b && c)"]),
    ],
)
def test_an_expression_is_split_only_where_every_part_must_hold(expression, clauses):
    assert clauses_of(expression) == clauses


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "checked_at": "x"}'])
def test_damaged_stored_conditions_are_an_error(tmp_path, text):
    (tmp_path / "conditions.json").write_text(text)
    with pytest.raises(MedicError, match=r"damaged|newer"):
        StoredConditions.read(tmp_path / "conditions.json")
