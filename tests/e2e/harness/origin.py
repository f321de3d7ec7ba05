"""Servers on loopback that run a test's handler and remember what they received."""

import contextlib
import socket
import ssl
import threading
from dataclasses import dataclass
from typing import Any, Callable, Optional, Union

from .http1 import Http1Stream
from .http2 import Http2Connection
from .message import Fields, Request, Stream
from .waiting import wait_until
from .wire import Aborted, Data, TlsWire, Wire

LOOPBACK = ["127.0.0.0/8"]

Handler = Callable[[Request], None]


def reply(status: int = 200, body: Data = b"ok", headers: Fields = ()) -> Handler:
    """A handler that reads the whole request and then gives a fixed response."""

    def handle(request: Request) -> None:
        request.body
        request.respond(status, body, headers)

    return handle


def echo(request: Request) -> None:
    """A handler that returns each piece of the body as it arrives, and then the trailers."""
    request.start(200)
    while piece := request.read():
        request.send(piece)
    request.end(request.trailers.fields)


def hang(request: Request) -> None:
    """A handler that never answers, and returns when the proxy gives up on the request."""
    request.body
    request.stream.wait_for_abort()


def flood(request: Request) -> None:
    """A handler whose response has no end."""
    request.start(200)
    while True:
        request.send(bytes(1 << 16))


def echo_bytes(wire: Wire) -> None:
    while piece := wire.read():
        wire.send(piece)


@dataclass
class Connection:
    wire: Wire
    sni: Optional[str] = None
    client_certificate: Optional[dict[str, Any]] = None
    http2: Optional[Http2Connection] = None
    closed: bool = False


class Server:
    """Calls `serve` with each connection's wire, on a thread of its own, after TLS if it has a context."""

    def __init__(
        self,
        serve: Callable[[Wire], None],
        host: str,
        tls: Optional[ssl.SSLContext] = None,
        address: str = "127.0.0.1",
        port: int = 0,
        listening: bool = True,
    ) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.listener = socket.socket(family)
        self.listener.bind((address, port))
        self._serve = serve
        self.tls = tls
        self.host = host
        self.address = address
        self.port: int = self.listener.getsockname()[1]
        self.authority = f"{host}:{self.port}"
        self.connections: list[Connection] = []
        self.errors: list[BaseException] = []  # of handlers; the lab raises them at teardown
        self.stopped = threading.Event()  # a handler that is to hang waits for this
        if listening:
            self.listen()

    def listen(self) -> None:
        """Until this is called, the port is reserved and refuses connections."""
        self.listener.listen(1024)
        self._spawn(self._accept)

    def tunnel(self, **more: Any) -> dict[str, Any]:
        """The policy's entry for a tunnel to here."""
        return {"host": self.authority, "tunnel": True, "addresses": LOOPBACK, **more}

    def wait_until_idle(self) -> None:
        wait_until(lambda: all(each.closed for each in self.connections), "the origin's connections to close")

    def stop(self) -> None:
        self.stopped.set()
        Wire(self.listener).close()
        for connection in self.connections:
            connection.wire.close()

    def _spawn(self, function: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                function(*arguments)
            except BaseException as error:
                if not self.stopped.is_set():
                    self.errors.append(error)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self) -> None:
        while True:
            connection = Connection(Wire.over(self.listener.accept()[0]))
            connection.wire.socket.settimeout(None)
            self.connections.append(connection)
            self._spawn(self._run, connection)

    def _run(self, connection: Connection) -> None:
        try:
            with contextlib.suppress(Aborted, ssl.SSLError):
                if self.tls:
                    connection.wire = secured = TlsWire(connection.wire, self.tls).handshake()
                    connection.sni = getattr(secured.tls, "sni", None)
                    connection.client_certificate = secured.tls.getpeercert()
                self._converse(connection)
        finally:
            connection.wire.close()
            connection.closed = True

    def _converse(self, connection: Connection) -> None:
        self._serve(connection.wire)


class Origin(Server):
    """An HTTP server. An HTTP/1.1 connection closes if the handler returns with its response unfinished."""

    def __init__(self, handler: Handler, host: str, tls: Optional[ssl.SSLContext], **where: Any) -> None:
        self.handler = handler
        self.requests: list[Request] = []
        self.max_streams = 1000
        super().__init__(echo_bytes, host, tls, **where)

    def url(self, target: str = "/") -> str:
        return f"{'https' if self.tls else 'http'}://{self.authority}{target}"

    def raw_request(self, target: str = "/", method: str = "GET") -> str:
        """A request with an absolute URL and no body, to be sent to a proxy by hand."""
        return f"{method} {self.url(target)} HTTP/1.1\r\nHost: {self.authority}\r\n\r\n"

    def endpoint(self, *allow: Union[str, dict[str, Any]], **more: Any) -> dict[str, Any]:
        """The policy's entry for this origin; with no rules given, it allows everything."""
        host = self.authority if self.tls else self.url("")
        return {"host": host, "addresses": LOOPBACK, "allow": list(allow or ["ANY /**"]), **more}

    def wait_for_requests(self, count: int = 1) -> list[Request]:
        wait_until(lambda: len(self.requests) >= count, f"{count} requests at {self.host}")
        return self.requests

    def only_request(self) -> Request:
        assert len(self.wait_for_requests()) == 1, self.requests
        return self.requests[0]

    def wait_until_handled(self) -> None:
        wait_until(lambda: all(request.handled for request in self.requests), "the origin's handlers to end")

    @property
    def targets(self) -> list[str]:
        return [request.target for request in self.requests]

    def _converse(self, connection: Connection) -> None:
        wire = connection.wire
        if isinstance(wire, TlsWire) and wire.tls.selected_alpn_protocol() == "h2":
            connection.http2 = Http2Connection(
                wire, lambda stream: self._spawn(self._handle, stream, connection), self.max_streams
            )
            connection.http2.run()
            return
        while True:
            stream = Http1Stream(wire)
            request = self._handle(stream, connection)
            if request.aborted or not stream.sent_all or stream.closes:
                return
            request.body

    def _handle(self, stream: Stream, connection: Connection) -> Request:
        request = Request(stream, stream.read_head(), connection)
        self.requests.append(request)
        try:
            self.handler(request)
        except Aborted as error:
            request.aborted = error
        finally:
            request.handled = True
        return request
