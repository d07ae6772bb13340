import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError
from htcondor_medic.files import locked
from htcondor_medic.lab.pool import wait_for
from htcondor_medic.model import Unchecked
from htcondor_medic.pool.changes import FORGOTTEN_AFTER, RETIRED_AFTER
from htcondor_medic.pool.view import View
from htcondor_medic.publish.notify import notify
from tests.unit.pool_ads import NOW, failing, orphan, schedd, slot, view_of

HOSTS = [f"ep{number}" for number in range(50)]
BROKEN = view_of(slots=[orphan(host, "ap1") for host in HOSTS])
MENDED = view_of(slots=[slot(host) for host in HOSTS])
NEW, CLEARED = "Warning: OrphanedClaim (ScheddGone), schedd ap1", "Cleared: OrphanedClaim (ScheddGone), schedd ap1"


class Recipient:
    def __init__(self, folder):
        self.inbox, self.memory = folder / "inbox", folder / "memory.json"
        self.messages, self.problems = [], []

    def hears(self, view, script='cat >> "$0"', seconds=30):
        """The subjects of what one run delivers."""
        self.inbox.write_text("")
        self.problems = notify(view, ["sh", "-c", script, str(self.inbox)], self.memory, seconds)
        self.messages = [json.loads(line) for line in self.inbox.read_text().splitlines()]
        return [message["subject"] for message in self.messages]


@pytest.fixture
def admin(tmp_path):
    return Recipient(tmp_path)


def test_a_dead_schedd_is_one_message_and_its_return_another(admin):
    assert admin.hears(view_of(slots=[orphan("ep0", "ap1", "ScheddGone")])) == [NEW]
    assert admin.hears(BROKEN) == []
    assert admin.hears(MENDED) == [CLEARED]
    (finding,) = admin.messages[0]["findings"]
    assert (admin.messages[0]["event"], finding["resolved"], len(finding["hosts"])) == ("cleared", True, 50)
    assert admin.hears(MENDED) == []
    assert admin.hears(BROKEN) == [NEW]


def test_hosts_that_get_one_cause_together_share_a_message_and_a_later_one_has_its_own(admin):
    holes = [slot(host, "BlackHole", "NoScratch") for host in HOSTS]
    assert admin.hears(view_of(slots=holes[1:])) == ["Warning: BlackHole (NoScratch), 49 hosts"]
    assert admin.hears(view_of(slots=holes)) == ["Warning: BlackHole (NoScratch), host ep0"]


BLIND = {
    "the collector does not answer": View(NOW, unchecked=(Unchecked("the pool", "no answer"),)),
    "the collector has just restarted": view_of(slots=[slot("ep0")]),
    "a host is stale": view_of(slots=[orphan("ep0", "ap1", MedicStatus="Unknown"), *map(slot, HOSTS[1:])]),
    "a host has lost its hooks": view_of(slots=[slot("ep0", MedicStatus=None), *map(slot, HOSTS[1:])]),
    "a host could not look": view_of(slots=[slot(host, MedicStatus="Unknown", MedicUnchecked="x") for host in HOSTS]),
}


@pytest.mark.parametrize("view", BLIND.values(), ids=list(BLIND))
def test_losing_sight_of_a_finding_neither_clears_nor_repeats_it(admin, view):
    assert [admin.hears(each) for each in (BROKEN, view, BROKEN, view, MENDED)] == [[NEW], [], [], [], [CLEARED]]


def test_a_host_that_went_stale_while_the_rest_recovered_holds_the_finding_open(admin):
    stale = orphan("ep0", "ap1", MedicStatus="Unknown")
    admin.hears(BROKEN)
    assert admin.hears(view_of(slots=[stale, orphan("ep1", "ap1")])) == []
    assert admin.hears(view_of(slots=[stale, *map(slot, HOSTS[1:])])) == []


def test_a_retired_host_does_not_hold_it_open_for_ever(admin):
    admin.hears(BROKEN)
    assert admin.hears(view_of(slots=list(map(slot, HOSTS[1:])), now=NOW + RETIRED_AFTER)) == [
        f"{CLEARED}, not retested"
    ]


def test_a_finding_that_nobody_can_speak_of_is_forgotten_in_silence(admin):
    admin.hears(BROKEN)
    assert admin.hears(view_of(slots=[slot("other")], now=NOW + FORGOTTEN_AFTER)) == []
    assert json.loads(admin.memory.read_text())["announced"] == []


def test_a_fault_that_began_anew_while_out_of_sight_is_news(admin):
    admin.hears(BROKEN)
    admin.hears(view_of(slots=[slot("other")], now=NOW + 60))
    assert admin.hears(view_of(slots=[orphan("other", "ap1", MedicSince=NOW + 100)], now=NOW + 300)) == [NEW]


