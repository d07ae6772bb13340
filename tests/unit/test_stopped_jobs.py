"""Whom the answers for held and ended jobs blame, and what they quote."""

import os
import time

import pytest

from htcondor_medic.conditions.facts import Facts, Files
from htcondor_medic.conditions.rules import judge
from htcondor_medic.conditions.rules.evictions import EVICTIONS
from htcondor_medic.conditions.words import quoted
from htcondor_medic.explain import job_files
from htcondor_medic.facts.holds import FIRST_VACATE_CODE, Code
from tests.unit.from_ads import answers_from_ads

NOW = 1_800_000_000
JOB = {"ClusterId": 1, "ProcId": 0, "JobUniverse": 5, "Iwd": "/home/a", "Cmd": "run.sh", "Err": "err"}
URL = "Transfer input files failure at execution point slot1@ep1 using protocol http. Details: {} ( URL file = {} )"
NOT_OPENED = "Error from slot1@ep1: Failed to open '{}/o' as standard output: No such file or directory (errno 2)"
SHARED = {"ShouldTransferFiles": "NO", "LastRemoteHost": "slot1@ep1"}


def held(code, subcode=0, reason="", **ad):
    return {**JOB, "JobStatus": 5, "HoldReasonCode": code, "HoldReasonSubCode": subcode, "HoldReason": reason, **ad}


def failed(code=1, **ad):
    return {**JOB, "JobStatus": 4, "ExitCode": code, **ad}


def told(ad, **files):
    verdict = judge(ad, Facts(NOW, files={"1.0": Files(**files)}))
    return (
        f"{verdict.cause} {verdict.who.value}",
        f"{verdict.reason} {verdict.advice.text} {list(map(' '.join, verdict.advice.commands))}",
    )


@pytest.mark.parametrize(
    ("ad", "files", "blame", "says"),
    [
        (held(13, 256, URL.format("returned error: 404", "http://s/a")), {}, "UrlTransfer Owner", "does not exist"),
        (held(12, 256, URL.format("returned error: 403", "http://s/a")), {}, "UrlTransfer Owner", "refuses access"),
        (held(13, 256, URL.format("returned error: 503", "http://s/404/a")), {}, "UrlTransfer Unknown", "is down"),
        (held(13, 256, URL.format("lack of progress", "https://ssl/a")), {}, "UrlTransfer Unknown", "does not answer"),
        (held(7, 2, NOT_OPENED.format("/home/a"), **SHARED), {}, "MissingMount Admin", "not on ep1"),
        (held(7, 2, NOT_OPENED.format("/data"), **SHARED), {"had_path": True}, "MissingMount Admin", "/data"),
        (held(7, 2, NOT_OPENED.format("/data"), **SHARED), {"had_path": False}, "StandardFile Owner", "Fix that path"),
        (held(7, 2, NOT_OPENED.format("/data"), **SHARED), {}, "StandardFile Unknown", "lacks it too"),
        (
            held(6, 13, "Permission denied"),
            {"lacks_execute_bit": True},
            "CannotExecute Owner",
            "chmod +x /home/a/run.sh",
        ),
        (
            held(13, 21, "reading from file /l: (errno 21) Is a directory- No symlinks."),
            {},
            "UnreadableInput Owner",
            '"No symlinks"',
        ),
        (held(4, 0, "not available", OAuthServicesNeeded="scitokens"), {}, "Credential Owner", "token for scitokens"),
        (held(36, -1, "failed to upload", TransferCheckpoint="s.ckpt"), {}, "Checkpoint Owner", "(s.ckpt)"),
        (held(49, 0, "no such group"), {}, "PrimaryGroup Owner", "primary_unix_group"),
        (held(21, 101, "too much", RequestCpus=2), {}, "SitePolicy Owner", "more than the 2 cores"),
        (
            {**JOB, "JobStatus": 1, "NumShadowStarts": 3, "x509userproxy": "p"},
            {"has_proxy": False},
            "MissingProxy Owner",
            "/home/a/p does not exist",
        ),
        (
            {**JOB, "JobStatus": 2, "x509userproxy": "p", "x509UserProxyExpiration": NOW - 83},
            {},
            "ExpiredProxy Owner",
            "expired 83 s ago",
        ),
        (
            {**JOB, "JobStatus": 2, "x509userproxy": "p", "x509UserProxyExpiration": NOW + 83},
            {},
            "Executing Nobody",
            "nothing to do",
        ),
        (
            {
                **JOB,
                "JobStatus": 2,
                "TransferringInput": True,
                "JobCurrentStartDate": NOW - 420,
                "TransferPlugins": "s=p.sh",
            },
            {},
            "TransferringInput Owner",
            "no progress",
        ),
        (failed(137, RequestMemory=256), {}, "ExitCode Owner", "SIGKILL most often means that memory ran out"),
        (failed(85), {}, "ExitCode Owner", "checkpoint_exit_code = 85"),
        (
            failed(),
            {"error_lines": ("RuntimeError: No CUDA GPUs are available",)},
            "ExitCode Owner",
            "asked for no GPU",
        ),
        (failed(), {"error_lines": ("KeyError: 'PATH'",)}, "ExitCode Owner", "getenv"),
        (
            failed(255, ContainerImage="a.sif"),
            {"error_lines": ("FATAL: /srv/run.sh: no such file or directory",), "first_line": "#!/bin/bash"},
            "ExitCode Owner",
            "lacks its interpreter, /bin/bash",
        ),
    ],
)
def test_the_right_side_is_blamed(ad, files, blame, says):
    found, words = told(ad, **files)
    assert found == blame and says in words, words


