"""The optional policies cost healthy jobs nothing, and an upgrade replaces the copies that did."""

import subprocess
from pathlib import Path

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import empty_queue, install, report

EARLIER = {path.name: path.read_text() for path in Path(__file__).with_name("policies-0.2.0").iterdir()}
ROOT = Path(__file__).parents[2]
JOBS = 20


def reconfig(pool, start_has):
    pool.reconfig()
    wait_for(lambda: start_has in str(pool.slots()[0]["Start"]), "the collector to have the new START")


def autoclusters(pool):
    """How many the schedd makes of like jobs, and the attributes by which it tells jobs apart."""
    empty_queue(pool)
    pool.submit("request_cpus = 8", count=JOBS)
    wait_for(lambda: pool.jobs("JobStatus == 2"), "a negotiation cycle")
    idle = wait_for(lambda: len(ads := pool.jobs("JobStatus == 1 && AutoClusterId >= 0")) == JOBS - 1 and ads, "them")
    return len({ad["AutoClusterId"] for ad in idle}), set(idle[0]["AutoClusterAttrs"].split(","))


def complaints(pool):
    return [gap["why"] for gap in report(pool, "check")["unchecked"] if gap["what"] == "the policy in START"]


class Policies:
    def test_they_add_no_autocluster_and_no_attribute_to_tell_jobs_apart_by(self, pool):
        without = autoclusters(pool)
        install(pool, "--quarantine", "--release-policy")
        reconfig(pool, "eval(")
        assert autoclusters(pool) == without and without[0] == 1
        assert not complaints(pool)

    @pytest.mark.ends_pool
    def test_check_names_the_copies_of_an_earlier_release_and_install_replaces_them(self, pool):
        for name, text in EARLIER.items():
            pool.write(f"config.d/{name}", text)
        reconfig(pool, "MY.MedicQuarantinedUntil > time()")
        assert autoclusters(pool)[0] == JOBS - 1
        said = complaints(pool)
        assert len(said) == 2 and all(any(name in why for why in said) for name in EARLIER)

        install(pool)
        assert {copy.read_text() for copy in pool.folder.glob("config.d/99-medic-*~")} == set(EARLIER.values())
        assert not complaints(pool)
        reconfig(pool, "eval(")
        empty_queue(pool)
        faults.kill_schedd(pool)  # a schedd never forgets an attribute that it has told jobs apart by
        assert autoclusters(pool)[0] == 1


class TestOn25(Policies):
    version = "25"

    def test_install_says_when_it_has_changed_nothing_and_names_a_list_that_a_later_file_replaces(self, pool):
        install(pool)
        before = (pool.folder / "config.d/50-medic.conf").stat().st_ino
        assert install(pool).stdout.endswith("is up to date\nNothing has changed.\n")
        assert (pool.folder / "config.d/50-medic.conf").stat().st_ino == before
        pool.configure("70-test", "STARTD_CRON_JOBLIST = SITE")
        said = install(pool).stdout
        pool.configure("70-test", "")
        assert "a later file sets STARTD_CRON_JOBLIST" in said

    def test_install_keeps_a_packages_drop_in_with_the_sites_knobs(self, pool):
        hooks = pool.write("50-medic.conf", install(pool, "--print").stdout)
        text = f"include ifexist : {hooks}\nMEDIC_HEAL_LIMIT = 3\n"
        drop_in = pool.write("config.d/50-medic.conf", text)
        install(pool)
        assert drop_in.read_text() == text
        drop_in.write_text(hooks.read_text())

    def test_a_packages_upgrade_replaces_only_the_copies_that_were_not_edited(self, tmp_path):
        for name, text in EARLIER.items():
            (tmp_path / name).write_text(text + "# Edited.\n" * ("release" in name))
        command = ["sh", ROOT / "packaging/update-policies.sh", ROOT / "etc/optional", tmp_path]
        subprocess.run(command, check=True)
        quarantine, release = "99-medic-quarantine.conf", "99-medic-release.conf"
        assert (tmp_path / quarantine).read_text() == (ROOT / "etc/optional" / quarantine).read_text()
        assert (tmp_path / release).read_text() == EARLIER[release] + "# Edited.\n"


@pytest.mark.repeat_on_23
class TestOn23(Policies):
    version = "23"
