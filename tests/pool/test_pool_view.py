"""`condor_medic pool` against a real collector: with advertised ads for breadth, and with the hooks' own."""

import json
import os
import time

import pytest

from htcondor_medic.condor.classads import Expression, literal
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, medic, report, running_pool, stopped
from tests.unit.pool_ads import failing, orphan, schedd, slot
from tests.unit.test_page import HOSTILE, in_browser, is_inert
from tests.unit.test_prometheus import samples

HOSTS = [f"ep{number}" for number in range(50)]
BREAKOUT = 'x"}) || true || member(Machine, {"'
CONTROLS = Expression('"\x1b[2J\N{RIGHT-TO-LEFT OVERRIDE} caf\N{LATIN SMALL LETTER E WITH ACUTE} | a=1"')


def advertise(pool, schedds=(), slots=(), age=0):
    """Adds ads or replaces them, and waits until the collector has them. Over an hour's `age` makes them stale."""
    batch = time.time_ns()
    for command, kind, option, ads in (("SCHEDD", "Scheduler", ["-schedd"], schedds), ("STARTD", "Machine", [], slots)):
        texts = []
        for given in ads:
            ad = {**given, "MyType": kind, "MyAddress": "<127.0.0.1:9>", "Batch": batch}
            if "MedicStatus" in ad:
                status = Expression(f'time() - MedicCheckedAt > 3600 ? "Unknown" : "{ad["MedicStatus"]}"')
                ad |= {"MedicStatus": status, "MedicCheckedAt": int(time.time()) - age}
            if kind == "Machine":
                ad = {"SlotID": 1, "State": "Unclaimed", **ad}
            texts.append("".join(f"{name} = {literal(value)}\n" for name, value in ad.items()))
        if texts:
            pool.run("condor_advertise", "-multiple", f"UPDATE_{command}_AD", pool.write("ads", "\n".join(texts)))
            await_count(pool, ["condor_status", *option, "-constraint", f"Batch == {batch}"], len(texts))


def await_count(pool, query, count):
    wait_for(lambda: len(pool.run(*query, "-af", "MyType").stdout.split()) == count, f"{count} ads")


def empty(pool):
    everything = pool.write("query", 'MyType = "Query"\nRequirements = true\n')
    for command, option in (("SCHEDD", ["-schedd"]), ("STARTD", [])):
        pool.run("condor_advertise", f"INVALIDATE_{command}_ADS", everything)
        await_count(pool, ["condor_status", *option], 0)


def blamed(data):
    return [(finding["fault"], *finding["blame"].values()) for finding in data["findings"]]


@pytest.fixture(scope="class")
def collector():
    with running_pool("DAEMON_LIST = MASTER COLLECTOR", hooks=False) as pool:
        wait_for(lambda: pool.run("condor_status", "-any", check=False).returncode == 0, "the collector")
        yield pool


