"""HTCondor logs text that users chose. No known message counts inside it."""

from hypothesis import given, settings
from hypothesis import strategies as st

from htcondor_medic.faults.catalog import MESSAGES
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.scanner import Scanner
from htcondor_medic.store import log_history
from tests.unit.logs import cases, diagnose, write
from tests.unit.logs.cases import at, event

_LOGS = [text for case in cases.FAULTS.values() for text in case.files.values()]
WHOLE_MESSAGES = sorted({line.removeprefix("03/01/25 ")[9:].strip() for text in _LOGS for line in text.split("\n")})
TEXTS = sorted(
    {*WHOLE_MESSAGES, *(f"{message.phrase} 11" for message in MESSAGES.messages), *"".join(_LOGS).split("\n")}
)

SHADOW = "(12.0) (77): "
PLACES = {
    "a hold reason": ("schedd", "(pid:9) Job 12.0 put on hold: {} (by user kim)"),
    "a release reason": ("schedd", "(pid:9) Job 12.0 released from hold: {} (by user kim)"),
    "a remove reason": ("schedd", "(pid:9) Job 12.0 aborted: {} (by user kim)"),
    "an attribute": ("schedd", "(pid:9) SetAttribute received invalid attribute value '{}' for job 12.0, ignoring"),
    "a batch name": ("schedd", '(pid:9) job_transforms for 12.0: JobBatchName = "{}"'),
    "an event log's name": ("schedd", "(pid:9) WriteUserLog::initialize: failed to open file /home/kim/{}"),
    "a policy's hold reason": ("shadow", SHADOW + "Job 12.0 going into Hold state (code 3,0): {}"),
    "a remove reason, in the shadow": ("shadow", SHADOW + "Job 12.0 is being removed: {}"),
    "a file name": ("shadow", SHADOW + "ReliSock::put_file_with_permissions(): Failed to stat file '{}'"),
    "a directory": ("shadow", SHADOW + "Cannot access initial working directory {}: No such file or directory"),
    "an attribute, in the startd": ("startd", 'slot1_1: Job requirements: Project = "{}"'),
    "a program's arguments": ("starter", "(pid:9) About to exec /bin/echo {}"),
}
EVENTS = {
    "a hold reason": lambda text: event(12, 0, "Job was held.", text, "Code 1 Subcode 0"),
    "a release reason": lambda text: event(13, 0, "Job was released.", text),
    "a remove reason": lambda text: event(9, 0, "Job was aborted.", text),
    "a submit note": lambda text: event(0, 0, f"Job submitted from host: {cases.AP}", text),
    "a job's own event": lambda text: event(8, 0, f"Chirp says {text}"),
}


def remembered(writer, text, live):
    history = LogHistory(live=live)
    Scanner(MESSAGES, history, "", writer).scan(text, "log", 1)
    return log_history.write(history)


def test_no_message_changes_what_is_remembered_from_any_place():
    for (place, (writer, line)), live in ((item, live) for item in PLACES.items() for live in (True, False)):
        harmless = remembered(writer, at(0, line.format("text")), live)
        assert remembered(writer, at(0, *map(line.format, TEXTS)), live) == harmless, place


@settings(max_examples=60)
@given(st.data())
def test_no_mixture_of_messages_in_users_text_gives_a_finding(tmp_path_factory, data):
    texts = st.lists(st.sampled_from(TEXTS) | st.sampled_from(['"', ": ", "(pid:9) ", SHADOW]), min_size=1, max_size=3)
    files = {"SchedLog": cases.started(0)}
    for second in (10, 70, 130):
        writer, line = data.draw(st.sampled_from(sorted(PLACES.values())))
        name = f"{writer.title().replace('Schedd', 'Sched').replace('Startd', 'Start')}Log"
        files[name] = files.get(name, cases.banner(0, writer)) + at(second, line.format(" ".join(data.draw(texts))))
        files["job.log"] = files.get("job.log", "") + EVENTS[data.draw(st.sampled_from(sorted(EVENTS)))](
            " ".join(data.draw(texts))
        )
    assert diagnose(write(tmp_path_factory.mktemp("logs"), files))["findings"] == []


def test_a_message_counts_only_in_the_log_of_the_daemon_that_writes_it():
    text = cases.refused(0) + at(1, "The SCHEDD (pid 600) died due to signal 11")
    faults = {
        writer: [one["fault"] for one in remembered(writer, text, True)["series"]]
        for writer in ("schedd", "master", "shadow")
    }
    assert faults == {"schedd": ["ClaimFailure"], "master": ["DaemonCrash"], "shadow": []}


def test_a_file_name_does_not_choose_the_cause_of_a_starters_error(tmp_path):
    error = f"Error from {cases.SLOT}: Failed to open 'Could not initiate file transfer in scratch dir'"
    (finding,) = diagnose(write(tmp_path, {"job.log": cases.executing(0) + cases.exception(1, error)}))["findings"]
    assert finding["cause"] == "StarterError"
