"""66 troubles and 15 healthy cases on the site of `tests/site`.

`python -m benchmarks.stuck_jobs --site` scores them.
"""

from tests.pool.stuck_jobs.on_site import closed_machines, ended, healthy, held, never_match, transfers, waiting

SCENES = [
    scene
    for module in (healthy, held, ended, never_match, transfers, waiting, closed_machines)
    for scene in module.SCENES
]
