"""Makes every fault at a site with default timers and healthy work: `./dev drill site`.

Healing is set to SAFE. The drill prints when each fault was found, announced and over, and fails if a target is missed.
"""

import argparse
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.site import faults
from benchmarks.site.record import Record
from benchmarks.site.results import PERIOD, Results
from htcondor_medic.lab.interrupts import run_within
from tests.accounts import make_accounts
from tests.site import Site, Workload

LONGEST = 19 * 60
"""From the site's start to the end of the last wait, in seconds."""
_BETWEEN_FAULTS = 5


def drill(site, options):
    faults.add_hosts(site)
    record = Record(site, LONGEST)
    site.start()
    record.say(f"{len(site.hosts)} hosts are up")
    try:
        work, loads = make_faults(site, record, options.seed)
    finally:
        for name, host in site.hosts.items() if options.logs else ():
            shutil.copytree(host.folder / "log", options.logs / name, ignore_dangling_symlinks=True)
            shutil.copytree(host.work, options.logs / name / "work")
    print(f"HTCondor {options.htcondor}, {os.cpu_count()} cores; the load was at most {max(loads):.1f}.\n")
    return show(Results(record, work, options.htcondor))


def make_faults(site, record, seed):
    """Gives the workload, and samples of the machine's load."""
    loads, running = [], []

    def watch_until(condition, seconds):
        def look():
            record.note_updates()
            loads.append(os.getloadavg()[0])
            return condition()

        record.wait(look, seconds, every=10)

    def is_all_over():
        """Raises the error of any fault that could not be made."""
        return len([each.result() for each in running if each.done()]) == len(running)

    def is_all_cleared():
        return all(record.told("cleared", each.sign) for each in record.incidents.values())

    with Workload(site["ap"], backlog=50, seed=seed) as work, ThreadPoolExecutor(len(faults.ALL)) as threads:
        try:
            for make in faults.ALL:
                running.append(threads.submit(make, site, record, work))
                record.pause(_BETWEEN_FAULTS)
            watch_until(is_all_over, LONGEST)
        finally:
            record.stop.set()
    record.stop.clear()
    watch_until(is_all_cleared, 3 * PERIOD)
    return work, loads


def show(results):
    print(
        "| Fault made | Finding | Opened after | Announced after | Over after | Then cleared after |\n"
        + "|---" * 6
        + "|"
    )
    for row in results.timeline():
        print(f"| {' | '.join(row)} |")
    targets = results.targets()
    print("\n| From the making of the fault | Measured | Target | Holds |\n" + "|---" * 4 + "|")
    for result in targets:
        print(f"| {' | '.join(result[:3])} | {'yes' if result.holds else 'NO'} |")
    for result in (result for result in targets if result.details):
        print(f"\n{result.what}", *result.details, sep="\n  ")
    return all(result.holds for result in targets)


def main():
    parser = argparse.ArgumentParser(prog="./dev drill site", description=__doc__)
    parser.add_argument("seed", nargs="?", type=int, default=1, help="of the healthy work")
    parser.add_argument("--htcondor", choices=("25", "23"), default="25", help="the daemons' major version")
    parser.add_argument("--logs", type=Path, metavar="DIRECTORY", help="keep each host's logs in this new directory")
    options = parser.parse_args()
    make_accounts()
    try:
        run_within(
            lambda: Site("MEDIC_HEAL = SAFE", short_timers=False, version=options.htcondor),
            lambda site: sys.exit(not drill(site, options)),
        )
    except KeyboardInterrupt:
        sys.exit("Interrupted. The site is gone.")


if __name__ == "__main__":
    main()
