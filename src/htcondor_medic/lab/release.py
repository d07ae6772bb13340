"""Finds an HTCondor to run: the installed one, or Debian's, unpacked into a cache directory without root."""

from __future__ import annotations

import fcntl
import os
import platform
import pwd
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from htcondor_medic.errors import MedicError

SUITES = {"25": "forky", "23": "trixie"}
"""The Debian suite that carries each major version."""

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_NEEDED = re.compile(r"(condor|zlib|lib(?!perl|js-|date-)|patchelf)")


def cache_folder() -> Path:
    """Gives the directory for fetched releases.

    Under root the daemons drop to another account, which cannot enter root's home.
    """
    if os.geteuid() == 0:
        return Path("/var/cache/htcondor-medic")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "htcondor-medic"


def installed() -> Path | None:
    """The RELEASE_DIR of the HTCondor on this host."""
    master = shutil.which("condor_master", path=os.environ.get("PATH", "") + ":/usr/sbin")
    return Path(master).resolve().parent.parent if master else None


def debian(major: str = "25", say: Callable[[str], None] = lambda _: None) -> Path:
    """The RELEASE_DIR of Debian's HTCondor, fetched on first use."""
    root = cache_folder() / f"condor-{major}"
    if not (root / ".unpacked").exists():
        if not (shutil.which("apt-get") and _KEYRING.exists()):
            raise MedicError("HTCondor is not installed, and only on Debian can it be fetched: install it first")
        mask = os.umask(0o022)
        try:
            root.mkdir(parents=True, exist_ok=True)
            with open(root / ".lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (root / ".unpacked").exists():
                    say(f"Fetching HTCondor {major} from Debian into {root} (once)")
                    _unpack(SUITES[major], root)
        finally:
            os.umask(mask)
    return root / "usr"


def mirror() -> str:
    """The Debian mirror that this host's apt uses."""
    uris = _run("apt-get", "update", "--print-uris")
    found = re.search(r"^'(\S*/debian(?:\.list)?)/dists/", uris, re.MULTILINE)
    if not found:
        raise MedicError("HTCondor is not installed, and apt has no Debian mirror to fetch it from: install it first")
    return found[1]


def _unpack(suite: str, root: Path) -> None:
    for package in _download(suite, root / ".apt"):
        _run("dpkg", "-x", package, root)
    # The programs need the suite's own C and C++ libraries, which may be newer than the host's.
    usr = root / "usr"
    libraries = usr / "lib" / f"{platform.machine()}-linux-gnu"
    loader = next(libraries.glob("ld-linux-*.so.*"))
    patchelf = (loader, "--library-path", libraries, usr / "bin/patchelf")
    search = f"{libraries}:{usr}/lib:{usr}/lib/condor"
    for program in _binaries(usr, "bin/condor_*", "bin/classad_*", "sbin/condor_*", "libexec/condor/condor_*"):
        if subprocess.run([*patchelf, "--print-interpreter", program], capture_output=True).returncode == 0:
            _run(*patchelf, "--set-interpreter", loader, "--force-rpath", "--set-rpath", search, program)
    for library in _binaries(usr, "lib/libcondor_utils*.so", "lib/libclassad*.so*"):
        _run(*patchelf, "--remove-rpath", library)
    shutil.rmtree(root / ".apt")
    (root / ".unpacked").touch()


def _download(suite: str, apt: Path) -> list[Path]:
    """Uses a private apt tree, which reads `suite` from the mirror that this host already uses."""
    for folder in ("lists/partial", "cache/archives/partial"):
        (apt / folder).mkdir(parents=True, exist_ok=True)
    (apt / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror()} {suite} main\n")
    (apt / "status").write_text("")
    options = {
        "Dir::Etc::sourcelist": apt / "sources.list",
        "Dir::Etc::sourceparts": "-",
        "Dir::State::lists": apt / "lists",
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt / "cache",
        "Debug::NoLocking": 1,
        "Acquire::Retries": 3,
        "APT::Sandbox::User": pwd.getpwuid(os.geteuid()).pw_name,
    }
    apt_get = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    _run(*apt_get, "update")
    _run(*apt_get, "install", "-y", "--download-only", "--no-install-recommends", "condor", "patchelf")
    return [package for package in sorted(apt.glob("cache/archives/*.deb")) if _NEEDED.match(package.name)]


def _binaries(usr: Path, *patterns: str) -> Iterator[Path]:
    return (path for pattern in patterns for path in usr.glob(pattern) if path.is_file() and not path.is_symlink())


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise MedicError(f"could not fetch HTCondor: {Path(command[0]).name} said: {done.stderr.strip()[-500:]}")
    return done.stdout
