"""What goes into ads, read back by the real ClassAd parser."""

import classad2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from htcondor_medic.condor.classads import has_any, is_job, literal, plain, quote, to_plain
from htcondor_medic.model import Report, Status, Unchecked, merge
from htcondor_medic.publish import ads, jobs
from htcondor_medic.reports.entries import to_entry
from htcondor_medic.store import report_json
from tests.unit.builders import T0, finding, symptom

SLOT = {"Name": "slot1_1@ep", "Activity": "Idle", "EnteredCurrentActivity": 5, "MedicStatus": "OK"}


def blocks(output):
    """Each ad of a cron job's output, and the line that ends it."""
    found, lines = [], []
    for line in output.split("\n")[:-1]:
        if line.startswith("-"):
            found.append((line, classad2.parseOne("\n".join(lines) + "\n", classad2.ParserType.Old)))
            lines = []
        else:
            lines.append(line)
    return found


def verdict(*findings, unchecked=()):
    return ads.PassReport(findings, unchecked, T0, 2**31)


@given(st.text(st.one_of(st.sampled_from('"\\\n;]$( -'), st.characters())))
def test_any_text_stays_one_string_in_both_syntaxes(text):
    ((_, ad),) = blocks(f"A = {literal(text)}\nB = 1\n-\n")
    assert dict(ad) == {"A": plain(text), "B": 1}
    assert classad2.ExprTree(literal(text)).eval() == plain(text)


@given(st.sets(st.tuples(st.integers(1, 6), st.integers(0, 9))))
def test_a_constraint_matches_just_the_jobs_listed(ids):
    constraint = classad2.ExprTree(is_job(f"{cluster}.{proc}" for cluster, proc in ids))
    everyone = [(cluster, proc) for cluster in range(8) for proc in range(11)]
    assert {
        (c, p) for c, p in everyone if constraint.eval(classad2.ClassAd({"ClusterId": c, "ProcId": p})) is True
    } == ids


@given(st.sets(st.integers(0, 99) | st.integers(0, 2**31), max_size=60))
def test_a_constraint_matches_just_the_numbers_listed(numbers):
    constraint = classad2.ExprTree(has_any("N", numbers))
    assert {n for n in (*range(-1, 200), *numbers) if constraint.eval(classad2.ClassAd({"N": n})) is True} == numbers
    assert constraint.eval(classad2.ClassAd()) is False


def test_a_quiet_pass_gives_every_attribute_and_asks_for_no_update():
    ((ending, ad),) = blocks(ads.for_startd(verdict(), [SLOT]))
    assert (ending, ad.eval("MedicStatus")) == ("-", "OK")
    assert set(ad) > {*ads.OF_FINDINGS, *ads.OF_ACTIONS, *ads.OF_DAEMONS}


def test_a_slots_finding_is_aimed_at_its_idle_spell_and_tags_no_longer_needed_are_retired():
    output = blocks(ads.for_startd(verdict(symptom(slots=("slot1_1@ep",), since=3)), [{**SLOT, "MedicTags": 3}]))
    assert [ending for ending, _ in output] == [f"-{tag} update:true" for tag in ("", " slot0", " slot1", " slot2")]
    aim = output[1][1].lookup("SlotMergeConstraint")
    spells = [{"Name": "slot1_1@ep", "Activity": "Idle", "EnteredCurrentActivity": at} for at in (5, 6)]
    assert [aim.eval(classad2.ClassAd(spell)) for spell in spells] == [True, False]
    assert [ad["SlotMergeConstraint"] for _, ad in output[2:]] == [False, False]


def test_a_slot_shows_the_worst_of_its_findings_whatever_its_activity():
    busy = {**SLOT, "Activity": "Busy"}
    both = symptom("a", "DiskFull", slots=(SLOT["Name"],), severity=Status.CRITICAL), symptom(slots=(SLOT["Name"],))
    (_, (_, ad)) = blocks(ads.for_startd(verdict(*both), [busy]))
    assert (ad["MedicFault"], ad["MedicFaults"]) == ("DiskFull", ["DiskFull", "OrphanedClaim"])
    assert ad.lookup("SlotMergeConstraint").eval(classad2.ClassAd(busy)) is True


def test_slots_that_are_alike_share_a_tag():
    slots = [{**SLOT, "Name": f"slot1_{at}@ep"} for at in range(300)]
    output = ads.for_startd(verdict(*(symptom(slots=(slot["Name"],), since=3) for slot in slots)), slots)
    assert [ad.get("MedicTags") for _, ad in blocks(output)[1:]] == [2, 2]


def test_the_schedds_ad_stays_small_and_quotes_no_job():
    many = [symptom(host=f"ep{at}", jobs=(f"{at}.0",), error="secret") for at in range(500)]
    listed = {"MedicFindings": [to_entry(one.for_the_pool) for one in many]}
    output = ads.for_schedd(ads.PassReport(many, (), T0, 2**31, more=listed))
    ((_, ad),) = blocks(output)
    assert (ad["MedicNumJobs"], ad["MedicNumFindings"], len(ad["MedicFindings"])) == (500, 500, ads.MAX_FINDINGS)
    assert "secret" not in output and len(output) < 2500


def test_only_what_differs_is_written_to_jobs_and_a_half_done_job_can_be_found_again():
    stuck = symptom(jobs=("1.0", "1.1"), since=3)
    current = {"1.0": ads.of_findings([stuck.finding]), "2.0": ads.of_findings([stuck.finding])}
    (edits,) = jobs.changes([stuck], current, unknown=())
    written = {
        job: [name for ids, values in edits if job in ids for name, _ in values] for job in ("1.0", "1.1", "2.0")
    }
    assert written == {"1.0": [], "1.1": list(ads.OF_FINDINGS), "2.0": list(reversed(ads.OF_FINDINGS))}
    assert jobs.changes([], current, unknown={"OrphanedClaim"}) == []


@pytest.mark.parametrize(
    ("findings", "unchecked", "status", "code"),
    [
        ((), (), "OK", 0),
        ((finding(resolved=True),), (), "OK", 0),
        ((), (Unchecked("a", "b"),), "Unknown", 3),
        ((finding(),), (Unchecked("a", "b"),), "Warning", 1),
        ((finding(), finding(severity=Status.CRITICAL)), (), "Critical", 2),
    ],
)
def test_the_status_is_the_worst(findings, unchecked, status, code):
    worst = Report(findings, unchecked).status
    assert (worst.value, worst.exit_code) == (status, code)


def test_the_json_has_the_published_keys_and_counts_the_jobs_that_it_does_not_list():
    (merged,) = merge(finding(jobs=(f"1.{at}",), since=T0 + at) for at in range(150))
    data = report_json.to_dict(Report((merged,)))
    assert list(data) == ["schema", "status", "findings", "unchecked"]
    assert " ".join(data["findings"][0]) == (
        "id fault cause severity host daemon slots schedd jobs job_count since count resolved reason advice evidence"
        " who command silenced"
    )
    assert (len(data["findings"][0]["jobs"]), data["findings"][0]["job_count"], merged.since) == (100, 150, T0)
    assert report_json.to_dict(report_json.from_dict(data)) == data


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\n\r")))
@example('DOM\\kim "josé"\\')
def test_text_in_a_constraint_stays_exact(text):
    assert classad2.ExprTree(quote(text)).eval() == text


def test_a_string_that_is_not_utf_8_is_kept():
    ad = classad2.ClassAd(r'[HoldReason = "caf\351 is missing"]')
    assert to_plain(ad, ["HoldReason", "Absent"]) == {"HoldReason": "caf\N{REPLACEMENT CHARACTER} is missing"}
