"""Finds and runs HTCondor's programs, several at a time."""

from __future__ import annotations

import os
import select
import sys
import time

from htcondor_medic.errors import MedicError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_TRIED = "CONDOR_MEDIC_CQ_TRIED"
"""The condor_q programs that cq has started on the way to this process. One that led back to cq is a wrapper."""
_PIECE = 1 << 20
_SET_PIPE_SIZE = 1031
"""F_SETPIPE_SZ, which Python 3.9 does not name."""


def called_by_cq() -> bool:
    return _TRIED in os.environ


def become_condor_q(arguments: list[str]) -> NoReturn:
    import signal

    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that
        signal.signal(number, signal.SIG_DFL)
    path, environment = _find("condor_q")
    os.execve(path, ["condor_q", *arguments], environment)


def _find(name: str) -> tuple[str, dict[str, str]]:
    """The first such program on PATH that is not cq itself, and the environment for it."""
    tried = [path for path in os.environ.get(_TRIED, "").split(os.pathsep) if path]
    for directory in os.get_exec_path():
        path = os.path.abspath(os.path.join(directory, name))
        if path in tried or not (os.access(path, os.X_OK) and os.path.isfile(path)):
            continue
        if os.path.realpath(path) != os.path.realpath(sys.argv[0]):
            return path, {**os.environ, _TRIED: os.pathsep.join([*tried, path])}
    raise MedicError(f"HTCondor's {name} is not on PATH")


class Program:
    """A started program, and what it has printed so far."""

    def __init__(self, name: str, arguments: list[str], *, foreground: bool = False) -> None:
        """In the `foreground` it has our stdin, and a terminal like ours if we have one, so it picks its own widths."""
        path, environment = _find(name)
        out, child_out = os.pipe() if not foreground else _terminal() if os.isatty(1) else _large_pipe()
        err, child_err = os.pipe()
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, child_out, 1), (os.POSIX_SPAWN_DUP2, child_err, 2)]
        if not foreground:
            actions.append((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0))
        self.started = time.monotonic()
        self.out, self.err = bytearray(), bytearray()
        self.streams = {out: self.out, err: self.err}
        self.status: int | None = None
        """As a shell gives it; None while the program runs."""
        try:
            self._pid = os.posix_spawn(path, [name, *arguments], environment, file_actions=actions)
        finally:
            os.close(child_out)
            os.close(child_err)

    def read(self, stream: int) -> None:
        try:
            chunk = os.read(stream, _PIECE)
        except OSError:  # how a pseudo-terminal ends
            chunk = b""
        self.streams[stream] += chunk
        if not chunk:
            del self.streams[stream]
            os.close(stream)
            if not self.streams:
                self._reap()

    def end(self) -> None:
        if self.status is None:
            import signal

            os.kill(self._pid, signal.SIGKILL)
            self._reap()
        while self.streams:
            os.close(self.streams.popitem()[0])

    def result(self) -> bytearray:
        """The output of a program that ended well. Otherwise raises what went wrong."""
        if self.status is None:
            raise MedicError(f"no answer within {time.monotonic() - self.started:.0f} s")
        if self.status:
            said = " ".join(self.err.decode(errors="replace").partition("Extra Info:")[0].split())
            raise MedicError(said[:200] or f"exit status {self.status}")
        return self.out

    def _reap(self) -> None:
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        except ChildProcessError:  # our parent left SIGCHLD ignored, so the status is lost
            code = int(bool(self.err))
        self.status = code if code >= 0 else 128 - code


class Programs:
    """Programs that run side by side, and none of which outlives the `with` block."""

    def __init__(self) -> None:
        self._started: list[Program] = []

    def __enter__(self) -> Programs:
        return self

    def __exit__(self, *_: object) -> None:
        for program in self._started:
            program.end()

    def start(self, name: str, arguments: list[str], *, foreground: bool = False) -> Program:
        self._started.append(Program(name, arguments, foreground=foreground))
        return self._started[-1]

    def read(self, seconds: float) -> None:
        """Waits up to that long for any of them to print something or to end."""
        owners = {stream: program for program in self._started for stream in program.streams}
        for stream in select.select(list(owners), [], [], max(0, seconds))[0]:
            owners[stream].read(stream)

    def finish(self, program: Program, deadline: float) -> bytearray:
        """The program's result, if it comes before the deadline."""
        while program.status is None and time.monotonic() < deadline:
            self.read(deadline - time.monotonic())
        return program.result()


def _large_pipe() -> tuple[int, int]:
    """A pipe into which condor_q can go on printing while cq works on the rows that it has."""
    import fcntl

    ours, theirs = os.pipe()
    try:  # noqa: SIM105  contextlib is slow to import
        fcntl.fcntl(ours, _SET_PIPE_SIZE, _PIECE)
    except OSError:  # the user's pipes have used up their memory
        pass
    return ours, theirs


def _terminal() -> tuple[int, int]:
    """A pseudo-terminal of our own terminal's size, which passes bytes on unchanged."""
    import fcntl
    import termios

    try:
        ours, theirs = os.openpty()
    except OSError:
        return os.pipe()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs
