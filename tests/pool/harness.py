"""What the tests on real daemons share."""

import contextlib
import json
import os
import re
import signal

import pytest

from htcondor_medic.lab import release
from htcondor_medic.lab.pool import Pool, wait_for
from tests import accounts

ALICE, BOB, CAROL = accounts.ALICE, accounts.BOB, accounts.CAROL
PERIOD, GRACE, VACATE_TIME = 3, 6, 4
TIMERS = f"MEDIC_PERIOD = {PERIOD}\nMEDIC_GRACE = {GRACE}\nMachineMaxVacateTime = {VACATE_TIME}\n"
EVERY_REMEDY = "MEDIC_HEAL = OrphanedClaim, StuckRemoval, ClaimFailure, BlackHole\nMEDIC_HEAL_AFTER = 0\n"
LONG_MAIL = f'notification = complete\nemail_attributes = Notes\n+Notes = "{"x" * 100_000}"\n'
"""Submit commands. A shadow waits for a slow MAIL program only when the message does not fit in the pipe."""
BOTH_SERIES = ["25", pytest.param("23", marks=pytest.mark.repeat_on_23)]


@contextlib.contextmanager
def running_pool(config="", *, version="25", hooks=True):
    """A started one-host pool. With `hooks`, the product is installed and has made a first pass."""
    with Pool(release.debian(version), TIMERS + config, user=ALICE) as pool:
        if hooks:
            install(pool)
        pool.start()
        if hooks:
            await_hooks(pool)
        yield pool


def install(pool, *options):
    return pool.run("condor_medic", "install", "--config-dir", pool.folder / "config.d", *options)


def await_hooks(pool):
    daemons = pool.run("condor_config_val", "DAEMON_LIST").stdout
    if "STARTD" in daemons:
        wait_for(lambda: pool.slots("MedicCheckedAt > 0"), "the startd hook's first pass")
    if "SCHEDD" in daemons:
        wait_for(lambda: pool.schedd("MedicCheckedAt > 0"), "the schedd hook's first pass")
    if "WATCHER" in daemons:
        wait_for((pool.folder / "log/medic/watcher/verdict.json").exists, "the watcher's first pass")


def medic(pool, *arguments, **options):
    """Runs condor_medic, whatever its exit status. No command may ever show a traceback."""
    done = pool.run("condor_medic", *arguments, check=False, **options)
    assert "Traceback" not in done.stdout + done.stderr, done.stderr
    return done


def report(pool, *arguments, **options):
    return json.loads(medic(pool, *arguments, "--json", **options).stdout)


def checked(pool, fault, cause, *options):
    """Waits until `check` has this finding, and gives it."""

    def finding():
        findings = report(pool, "check", *options)["findings"]
        return next((one for one in findings if (one["fault"], one["cause"]) == (fault, cause)), None)

    return wait_for(finding, f"{fault} ({cause})", 120)


@contextlib.contextmanager
def stopped(pid):
    """A process of a test's own pool, hung for a while."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield pid
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def passes(pool, count=None, role=None):
    """Waits for so many more passes of the hooks: by default, enough for any symptom to have become a finding."""
    verdicts = _verdicts(pool, role)
    for _ in range(count or GRACE // PERIOD + 2):
        before = {path: path.stat().st_mtime_ns for path in verdicts}
        wait_for(lambda seen=before: all(path.stat().st_mtime_ns != seen[path] for path in seen), "the next pass", 90)


def past_grace(pool, since):
    """Waits until a symptom that began at the time `since` would have become a finding."""
    verdicts, due = _verdicts(pool), since + GRACE + 2 * PERIOD
    wait_for(lambda: all(path.stat().st_mtime > due for path in verdicts), "a pass after the grace", 120)


def _verdicts(pool, role=None):
    """The files that the hooks write at the end of each pass."""
    verdicts = list(pool.folder.glob(f"log/medic/{role or '*'}/verdict.json"))
    assert verdicts
    return verdicts


def journal(pool, *events, since=0):
    """The journal's entries of these kinds. A test that must stay quiet asserts that nothing was ever "opened"."""
    entries = report(pool, "journal")["entries"]
    return [entry for entry in entries if entry["event"] in events and entry["time"] >= since]


def entries_on(pool, subject, since=0):
    """The journal's entries for the findings and the actions that name a job or a slot."""
    entries = journal(pool, "opened", "closed", "intent", "outcome", since=since)
    facts = {entry["id"]: entry.get("details", entry) for entry in entries if entry["event"] in ("opened", "intent")}
    named = {name for name, about in facts.items() if subject in (*about["jobs"], *about["slots"])}
    return [entry for entry in entries if entry["id"] in named]


def outcomes(pool, subject, since=0):
    return [entry for entry in entries_on(pool, subject, since) if entry["event"] == "outcome"]


def assert_none(entries):
    """Fails with one line for each of these entries of the journal."""
    lines = [f"{e['event']} {e['fault']} {e.get('details', e).get('cause', '')}: {e['text']}" for e in entries]
    assert not lines, "\n".join(["", *lines])


def advice(pool, job):
    return pool.job(job).get("MedicAdvice", "")


def events(pool, name):
    """The codes of the events in a job's log, such as "001" for a start."""
    return re.findall(r"(?m)^(\d{3}) \(", (pool.work / name).read_text())


def slot(pool, name, constraint="true"):
    return next(iter(pool.slots(f'Name == "{name}" && ({constraint})')), None)


def set_knobs(pool, text=""):
    """Replaces the knobs that the last call set."""
    pool.configure("70-test", text)
    pool.reconfig()


def is_running(pool, daemon):
    return any(line[0].endswith(f"condor_{daemon}") for line in pool.processes().values())


def empty_queue(pool):
    pool.run("condor_rm", "-all", check=False)
    wait_for(lambda: pool.run("condor_rm", "-all", "-forcex", check=False) and not pool.jobs(), "an empty queue")


def free_slots(pool):
    """Ends whatever jobs, shadows and claims an earlier test has left in a one-host pool."""
    for pid, line in pool.processes().items():
        if line[0].endswith(("condor_shadow", "condor_starter")):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
    empty_queue(pool)
    in_use = 'State != "Unclaimed" || DynamicSlot'
    wait_for(lambda: not pool.slots(in_use) or not pool.run("condor_vacate", "-fast"), "free slots")


def ignores_sigterm(pool):
    """A job's program that ends only when it is killed."""
    return pool.write("ignores-sigterm", "#!/bin/sh\ntrap '' TERM\nwhile :; do sleep 1; done\n", 0o755)


def hook_processes(pool, role=None):
    wanted = {"htcondor_medic.hooks", role} - {None}
    return [pid for pid, line in pool.processes().items() if wanted <= set(line)]
