"""`condor_medic pool` against a real collector: with advertised ads for breadth, and with the hooks' own."""

import json
import os
import shutil
import socket
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.advertised import advertise, empty, failing, orphan, schedd, slot
from tests.pool.harness import ALICE, BOTH_SERIES, medic, report, running_pool, stopped
from tests.programs.test_page import HOSTILE, in_browser, is_inert
from tests.programs.test_prometheus import samples

HOSTS = [f"ep{number}" for number in range(50)]
BREAKOUT = 'x"}) || true || member(Machine, {"'
CONTROLS = "\x1b[2J\N{RIGHT-TO-LEFT OVERRIDE} caf\N{LATIN SMALL LETTER E WITH ACUTE} | a=1"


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
        assert done.stdout.startswith("MEDIC OK") and " | findings=0 " in done.stdout and " hosts=51 " in done.stdout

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

    @pytest.mark.parametrize(("status", "cores"), [("OK", 4), (None, 8)], ids=["with hooks", "without"])
    def test_a_blamed_hosts_idle_dynamic_slot_is_lost_unless_its_hook_finds_it_healthy(self, pool, status, cores):
        own = [slot("ep7", MedicStatus=status), slot("ep7", number="1_1", DynamicSlot=True, MedicStatus=status)]
        advertise(pool, [failing(f"ap{number}", ["ep7"]) for number in range(5)], [slot("ep1"), *own])
        assert report(pool, "pool")["lost"]["cores"] == cores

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

    @pytest.mark.parametrize("accounts", [("root", "condor"), ("condor", "root")], ids="-then-".join)
    def test_notify_makes_the_state_directory_on_a_host_that_has_none(self, pool, accounts):
        inbox = pool.write("work/inbox", "", 0o666)
        shutil.rmtree(pool.folder / "log/medic", ignore_errors=True)
        advertise(pool, slots=[orphan("ep1", "ap1")])
        for account in accounts:
            done = medic(pool, "pool", "--notify", f"tee -a {inbox}", user=account)
            assert (done.returncode, done.stderr) == (1, "")
        assert [json.loads(line)["event"] for line in inbox.read_text().splitlines()] == ["new"]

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
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
            assert medic(pool, "pool", "--pool", address, _CONDOR_COLLECTOR_HOST=nowhere).returncode == 0
            done = medic(pool, "pool", _CONDOR_COLLECTOR_HOST=nowhere)
        assert done.returncode == 3 and nowhere in done.stdout

    @pytest.mark.parametrize(
        ("options", "named"),
        [
            (["--expect", "true) || (x"], "--expect"),
            (["--group-by", "a,b"], "--group-by"),
            (["--notify", "/nonexistent"], "/nonexistent"),
            (["--notify", "false", "--notify-memory", "failed"], "false"),
            (["--notify", "true", "--notify-memory", "/nonexistent/memory"], "/nonexistent/memory"),
            (["--html", "/nonexistent/page"], "/nonexistent/page"),
            (["--prometheus", "/nonexistent/metrics"], "/nonexistent/metrics"),
        ],
    )
    def test_a_bad_option_is_named(self, pool, options, named):
        advertise(pool, slots=[orphan("ep1", "ap1")])
        done = medic(pool, "pool", *options)
        assert done.returncode == 3 and named in done.stderr

    def test_a_host_without_htcondor_is_unknown(self, collector):
        done = medic(collector, "pool", CONDOR_CONFIG=os.devnull)
        assert done.returncode == 3 and done.stdout.startswith("MEDIC UNKNOWN")


@pytest.mark.parametrize("version", BOTH_SERIES)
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

        pool.configure("20-fixed", "START = true")
        pool.reconfig()
        wait_for(lambda: pool.job(job)["JobStatus"] == 2 and view("OK"), "the finding to clear")
        assert [json.loads(line)["event"] for line in inbox.read_text().splitlines()] == ["new", "cleared"]


@pytest.mark.parametrize("version", BOTH_SERIES)
def test_the_morning_check_follows_a_real_node_and_queue(version):
    config = 'MACHINE_RESOURCE_GPUs = 2\nSTART = TARGET.Owner =?= "' + ALICE + '"\nMASTER_UPDATE_INTERVAL = 2'
    with running_pool(config, version=version, hooks=False) as pool:

        def await_view(key, expected):
            def seen():
                data = report(pool, "pool", user=ALICE)
                return data if expected(data.get(key)) else None

            return wait_for(seen, key)

        def await_node(state):
            return await_view("nodes", lambda nodes: nodes and nodes[0]["state"] == state)["nodes"][0]

        pool.submit("request_cpus = 3\nrequest_gpus = 1")
        pool.submit("request_cpus = 99", count=2)
        pool.submit("hold = true", count=3)
        await_view("jobs", lambda jobs: jobs == {"running": 1, "idle": 2, "held": 3})
        data = await_view("capacity", lambda use: use == {"cores": 8, "cores_in_use": 3, "gpus": 2, "gpus_in_use": 1})
        assert data["nodes"] == []
        assert {manager["daemon"] for manager in data["central_managers"]} == {"collector", "negotiator"}
        assert all(0 <= time.time() - manager["started_at"] < 3600 for manager in data["central_managers"])

        pool.configure("20-closed", "StartJobs = false\nSTARTD_ATTRS = StartJobs\nSTART = $(START) && StartJobs")
        pool.reconfig()
        assert "it requires StartJobs" in await_node("closed")["reason"]

        began = int(time.time())
        pool.run("condor_drain", "-reason", "kernel update CHG-123", pool.slots()[0]["MyAddress"])
        node = await_node("draining")
        assert (node["reason"], node["cores"]) == ("kernel update CHG-123", 8) and began <= node["since"] <= time.time()

        pool.run("condor_off", "-fast", "-daemon", "startd")
        await_node("off")
