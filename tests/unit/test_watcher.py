"""The watcher's judgement, on ads that are written here."""

import json
from dataclasses import replace

import classad2
import pytest

from htcondor_medic.condor import master
from htcondor_medic.condor.classads import literal, to_plain
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.facts.matchmaking import Matchmaking
from htcondor_medic.facts.slots import plain_slot
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.faults.matchmaking_stalled import negotiation
from htcondor_medic.model import Machine, Report, Role, Status, Unchecked
from htcondor_medic.observe import roster
from htcondor_medic.observe.daemon_ads import DaemonAds
from htcondor_medic.observe.disks import DISKS, Disk
from htcondor_medic.observe.late_hosts import LATE_HOSTS, LateHost, Seen
from htcondor_medic.observe.lock import INSTANCE_LOCK, Lock
from htcondor_medic.observe.node_health import NODE_HEALTH, NodeHealth
from htcondor_medic.observe.own_daemons import OWN_DAEMONS, OwnDaemons
from htcondor_medic.overrides import Kind, Override, in_force, with_silences
from htcondor_medic.pool.problems import problem_of_watcher
from htcondor_medic.pool.view import View
from htcondor_medic.publish.notify import Notifications
from htcondor_medic.reports import watchers
from htcondor_medic.reports.hooks import Coverage, Reporter
from htcondor_medic.reports.watchers import Watcher, Watchers
from htcondor_medic.store import overrides as override_file
from htcondor_medic.store import pause
from tests.unit.builders import T0, finding, moment, observations

TIMERS = roster.Timers(dict.fromkeys(roster.INTERVAL_KNOBS, 300), 900)
GB = 1 << 30
DEAD = {"master": Seen.UNREACHABLE}


def symptoms(fault, values, role=Role.WATCHER, now=T0):
    rules = [rule for rule in FAULTS[fault].rules if role in rule.roles and set(rule.needs) <= set(values)]
    assert rules
    return [symptom for rule in rules for symptom in rule.symptoms(observations(role, "cm", now, values))]


def findings(fault, values, role=Role.WATCHER):
    return [symptom.finding for symptom in symptoms(fault, values, role)]


def host_ads(name, heard, subnet=1, **slot):
    shared = {"Machine": name, "LastHeardFrom": T0 + heard, "MyAddress": f"<192.0.{subnet}.7:9618>"}
    return {**shared, "Name": name, "STARTD_StartTime": 5}, {**shared, "Name": f"slot1@{name}", "TotalCpus": 32, **slot}


class Watch:
    """A watcher's memory of the hosts, from pass to pass."""

    def __init__(self, *hosts):
        self.entries = {}
        self.sees(0, *hosts)

    def sees(self, seconds, *hosts, forgotten=(), **collector):
        masters, slots = ([host[at] for host in hosts if host[at]] for at in (0, 1))
        self.now = T0 + seconds
        self.entries = roster.update(
            self.entries, DaemonAds("", masters, slots, **collector), TIMERS, forgotten, self.now
        )
        return self

    def findings(self, *arguments, **options):
        return [symptom.finding for symptom in self.symptoms(*arguments, **options)]

    def symptoms(self, fault="HostGone", answers=DEAD, silences=(), asked=None):
        known = roster.roster_of(list(self.entries.values()), TIMERS)
        late = [
            LateHost(name, entries, answers if asked is None or name in asked else {})
            for name, entries in known.by_host.items()
            if any(entry.due or entry.shut_down_at for entry in entries)
        ]
        return symptoms(fault, {LATE_HOSTS: late, roster.ROSTER: known, roster.OVERRIDES: silences}, now=self.now)


EP = host_ads("ep", 0)


def test_a_silent_host_is_due_within_two_updates_and_stays_missed_after_its_ad_expires():
    watch = Watch(EP)
    assert watch.sees(320, EP).findings() == []
    ((gone, _, timeout, *_),) = watch.sees(400, EP).symptoms()
    assert (gone.cause, gone.since, gone.severity) == ("Unreachable", T0, Status.WARNING)
    assert gone.machines == (Machine("ep", 32),) and 300 <= timeout <= 600 - 60
    assert [one.id for one in watch.sees(2000).findings()] == [gone.id]
    assert watch.sees(roster.MISSED_FOR + 1).findings() == []


