import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from htcondor_medic.facts import slots as slot_facts
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import Status
from htcondor_medic.observe import pool_census
from htcondor_medic.pool.problems import Loss
from htcondor_medic.publish import pool as shown
from htcondor_medic.publish.page import to_page
from htcondor_medic.reports.hooks import SCHEDD_ATTRIBUTES, SLOT_ATTRIBUTES
from tests.unit.pool_ads import HOUR_AGO, NOW, failing, orphan, schedd, silence, slot, view_of, watched, watcher

HOSTS = [f"ep{number}" for number in range(20)]
HEALTHY = [slot(host) for host in HOSTS]
OTHERS = [schedd("ap8"), schedd("ap9")]


def blamed(view):
    return sorted(f"{group.root.kind} {group.root.name}" for group in view.problems)


BLAME = {
    "five schedds on one host": ([failing(f"ap{n}", ["ep7"]) for n in range(5)], HEALTHY, ["host ep7"]),
    "one schedd on one host": ([failing("ap1", ["ep7"]), *OTHERS], HEALTHY, ["host ep7"]),
    "the only schedd on the only host": ([failing("ap1", ["ep0"])], HEALTHY[:1], ["host ep0"]),
    "one schedd on two hosts of many": ([failing("ap1", HOSTS[:2]), *OTHERS], HEALTHY, ["host ep0", "host ep1"]),
    "one schedd on both hosts": ([failing("ap1", HOSTS[:2]), *OTHERS], HEALTHY[:2], ["schedd ap1"]),
    "one schedd on more hosts than its ad lists": ([failing("ap1", HOSTS)], HEALTHY, ["schedd ap1"]),
    "one schedd alone on many hosts": ([failing("ap1", HOSTS[:5]), *OTHERS], HEALTHY, ["schedd ap1"]),
    "the only schedd with jobs on one rack": (
        [failing("ap1", HOSTS[:5]), schedd("ap2", TotalIdleJobs=0, TotalRunningJobs=0)],
        HEALTHY,
        [f"host {host}" for host in HOSTS[:5]],
    ),
    "two schedds of four everywhere": (
        [failing("ap1", HOSTS), failing("ap2", HOSTS), *OTHERS],
        HEALTHY,
        ["schedd ap1", "schedd ap2"],
    ),
    "every schedd on every host": (
        [failing(name, HOSTS[:2]) for name in ("ap1", "ap2", "ap3")],
        HEALTHY[:2],
        ["host ep0", "host ep1"],
    ),
    "a bad schedd and a bad host at once": (
        [failing("ap1", HOSTS), failing("ap2", ["ep3"]), failing("ap3", ["ep3"]), *OTHERS],
        HEALTHY,
        ["host ep3", "schedd ap1"],
    ),
    "both sides of one failure": ([failing("ap1", ["EP7"])], [slot("ep7", "ClaimFailure", "Denied")], ["host ep7"]),
    "every startd's side of a bad schedd": (
        [failing("ap1", HOSTS, "Denied"), *OTHERS],
        [slot(host, "ClaimFailure", "Denied") for host in HOSTS],
        ["schedd ap1"],
    ),
    "a dead schedd, however its orphans put it": (
        [],
        [orphan(host, "ap1", cause) for host, cause in zip(HOSTS, ["ScheddGone", "ScheddUnreachable", "Forgotten"])],
        ["schedd ap1"],
    ),
    "a host that is cut off from its schedds": (
        OTHERS,
        [orphan("ep1", name, "ScheddUnreachable", number=name) for name in ("ap8", "ap9")],
        ["host ep1"],
    ),
    "a host's fault on its slots and its schedd": (
        [schedd("ep1", ("InstanceLock", "Deleted", "ep1"))],
        [slot("ep1", "InstanceLock", "Deleted", number=n) for n in "123"],
        ["host ep1"],
    ),
    "a fault of the queue": ([schedd("ap1", ("StuckRemoval", "ShadowHung", "ep1"))], HEALTHY, ["schedd ap1"]),
}


