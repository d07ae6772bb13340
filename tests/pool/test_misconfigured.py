"""Mistakes in a host's settings and identity, and a node that has shrunk, each beside its look-alikes."""

import glob
import os
import signal

import pytest

from htcondor_medic.lab.pool import Pool, wait_for
from htcondor_medic.lab.release import debian
from tests.pool import outages
from tests.pool.harness import ALICE, empty_queue, install, journal, medic, passes, report, set_knobs
from tests.pool.network import DOMAIN, Network, slot_diagnosis

TIMERS = outages.TIMERS + "MASTER_UPDATE_INTERVAL = 3\n"
HEALTHY = "NODE_IS_HEALTHY = true\nSTARTD_ATTRS = NODE_IS_HEALTHY\n"
GPUS = "MACHINE_RESOURCE_GPUs = GPU-a GPU-b\n"


def shown(host, cause, *hosts):
    """Waits until `pool` has one finding with this cause, of just these hosts."""
    names, seen = sorted(one.name for one in hosts), []

    def finding():
        seen[:] = [one for one in report(host, "pool")["findings"] if one["cause"] == cause]
        return [one["hosts"] for one in seen] == [names] and seen[0]

    try:
        return wait_for(finding, f"{cause} on {names}", 180)
    finally:
        print(seen)


def over(cm):
    wait_for(lambda: not report(cm, "pool")["findings"], "the findings to end", 180)


def node(cm, host, has=lambda node: True):
    """Waits until `pool` lists the host as taking no jobs."""
    return wait_for(
        lambda: next((one for one in report(cm, "pool")["nodes"] if one["host"] == host.name and has(one)), None),
        f"{host.name} to be listed",
        120,
    )


def causes(host, *options, **more):
    return [one["cause"] for one in report(host, "check", *options, **more)["findings"]]


def token(host, days_ago, days, **knobs):
    (library,) = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    create = ("condor_token_create", "-identity", f"condor@{DOMAIN}", "-lifetime", str(days * 86400))
    return host.run("env", f"LD_PRELOAD={library}", f"FAKETIME=-{days_ago}d", *create, **knobs).stdout


def restart_startd(host, knobs):
    old = max(slot["DaemonStartTime"] for slot in wait_for(host.own_slots, "the slots"))
    host.configure("70-test", knobs)
    host.run("condor_restart", "-fast", "-daemon", "startd")
    wait_for(lambda: host.own_slots(f"DaemonStartTime > {old} && MedicCheckedAt > 0"), "the new startd", 120)


class TestBeforeTheFirstStart:
    @pytest.fixture
    def host(self):
        with Pool(debian("25"), user=ALICE) as host:
            yield host

    @pytest.mark.parametrize(
        ("text", "cause", "says"),
        [
            ("A = 1\nthis is a typo", "ConfigError", "line 2 of {folder}/config.d/70-test.conf"),
            ("include : /no/such/file", "ConfigError", "can't open file /no/such/file"),
            ("START = (Cpus > 1 &&", "BadExpression", "START is not"),
        ],
    )
    def test_a_configuration_that_does_not_parse_is_critical(self, host, text, cause, says):
        host.configure("70-test", text)
        for options in ([], ["--config"]):
            checked = report(host, "check", *options)
            (finding,) = checked["findings"]
            assert (checked["status"], finding["cause"]) == ("Critical", cause)
            assert says.format(folder=host.folder) in finding["reason"]

    def test_a_good_one_passes_and_one_that_only_root_may_read_is_unknown_to_others(self, host):
        secret = host.write("secret", 'START = regexp("a\\.b", Name)\n', 0o600)
        host.configure("70-test", f"include : {secret}")
        assert [medic(host, "check", "--config", user=user).returncode for user in (None, ALICE)] == [0, 3]

    def test_tokens_are_judged_as_the_daemons_choose_them(self, host):
        host.write("passwords.d/POOL", "a key", 0o600)
        host.write("log/MasterLog", "")
        (host.folder / "tokens.d").chmod(0o700)

        def issue(name, days_ago, days, **knobs):
            host.write(f"tokens.d/{name}", token(host, days_ago, days, **knobs), 0o600)

        def of_tokens(**options):
            return [cause for cause in causes(host, **options) if "Token" in cause]

        issue("a-other-pool", 9, 1, _CONDOR_TRUST_DOMAIN="elsewhere.example.org")
        issue("b-renewed-daily", 0, 1)
        assert of_tokens() == []
        issue("b-renewed-daily", 360, 365)
        assert of_tokens() == ["TokenExpiring"]
        issue("a-old", 9, 1)
        assert (of_tokens(), of_tokens(user=ALICE)) == (["TokenExpired"], [])


