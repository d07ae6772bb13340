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
from htcondor_medic.errors import MedicError, describe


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

    def __init__(self, values: Mapping[str, object], subsystem: str = "", local_name: str = "") -> None:
        self._values = values
        self.subsystem = subsystem.upper()
        self.local_name = local_name.upper()

    @staticmethod
    def load(*, try_first: bool = True) -> Config:
        """From the bindings, or failing that from `condor_config_val`.

        The bindings end the whole process over a configuration that they cannot read, so a child tries them first.
        A hook saves that cost: its daemon has read the same files, and its silence turns the status Unknown anyway.
        """
        named = os.environ.get("CONDOR_CONFIG", "ONLY_ENV")
        if named not in ("ONLY_ENV", "") and not named.endswith("|") and not os.path.exists(named):
            raise MedicError(f"CONDOR_CONFIG names {named}, which does not exist")  # the bindings would use defaults
        if try_first and "htcondor2" not in sys.modules and not _child_survives_import():
            raise MedicError(f"HTCondor's configuration cannot be read: {_parse_error()}")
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

    def of(self, subsystem: str, local_name: str = "") -> Config:
        """The same configuration as one daemon sees it."""
        if local_name and local_name.upper() != subsystem.upper():
            # Only HTCondor can expand $(SPOOL) and the like under a local name.
            options = ("-subsystem", subsystem.upper(), "-local-name", local_name)
            values = within(10, lambda: _dump(self.tool("condor_config_val"), *options))
            return Config(values, subsystem, local_name)
        return Config(self._values, subsystem)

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


def _parse_error() -> str:
    import subprocess

    command = [sys.executable, "-c", "import htcondor2"]
    done = attempt(5, lambda: subprocess.run(command, capture_output=True, text=True, errors="replace"))
    return str(done) if isinstance(done, MedicError) else " ".join(done.stderr.partition("\n\n")[0].split())


def _dump(*command: str) -> dict[str, str]:
    import subprocess

    done = subprocess.run([*command, "-dump", "-expand"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise MedicError(f"condor_config_val failed: {done.stderr.strip()}")
    return {name.upper(): value for name, value in re.findall(r"^([\w.]+) =(.*)$", done.stdout, re.MULTILINE)}
