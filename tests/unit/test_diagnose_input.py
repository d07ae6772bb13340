"""The files that `condor_medic diagnose` is given: packed, rotated, huge, broken, or no logs at all."""

import bz2
import gzip
import json
import lzma
import os
import pty
import random
import subprocess
import sys
import tracemalloc

import pytest

from benchmarks import saved_logs
from htcondor_medic.saved import read as saved
from htcondor_medic.saved.attached import archives
from tests.unit.logs import FOLDER, cases, diagnose, run, verdicts, write

RESET = {("ClaimFailure", "Reset", cases.HOST)}
FAILURE = cases.unreachable(0)
QUIET = cases.at(0, "(pid:600) Number of Active Workers 0")
COMMAND = [sys.executable, "-m", "htcondor_medic", "diagnose"]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_file_is_known_by_its_content(tmp_path, pack):
    assert verdicts(diagnose(write(tmp_path, {"attachment": pack(FAILURE.encode("utf-16"))}))) == RESET


def test_standard_input_is_read_and_no_socket_is_opened():
    program = (
        "import os, sys; from htcondor_medic.cli.main import main\n"
        "sys.addaudithook(lambda event, _: event.startswith(('socket.', 'subprocess.')) and os._exit(99))\n"
        "try: main()\n"
        "finally: assert 'htcondor2' not in sys.modules"
    )
    command = [sys.executable, "-c", program, "diagnose", "--json", "-"]
    done = subprocess.run(command, input=gzip.compress(FAILURE.encode()), capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert json.loads(done.stdout)["findings"][0]["evidence"][0]["source"] == "(standard input)"


@pytest.mark.parametrize("hook", ["htcondor_medic.hooks.__main__", "htcondor_medic.hooks.watcher"])
def test_no_hook_imports_the_package_for_saved_input_or_its_libraries(hook):
    program = f"import sys, {hook}; print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", program], check=True, capture_output=True, text=True
    ).stdout.split()
    assert hook in imported and not {"htcondor_medic.saved", "webencodings", "click", "tarfile"} & set(imported)


@pytest.mark.parametrize("date", ["03/01/25", "3/1"])
@pytest.mark.parametrize(
    "names",
    [
        ("SchedLog.old", "SchedLog"),
        ("SchedLog.10.gz", "SchedLog.2.gz"),
        ("SchedLog-20250301", "SchedLog.txt"),
        ("SchedLog.20250301T100030", "SchedLog.20250301T100130"),
    ],
)
def test_rotated_files_join_oldest_first(tmp_path, names, date):
    texts = (text.replace("03/01/25", date) for text in (FAILURE, cases.started(60)))
    write(tmp_path, dict(zip(names, texts)))
    report = diagnose(*(tmp_path / name for name in reversed(names)))
    assert [finding["resolved"] for finding in report["findings"]] == [True]


def test_a_file_that_is_named_twice_is_read_once(tmp_path):
    write(tmp_path, {"SchedLog": FAILURE})
    assert diagnose(tmp_path, tmp_path / "SchedLog")["findings"][0]["count"] == 1


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\n\n",
        bytes(100_000),
        random.Random(1).randbytes(50_000),
        gzip.compress(b"some notes\n"),
        b"Hello,\nmy condor jobs never start, and the SchedLog is long. Negotiating for days!\n",
        b"2025-03-01 10:00:00 INFO The server is listening on port 80\n" * 2000,
        b'Mar  1 10:00:00 web sshd[5]: ERROR "no such user"\n',
        b'MyType = "Job"\nLastHoldReason = "Job was held. Error from starter on slot1@ep: condor"\n',
        b'{"name": "condor", "values": [1, 2]}\n',
    ],
    ids=range(10),
)
def test_what_is_no_log_exits_3_and_says_so(tmp_path, content):
    status, output = run(write(tmp_path, {"input": content}) / "input")
    assert status == 3 and "no HTCondor log" in " ".join(output.split())