def test_a_late_daemon_that_answers_gets_the_whole_grace_to_send_its_update():
    (late,) = Watch(EP).sees(800, EP).symptoms(answers={"master": Seen.ANSWERS, "startd": Seen.ANSWERS})
    assert (late.finding.cause, late.finding.since, late.htcondor_timeout) == ("UpdatesLost", None, 0)


def test_a_host_that_takes_its_ads_back_is_forgotten():
    assert Watch(EP).sees(60).entries == {}


def test_a_host_whose_master_shut_down_is_not_missed_although_its_slots_linger():
    watch = Watch(EP).sees(60, (None, EP[1]))
    assert (watch.sees(800, (None, EP[1])).findings(), watch.sees(1200).entries) == ([], {})


def test_a_sleeping_machine_is_not_missed():
    asleep = host_ads("ep", 30, Offline=True)
    assert Watch(EP).sees(60, asleep).sees(800, asleep).sees(2000, (None, asleep[1])).findings() == []


def test_after_the_collector_restarts_a_host_has_a_whole_interval_and_its_absence_is_no_shutdown():
    watch = Watch(EP).sees(290, restarted=True, listening_since=T0 + 290)
    assert watch.sees(600, listening_since=T0 + 290).findings() == []
    (gone,) = watch.sees(700, listening_since=T0 + 290).findings()
    assert "may have been shut down on purpose" in gone.reason


def test_a_host_that_shuts_down_before_its_master_has_found_the_restarted_collector_is_not_missed():
    since = {"listening_since": T0 + 60}
    watch = Watch(EP).sees(60, restarted=True, **since).sees(120, (None, host_ads("ep", 100)[1]), **since)
    assert watch.sees(180, **since).entries == {}


def test_a_collector_that_hung_makes_no_host_late_and_clears_none():
    assert Watch(EP).sees(800, EP, listening_since=T0 + 800).findings() == []
    assert len(Watch(EP).sees(400, EP).sees(800, EP, listening_since=T0 + 800).findings()) == 1


def test_a_forgotten_host_is_watched_again_once_it_reports():
    forget = [Override(Kind.FORGET, T0 + 500, "root", host="ep")]
    watch = Watch(EP).sees(600, EP, forgotten=forget)
    assert watch.entries == {}
    assert len(watch.sees(700, host_ads("ep", 690), forgotten=forget).entries) == 2


def test_a_schedd_that_flocks_here_is_not_followed():
    assert Watch().sees(60, schedds=[{"Name": "far", "Machine": "far", "LastHeardFrom": T0}]).entries == {}


def rack_gone():
    rack = [host_ads(f"r7-{at:02}", -5 * at, subnet=7, Rack="7", Site="A") for at in range(50)]
    others = [host_ads(f"node{at}", 400, Rack="1", Site="A") for at in range(60)]
    return Watch(*rack).sees(420, *rack, *others)


def test_fifty_hosts_that_go_at_once_are_one_finding_with_what_they_share():
    (gone,) = rack_gone().findings(asked=["r7-49"])
    assert (len(gone.hosts), problem_of_watcher(gone, T0).loss.cores, gone.severity) == (50, 1600, Status.CRITICAL)
    assert gone.reason.endswith('share Rack 7, the subnet 192.0.7.0/24, names that start with "r7-".')


def test_hosts_that_were_not_asked_are_not_blamed_if_those_that_were_answer():
    answers = {"master": Seen.ANSWERS, "startd": Seen.ANSWERS}
    assert [(one.cause, one.hosts) for one in rack_gone().findings(answers=answers, asked=["r7-49"])] == [
        ("UpdatesLost", ["r7-49"])
    ]
    assert rack_gone().findings(asked=[]) == []


def test_a_silence_takes_its_hosts_out_of_a_finding_that_they_share():
    silences = [Override(Kind.SILENCE, T0, "root", host="r7-0*")]
    found = with_silences(rack_gone().findings(silences=silences), silences)
    assert [(len(one.hosts), one.silenced) for one in found] == [(10, True), (40, False)]


