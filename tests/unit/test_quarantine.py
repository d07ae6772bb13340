"""Whom the watcher lets close, when a trial is due, and what a startd's history shows."""

import random

import pytest

from benchmarks.odds_drill import SimulatedPool
from htcondor_medic.faults.black_hole.grants import ClosingRequest, grant
from htcondor_medic.faults.black_hole.on_host import good_starts, run_of
from htcondor_medic.heal.remedies.quarantine import next_trial


def asking(*hosts):
    return [ClosingRequest(host, since, False) for since, host in enumerate(hosts)]


@pytest.mark.parametrize(
    ("requests", "machines", "open_hosts", "earlier", "granted"),
    [
        (asking("a"), 2, "ab", "", "a"),
        (asking("a"), 1, "a", "", ""),
        (asking("a"), 50, "a", "a", ""),
        (asking("a", "b"), 2, "ab", "", "a"),
        (asking("a", "b", "c"), 29, "abcz", "", "ab"),
        (asking("a", "b"), 10, "abz", "b", "b"),
        ([*asking("a"), ClosingRequest("b", 9, True)], 10, "az", "", "b"),
        ([*asking("a"), ClosingRequest("b", 9, True, asks=False)], 10, "az", "", ""),
    ],
)
def test_grants(requests, machines, open_hosts, earlier, granted):
    assert "".join(grant(requests, machines, set(open_hosts), set(earlier)).granted) == granted


@pytest.mark.parametrize("seed", range(50))
def test_however_many_ask_a_tenth_at_most_closes_and_one_stays_open(seed):
    chance = random.Random(seed)
    hosts = [f"ep{number}" for number in range(chance.randint(1, 60))]
    open_hosts = set(chance.sample(hosts, chance.randint(1, len(hosts))))
    requests = asking(*chance.sample(sorted(open_hosts), chance.choice((1, len(open_hosts)))))
    granted = grant(requests, len(hosts), open_hosts, chance.sample(hosts, 1)).granted
    assert len(granted) <= max(1, len(hosts) / 10) and open_hosts - set(granted)


def test_each_failed_trial_doubles_the_wait_up_to_four_hours():
    waits, last_failure = [], 0
    for _ in range(6):
        waits.append((trial := next_trial(0, last_failure, 60)) - last_failure)
        last_failure = trial
    assert [wait // 60 for wait in waits] == [15, 30, 60, 120, 240, 240]


@pytest.mark.parametrize(
    ("ad", "well", "failed"),
    [
        ({"JobPid": 7, "ExitCode": 0, "JobDuration": 0.1}, True, False),
        ({"JobPid": 7, "ExitCode": 127, "JobDuration": 0.1}, False, True),
        ({"JobPid": 7, "ExitCode": 1, "JobDuration": 500}, True, False),
        ({"JobPid": 7, "ExitSignal": 11, "JobDuration": 0.1}, False, True),
        ({"JobPid": 7, "ExitSignal": 15, "JobDuration": 3}, False, False),
        ({"ExitCode": 0}, False, True),
    ],
)
def test_how_a_run_went(ad, well, failed):
    assert (run_of(ad).well, run_of(ad).failed) == (well, failed)


def test_a_running_job_must_outlast_the_failures_to_count_as_well():
    slow_failure = run_of({"CompletionDate": 100, "RemoteWallClockTime": 25})
    assert good_starts([slow_failure], [140, 160], now=200, period=60) == [140]


def test_of_a_simulated_pool_only_the_host_that_breaks_is_accused():
    pool = SimulatedPool(100, seed=1).run(0, 3600)
    assert not pool.accused
    pool.broken = 7
    assert {host for host, _ in pool.run(3600, 4200).accused} == {7}
