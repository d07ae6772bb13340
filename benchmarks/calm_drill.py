"""A pool of several hosts where nothing is broken and everything is untidy, with every remedy on.

It passes if there is no finding and no action, `check` and `cq --why` give no false answer, and every job ends as it
would have without the hooks. The events are in calm/.
"""

import argparse
import random
import sys
import threading
import time

from benchmarks.calm.events import BY_ADMINS, BY_USERS
from benchmarks.calm.record import Record
from benchmarks.calm.site import GRACE, PERIOD, Over, Site
from htcondor_medic.lab import release
from htcondor_medic.lab.interrupts import run_within
from tests.accounts import make_accounts

MAX_JOBS = 70
"""Users wait while the queues hold this many jobs, so that a slow machine does not fall ever further behind."""
TIME_TO_FINISH = 600


def in_rounds(events, chance):
    """Every event once, in a random order, and then again. Each comes with its own source of chance."""
    while True:
        for event in chance.sample(events, len(events)):
            yield event, random.Random(chance.random())


class Drill:
    def __init__(self, site, minutes, seed, only):
        self._site, self._minutes, self._seed = site, minutes, seed
        self._by_users, self._by_admins = (
            [event for event in events if not only or event.__name__ in only] for events in (BY_USERS, BY_ADMINS)
        )
        self._record, self._threads = Record(site), []

    def run(self):
        """Says whether it has passed."""
        self._site.start()
        asking = self._in_thread("asking", self._record.answers.ask_until_over if self._site.hooks else lambda: None)
        try:
            self._make_events()
            self._let_the_jobs_end()
        finally:
            self._site.over.set()
            for thread in (asking, *self._threads):
                thread.join()
        passed = self._record.report({event.__name__: event.__doc__ for event in (*self._by_users, *self._by_admins)})
        print("\nPassed." if passed else f"\nFailed. The logs are in {self._record.keep_logs()}")
        return passed

    def _make_events(self):
        chance = random.Random(self._seed)
        by_users = in_rounds(self._by_users, random.Random(chance.random()))
        by_admins = in_rounds(self._by_admins, random.Random(chance.random()))
        end, admin = time.monotonic() + 60 * self._minutes, None
        while time.monotonic() < end:
            if self._by_users and self._queued() < MAX_JOBS:
                self._begin(*next(by_users))
            if self._by_admins and not (admin and admin.is_alive()) and chance.random() < 0.4:
                admin = self._begin(*next(by_admins))
            self._watch(chance.uniform(3, 10))

    def _let_the_jobs_end(self):
        print("Waiting for the jobs to end", file=sys.stderr)
        end = time.monotonic() + TIME_TO_FINISH
        while any(thread.is_alive() for thread in self._threads) or self._queued():
            if time.monotonic() > end:
                self._record.errors.append(f"events or jobs were still under way {TIME_TO_FINISH} s after the end")
                break
            self._watch(PERIOD)
        self._watch(GRACE + 2 * PERIOD)

    def _begin(self, event, chance):
        print(f"{time.strftime('%T')} {event.__doc__}", file=sys.stderr)
        self._record.events[event.__name__] += 1
        self._threads.append(self._in_thread(event.__name__, lambda: event(self._site, chance)))
        return self._threads[-1]

    def _in_thread(self, name, work):
        def run():
            try:
                work()
            except Over:
                pass
            except Exception as error:
                self._record.errors.append(f"{name}: {error!r}")

        thread = threading.Thread(target=run, name=name)
        thread.start()
        return thread

    def _watch(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._record.read_ads()
            time.sleep(min(left, PERIOD / 2))

    def _queued(self):
        listing = ("condor_q", "-allusers", "-af", "ClusterId")
        return sum(len(self._site.run(ap, *listing).split()) for ap in ("ap1", "ap2"))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calm_drill", description=__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=20)
    parser.add_argument("seed", nargs="?", type=int, default=1)
    parser.add_argument("--without-hooks", action="store_true", help="check the expected endings on HTCondor alone")
    parser.add_argument("--htcondor", choices=release.SUITES, default="25", help="the major version of the daemons")
    names = [event.__name__ for event in (*BY_USERS, *BY_ADMINS)]
    parser.add_argument("--only", nargs="+", choices=names, metavar="EVENT", help="make only these: %(choices)s")
    options = parser.parse_args()
    make_accounts()
    try:
        run_within(
            lambda: Site.made(not options.without_hooks, options.htcondor),
            lambda site: sys.exit(not Drill(site, options.minutes, options.seed, options.only).run()),
        )
    except KeyboardInterrupt:
        sys.exit("Interrupted. The pool is gone.")


if __name__ == "__main__":
    main()
