"""An origin that answers 2xx first, and reads the body afterwards, still gets all of it."""

import json
import random
import signal
import socket
import subprocess
import threading
import time

import pytest

from harness import DEADLINE, JSON, wait_until
from harness.vendor import Vendor

JUDGED = {"request": "POST /mcp", "mcp": {"tools": ["search"]}}
LIMITS = {"body_bytes": "16MiB", "drain_timeout": "10m"}
KEEPS_HTTP2 = {"TE": "trailers"}  # or an HTTP/1.1 box's large body goes on in HTTP/1.1
WINDOW = 65_535  # of an HTTP/2 origin that does not read
BACKLOG = 65_536  # what makes the proxy pause, once that window is full
TEXT = random.Random(1).randbytes(6_000_000).hex()  # more than the kernel's buffers take


def call(text):
    params = {"name": "search", "arguments": {"text": text}}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()


BODY, SMALL_BODY = call(TEXT), call(TEXT[:40_000])


class Accepting:
    """A handler that answers at once, and reads only when it is told to."""

    def __init__(self, closing=None, status=202):
        self.status = status
        self.closing = closing  # of its sending side: the name of a method of the wire
        self.has_answered = threading.Event()
        self.may_read = threading.Event()

    def __call__(self, request):
        request.respond(self.status)
        if self.closing:
            getattr(request.connection.wire, self.closing)()
        self.has_answered.set()
        self.may_read.wait(DEADLINE)
        request.body

    def read(self, origin):
        self.may_read.set()
        origin.wait_until_handled()
        return origin.only_request().body


class EndingLate(Accepting):
    """Its answer is whole by its length, and it ends its HTTP/2 stream only once it has read the body."""

    def __call__(self, request):
        request.start(self.status, {} if self.status == 204 else {"Content-Length": "0"})
        self.may_read.wait(DEADLINE)
        request.body
        request.end()


def post_and_leave(proxy, origin):
    client = proxy.client()
    assert client.post(origin.url("/mcp"), BODY, {**JSON, **KEEPS_HTTP2}).status == 202
    client.close()


def send_past_the_window(proxy, origin, upload, body, kept_for_replay=0):
    upload.send(body, end=True)
    stream = origin.only_request().stream
    stream.connection.wait(lambda: sum(map(len, stream.inbox)) == WINDOW)
    waiting = len(body) - WINDOW + kept_for_replay
    wait_until(lambda: proxy.metric("keyweir_buffered_bytes") >= waiting, "the proxy to have it all")


def outcome(proxy):
    record = proxy.only_record()
    return record["status"], record.get("incomplete", False)


@pytest.mark.parametrize("protocol, closing", [("h1", None), ("h1", "half_close"), ("h2", None)])
def test_a_judged_body_arrives_whole_after_the_box_has_left(each_client, protocol, closing):
    handler = Accepting(closing)
    origin = each_client.origin(handler, protocol=protocol)
    proxy = each_client.serve([origin.endpoint(JUDGED, provider="api")], limits=LIMITS)
    post_and_leave(proxy, origin)
    assert handler.read(origin) == BODY
    assert outcome(proxy) == (202, False)
    proxy.wait_for_metric("keyweir_buffered_bytes", 0)


@pytest.mark.parametrize("protocol, status", [("h1", 202), ("h1", 204), ("h2", 204)])
def test_a_body_arrives_whole_though_the_box_leaves_before_the_origins_end(lab, protocol, status):
    handler = EndingLate(status=status)
    origin = lab.origin(handler, protocol="h2")
    proxy = lab.serve([origin.endpoint(JUDGED, provider="api")], limits=LIMITS)
    client = proxy.client(protocol)
    assert client.post(origin.url("/mcp"), BODY, {**JSON, **KEEPS_HTTP2}).status == status
    client.close()
    proxy.wait_for_metric("keyweir_connections", 0)
    assert handler.read(origin) == BODY
    assert outcome(proxy) == (status, False)


def test_a_streamed_body_arrives_whole_after_the_origin_has_closed_its_sending_side(each_client):
    handler = Accepting("send_close_notify")
    origin = each_client.origin(handler)
    proxy = each_client.serve([origin.endpoint()])
    upload = proxy.client().open("POST", origin.url())
    assert upload.status == 202
    handler.may_read.set()
    upload.send(BODY)
    upload.end()
    assert handler.read(origin) == BODY