def test_an_empty_folder_and_an_endless_device_exit_3(tmp_path):
    assert run(tmp_path)[0] == run("/dev/zero")[0] == 3


def test_other_files_in_a_folder_are_passed_over_unless_named_as_logs(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert diagnose(write(tmp_path, {"SchedLog": QUIET, "notes": "milk\n"}))["status"] == "OK"
    assert diagnose(write(tmp_path, {"StartLog": b"\x01\x02"}))["status"] == "Unknown"


def test_a_missing_file_is_unknown_and_the_others_are_still_read(tmp_path):
    report = diagnose(write(tmp_path, {"SchedLog": FAILURE}), tmp_path / "absent")
    assert verdicts(report) == RESET
    assert report["unchecked"] == [{"what": str(tmp_path / "absent"), "why": "No such file or directory"}]


def test_a_compressed_file_that_breaks_off_gives_what_it_has_and_is_unknown(tmp_path):
    report = diagnose(write(tmp_path, {"SchedLog.gz": gzip.compress((FAILURE + QUIET * 500).encode())[:-12]}))
    assert verdicts(report) == RESET and "ends early" in report["unchecked"][0]["why"]


def test_a_compressed_bomb_meets_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "FREE_EXPANSION", 1 << 20)
    report = diagnose(write(tmp_path, {"SchedLog.bz2": bz2.compress(QUIET.encode() * 2000) * 100}))
    assert report["status"] == "Unknown" and "200 times its size" in report["unchecked"][0]["why"]


def test_a_huge_line_is_owned_up_to_and_the_lines_after_it_keep_their_numbers(tmp_path):
    report = diagnose(write(tmp_path, {"SchedLog": QUIET + "x" * 3_000_000 + "\n" + FAILURE}))
    assert report["findings"][0]["evidence"][0]["line"] == 4
    assert "8,192 characters" in report["unchecked"][0]["why"]


@pytest.mark.parametrize(
    "text",
    [
        cases.executing(0) + cases.disconnected(9) + cases.lost(10),
        (FOLDER / "starter-killed.json").read_text(),
        (FOLDER / "starter-killed.xml").read_text(),
        cases.unreachable(0).replace(" to startd ", "\n    to startd "),
    ],
    ids=["text", "json", "xml", "wrapped"],
)
def test_no_entry_is_lost_between_the_blocks_of_a_long_log(tmp_path, text):
    copies = 2 * saved.BLOCK // len(text) + 9
    once = diagnose(write(tmp_path, {"log": text}))["findings"][0]["evidence"][0]
    (finding,) = diagnose(write(tmp_path, {"log": text * copies}))["findings"]
    assert finding["count"] == copies
    assert finding["evidence"][-1]["line"] == once["line"] + (copies - 1) * text.count("\n")


def test_a_busy_pools_logs_show_only_their_one_bad_host(tmp_path):
    saved_logs.write_logs(tmp_path, 8_000_000)
    report = diagnose(tmp_path)
    assert verdicts(report) == {("ClaimFailure", "Reset", "ep13.example.org")} and not report["unchecked"]


def test_memory_does_not_grow_with_the_log(tmp_path):
    peaks = []
    for megabytes in (2, 8):
        write(tmp_path, {"SchedLog": (FAILURE + QUIET * 200) * 85 * megabytes})
        tracemalloc.start()
        assert verdicts(diagnose(tmp_path)) == RESET
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + (1 << 20)


def test_a_terminal_shows_progress_and_the_output_stays_clean(tmp_path):
    write(tmp_path, {"SchedLog": QUIET * 400_000})
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        with subprocess.Popen([*COMMAND, "--json", tmp_path], stdout=subprocess.PIPE, stderr=terminal) as process:
            assert json.loads(process.communicate(timeout=120)[0])["status"] == "OK"
        terminal.write(b".")
        terminal.flush()
        assert b"Reading" in screen.read(4096)
