"""Byte streams, plain or under TLS, that one thread may read while another writes."""

import contextlib
import socket
import ssl
import struct
import threading
from typing import Callable, Optional, TypeVar, Union

from .waiting import DEADLINE

Data = Union[bytes, str]
T = TypeVar("T")

READ_SIZE = 1 << 16


class Aborted(Exception):
    """The peer closed or reset before the message was complete."""

    def __init__(self, reason: str, code: Optional[int] = None) -> None:
        super().__init__(reason)
        self.code = code  # of HTTP/2's RST_STREAM or GOAWAY


def as_bytes(data: Data) -> bytes:
    return data.encode("latin-1") if isinstance(data, str) else data


class Wire:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.piece_size: Optional[int] = None  # set it to split every write
        self._buffer = b""

    @staticmethod
    def over(sock: socket.socket) -> "Wire":
        sock.settimeout(DEADLINE)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Wire(sock)

    @staticmethod
    def dial(address: str) -> "Wire":
        """Connects to `IP:PORT` or `unix:PATH`."""
        if not address.startswith("unix:"):
            host, _, port = address.rpartition(":")
            return Wire.over(socket.create_connection((host.strip("[]"), int(port)), DEADLINE))
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(address.removeprefix("unix:"))
        return Wire.over(sock)

    def _receive(self) -> bytes:
        try:
            return self.socket.recv(READ_SIZE)
        except TimeoutError:
            raise
        except OSError as error:
            raise Aborted(str(error)) from error

    def _transmit(self, data: bytes) -> None:
        try:
            self.socket.sendall(data)
        except TimeoutError:
            raise
        except OSError as error:
            raise Aborted(str(error)) from error

    def send(self, data: Data) -> None:
        raw = as_bytes(data)
        step = self.piece_size or len(raw) or 1
        for start in range(0, len(raw), step):
            self._transmit(raw[start : start + step])

    def read(self, limit: int = READ_SIZE) -> bytes:
        """Whatever has arrived, or nothing at the end."""
        data = self._buffer or self._receive()
        self._buffer = data[limit:]
        return data[:limit]

    def _fill(self) -> None:
        data = self._receive()
        if not data:
            raise Aborted(f"closed after {self._buffer[:200]!r}")
        self._buffer += data

    def read_exactly(self, count: int) -> bytes:
        while len(self._buffer) < count:
            self._fill()
        return self.read(count) if count else b""

    def read_until(self, delimiter: bytes) -> bytes:
        while delimiter not in self._buffer:
            self._fill()
        return self.read(self._buffer.index(delimiter) + len(delimiter))

    def read_to_end(self) -> bytes:
        """Everything until the peer closes or resets."""
        pieces = []
        with contextlib.suppress(Aborted):
            while piece := self.read():
                pieces.append(piece)
        return b"".join(pieces)

    def half_close(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Closes the socket, with no TLS close_notify."""
        self._close(socket.SHUT_RDWR)

    def reset(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._close(socket.SHUT_RD)

    def _close(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(how)  # wakes a thread that is reading
        self.socket.close()


class TlsWire(Wire):
    """TLS over another wire; the server's side if the context is a server's. Call `handshake` first."""

    def __init__(self, below: Wire, context: ssl.SSLContext, server_name: Optional[str] = None) -> None:
        super().__init__(below.socket)
        self.below = below
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        is_server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self.tls = context.wrap_bio(self._incoming, self._outgoing, is_server, server_name)
        self._state = threading.Lock()
        self._sending = threading.Lock()

    def client_hello(self) -> bytes:
        """The first flight, for a caller that wants to send it itself."""
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.do_handshake()
        return self._outgoing.read()

    def handshake(self) -> "TlsWire":
        try:
            self._drive(self.tls.do_handshake)
        finally:
            with contextlib.suppress(Aborted):
                self._flush()
        return self

    def send_close_notify(self) -> None:
        with self._state, contextlib.suppress(ssl.SSLError):
            self.tls.unwrap()
        self._flush()

    def _flush(self) -> None:
        with self._sending:
            with self._state:
                data = self._outgoing.read()
            self.below.send(data)

    def _drive(self, step: Callable[[], T]) -> T:
        while True:
            with self._state, contextlib.suppress(ssl.SSLWantReadError):
                return step()
            if self._outgoing.pending:
                with contextlib.suppress(Aborted):  # what a peer sent before it left is still to be read
                    self._flush()
            data = self.below.read()
            if not data:
                raise Aborted("closed with no close_notify")
            with self._state:
                self._incoming.write(data)

    def _receive(self) -> bytes:
        try:
            return self._drive(lambda: self.tls.read(READ_SIZE))
        except ssl.SSLZeroReturnError:
            return b""
        except ssl.SSLError as error:
            raise Aborted(str(error)) from error

    def _transmit(self, data: bytes) -> None:
        try:
            with self._state:
                self.tls.write(data)
        except ssl.SSLError as error:
            raise Aborted(str(error)) from error
        self._flush()
