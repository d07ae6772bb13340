"""What the product costs, beside its baselines, on real daemons: `python -m benchmarks [PART...]`."""

import os
import platform
import sys

from benchmarks import conditions, history, pool_view, saved_logs, schedd_hook, startd_hook
from tests.accounts import make_accounts

PARTS = {
    "schedd": schedd_hook,
    "conditions": conditions,
    "startd": startd_hook,
    "pool": pool_view,
    "history": history,
    "logs": saved_logs,
}


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"no such part: {', '.join(unknown)}; there are {', '.join(PARTS)}")
    make_accounts()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured | Baseline | Target | Holds |\n|---|---|---|---|---|")
    missed = 0
    for name in names or PARTS:
        for row in PARTS[name].measure():
            print(f"| {' | '.join(row[:-1])} | {'yes' if row.holds else 'NO'} |", flush=True)
            missed += not row.holds
    return bool(missed)


sys.exit(main(sys.argv[1:]))
