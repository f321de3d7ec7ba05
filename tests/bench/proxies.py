"""How each proxy is set up for the same job: TLS in, a header set, and verified, pooled TLS out."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from client import Entrance
from origins import AUTHORIZATION, BULK_BYTES, EVENTS_PATH, SECRETS, UPLOAD_PATH, nginx_command
from stage import HOST, Command, Stage, write

RULES = 200


@dataclass(frozen=True)
class Job:
    stage: Stage
    folder: Path
    port: int
    origin_port: int
    protocol: str
    connections: int  # the most that clients will have open
    calls_model: bool = False


Launch = tuple[Command, Entrance]


@dataclass(frozen=True)
class Proxy:
    name: str
    configure: Callable[[Job], Launch]
    version_command: str = ""
    share: float = 1  # of the load, so that a slow proxy takes about as long as the others
    most_rounds: float = math.inf
    has_http2: bool = True
    shares_pool: bool = True  # among its clients
    needs_isolation: bool = False  # a general forward proxy, which could reach other hosts


def endpoints(host: str, providers: int) -> list[dict[str, object]]:
    """All on the host that is called, so that none can be ruled out by its host."""
    allow = ["GET /repos/acme/widget/**", f"POST {UPLOAD_PATH}", f"POST {EVENTS_PATH}"]
    deny = [f"ANY /repos/*/*/secrets-{n}/**" for n in range(RULES // 5)]
    shapes = [
        "GET /repos/team-{}/**",
        "POST|PATCH /repos/acme/service-{}/issues/*/comments",
        "GET /search/index-{}?visibility=public",
        "PUT /repos/*/project-{}/pulls/*/merge",
    ]
    allow += [shapes[n % len(shapes)].format(n) for n in range(RULES - len(allow) - len(deny))]
    # Only a provider that the policy uses is scrubbed for, so each of the others takes over a rule.
    others = [{"provider": f"api{n}", "allow": [allow.pop()]} for n in range(1, providers)]
    groups = [{"provider": "api0", "allow": allow, "deny": deny}, *others]
    return [{"host": host, "addresses": ["127.0.0.1/32"], **group} for group in groups]


def keyweir(
    job: Job,
    program: Path | None = None,
    providers: int = 1,
    threads: int = 1,
    guards: bool = True,
    last_secret: str = "",
    other_hosts: dict[str, list[str]] | None = None,
    profile: str = "",
) -> Launch:
    host = f"{HOST}:{job.origin_port}"
    secrets = [*SECRETS[: providers - 1], last_secret or SECRETS[providers - 1]]
    files = [write(job.folder / f"secret{n}", secret) for n, secret in enumerate(secrets)]
    listed = endpoints(host, providers)
    for name, allow in (other_hosts or {}).items():
        listed.append({"host": f"{name}:{job.origin_port}", "addresses": ["127.0.0.1/32"], "allow": allow})
    api = {"model_api": "anthropic"} if job.calls_model and guards else {}
    if profile:
        api |= {"profile": profile, "attach": "bearer"}
    config = {
        "version": 1,
        "providers": {
            f"api{n}": {"secret": f"file:{file}", "hosts": [host], **api} for n, file in enumerate(files)
        },
        "network": {
            "trust": [str(job.stage.root)],
            "resolve": dict.fromkeys([HOST, *(other_hosts or {})], "127.0.0.1"),
        },
    }
    write(job.folder / "config.yaml", json.dumps(config))
    write(job.folder / "policy.yaml", json.dumps({"version": 1, "endpoints": listed}))
    arguments = f"serve --listen 127.0.0.1:{job.port} --threads {threads} --state state --audit audit.jsonl"
    arguments += " --config config.yaml --policy policy.yaml"
    entrance = Entrance(job.port, job.folder / "state" / "ca.pem", sends_connect=True)
    return [program or job.stage.keyweir, *arguments.split()], entrance


def haproxy(job: Job, threads: int = 1) -> Launch:
    verified = f"ssl verify required ca-file {job.stage.root} sni str({HOST}) alpn {job.protocol}"
    # By default it stops pooling once it uses a quarter of its descriptors.
    config = f"""
        global
          nbthread {threads}
          tune.pool-low-fd-ratio 100
          tune.pool-high-fd-ratio 100
          maxconn {job.connections}
        defaults
          mode http
          timeout connect 10s
          timeout client 90s
          timeout server 90s
        listen bench
          bind 127.0.0.1:{job.port} ssl crt {job.stage.leaf} alpn h2,http/1.1
          http-request set-header Authorization "{AUTHORIZATION}"
          http-reuse always
          server origin 127.0.0.1:{job.origin_port} {verified}\n"""
    command: Command = ["haproxy", "-db", "-f", write(job.folder / "haproxy.cfg", config)]
    return command, Entrance(job.port, job.stage.root, sends_connect=False)


def nginx(job: Job) -> Launch:
    """It streams both ways, as the others do, in buffers that hold a whole TLS record."""
    http = f"""
        upstream origin {{
          server 127.0.0.1:{job.origin_port};
          keepalive 64; keepalive_requests 100000000;
        }}
        server {{
          listen 127.0.0.1:{job.port} ssl http2;
          ssl_certificate {job.stage.leaf}; ssl_certificate_key {job.stage.leaf_key};
          location / {{
            proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_set_header Host $http_host; proxy_set_header Authorization "{AUTHORIZATION}";
            proxy_ssl_verify on; proxy_ssl_trusted_certificate {job.stage.root};
            proxy_ssl_name {HOST}; proxy_ssl_server_name on; proxy_ssl_protocols TLSv1.3;
            proxy_buffering off; proxy_request_buffering off;
            proxy_buffer_size 16k; proxy_buffers 8 16k; client_body_buffer_size 16k;
          }}
        }}"""
    command = nginx_command(job.folder, 2 * job.connections, http)
    return command, Entrance(job.port, job.stage.root, sends_connect=False)


def squid(job: Job) -> Launch:
    """Bumping at the first step ties no connection to the origin to one client, so that they are pooled."""
    hosts = write(job.folder / "hosts", f"127.0.0.1 {HOST} bench.test\n")
    config = f"""
        http_port 127.0.0.1:{job.port} ssl-bump tls-cert={job.stage.root} tls-key={job.stage.root_key}
        ssl_bump bump all
        sslcrtd_program /usr/lib/squid/security_file_certgen
        sslcrtd_children 1 startup=1
        tls_outgoing_options cafile={job.stage.root} default-ca=off
        http_access allow localhost
        request_header_access Authorization deny all
        request_header_add Authorization "{AUTHORIZATION}" all
        hosts_file {hosts}
        dns_nameservers 127.0.0.1
        visible_hostname bench.test
        cache deny all
        cache_mem 0
        access_log none
        cache_log /dev/null
        pid_filename none
        netdb_filename none
        pinger_enable off
        client_db off
        via off
        # Squid drops an upload that fills this buffer: its bug 5405.
        client_request_buffer_max_size {2 * BULK_BYTES} bytes
        forwarded_for delete
        max_filedescriptors {2 * job.connections}\n"""
    # Squid leaves shared memory behind, and as root would turn into a user who cannot read its files.
    script = (
        'mount -t tmpfs shm /dev/shm && exec unshare --map-user=1000 --map-group=1000 squid -N -d0 -f "$0"'
    )
    command: Command = ["unshare", "--mount", "sh", "-c", script, write(job.folder / "squid.conf", config)]
    return command, Entrance(job.port, job.stage.root, sends_connect=True)


MITMPROXY_ADDON = f"""
def http_connect(flow):
    flow.request.host = "127.0.0.1"

