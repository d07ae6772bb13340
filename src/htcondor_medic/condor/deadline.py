"""Deadlines for calls that cannot be interrupted.

The bindings hold the GIL and put off signal handlers while they wait, so each call runs in a forked child.
The child also carries its own timer, and so ends on time even if its parent is killed.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, TypeVar

from htcondor_medic import debug
from htcondor_medic.errors import MedicError, TimedOut, describe

K = TypeVar("K")
T = TypeVar("T")


class Budget:
    """The time left for a piece of work."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def up_to(self, seconds: float) -> float:
        return min(seconds, self.left)


def within(seconds: float, call: Callable[[], T]) -> T:
    """The call's result. Raises `TimedOut`, or the call's failure as a `MedicError`."""
    result = attempt(seconds, call)
    if isinstance(result, MedicError):
        raise result
    return result


def attempt(seconds: float, call: Callable[[], T]) -> T | MedicError:
    """As `within`, with the failure as a value."""
    return gather(seconds, {None: call})[None]


def gather(seconds: float, calls: Mapping[K, Callable[[], T]]) -> dict[K, T | MedicError]:
    """Runs the calls side by side under one deadline. Each gives its result or its failure."""
    with started(seconds, calls) as result_of:
        return {key: result_of(key) for key in calls}


@contextlib.contextmanager
def started(seconds: float, calls: Mapping[K, Callable[[], T]]) -> Iterator[Callable[[K], T | MedicError]]:
    """As `gather`, beside the caller's own work. Gives a function that waits for one call, and ends those left."""
    if seconds <= 0:
        yield lambda _: MedicError("the pass had no time left")
        return
    budget, results = Budget(seconds), dict[K, Any]()
    children: dict[int, tuple[K, int, bytearray]] = {}
    poller = select.poll()

    def result_of(wanted: K) -> T | MedicError:
        while wanted not in results and (ready := poller.poll(budget.left * 1000)):
            for reader, _ in ready:
                key, pid, received = children[reader]
                chunk = os.read(reader, 1 << 20)
                received += chunk
                if not chunk:
                    poller.unregister(reader)
                    del children[reader]
                    _end(pid, reader)
                    try:
                        results[key] = pickle.loads(received)
                    except (pickle.UnpicklingError, EOFError):
                        results[key] = MedicError("the process that made the call died") if budget.left else late
        result: T | MedicError = results.get(wanted, late)
        return result

    late = TimedOut(f"no answer within {seconds:.0f} s")
    try:
        for key, call in calls.items():
            reader, writer = os.pipe()
            pid = os.fork()
            if pid == 0:
                os.close(reader)
                _serve(call, writer, seconds)
            os.close(writer)
            children[reader] = key, pid, bytearray()
            poller.register(reader, select.POLLIN)
        yield result_of
    finally:
        for reader, (_, pid, _) in children.items():
            _end(pid, reader)


def _serve(call: Callable[[], object], writer: int, seconds: float) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.setitimer(signal.ITIMER_REAL, seconds + 0.5)
        # A daemon reads its hook's output until the last writer has gone, and the bindings print warnings.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        try:
            result = call()
        except MedicError as error:
            result = error
        except Exception as error:
            debug.log("A call failed", traceback=True)
            result = MedicError(describe(error))
        with open(writer, "wb") as pipe:
            pickle.dump(result, pipe)
    finally:
        os._exit(0)


def _end(pid: int, reader: int) -> None:
    """Ends a child, and any tool that it started."""
    os.close(reader)
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