@pytest.mark.parametrize(("schedds", "slots", "expected"), BLAME.values(), ids=list(BLAME))
def test_the_blame_falls_on_what_the_failures_share(schedds, slots, expected):
    assert blamed(view_of(schedds, slots)) == expected


def test_a_group_takes_the_commonest_known_cause_and_keeps_its_id_when_that_shifts():
    def group(*causes):
        return view_of([failing(f"ap{n}", ["ep7"], cause) for n, cause in enumerate(causes)], HEALTHY).problems[0]

    first, later = group("Unknown", "Unknown", "Dropped"), group("Reset", "Reset", "Dropped")
    assert (first.finding.cause, later.finding.cause) == ("Dropped", "Reset")
    assert first.id == later.id


def test_only_idle_cores_are_lost_and_only_since_they_went_idle():
    slots = [
        slot("ep1", "BlackHole", number="1"),
        slot("ep1", "BlackHole", number="1_1", EnteredCurrentActivity=NOW - 1800),
        slot("ep1", "BlackHole", number="1_2", Activity="Busy"),
    ]
    assert view_of(slots=slots).loss == Loss(slots=2, cores=8, core_hours=6)


def test_a_blamed_host_loses_its_idle_cores_once_though_it_reports_nothing():
    schedds = [schedd("ap1", ("ClaimFailure", "Dropped", "ep7"), ("LostStarter", "Signal", "ep7"))]
    assert view_of(schedds, HEALTHY, [slot("ep7")]).loss == Loss(slots=1, cores=4, core_hours=4, jobs=20)


def test_a_second_collector_that_everyone_misses_is_one_finding_and_costs_no_cores():
    slots = [slot(host, "CollectorUnreachable", "Down") for host in HOSTS]
    view = view_of([schedd("ap1", ("CollectorUnreachable", "Down", "cm2"))], slots)
    assert (blamed(view), view.loss.cores) == (["host cm2"], 0)


def test_a_job_that_fails_on_two_hosts_waits_once():
    assert view_of([failing("ap1", HOSTS[:2], MedicNumJobs=12)], HEALTHY).loss.jobs == 12


def test_critical_comes_first_then_what_costs_most():
    slots = [slot("a", "BlackHole"), slot("b", "BlackHole", Cpus=64), slot("c", "DaemonCrash", MedicStatus="Critical")]
    view = view_of(slots=slots)
    assert [group.root.name for group in view.problems] == ["c", "b", "a"]
    assert view.report.status is Status.CRITICAL


@pytest.mark.parametrize(
    ("ad", "what"),
    [
        (slot("ep1", MedicStatus=None), "1 host without hooks"),
        (slot("ep1", MedicStatus="Unknown"), "1 host with no recent check"),
        (orphan("ep1", "ap1", MedicStatus="Unknown", MedicUnchecked="a log"), "1 host with no recent check"),
        (slot("ep1", MedicStatus="Unknown", MedicUnchecked="a log"), "part of 1 host"),
        (slot("ep1", MedicStatus="Critical"), "part of 1 host"),
    ],
)
def test_a_host_that_cannot_speak_for_itself_is_unknown(ad, what):
    report = view_of(OTHERS, [ad]).report
    assert (report.status, report.findings, [gap.what for gap in report.unchecked]) == (Status.UNKNOWN, (), [what])


def test_an_empty_collector_is_unknown_and_a_watched_pool_is_ok():
    assert view_of().report.status is Status.UNKNOWN
    assert view_of(OTHERS, HEALTHY).report.status is Status.OK


def test_what_a_schedds_ad_leaves_out_is_said():
    assert [gap.what for gap in view_of([failing("ap1", HOSTS)], HEALTHY).unchecked] == ["12 further findings"]


def test_lesser_faults_get_general_words_even_from_a_newer_version():
    ad = schedd("ap1", ("GhostJob", "ShadowHung", None), ("StuckRemoval", "Novel", None), ("Novelty", "Novel", None))
    reasons = {group.finding.fault: group.finding.reason for group in view_of([ad]).problems}
    assert reasons == {
        "GhostJob": "The facts of GhostJob.",
        "StuckRemoval": FAULTS["StuckRemoval"].means,
        "Novelty": "This version of htcondor-medic does not know the fault.",
    }