class TestSettings:
    def build(self):
        with Network(TIMERS + f"FILESYSTEM_DOMAIN = {DOMAIN}\n") as network:
            cm = outages.keep_notifications(network.central_manager())
            ap = network.access_point()
            eps = [network.execute_point(name, HEALTHY + GPUS, hooks=True) for name in ("ep1", "ep2")]
            shared = cm.write("pushed", "")
            for host in (ap, *eps):
                host.configure("80-pushed", f"include : {shared}")
            install(cm)
            network.start()
            outages.await_watcher(cm, ap, *eps)
            yield network

    @pytest.fixture
    def hosts(self, network):
        yield network.hosts.values()
        network["cm"].write("pushed", "")
        for host in network.hosts.values():
            if host.processes():
                set_knobs(host)
        empty_queue(network["ap"])
        over(network["cm"])

    def test_a_typo_on_every_host_is_one_critical_finding_while_the_daemons_run(self, hosts, began):
        cm, ap, ep1, ep2 = hosts
        pushed = cm.write("pushed", "A = 1\nthis is a typo\n")
        finding = shown(cm, "ConfigError", ap, ep1, ep2)
        assert finding["severity"] == "Critical" and f"line 2 of {pushed}" in finding["reason"]
        assert (finding["lost"]["cores"], causes(ep1), medic(ap, "pool").returncode) == (0, ["ConfigError"], 2)
        outages.await_notification(cm, "Critical: Misconfigured (ConfigError)", began)
        cm.write("pushed", "")
        outages.await_notification(cm, "Cleared: Misconfigured", began)

    def test_the_watcher_reports_a_typo_on_its_own_host(self, hosts, began):
        cm, ap, *_ = hosts
        cm.configure("70-test", "this is a typo")
        assert shown(ap, "ConfigError", cm)["severity"] == "Critical"
        outages.await_notification(cm, "Critical: Misconfigured (ConfigError)", began)
        assert outages.watched(cm) == {("Misconfigured", "ConfigError", cm.name)}

    def test_a_misspelt_start_is_one_finding_and_the_diagnosis_of_the_jobs(self, hosts):
        cm, ap, ep1, ep2 = hosts
        for ep in (ep1, ep2):
            set_knobs(ep, "START = (NODE_IS_HEALTY == True) && (TARGET.RequestCpus < 64)")
        finding = shown(cm, "StartUndefined", ep1, ep2)
        assert "NODE_IS_HEALTY == true" in finding["reason"] and "has NODE_IS_HEALTHY" in finding["reason"]
        assert "RequestCpus" not in finding["reason"] and finding["lost"]["cores"] == 8
        (answer,) = report(ap, "explain", ap.submit_to(ep1)[0])["answers"]
        assert (answer["diagnosis"], answer["who"]) == ("Misconfigured", "Admin")

    def test_a_start_that_is_an_error_names_the_clause_and_only_its_slots(self, hosts):
        _, _, ep1, _ = hosts
        types = "".join(f"SLOT_TYPE_{at} = cpus=1\nNUM_SLOTS_TYPE_{at} = 1\n" for at in (1, 2))
        restart_startd(ep1, f'{types}SLOT_TYPE_2_START = Cpus > 0 && KeyboardIdle > "15"')
        slot = slot_diagnosis(ep1, "Misconfigured", "StartError")
        assert slot["SlotID"] == 2 and 'is KeyboardIdle > "15".' in slot["MedicReason"]
        assert ep1.own_slots('SlotID == 1 && MedicStatus == "OK"')
        restart_startd(ep1, "")

    def test_a_bare_name_is_a_finding_only_once_other_machines_define_it(self, hosts, began):
        cm, _, ep1, ep2 = hosts
        set_knobs(ep1, "START = ScratchMounted =?= true")
        assert "either jobs must set it" in node(cm, ep1)["reason"]
        passes(cm, 12)
        assert not report(cm, "pool")["findings"] and not journal(ep1, "opened", since=began)
        set_knobs(ep2, "ScratchMounted = true\nSTARTD_ATTRS = ScratchMounted")
        assert "Other machines" in shown(cm, "StartUndefined", ep1)["reason"]

    def test_a_start_that_is_false_on_purpose_or_awaits_a_cron_job_or_a_job_is_no_finding(self, hosts, began):
        cm, _, ep1, ep2 = hosts
        cron = {"EXECUTABLE": "/bin/true", "PERIOD": "10m", "MODE": "Periodic"}
        slow = "".join(f"STARTD_CRON_SLOW_{name} = {value}\n" for name, value in cron.items())
        set_knobs(ep2, f"{slow}STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) SLOW\nSTART = MY.CvmfsWorks == true")
        set_knobs(ep1, "StartJobs = false\nSTARTD_ATTRS = StartJobs\nSTART = TARGET.RequestCpus < 64 && StartJobs")
        closed = node(cm, ep1, lambda one: one["since"])
        assert closed["since"] >= int(began) and "RequestCpus" not in closed["reason"]
        assert "does not define CvmfsWorks" in node(cm, ep2)["reason"]
        set_knobs(ep1, 'START = Owner == "someone" && RequestMemory > 4096 && TARGET.NODE_IS_HEALTY')
        wait_for(lambda: ep1.own_slots("MedicClosedSince is undefined"), "the node to open")
        passes(ep1)
        assert [one["host"] for one in report(cm, "pool")["nodes"]] == [ep2.name]
        assert not journal(ep1, "opened", since=began) + journal(ep2, "opened", since=began)

    def test_a_uid_domain_that_differs_is_found_only_on_a_shared_file_system_and_explains_holds(self, hosts):
        cm, ap, ep1, ep2 = hosts
        set_knobs(ep2, "UID_DOMAIN = wn.example.org\nFILESYSTEM_DOMAIN = $(FULL_HOSTNAME)")
        wait_for(lambda: ep2.own_slots('UidDomain == "wn.example.org"'), "the new domain")
        set_knobs(ep1, "UID_DOMAIN = wn.example.org")
        assert "is wn.example.org, not example.org" in shown(cm, "UidDomain", ep1)["reason"]
        ap.run("mkdir", "-m", "755", "home", user=ALICE)
        (job,) = ap.submit_to(ep1, "should_transfer_files = NO\noutput = home/out")
        wait_for(lambda: ap.job(job)["JobStatus"] == 5, "the hold")
        (answer,) = report(ap, "explain", job, user=ALICE)["answers"]
        assert (answer["diagnosis"], answer["cause"], answer["who"]) == ("Misconfigured", "UidDomain", "Admin")
        wait_for(lambda: ap.schedd("MedicConditions.Misconfigured == 1"), "the hook to count it")

    def test_a_slot_that_cannot_be_made_leaves_the_node_open(self, hosts):
        cm, ap, ep1, _ = hosts
        restart_startd(ep1, "SLOT_TYPE_1 = cpus=1, gpus=1\nNUM_SLOTS_TYPE_1 = 3")
        finding = shown(cm, "MissingSlot", ep1)
        assert "type1 slots" in finding["reason"] and not finding["lost"]["cores"] and not report(cm, "pool")["nodes"]
        ep1.starter(ap.submit_to(ep1)[0])
        empty_queue(ap)
        restart_startd(ep1, "")

    def test_a_drain_that_has_emptied_is_told_from_one_in_progress(self, hosts):
        cm, ap, ep1, _ = hosts
        set_knobs(ep1, "MAXJOBRETIREMENTTIME = 3600")
        ep1.starter(ap.submit_to(ep1)[0])
        ep1.run("condor_drain", "-reason", "kernel update", ep1.name)
        assert node(cm, ep1)["empty_since"] is None
        empty_queue(ap)
        node(cm, ep1, lambda one: one["empty_since"])
        assert "and empty for" in " ".join(medic(cm, "pool").stdout.split())
        ep1.run("condor_drain", "-cancel", ep1.name)

    def test_a_node_that_comes_back_smaller_is_found_until_its_size_is_accepted(self, hosts):
        cm, _, ep1, ep2 = hosts
        static = "SLOT_TYPE_1 = cpus=1, gpus=1\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_2 = cpus=1\nNUM_SLOTS_TYPE_2 = 1"
        restart_startd(ep1, f"OFFLINE_MACHINE_RESOURCE_GPUs = GPU-b\nMEMORY = 8000\n{static}")
        restart_startd(ep2, "MACHINE_RESOURCE_GPUs =\nMEMORY = 4096")
        finding = shown(cm, "Shrunk", ep2)
        assert "0 of its 2 GPUs, 4.0 GB of its 8.0 GB of memory" in finding["reason"] and finding["lost"]["gpus"] == 2
        passes(cm)
        assert outages.watched(cm) == {("NodeUnhealthy", "Shrunk", ep2.name)}
        medic(cm, "forget", "ep2")
        over(cm)
        for ep in (ep1, ep2):
            restart_startd(ep, "")

    @pytest.mark.ends_pool
    def test_a_master_that_died_of_a_typo_is_gone_and_not_turned_off(self, network):
        cm, _, ep1, ep2 = network.hosts.values()
        for ep in (ep1, ep2):
            set_knobs(ep, "MASTER_UPDATE_INTERVAL = 900")
        set_knobs(cm, "MASTER_UPDATE_INTERVAL = 900")
        passes(cm, 2)
        startd = ep1.pid("startd")
        ep1.configure("70-test", "this is a typo")
        os.kill(master := ep1.pid("master"), signal.SIGHUP)
        wait_for(lambda: master not in ep1.processes(), "the master to die")
        os.kill(startd, signal.SIGQUIT)  # as it does itself within two minutes
        ep2.run("condor_off", "-daemon", "startd")
        assert "names an error in the configuration" in shown(cm, "CondorDown", ep1)["advice"]
        wait_for(lambda: [one["Host"] for one in outages.watcher_ad(cm)["MedicOff"]] == [ep2.name], "the list")