@pytest.mark.parametrize(
    ("kind", "seen", "cause"),
    [
        ("startd", Seen.OFF, None),
        ("startd", Seen.NOT_RUNNING, "NotRunning"),
        ("startd", Seen.SILENT, "Hung"),
        ("schedd", Seen.OFF, "TurnedOff"),
        ("schedd", Seen.STANDBY, None),
    ],
)
def test_a_master_that_answers_tells_which_daemon_is_at_fault(kind, seen, cause):
    watch, answers = Watch(EP).sees(400, EP), {"master": Seen.ANSWERS, kind: seen}
    assert [one.cause for one in watch.findings("DaemonDown", answers)] == [cause] * bool(cause)
    assert watch.findings("HostGone", answers) == []


def test_this_hosts_daemons_are_judged_by_what_its_master_says():
    states = {"COLLECTOR": (7, "Alive"), "NEGOTIATOR": (0, "Hold"), "STARTD": (0, "Hold"), "DEFRAG": (0, "Dead")}
    states.update(SCHEDD=(8, "Shutdown,Graceful"), CONDOR_MEDIC_WATCHER=(9, "Startup"))
    children = master.parse(
        "".join(f'{name} = "{state}"\n{name}_PID = {pid}\n' for name, (pid, state) in states.items())
    )
    own = OwnDaemons(Reachability.ANSWERED, children, silent=frozenset(["COLLECTOR"]))
    found = findings("DaemonDown", {OWN_DAEMONS: own, INSTANCE_LOCK: Lock("")}, Role.MASTER)
    assert [(one.daemon, one.cause, one.severity.value) for one in found] == [
        ("collector", "Hung", "Critical"),
        ("negotiator", "TurnedOff", "Critical"),
        ("defrag", "NotRunning", "Warning"),
    ]


@pytest.mark.parametrize(
    ("negotiator", "flocks", "cause"),
    [
        (negotiation.Negotiator("cm", Matchmaking(True, None, shows_work=True)), False, None),
        (negotiation.Negotiator("cm", Matchmaking(True, None, shows_work=False)), False, "NoCycle"),
        (negotiation.Negotiator(None, Matchmaking(False, None)), False, "NoNegotiator"),
        (negotiation.Negotiator(None, Matchmaking(False, None)), True, None),
    ],
)
def test_a_long_cycle_and_jobs_that_flock_are_no_stall(negotiator, flocks, cause):
    waiting = [negotiation.Waiting(roster.KnownDaemon("schedd", "ap", "ap"), 12, flocks)]
    found = findings("MatchmakingStalled", {negotiation.NEGOTIATOR: negotiator, negotiation.WAITING: waiting})
    assert [(one.cause, one.job_count) for one in found] == [(cause, 12)] * bool(cause)


@pytest.mark.parametrize(
    ("slot", "closed"),
    [
        ('State = "Drained"; Start = true', True),
        ('State = "Unclaimed"; Start = false', True),
        ('State = "Unclaimed"; Start = NODE_IS_HEALTHY; NODE_IS_HEALTHY = false', True),
        ('State = "Unclaimed"; Start = true; Healthy = 0', True),
        ('State = "Unclaimed"; Start = true; Healthy = 1', False),
        ('State = "Claimed"; Start = true', False),
        ('State = "Owner"; Start = false', False),
        ('State = "Unclaimed"; Start = KeyboardIdle > 900; KeyboardIdle = 3', False),
        ('State = "Unclaimed"; Start = TARGET.Owner is "alice"', False),
        ('State = "Unclaimed"; Start = Cpus > 0; Cpus = 0; NumDynamicSlots = 8', False),
        ('State = "Unclaimed"; Start = false; Offline = true', False),
    ],
)
def test_a_slot_is_closed_only_if_it_takes_no_job_and_is_neither_full_nor_with_its_owner(slot, closed):
    assert bool(negotiation.closures([plain_slot(classad2.ClassAd(f"[{slot}]"))], T0)) is closed


