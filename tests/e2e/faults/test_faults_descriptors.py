"""A running proxy that can open no further descriptor."""

import contextlib
import json
import resource
import time
from pathlib import Path

import pytest

from harness import Aborted, read_response, wait_until
from harness.services.providers import serve_provider


@contextlib.contextmanager
def starved(proxy, limit=3):
    """What is open stays open. A new descriptor needs a free number below the limit."""
    usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (limit, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, usual)


def cpu_seconds(proxy):
    fields = Path(f"/proc/{proxy.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def connected(proxy, origin):
    client = proxy.client()
    client.connection(origin.url())
    return client


def test_new_clients_wait_without_a_spin_while_open_connections_are_served(lab):
    origin = lab.origin()
    proxy = lab.serve([origin.endpoint(provider="api")])
    client, metrics = proxy.client(), proxy.address_of("metrics")
    assert client.get(origin.url("/before")).status == 200
    with starved(proxy):
        waiting = proxy.dial()
        waiting.send(origin.raw_request("/waited"))
        proxy.dial(metrics)
        proxy.dial(f"unix:{next((lab.state / 'control').iterdir())}").half_close()
        before = cpu_seconds(proxy)
        time.sleep(1)  # a spin would use all of it, or its share of a busy machine
        assert cpu_seconds(proxy) - before < 0.15
        assert client.get(origin.url("/during")).status == 200
        assert origin.targets == ["/before", "/during"]
    assert read_response(waiting).status == 200
    assert proxy.status_page("/readyz").status == 200
    assert json.loads(lab.keyweir("approvals", "--json").stdout) == []


def test_a_burst_of_clients_past_a_low_limit_passes(lab):
    origin = lab.origin()
    proxy = lab.serve([origin.endpoint()], wrapper=["prlimit", "--nofile=64"])
    burst = [proxy.dial() for _ in range(200)]
    for wire in burst:
        with contextlib.suppress(Aborted):
            wire.send(f"CONNECT {origin.authority} HTTP/1.1\r\nHost: {origin.authority}\r\n\r\n")
    assert burst[0].read().startswith(b"HTTP/1.1 200")
    for wire in burst:
        wire.close()
    request = origin.raw_request()

    def served():
        with contextlib.suppress(Aborted):
            return proxy.ask(request).status == 200

    wait_until(served, "accepting to resume")


def test_a_dial_is_refused_as_overloaded(each_client):
    origin = each_client.origin()
    proxy = each_client.serve([origin.endpoint()])
    client = connected(proxy, origin)
    with starved(proxy):
        assert client.get(origin.url("/refused")).outcome == (503, "overloaded")
    assert client.get(origin.url("/again")).status == 200
    assert origin.targets == ["/again"]


@pytest.mark.parametrize(
    "reference", ["file:~/api.secret", {"command": ["cat", "~/api.secret"]}], ids=["file", "command"]
)
def test_a_secret_that_cannot_be_read_refuses_its_requests(lab, reference):
    origin = lab.origin()
    proxy = serve_provider(lab, origin, secret=reference)
    client = connected(proxy, origin)
    with starved(proxy):
        response = client.get(origin.url())
    assert response.outcome == (503, "secret_unavailable") and b"Too many open files" in response.body
    wait_until(lambda: client.get(origin.url()).status == 200, "the secret")
    assert origin.only_request().headers["authorization"] == f"Bearer {lab.secret()}"


def test_a_reload_fails_whole_and_a_watching_proxy_tries_again(lab):
    origin = lab.origin()
    proxy = lab.serve([origin.endpoint("GET /old")], ["--watch"])
    client = proxy.client()
    assert client.get(origin.url("/old")).status == 200
    with starved(proxy):
        lab.configure([origin.endpoint("GET /new")])
        proxy.wait_for_lines("reload failed: .*Too many open files")
        assert [client.get(origin.url(path)).status for path in ["/old", "/new"]] == [200, 403]
    proxy.wait_for_lines("reloaded")
    assert [client.get(origin.url(path)).status for path in ["/old", "/new"]] == [403, 200]
    assert origin.targets == ["/old", "/old", "/new"]


@pytest.mark.parametrize("by", ["size", "logrotate"])
def test_the_log_goes_on_in_its_old_file_and_is_opened_when_it_can_be(lab, by):
    origin = lab.origin()
    proxy = lab.serve([origin.endpoint()], audit={"rotate": "4KiB" if by == "size" else 0, "keep": 100})
    client = proxy.client()
    assert client.get(origin.url()).status == 200
    with starved(proxy):
        if by == "logrotate":
            proxy.audit_file.rename(f"{proxy.audit_file}.1")
            proxy.reload()
        wait_until(lambda: client.get(origin.url()).status and "cannot open the audit log" in proxy.stderr)
        assert client.get(origin.url()).status == 200
    wait_until(proxy.audit_file.exists, "the new file")
    assert client.get(origin.url("/last")).status == 200
    proxy.stop()
    assert proxy.records()[-1]["path"] == "/last"
    lines = "".join(part.read_text() for part in lab.path.glob(f"{proxy.audit_file.name}*")).splitlines()
    assert sum('"event":"done"' in line for line in lines) == len(origin.requests)
