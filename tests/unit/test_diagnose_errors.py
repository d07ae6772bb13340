"""The errors of HTCondor's tools. Those in logs/tool-errors.txt were recorded on test pools of versions 23 and 25."""

import re

import pytest

from tests.unit.logs import FOLDER, diagnose, run, write
from tests.unit.logs.cases import at, executing, terminated
from tests.unit.logs.mangling import mail, text_forms

_, *_PARTS = re.split(r"(?m)^==> (.*)\n", (FOLDER / "tool-errors.txt").read_text())
RECORDED = dict(zip(_PARTS[::2], _PARTS[1::2]))
NO_QUEUE = "Submitting job(s)\nERROR: Failed to connect to local queue manager\n"
WRITTEN = {
    "credmon": "Submitting job(s)Failed to process job credential requests: 'store_cred of Kerberos credential failed"
    " - The credmon did not process credentials within the timeout period'; BAILING OUT.\n",
    "deadline": f"{NO_QUEUE}AUTHENTICATE:1003:Failed to authenticate with any method\n"
    "AUTHENTICATE:1006:exceeded 1740823200 deadline during authentication\n",
    "denied": f'{NO_QUEUE}SECMAN:2010:Received "DENIED" from server for user kim@example.org using method FS.\n',
}
"""After the messages in HTCondor's source."""
ERRORS = {**RECORDED, **WRITTEN}
EXPECTED = {
    "25 rule": ("RefusedByPolicy SubmitRule", "Owner", "Submit requirement Proj not met"),
    "25 rule-reason": ("RefusedByPolicy SubmitRule", "Owner", "No job may ask for more than 90 GB"),
    "25 per-owner": ("Limit JobsPerOwner", "Owner", "MAX_JOBS_PER_OWNER"),
    "25 per-submission": ("Limit JobsPerSubmission", "Owner", "MAX_JOBS_PER_SUBMISSION"),
    "25 disabled": ("RefusedByPolicy User", "Admin", "over quota"),
    "25 root": ("RefusedByPolicy User", "Admin", "User record"),
    "25 badline": ("Failed SubmitFile", "Owner", "Line 4"),
    "23 badline": ("Failed SubmitFile", "Owner", "Line 4"),
    "25 noexe": ("Failed SubmitFile", "Owner", "nope"),
    "23 noexe": ("Failed SubmitFile", "Owner", "nope"),
    "25 nodir": ("Failed SubmitFile", "Owner", "No such directory"),
    "25 nofile": ("Failed SubmitFile", "Owner", "absent.sub"),
    "25 syntax": ("Failed SubmitFile", "Owner", "Parse error"),
    "25 proxy": ("Failed SubmitProxy", "Owner", "proxy"),
    "25 dag-exists": ("Failed DagFilesExist", "Owner", "post.dag.condor.sub"),
    "25 off-q": ("DaemonDown NoAddress", "Admin", "the schedd on ap.example.org"),
    "25 off-submit": ("DaemonDown NoAddress", "Admin", "the schedd on the access point"),
    "25 off-rm": ("DaemonDown NoAddress", "Admin", "why the removal fails"),
    "25 off-qedit": ("DaemonDown NoAddress", "Admin", "why the edit fails"),
    "25 down-q": ("DaemonDown NoAddress", "Admin", "the schedd on the access point"),
    "23 down-q": ("DaemonDown NoAddress", "Admin", "the schedd on the access point"),
    "25 down-restart": ("DaemonDown NoAddress", "Admin", "the master"),
    "25 q-name": ("Unexplained NameNotListed", "Unknown", "no record of schedd"),
    "25 rm-name": ("Unexplained NameNotListed", "Unknown", "schedd localhost"),
    "25 submit-name": ("Unexplained NameNotListed", "Unknown", "nope@localhost"),
    "25 oauth": ("DaemonDown NoAddress", "Admin", "the credd on ap.example.org"),
    "23 oauth": ("DaemonDown NoAddress", "Admin", "the credd"),
    "25 stale-q": ("DaemonDown NoConnection", "Admin", "the schedd on ap.example.org"),
    "25 stale-rm": ("DaemonDown NoConnection", "Admin", "why the removal fails"),
    "25 stale-submit": ("DaemonDown NoConnection", "Admin", "why the submission fails"),
    "25 hung-q": ("ScheddUnresponsive Unknown", "Admin", "ap.example.org"),
    "23 hung-q": ("ScheddUnresponsive Unknown", "Admin", "ap.example.org"),
    "25 hung-rm": ("ScheddUnresponsive Unknown", "Admin", "why the removal fails"),
    "23 hung-rm": ("ScheddUnresponsive Unknown", "Admin", "why the removal fails"),
    "credmon": ("DaemonDown CredmonSilent", "Admin", "why the submission fails"),
    "deadline": ("ScheddUnresponsive SlowAuthentication", "Admin", "a timeout, not a refusal"),
    "denied": ("AuthFailure DeniedByPeer", "Admin", "authenticates as kim@example.org"),
    "25 down-rm": ("Unexplained ToolError", "Unknown", "CEDAR:6001"),
    "25 noauth": ("Unexplained ConnectionClosed", "Unknown", "SECMAN:2011"),
    "23 root": ("Unexplained ToolError", "Unknown", "Cannot allocate a cluster id"),
    "25 noconfig": ("Unexplained ToolError", "Unknown", "CONDOR_CONFIG"),
    "25 off": ("Unexplained ToolError", "Unknown", "DENIED"),
    "25 rm-none": ("Unexplained ToolError", "Unknown", "cluster 999"),
}
HEALTHY = executing(0) + terminated(600)


