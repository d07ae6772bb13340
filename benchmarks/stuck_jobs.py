"""Makes everyday troubles on real daemons, and scores what their owner is told: `python -m benchmarks.stuck_jobs`."""

import argparse
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed

from htcondor_medic.errors import MedicError
from tests.accounts import make_accounts
from tests.pool.stuck_jobs import CASES
from tests.pool.stuck_jobs.case import observe, stage_for

RIGHT, INCOMPLETE, WRONG = "right", "incomplete", "wrong"
LEAST_RIGHT = 52


def grade(case, answer, amiss):
    """Wrong: it says to wait where that cannot help, or it blames someone else. "I do not know" is only incomplete."""
    if not amiss:
        return RIGHT
    if not answer:
        return INCOMPLETE
    promises_too_much = answer["waiting_helps"] is True and case.waiting_helps is not True
    is_sure = answer["who"] != "Unknown"
    names = re.findall(r"\w+", re.sub(r" (\(.*?\)|[^|]*)", "", case.diagnosis))  # without the causes
    is_other = answer["who"] != case.who or answer["diagnosis"] not in names
    return WRONG if promises_too_much or (is_sure and is_other) else INCOMPLETE


def run(cases, version):
    """Cases that share one pool. One whose trouble could not be made has no answer."""
    results, jobs = {}, {}
    try:
        with stage_for(cases[0], version) as stage:
            for case in cases:
                try:
                    jobs[case.title] = case.make(stage)
                except MedicError as error:
                    results[case.title] = None, [f"it could not be made: {error}"]
            for case in cases:
                if case.title in jobs:
                    results[case.title] = observe(case, stage, jobs[case.title])
    except MedicError as error:
        return [(case, *results.get(case.title, (None, [f"its pool failed: {error}"]))) for case in cases]
    return [(case, *results[case.title]) for case in cases]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose title matches")
    parser.add_argument("--version", default="25", help="the daemons' major version")
    parser.add_argument("--everyday", action="store_true", help="run only the cases that count toward the score")
    parser.add_argument("--answers", action="store_true", help="print each answer")
    parser.add_argument("--pools", type=int, default=3, help="how many pools run at once")
    options = parser.parse_args()
    make_accounts()
    cases = [case for case in CASES if re.search(options.pattern, case.title) and case.since <= int(options.version)]
    cases = [case for case in cases if case.everyday or not options.everyday]
    own = sorted(([case] for case in cases if not case.is_shared), key=lambda cases: -cases[0].seconds)
    pools = filter(None, [[case for case in cases if case.is_shared], *own])
    score, others = Counter(), Counter()
    with ThreadPoolExecutor(options.pools) as threads:
        for done in as_completed([threads.submit(run, cases, options.version) for cases in pools]):
            for case, answer, amiss in done.result():
                mark = grade(case, answer, amiss)
                (score if case.everyday else others)[mark] += 1
                print(f"{mark:10} {case.title}" + "".join(f"\n{'':13}{line}" for line in amiss), flush=True)
                if answer and (amiss or options.answers):
                    print(f"{'':13}{answer['reason']} {answer['advice']} {answer['command'] or ''}", flush=True)
    for name, counts in (("Everyday cases", score), ("Other cases", others)):
        print(f"{name}: {sum(counts.values())}; " + ", ".join(f"{counts[m]} {m}" for m in (RIGHT, INCOMPLETE, WRONG)))
    is_short = not options.pattern and score[RIGHT] < LEAST_RIGHT
    return bool(score[WRONG] or others[WRONG] or is_short)


if __name__ == "__main__":
    sys.exit(main())
