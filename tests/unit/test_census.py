"""`pool` as a morning check: capacity, jobs, and the nodes that take no jobs."""

import classad2
import pytest

from htcondor_medic.facts.slots import plain_slot
from htcondor_medic.model import Status
from htcondor_medic.observe.pool_census import CensusAds
from htcondor_medic.pool.census import Capacity, JobCounts, census_of
from htcondor_medic.publish import pool as shown
from tests.unit.pool_ads import HOUR_AGO, NOW, schedd, slot, view_of


def nodes(*slots):
    return [(node.state.value, node.reason, node.since) for node in view_of(slots=slots).census.nodes]


def test_capacity_counts_what_is_claimed_in_partitionable_and_static_slots():
    slots = [
        slot("ep1", PartitionableSlot=True, Cpus=4, TotalSlotCpus=64, GPUs=1, TotalSlotGPUs=4),
        slot("ep2", State="Claimed", Cpus=2, GPUs=1),
        slot("ep2", number="2", State="Unclaimed", Cpus=2, GPUs=1),
        slot("asleep", Offline=True, Cpus=100),
    ]
    assert view_of(slots=slots).census.capacity == Capacity(cores=68, cores_in_use=62, gpus=6, gpus_in_use=4)


def test_jobs_are_summed_and_a_schedd_that_gives_no_recent_diagnoses_is_named():
    census = view_of(
        [
            schedd("ap1", TotalIdleJobs=40, TotalHeldJobs=3, MedicConditions={"Held": 3, "TooBig": 40}),
            schedd("ap2", TotalRunningJobs=5, TotalHeldJobs=1, MedicConditions={"Running": 5, "Held": 1}),
            schedd("old", TotalIdleJobs=2),
            schedd("stale", TotalIdleJobs=1, MedicStatus="Unknown", MedicConditions={"New": 1}),
            schedd("empty"),
        ]
    ).census
    assert census.jobs == JobCounts(running=5, idle=43, held=4)
    assert list(census.conditions.items()) == [("TooBig", 40), ("Running", 5), ("Held", 4)]
    assert census.schedds_without_conditions == ["old", "stale"]


NODES = {
    "a drain": (
        slot("ep1", Draining=True, DrainReason="kernel update CHG-123", LastDrainStartTime=NOW - 60),
        [("draining", "kernel update CHG-123", NOW - 60)],
    ),
    "a quarantine": (
        slot("ep1", "BlackHole", MedicQuarantinedUntil=NOW + 60, MedicQuarantine="jobs exit 127"),
        [("closed", "quarantined: jobs exit 127", HOUR_AGO)],
    ),
    "a quarantine that has run out": (slot("ep1", MedicQuarantinedUntil=NOW - 1, MedicQuarantine="jobs exit 127"), []),
    "a failed health check": (
        slot("ep1", "NodeUnhealthy", "SiteCheck"),
        [("closed", "The facts of NodeUnhealthy.", HOUR_AGO)],
    ),
    "an owner": (slot("ep1", State="Owner", EnteredCurrentState=5), [("closed", "in the Owner state", 5)]),
    "a sleep": (slot("ep1", Offline=True, LastHeardFrom=7), [("off", "asleep", 7)]),
}


@pytest.mark.parametrize(("ad", "expected"), NODES.values(), ids=list(NODES))
def test_a_node_that_takes_no_jobs_is_listed_with_its_reason_and_age(ad, expected):
    assert nodes(ad) == expected


def test_a_node_with_one_open_slot_is_open():
    assert nodes(slot("ep1", State="Owner"), slot("ep1", number="2", State="Unclaimed")) == []


def test_a_pilot_that_retires_adds_to_the_capacity_and_is_not_listed():
    census = census_of(CensusAds([slot("pilot", Draining=True)]), watched=(), now=NOW)
    assert (census.capacity.cores, census.nodes) == (4, [])


@pytest.mark.parametrize(
    ("start", "closed"),
    [
        ("false", True),
        ('TARGET.Owner =?= "alice" && (MY.Ready =?= true)', True),
        ("Ready && TARGET.RequestCpus > 1", True),
        ("true", False),
        ('TARGET.Owner =?= "alice"', False),
        ("Reserved", False),
        ("Ready || WantWholeNode =?= true", False),
    ],
)
def test_start_closes_a_node_only_if_no_job_can_make_it_true(start, closed):
    text = f'[Machine = "ep1"; Ready = false; Reserved = Owner is "a"; Start = {start}]'
    ad = plain_slot(classad2.ClassAd(text), ["Machine"])
    assert [node.state.value for node in census_of(CensusAds([ad]), ["ep1"], NOW).nodes] == ["closed"] * closed


def test_the_text_has_it_all_and_a_drain_changes_no_status():
    hook = {"MedicVersion": "0.2.0", "MedicHealing": "On"}
    drained = {"Draining": True, "DrainReason": "kernel", "LastDrainStartTime": HOUR_AGO}
    slots = [
        *(slot(f"ep{number}", **hook, **drained) for number in range(5)),
        slot("ep5", State="Claimed", GPUs=2, MedicVersion="0.2.0", MedicHealing="Paused"),
        slot("ep6", MedicVersion="0.1.0"),
    ]
    view = view_of([schedd("ap1", TotalIdleJobs=2000, MedicConditions={"Busy": 2000}, **hook)], slots)
    lines = shown.to_text(view, 200).splitlines()
    assert view.report.status is Status.OK and " cores=28 cores_in_use=4 " in lines[0]
    assert lines[4:11] == [
        "In use: 4 of 28 cores (14%), 2 of 2 GPUs (100%).",
        "Jobs: 0 running, 2,000 idle, 0 held.",
        "Jobs by diagnosis: 2,000 Busy.",
        "Healing: 6 hosts on; 1 paused (ep5); 1 not known (ep6).",
        "Mixed hook versions: 7 hosts with 0.2.0; 1 with 0.1.0 (ep6).",
        "",
        "Taking no jobs: 5 hosts draining.",
    ]
    assert lines[11].startswith("  ep0, ep1, ep2 and 2 more: draining, the first since ")
    assert lines[11].endswith(" (60 min): kernel")
