"""The answers for idle jobs at a site of unlike machines."""

import json
import re
import time

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.conditions import job_ad, rules
from htcondor_medic.conditions.analysis.fit import fit_of
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.slot_table import as_row
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.conditions.facts import Ahead, Facts, Offers, PoolState, Queue, Usage
from htcondor_medic.conditions.gather.ahead import count_ahead, read_earlier
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.rules import held
from htcondor_medic.condor.clauses import parse
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import bindings
from htcondor_medic.facts.matchmaking import Matchmaking
from htcondor_medic.model import Who

NOW = int(time.time())
POOL = PoolState(Matchmaking(True, NOW - 5, 60, last_with_schedd=NOW - 5), machines=4)
RULES = "NodeIsHealthy =?= true && TARGET.MaxRuntime <= MY.MaxJobRuntime && time() + TARGET.MaxRuntime < MY.ShutdownAt"
SLOT = f"""
    State = "Unclaimed"; EnteredCurrentState = {NOW - 9000}; PartitionableSlot = true; NumDynamicSlots = 0; GPUs = 0;
    MachineResources = "Cpus Memory Disk GPUs"; Disk = 100000000; SiteOS = "el9"; NodeIsHealthy = true;
    SlotWeight = Cpus; MaxJobRuntime = 86400; ShutdownAt = {NOW + 10**7}; Site = {RULES}; Start = Site;
    Requirements = START && WithinResourceLimits;
    WithinResourceLimits = MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory;
"""
MACHINES = {
    "ep1": "Cpus = 40; Memory = 49152;",
    "ep2": """Cpus = 8; Memory = 32768; GPUs = 3; AssignedGPUs = "A,T1,T2"; AvailableGPUs = {GPUs_A, GPUs_T1, GPUs_T2};
        GPUs_A = [DeviceName = "NVIDIA A100-SXM4-40GB"; Capability = 8.0; GlobalMemoryMb = 40339];
        GPUs_T1 = [DeviceName = "Tesla T4"; Capability = 7.5; GlobalMemoryMb = 14931];
        GPUs_T2 = [DeviceName = "Tesla T4"; Capability = 7.5; GlobalMemoryMb = 14931];
        Start = Site && TARGET.RequestGPUs > 0 && TARGET.WantGPULab =?= true;""",
    "ep3": """Cpus = 1; Memory = 2048; PartitionableSlot = false; HasMatlab = true;
        Start = Site && (TARGET.AcctGroup =?= "group_cms" || TARGET.WantFlocking =?= true);""",
    "ep4": "Cpus = 16; Memory = 524288; MaxJobRuntime = 259200; Start = Site && TARGET.RequestMemory >= 131072;",
}
RUNTIME = 'JobFlavour == "short" ? 7200 : JobFlavour == "day" ? 86400 : JobFlavour == "week" ? 604800 : 1200'
JOB = f"""
    ClusterId = 1; ProcId = 0; JobStatus = 1; JobUniverse = 5; User = "ann@x"; QDate = {NOW - 9000}; AutoClusterId = 1;
    RequestCpus = 1; RequestMemory = 256; RequestDisk = 1024; AcctGroup = "group_bio"; WantOS = "el9";
    JobFlavour = "short"; MaxRuntime = {RUNTIME}; Requirements = TARGET.SiteOS == MY.WantOS;
"""
TRANSFORMS = {
    "Flavour": f"DEFAULT MaxRuntime {RUNTIME}",
    "OS": "SET Requirements ($(MY.Requirements)) && (TARGET.SiteOS == MY.WantOS)",
    "Cores": 'REQUIREMENTS Experiment =?= "lhc"\nEVALSET RequestCpus int(ceiling(RequestMemory / 1000.0))',
}
GPU = "RequestGPUs = 1; WantGPULab = true;"
WITH_PROPERTIES = (
    f"{GPU} Requirements = countMatches(MY.RequireGPUs,TARGET.AvailableGPUs) >= RequestGPUs; RequireGPUs ="
)
EVICTED = f"VacateReasonCode = 1018; JobCurrentStartDate = {NOW - 900}; LastVacateTime = {NOW - 360}"
FULL = "TotalSlotCpus = 40; Cpus = 4; NumDynamicSlots = 3; ChildCpus = {12, 12, 12};"


