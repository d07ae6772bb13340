"""cq's reading of arguments and of condor_q's text."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.cli.cq import coverage, main
from htcondor_medic.cli.cq.annotation import Annotation
from htcondor_medic.cli.cq.arguments import parse
from htcondor_medic.cli.cq.jobs import judge_jobs
from htcondor_medic.cli.cq.silence import unresponsive
from htcondor_medic.cli.cq.terminal import Style
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.errors import MedicError

NOW = 1_800_000_000
TITLE = "\n\n-- Schedd: ap : <10.0.0.1:9618?... @ 01/15/27 08:00:00\n"
BATCH = TITLE + "OWNER BATCH_NAME    SUBMITTED   DONE   RUN    IDLE  TOTAL JOB_IDS\n"
BY_JOB = TITLE + " ID      OWNER   SUBMITTED     RUN_TIME ST PRI SIZE CMD\n"


def job(cluster, proc=0, fault="ClaimFailure", **ad):
    ad = {"ClusterId": cluster, "ProcId": proc, "Owner": "ann", "JobStatus": 1, "MedicFault": fault, **ad}
    return judge_jobs([ad], None, Facts(NOW))[0]


def dag(cluster, name):
    return job(cluster, fault=None, JobUniverse=7, JobBatchName=name)


def batch_rows(*rows):
    return BATCH + "".join(f"ann   {name:12} 1/15 07:00      _      _      2      2 {ids}\n" for name, ids in rows)


def annotate(listing, jobs, width=None):
    """Also checks that the result is the same when the listing comes line by line."""
    whole, by_line = (Annotation(jobs, parse([]), Style(width), NOW) for _ in range(2))
    whole.add(listing)
    for piece in re.split("(?=\n)", listing):
        by_line.add(piece)
    text = whole.finish()
    assert by_line.finish() == text
    return text


def marked_rows(listing, jobs, width=None):
    lines = annotate(listing, jobs, width).split("\n")[4:]
    rows = "\n".join(lines).replace("\n        ^", " <-").split("\n")
    return [number for number, row in enumerate(rows) if "<-" in row]


@pytest.mark.parametrize(
    ("line", "selection"),
    [
        ("-nob -w 12 ann", "12 ann"),
        ("-n ap -p cm -c x", "-n ap -p cm -c x"),
        ("--constraint --why", "--constraint --why"),
        ("-aaf Owner Cmd -run", "-run"),
        ("-aaf Owner - 12", "12"),
        ("-better:sum -machine ep1 -D D_ALL 3.1", "3.1"),
        ("-hold:34 -tot", "-hold:34"),
        ("-pr ! -lim 5", "-lim 5"),
    ],
)
def test_only_what_chooses_jobs_goes_to_the_second_query(line, selection):
    request = parse(shlex.split(line))
    assert request.selection == shlex.split(selection)
    assert not (request.verbatim or request.parse_error or request.own)


@pytest.mark.parametrize("line", ["-l", "-af:jh A", "-f %d A", "-js", "--xml", "-pr f", "-h", "-v", "-jobads -"])
def test_output_for_programs_is_known_by_any_abbreviation(line):
    assert parse(line.split()).verbatim


@given(st.lists(st.text("-:acfjlnopr1. ", max_size=6), max_size=6))
def test_condor_q_gets_its_arguments_unchanged(arguments):
    assert parse(arguments).arguments == arguments


@pytest.mark.parametrize("line", ["--watch=0", "--watch=soon", "--watch=", "--why -run", "--why --watch"])
def test_a_mistake_in_our_own_options_is_one_line(line, capfd):
    assert main(line.split()) == 1
    assert capfd.readouterr().err.count("\n") == 1


def test_a_missing_condor_q_is_said(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main([]) == 1
    assert capfd.readouterr().err == "cq: HTCondor's condor_q is not on PATH\n"


def test_the_main_path_imports_nothing_heavy():
    modules = ", ".join(f"htcondor_medic.cli.cq.{name}" for name in ("listing", "diagnoses"))
    code = f"import sys; before = set(sys.modules); import {modules}; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"click", "htcondor2", "dataclasses", "typing", "subprocess"} & set(loaded)


@pytest.mark.parametrize(
    ("rows", "jobs", "expected"),
    [
        pytest.param(
            [("a", "1.0 ... 9.0"), ("b", "2.0 ... 8.0")], [job(5, JobBatchName="b")], [1], id="ids that interleave"
        ),
        pytest.param(
            [("run", "1.0 ... 9.0"), ("run 2", "2.0 ... 8.0")], [job(5, JobBatchName="run 2")], [1], id="a longer name"
        ),
        pytest.param([("a very long", "1.0 ... 9.0")], [job(5, JobBatchName="a very long name")], [0], id="a cut name"),
        pytest.param(
            [("a very long", "1.0 ... 9.0"), ("a very long", "2.0 ... 8.0")],
            [job(5, JobBatchName="a very long name")],
            [],
            id="no mark where the row is in doubt",
        ),
        pytest.param(
            [("d", "3.0 ... 9.0"), ("d", "4.0 ... 8.0")],
            [dag(1, "d"), dag(2, "d"), job(5, DAGManJobId=2, JobBatchName="d")],
            [1],
            id="two DAGs of one name",
        ),
        pytest.param(
            [("ID: 1", "1.0"), ("DAG: 2", "0.0")], [job(2, JobUniverse=7)], [1], id="a DAG with no node in the queue"
        ),
        pytest.param([("ID: 2", "2.0")], [job(2, JobUniverse=7, DAGManJobId=2)], [0], id="a DAG as its own parent"),
    ],
)
def test_a_job_is_marked_on_its_own_batch(rows, jobs, expected):
    assert marked_rows(batch_rows(*rows), jobs) == expected


def test_a_long_command_makes_room_for_the_mark():
    listing = BY_JOB + "  12.0   ann    1/15 07:00   0+00:00:00 I  0    0.0 simulate " + "x" * 37 + "\n"
    row = annotate(listing, [job(12)], 100).split("\n")[4]
    assert len(row) == 99 and row.endswith("xx... <- ClaimFailure")


@pytest.mark.parametrize("marked", [(1, 2), (2, 3), (2, 4)])
def test_the_rows_after_the_last_mark_and_the_totals_come_before_the_notes(marked):
    rows = [f"   {cluster}.0   ann    1/15 07:00   0+00:00:00 I  0    0.0 sleep" for cluster in (1, 2, 3)]
    totals = "\n\nTotal for query: 3 jobs\n\n"
    table, _, notes = annotate(BY_JOB + "\n".join(rows) + totals, list(map(job, marked))).partition(totals)
    assert table == BY_JOB + "\n".join(row + " <- ClaimFailure" * (at in marked) for at, row in enumerate(rows, 1))
    assert notes.startswith("ClaimFailure") and ("2 jobs" in notes) is (4 not in marked)


def test_jobs_of_one_cause_with_other_details_point_to_why():
    jobs = [job(1, MedicReason="On ep1.", MedicSince=NOW - 600), job(2, MedicReason="On ep2.")]
    text = annotate(batch_rows(("ID: 1", "1.0"), ("ID: 2", "2.0")), jobs)
    assert "On ep1." in text and "On ep2." not in text and "cq --why 2.0" in text and "(10 min)" in text


@given(
    st.dictionaries(
        st.sampled_from(["MedicCause", "MedicReason", "MedicAdvice", "MedicSince", "JobBatchName", "DAGManJobId"]),
        st.text() | st.integers() | st.lists(st.integers()),
    ),
    st.text(min_size=1),
    st.sampled_from([None, 1, 40, 80]),
)
def test_no_ad_can_break_the_table_or_steer_the_terminal(ad, fault, width):
    listing = batch_rows(("ID: 1", "1.0"))
    text = annotate(listing, [job(1, fault=fault, **ad)], width)
    assert text.startswith(listing.rstrip()) and text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("silence", "error", "named"),
    [
        (20, "SECMAN:2007:Read failure during security negotiation.", True),
        (0.1, "SECMAN:2007:Read failure during security negotiation.", False),
        (20, "AUTHENTICATE:1003:Failed to authenticate with any method", False),
        (20, "CEDAR:6001:Failed to connect to <10.0.0.1:9618>", False),
    ],
)
def test_only_a_schedd_that_took_the_call_and_kept_silent_is_unresponsive(silence, error, named):
    remarks = unresponsive([(silence, f"\n-- Failed to fetch ads from: <10.0.0.1:9618> : ap\n{error}\n")])
    assert ("ScheddUnresponsive: The schedd on ap" in "".join(remarks)) == named


@pytest.mark.parametrize(
    ("age", "unchecked", "expected"),
    [
        (10, [], []),
        (500, [], [coverage.STOPPED]),
        (-500, [], [coverage.STOPPED]),
        (10, [{"what": "SchedLog", "why": "unreadable"}], [coverage.PARTIAL]),
    ],
)
def test_a_verdict_counts_only_if_fresh_and_whole(age, unchecked, expected):
    verdict = {"format": 1, "checked_at": NOW - age, "stale_after": 200, "report": {"unchecked": unchecked}}
    assert [kind for kind, _ in coverage.verdict_states(json.dumps(verdict).encode(), NOW)] == expected


@pytest.mark.parametrize("text", [b"", b"\xff", b"[]", b'{"format": 2}', b'{"format": 1, "checked_at": "x"}'])
def test_a_damaged_verdict_is_not_health(text):
    with pytest.raises(MedicError, match="damaged"):
        coverage.verdict_states(text, NOW)


def test_each_remote_schedd_is_judged_by_its_own_ad():
    rows = ("a a OK 5 undefined []", "b b Unknown 5 undefined []", "c c undefined undefined undefined undefined")
    ads = "\n".join(rows).replace(" ", "\t")
    states = coverage.advertised_states(ads, ["a", "b", "c", "d"])
    expected = [(coverage.STOPPED, "b"), (coverage.ABSENT, "c"), (coverage.ABSENT, "d")]
    assert [(kind, who[0]) for kind, who in states] == expected


@pytest.mark.parametrize(("flags", "aliased"), [("-ic", True), ("-c", False)])
def test_the_alias_is_for_interactive_shells_only(flags, aliased):
    script = Path(__file__).parents[2] / "etc/profile.d/htcondor-medic.sh"
    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    command = ["sh", flags, '. "$0"; alias', script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, start_new_session=True)
    assert ("command cq" in done.stdout) == aliased
