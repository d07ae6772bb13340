"""Tells a daemon that is gone from one that is there and does not answer. HTCondor's errors are alike for both."""

from __future__ import annotations

import socket
import struct

from htcondor_medic.condor.address import Address
from htcondor_medic.diagnose.scene import Reach

_SHARED_PORT_CONNECT = 75
_HANDED_OVER = 0.7
"""A shared port that has kept a connection for this long has passed it to the daemon."""


def knock(address: Address) -> Reach:
    """Opens one connection, and sends the daemon no command. It blocks, so it needs a deadline."""
    try:
        connection = socket.create_connection((address.ip, address.port or 9618))
    except ConnectionRefusedError:
        return Reach.GONE
    except OSError:
        return Reach.UNREACHABLE
    with connection:
        return Reach.GONE if address.socket and _is_dropped(connection, address.socket) else Reach.SILENT


def _is_dropped(connection: socket.socket, name: str) -> bool:
    """A shared port accepts every connection, and closes it at once when asked for a daemon that it does not have."""
    no_deadline, no_more_arguments = -1, 0
    request = struct.pack("!q", _SHARED_PORT_CONNECT) + f"{name}\0htcondor-medic\0".encode()
    request += struct.pack("!qq", no_deadline, no_more_arguments)
    connection.settimeout(_HANDED_OVER)
    try:
        connection.sendall(struct.pack("!?I", True, len(request)) + request)
        return connection.recv(1) == b""
    except OSError:  # a time-out, or a reset, which is a firewall's doing
        return False
