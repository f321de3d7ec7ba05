"""Real servers that write down how they read each request, as a line of JSON in Latin-1.

An entry has `host`, `method`, `target`, `upgrade`, `overrides`, and the server's own readings of the path,
`encoded` or `decoded`. Its `status` is 200 unless the server itself refused the request.
"""

import contextlib
import json
import sys
from pathlib import Path
from typing import Iterator

from harness import Lab, Wire, reserved_port, trusted_authority, wait_until
from harness.home import Argument
from harness.stores import running

from .oracle import LAST, NARROW, WIDE, Entry

HERE = Path(__file__).parent

NGINX_ENTRY = {
    "status": "$status",
    "host": "$http_host",
    "method": "$request_method",
    "target": "$request_uri",
    "upgrade": "$http_upgrade",
    "overrides": [
        "$http_x_http_method_override",
        "$http_x_http_method",
        "$http_x_method_override",
        "$arg__method",
    ],
    "decoded": ["$uri"],
}


def _nginx(lab: Lab, port: int, identity: Path, log: Path) -> list[Argument]:
    folders = " ".join(
        f"{kind}_temp_path tmp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    config = f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr crit;
        events {{}}
        http {{
          {folders}
          log_format seen escape=json '{json.dumps(NGINX_ENTRY)}';
          access_log {log} seen;
          underscores_in_headers on;
          server {{
            listen 127.0.0.1:{port} ssl;
            ssl_certificate {identity}; ssl_certificate_key {identity};
            return 200 $request_uri;
          }}
        }}"""
    return ["nginx", "-e", "stderr", "-p", lab.path, "-c", lab.write("nginx.conf", config)]


class RealOrigin:
    def __init__(self, log: Path, port: int) -> None:
        self._log = log
        self.port = port

    def dial(self) -> Wire:
        return Wire.dial(f"127.0.0.1:{self.port}")

    def is_listening(self) -> bool:
        with contextlib.suppress(ConnectionRefusedError):
            self.dial().close()
            return True
        return False

    def _entries(self) -> list[Entry]:
        return [json.loads(line) for line in self._log.read_bytes().decode("latin-1").split("\n")[:-1]]

    def served(self) -> list[Entry]:
        return [each for each in self._entries() if each["status"] == "200" and LAST not in each["target"]]

    def refused(self) -> list[Entry]:
        return [each for each in self._entries() if each["status"] != "200"]


def _command(lab: Lab, kind: str, port: int, log: Path) -> list[Argument]:
    issued = trusted_authority().issue(NARROW, WIDE)
    identity = lab.write("origin.pem", issued.certificate + issued.key)
    if kind == "nginx":
        return _nginx(lab, port, identity, log)
    scripts: dict[str, list[Argument]] = {
        "node": ["node", HERE / "origin.mjs"],
        "python": [sys.executable, "-BI", HERE / "origin.py"],
    }
    return [*scripts[kind], str(port), identity, log]


@contextlib.contextmanager
def real_origin(lab: Lab, kind: str) -> Iterator[RealOrigin]:
    log = lab.write("seen.jsonl", "")
    with reserved_port() as port, running(lab, *_command(lab, kind, port, log)) as process:
        origin = RealOrigin(log, port)
        wait_until(lambda: origin.is_listening() or process.poll() is not None, f"{kind} to listen")
        yield origin
        assert process.poll() is None, f"{kind} has ended"
