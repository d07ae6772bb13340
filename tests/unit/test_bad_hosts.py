"""When failures on one host are too many for chance, on ShadowLogs that take a real pool too long to make."""

import pytest

from htcondor_medic.facts.bad_host import Comparison, Standing, chance, compare, standing
from htcondor_medic.logs.attempts import Attempts, Failure
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.suspects import suspects
from tests.unit.logs import diagnose, verdicts, write
from tests.unit.logs.cases import at

NO_SCRATCH = "Failed to create scratch dir"


def run(start, job, host, lasts=None, status=0, error=None):
    """One attempt's lines, with their times."""
    shadow = f"({job}) (77):"
    ending = f'ERROR "Error from slot1@{host}: {error}" at line 1 in file x' if error else None
    lines = [(start, f"{shadow} Request to run on slot1@{host} <192.0.2.1:9618> was ACCEPTED")]
    if lasts is not None:
        lines.append((start + lasts, f"{shadow} {ending or f'Job {job} terminated: exited with status {status}'}"))
    return lines


def failing(host, procs, cluster=1, start=100, **how):
    return [
        line for at, proc in enumerate(procs) for line in run(start + 2 * at, f"{cluster}.{proc}", host, 1, 1, **how)
    ]


def running(host, procs, cluster=1, start=100):
    return [line for proc in procs for line in run(start, f"{cluster}.{proc}", host, 900)]


CASES = {
    "siblings run well elsewhere": (running("ep1", range(2)) + failing("ep2", range(2, 16)), {"ep2"}),
    "too few failures for the few that run well": (running("ep1", range(3)) + failing("ep2", range(3, 7)), set()),
    "one host gets all the work": (failing("ep2", range(50)), set()),
    "bad inputs in the only free slot": (
        running("ep1", range(4)) + running("ep2", range(4, 7)) + failing("ep2", range(7, 60)),
        set(),
    ),
    "bad inputs beside another user's jobs": (
        running("ep2", range(3), cluster=2, start=0) + running("ep1", range(4)) + failing("ep2", range(4, 60)),
        set(),
    ),
    "the free slot of a host that broke under running jobs": (
        running("ep2", range(3), start=0) + failing("ep2", range(3, 60)) + running("ep1", range(60, 64), start=150),
        {"ep2"},
    ),
    "a cluster that breaks after running well": (
        running("ep1", range(9), start=0)
        + failing("ep2", range(9, 30), start=500)
        + failing("ep3", range(30, 50), start=500),
        set(),
    ),
    "two hosts, once later jobs run well on a third": (
        failing("ep2", range(100)) + failing("ep3", range(100, 110)) + running("ep1", range(200, 700), start=150),
        {"ep2", "ep3"},
    ),
    "most inputs are bad everywhere": (
        running("ep1", range(4)) + failing("ep1", range(4, 44)) + failing("ep2", range(44, 60)),
        set(),
    ),
    "one bad input that is retried": (running("ep1", range(9)) + failing("ep2", [9] * 50), set()),
    "a job has run well there since": (
        running("ep1", range(2)) + failing("ep2", range(2, 16)) + running("ep2", [0], cluster=2, start=200),
        set(),
    ),
    "three jobs without a scratch directory": (
        running("ep1", [0], start=0) + failing("ep2", range(1, 4), start=500, error=NO_SCRATCH),
        {"ep2"},
    ),
    "no host can connect back any more": (
        run(0, "1.0", "ep1", 60)
        + failing("ep2", range(1, 5), start=500, error="Could not initiate file transfer")
        + failing("ep3", range(5, 9), start=500, error="Could not initiate file transfer"),
        set(),
    ),
}


@pytest.mark.parametrize(("lines", "hosts"), CASES.values(), ids=CASES)
def test_just_these_hosts_are_blamed(tmp_path, lines, hosts):
    log = "".join(at(second, line) for second, line in sorted(lines, key=lambda line: line[0]))
    report = diagnose(write(tmp_path, {"ShadowLog": log}))
    assert {host for fault, _, host in verdicts(report) if fault == "BlackHole"} == hosts


@pytest.mark.parametrize(("everywhere", "suspects"), [(False, ["ep7"]), (True, [])])
def test_a_host_that_fails_cluster_after_cluster_is_a_suspect_unless_all_hosts_do(tmp_path, everywhere, suspects):
    lines = []
    for cluster in range(1, 1000):
        host = f"ep{cluster % 20}"
        fails = cluster > 700 if everywhere else host == "ep7" or cluster % 23 == 0
        lines += run(cluster, f"{cluster}.0", host, 1 if fails else 100, int(fails))
    report = diagnose(write(tmp_path, {"ShadowLog": "".join(at(second, line) for second, line in sorted(lines))}))
    assert [gap["what"] for gap in report["unchecked"]] == [f"whether {host} is a black hole" for host in suspects]
    assert not report["findings"]


def jobs(clusters, size, exit_code, **more):
    ended = {**more, "JobStatus": 4, "ExitCode": exit_code, "TotalSubmitProcs": size}
    return [{"ClusterId": cluster, **ended} for cluster in clusters for _ in range(size)]


@pytest.mark.parametrize(
    ("here", "elsewhere", "expected"),
    [
        pytest.param(jobs([1], 50, 1), jobs(range(10, 30), 4, 0), Standing.CLEAR, id="one mistaken cluster"),
        pytest.param(jobs(range(6), 4, 1), jobs(range(10, 30), 4, 0), Standing.BAD, id="cluster after cluster"),
        pytest.param(jobs(range(6), 1, 1), jobs(range(10, 30), 1, 0), Standing.BAD, id="a cluster for each job"),
        pytest.param(jobs(range(3), 4, 1), jobs(range(10, 30), 4, 0), Standing.SUSPECT, id="too few clusters"),
        pytest.param(jobs(range(6), 4, 1), jobs(range(6), 4, 1) + jobs([9], 4, 0), Standing.CLEAR, id="everywhere"),
        pytest.param(
            jobs(range(9), 1, 1, RequestMemory=500_000),
            jobs(range(10, 30), 1, 0, RequestMemory=2000),
            Standing.CLEAR,
            id="the large inputs fail, and fit only that host",
        ),
        pytest.param(jobs([1], 12, 1), jobs([1], 12, 0), Standing.BAD, id="its siblings run elsewhere"),
    ],
)
def test_a_cluster_that_runs_nowhere_else_counts_as_one_job(here, elsewhere, expected):
    assert standing(compare(here, elsewhere, 0), good_runs=100) is expected


@pytest.mark.parametrize(
    ("comparisons", "expected"),
    [
        ([(5, 0, 1)], 1 / 21),
        ([(14, 0, 2)], 1 / 680),
        ([(1, 8, 1)], 9 / 11),
        ([(50, 3, 0)], 1),
        ([(5, 0, 1)] * 2, 1 / 441),
    ],
)
def test_the_chance_follows_the_rule_of_succession(comparisons, expected):
    assert chance(Comparison(*counts) for counts in comparisons) == pytest.approx(expected)


def test_jobs_that_seemed_to_run_well_and_then_failed_leave_no_good_run_behind():
    attempts = Attempts()
    lines = [Line("text", ":shadow", "ShadowLog", 1, 110 + proc, True, f"1.{proc}", "shadow") for proc in range(3)]
    for line in lines:
        attempts.begin((line.log, line.job), "1", 100, "ep1")
    attempts.decide(105, at_least=2)
    for line in lines:
        attempts.failed(line, attempts.end(line), Failure.STARTER_DIES)
    (suspect,) = suspects(attempts)
    assert len(suspect.failed) == 3 and not suspect.others_run_well