def test_a_body_that_the_origin_asked_for_arrives_after_it_has_closed_its_sending_side(lab):
    handler = Accepting("send_close_notify")
    origin = lab.origin(lambda request: (request.start(100), handler(request)))
    proxy = lab.serve([origin.endpoint()])
    headers = {"Content-Length": str(len(SMALL_BODY)), "Expect": "100-continue"}
    upload = proxy.client().open("PUT", origin.url(), headers)
    assert upload.status == 202 and handler.has_answered.wait(DEADLINE)
    upload.send(SMALL_BODY, end=True)
    assert handler.read(origin) == SMALL_BODY
    assert outcome(proxy) == (202, False)


def test_a_model_call_that_the_guard_has_yet_to_read_arrives_whole(lab):
    handler = Accepting()
    rule = {"request": "POST /v1/messages", "body": {"model": "small"}}
    vendor = Vendor(lab, "anthropic", handler, **rule)
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": TEXT}]}).encode()
    assert vendor.post("/v1/messages", body, JSON).status == 202
    vendor.client.close()
    assert handler.read(vendor.origin) == body
    assert outcome(vendor.proxy) == (202, False)


def test_a_drain_waits_for_the_rest(each_origin):
    handler = Accepting()
    origin = each_origin.origin(handler)
    proxy = each_origin.serve([origin.endpoint(JUDGED)], limits=LIMITS)
    post_and_leave(proxy, origin)
    proxy.process.terminate()
    wait_until(lambda: not proxy.is_listening(), "the listener to close")
    assert handler.read(origin) == BODY
    proxy.wait_for_exit()
    assert outcome(proxy) == (202, False)


@pytest.mark.rig("bwrap", "curl")
@pytest.mark.parametrize("ending", ["sent", "interrupted"])
def test_a_run_waits_for_the_rest(lab, box, ending):
    handler = Accepting()
    origin = lab.origin(handler)
    lab.configure([origin.endpoint(JUDGED)], limits=LIMITS)
    box.write("call.json", BODY)
    curl = ["curl", "-sS", "-w%{http_code}", "-HExpect:", "--json", "@call.json", origin.url("/mcp")]
    with box.started(*curl) as session:
        session.expect("202.*is still being sent")
        if ending == "sent":
            assert handler.read(origin) == BODY
        else:
            session.process.send_signal(signal.SIGINT)
        assert session.process.wait(DEADLINE) == 0
        handler.may_read.set()


@pytest.mark.rig("bwrap", "curl")
def test_a_run_waits_for_the_rest_before_it_knows_that_the_box_has_left(lab, box):
    handler = EndingLate()
    origin = lab.origin(handler, protocol="h2")
    lab.configure([origin.endpoint(JUDGED)], limits=LIMITS)
    box.write("call.json", BODY)
    # A plain client that closes may still be waiting for more, so the proxy gives it a while.
    plain = ["--request-target", origin.url("/mcp"), origin.url().replace("https", "http")]
    curl = ["curl", "-sS", "-w%{http_code}", "-HExpect:", "-HTE:trailers", "--json", "@call.json", *plain]
    with box.started(*curl) as session:
        session.expect("202.*is still being sent")
        assert handler.read(origin) == BODY
        assert session.process.wait(DEADLINE) == 0


@pytest.mark.parametrize("protocol, kind", [("h1", Accepting), ("h2", Accepting), ("h1", EndingLate)])
def test_a_streamed_body_outlives_a_box_that_was_paused_before_its_end(lab, protocol, kind):
    handler = kind()
    origin = lab.origin(handler, protocol="h2")
    proxy = lab.serve([origin.endpoint()], limits=LIMITS)
    client = proxy.client(protocol)
    body = BODY[: WINDOW + BACKLOG]
    upload = client.open("POST", origin.url(), {"Content-Length": str(len(body)), **KEEPS_HTTP2})
    assert upload.status == 202 and upload.body == b""
    send_past_the_window(proxy, origin, upload, body)
    client.close()
    proxy.process.terminate()
    wait_until(lambda: not proxy.is_listening(), "the listener to close")
    assert handler.read(origin) == body
    proxy.wait_for_exit()
    assert outcome(proxy) == (202, False)


def test_a_streamed_body_outlives_a_paused_box_that_closed_its_sending_side_before_the_answer(lab):
    handler, may_answer = Accepting(), threading.Event()
    origin = lab.origin(lambda request: (may_answer.wait(DEADLINE), handler(request)), protocol="h2")
    proxy = lab.serve([origin.endpoint()], limits=LIMITS)
    client = proxy.client()
    client.absolute_urls = True
    body = BODY[: WINDOW + BACKLOG]
    upload = client.open("POST", origin.url(), {"Content-Length": str(len(body)), **KEEPS_HTTP2})
    send_past_the_window(proxy, origin, upload, body, kept_for_replay=len(body))
    with proxy.frozen():  # so that it finds both at once
        upload.stream.wire.half_close()
        may_answer.set()
        assert handler.has_answered.wait(DEADLINE)
    assert upload.status == 202
    time.sleep(2.5)  # more than a box that may have left is given
    assert handler.read(origin) == body
    assert outcome(proxy) == (202, False)