def test_the_text_is_a_plugins_output_with_one_block_for_each_cause():
    text = shown.to_text(view_of(OTHERS, [slot(host, "BlackHole", "NoScratch") for host in HOSTS]))
    status, _, rest = text.partition("\n")
    assert status.startswith("MEDIC WARNING: BlackHole | findings=20 ") and " lost_cores=80 " in status
    assert rest.count("BlackHole (NoScratch)") == rest.count("Admin: mend BlackHole.") == 1
    assert "Lost: 20 slots with 80 cores idle, 80.0 core-hours so far." in rest and "and 10 more" in rest


def test_sections_share_out_a_finding_that_spans_them():
    slots = [orphan("a", "ap1", Rack=1), orphan("b", "ap1", Rack=2), orphan("c", "ap1", Rack=2), slot("d", Rack=3)]
    data = shown.to_dict(view_of(slots=slots, group_by="Rack"))
    (finding,) = data["findings"]
    assert (finding["host"], finding["daemon"], finding["since"]) == ("ap1", "schedd", HOUR_AGO)
    assert [(group["value"], group["lost"]["cores"], group["findings"]) for group in data["groups"]] == [
        ("2", 8, [finding["id"]]),
        ("1", 4, [finding["id"]]),
        (None, 0, [finding["id"]]),
        ("3", 0, []),
    ]


WORDS = st.sampled_from(["Warning", "Critical", "OK", "ClaimFailure", "OrphanedClaim", "ScheddUnreachable", "ep1", ""])
SCALARS = WORDS | st.text("a@|\x1b\n\u202e<{", max_size=5) | st.integers() | st.floats() | st.booleans()
ENTRIES = st.dictionaries(
    st.sampled_from(["Fault", "Cause", "Host", "Since", "Jobs", "Reason", "Advice", "Command", "Time", "Opened"]),
    SCALARS,
)
DAMAGE = st.dictionaries(
    st.sampled_from(
        sorted(
            {
                *SLOT_ATTRIBUTES,
                *SCHEDD_ATTRIBUTES,
                *pool_census.SLOT_ATTRIBUTES,
                *slot_facts.ATTRIBUTES,
                "MedicConditions",
                "Site",
            }
        )
    ),
    SCALARS | ENTRIES | st.lists(SCALARS | ENTRIES, max_size=3),
    max_size=4,
)


@given(st.lists(DAMAGE, max_size=3), st.lists(DAMAGE, max_size=3))
def test_any_ads_give_output_that_cannot_steer_a_terminal_or_nagios(schedds, slots):
    slots = [orphan("ep1", "ap1") | damage for damage in slots]
    view = view_of([failing("ap1", HOSTS[:2]) | damage for damage in schedds], slots, slots, group_by="Site")
    text = shown.to_text(view)
    assert text.count("|") == 1 and text.replace("\n", "").isprintable()
    assert json.loads(json.dumps(shown.to_dict(view), allow_nan=False))["status"] == view.report.status.value
    assert "\x1b" not in to_page(view, "cm")


def test_idle_gpus_are_lost_too():
    view = view_of(slots=[slot("ep1", "BlackHole", GPUs=2, EnteredCurrentActivity=NOW - 1800)])
    assert (view.loss.gpus, view.loss.gpu_hours) == (2, 1)
    assert "1 slot with 4 cores and 2 GPUs idle, 2.0 core-hours and 1.0 GPU-hours so far" in shown.to_text(view)


@pytest.mark.parametrize(
    ("schedds", "phrase"),
    [
        ([schedd("ap1", ("DaemonCrash", "Loop", "ap1"))], ""),
        ([failing("ap1", ["ep7"])], "affects the schedd ap1"),
        ([failing("ap1", ["ep7"]), failing("ap2", ["ep7"])], "affects 2 schedds: ap1, ap2"),
    ],
)
def test_the_other_side_of_a_finding_is_named_unless_it_is_the_same(schedds, phrase):
    assert shown.others_phrase(view_of(schedds, HEALTHY).problems[0]) == phrase


