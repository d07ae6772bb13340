"""The metrics and the shipped alert rules, checked by the real promtool."""

import json
import subprocess
from pathlib import Path

from htcondor_medic.model import Finding, Report, Status, Unchecked
from htcondor_medic.pool.view import View
from htcondor_medic.publish import prometheus
from htcondor_medic.publish.counters import counters
from htcondor_medic.publish.pool import gauges
from htcondor_medic.store.history_queries import Totals
from tests.unit.pool_ads import HOUR_AGO, NOW, orphan, schedd, silence, slot, view_of, watched, watcher

RULES = Path(__file__).parents[2] / "etc/prometheus/htcondor-medic.rules.yml"


def promtool(*arguments, stdin=""):
    done = subprocess.run(["promtool", *map(str, arguments)], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def samples(text):
    promtool("check", "metrics", stdin=text)
    pairs = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs)
    return {series: float(value) for series, value in pairs}


def finding(fault="StuckRemoval", cause="ShadowHung", **fields):
    return Finding(fault, cause, "ap1", "The facts.", "The next step.", **fields)


def test_the_file_has_the_open_findings_and_the_time_of_the_pass(tmp_path):
    findings = (finding(jobs=("1.0",), since=500), finding(unlisted_jobs=2, since=400), finding(resolved=True, since=1))
    prometheus.write(tmp_path / "medic.prom", Report(findings), NOW, "host")
    kind = '{scope="host",fault="StuckRemoval",cause="ShadowHung",severity="Warning"}'
    on_host = kind[:-1] + ',host="ap1",schedd=""}'
    assert samples((tmp_path / "medic.prom").read_text()) == {
        'htcondor_medic_status{scope="host"}': 1,
        'htcondor_medic_last_pass_timestamp_seconds{scope="host"}': NOW,
        'htcondor_medic_unchecked{scope="host"}': 0,
        f"htcondor_medic_findings{kind}": 2,
        f"htcondor_medic_affected_jobs{kind}": 3,
        f"htcondor_medic_affected_slots{kind}": 0,
        f"htcondor_medic_finding_start_timestamp_seconds{kind}": 400,
        f"htcondor_medic_host_findings{on_host}": 2,
        f"htcondor_medic_host_finding_start_timestamp_seconds{on_host}": 400,
    }


def test_a_reader_of_the_old_file_never_sees_part_of_the_new(tmp_path):
    path = tmp_path / "medic.prom"
    prometheus.write(path, Report(), 1, "host")
    with path.open() as reader:
        prometheus.write(path, Report((finding(),)), 2, "host")
        assert reader.read() == prometheus.to_metrics(Report(), 1, "host")
    assert list(tmp_path.iterdir()) == [path]


def test_labels_stay_few_and_tame_whatever_the_ads_say():
    hostile = finding('x"} 1\nup{a="', "\\", severity=Status.CRITICAL)
    report = Report((hostile, *(finding(cause=f"Cause{number}") for number in range(1000))))
    found = samples(prometheus.to_metrics(report, NOW, "pool"))
    counts = [value for series, value in found.items() if series.startswith("htcondor_medic_findings")]
    assert len(counts) <= prometheus.MAX_KINDS + 2 and sum(counts) == 1001
    assert all(series.startswith("htcondor_medic_") for series in found)


def test_hosts_are_named_up_to_a_bound_and_the_rest_still_count():
    names = ['x"} 1\nup{a="', *(f"ep{number}" for number in range(2 * prometheus.MAX_PLACES))]
    view = view_of(slots=[slot(name, "BlackHole") for name in names])
    found = samples(prometheus.to_metrics(view.report, NOW, "pool", gauges(view)))
    for metric, total in (("host_findings", len(names)), ("host_lost_cores", 4 * len(names))):
        values = [value for series, value in found.items() if series.startswith(f"htcondor_medic_{metric}{{")]
        assert prometheus.MAX_PLACES <= len(values) <= prometheus.MAX_PLACES + 1 and sum(values) == total


def test_the_counters_start_at_zero_and_are_in_seconds():
    text = prometheus.to_metrics(Report(), NOW, "pool", counters([Totals("HostGone", True, 2, 1.5, 0, 3)]))
    series = 'htcondor_medic_incident_core_seconds_total{{scope="pool",fault="HostGone",planned="{}"}}'
    assert [samples(text)[series.format(planned)] for planned in ("true", "false")] == [5400, 0]
    assert "# TYPE htcondor_medic_healing_actions_total counter" in text


