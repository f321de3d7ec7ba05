"""Boxes take turns. These tests judge the order of events; tests/bench/neighbours measures the delays."""

import gzip
import json
import os
import socket
import struct
from pathlib import Path

import pytest

from harness import DEADLINE, JSON, bearer, in_background, read_response, reply, trusted_authority, wait_until
from harness.sandboxes import Gateway, boxes_alike
from harness.services.aws import box_signature, is_signed, serve_aws
from harness.services.providers import serve_provider

SO_TIMESTAMPNS = 35
SEARCH = {"request": "POST /mcp", "mcp": {"tools": ["search"]}}


def arrival(wire):
    """When the kernel got the first bytes of the answer."""
    _, [(_, _, stamp)], _, _ = wire.socket.recvmsg(1, 64, socket.MSG_PEEK)
    return struct.unpack("ll", stamp)


def stamped(wire):
    wire.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    return wire


def two_boxes(lab, *endpoints, **sections):
    gateway = boxes_alike(lab, ["good", "noisy"], list(endpoints), {"listen": "127.0.0.1:0"}, **sections)
    gateway.serve()
    return gateway.seen_by("good"), gateway.seen_by("noisy")


def refused_request(origin):
    return origin.raw_request(method="PUT")


def connected(view, origin):
    wire = stamped(view.dial())
    wire.send(refused_request(origin))
    read_response(wire).body
    return wire


@pytest.mark.parametrize("groups, status", [("ffdhe8192", 1), ("P-384", 1), ("ffdhe8192:P-384:X25519", 0)])
def test_a_box_cannot_choose_a_costly_key_exchange(lab, groups, status):
    lab.env["OPENSSL_CONF"] = os.devnull
    origin = lab.origin()
    proxy = lab.serve([origin.endpoint()])
    command = ["openssl", "s_client", "-proxy", proxy.address, "-connect", origin.authority, "-tls1_3"]
    result = lab.run(*command, "-groups", groups, status=status)
    assert "handshake failure" in result.stderr if status else "Temp Key: X25519" in result.stdout


def test_a_box_is_served_amid_the_handshakes_of_another(lab):
    origin = lab.origin()
    good, noisy = two_boxes(lab, origin.endpoint("GET /"))
    hello = noisy.client().secure(noisy.tunnel(origin.authority), origin.host).client_hello()
    own = connected(good, origin)
    crowd = [stamped(noisy.tunnel(origin.authority)) for _ in range(200)]
    with good.frozen():
        for wire in crowd:
            wire.send(hello)
        own.send(refused_request(origin))
    served = arrival(own)
    assert sum(arrival(wire) < served for wire in crowd) < len(crowd) / 2


def test_a_box_is_served_amid_the_pipelined_requests_of_another(lab):
    origin = lab.origin()
    good, noisy = two_boxes(lab, origin.endpoint("GET /"), limits={"refusal_records": 10_000})
    own, crowd = connected(good, origin), [connected(noisy, origin) for _ in range(20)]
    with good.frozen():
        for wire in crowd:
            wire.send(refused_request(origin) * 150)
        own.send(refused_request(origin))
    boxes = [each["sandbox"] for each in good.records(21 + 3001)[21:]]
    assert boxes.index("good") < len(boxes) / 2


def test_a_box_is_served_while_the_bodies_of_another_are_read(lab):
    origin = lab.origin(tls=False)
    good, noisy = two_boxes(lab, origin.endpoint(SEARCH))
    # A refusal is recorded as soon as its body is read, so the records show the order.
    parameters = {"name": "delete", "arguments": {"list": [0] * 200_000}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters})
    fields = {"Content-Type": "application/json", "Content-Length": str(len(body))}
    own = connected(good, origin)
    calls = [noisy.client().open("POST", origin.url("/mcp"), fields) for _ in range(8)]
    for call in calls:
        call.send(body[:-1])
    wait_until(lambda: good.metric("keyweir_buffered_bytes") >= 8 * (len(body) - 1), "the bodies")
    with good.frozen():
        for call in calls:
            call.send(body[-1], end=True)
        own.send(refused_request(origin))
    assert {call.refusal for call in calls} == {"no_matching_rule"}
    assert read_response(own).status == 403
    assert [each["sandbox"] for each in good.records(10)[1:]].index("good") < 8
    allowed = body.replace("delete", "search")
    assert noisy.client().attempt("POST", origin.url("/mcp"), JSON, allowed) == 200
    assert origin.only_request().body.decode() == allowed


