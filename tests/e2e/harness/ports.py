"""Ports for the programs that cannot be told to choose their own."""

import contextlib
import socket
from typing import Iterator


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """No other test is given it meanwhile, yet a server that sets SO_REUSEADDR can listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
