"""usage: origin.py PORT IDENTITY LOG. See origins.py."""

import contextlib
import http.server
import json
import posixpath
import ssl
import sys
from typing import Any, Callable, Optional
from urllib.parse import parse_qs, unquote, urlsplit

OVERRIDES = ["x-http-method-override", "x-http-method", "x-method-override"]


def note(**entry: Any) -> None:
    with open(sys.argv[3], "a") as log:
        log.write(json.dumps(entry) + "\n")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name: str) -> Callable[[], None]:
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self.answer

    def handle(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # a body that is cut short
            super().handle()

    def answer(self) -> None:
        url = urlsplit(self.path)
        named = [value for name, value in self.headers.items() if name.lower().replace("_", "-") in OVERRIDES]
        note(
            status="200",
            host=self.headers.get("host", ""),
            method=self.command,
            target=self.requestline.partition(" ")[2].rpartition(" ")[0],
            upgrade=self.headers.get("upgrade", ""),
            overrides=named + parse_qs(url.query).get("_method", []),
            decoded=[posixpath.normpath("/" + unquote(url.path, "latin-1").lstrip("/"))],
        )
        self.read_body()
        body = self.path.encode("latin-1")
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def read_body(self) -> None:
        """As leniently as an application would."""
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            self.rfile.read(min(int(self.headers.get("content-length", 0)), 1 << 20))
            return
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            self.rfile.read(min(size, 1 << 20) + 2)
        while self.rfile.readline().strip():
            pass

    def send_error(self, code: int, message: Optional[str] = None, explain: Optional[str] = None) -> None:
        note(status=str(code), error=message)
        self.request_version = self.protocol_version
        super().send_error(code)

    def log_message(self, *_: Any) -> None:
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2])
    server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