class TestIdentity:
    def build(self):
        with Network(TIMERS) as network:
            cm = network.central_manager()
            for name in ("slow", "fast", "moving", "named"):
                network.execute_point(name)
            network["slow"].set_clock(-7200)
            network["slow"].write("tokens.d/pool", token(cm, days_ago=1, days=100), 0o600)
            network["fast"].set_clock(600)
            twin = network.execute_point("twin", "NETWORK_HOSTNAME = named.example.org\nUPDATE_INTERVAL = 2")
            hidden = network.execute_point("hidden", "TCP_FORWARDING_HOST = 127.0.0.1")
            expired = network.execute_point("expired", hooks=True)
            expired.write("tokens.d/pool", token(cm, days_ago=9, days=1), 0o600)
            (expired.folder / "passwords.d/POOL").unlink()
            install(cm)
            network.start(twin, hidden, expired)
            yield network

    def test_each_wrong_clock_is_named_with_its_error(self, network):
        def clocks():
            findings = report(network["cm"], "pool")["findings"]
            found = {one["host"]: one["reason"] for one in findings if one["cause"] == "WrongClock"}
            return len(found) == 2 and found

        found = wait_for(clocks, "both clocks", 120)
        assert " behind the central manager's" in found[network["slow"].name]
        assert "10 min ahead of" in found[network["fast"].name]

    def test_two_hosts_with_one_name_are_found_and_a_host_that_moves_is_not(self, network):
        cm, moving, new = network["cm"], network["moving"], "198.51.100.200"
        outages.await_watcher(cm, moving)
        moving.kill()
        moving.run("ip", "address", "add", f"{new}/24", "dev", "eth0")
        moving.configure("70-test", f"NETWORK_INTERFACE = {new}")
        moving.run("condor_master")
        wait_for(lambda: moving.own_slots(f'regexp("{new}", MyAddress)'), "the new address", 120)
        passes(cm)
        reason = shown(cm, "DuplicateName", network["named"])["reason"]
        assert network["named"].ip in reason and network["twin"].ip in reason

    def test_a_loopback_address_is_found_before_any_job_is_matched(self, network):
        assert "loopback" in shown(network["cm"], "UnusableAddress", network["hidden"])["reason"]

    def test_an_expired_token_is_named_on_its_host_and_its_refusals_on_the_central_manager(self, network):
        cm, expired = network["cm"], network["expired"]
        refused = ("AuthFailure", "BadToken", expired.ip)
        wait_for(lambda: outages.watcher_ad(cm) and refused in outages.watched(cm), "the refusals", 120)
        assert [one for one in outages.watched(cm) if one[0] == "AuthFailure"] == [refused]
        assert "TokenExpired" in causes(expired) and "RefusedByPeer" not in causes(expired)
        expired.write("tokens.d/pool", token(cm, days_ago=0, days=100), 0o600)
        wait_for(lambda: refused not in outages.watched(cm), "the finding to end", 180)