@pytest.fixture(autouse=True)
def _as_htcondor_evaluates(_no_real_pool):
    """Importing the bindings adds countMatches, and lets a bare name mean the other ad's attribute."""
    bindings()
    parse.cache_clear()


def slot_ads(**changes):
    """A change of None takes the machine out of the pool."""
    texts = {
        name: f"{own}{changes.get(name, '')}" for name, own in MACHINES.items() if changes.get(name, "") is not None
    }
    return [
        classad2.ClassAd(f'[{SLOT} Name = "slot1@{name}"; Machine = "{name}"; {own}]') for name, own in texts.items()
    ]


def fit_for(job, ran_on=(), **changes):
    ads = slot_ads(**changes)
    slots = Slots([as_row(json.loads(ad.printJson())) for ad in ads], {name for ad in ads for name in ad})
    return fit_of(Job(f"[{JOB}{job}]"), slots, lambda: TRANSFORMS, ran_on)


def verdict_on(job="", pool=POOL, queue=None, ran_on=(), **changes):
    ad = job_ad.from_classad(classad2.ClassAd(f"[{JOB}{job}]"), rules.ATTRIBUTES)
    return rules.judge(
        ad, Facts(NOW, queue=queue or Queue({}), pool=pool, fits={"1.0": fit_for(job, ran_on, **changes)})
    )


def case(name, job, diagnosis, *says, **changes):
    return pytest.param(job, changes, diagnosis, says, id=name)


