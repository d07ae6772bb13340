"""Everyday troubles, each made on real daemons, with what its owner should be told.

`tests/pool/test_conditions.py` runs the quick ones. `python -m benchmarks.stuck_jobs` runs them all, and scores them.
"""

from tests.pool.stuck_jobs import dags, held, idle, limits, pool_faults, running

CASES = [case for module in (idle, limits, pool_faults, held, running, dags) for case in module.CASES]