@pytest.mark.parametrize("code", [code for code in Code if code], ids=lambda code: code.name)
def test_every_code_has_words_and_keeps_htcondors_own(code):
    if code >= FIRST_VACATE_CODE:
        assert code in EVICTIONS
    elif code not in (Code.SubmittedOnHold, Code.SpoolingInput):
        blame, words = told(held(code.value, 0, "its own words"))
        assert not blame.startswith("Other") and "its own words" in words


def test_a_long_quote_keeps_its_cause():
    assert quoted("Error from slot1: " + "very " * 200 + "no such file").endswith('very no such file".')


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Warning: lib not found",
            "> bash: samtools: command not found",
            "Error in rule a:",
            "At least one job did not complete successfully.",
        ],
        [
            "Traceback (most recent call last):",
            '  File "a.py", line 1',
            "> ValueError: bad",
            "12:00 - INFO - End worker",
        ],
        ["reading", "> fatal: not a repository", "done"],
        ["> dask - INFO - Timed out starting worker", "dask - INFO - End worker"],
        ["one", "> two"],
    ],
)
def test_the_line_that_is_the_error_is_quoted(lines):
    (error,) = (line[2:].rstrip(".") for line in lines if line.startswith("> "))
    assert f'"{error}"' in told(failed(), error_lines=tuple(line.removeprefix("> ") for line in lines))[1]


def test_unlike_failures_get_answers_of_their_own():
    files = {
        f"{at}.0": Files(error_lines=(line,)) for at, line in enumerate(["KeyError: 1", "KeyError: 2", "OSError: x"])
    }
    answers = answers_from_ads([failed(ClusterId=at) for at in range(3)], NOW, files=files)
    assert [answer.job_count for answer in answers] == [2, 1]
    urls = [held(13, 256, URL.format(f"error: {status}", "http://s/a"), ClusterId=status) for status in (404, 503)]
    assert len(answers_from_ads(urls, NOW)) == 2


def test_an_error_file_that_a_later_job_wrote_is_not_quoted(tmp_path):
    (tmp_path / "err").write_text("KeyError: 1\n")
    written = os.stat(tmp_path / "err").st_mtime
    for ended, lines in ((written, ("KeyError: 1",)), (written - 3600, ())):
        ad = failed(Iwd=str(tmp_path), Owner=job_files.own_name(), QDate=time.time() - 9000, CompletionDate=ended)
        assert job_files.read([ad], is_on_access_point=False)["1.0"].error_lines == lines


def test_the_json_has_what_it_used_against_what_it_asked_for():
    run = {"NumJobStarts": 1, "JobCurrentStartExecutingDate": NOW - 100, "CompletionDate": NOW, "RemoteUserCpu": 50}
    (answer,) = answers_from_ads([failed(0, RequestCpus=4, RequestMemory=16384, MemoryUsage=3, **run)], NOW)
    assert answer.to_dict()["usage"] == {
        "asked": {"cpus": 4, "memory_mb": 16384},
        "used": {"cpus": 0.5, "memory_mb": 3},
    }
