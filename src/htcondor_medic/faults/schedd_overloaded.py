"""ScheddOverloaded. It comes before `ScheddUnresponsive` and `DiskFull`, while the schedd still answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.model import Blame, Reach, Role, Symptom
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.schedd import SCHEDD_STATUS
from htcondor_medic.observe.schedd_load import BUSY, DESCRIPTORS, LEAST_GROWTH, SCHEDD_LOAD
from htcondor_medic.text import duration, file_size

_MOST_DESCRIPTORS = 0.8
"""From this share of its limit on, a daemon refuses to open connections."""

FAULT = Fault(
    name="ScheddOverloaded",
    means="A schedd answers, but is close to a limit.",
    quiet_for="a burst of submissions; a restart; a large, steady queue",
    details=f"The limits are {_MOST_DESCRIPTORS:.0%} of its descriptors and, over 5 minutes (a quarter of"
    f" `STATISTICS_WINDOW_SECONDS`), a duty cycle of {BUSY:.0%} or a gain of {file_size(LEAST_GROWTH)} more than its"
    " jobs explain. Before Linux 6.2 only its sockets can be counted.",
    blames=Blame.SCHEDD,
    reaches=Reach.NONE_YET,
    causes={
        "FileDescriptors": Cause(
            "The schedd on {host} uses {used} of its {allowed} file descriptors. At the limit it loses running jobs.",
            "Raise SCHEDD_MAX_FILE_DESCRIPTORS, and restart the schedd; jobs that run on slots survive that.",
        ),
        "QueueLog": Cause(
            "The job_queue.log on {host} has grown by {growth} within {span}, to {size}. It can fill SPOOL, and it"
            " slows the schedd's next start.",
            "Stop what edits the jobs, such as a loop of condor_qedit or condor_chirp. The schedd shrinks the log every"
            " QUEUE_CLEAN_INTERVAL, and when it restarts. Never delete job_queue.log.",
        ),
        "DutyCycle": Cause(
            "The schedd on {host} has been busy for {share} of the last {span}. At 98% it stops asking for matches.",
            "Look for scripts that submit, edit or query in a loop, very short jobs, costly periodic expressions, and a"
            " slow disk under SPOOL or the jobs' event logs.",
        ),
    },
)


@FAULT.rule(Role.SCHEDD, needs=[DESCRIPTORS, SCHEDD_STATUS])
def _few_descriptors(seen: Observations) -> Iterator[Symptom]:
    if (descriptors := seen[DESCRIPTORS]) and descriptors.used >= _MOST_DESCRIPTORS * descriptors.allowed:
        yield _symptom("FileDescriptors", descriptors._asdict(), [], seen)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD_LOAD, SCHEDD_STATUS])
def _too_much_work(seen: Observations) -> Iterator[Symptom]:
    """The writes that fill the log also keep the schedd busy, so that is one finding."""
    load = seen[SCHEDD_LOAD]
    facts = {"span": duration(load.span), "share": f"{load.duty_cycle:.0%}"}
    facts.update(growth=file_size(load.excess_growth), size=file_size(load.log_size))
    owner, attribute = load.writer or ("", "")
    also = [f"Most of the latest writes to the queue are to jobs of {owner}."] if owner else []
    also += [f"The largest part is the attribute {attribute}."] if owner and load.excess_growth else []
    if load.excess_growth or load.duty_cycle >= BUSY:
        yield _symptom("QueueLog" if load.excess_growth else "DutyCycle", facts, also, seen)


def _symptom(cause: str, facts: Mapping[str, object], also: list[str], seen: Observations) -> Symptom:
    finding = FAULT.finding(cause, seen.host, facts, also=also, daemon="schedd", schedd=seen[SCHEDD_STATUS].name)
    return Symptom(finding, certain=True)
