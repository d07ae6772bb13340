"""Writes and locks files. A crash leaves the old text or the new, and root leaves them to their owner."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from htcondor_medic.errors import Busy


def write_atomically(path: Path, text: str, *, inherit_owner: bool = False) -> None:
    """Replaces `path` in one step. Anyone may read the result."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "w", encoding="utf-8") as file:
            os.fchmod(file.fileno(), 0o644)
            if inherit_owner:
                give_to_directory_owner(file.fileno(), path.parent)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def nameless_file() -> IO[bytes]:
    """In memory, so that a full disk is no obstacle, unless this Python was built without that, as conda's is."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("htcondor-medic"), "w+b")
    import tempfile

    return tempfile.TemporaryFile(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)


def give_to_directory_owner(descriptor: int, directory: Path) -> None:
    """What root makes in the state directory must stay writable for the account that runs the hooks."""
    if os.geteuid() == 0:
        owner = directory.stat()
        os.fchown(descriptor, owner.st_uid, owner.st_gid)


def make_directory(directory: Path) -> None:
    """Makes a directory that anyone may read, owned as its parent is."""
    if not directory.is_dir():
        make_directory(directory.parent)
        with contextlib.suppress(FileExistsError):
            directory.mkdir()
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            os.fchmod(descriptor, 0o755)
            give_to_directory_owner(descriptor, directory.parent)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def locked(path: Path, wait: float = 0) -> Iterator[None]:
    """Holds the lock on a file, or raises `Busy` after `wait` seconds. The lock ends with this process."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "w") as lock:
        give_to_directory_owner(lock.fileno(), path.parent)
        end = time.monotonic() + wait
        while True:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() >= end:
                    raise Busy(f"another run holds {path}; try again") from None
                time.sleep(0.1)
        yield
