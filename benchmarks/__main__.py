"""What the product costs, beside its baselines, on real daemons: `./dev bench [PART...] [--scale SHARE]`."""

import argparse
import os
import platform
import sys

from benchmarks import conditions, history, pilots, pool_view, saved_logs, schedd_hook, startd_hook
from tests.accounts import make_accounts

PARTS = {
    "schedd": schedd_hook.measure,
    "conditions": conditions.measure,
    "startd": lambda _: startd_hook.measure(),
    "pool": lambda _: pool_view.measure(),
    "history": lambda _: history.measure(),
    "pilots": lambda _: pilots.measure(),
    "logs": lambda _: saved_logs.measure(),
}


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    scale = "for a quick trial of schedd or conditions, from 0.04; the targets are for 1"
    parser.add_argument("--scale", type=float, default=1.0, metavar="SHARE", help=scale)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    make_accounts()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured | Baseline | Target | Holds | The machine's load |\n" + "|---" * 6 + "|")
    missed = 0
    for name in options.parts or PARTS:
        for row in PARTS[name](options.scale):
            print(f"| {' | '.join(row[:-1])} | {'yes' if row.holds else 'NO'} | {os.getloadavg()[0]:.1f} |", flush=True)
            missed += not row.holds
    return bool(missed)


sys.exit(main())
