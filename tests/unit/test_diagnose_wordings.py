"""The less common wordings of the faults' messages, from HTCondor's source across versions."""

import pytest

from tests.unit.logs import cases, diagnose, verdicts, write
from tests.unit.logs.cases import AP, EP, HOST, SLOT, at

NOT_ALLOWED = ("AuthFailure", "NotAllowed", "10.0.3.7")


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        (cases.unreachable(0).replace("connect to <", f"connect to {HOST} <"), ("ClaimFailure", "Reset", HOST)),
        (at(0, "Can't connect to startd at <10.0.3.7:4080>"), ("ClaimFailure", "Unknown", "10.0.3.7")),
        (
            at(0, f"Unknown reply from startd when requesting claim {SLOT} {EP} for kim 12.0"),
            ("ClaimFailure", "ConnectionClosed", HOST),
        ),
        (at(0, "DaemonCore: PERMISSION DENIED for 0 via UDP from host <10.0.3.7:4080>"), NOT_ALLOWED),
        (
            at(0, "PERMISSION DENIED to kim@pool from host 10.0.3.7 for unspecified operation, access level WRITE"),
            NOT_ALLOWED,
        ),
        (
            at(0, "Error sending update to the collector cm.example.org <10.0.0.1:9618>: Failed to connect"),
            ("CollectorUnreachable", "Unknown", "cm.example.org"),
        ),
        (
            "".join(at(second, f"slot1: Failed to send Alive to schedd {AP} for job 12.0 id x") for second in (0, 60)),
            ("OrphanedClaim", "ScheddUnreachable", None),
        ),
        (
            cases.event(21, 0, "Error from starter on <10.0.3.7:4080>:", "Failed to open the job's input"),
            ("ShadowException", "StarterError", "10.0.3.7"),
        ),
    ],
    ids=range(8),
)
def test_each_wording_is_known(tmp_path, log, verdict):
    assert verdicts(diagnose(write(tmp_path, {"log": log}))) == {verdict}


def test_an_exception_whose_words_were_left_out_counts_as_the_same_one_again(tmp_path):
    again = cases.event(1, 5, "Job executing on host: <10.0.3.9:9618>") + cases.event(7, 6, "Shadow exception!")
    (finding,) = diagnose(write(tmp_path, {"job.log": cases.executing(0) + cases.exception(1) + again}))["findings"]
    assert (finding["cause"], finding["host"], finding["count"]) == ("StarterError", HOST, 2)
