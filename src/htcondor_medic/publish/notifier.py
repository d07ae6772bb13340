"""Runs a site's notifier with one message."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from htcondor_medic.errors import MedicError, TimedOut, describe
from htcondor_medic.files import nameless_file
from htcondor_medic.text import safe


def program_in(text: str) -> list[str]:
    """A program's path, or a command line as a shell would split it."""
    try:
        words = [text] if shutil.which(text) else shlex.split(text)
    except ValueError as error:
        raise MedicError(f"{text!r}: {error}") from None
    if not words or not shutil.which(words[0]):
        raise MedicError(f"{text!r} is not a program that this account can run")
    return words


def deliver(command: Sequence[str], message: Mapping[str, Any], seconds: float) -> None:
    """Runs the program with the message on its input.

    Files stand in for pipes, which a program that does not read, or a child that it leaves, would block.
    """
    if not seconds:
        raise TimedOut("no time was left for it")
    with nameless_file() as given, nameless_file() as said:
        given.write(json.dumps(message).encode() + b"\n")
        given.seek(0)
        try:
            program = subprocess.Popen(command, stdin=given, stdout=said, stderr=said, start_new_session=True)
        except OSError as error:
            raise MedicError(f"cannot run {describe(error)}") from None
        try:
            status = program.wait(seconds)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"{command[0]} did not finish within {seconds:.0f} s") from None
        finally:
            if program.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(program.pid, signal.SIGKILL)
                    program.wait()
        if status:
            said.seek(max(0, said.seek(0, os.SEEK_END) - 4000))
            last_line = safe(said.read().decode(errors="replace").strip().rpartition("\n")[2], 300)
            ending = f"exited {status}" if status > 0 else f"died on signal {-status}"
            raise MedicError(f"{command[0]} {ending}" + (f": {last_line}" if last_line else ""))
