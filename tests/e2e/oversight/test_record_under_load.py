"""Whatever a box does, each request that reached an origin keeps its record."""

import json
import os
import threading
import time

import pytest

from harness import echo, in_background, read_response, wait_until
from harness.clients.streams import open_echo, until_aborted
from harness.oversight import record
from harness.sandboxes import Gateway, basic, boxes_alike

LISTENER = {"listen": "127.0.0.1:0"}


def flood(view, url, count, login=None):
    """The statuses of that many requests, sent without waiting."""
    field = f"Proxy-Authorization: {login}\r\n" if login else ""
    wire = view.dial()
    in_background(wire.send, f"GET {url} HTTP/1.1\r\nHost: {url.split('/')[2]}\r\n{field}\r\n" * count)
    statuses = set()
    for _ in range(count):
        response = read_response(wire)
        response.body
        statuses.add(response.status)
    return statuses


def logged(lab, *flags):
    output = lab.keyweir("log", "--each", "--json", *flags, lab.proxies[-1].audit_file).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("login", ["its own", "none", "wrong"])
def test_a_flood_of_refusals_pushes_out_no_allowed_record_and_gets_nobody_refused(lab, login):
    origin = lab.origin(tls=False)
    gateway = Gateway(lab, audit={"rotate": "16KiB", "keep": 2})
    gateway.add("good", [origin.endpoint()], **LISTENER)
    gateway.add("noisy", [origin.endpoint("GET /early")])
    proxy = gateway.serve()
    good = gateway.seen_by("good").client()
    assert flood(proxy, origin.url("/early"), 1, gateway.login("noisy")) == {200}
    sent = {"its own": gateway.login("noisy"), "none": None, "wrong": basic("noisy", "guess")}[login]
    oldest = proxy.audit_file.with_suffix(".jsonl.2")
    kept = proxy.audit_file.with_suffix(".jsonl.kept")
    while not kept.exists():
        assert good.attempt("GET", origin.url(f"/{len(origin.requests)}")) == 200
        assert flood(proxy, origin.url("/" + "x" * 30_000), 20, sent) <= {403, 407}
        assert len(origin.requests) < 80, "the log was to rotate long before this"
        wait_for_record_of(lab, origin.targets[-1])
    proxy.stop()
    assert oldest.exists()
    assert sorted(each["path"] for each in logged(lab, "--allowed")) == sorted(origin.targets)
    assert max(len(json.dumps(each)) for each in logged(lab)) < 4000


def wait_for_record_of(lab, path):
    wait_until(lambda: logged(lab, "--allowed", "--path", path), f"the record of {path}")


def test_a_busy_box_pushes_out_only_its_own_records(lab):
    origin = lab.origin(tls=False)
    audit = {"rotate": "8KiB", "keep": 2}
    gateway = boxes_alike(lab, ["quiet", "busy"], [origin.endpoint("GET /**")], LISTENER, audit=audit)
    proxy = gateway.serve()
    quiet = gateway.seen_by("quiet").client()
    assert [quiet.attempt(verb, origin.url("/a")) for verb in ["GET", "PUT"]] == [200, "no_matching_rule"]
    for turn in range(8):
        assert flood(gateway.seen_by("busy"), origin.url(f"/{turn}/" + "x" * 2000), 5) == {200}
        wait_for_record_of(lab, f"/{turn}/*")
    proxy.stop()
    assert [each["method"] for each in logged(lab, "--box", "quiet")] == ["GET", "PUT"]
    turns = {each["path"].split("/")[1] for each in logged(lab, "--box", "busy")}
    assert "7" in turns and "0" not in turns


@pytest.mark.parametrize("count", [5, 6, 300])
def test_refusals_past_the_limit_are_summed_and_all_are_counted(lab, count):
    origin = lab.origin(tls=False)
    proxy = lab.serve([origin.endpoint("GET /yes")], limits={"refusal_records": 5})
    assert flood(proxy, origin.url("/no"), count) == {403}
    assert flood(proxy, origin.url("/yes"), 10) == {200}
    proxy.stop()
    sums = [each for each in proxy.records() if "count" in each]
    assert len(proxy.records()) - len(sums) == 15
    assert sum(each["count"] for each in sums) == count - 5
    assert all((each["code"], each["host"]) == ("no_matching_rule", origin.host) for each in sums)
    assert f"10 allowed and {count} refused" in lab.keyweir("log", proxy.audit_file).stdout


def test_requests_that_end_together_all_reach_a_log_that_is_a_stalled_pipe(lab):
    count, answer = 300, threading.Event()
    origin = lab.origin(lambda request: answer.wait() and request.respond(204), tls=False)
    pipe = lab.path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as log:
        proxy = lab.serve([origin.endpoint()], ["--audit", pipe])
        wires = [proxy.dial() for _ in range(count)]
        for number, wire in enumerate(wires):
            # Each of these bytes would take three in a record.
            url = origin.url(f"/{number}?id=1&" + "\xfe" * 60_000 + "=1")
            wire.send(f"DELETE {url} HTTP/1.1\r\nHost: {origin.authority}\r\n\r\n")
        origin.wait_for_requests(count)
        answer.set()
        assert {read_response(wire).status for wire in wires} == {204}
        proxy.process.terminate()
        os.set_blocking(log.fileno(), True)
        records = [each for each in map(json.loads, log) if each["event"] == "done"]
        proxy.wait_for_exit()  # or the clean-up would signal it again as it ends
    assert sorted(each["path"] for each in records) == sorted(each.path for each in origin.requests)
    assert all(each["truncated"] and each["query_keys"] == ["id"] for each in records)


def test_the_drain_has_a_deadline_and_what_it_cuts_is_an_abort_with_a_code(pairing):
    origin, server = pairing.origin(echo), pairing.server()
    proxy = pairing.serve([origin.endpoint(), server.tunnel()], limits={"drain_timeout": "50ms"})
    stream = open_echo(proxy.client(), origin.url())
    proxy.tunnel(server.authority)
    proxy.stop()
    until_aborted(stream)
    assert [(each["code"], each["incomplete"]) for each in proxy.records()] == [("proxy_stopped", True)] * 2


def test_a_response_that_its_client_left_is_not_logged_as_whole(lab):
    origin = lab.origin(echo)
    proxy = lab.serve([origin.endpoint()])
    open_echo(proxy.client(), origin.url()).reset()
    assert proxy.only_record()["incomplete"]


@pytest.mark.parametrize("length, is_incomplete", [(2, False), (3, True)])
def test_a_client_that_has_every_byte_may_leave_before_the_origins_end(lab, length, is_incomplete):
    def linger(request):
        request.start(200, {"Content-Length": str(length)})
        request.send("ok")
        request.stream.wait_for_abort()

    origin = lab.origin(linger, protocol="h2")
    proxy = lab.serve([origin.endpoint()])
    client = proxy.client("h1")
    assert client.open("GET", origin.url(), end=True).read() == b"ok"
    client.close()
    assert proxy.only_record().get("incomplete", False) == is_incomplete


@pytest.mark.parametrize("audit, stay", [({}, {"old", "recent"}), ({"max_age": "30d"}, {"recent"})])
def test_past_logs_are_removed_only_if_the_config_says_so(lab, audit, stay):
    files = {name: lab.write(lab.state / f"audit/{name}.jsonl", record()) for name in ["old", "recent"]}
    for name, days in [("old", 31), ("recent", 29)]:
        os.utime(files[name], (time.time() - days * 86400,) * 2)
    lab.serve([], audit=audit)
    assert {name for name, file in files.items() if file.exists()} == stay