def ticks(folder):
    """The processor time of a process, with its threads that have ended, or of one thread."""
    return sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:13]))


def share_of_loops(proxy, work):
    """How much of the work is done by the threads that an idle proxy has."""
    process = Path(f"/proc/{proxy.process.pid}")
    threads = list((process / "task").iterdir())

    def used():
        return ticks(process), sum(ticks(each) for each in threads if each.exists())

    before = used()
    while ticks(process) < before[0] + 40:
        work()
    whole, loops = (now - then for now, then in zip(used(), before))
    print(f"the loops used {loops} of {whole} ticks")
    return loops / whole


def test_a_large_body_is_screened_off_the_event_loop(lab):
    origin = lab.origin()
    proxy = serve_provider(lab, origin, profile="github")
    body, client = "\\a%41 " * 20_000, proxy.client()

    def ask():
        assert client.attempt("POST", origin.url("/graphql"), {}, body) == "unreadable_body"

    assert share_of_loops(proxy, ask) < 0.5


def test_a_small_body_that_inflates_is_screened_off_the_event_loop(lab):
    origin = lab.origin()
    proxy = serve_aws(lab, origin)
    body, client = gzip.compress(b"%41" * 600_000 + b"=&Action=CreateAccessKey"), proxy.client()
    fields = {"Content-Type": "application/x-www-form-urlencoded", "Content-Encoding": "gzip"}

    def ask():
        assert client.attempt("POST", origin.url(), fields | box_signature("iam"), body) == "denied_by_rule"

    assert share_of_loops(proxy, ask) < 0.5


def lfs_batch(lab, count, **more):
    """A proxy in front of an origin that issues `count` tokens at once, and shows each a second time."""
    tokens = [lab.secret("issued") + f"{number:04}" for number in range(count)]
    actions = [{"href": "https://store.test/o", "header": bearer(each)} for each in tokens]
    answer = json.dumps(
        {"objects": [{"actions": {"upload": each}} for each in actions], "log": tokens, **more}
    )
    origin = lab.origin(reply(200, answer, JSON))
    proxy = serve_provider(lab, origin)
    client = proxy.client()
    return proxy, lambda: client.post(origin.url("/a.git/info/lfs/objects/batch"), "{}")


def test_a_large_answer_is_sealed_off_the_event_loop(lab):
    proxy, ask = lfs_batch(lab, 1, padding=[0] * 300_000)

    def read():
        assert len(ask().json()["padding"]) == 300_000

    assert share_of_loops(proxy, read) < 0.5


def test_each_of_very_many_tokens_is_scrubbed_from_the_answer_that_issues_it(pairing):
    answer = lfs_batch(pairing, 1000)[1]().json()
    assert answer["log"] == ["*" * (len(pairing.secret("issued")) + 4)] * 1000
    assert all(
        "keyweir1" in each["actions"]["upload"]["header"]["Authorization"] for each in answer["objects"]
    )


def test_a_body_that_is_signed_off_the_loop_arrives_whole(pairing):
    origin = pairing.origin()
    proxy = serve_aws(pairing, origin)
    body = os.urandom(1 << 20)
    answer = proxy.client().request("PUT", origin.url("/code"), box_signature("lambda"), body)
    assert answer.status == 200 and origin.only_request().body == body
    assert is_signed(origin.only_request(), pairing.secret())