def test_a_schedd_without_its_hook_is_told_to_restart_and_a_startd_to_install():
    (gap,) = view_of([schedd("ap1", MedicStatus=None)], [slot("ep1", MedicStatus=None)]).unchecked
    startd, _, schedds = gap.why.partition("ap1: ")
    assert gap.what == "2 hosts without hooks"
    assert "ep1: run condor_medic install" in startd and "condor_restart -daemon schedd" in schedds


def test_with_no_watcher_the_view_says_what_it_cannot_know_and_keeps_its_status():
    view = view_of(OTHERS, HEALTHY)
    assert view.report.status is Status.OK and "Not known: No watcher runs" in shown.to_text(view)
    assert shown.to_dict(view)["not_known"] and not shown.to_dict(view_of(OTHERS, watchers=[watcher()]))["not_known"]


def test_a_watchers_finding_stands_on_each_host_that_it_names():
    view = view_of(OTHERS, watchers=[watcher(watched("HostGone", "Silent", "a", "b", "c"))])
    states = {host.name: host.state for host in view.hosts}
    assert states == {**dict.fromkeys("abc", "critical"), **dict.fromkeys(["ap8", "ap9", "cm"], "ok")}
    assert (view.report.status, view.loss.cores, view.loss.gpus) == (Status.CRITICAL, 24, 3)


def test_a_watcher_that_has_stopped_is_unknown_and_its_findings_are_old():
    view = view_of(OTHERS, watchers=[watcher(watched("HostGone", "Silent", "a"), now=HOUR_AGO)])
    assert (view.report.status, view.problems) == (Status.UNKNOWN, [])


def test_a_silenced_finding_is_listed_last_and_counts_toward_no_status():
    pause = {"Kind": "Pause", "At": HOUR_AGO, "By": "bo", "Reason": "upgrade"}
    watchers = [watcher(MedicSwitches=[silence("ep1")], MedicPause=pause)]
    slots = [slot("ep1", "DaemonCrash", MedicStatus="Critical"), slot("ep2", "BlackHole")]
    data = shown.to_dict(view_of(slots=slots, watchers=watchers))
    assert [(one["host"], one["silenced"]) for one in data["findings"]] == [("ep2", False), ("ep1", True)]
    assert (data["status"], data["silences"][0]["by"], data["pause"]["reason"]) == ("Warning", "ann", "upgrade")
    text = shown.to_text(view_of(slots=slots[:1], watchers=watchers))
    assert text.startswith("MEDIC OK: 1 silenced | findings=0 ")
    assert "Pool-wide pause: by bo, with no end (upgrade)." in text and "DaemonCrash (Unknown)  Silenced" in text
    assert "Silenced: every fault on ep1, by ann, until " in text


def test_a_startd_that_the_watcher_knows_to_be_off_is_listed_with_its_age():
    view = view_of(OTHERS, watchers=[watcher(MedicOff=[{"Host": "ep1", "Since": HOUR_AGO}])])
    assert [(node.host, node.state.value, node.since) for node in view.census.nodes] == [("ep1", "off", HOUR_AGO)]


@pytest.mark.parametrize(
    ("ad", "status"),
    [
        (watcher(MedicSwitches=[silence("ep1")]), Status.OK),
        (watcher(watched("HostGone", "Silent", "ep1"), MedicSwitches=[silence("ep1", Fault="HostGone")]), Status.OK),
        (watcher(MedicSwitches=[silence("ep1", Fault="BlackHole")]), Status.UNKNOWN),
        (watcher(MedicSwitches=[silence("ep2")]), Status.UNKNOWN),
    ],
)
def test_a_host_in_maintenance_may_stop_checking(ad, status):
    assert view_of(OTHERS, [slot("ep1", MedicStatus="Unknown")], watchers=[ad]).report.status is status
