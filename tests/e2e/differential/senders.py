"""Sends cases over a few connections at once, each for as long as the other end keeps it."""

import contextlib
import ssl
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Optional, Sequence

import hpack

from harness import Aborted, Wire
from harness.certificates import client_context
from harness.http2 import frame
from harness.wire import TlsWire, as_bytes

from .cases import Fields
from .oracle import LAST

SENDERS = 8
# A case may leave its reader waiting for more. To give up on one too early only makes it one more abort.
PATIENCE = 0.5

DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 7, 8
END_STREAM, END_HEADERS = 1, 4


class Sender:
    """`dial` gives a connection that is bound for a host, or with None, one for whole URLs."""

    alpn = ""

    def __init__(self, dial: Callable[[Optional[str]], Wire], roots: str, port: int) -> None:
        self._dial = dial
        self._port = port
        self._tls = client_context(roots, [self.alpn])
        self._wires: dict[Optional[str], Wire] = {}

    def _converse(self, host: Optional[str], talk: Callable[[Wire, bool], bool]) -> None:
        """`talk` is told whether the connection is new, and says whether it can be used again."""
        wire = kept = self._wires.pop(host, None)
        if not wire:
            wire = TlsWire(self._dial(host), self._tls, host).handshake() if host else self._dial(None)
            wire.socket.settimeout(PATIENCE)
        with contextlib.suppress(Aborted, TimeoutError, ssl.SSLError):
            if talk(wire, not kept):
                self._wires[host] = wire
                return
        wire.close()

    def send(self, case: Any) -> None:
        raise NotImplementedError

    @classmethod
    def send_all(cls, cases: Sequence[Any], *where: Any) -> None:
        def send_share(first: int) -> None:
            sender = cls(*where)
            for case in cases[first::SENDERS]:
                sender.send(case)
            for wire in sender._wires.values():
                wire.close()

        with ThreadPoolExecutor(SENDERS) as pool:
            list(pool.map(send_share, range(SENDERS)))


class Http1Sender(Sender):
    alpn = "http/1.1"

    def send(self, case: tuple[str, bool, str]) -> None:
        host, is_absolute, text = case
        authority = f"{host}:{self._port}"

        def talk(wire: Wire, _: bool) -> bool:
            wire.send(f"{text}GET https://{authority}/{LAST} HTTP/1.1\r\nHost: {authority}\r\n\r\n")
            return b"connection: close" not in wire.read_until(LAST.encode()).lower()

        self._converse(None if is_absolute else host, talk)


def _block(fields: Fields) -> bytes:
    """Never indexed, so that it does not depend on what the connection has carried."""
    return bytes(
        hpack.Encoder().encode([(as_bytes(name), as_bytes(value), True) for name, value in fields], False)
    )


class Http2Sender(Sender):
    alpn = "h2"
    _stream = -1

    def send(self, case: tuple[str, Fields, str, Optional[Fields]]) -> None:
        host, head, body, trailers = case
        self._stream = stream = self._stream + 2
        parts = [(HEADERS, END_HEADERS, _block(head))]
        parts += [(DATA, 0, as_bytes(body))] if body else []
        parts += [(HEADERS, END_HEADERS, _block(trailers))] if trailers else []

        def talk(wire: Wire, is_new: bool) -> bool:
            if is_new:
                window = frame(WINDOW_UPDATE, 0, 0, (1 << 30).to_bytes(4, "big"))
                wire.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0) + window)
            for number, (kind, flags, payload) in enumerate(parts, 1):
                wire.send(frame(kind, flags | (END_STREAM if number == len(parts) else 0), stream, payload))
            while (header := wire.read_exactly(9))[3] != GOAWAY:
                wire.read_exactly(int.from_bytes(header[:3], "big"))
                ends = header[3] == RST_STREAM or (header[3] in (DATA, HEADERS) and header[4] & END_STREAM)
                if ends and int.from_bytes(header[5:], "big") == stream:
                    return True
            return False

        self._converse(host, talk)