def test_the_rules_are_well_formed():
    promtool("check", "rules", "--lint-fatal", RULES)


def watching(*findings, **more):
    return view_of(slots=[slot("ep1")], watchers=[watcher(*findings, **more)])


CRITICAL, WARNING = "HTCondorFaultCritical", "HTCondorFault"
ALERTS = {
    "health": (watching(), 0, []),
    "no watcher": (view_of(slots=[slot("ep1")]), 0, []),
    "a warning": (view_of(slots=[orphan("ep1", "ap1")]), 0, [(WARNING, "OrphanedClaim")]),
    "a crash": (view_of(slots=[slot("ep1", "DaemonCrash", MedicStatus="Critical")]), 0, [(CRITICAL, "DaemonCrash")]),
    **{
        fault: (watching(watched(fault, "Unknown", "ep2")), 0, [(CRITICAL, fault)])
        for fault in ("MatchmakingStalled", "DaemonDown", "HostGone")
    },
    "DiskFull": (view_of([schedd("ap1", ("DiskFull", "Spool", "ap1"))]), 0, [(WARNING, "DiskFull")]),
    "NodeUnhealthy": (view_of(slots=[slot("ep1", "NodeUnhealthy")]), 0, [(WARNING, "NodeUnhealthy")]),
    "a silence": (watching(watched("HostGone", "Unknown", "ep2"), MedicSwitches=[silence("ep2")]), 0, []),
    "a stale host": (view_of(slots=[slot("ep1", MedicStatus="Unknown")]), 0, [("HTCondorUnchecked", "")]),
    "a stopped watcher": (watching(now=HOUR_AGO), 0, [("HTCondorUnchecked", ""), ("HTCondorWatcherStopped", "")]),
    "a stopped standby": (view_of(slots=[slot("ep1")], watchers=[watcher(), watcher(host="b", now=HOUR_AGO)]), 0, []),
    "no collector": (
        View(NOW, unchecked=(Unchecked("the pool", "?"),)),
        0,
        [("HTCondorUnchecked", ""), ("HTCondorPoolUnseen", "")],
    ),
    "an old file": (view_of(slots=[slot("ep1")]), 1800, [("HTCondorMedicStopped", "")]),
}


def test_the_rules_fire_on_the_metrics_that_we_write(tmp_path):
    tests = []
    for name, (view, age, alerts) in ALERTS.items():
        labels = [f'alertname="{alert}"' + (f', fault="{fault}"' if fault else "") for alert, fault in alerts]
        tests.append(rule_test(name, view, age, "alertname, fault", labels))
    run_rule_tests(tmp_path, tests)


def test_each_host_and_schedd_has_an_alert_of_its_own_once_its_warning_is_ten_minutes_old(tmp_path):
    slots = [slot("ep1", "NodeUnhealthy"), slot("young", "NodeUnhealthy", MedicSince=NOW - 500), orphan("ep4", "ap1")]
    view = view_of(slots=slots, watchers=[watcher(watched("HostGone", "Unreachable", "ep2", "ep3"))])
    labels = ['host="ep1"', 'host="ep2"', 'host="ep3"', 'host="ap1", schedd="ap1"']
    run_rule_tests(tmp_path, [rule_test("by host", view, 0, "host, schedd", labels)])


def run_rule_tests(tmp_path, tests):
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "test.yml")


def rule_test(name, view, age, by, labels):
    """promtool's clock starts at 0, so the times are moved to make `NOW` the end of its first hour."""
    written = samples(prometheus.to_metrics(view.report, NOW - age, "pool", gauges(view)))
    written = {series: value - (NOW - 3600) * ("timestamp" in series) for series, value in written.items()}
    firing = {
        "expr": f'count by ({by}) (ALERTS{{alertstate="firing"}})',
        "eval_time": "1h",
        "exp_samples": [{"labels": f"{{{pairs}}}", "value": 1} for pairs in labels],
    }
    series = [{"series": labelled, "values": f"{value:.0f}+0x60"} for labelled, value in written.items()]
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [firing]}
