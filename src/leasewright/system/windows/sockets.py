"""Who is at the other end of a connection on loopback, and how to reset one."""

import socket
import struct
from collections.abc import Callable


def peer_test(connection: socket.socket) -> Callable[[int], bool]:
    from leasewright.system.command_lines import has_connection

    ours, theirs = connection.getsockname(), connection.getpeername()
    return lambda pid: has_connection(pid, theirs, ours)


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH", 1, 0))
    connection.close()
