"""Like jobs are recognised wherever their ads come from."""

import classad2

from htcondor_medic.condor.classads import to_plain
from htcondor_medic.facts.bad_host import program_of
from htcondor_medic.heal.remedies.steer import CLAUSE
from htcondor_medic.logs.history_file import recent_jobs


def test_a_job_in_the_queue_is_like_its_sibling_in_the_history_file(tmp_path):
    line = 'Requirements = (TARGET.HasCvmfs =?= true) && Site =!= "a" && LoadAvg < 0.5 && regexp("^ep\\d", Machine)\n'
    (tmp_path / "history").write_text(f"{line}*** Offset = 0\n")
    (ended,) = recent_jobs(tmp_path / "history", ["Requirements"], 1 << 16).ads
    queued = to_plain(classad2.parseOne(line), ["Requirements"])
    assert program_of(queued) == program_of(ended) != program_of({})


def test_a_steered_job_is_still_like_the_others():
    steered = to_plain(classad2.ClassAd(f"[Requirements = (Memory > 2) && {CLAUSE}]"), ["Requirements"])
    assert program_of(steered) == program_of({"Requirements": "Memory > 2"})
