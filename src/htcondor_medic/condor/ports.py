"""Tells why a daemon does not answer. HTCondor's errors are alike for one that is gone, hung or cut off."""

from __future__ import annotations

import enum
import fcntl
import socket
import struct
import termios
import time

from htcondor_medic.condor.address import Address

PROBE_SECONDS = 4.0
"""A probe that has not ended by then could not connect."""

_SHARED_PORT_CONNECT = 75
_HANDED_OVER = 0.7
"""A shared port that has kept a connection for this long has passed it to the daemon."""
_FULL_PACKETS = 4096
_ACKNOWLEDGED_IN = 1.5


class Reachability(enum.Enum):
    ANSWERED = "Answered"
    GONE = "Gone"
    """The connection was refused, or the shared port has no such daemon."""
    SILENT = "Silent"
    """The connection was accepted and carries data, and no answer came."""
    CUT_SHORT = "CutShort"
    """The connection was accepted, and large packets do not arrive."""
    UNREACHABLE = "Unreachable"


def probe_port(address: Address) -> Reachability:
    """Sends the daemon no command, and so never gives ANSWERED. It blocks, so it needs a deadline."""
    where = address.ip, address.port or 9618
    try:
        with socket.create_connection(where) as connection:
            if address.socket and _has_no_such_daemon(connection, address.socket):
                return Reachability.GONE
        with socket.create_connection(where) as connection:
            return Reachability.SILENT if _carries_large_packets(connection) else Reachability.CUT_SHORT
    except ConnectionRefusedError:
        return Reachability.GONE
    except OSError:
        return Reachability.UNREACHABLE


def _has_no_such_daemon(connection: socket.socket, name: str) -> bool:
    """Whether the shared port lacks that daemon.

    A shared port accepts every connection, and closes it at once when asked for a daemon that it does not have.
    """
    no_deadline, no_more_arguments = -1, 0
    request = struct.pack("!q", _SHARED_PORT_CONNECT) + f"{name}\0htcondor-medic\0".encode()
    request += struct.pack("!qq", no_deadline, no_more_arguments)
    connection.settimeout(_HANDED_OVER)
    try:
        connection.sendall(struct.pack("!?I", True, len(request)) + request)
        return connection.recv(1) == b""
    except OSError:  # a timeout, or a reset from a firewall
        return False


def _carries_large_packets(connection: socket.socket) -> bool:
    """Whether large packets get to the other host.

    Sends half of a message. The other host's kernel acknowledges it even if the daemon is stopped.
    """
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # close with a reset
    connection.sendall(struct.pack("!?I", True, 2 * _FULL_PACKETS) + bytes(_FULL_PACKETS))
    end = time.monotonic() + _ACKNOWLEDGED_IN
    while any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4))):
        if time.monotonic() > end:
            return False
        time.sleep(0.02)
    return True
