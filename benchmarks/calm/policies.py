"""Jobs in the calm drill that wait, restart or are held because a policy, or the job itself, asks for it."""

import time

from benchmarks.calm.endings import REMOVED, REMOVED_WHILE_HELD, RUNS_ONCE, SUCCEEDS, Ending
from benchmarks.calm.events import before_start, by_user
from benchmarks.calm.site import SLOW
from tests.pool.harness import ALICE, BOB

TRANSFERS = "should_transfer_files = yes\n"
REMOVED_AT_THE_FOURTH_HOLD = "periodic_release = NumHolds < 4\nperiodic_remove = JobStatus == 5 && NumHolds >= 4"
SLOW_PLUGIN = f"""#!/bin/sh
if [ "$1" = -classad ]; then
    printf 'PluginType = "FileTransfer"\\nSupportedMethods = "slow"\\nMultipleFileSupport = true\\n'
    exit
fi
sleep {SLOW}
echo '[TransferSuccess = true; TransferFileName = "result"; TransferUrl = "slow://result"]' >"$4"
"""


@before_start
def _execute_points_policies(site):
    for name in ("ep1", "ep2", "ep3"):
        site[name].configure(
            "60-policies",
            "PREEMPT = TARGET.BreaksPolicy =?= true && time() - JobStart > 3\n"
            'WANT_HOLD = $(PREEMPT)\nWANT_HOLD_REASON = "the job broke a policy of this host"\nPOLLING_INTERVAL = 2',
        )


@by_user
def held_by_the_startd(site, chance):
    """A job that the execute point's policy holds, and its own policy releases"""
    site.submit("ap1", f"+BreaksPolicy = true\n{REMOVED_AT_THE_FOURTH_HOLD}", REMOVED_WHILE_HELD, on="ep1", user=BOB)


@by_user
def missing_output(site, chance):
    """Jobs that write no output file, and are held and released"""
    description = f"arguments = 1\n{TRANSFERS}transfer_output_files = result\n{REMOVED_AT_THE_FOURTH_HOLD}"
    site.submit("ap1", description, REMOVED_WHILE_HELD, count=2)


@by_user
def evicted_again_and_again(site, chance):
    """A job that its owner vacates four times, as soon as it is shown as running"""
    (job,) = site.submit("ap1", "", Ending(REMOVED, "000 (?!.*012).*009"), on="ep1")
    for starts in range(1, 5):
        site.wait_for(lambda starts=starts: site.job("ap1", job).get("NumShadowStarts", 0) >= starts, "the next start")
        site.run("ap1", "condor_vacate_job", job, user=ALICE, check=False)
    site.run("ap1", "condor_rm", job, user=ALICE)


@by_user
def self_checkpointing(site, chance):
    """A job that exits to take a checkpoint, five times"""
    script = site.script("ap1", 'echo >>state\nsleep 2\n[ "$(wc -l <state)" -gt 5 ] || exit 85')
    checkpoints = "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state\ntransfer_output_files = state"
    site.submit("ap1", f"{script}{TRANSFERS}{checkpoints}", SUCCEEDS, on="ep1")


@by_user
def repeating(site, chance):
    """A short job that its own policy runs six times"""
    site.submit("ap1", "arguments = 0\non_exit_remove = NumJobCompletions >= 6", SUCCEEDS, on="ep1", user=BOB)


@by_user
def deferred(site, chance):
    """A job that waits on its slot for its start time"""
    deferral = f"deferral_time = {int(time.time()) + SLOW}\ndeferral_window = 3600"
    site.submit("ap1", f"arguments = 1\n{deferral}", RUNS_ONCE, on="ep1")


@by_user
def slow_output(site, chance):
    """A job whose output takes long to transfer"""
    plugin = site["ap1"].write(site.new_name(), SLOW_PLUGIN, 0o755)
    output = f'transfer_plugins = slow={plugin}\ntransfer_output_remaps = "result=slow://result"'
    script = site.script("ap1", "echo >result")
    site.submit("ap1", f"{script}{TRANSFERS}transfer_output_files = result\n{output}", RUNS_ONCE, on="ep1")


@by_user
def left_in_the_queue(site, chance):
    """A removed job that stays in the queue by request"""
    stays = f"leave_in_queue = time() - EnteredCurrentStatus < {SLOW}"
    (job,) = site.submit("ap1", stays, Ending(REMOVED, "000 001 004 009"), on="ep1")
    site.await_start("ap1", job)
    site.run("ap1", "condor_rm", job, user=ALICE)


@by_user
def on_the_access_point(site, chance):
    """Jobs of the local and scheduler universes"""
    for universe in ("local", "scheduler"):
        site.submit("ap1", f"universe = {universe}\narguments = {SLOW}", RUNS_ONCE)
