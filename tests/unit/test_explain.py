"""The wording of `explain`, from plain values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.diagnose.catalog import FAULTS
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.answer import Whose, to_text
from htcondor_medic.explain.fault import describe_fault
from htcondor_medic.explain.jobs import MAX_ANSWERS, explain_jobs
from htcondor_medic.explain.queue import JOB_ATTRIBUTES, Matching, Queue, read_analysis
from htcondor_medic.explain.slots import SLOT_ATTRIBUTES, explain_slots
from htcondor_medic.model import Evidence, Finding

NOW = 1_800_000_000
FAULTY = {"MedicFault": "ClaimFailure", "MedicCause": "Refused", "MedicReason": "Why.", "MedicAdvice": "Admin: fix."}
ANALYSIS = """
The Requirements expression for job 4.000 reduces to these conditions:

         Slots
Step    Matched  Condition
-----  --------  ---------
[0]           3  TARGET.Arch == "X86_64"
[1]           0  TARGET.Memory >= RequestMemory
[2]           0  [0] && [1]

004.000:  Run analysis summary ignoring user priority.  Of 3 machines,
      2 are rejected by your job's requirements
      1 reject your job because of their own requirements
      0 are able to run your job
"""
VALUES = st.text(max_size=8) | st.integers(-2, 12) | st.integers() | st.floats() | st.lists(st.integers(), max_size=2)


def job(cluster=1, status=1, **ad):
    return {"ClusterId": cluster, "ProcId": 0, "JobStatus": status, "JobUniverse": 5, **ad}


def dag(cluster, status=2, **ad):
    return job(cluster, status, JobUniverse=7, DAG_NodesTotal=3, **ad)


def answers(*jobs, watched=True, **seen):
    return explain_jobs(Queue("ap", jobs=jobs, watched=watched, **seen), NOW).answers


@pytest.mark.parametrize(
    ("ad", "matching", "headline", "whose"),
    [
        (job(**FAULTY), None, "with the fault ClaimFailure (Refused)", Whose.ADMIN),
        (job(**{**FAULTY, "MedicAdvice": "Owner: fix."}), None, "with the fault", Whose.OWNER),
        (job(status=5, HoldReasonCode=34), None, "held", Whose.OWNER),
        (job(status=5, HoldReasonCode=16), None, "held", Whose.NOBODY),
        (job(status=5, HoldReasonCode=999), None, "held", Whose.UNKNOWN),
        (job(JobCoolDownExpiration=NOW + 60), None, "cooling down", Whose.NOBODY),
        (job(JobCoolDownExpiration=NOW - 60), Matching(9, 2, 1), "waiting its turn", Whose.NOBODY),
        (job(DeferralTime=NOW + 60), None, "deferred", Whose.NOBODY),
        (job(), Matching(9, 9, 0, if_drained=1), "waiting its turn", Whose.NOBODY),
        (job(), Matching(9, 9, 0), "matching nothing", Whose.OWNER),
        (job(), Matching(9, 4, 5), "refused by every slot", Whose.UNKNOWN),
        (job(), Matching(0, 0, 0), "no slots in the pool", Whose.ADMIN),
        (job(), None, "is idle", Whose.UNKNOWN),
        (job(JobUniverse=9), None, "grid universe", Whose.UNKNOWN),
        (job(status=2), None, "running", Whose.NOBODY),
    ],
)
def test_each_state_says_whose_problem_it_is(ad, matching, headline, whose):
    (answer,) = answers(ad, matching={"1.0": matching} if matching else {})
    assert headline in answer.headline and answer.whose is whose


@pytest.mark.parametrize("ad", [job(), job(status=2), job(status=3)])
def test_without_the_hook_nothing_is_called_healthy(ad):
    (answer,) = answers(ad, watched=False, matching={"1.0": Matching(9, 0, 0)})
    assert answer.whose is Whose.UNKNOWN


@pytest.mark.parametrize(("autocluster", "whose"), [(7, Whose.ADMIN), (8, Whose.NOBODY)])
def test_a_job_in_line_with_one_that_starves_is_not_merely_waiting(autocluster, whose):
    seen = {"ahead": (job(1, AutoClusterId=7, **FAULTY),), "matching": {"2.0": Matching(9, 0, 0)}}
    assert answers(job(2, AutoClusterId=autocluster), **seen)[0].whose is whose


def test_the_analysis_gives_counts_and_the_conditions_that_nothing_meets():
    assert read_analysis(ANALYSIS) == {"4.0": Matching(3, 2, 1, unmet=("TARGET.Memory >= RequestMemory",))}


def test_jobs_that_are_alike_share_an_answer_and_trouble_comes_first():
    headlines = [
        answer.headline for answer in answers(job(1, 2), job(2, 2), job(3, 5, HoldReasonCode=1), job(4, **FAULTY))
    ]
    assert [headline.split(",")[0] for headline in headlines] == [
        "Job 4.0 is idle",
        "Job 3.0 is held",
        "Job 1.0 and 1 other like it (2.0) are running",
    ]


def test_answers_beyond_the_limit_are_counted():
    jobs = tuple(job(n, 5, HoldReasonCode=n) for n in range(1, MAX_ANSWERS + 3))
    assert "2 more answers" in explain_jobs(Queue("ap", jobs=jobs), NOW).notes[0]


def test_a_dag_leads_to_the_node_that_blocks_it():
    first, second = answers(
        dag(1),
        job(2, 2, DAGManJobId=1, DAGNodeName="fine"),
        dag(3, DAGManJobId=1, DAGNodeName="sub"),
        job(4, 5, DAGManJobId=3, DAGNodeName="stuck", HoldReasonCode=13),
    )
    assert first.headline == "DAG 1.0 is waiting on node sub > stuck (job 4.0), which is held"
    assert first.whose is second.whose is Whose.OWNER


def test_a_dag_with_no_queued_node_tells_of_its_scripts_and_failures():
    (answer,) = answers(dag(1, DAG_NodesPostrun=1, DAG_NodesFailed=2))
    assert "POST script" in " ".join(answer.story) and answer.whose is Whose.OWNER


def test_a_held_dag_is_its_own_answer():
    assert answers(dag(1, 5, HoldReasonCode=1))[0].headline == "DAG 1.0 is held"


def test_a_job_that_healing_forced_out_says_so():
    ad = job(status=3, RemoveReason="Forced out.", MedicLastAction="forced removal", MedicLastActionTime=NOW - 5)
    (answer,) = answers(gone=(ad,))
    assert answer.story == ("HTCondor's reason: Forced out.", "What healing last did: forced removal")
    assert answer.timeline == ((NOW - 5, "healing: forced removal"),)


def test_a_steered_job_says_where_it_will_not_go():
    (answer,) = answers(job(MedicAvoid="ep7,ep8", MedicAvoidUntil=NOW + 60))
    assert answer.story[-1].endswith("kept away from ep7,ep8.")


@pytest.mark.parametrize(
    ("ad", "whose"),
    [({"MedicStatus": "OK"}, Whose.NOBODY), ({"MedicStatus": "Unknown"}, Whose.UNKNOWN), ({}, Whose.UNKNOWN)],
)
def test_a_slot_is_healthy_only_if_its_hook_says_so(ad, whose):
    assert explain_slots([{"Name": "slot1@ep", **ad}], []).answers[0].whose is whose


def test_a_slot_gets_the_evidence_of_its_own_finding():
    findings = [
        Finding("ClaimFailure", "Refused", "ep", "", "", slots=(name,), evidence=(Evidence("StartLog", 1, name),))
        for name in ("slot1@ep", "slot2@ep")
    ]
    (answer,) = explain_slots([{"Name": "slot2@ep", **FAULTY}], findings).answers
    assert answer.evidence == findings[1].evidence and answer.whose is Whose.ADMIN


@pytest.mark.parametrize("name", FAULTS)
def test_every_fault_is_described_with_all_its_causes(name):
    text = describe_fault(FAULTS[name], MedicError("no pool"))
    assert "not checked: no pool" in text and all(f"Cause {cause}" in text for cause in FAULTS[name].causes)


@given(st.lists(st.dictionaries(st.sampled_from(JOB_ATTRIBUTES), VALUES), min_size=1, max_size=4), st.integers(1, 7))
def test_no_job_ad_can_break_the_text_or_steer_the_terminal(ads, status):
    jobs = tuple({"JobStatus": status, **ad, "ClusterId": at + 1, "ProcId": 0} for at, ad in enumerate(ads))
    text = to_text(explain_jobs(Queue("ap", jobs=jobs, gone=jobs[:1]), NOW), NOW)
    assert text.endswith("----- end -----") and text.replace("\n", "").isprintable()


@given(st.dictionaries(st.sampled_from(SLOT_ATTRIBUTES), VALUES))
def test_no_slot_ad_can_either(ad):
    text = to_text(explain_slots([ad], []), NOW)
    assert text.endswith("----- end -----") and text.replace("\n", "").isprintable()
