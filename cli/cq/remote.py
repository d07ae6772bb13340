"""The marks of idle jobs on another host's schedd. Its hook's file is out of reach, so `cq` matches them itself."""

from __future__ import annotations

import os

from htcondor_medic.condor.config import Config
from htcondor_medic.store.conditions import StoredConditions

from .arguments import Request

_DEADLINE = 20


def judge_here(request: Request) -> StoredConditions:
    """What the hook would have stored for the listed jobs, or for more. Nothing, if the schedd has no hook."""
    config = Config.load()  # before anything imports the bindings, which end the process over a bad configuration

    from htcondor_medic.conditions.verdict import Condition
    from htcondor_medic.explain.inquiry import hooks_counts, judge_queue
    from htcondor_medic.explain.job_files import own_name
    from htcondor_medic.explain.schedd import find_schedd
    from htcondor_medic.store.marks import marks_of

    name, pool = (request.options.get(option, [None])[-1] for option in ("name", "pool"))
    source = find_schedd(config, name, pool)
    stored, counts = StoredConditions(), hooks_counts(source)
    if counts is None:
        return stored
    ids = [word.rstrip(".") for word in request.words if word[:1].isdigit()]
    owners = [word.partition("@")[0] for word in request.words if not word[:1].isdigit()]
    if not (request.words or request.has("allusers", "all-users", "constraint") or os.geteuid() == 0):
        owners = [own_name()]
    judged, unchecked = judge_queue(source, ids, owners, _DEADLINE)
    stored.marks = marks_of(judged, lambda _: Condition.UNEXPLAINED in counts)[0]
    stored.unchecked = list(map(str, unchecked))
    return stored