def post_into_the_kernel(lab, handler):
    """The proxy's side of the connection takes the body, and the origin's has no room for it."""
    origin = lab.origin(handler, listening=False)
    origin.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    origin.listen()
    proxy = lab.serve([origin.endpoint(JUDGED)], limits={**LIMITS, "idle_timeout": "10m"})
    client = proxy.client()
    assert client.post(origin.url("/mcp"), SMALL_BODY, JSON).status == handler.status
    client.close()
    assert outcome(proxy) == (handler.status, False)
    assert handler.has_answered.wait(DEADLINE)
    return origin, proxy


@pytest.mark.parametrize("status, is_reset", [(413, False), (202, True)])
def test_a_drain_does_not_wait_for_a_body_that_is_not_wanted(lab, status, is_reset):
    handler = Accepting("half_close", status)
    origin, proxy = post_into_the_kernel(lab, handler)
    if is_reset:
        origin.connections[0].wire.reset()
    proxy.stop()
    handler.may_read.set()


@pytest.mark.parametrize("closing", [None, "half_close"])
def test_a_drain_waits_for_what_the_kernel_holds(lab, closing):
    handler = Accepting(closing)
    origin, proxy = post_into_the_kernel(lab, handler)
    proxy.process.terminate()
    wait_until(lambda: not proxy.is_listening(), "the listener to close")
    with pytest.raises(subprocess.TimeoutExpired):
        proxy.process.wait(0.5)
    assert handler.read(origin) == SMALL_BODY
    proxy.wait_for_exit()


@pytest.mark.parametrize("fault", ["closes", "never reads"])
def test_the_record_shows_a_body_that_the_origin_did_not_take(each_origin, fault):
    has_left = threading.Event()

    def accept(request):
        request.respond(202)
        (has_left if fault == "closes" else origin.stopped).wait(DEADLINE)
        request.connection.wire.close()

    origin = each_origin.origin(accept)
    patience = "10m" if fault == "closes" else "5s"
    proxy = each_origin.serve([origin.endpoint(JUDGED)], limits={**LIMITS, "idle_timeout": patience})
    post_and_leave(proxy, origin)
    has_left.set()
    assert outcome(proxy) == (202, True)


@pytest.mark.parametrize("sent", [0, 1000, 100_000], ids=["not begun", "still coming", "its end waits"])
def test_the_record_shows_a_streamed_body_that_the_origin_turned_down(lab, sent):
    handler = Accepting()
    origin = lab.origin(handler, protocol="h2")
    proxy = lab.serve([origin.endpoint()])
    upload = proxy.client("h2").open("POST", origin.url(), {"Content-Length": "100000"})
    assert upload.status == 202
    if sent == 100_000:
        send_past_the_window(proxy, origin, upload, BODY[:sent])
    else:
        upload.send(BODY[:sent])
    origin.only_request().stream.reset(0)
    handler.may_read.set()
    assert outcome(proxy) == (202, True)


def test_an_answer_in_place_of_continue_ends_the_request_when_the_origin_closes(lab):
    origin = lab.origin(lambda request: (request.respond(200), request.connection.wire.half_close()))
    proxy = lab.serve([origin.endpoint()])
    upload = proxy.client().open("PUT", origin.url(), {"Content-Length": "5", "Expect": "100-continue"})
    assert upload.status == 200
    assert outcome(proxy) == (200, False)


def test_an_answer_in_place_of_continue_ends_a_model_call_too(lab):
    def answer(request):
        request.respond(200)
        request.connection.wire.half_close()

    vendor = Vendor(lab, "anthropic", answer)
    headers = {**JSON, "Content-Length": "5", "Expect": "100-continue"}
    upload = vendor.client.open("POST", vendor.origin.url("/v1/messages"), headers)
    assert upload.status == 200
    assert outcome(vendor.proxy) == (200, False)


def test_the_record_shows_a_body_that_the_origin_asked_for_and_then_turned_down(lab):
    def accept(request):
        request.start(100)
        request.respond(202)
        request.stream.reset(0)

    origin = lab.origin(accept, protocol="h2")
    proxy = lab.serve([origin.endpoint()])
    proxy.client("h2").open("PUT", origin.url(), {"Content-Length": "5", "Expect": "100-continue"})
    assert outcome(proxy) == (202, True)