@pytest.mark.parametrize(
    ("job", "changes", "diagnosis", "says"),
    [
        case(
            "no opt-in",
            "RequestGPUs = 1",
            "RefusedByPolicy MissingAttribute Owner",
            "ep2 takes only jobs with WantGPULab = true",
            "WantGPULab true",
        ),
        case(
            "too long",
            'JobFlavour = "week"',
            "RefusedByPolicy Start Owner",
            "7 days (MaxRuntime); ep1 allows 1 day",
            '+JobFlavour = "day"',
            "transform Flavour",
        ),
        case("no quotes", "JobFlavour = day", "RefusedByPolicy Start Owner", "JobFlavour = day without quotes"),
        case(
            "a shutdown",
            'JobFlavour = "day"',
            "RefusedByPolicy Start Owner",
            "ep1 allows 4 h",
            "ShutdownAt",
            '"short"',
            ep1=f"ShutdownAt = {NOW + 4 * 3600}",
        ),
        case(
            "between sizes", "RequestMemory = 65536", "TooBig Memory Owner", "ep1, has 48 GB", "request_memory = 24GB"
        ),
        case(
            "two sizes",
            "RequestMemory = 98304; RequestCpus = 48",
            "TooBig Memory Owner",
            "has 40",
            "RequestMemory 24576 && ",
            "RequestCpus 20",
        ),
        case(
            "a transform's cores",
            'Experiment = "lhc"; RequestMemory = 45000; RequestCpus = 45',
            "TooBig Cpus Owner",
            "transform Cores, from request_memory",
            "request_memory = 20000MB",
        ),
        case(
            "a retry",
            'RequestMemory = 65536; MemoryProvisioned = 128; NumShadowStarts = 1; TransformBody_RequestMemory = "x"',
            "TooBig Memory Owner",
            "raised for a retry",
        ),
        case(
            "a retired system",
            'WantOS = "el7"',
            "NoMatch Requirement Owner",
            'SiteOS == "el7"',
            "transform OS",
            '+WantOS = "el9"',
        ),
        case(
            "a group's node",
            "Requirements = TARGET.HasMatlab",
            "RefusedByPolicy MissingAttribute Owner",
            "+WantFlocking = true",
        ),
        case(
            "GPU memory",
            f"{WITH_PROPERTIES} GlobalMemoryMb >= GPUsMinMemory; GPUsMinMemory = 81920",
            "NoMatch GpuProperties Owner",
            "at least 80 GB; the best on ep2 has 39.4 GB",
            "gpus_minimum_memory",
        ),
        case(
            "too few such GPUs",
            f"{WITH_PROPERTIES} Capability >= 8.0; RequestGPUs = 2",
            "TooBig GPUs Owner",
            "has only 1 like that",
        ),
        case(
            "a GPU's name",
            f'{WITH_PROPERTIES} DeviceName == "A100"',
            "NoMatch GpuProperties Owner",
            'Did you mean "NVIDIA A100-SXM4-40GB"',
        ),
        case(
            "an offline GPU",
            f"{WITH_PROPERTIES} Capability >= 8.0",
            "MachinesClosed GpuOffline Admin",
            "A is offline",
            ep2='OfflineGPUs = "A"; GPUs = 2; AvailableGPUs = {GPUs_T1, GPUs_T2}',
        ),
        case(
            "unhealthy",
            "",
            "MachinesClosed Unhealthy Admin",
            "ep1 is closed by a health check",
            ep1="NodeIsHealthy = false",
        ),
        case(
            "shutting down", "", "MachinesClosed ShuttingDown Admin", "ep1 is shutting down", ep1="Requirements = false"
        ),
        case(
            "a misspelt check",
            "",
            "MachinesClosed Policy Admin",
            "there is an attribute NodeIsHealthy",
            ep1="Start = NodeIsHealty == true",
        ),
        case("an error", "", "MachinesClosed Policy Admin", "not true there for any job", ep1='Start = Cpus > "15"'),
        case(
            "nobody's attribute",
            "",
            "RefusedByPolicy MissingAttribute Unknown",
            "whether jobs are meant to set CheckPassed",
            ep1="Start = CheckPassed =?= true",
        ),
        case("no general machine", "", "RefusedByPolicy .* Unknown", "they are down", ep1=None),
        case(
            "no networking",
            'Requirements = TARGET.Machine == "ep1"',
            "RefusedByPolicy MissingAttribute Owner",
            "WantJobNetworking = false",
            ep1="WithinResourceLimits = MY.Cpus > 0 && TARGET.WantJobNetworking =?= false",
        ),
        case(
            "a map",
            "RequestCpus = 12",
            "Busy MachinesInUse Nobody",
            "may be able to",
            ep1=f'{FULL} Start = userMap("Projects", TARGET.Owner) =?= "ok"',
        ),
        case(
            "a map, with room",
            "",
            "Unexplained NotMatched Unknown",
            "depends on userMap()",
            ep1='Start = userMap("Projects", TARGET.Owner) =?= "ok"',
        ),
        case(
            "cores are short",
            "RequestCpus = 12",
            "Busy MachinesInUse Nobody",
            "waits for 12 cores on one: the most that is free is 4",
            ep1=FULL,
        ),
        case(
            "evicted",
            f"RequestCpus = 12; {EVICTED}",
            "Busy MachinesInUse Nobody",
            "for 9 min, and was evicted 6 min ago by a job that the machine's RANK",
            ep1=FULL,
        ),
    ],
)
def test_the_answer_is_about_the_machines_that_the_job_was_meant_for(job, changes, diagnosis, says):
    verdict = verdict_on(job, **changes)
    words = f"{verdict.reason} {verdict.advice.text} {' && '.join(map(' '.join, verdict.advice.commands))}"
    assert re.fullmatch(diagnosis, f"{verdict.diagnosis} {verdict.cause} {verdict.who.value}"), words
    assert [text for text in says if text not in words] == [] and "TARGET." not in words, words


