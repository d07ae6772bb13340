"""One hook's directory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from htcondor_medic import files
from htcondor_medic.condor.config import Config
from htcondor_medic.settings import state_directory


class HookDirectory:
    def __init__(self, config: Config) -> None:
        """`config` is as the hook's daemon sees it."""
        self.path = state_directory(config) / ".".join(filter(None, (config.subsystem, config.local_name))).lower()
        self.state = self.path / "state.jsonl"
        self.verdict = self.path / "verdict.json"
        self.debug_log = self.path / "debug.log"

    @contextlib.contextmanager
    def locked(self, wait: float) -> Iterator[None]:
        """Keeps out every other pass, and healing by hand."""
        files.make_directory(self.path)
        with files.locked(self.path / "lock", wait):
            for draft in self.path.glob(".*.tmp"):  # left by a pass that was killed
                draft.unlink()
            yield
