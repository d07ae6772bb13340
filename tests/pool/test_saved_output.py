"""What real tools and logs show gets the diagnosis that `explain` gives live."""

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, report, running_pool
from tests.unit.logs import diagnose, write

JOBS = {
    "Held MissingOutput": "executable = /bin/true\nshould_transfer_files = YES\ntransfer_output_files = absent",
    "Held CannotExecute": "executable = /nonexistent\nskip_filechecks = true",
    "Failed ExitCode": "executable = /bin/false",
    "TooBig Memory": "request_memory = 64TB",
    "NoMatch Requirement": 'requirements = OpSys == "PLAN9"',
}
FORMS = {
    "Held": ["log", "condor_q -long", "condor_q -json", "condor_q -xml", "condor_q -hold", "condor_q -better-analyze"],
    "Failed": ["log", "condor_history -long", "condor_history -json"],
    "TooBig": ["condor_q -better-analyze"],
    "NoMatch": ["condor_q -better-analyze"],
}


def kinds(answers):
    return [f"{answer['diagnosis']} {answer['cause']}" for answer in answers]


@pytest.mark.parametrize("version", ["23", "25"])
def test_each_form_gives_the_live_diagnosis(version, tmp_path):
    with running_pool(version=version, hooks=False) as pool:
        jobs = {kind: pool.submit(f"{description}\nlog = $(Cluster).0.log")[0] for kind, description in JOBS.items()}
        wait_for(lambda: [ad["JobStatus"] for ad in pool.jobs()].count(5) == 2, "the holds", 120)
        wait_for(lambda: pool.run("condor_history", "-af", "ExitCode").stdout.strip(), "the failure", 120)
        for kind, job in jobs.items():
            assert kinds(report(pool, "explain", job, user=ALICE)["answers"]) == [kind]
            for form in FORMS[kind.split()[0]]:
                command = ["cat", pool.work / f"{job}.log"] if form == "log" else [*form.split(), job]
                found = diagnose(write(tmp_path, {"saved": pool.run(*command, user=ALICE).stdout}))
                assert kinds(found["answers"]) == [kind] and found["answers"][0]["jobs"] == [job], form
                assert found["status"] == "OK", form


LIMITS = """
DAEMON_LIST = MASTER COLLECTOR SCHEDD
MAX_JOBS_PER_SUBMISSION = 2
SUBMIT_REQUIREMENT_NAMES = Project
SUBMIT_REQUIREMENT_Project = Project isnt "none"
"""


@pytest.mark.parametrize("version", ["23", "25"])
def test_the_errors_of_real_tools_are_named(version, tmp_path):
    def diagnosed(*command, stdin=""):
        done = pool.run(*command, user=ALICE, check=False, stdin=f"executable = /bin/true\n{stdin}\n")
        found = diagnose(write(tmp_path, {"saved": done.stdout + done.stderr}))
        assert done.returncode and found["status"] != "OK"
        return kinds(found["answers"]) + [f"{one['fault']} {one['cause']}" for one in found["findings"]]

    with running_pool(LIMITS, version=version, hooks=False) as pool:
        assert diagnosed("condor_submit", "-", stdin="queue 3") == ["Limit JobsPerSubmission"]
        assert diagnosed("condor_submit", "-", stdin='+Project = "none"\nqueue') == ["RefusedByPolicy SubmitRule"]
        for tool, *rest in (["q"], ["rm", "1"], ["qedit", "1", "A", "1"], ["submit", "-"], ["reconfig", "-schedd"]):
            mistyped = diagnosed(f"condor_{tool}", "-name", "typo@localhost", *rest, stdin="queue")
            assert mistyped == ["Unexplained NameNotListed"], tool
        pool.run("condor_off", "-schedd")
        wait_for(lambda: "Can't find address" in pool.run("condor_q", check=False).stderr, "the schedd's exit")
        assert diagnosed("condor_q") == diagnosed("condor_submit", "-", stdin="queue") == ["DaemonDown NoAddress"]