@pytest.mark.parametrize("start", ["TARGET.{} =?= true", "{} =?= true"])
def test_the_name_of_a_jobs_attribute_does_not_decide_the_diagnosis(start):
    health, bio = (verdict_on(ep1=f"Start = {start.format(name)}") for name in ("HealthProject", "BioProject"))
    assert (health.diagnosis, health.cause, health.who) == (bio.diagnosis, bio.cause, bio.who)


def test_each_group_of_machines_has_its_own_reason():
    assert [
        (*group.hosts, group.takes_it, group.reason) for group in verdict_on("RequestCpus = 12", ep1=FULL).machines
    ] == [
        ("ep1", True, "takes it, and has no room for it now"),
        ("ep4", False, "takes only jobs that ask for at least 128 GB of memory"),
        ("ep3", False, 'takes only jobs with AcctGroup = "group_cms", or with WantFlocking = true'),
        ("ep2", False, "takes only jobs that ask for at least 1 GPU"),
    ]


@pytest.mark.parametrize(
    "known",
    [{"ran_on": ["ep1"]}, {"job": 'LastRemoteHost = "slot1_1@ep1"'}, {"pool": POOL._replace(turned_off=["ep1"])}],
)
def test_a_machine_that_is_down_leads(known):
    verdict = verdict_on(ep1=None, **known)
    assert (verdict.cause, verdict.who) == ("Down", Who.ADMIN) and "ep1" in verdict.reason


def test_a_machine_that_is_down_does_not_excuse_a_job_that_chose_another():
    assert verdict_on("Requirements = TARGET.HasMatlab", POOL._replace(turned_off=["ep9"])).who is Who.OWNER


def test_other_users_are_named_only_if_they_hold_it_back():
    accounts = {"ann@x": {"Priority": 500}, "bob@x": {"Priority": 5, "WeightedResourcesUsed": 9}}
    pool = POOL._replace(accounting=accounts)
    assert "priority" not in verdict_on("RequestCpus = 12", pool, ep1=FULL).reason
    pool = pool._replace(rivals={"1.0": ["bob@x"]})
    assert "better priority (5 against 500" in verdict_on("RequestCpus = 12", pool, ep1=FULL).reason
    behind = verdict_on("RequestCpus = 12", pool, Queue({}, ahead={"1.0": Ahead(28, 3)}), ep1=FULL)
    assert "28 of its owner's own" in behind.reason and "priority" not in behind.reason
    assert behind.advice.commands[0][-2:] == ("JobPrio", "4")


@pytest.mark.parametrize(
    ("queue", "cause"),
    [
        (Queue({}, offers=Offers(2, "MAX_CONCURRENT_UPLOADS_PER_USER"), uploads={"ann@x": 2}), "UploadsPerUser"),
        (Queue({}, offers=Offers(2, "MAX_CONCURRENT_UPLOADS_PER_USER"), uploads={"ann@x": 1}), "NotMatched"),
        (Queue({}, user_limits={"ann@x": Usage(1, 1)}), "UserMaxJobsRunning"),
        (Queue({}, user_limits={"ann@x": Usage(0, 1), "bob@x": Usage(1, 1)}), "NotMatched"),
    ],
)
def test_limits_on_one_user(queue, cause):
    assert verdict_on(queue=queue).cause == cause


def test_a_job_that_the_machines_rank_below_their_own_is_told_so():
    owned = 'State = "Claimed"; Rank = TARGET.AcctGroup =?= "group_cms"; CurrentRank = {}'
    job = "Requirements = TARGET.HasMatlab; WantFlocking = true"
    assert ["RANK" in verdict_on(job, ep3=owned.format(rank)).reason for rank in (1, 0)] == [True, False]


@pytest.mark.parametrize(("used", "has_command"), [(30_000, True), (45_000, False)])
def test_a_held_job_is_not_told_to_ask_for_more_than_fits(used, has_command):
    ad = {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 102, "RequestMemory": 20_000, "MemoryUsage": used}
    verdict = rules.judge(ad, Facts(NOW))
    fit = fit_for("{} = {}".format(*held.raised_request(verdict)))
    assert bool(held.where_it_fits_nowhere(verdict, fit).advice.commands) == has_command