def requestheaders(flow):
    flow.request.headers["authorization"] = "{AUTHORIZATION}"
    flow.request.stream = True

def responseheaders(flow):
    flow.response.stream = True
"""


def mitmproxy(job: Job) -> Launch:
    write(job.folder / "mitmproxy-ca.pem", job.stage.root_key.read_text() + job.stage.root.read_text())
    write(job.folder / "addon.py", MITMPROXY_ADDON)
    arguments = f"--quiet --listen-host 127.0.0.1 --listen-port {job.port} --scripts addon.py"
    arguments += " --set confdir=. --set onboarding=false"
    trust = f"ssl_verify_upstream_trusted_ca={job.stage.root}"
    return ["mitmdump", *arguments.split(), "--set", trust], Entrance(
        job.port, job.stage.root, sends_connect=True
    )


KEYWEIR = Proxy("keyweir", keyweir)
HAPROXY = Proxy("HAProxy", haproxy, "haproxy -v")
NGINX = Proxy("nginx", nginx, "nginx -v")
SQUID = Proxy("Squid", squid, "squid -v", share=0.25, most_rounds=2, has_http2=False, needs_isolation=True)
MITMPROXY = Proxy(
    "mitmproxy",
    mitmproxy,
    "mitmdump --version",
    share=0.03,
    most_rounds=1,
    shares_pool=False,
    needs_isolation=True,
)
PROXIES = {proxy.name.lower(): proxy for proxy in [KEYWEIR, HAPROXY, NGINX, SQUID, MITMPROXY]}
