"""Files that the watcher could not write, as on a full disk. It keeps them in memory from pass to pass."""

from __future__ import annotations

from pathlib import Path

from htcondor_medic.files import write_atomically


class Unsaved(dict[Path, str]):
    def read(self, path: Path) -> bytes:
        return self[path].encode() if path in self else path.read_bytes()

    def write(self, path: Path, text: str) -> None:
        """Writes the file. Raises if the file cannot be written. `read` then gives the new text all the same."""
        self[path] = text
        write_atomically(path, text, inherit_owner=True)
        del self[path]
