"""The text of `explain`, from plain values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.conditions import rules
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.master import has_ever_run
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.fault import describe_fault, find_reporters
from htcondor_medic.explain.inquiry import Inquiry
from htcondor_medic.explain.jobs import MAX_SECTIONS, explain_jobs
from htcondor_medic.explain.render import to_text
from htcondor_medic.explain.slots import SLOT_ATTRIBUTES, explain_slots
from htcondor_medic.faults.catalog import FAULTS, who_acts
from htcondor_medic.model import Advice, Evidence, Finding, Status, Who
from htcondor_medic.run import host_check
from tests.unit.from_ads import answers_from_ads

NOW = 1_800_000_000
FAULTY = {"MedicFault": "ClaimFailure", "MedicCause": "Refused", "MedicReason": "Why.", "MedicAdvice": "Admin: fix."}
VALUES = st.text(max_size=8) | st.integers(-2, 12) | st.integers() | st.floats() | st.lists(st.integers(), max_size=2)
TICKET = "paste into a ticket"


def job(cluster=1, status=1, **ad):
    return {"ClusterId": cluster, "ProcId": 0, "JobStatus": status, "JobUniverse": 5, **ad}


def explained(*jobs):
    return explain_jobs(Inquiry("ap", answers=answers_from_ads(jobs, NOW, who_acts=who_acts)), NOW)


def test_jobs_that_are_alike_share_a_section_and_the_worst_comes_first():
    sections = explained(job(1, 2), job(2, 2), job(3, 5, HoldReasonCode=15), job(4, **FAULTY)).sections
    assert [section.heading for section in sections] == [
        "ClaimFailure (Refused)  job 4.0, idle",
        "Held (Submitted)  job 3.0, held",
        "Running (Executing)  2 jobs (1.0, 2.0)",
    ]


@pytest.mark.parametrize(
    ("ad", "has_ticket"),
    [
        pytest.param(job(**FAULTY), True, id="the admin's"),
        pytest.param(job(status=5, HoldReasonCode=999), True, id="unknown"),
        pytest.param(job(status=5, HoldReasonCode=15), False, id="the owner's"),
        pytest.param(job(status=2), False, id="nobody's"),
    ],
)
def test_the_ticket_is_for_answers_that_need_the_admin(ad, has_ticket):
    assert (TICKET in to_text(explained(ad), NOW)) == has_ticket


def test_the_ticket_leaves_out_the_owners_own_troubles():
    ticket = to_text(explained(job(1, **FAULTY), job(2, 5, HoldReasonCode=15)), NOW).partition(TICKET)[2]
    assert "ClaimFailure" in ticket and "Held" not in ticket


def test_a_command_stays_on_one_line_of_a_narrow_terminal():
    ad = job(status=5, HoldReasonCode=34, HoldReasonSubCode=102, RequestMemory=2048, MemoryUsage=3100)
    assert "\n    condor_qedit 1.0 RequestMemory 4096 && condor_release 1.0" in to_text(explained(ad), NOW, 40)


def test_answers_beyond_the_limit_are_counted():
    jobs = [job(n + 1, 5, HoldReasonCode=15, Owner=f"user{n}") for n in range(MAX_SECTIONS + 2)]
    assert explained(*jobs).notes[0].startswith("2 more answers left out (Held)")


def test_a_job_that_healing_forced_out_says_so():
    ad = job(status=3, RemoveReason="Forced out.", MedicLastAction="forced removal", MedicLastActionTime=NOW - 5)
    (section,) = explained(ad).sections
    assert "Forced out" in section.facts[0] and "forced removal" in section.facts[0]
    assert section.timeline == [(NOW - 5, "healing: forced removal")]


def test_a_steered_job_says_where_it_will_not_go():
    (section,) = explained(job(MedicAvoid="ep7,ep8", MedicAvoidUntil=NOW + 60)).sections
    assert section.facts[-1].endswith("kept away from ep7,ep8.")


@pytest.mark.parametrize(
    ("ad", "who"), [({"MedicStatus": "OK"}, Who.NOBODY), ({"MedicStatus": "Unknown"}, Who.UNKNOWN), ({}, Who.UNKNOWN)]
)
def test_a_slot_is_healthy_only_if_its_hook_says_so(ad, who):
    assert explain_slots([{"Name": "slot1@ep", **ad}], []).sections[0].advice.who is who


def test_a_slot_gets_the_evidence_of_its_own_finding():
    findings = [
        Finding(
            "ClaimFailure",
            "Refused",
            "ep",
            "",
            Advice(Who.ADMIN, ""),
            slots=(name,),
            evidence=(Evidence("StartLog", 1, name),),
        )
        for name in ("slot1@ep", "slot2@ep")
    ]
    (section,) = explain_slots([{"Name": "slot2@ep", **FAULTY}], findings).sections
    assert section.evidence == findings[1].evidence and section.advice.who is Who.ADMIN


@pytest.mark.parametrize("name", FAULTS)
def test_every_fault_is_described_with_all_its_causes(name):
    text = describe_fault(FAULTS[name], MedicError("no pool"))
    assert "not checked: no pool" in text and all(f"Cause {cause}" in text for cause in FAULTS[name].causes)


@given(
    st.lists(st.dictionaries(st.sampled_from(rules.ATTRIBUTES), VALUES, min_size=10), min_size=1, max_size=3),
    st.integers(1, 10),
)
def test_no_job_ad_can_break_the_text_or_steer_the_terminal(ads, status):
    jobs = [{"JobStatus": status, **ad, "ClusterId": at + 1, "ProcId": 0} for at, ad in enumerate(ads)]
    text = to_text(explained(*jobs), NOW)
    assert "Next step:" in text and text.replace("\n", "").isprintable()


@given(st.dictionaries(st.sampled_from(SLOT_ATTRIBUTES), VALUES))
def test_no_slot_ad_can_either(ad):
    text = to_text(explain_slots([ad], []), NOW)
    assert "Next step:" in text and text.replace("\n", "").isprintable()


def test_a_fault_that_only_the_watcher_reports_is_found():
    class Collector:
        def ads(self, kind, attributes, constraint, at):
            return [{"Name": "medic-watcher@cm"}] if kind == "Generic" else []

    assert "reported by medic-watcher@cm" in describe_fault(
        FAULTS["HostGone"], find_reporters(Collector(), None, "HostGone")
    )


def test_a_host_on_which_no_master_has_run_is_not_critical(tmp_path):
    config = Config({"MASTER_LOG": str(tmp_path / "MasterLog"), "LOCK": str(tmp_path)})
    report = host_check.fresh(config)
    assert report.status is Status.UNKNOWN and "has ever run" in report.unchecked[0].why
    (tmp_path / "MasterLog.old").touch()
    assert has_ever_run(config)