def test_many_boxes_scrub_each_others_secrets_at_every_moment(lab):
    seen = []

    def handle(request):
        if request.path == "/log":
            return request.respond(200, " ".join(seen))
        seen.append(request.headers["authorization"].removeprefix("Bearer "))
        request.respond(200, "")

    origin, names = lab.origin(handle), [f"box{number}" for number in range(40)]
    providers = {name: {"secret": lab.secret_reference(name), "hosts": [origin.authority]} for name in names}
    gateway = Gateway(lab, providers=providers)
    for name in names:
        gateway.add(name, [origin.endpoint(provider=name)])
    gateway.add("reader", [origin.endpoint()])
    gateway.serve()

    def log():
        return gateway.seen_by("reader").client().get(origin.url("/log")).body.decode().split()

    for name in names:
        gateway.seen_by(name).client().get(origin.url())
        assert log() == ["*" * len(each) for each in seen]
    assert gateway.reload() == "reloaded"
    assert log() == ["*" * len(lab.secret(name)) for name in names]


def test_all_who_waited_for_one_connection_are_served_in_their_turns(each_origin):
    origin = each_origin.origin()
    _, box = two_boxes(each_origin, origin.endpoint())
    client = box.client("h2")
    client.connection(origin.url())
    with box.frozen():
        responses = [client.open("GET", origin.url(f"/{number}"), end=True) for number in range(60)]
    assert [each.status for each in responses] == [200] * 60


def test_a_long_url_that_is_judged_off_the_loop_keeps_its_body(pairing):
    origin = pairing.origin()
    _, box = two_boxes(pairing, origin.endpoint("GET|PUT /files/**", SEARCH))
    client, query = box.client(), "?q=" + "a" * 5000
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search"}})
    sent = [("GET", "/files/a", ""), ("PUT", "/files/a", "x" * 300_000), ("POST", "/mcp", call)]
    for method, path, body in sent:
        assert client.attempt(method, origin.url(path + query), JSON, body) == 200
    assert [(each.method, each.path, each.body.decode()) for each in origin.requests] == sent
    assert client.attempt("DELETE", origin.url("/files/a" + query)) == "no_matching_rule"


def test_a_long_url_is_judged_as_a_short_one_is(lab):
    origin = lab.origin()
    keys = {"AccessKeyId": "AKIAMADEUP", "SecretAccessKey": lab.secret()}
    aws = {"profile": "aws", "secret": f"file:{lab.write('keys', keys)}", "hosts": [origin.authority]}
    _, box = two_boxes(lab, origin.endpoint("PUT /bucket/**", provider="aws"), providers={"aws": aws})
    signed = box_signature("s3")
    for name in ["a", "a" * 5000]:
        assert box.client().attempt("PUT", origin.url(f"/bucket/{name}?acl"), signed) == "no_matching_rule"


def test_the_systems_roots_are_read_off_the_event_loop_and_before_they_are_needed(lab):
    roots = lab.path / "roots"
    os.mkfifo(roots)
    lab.env["SSL_CERT_FILE"] = str(roots)
    secure, plain = lab.origin(), lab.origin(host="plain.test", tls=False)
    proxy = lab.serve([secure.endpoint(), plain.endpoint()], network={"trust": []})
    for _ in range(2):
        with in_background(roots.open, "w").result(DEADLINE) as file:  # it opens once the proxy is reading
            waiting = in_background(proxy.client().attempt, "GET", secure.url())
            assert proxy.client().attempt("GET", plain.url()) == 200
            file.write(trusted_authority().certificate)
        assert waiting.result() == 200
        assert proxy.reload() == "reloaded"


@pytest.mark.parametrize("files, is_refused", [(1, False), (3, True)])
def test_the_aliases_of_all_a_policys_files_share_one_limit(lab, files, is_refused):
    rules = ", ".join(f"GET /{number}/{'a' * 40}" for number in range(100))
    for file in range(files):
        repeats = "".join(f"- {{host: h{number}.f{file}.test, allow: *rules}}\n" for number in range(80))
        lab.write(
            f"{file}.yaml", f"version: 1\nendpoints:\n- {{host: a.test, allow: &rules [{rules}]}}\n{repeats}"
        )
    lab.configure({"version": 1, "include": [f"{file}.yaml" for file in range(files)]})
    said = lab.keyweir("explain", "GET", "https://a.test/", status=2 if is_refused else 1).stderr
    assert ("aliases expand to more than 1 MiB in all" in said) == is_refused
