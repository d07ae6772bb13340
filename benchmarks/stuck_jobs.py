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
from tests.pool.stuck_jobs.on_site import SCENES
from tests.pool.stuck_jobs.on_site.case import FALSE_ALARM, QUIET, RIGHT, SILENT, VAGUE, WRONG
from tests.pool.stuck_jobs.on_site.drill import NOT_MADE, play

INCOMPLETE = "incomplete"
LEAST_RIGHT, LEAST_RIGHT_ON_THE_SITE = 52, 60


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
    parser.add_argument("--site", action="store_true", help="run the cases on the site of unlike machines instead")
    options = parser.parse_args()
    make_accounts()
    return on_the_site(options) if options.site else in_plain_pools(options)


def on_the_site(options):
    scenes = [scene._replace(cases=matching(scene.cases, options.pattern)) for scene in SCENES]
    score = Counter()
    with ThreadPoolExecutor(options.pools) as threads:
        for done in as_completed([threads.submit(play, scene) for scene in scenes if scene.cases]):
            for case, mark, amiss, answer in done.result():
                score[mark] += 1
                show(case, mark, amiss, answer, options)
    print("Troubles: " + ", ".join(f"{score[mark]} {mark}" for mark in (RIGHT, VAGUE, SILENT, WRONG)))
    print(f"Healthy cases: {score[QUIET]} quiet, {score[FALSE_ALARM]} false alarms. Cases not made: {score[NOT_MADE]}")
    is_short = not options.pattern and score[RIGHT] < LEAST_RIGHT_ON_THE_SITE
    return bool(score[WRONG] or score[FALSE_ALARM] or score[NOT_MADE] or is_short)


def matching(cases, pattern):
    return [case for case in cases if re.search(pattern, case.title)]


def show(case, mark, amiss, answer, options):
    lines = list(amiss)
    if answer and (amiss or options.answers):
        lines.append("{diagnosis} ({cause}), {who}: {reason} {advice} ".format_map(answer) + (answer["command"] or ""))
        lines += [f"{', '.join(group['hosts'])}: {group['reason']}" for group in answer.get("machines") or ()]
    print(f"{mark:12} {case.title}" + "".join(f"\n{'':15}{line}" for line in lines), flush=True)


def in_plain_pools(options):
    cases = [case for case in matching(CASES, options.pattern) if case.since <= int(options.version)]
    cases = [case for case in cases if case.everyday or not options.everyday]
    own = [[case] for case in cases if not case.is_shared]
    pools = filter(None, [[case for case in cases if case.is_shared], *own])
    score, others = Counter(), Counter()
    with ThreadPoolExecutor(options.pools) as threads:
        for done in as_completed([threads.submit(run, cases, options.version) for cases in pools]):
            for case, answer, amiss in done.result():
                mark = grade(case, answer, amiss)
                (score if case.everyday else others)[mark] += 1
                show(case, mark, amiss, answer, options)
    for name, counts in (("Everyday cases", score), ("Other cases", others)):
        print(f"{name}: {sum(counts.values())}; " + ", ".join(f"{counts[m]} {m}" for m in (RIGHT, INCOMPLETE, WRONG)))
    is_short = not options.pattern and score[RIGHT] < LEAST_RIGHT
    return bool(score[WRONG] or others[WRONG] or is_short)


if __name__ == "__main__":
    sys.exit(main())
