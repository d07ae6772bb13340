"""Runs cq in a pool, and reads its marks."""

import contextlib
import fcntl
import os
import re
import shlex
import struct
import subprocess
import termios


def steady(text):
    """Without the clock and the run times, which move between two commands."""
    return re.sub(r"\d\d:\d\d:(\d\d|-1)", "hh:mm:ss", text)


def cq(pool, arguments="", user=None, *, keep_wait=False, **variables):
    """A busy machine can make cq remark on a wait, or give up its diagnoses. Only `keep_wait` lets that show."""
    for _ in range(1 if keep_wait else 10):
        done = pool.run("cq", *shlex.split(arguments), user=user, check=False, **variables)
        if "diagnoses are missing: no answer within" not in done.stderr:
            break
    assert "Traceback" not in done.stderr, done.stderr
    if not keep_wait:
        done.stderr = re.sub("cq: still waiting for .*\n", "", done.stderr)
    return done


def marks(text):
    """Each marked row, as its words, with its label."""
    return [(row.split(), label) for row, label in re.findall(r"^(.*?)(?: +<-|\n +\^) (.*)$", text, re.MULTILINE)]


def marked_ids(text):
    return [row[0] for row, _ in marks(text)]


def on_terminal(pool, *command, columns=80, keys=None, **variables):
    """`keys` are some output to wait for, and what to type then."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**pool.environment, "TERM": "xterm", **variables}
    output, in_foreground = b"", ["setsid", "--wait", "--ctty", *command]
    with (
        subprocess.Popen(in_foreground, env=environment, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL),
        open(ours, "r+b", 0) as tty,
    ):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := tty.read(65536):
                output += chunk
                if keys and keys[0] in output:
                    tty.write(keys[1])
                    keys = None
    return output.decode().replace("\r\n", "\n")
