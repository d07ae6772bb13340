"""Whatever a log holds, the readers end, say nothing unsafe, and leave a history that can be kept."""

import json
import re
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from htcondor_medic.faults.catalog import MESSAGES
from htcondor_medic.logs import timestamps
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.scanner import Scanner
from htcondor_medic.store import log_history
from tests.unit.logs import FOLDER, cases, diagnose, verdicts, write
from tests.unit.logs.mangling import cut, wrapped

TEXTS = [
    text
    for files in (*(c.files for c in cases.FAULTS.values()), *cases.LOOK_ALIKES.values())
    for text in files.values()
]
TEXTS += [(FOLDER / name).read_text() for name in ("starter-killed.xml", "starter-killed.json", "ShadowLog.all-flags")]
PIECES = [
    *(message.phrase for message in MESSAGES.messages),
    *("<", ">", "@", '"', "(", "#", "{", "}", "<c>", "</c>", "\\", "\n", "\n\n", "> ", "...", "\x1b[", "\0", "\u0663"),
    *("9" * 5000, "-1", "99/99/99 99:99:99 ", "02/31 23:59:61 ", "0000-00-00T00:00:00+99:99 ", "<[::1]:99999>"),
    f" {cases.CLAIM} ",
]


@st.composite
def damaged_logs(draw):
    text = "".join(draw(st.lists(st.sampled_from(TEXTS), min_size=1, max_size=4)))
    for _ in range(draw(st.integers(0, 8))):
        start = draw(st.integers(0, len(text)))
        piece = draw(st.sampled_from(PIECES) | st.text(max_size=5))
        text = text[:start] + piece + text[start + draw(st.integers(0, 30)) :]
    return text


def strings(value):
    if isinstance(value, (dict, list)):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings(item)]
    return [value] if isinstance(value, str) else []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=150)
@given(damaged_logs())
def test_a_damaged_log_gives_a_safe_report_that_cites_lines_it_has(folder, text):
    report = diagnose(write(folder, {"log": text}))
    assert all(words.isprintable() and cases.KEY not in words for words in strings(report))
    lines = text.count("\n") + text.count("\r") + 1
    assert all(1 <= item["line"] <= lines for finding in report["findings"] for item in finding["evidence"])


@given(st.sampled_from([b"", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\xff\xfe"]), st.binary(max_size=300))
def test_random_bytes_are_never_ok(folder, magic, content):
    assert diagnose(write(folder, {"log": magic + content}))["status"] == "Unknown"


@settings(max_examples=120)
@given(damaged_logs(), st.sampled_from(["schedd", "shadow", "startd", "master"]))
def test_a_damaged_log_leaves_a_history_that_a_hook_can_keep(text, writer):
    history = LogHistory(live=True)
    Scanner(MESSAGES, history, "", writer).scan(text, "log", 1)
    kept = json.dumps(log_history.write(history))
    assert cases.KEY not in kept and json.dumps(log_history.write(log_history.read(json.loads(kept)))) == kept


class EveryLine(Scanner):
    def _handle(self, *entry):
        known = super()._handle(*entry)
        self._has_enough = False
        return known


@st.composite
def repetitive_logs(draw):
    """The entries of a few logs in any order, each perhaps about another job or host."""
    stamped = st.sampled_from(
        [entries for text in TEXTS if (entries := re.findall(r"(?m)^[\d/]{8} [\d:]{8} (.*)", text))]
    )
    entries = st.sampled_from(draw(stamped) + draw(stamped))
    digits = st.sampled_from([{}, {}, str.maketrans("123", "231"), str.maketrans("45", "54")])
    text, at = "", datetime(2025, 3, 1)
    for entry, other, pause in draw(st.lists(st.tuples(entries, digits, st.sampled_from([0, 0, 1, 90])), min_size=30)):
        at += timedelta(seconds=pause)
        text += f"{at:%m/%d/%y %H:%M:%S} {entry.translate(other)}\n"
    return text


@settings(max_examples=150)
@given(repetitive_logs(), st.sampled_from(["schedd", "shadow", "startd", "master"]), st.booleans())
def test_passing_over_routine_lines_changes_nothing(text, writer, live):
    quick, thorough = LogHistory(live=live), LogHistory(live=live)
    Scanner(MESSAGES, quick, "", writer).scan(text, "log", 1)
    EveryLine(MESSAGES, thorough, "", writer).scan(text, "log", 1)
    assert log_history.write(quick) == log_history.write(thorough)


@given(st.text("%YmdHMSsbpIjzZcT-_E0 :/[(\\", max_size=12), st.text("0123456789 :/+-JanPM\u0663", max_size=30))
def test_any_time_format_gives_a_sane_time_or_none(time_format, line):
    stamp = timestamps.read(f"{line} Started", time_format)
    assert stamp is None or stamp.time is None or 0 <= stamp.time < 10**10


@given(st.sampled_from(sorted(cases.FAULTS)), st.integers(50, 200), st.sampled_from(["", "  ", "> "]), st.booleans())
def test_a_fault_is_found_at_any_width(folder, name, width, lead, at_words):
    (text,) = cases.FAULTS[name].files.values()
    report = diagnose(write(folder, {"log": (wrapped if at_words else cut)(width, lead, text)}))
    assert {fault for fault, _, _ in verdicts(report)} == {fault for fault, _, _ in cases.FAULTS[name].found}