class TestAdvertisedAds:
    @pytest.fixture
    def pool(self, collector):
        empty(collector)
        return collector

    def test_a_healthy_pool_is_ok_to_any_account_and_its_pilots_are_left_out(self, pool):
        advertise(pool, [schedd("ap1")], [*map(slot, HOSTS), slot("pilot", MedicStatus=None, GLIDEIN_Site="far")])
        done = medic(pool, "pool", user=ALICE)
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith("MEDIC OK: no faults found | findings=0 ") and " hosts=51 " in done.stdout

    def test_hosts_with_stale_hooks_or_none_are_named_and_unknown(self, pool):
        advertise(pool, slots=[slot("ep1"), slot("bare", MedicStatus=None, Rack="lab")])
        advertise(pool, slots=[orphan("old", "ap1")], age=7200)
        data = report(pool, "pool")
        assert (data["status"], data["findings"]) == ("Unknown", [])
        assert (data["stale_hosts"], data["hosts_without_hooks"]) == (["old"], ["bare"])
        assert report(pool, "pool", "--expect", 'Rack isnt "lab"')["hosts_without_hooks"] == []

    def test_five_schedds_blame_a_host_and_its_idle_cores_are_lost(self, pool):
        more = [slot("ep7", number="2", SlotID=2, Rack=7), slot("ep7", number="3", SlotID=3, Activity="Busy", Rack=7)]
        advertise(
            pool,
            [failing(f"ap{number}", ["ep7"]) for number in range(5)],
            [*(slot(host, Rack=int(host[-1])) for host in HOSTS), *more],
        )
        data = report(pool, "pool", "--group-by", "rack")
        assert blamed(data) == [("ClaimFailure", "host", "ep7")]
        assert (data["lost"]["slots"], data["lost"]["cores"], data["lost"]["jobs"]) == (2, 8, 50)
        assert (data["groups"][0]["value"], data["groups"][0]["lost"]) == ("7", data["lost"])

    def test_a_schedd_that_fails_everywhere_is_blamed(self, pool):
        advertise(pool, [failing("ap1", HOSTS), schedd("ap2")], list(map(slot, HOSTS)))
        assert blamed(report(pool, "pool")) == [("ClaimFailure", "schedd", "ap1")]

    def test_a_dead_schedd_is_one_message_and_a_hung_collector_clears_nothing(self, pool):
        inbox, metrics = pool.work / "inbox", pool.work / "pool.prom"
        options = ["--notify", f"tee -a {inbox}", "--notify-memory", pool.work / "memory", "--prometheus", metrics]

        def run(*more):
            done = medic(pool, "pool", "--json", *options, *more, user=ALICE)
            assert done.stderr == "" and json.loads(done.stdout)["schema"] == 1
            return done.returncode, [json.loads(line)["event"] for line in inbox.read_text().splitlines()]

        dynamic = {"number": "1_1", "DynamicSlot": True}
        advertise(pool, slots=[*map(slot, HOSTS), *(orphan(host, "ap1", **dynamic) for host in HOSTS)])
        assert run() == run() == (1, ["new"])
        assert samples(metrics.read_text())['htcondor_medic_lost_cores{scope="pool"}'] == 200
        with stopped(pool.pid("collector")):
            assert run("--timeout", "1") == (3, ["new"])
        assert samples(metrics.read_text())['htcondor_medic_status{scope="pool"}'] == 3
        advertise(pool, slots=[slot(host, **dynamic) for host in HOSTS])
        assert run() == run() == (0, ["new", "cleared"])

    def test_hostile_text_stays_text_in_the_query_the_terminal_and_the_page(self, pool, tmp_path):
        hostile = slot("ep1", HOSTILE, HOSTILE, MedicReason=CONTROLS, MedicAdvice=HOSTILE, Site=HOSTILE)
        advertise(pool, [failing("ap1", [BREAKOUT])], [hostile, slot("ep2", Site=CONTROLS)])
        done = medic(pool, "pool", "--group-by", "Site", "--html", pool.work / "page.html")
        assert done.returncode == 1 and " lost_slots=1 " in done.stdout
        assert done.stdout.count("|") == 1 and done.stdout.replace("\n", "").isprintable()
        seen = in_browser((pool.work / "page.html").read_text(encoding="utf-8"), tmp_path)
        assert is_inert(seen) and HOSTILE in seen["text"] and "caf\xe9" in seen["text"]

    def test_another_collector_can_be_named(self, pool):
        advertise(pool, slots=[slot("ep1")])
        address = pool.run("condor_config_val", "COLLECTOR_HOST").stdout.strip()
        elsewhere = {"_CONDOR_COLLECTOR_HOST": "127.0.0.1:9"}
        assert medic(pool, "pool", "--pool", address, **elsewhere).returncode == 0
        done = medic(pool, "pool", **elsewhere)
        assert done.returncode == 3 and "the collector at 127.0.0.1:9 could not be asked" in done.stdout

    @pytest.mark.parametrize(
        ("options", "complaint"),
        [
            (["--expect", "true) || (x"], "is not a ClassAd expression"),
            (["--group-by", "a,b"], "is not the name of an attribute"),
            (["--notify", "/nonexistent"], "is not a program"),
            (["--notify", "false", "--notify-memory", "failed"], "will be tried again"),
            (["--notify", "true", "--notify-memory", "/nonexistent/memory"], "Name a writable file"),
            (["--html", "/nonexistent/page"], "cannot write /nonexistent/page"),
            (["--prometheus", "/nonexistent/metrics"], "cannot write /nonexistent/metrics"),
        ],
    )
    def test_bad_options_are_explained(self, pool, options, complaint):
        advertise(pool, slots=[orphan("ep1", "ap1")])
        done = medic(pool, "pool", *options)
        assert done.returncode == 3 and complaint in done.stderr

    def test_a_host_without_htcondor_is_unknown(self, collector):
        done = medic(collector, "pool", CONDOR_CONFIG=os.devnull)
        assert done.returncode == 3 and done.stdout.startswith("MEDIC UNKNOWN")


@pytest.mark.parametrize("version", ["25", "23"])
def test_a_real_claim_failure_is_announced_and_cleared(version):
    with running_pool("START = TARGET.ScheddName =?= undefined", version=version) as pool:
        inbox = pool.work / "inbox"

        def view(status):
            data = report(pool, "pool", "--notify", f"tee -a {inbox}", user=pool.daemon_account.pw_name)
            return data if data["status"] == status and (status == "OK" or data["lost"]["jobs"]) else None

        wait_for(lambda: view("OK"), "a healthy pool")
        (job,) = pool.submit()
        data = wait_for(lambda: view("Warning"), "the finding")
        assert blamed(data) == [("ClaimFailure", "host", pool.slots()[0]["Machine"].lower())]
        assert (data["findings"][0]["cause"], data["lost"]["cores"], data["lost"]["jobs"]) == ("Refused", 8, 1)

        pool.configure("20-mended", "START = true")
        pool.reconfig()
        wait_for(lambda: pool.job(job)["JobStatus"] == 2 and view("OK"), "the finding to clear")
        assert [json.loads(line)["event"] for line in inbox.read_text().splitlines()] == ["new", "cleared"]