def test_a_fault_that_a_worse_one_hides_has_not_cleared(admin):
    admin.hears(view_of(slots=[slot("ep1", "AuthFailure", "BadToken")]))
    both = slot("ep1", "DaemonCrash", "Loop", MedicFaults=["DaemonCrash", "AuthFailure"])
    assert admin.hears(view_of(slots=[both])) == ["Warning: DaemonCrash (Loop), host ep1"]


def test_a_finding_that_drops_off_a_full_list_has_not_cleared(admin):
    admin.hears(view_of([failing("ap1", ["ep9"])]))
    assert admin.hears(view_of([failing("ap1", HOSTS[:10])])) == ["Warning: ClaimFailure (Dropped), 8 hosts"]


def test_blame_that_moves_is_no_recovery(admin):
    slots = [slot(host) for host in HOSTS[:3]]
    admin.hears(view_of([failing("ap1", HOSTS[:1]), schedd("ap2")], slots))
    spread = view_of([failing("ap1", HOSTS[:3]), schedd("ap2")], slots)
    assert admin.hears(spread) == ["Warning: ClaimFailure (Dropped), schedd ap1"]


def test_a_failed_delivery_is_made_again(admin):
    for view, subject in ((BROKEN, NEW), (MENDED, CLEARED)):
        assert admin.hears(view, "echo no route >&2; exit 4") == []
        assert admin.problems == [f'"{subject}" will be tried again: sh exited 4: no route']
        assert admin.hears(view) == [subject]


def test_a_program_that_hangs_is_ended_with_its_children(admin):
    admin.hears(BROKEN, 'sleep 600 & echo $! > "$0.pid"; wait', seconds=1)
    assert "did not finish within 1 s" in admin.problems[0]
    command_line = Path("/proc", Path(f"{admin.inbox}.pid").read_text().strip(), "cmdline")
    wait_for(lambda: not command_line.exists() or not command_line.read_text(), "the child to end")
    assert admin.hears(BROKEN) == [NEW]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1, "announced": [{"finding": 3}]}'])
def test_a_damaged_memory_is_reported_and_started_afresh(admin, text):
    admin.memory.write_text(text)
    assert admin.hears(BROKEN) == [NEW] and "was damaged" in admin.problems[0]
    assert admin.hears(BROKEN) == admin.problems == []


def test_a_newer_versions_memory_is_left_alone(admin):
    admin.memory.write_text('{"version": 2}')
    with pytest.raises(MedicError, match="newer version"):
        admin.hears(BROKEN)
    assert admin.memory.read_text() == '{"version": 2}'


def test_a_memory_of_the_first_format_opens(admin):
    admin.memory.write_text(
        """{"version": 1, "announced": [{"marks": [["startd ep0", "OrphanedClaim", "ep0", "ap1"]],
        "seen_at": 1799999000.5, "out_of_sight": false, "finding": {"id": "OrphanedClaim-f3aeccf767e3",
        "fault": "OrphanedClaim", "cause": "ScheddGone", "blame": {"kind": "schedd", "name": "ap1"}}}]}"""
    )
    assert [admin.hears(BROKEN), admin.hears(MENDED)] == [[], [CLEARED]]


def test_a_second_run_at_once_delivers_nothing(admin):
    with locked(Path(f"{admin.memory}.lock")):
        assert "another run" in str(attempt(30, lambda: admin.hears(BROKEN)))
    assert admin.hears(BROKEN) == [NEW]


def test_the_manuals_mail_recipe_passes_hostile_text_as_text(admin, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    (tmp_path / "recipe").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    (tmp_path / "mail").write_text('#!/bin/sh\nprintf "%s\\n" "$@"; cat\n')
    for name in ("recipe", "mail"):
        (tmp_path / name).chmod(0o755)
    admin.hears(view_of(slots=[orphan("ep1", "$(id)\nBcc: x")]))
    sent = subprocess.run(
        [tmp_path / "recipe", "ops@example.org"],
        input=json.dumps(admin.messages[0]),
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout.splitlines()
    assert sent[:3] == ["-s", "[HTCondor] Warning: OrphanedClaim (ScheddGone), schedd $(id) Bcc: x", "ops@example.org"]
    assert "Admin: mend OrphanedClaim." in sent[-2]


def test_no_line_of_a_message_can_be_taken_for_a_command_to_mail(admin):
    escape = "~!id\n" * 30
    for ad in (slot(escape, escape, escape, MedicReason=escape, MedicAdvice=escape), slot(escape)):
        admin.hears(view_of(slots=[ad]))
        (message,) = admin.messages
        assert "~!id" in message["text"] and not re.search("^~", message["text"], re.MULTILINE)
