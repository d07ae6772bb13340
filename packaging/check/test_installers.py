"""The wheel, the sdist and a git URL, through pip, pipx and uv."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from htcondor_medic import __version__
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, await_hooks, running_pool
from tests.pool.test_demo import assert_found_and_healed, run_demo

PYTHON = os.path.realpath(sys.executable)


def install(tool, source, home, python=PYTHON):
    """Gives the folder that has the commands."""
    variables = {"PIPX_HOME": "pipx", "PIPX_BIN_DIR": "bin", "PIPX_MAN_DIR": "man"}
    variables |= {"UV_TOOL_DIR": "uv", "UV_TOOL_BIN_DIR": "bin"}
    environment = {**os.environ, **{name: str(home / place) for name, place in variables.items()}}
    commands = {
        "pip": [[python, "-m", "venv", home], [home / "bin/pip", "install", source]],
        "pipx": [["pipx", "install", "--python", python, source]],
        "uv": [["uv", "tool", "install", "--link-mode=copy", "--python", python, source]],
    }
    for command in commands[tool]:
        subprocess.run(command, env=environment, cwd="/", check=True)
    return home / "bin"


def copy_of_python(home):
    """A Python of its own under `home`, as pyenv or conda would leave it."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(stdlib, home / "lib" / stdlib.name, ignore=shutil.ignore_patterns("site-packages"))
    (home / "bin").mkdir()
    return shutil.copy(PYTHON, home / "bin" / stdlib.name)


@pytest.fixture
def home(folder, request):
    path = folder / request.node.name.translate(str.maketrans("[]", "--"))
    path.mkdir()
    yield path
    shutil.rmtree(path)


class TestEachWay:
    @pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
    @pytest.mark.parametrize("tool", ["pip", "pipx", "uv"])
    def test_it_hooks_into_a_running_pool_and_out_again(self, built, home, tool, kind):
        commands = install(tool, built[kind], home)
        assert list(home.glob("**/share/man/man1/cq.1")) and list(home.glob("**/share/bash-completion/completions/cq"))
        assert not [path for name in ("cli", "hooks", "etc") for path in home.glob(f"**/site-packages/{name}")]
        with running_pool(hooks=False) as pool:
            assert "condor_restart -daemon schedd" in pool.run(commands / "condor_medic", "install").stdout
            assert pool.run("condor_config_val", "CONDOR_MEDIC_PYTHON").stdout.startswith(f"{home}/")
            pool.reconfig()
            pool.run("condor_restart", "-daemon", "schedd")
            await_hooks(pool)
            wait_for(lambda: pool.schedd(f'MedicStatus == "OK" && MedicVersion == "{__version__}"'), "a healthy schedd")
            assert pool.run(commands / "cq", user=ALICE).stderr == ""
            wait_for(lambda: pool.run(commands / "condor_medic", "history", check=False).returncode == 0, "the watcher")
            pool.run(commands / "condor_medic", "pool", "--html", "page.html", check=False)
            assert "When the watcher saw the pool" in (pool.work / "page.html").read_text()
            pool.run(commands / "condor_medic", "uninstall")
            gone = "MedicCheckedAt is undefined"
            wait_for(lambda: pool.slots(gone) and pool.schedd(gone), "the attributes to go")


class TestTheDemo:
    @pytest.mark.parametrize(
        ("tool", "kind", "user", "version"),
        [("pip", "wheel", "root", "23"), ("pipx", "git", ALICE, "25"), ("uv", "sdist", ALICE, "23")],
    )
    def test_it_runs(self, built, home, tool, kind, user, version):
        command = [install(tool, built[kind], home) / "condor_medic", "demo"]
        account = {"user": user, "group": pwd.getpwnam(user).pw_gid, "extra_groups": []}
        assert_found_and_healed(*run_demo(command, version=version, umask=0o077, **account))

    def test_root_runs_it_from_a_private_installation_which_install_refuses(self, built, home):
        home.chmod(0o700)
        medic = install("uv", built["wheel"], home, copy_of_python(home / "python")) / "condor_medic"
        with running_pool(hooks=False) as pool:
            refusal = pool.run(medic, "install", check=False)
            assert refusal.returncode == 3 and "where every account may read them" in refusal.stderr
            assert not (pool.folder / "config.d/50-medic.conf").exists()
        assert_found_and_healed(*run_demo([medic, "demo"]))
        assert home.stat().st_mode & 0o777 == 0o700

    @pytest.mark.parametrize(
        ("line", "ending"),
        [
            ("[1/7", signal.SIGINT),
            ("$ condor_medic check", signal.SIGINT),
            ("the master starts", signal.SIGINT),
            ("[3/7", signal.SIGHUP),
            ("[5/7", signal.SIGTERM),
            ("[6/7", signal.SIGINT),
            ("[7/7", signal.SIGINT),
        ],
    )
    def test_an_interruption_leaves_nothing(self, line, ending):
        status, _ = run_demo(interrupt_at=line, signal_number=ending)
        assert status == 128 + signal.SIGINT