@pytest.mark.parametrize(
    ("disk", "verdict"),
    [
        (Disk(("EXECUTE",), "/x", 8000 * GB, 80 * GB, 10**8, 10**6), None),
        (Disk(("EXECUTE",), "/x", 8000 * GB, GB // 2, 0, 0), ("Execute", "Warning")),
        (Disk(("LOG",), "/x", 20 * GB, 10 * GB, 10**6, 0), ("Log", "Critical")),
        (Disk(("SPOOL", "LOG"), "/x", 20 * GB, GB, 10**6, 10**6), ("Spool", "Warning")),
        (Disk(("SPOOL",), "/x", 200 * GB, 5 * GB, 10**6, 10**6), None),
        (Disk(("SPOOL",), "/x", 200 * GB, 5 * GB, 10**6, 10**6, job_queue=8 * GB), ("Spool", "Warning")),
        (Disk(("SPOOL",), "/x", 20 * GB, 0, 10**6, 10**6), ("Spool", "Critical")),
    ],
)
def test_a_disk_is_judged_by_the_room_that_is_left(disk, verdict):
    found = findings("DiskFull", {DISKS: [disk]}, Role.SCHEDD)
    assert [(one.cause, one.severity.value) for one in found] == [verdict] * bool(verdict)


def test_an_unhealthy_slot_has_one_cause_and_a_whole_node_lists_no_slots():
    slots = [{"Name": "a", "Healthy": 0}, {"Name": "b", "Healthy": 1, "SlotBrokenReason": "no volume"}, {"Name": "c"}]

    def verdicts(failing):
        found = findings("NodeUnhealthy", {NODE_HEALTH: NodeHealth(slots, failing)}, Role.STARTD)
        return [(one.cause, one.slots) for one in found]

    assert verdicts({}) == [("HealthExprs", ("a",)), ("BrokenSlot", ("b",))]
    assert verdicts(dict.fromkeys("abc", "no CVMFS")) == [("SiteCheck", ())]


def test_the_ad_carries_findings_and_switches_whole_whatever_their_text():
    gone = finding("HostGone", "Unreachable", host="ep1", reason='It said "]; X = 1".', since=T0 - 3600)
    sent = replace(gone, machines=(Machine("ep1", 8, 2), Machine("ep2", 8)))
    both = [
        Override(Kind.PAUSE, T0 + 0.125, "root", 'a "b"'),
        Override(Kind.SILENCE, T0, "root", "", T0 + 9, "ep*", "HostGone"),
    ]
    ad = {"Machine": "cm", "MedicCheckedAt": T0, "MedicStaleAfter": 210}
    ad = classad2.ClassAd(literal({**ad, **watchers.findings_to_ad([sent]), **watchers.overrides_to_ad(both)}))
    seen = watchers.read([to_plain(ad, watchers.ATTRIBUTES)], T0)
    assert (seen.findings, set(seen.overrides)) == ([sent], set(both))
    stale = watchers.read([to_plain(ad, watchers.ATTRIBUTES)], T0 + 210)
    assert (stale.findings, len(list(stale.not_checked())), stale.pause(T0 + 210)) == ([], 1, both[0])


def test_an_ad_with_values_of_the_wrong_type_is_read_as_far_as_it_goes():
    entries = [7, {"Fault": 1}, {"Fault": "X", "Since": 2**50, "Machines": "x", "Kind": "Later"}]
    ad = {
        "MedicCheckedAt": T0,
        "MedicStaleAfter": 9,
        "MedicFindings": entries,
        "MedicSwitches": entries,
        "MedicPause": 3,
    }
    seen = watchers.read([ad], T0)
    assert ([(one.fault, one.since) for one in seen.findings], seen.overrides) == ([("X", None)], [])


def test_the_watcher_that_can_notify_leads_and_then_the_one_that_has_watched_longest():
    old, young, stopped = Watcher("b", 1, False), Watcher("a", 2, False), Watcher("c", 0, True, is_fresh=False)
    assert Watchers([young, old, stopped]).leader is old
    assert Watchers([old, Watcher("d", 3, True)]).leader.host == "d"


def test_a_silence_covers_its_host_and_fault_until_it_expires_or_is_lifted(tmp_path):
    silence = Override(Kind.SILENCE, T0, "root", "ticket", T0 + 60, "ep1", "OrphanedClaim")
    findings = [finding(), finding(fault="DiskFull"), finding(host="ep10.example.org")]
    marked = with_silences(findings, in_force(override_file.add(tmp_path, [silence], T0), Kind.SILENCE, T0))
    assert ([one.silenced for one in marked], Report(tuple(marked[:1])).status) == ([True, False, False], Status.OK)
    assert in_force(override_file.load(tmp_path), Kind.SILENCE, T0 + 60) == []
    override_file.add(tmp_path, [silence._replace(at=T0 + 1, lifted=True)], T0)
    assert in_force(override_file.add(tmp_path, [silence], T0), Kind.SILENCE, T0) == [], "an older copy came back"
    assert override_file.add(tmp_path, [], T0 + 60) == []


def test_a_damaged_file_of_switches_is_never_overwritten(tmp_path):
    (tmp_path / override_file.NAME).write_text("{")
    with pytest.raises(MedicError, match="damaged"):
        override_file.add(tmp_path, [Override(Kind.PAUSE, T0, "root")], T0)
    assert (tmp_path / override_file.NAME).read_text() == "{"


def test_a_host_keeps_the_pools_pause_until_a_later_word_or_its_end(tmp_path):
    paused = pause.PoolPause(T0, "root", "work", T0 + 600, False)
    pause.keep_pool_pause(tmp_path, paused)
    pause.keep_pool_pause(tmp_path, paused._replace(at=T0 - 1, lifted=True))
    assert not pause.resume(tmp_path) and "root said: work" in pause.why_paused(tmp_path, moment(599))
    assert pause.why_paused(tmp_path, moment(600)) is None
    pause.keep_pool_pause(tmp_path, paused._replace(at=T0 + 1, lifted=True))
    assert pause.why_paused(tmp_path, moment(2)) is None


@pytest.fixture
def hears(tmp_path):
    def subjects(seconds, *findings, unchecked=(), blind=False, **options):
        inbox, reporters = tmp_path / "inbox", Watchers([Watcher("cm", 0, True)]).reporters
        inbox.write_text("")
        reporters.update({} if blind else {"startd ep": Reporter("startd", "ep", "ep", Coverage.CHECKED)})
        groups = [problem_of_watcher(one, T0 + seconds) for one in findings]
        view = View(
            T0 + seconds, groups, unchecked=tuple(Unchecked(one, "why") for one in unchecked), reporters=reporters
        )
        run = Notifications(view, tmp_path / "memory", unknown_after=900)
        if "delivered_by_leader" in options:
            run.follow(options["delivered_by_leader"])
        run.deliver(["sh", "-c", 'cat >> "$0"', str(inbox)], 30)
        return [json.loads(line)["subject"].partition(" (")[0] for line in inbox.read_text().splitlines()]

    return subjects


DOWN = finding("DaemonDown", "TurnedOff", host="cm", daemon="negotiator", severity=Status.CRITICAL)


def test_a_finding_is_announced_once_its_silence_ends_and_is_not_cleared_by_becoming_part_of_another(hears):
    assert hears(0, finding("DaemonDown", "TurnedOff", host="cm", daemon="negotiator", silenced=True)) == []
    assert hears(60, DOWN) == ["Critical: DaemonDown"]
    stalled = finding("MatchmakingStalled", "NoNegotiator", host="cm", daemon="negotiator")
    assert hears(120, stalled) == ["Warning: MatchmakingStalled"]
    assert sorted(hears(180)) == ["Cleared: DaemonDown", "Cleared: MatchmakingStalled"]


def test_what_stays_unknown_for_long_is_announced_once_although_its_count_changes(hears):
    assert hears(0, unchecked=["1 host without hooks", "a moment's trouble"]) == []
    assert hears(900, unchecked=["2 hosts without hooks"]) == ["Unknown: could not check 2 hosts without hooks"]
    assert hears(960, unchecked=["3 hosts without hooks"]) == []
    assert hears(990, unchecked=["the pool"], blind=True) == []
    assert hears(1020) == ["Cleared: no longer unknown: 1 host without hooks"]


def test_a_rack_that_comes_back_host_by_host_is_one_message_and_one_all_clear(hears):
    def gone(cause, *hosts):
        return finding("HostGone", cause, host=hosts[0], machines=tuple(map(Machine, hosts)))

    assert hears(0, gone("Unreachable", "a", "b", "c", "d")) == ["Warning: HostGone"]
    assert hears(60, gone("CondorDown", "b", "c", "d")) + hears(120, gone("Hung", "c"), gone("Hung", "d")) == []
    assert hears(180) == ["Cleared: HostGone"]


def test_a_standby_that_takes_over_sends_only_what_the_leader_had_not(hears):
    disk = finding("DiskFull", "Log", host="cm")
    assert hears(0, DOWN, disk, delivered_by_leader={problem_of_watcher(DOWN, T0).id}) == []
    assert hears(60, DOWN, disk) == ["Warning: DiskFull"]
