"""Lets root run the demo from an installation that no other account can read, such as pipx makes in root's home.

The hooks run as the daemons' account, so they get a copy inside the pool's directory. Nothing else becomes readable.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path

from htcondor_medic.lab.pool import Pool

_DISTRIBUTIONS = ("htcondor-medic", "htcondor", "click", "jinja2", "markupsafe", "webencodings")
_VERSIONED = f"python{sys.version_info.major}.{sys.version_info.minor}"


@contextlib.contextmanager
def readable_python(pool: Pool, say: Callable[[str], None]) -> Iterator[None]:
    """Within this, `sys.executable` is a Python with the product that the pool's daemons can run."""
    original = sys.executable
    if os.geteuid() == 0 and not _daemons_can(pool, original, "import htcondor2, htcondor_medic.cli.main"):
        say(f"Only root can read {sys.prefix} or its Python, so the hooks will run from a copy in {pool.folder}")
        mask = os.umask(0o022)
        try:
            sys.executable = str(_copy_installation(pool))
        finally:
            os.umask(mask)
    try:
        yield
    finally:
        sys.executable = original


def _daemons_can(pool: Pool, python: str | Path, code: str) -> bool:
    # Through env, since setpriv itself still has root's rights when it starts a program.
    return pool.run("env", python, "-I", "-c", code, user=pool.daemon_account.pw_name, check=False).returncode == 0


def _copy_installation(pool: Pool) -> Path:
    """Makes a virtual environment, and gives its Python."""
    base = Path(sys.base_prefix, "bin", _VERSIONED)
    if not _daemons_can(pool, base, "import json"):
        base = _copy_python(pool, base)
    venv = pool.folder / "venv"
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python").symlink_to(base)
    (venv / "pyvenv.cfg").write_text(f"home = {base.parent}\ninclude-system-site-packages = true\n")
    for name in _DISTRIBUTIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # HTCondor's own packages may have no record
            for file in importlib.metadata.files(name) or ():
                if ".." not in file.parts:
                    _copy(Path(file.locate()), venv / "lib" / _VERSIONED / "site-packages" / file)
    return venv / "bin/python"


def _copy_python(pool: Pool, program: Path) -> Path:
    """The interpreter, its standard library and its shared libraries, without the packages installed in it."""
    prefix, copy = Path(sys.base_prefix), pool.folder / "python"
    files = [program, *prefix.glob("lib/*.so*")]
    for folder, children, names in os.walk(sysconfig.get_path("stdlib")):
        children[:] = set(children) - {"site-packages", "test", "__pycache__"}
        files += [Path(folder, name) for name in names]
    for file in files:
        _copy(file, copy / file.relative_to(prefix))
    # pyenv's Python looks for libpython by its absolute path.
    for library in prefix.glob("lib/libpython*.so.*"):
        _copy(library, copy / "libpython" / library.name)
        pool.environment["LD_LIBRARY_PATH"] = str(copy / "libpython")
    return copy / program.relative_to(prefix)


def _copy(source: Path, target: Path) -> None:
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
        target.chmod(0o755 if os.access(source, os.X_OK) else 0o644)