def test_a_backslash_in_a_requirement_keeps_its_meaning():
    assert fit_for(r'Requirements = regexp("^ep\\d$", TARGET.Machine)').willing == 1


def test_a_machine_that_retires_within_the_hour_says_when():
    retiring = f"Start = time() + (TARGET.Hours ?: 1) * 3600 < RetiresAt; RetiresAt = {NOW + 3000}"
    verdict = verdict_on(ep1=retiring)
    assert "ep1 takes only jobs that end before its RetiresAt" in verdict.reason and not verdict.advice.commands


def test_only_jobs_that_want_the_same_machines_are_ahead():
    kinds = {
        1: "",
        2: "RequestCpus = 4",
        3: "Requirements = TARGET.HasMatlab; WantFlocking = true",
        4: "RequestCpus = 99",
    }
    queue = [
        classad2.ClassAd(f"[{JOB} ClusterId = {at}; AutoClusterId = {at}; JobPrio = {at}; {own}]")
        for at, own in kinds.items()
    ]

    class Schedd(Client):
        classads = group_classads = factory_classads = None

        def job_classads(self, schedd, attributes, constraint, limit=-1):
            return [ad for ad in queue if classad2.ExprTree(constraint).eval(ad) is True]

    slots = Slots([as_row(json.loads(ad.printJson())) for ad in slot_ads(ep1=FULL)])
    job = {"ClusterId": 9, "ProcId": 0, "AutoClusterId": 1, "User": "ann@x", "JobUniverse": 5}
    earlier = read_earlier(Source(Schedd(), None, None), job)
    assert count_ahead(job, Job(f"[{JOB}]"), earlier, slots) == Ahead(2, 2)


def test_free_gpus_of_another_kind_are_not_counted_as_room():
    taken = "NumDynamicSlots = 1; TotalSlotGPUs = 3; GPUs = 2; AvailableGPUs = {GPUs_T1, GPUs_T2}"
    assert "of the kind that it requires" in verdict_on(f"{WITH_PROPERTIES} Capability >= 8.0", ep2=taken).reason


def test_a_jobs_weight_follows_slot_weight():
    assert fit_for("RequestMemory = 8192", ep1="SlotWeight = Cpus + Memory / 2048").weight == 5


SETTINGS = [
    *(f"RequestCpus = {cores}" for cores in (2, 12, 32, 48)),
    *(f"RequestMemory = {memory}" for memory in (4096, 40960, 65536, 204800, 2000000)),
    *(f"JobFlavour = {flavour}" for flavour in ('"day"', '"week"', "day")),
    *("RequestGPUs = 1", "RequestGPUs = 4", "WantGPULab = true", "WantFlocking = true", 'WantOS = "el7"'),
    "Requirements = TARGET.HasMatlab",
]


@given(
    st.lists(st.sampled_from(SETTINGS), max_size=4),
    st.sampled_from(["", "NodeIsHealthy = false", "MaxJobRuntime = 9000"]),
)
def test_the_groups_and_the_edits_agree_with_htcondors_own_matching(settings, ep1):
    def takers(job):
        job["Requirements"] = classad2.ExprTree(f"({job.lookup('Requirements')}) && TARGET.GPUs >= (RequestGPUs ?: 0)")
        return {slot["Machine"] for slot in slot_ads(ep1=ep1) if job.symmetricMatch(slot)}

    text = "".join(f"{one};" for one in settings)
    fit = fit_for(text, ep1=ep1)
    assert sorted(host for group in fit.groups for host in group.hosts) == list(MACHINES)
    assert {host for one in fit.groups if not one.obstacles for host in one.hosts} == takers(
        classad2.ClassAd(f"[{JOB}{text}]")
    )
    edited = classad2.ClassAd(f"[{JOB}{text}]")
    edited.update({edit.attribute: edit.value for edit in fit.edits})
    assert takers(edited) or not fit.edits
