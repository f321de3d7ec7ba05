"""How each proxy is set up for the same job: TLS in, a header set, and verified, pooled TLS out."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from client import Entrance
from origins import AUTHORIZATION, SECRETS, UPLOAD_PATH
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


Launch = tuple[Command, Entrance]


@dataclass(frozen=True)
class Proxy:
    name: str
    configure: Callable[[Job], Launch]


def endpoints(host: str, providers: int) -> list[dict[str, object]]:
    """All on the host that is called, so that none can be ruled out by its host."""
    allow = ["GET /repos/acme/widget/**", f"POST {UPLOAD_PATH}"]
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


def keyweir(job: Job, program: Path | None = None, providers: int = 1, threads: int = 1) -> Launch:
    host = f"{HOST}:{job.origin_port}"
    files = [write(job.folder / f"secret{n}", SECRETS[n]) for n in range(providers)]
    config = {
        "version": 1,
        "providers": {f"api{n}": {"secret": f"file:{file}", "hosts": [host]} for n, file in enumerate(files)},
        "network": {"trust": [str(job.stage.root)], "resolve": {HOST: "127.0.0.1"}},
    }
    write(job.folder / "config.yaml", json.dumps(config))
    write(job.folder / "policy.yaml", json.dumps({"version": 1, "endpoints": endpoints(host, providers)}))
    arguments = f"serve --listen 127.0.0.1:{job.port} --threads {threads} --state state --audit audit.jsonl"
    arguments += " --config config.yaml --policy policy.yaml"
    entrance = Entrance(job.port, job.folder / "state" / "ca.pem", sends_connect=True)
    return [program or job.stage.keyweir, *arguments.split()], entrance


def haproxy(job: Job) -> Launch:
    verified = f"ssl verify required ca-file {job.stage.root} sni str({HOST}) alpn {job.protocol}"
    # By default it stops pooling once it uses a quarter of its descriptors.
    config = f"""
        global
          nbthread 1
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


KEYWEIR = Proxy("keyweir", keyweir)
HAPROXY = Proxy("HAProxy", haproxy)
PROXIES = {proxy.name.lower(): proxy for proxy in [KEYWEIR, HAPROXY]}