def told(report):
    """Each finding and each answer for a command, as its kind, who must act, and its reason."""
    parts = [*report["findings"], *(answer for answer in report["answers"] if not answer["job_count"])]
    return [(f"{one.get('fault') or one['diagnosis']} {one['cause']}", one["who"], one["reason"]) for one in parts]


@pytest.mark.parametrize("name", EXPECTED)
def test_an_error_is_named_and_is_not_ok(tmp_path, name):
    report = diagnose(write(tmp_path, {"terminal": ERRORS[name]}) / "terminal")
    ((kind, who, reason),) = told(report)
    assert (kind, who) == EXPECTED[name][:2] and EXPECTED[name][2] in reason and report["status"] != "OK"


@pytest.mark.parametrize("name", EXPECTED)
def test_an_error_is_the_same_in_a_mail_beside_a_healthy_log(tmp_path, name):
    forms = text_forms([80])
    for form in ("quoted", "indented", "CRLF", "wrapped at 80 with ''"):
        paste = forms[form](ERRORS[name])
        folder = write(tmp_path, {"mail": mail({"job.log": HEALTHY, "output": paste}, False)})
        assert [kind for kind, _, _ in told(diagnose(folder))] == [EXPECTED[name][0]], form
    assert not run(folder)[1].startswith("MEDIC OK")


@pytest.mark.parametrize(
    "error",
    [
        "ERROR: The moon is in the wrong phase",
        "$ condor_release 12.0\n\nJob 12.0 not found",
        "htcondor2.HTCondorException: The moon is in the wrong phase",
    ],
)
def test_an_error_that_is_not_understood_is_quoted_and_is_unknown(tmp_path, error):
    for text in (error, mail({"job.log": HEALTHY, "output": error}, False)):
        report = diagnose(write(tmp_path, {"paste": text}) / "paste")
        ((kind, _, reason),) = told(report)
        assert (report["status"], kind) == ("Unknown", "Unexplained ToolError") and error.split("\n")[-1] in reason


@pytest.mark.parametrize(
    "text",
    [
        RECORDED["25 warn"],
        "ERROR: the program of a job wrote this\n",
        at(0, "Negotiating for owner: kim", "ERROR: a routine line of a daemon"),
        "Hello,\nI think that I once saw ERROR: Can't find address of local schedd on my laptop.\n",
    ],
    ids=["a warning", "a job's stderr", "a daemon's log", "prose"],
)
def test_what_is_no_error_of_a_tool_is_quiet(tmp_path, text):
    report = diagnose(write(tmp_path, {"job.log": HEALTHY, "other": text}))
    assert report["status"] == "OK" and not told(report)


def test_a_site_may_give_its_reason_in_the_first_person(tmp_path):
    text = "ERROR: Failed to commit job submission into the queue.\nERROR: We need the name of your project.\n"
    ((kind, _, reason),) = told(diagnose(write(tmp_path, {"paste": text})))
    assert kind == "RefusedByPolicy SubmitRule" and "name of your project" in reason


def test_an_error_that_names_no_daemon_is_the_schedds_after_a_command_that_asks_one(tmp_path):
    error = "SECMAN:2007:Read failure during security negotiation.\n"
    ((kind, _, reason),) = told(diagnose(write(tmp_path, {"paste": f"$ condor_rm -forcex 12.0\n{error}"})))
    assert kind == "ScheddUnresponsive Unknown" and reason.endswith("That is why the removal fails.")
    ((kind, _, _),) = told(diagnose(write(tmp_path, {"paste": f"$ condor_userprio\n{error}"})))
    assert kind == "Unexplained ToolError"


def test_an_error_that_another_program_has_logged_counts(tmp_path):
    log = "2025-03-01 10:00:01,123 condor_submit failed: stderr: ERROR: Can't find address of local schedd\n"
    assert [kind for kind, _, _ in told(diagnose(write(tmp_path, {"workflow.log": log})))] == ["DaemonDown NoAddress"]


def test_a_name_that_may_be_mistyped_is_unknown_and_blames_no_daemon(tmp_path):
    report = diagnose(write(tmp_path, {"paste": RECORDED["25 q-name"]}) / "paste")
    assert (report["status"], report["findings"]) == ("Unknown", [])
