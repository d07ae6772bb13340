"""HTCondor's configuration, as a daemon on this host sees it."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from htcondor_medic.condor.deadline import attempt, within
from htcondor_medic.errors import BadConfig, MedicError, describe


def bindings() -> ModuleType:
    """The `htcondor2` module, imported on first use."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import htcondor2
    except Exception as error:
        raise MedicError(f"HTCondor's Python bindings (htcondor2) do not import: {describe(error)}") from None
    module: ModuleType = htcondor2
    return module


class Config:
    """Looks a knob up as the daemon does: LOCALNAME.KNOB, then SUBSYSTEM.KNOB, then KNOB."""

    def __init__(
        self, values: Mapping[str, object], subsystem: str = "", local_name: str = "", error: BadConfig | None = None
    ) -> None:
        self._values = values
        self.error = error
        """Why the files cannot be read now, if these values are from before."""
        self.subsystem = subsystem.upper()
        self.local_name = local_name.upper()

    @staticmethod
    def load(*, try_first: bool = True) -> Config:
        """From the bindings, or failing that from `condor_config_val`.

        The bindings end the whole process over a configuration that they cannot read, so a child tries them first.
        Without `try_first` that is left out if `condor_config_val` can read it, which costs a third as much.
        """
        named = os.environ.get("CONDOR_CONFIG", "ONLY_ENV")
        if named not in ("ONLY_ENV", "") and not named.endswith("|") and not os.path.exists(named):
            raise MedicError(f"CONDOR_CONFIG names {named}, which does not exist")  # the bindings would use defaults
        if "htcondor2" not in sys.modules and (try_first or not _tool_reads_it()) and not _child_survives_import():
            raise _why_unreadable()
        try:
            values = bindings().param
        except MedicError as error:
            try:
                return Config(within(10, lambda: _dump("condor_config_val")))
            except MedicError:
                raise error from None
        if os.environ.get("CONDOR_CONFIG") == os.devnull:
            raise MedicError("there is no HTCondor configuration on this host; if it is elsewhere, set CONDOR_CONFIG")
        return Config(values)

    @staticmethod
    def reload(last_good: Mapping[str, str]) -> Config:
        """Reads the files again, in a process that has the bindings.

        If they do not parse, the values `last_good` take their place, for the bindings and for the tools.
        """
        error = _why_unreadable() if isinstance(attempt(20, bindings().reload_config), MedicError) else None
        if error and not (last_good and isinstance(error, BadConfig)):
            raise error
        if error:
            os.environ.update({f"_CONDOR_{name}": value for name, value in last_good.items()}, CONDOR_CONFIG=os.devnull)
        bindings().reload_config()
        return Config(bindings().param, error=error if isinstance(error, BadConfig) else None)

    def to_dict(self) -> dict[str, str]:
        return {name: value for name in self.names() if (value := Config(self._values).get(name))}

    def of(self, subsystem: str, local_name: str = "") -> Config:
        """The same configuration as one daemon sees it."""
        if local_name and local_name.upper() != subsystem.upper():
            # Only HTCondor can expand $(SPOOL) and the like under a local name.
            options = ("-subsystem", subsystem.upper(), "-local-name", local_name)
            values = within(10, lambda: _dump(self.tool("condor_config_val"), *options))
            return Config(values, subsystem, local_name)
        return Config(self._values, subsystem, error=self.error)

    def get(self, name: str, default: str = "") -> str:
        for key in (*(f"{prefix}.{name}" for prefix in (self.local_name, self.subsystem) if prefix), name):
            try:
                return str(self._values[key.upper()]).strip()
            except (KeyError, ValueError):
                continue
        return default

    def words(self, name: str) -> list[str]:
        return re.findall(r"[^\s,]+", self.get(name))

    def path(self, name: str) -> Path | None:
        return Path(value) if (value := self.get(name)) else None

    def evaluate(self, name: str) -> object:
        """A knob's value, since `5 * 60` arrives as text."""
        return evaluate(self.get(name))

    def number(self, name: str, default: float) -> float:
        value = self.evaluate(name)
        return value if isinstance(value, (int, float)) else default

    def names(self) -> list[str]:
        return [name.upper() for name in self._values]

    def tool(self, name: str) -> str:
        """The path of one of this installation's own programs."""
        paths = (os.path.join(self.get(knob), name) for knob in ("BIN", "SBIN") if self.get(knob))
        return next((path for path in paths if os.access(path, os.X_OK)), name)


def evaluate(expression: str) -> bool | int | float | None:
    """The value of a ClassAd expression with no ad, if that is a number or a truth value."""
    if re.fullmatch(r"-?\d{1,18}", expression):
        return int(expression)
    if expression.lower() in ("", "true", "false"):
        return {"true": True, "false": False}.get(expression.lower())
    try:
        import classad2

        value: bool | int | float = classad2.ExprTree(expression).eval()
    except Exception:
        return None
    return value if type(value) in (bool, int, float) else None


def _child_survives_import() -> bool:
    def load() -> None:
        with contextlib.suppress(MedicError):
            bindings()

    with contextlib.suppress(Exception):  # `bindings` reports it
        import classad2  # noqa: F401  # it reads no configuration, and is most of the work, which is then done once
    return not isinstance(attempt(20, load), MedicError)


def _tool_reads_it() -> bool:
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    try:
        pid = os.posix_spawnp("condor_config_val", ["condor_config_val", "-config"], os.environ, file_actions=quiet)
    except OSError:
        return False
    return os.waitpid(pid, 0)[1] == 0


def _why_unreadable() -> MedicError:
    """It is a `BadConfig` unless only this account, or only these bindings, cannot read it."""
    import subprocess

    command = [sys.executable, "-c", "import htcondor2"]
    done = attempt(20, lambda: subprocess.run(command, capture_output=True, text=True, errors="replace"))
    text = str(done) if isinstance(done, MedicError) else done.stderr.partition("\n\n")[0]
    place = re.search(r"Configuration Error Line (\d+) while reading (?:global )?config source (.+)", text)
    if not place or "Permission denied" in text or attempt(20, _tool_reads_it) is True:
        return MedicError(f"HTCondor's configuration cannot be read: {' '.join(text.split())}")
    inner = re.search(r'Error "(.+?)", Line ([1-9]\d*), Include Depth', text)
    path, line = inner.groups() if inner else (place[2], place[1])
    detail = re.sub(r'Config source (Error ".+?", Line \d+[^:\n]*:)?', "", text.replace(place[0], ""))
    since = int(os.stat(path).st_ctime) if os.path.exists(path) else None
    return BadConfig(path, int(line), " ".join(detail.split()), since)


def _dump(*command: str) -> dict[str, str]:
    import subprocess

    done = subprocess.run([*command, "-dump", "-expand"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise MedicError(f"condor_config_val failed: {done.stderr.strip()}")
    return {name.upper(): value for name, value in re.findall(r"^([\w.]+) =(.*)$", done.stdout, re.MULTILINE)}
