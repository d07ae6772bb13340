"""The .rpm is only inspected: there is no EL9 here to install it on."""

import subprocess

import pytest


@pytest.fixture
def query(built, tmp_path):
    command = ["rpm", "--dbpath", tmp_path, "-qp", built["rpm"]]
    return lambda *options: subprocess.check_output([*command, *options], text=True).strip()


def test_it_is_noarch_and_needs_the_systems_bindings_and_libraries(query):
    assert query("--qf", "%{ARCH} %{LICENSE}") == "noarch Apache-2.0"
    needed = {"python(abi) = 3.9", "python3-condor >= 23.9", "python3-click >= 8.0"}
    needed |= {"python3-jinja2 >= 2.11", "python3-webencodings"}
    assert needed <= set(query("--requires").splitlines())


def test_an_upgrade_does_not_replace_the_drop_in(query):
    assert query("--configfiles") == "/etc/condor/config.d/50-medic.conf"
    assert "/etc/condor/config.d/50-medic.conf cn" in query("--qf", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]").splitlines()


def test_its_files_are_roots_and_readable_by_all(query):
    modes = set(query("--qf", "[%{FILEMODES:perms} %{FILEUSERNAME}\n]").splitlines())
    assert modes == {"drwxr-xr-x root", "-rwxr-xr-x root", "-rw-r--r-- root"}


def test_it_has_the_files_of_the_deb(query, built):
    listing = subprocess.check_output(["dpkg-deb", "--contents", built["deb"]], text=True)
    names = "\n".join(line.split()[-1].lstrip(".") for line in listing.splitlines() if line.startswith("-"))
    for debian, el in (
        ("python3/dist-packages", "python3.9/site-packages"),
        ("zsh/vendor-completions", "zsh/site-functions"),
        ("doc/htcondor-medic/copyright", "licenses/htcondor-medic/LICENSE"),
    ):
        names = names.replace(debian, el)
    files = {line.split()[-1] for line in query("--list", "-v").splitlines() if line.startswith("-")}
    assert files == set(names.split())
    examples = ("99-medic-release.conf", "99-medic-quarantine.conf", "htcondor-medic.sh", "htcondor-medic.rules.yml")
    assert {f"/usr/share/htcondor-medic/examples/{name}" for name in examples} <= files
    modules = ("hooks/watcher.py", "publish/page.html", "publish/page.css")
    assert {f"/usr/lib/python3.9/site-packages/htcondor_medic/{name}" for name in modules} <= files


def test_its_scripts_parse_and_retire_the_hooks_only_on_removal(query):
    scripts = {name: query("--qf", f"%{{{name}}}") for name in ("POSTIN", "PREUN", "POSTUN")}
    for script in scripts.values():
        subprocess.run(["sh", "-n"], input=script, text=True, check=True)
        assert "condor_restart" not in script
    assert scripts["PREUN"].startswith('if [ "$1" = 0 ]; then\n    /usr/share/htcondor-medic/before-removal')
