"""Following a live log from pass to pass."""

import itertools
import os
import shutil
import time

import pytest

from htcondor_medic.condor.deadline import Budget
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import MESSAGES
from htcondor_medic.logs import tail, timestamps
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.scanner import Scanner

NOW = int(time.time()) - 30
STAMP = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(NOW))


class Log:
    """A ShadowLog in which each line is one job's failure, and the hook that follows it."""

    def __init__(self, folder, time_format=""):
        self.path, self.time_format = folder / "ShadowLog", time_format
        self.history, self.position = LogHistory(live=True), None
        self._jobs, self._clock = itertools.count(1), itertools.count(NOW)
        self.path.touch()

    def line(self, header=STAMP):
        return f'{header} ({next(self._jobs)}.0) (77): ERROR "Error from slot1@ep: no" at line 1 in file shadow.cpp\n'

    def append(self, text):
        with self.path.open("ab") as file:
            file.write(text if isinstance(text, bytes) else text.encode())
        os.utime(self.path, (next(self._clock),) * 2)

    def fail(self, jobs=1):
        self.append("".join(self.line() for _ in range(jobs)))

    def rotate(self, suffix):
        self.path.rename(f"{self.path}{suffix}")
        self.path.touch()

    def follow(self, seconds=60):
        scanner = Scanner(MESSAGES, self.history, "", "shadow", self.time_format)
        self.position, skipped = tail.follow(self.path, self.position, scanner, Budget(seconds))
        return skipped

    @property
    def series(self):
        (series,) = self.history.failures.series.values()
        return series

    @property
    def seen(self):
        """Each job as often as it was read."""
        return [int(float(job)) for job, failures in self.series.jobs.items() for _ in range(failures.times)]


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path)
    log.fail(4)
    assert log.follow() == ""
    return log


def test_each_line_is_read_once_and_cited_by_its_number(log):
    log.follow()
    log.fail(2)
    assert log.follow() == ""
    assert log.seen == [1, 2, 3, 4, 5, 6]
    assert log.series.quotes[-1][:2] == ("ShadowLog", 6)


def test_a_half_written_line_waits_for_its_end(log):
    line = log.line()
    log.append(line[:50])
    log.follow()
    assert log.seen == [1, 2, 3, 4]
    log.append(line[50:])
    log.follow()
    assert log.seen == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("suffixes", [[".old"], [".1"], ["-20250301"], [".20250301T101500", ".20250301T101530"]])
def test_no_line_is_lost_or_repeated_over_rotation(log, suffixes):
    for suffix in suffixes:
        log.fail()
        log.rotate(suffix)
    log.fail()
    assert log.follow() == log.follow() == ""
    assert log.seen == list(range(1, 6 + len(suffixes)))


def test_a_rotation_just_before_a_pass_is_not_read_again_by_the_next(log):
    log.fail()
    log.rotate(".old")
    os.utime(log.path, (os.stat(f"{log.path}.old").st_mtime,) * 2)
    assert log.follow() == ""
    log.fail(3)
    log.rotate(".20250301T101500")
    assert log.follow() == ""
    assert log.seen == list(range(1, 9))


def test_a_log_that_is_copied_and_truncated_loses_nothing(log):
    log.fail()
    shutil.copy2(log.path, f"{log.path}.1")
    os.truncate(log.path, 0)
    log.fail()
    assert log.follow() == ""
    assert log.seen == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("jobs", [1, 9])
def test_a_truncated_log_is_read_from_its_start_even_if_it_has_grown_past_the_old_end(log, jobs):
    os.truncate(log.path, 0)
    log.fail(jobs)
    log.follow()
    assert log.seen == list(range(1, 5 + jobs))


def test_lines_that_were_rotated_away_unread_are_owned_up_to(log):
    for _ in range(2):
        log.fail(5)
        log.rotate(".old")
    assert "rotated and deleted" in log.follow()
    assert log.seen == [1, 2, 3, 4, 10, 11, 12, 13, 14]


def test_a_flood_is_read_from_its_newest_part_and_the_rest_is_owned_up_to(log, monkeypatch):
    monkeypatch.setattr(tail, "MAX_GAIN", 1000)
    log.fail(3000)
    assert log.follow() == "skipped 0.3 MB of the 0.3 MB that it gained"
    assert log.seen[-1] == 3004 and len(log.seen) < 20


def test_a_pass_with_no_time_left_says_what_it_skipped(log):
    log.fail(3000)
    assert log.follow(seconds=0).startswith("skipped 0.3 MB")


def test_bytes_that_are_no_text_and_a_huge_line_do_not_hide_what_follows(log):
    log.append(b"\xff\xfe\0" * 400_000 + b"\n")
    log.fail()
    log.follow()
    assert log.seen == [1, 2, 3, 4, 5]


def test_a_message_that_a_job_ad_quotes_is_not_believed(log):
    log.append(log.line("Arguments ="))
    log.follow()
    assert log.seen == [1, 2, 3, 4]


def test_a_pipe_in_place_of_the_log_is_an_error_and_does_not_block(log):
    log.path.unlink()
    os.mkfifo(log.path)
    with pytest.raises(MedicError, match="is not a file"):
        log.follow()


FORMATS = [
    "%m/%d/%y %H:%M:%S",
    "%m/%d %H:%M:%S ",
    "%d/%m/%Y %T",
    "%y%m%d-%H%M%S",
    "%Y%m%d%H%M%S",
    "%FT%T%z",
    "%F %T %Z",
    "[%d/%b/%Y:%H:%M:%S %z]",
    "%b %e %H:%M:%S",
    "%A, %B %-d %r",
    "%c",
    "%s",
    "%H:%M:%S",
    "ep7 (%x %X) 100%%",
]


@pytest.mark.parametrize("flags", ["", ".250 (fd:5) (pid:77) (tid:2) (cid:9) (D_ALWAYS:2|D_FAILURE)"])
@pytest.mark.parametrize("time_format", FORMATS)
def test_any_time_format_is_read_with_any_debug_flags(tmp_path, time_format, flags):
    log = Log(tmp_path, time_format)
    log.append(log.line(time.strftime(time_format, time.localtime(NOW)) + flags))
    assert log.follow() == ""
    assert log.seen == [1] and log.series.last == NOW


@pytest.mark.parametrize("time_format", ["", *FORMATS])
@pytest.mark.parametrize("header", [f"{NOW}", f"({NOW})", f"{NOW}.250 (pid:77)"], ids=["bare", "brackets", "fraction"])
def test_logs_use_timestamp_overrides_the_time_format(header, time_format):
    assert timestamps.read(f"{header} Started", time_format)[:2] == (NOW, True)


def test_a_log_whose_times_cannot_be_read_is_not_taken_for_a_quiet_one(tmp_path):
    log = Log(tmp_path)
    log.append(log.line("day 59, noon"))
    assert "DEBUG_TIME_FORMAT" in log.follow()


def test_a_daemon_in_another_time_zone_has_its_new_lines_dated_by_the_pass():
    scanner = Scanner(MESSAGES, LogHistory(live=True), "", "startd")
    scanner.window = (NOW + 7000, NOW + 7100)
    scanner.scan(f"{STAMP} Starter pid 9 died on signal 11\n", "StartLog", 1)
    assert [series.last for series in scanner.history.failures.series.values()] == [NOW + 7100]
