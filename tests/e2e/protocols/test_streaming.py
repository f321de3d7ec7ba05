"""Streams flow as they are written, for as long as they like, in bounded memory."""

import threading
import time

from harness import echo, hang, in_background, is_sanitized, once_still
from harness.http2 import SMALL_WINDOWS

MIB = 1 << 20
BLOCK = bytes(range(256)) * 256
EVENT = b"data: 123456789012\n\n"


class Flood:
    """Writes to a message until told to stop, or until it is plain that nothing will make it wait."""

    CEILING = 200 * MIB

    def __init__(self):
        self.sent = 0
        self.enough = threading.Event()

    def into(self, message):
        while not self.enough.is_set() and self.sent < self.CEILING:
            message.send(BLOCK)
            self.sent += len(BLOCK)
        message.end()

    def as_response(self, request):
        request.start(200)
        self.into(request)

    def wait_until_held_back(self):
        assert once_still(lambda: self.sent) < self.CEILING


def assert_flat(proxy, before):
    assert is_sanitized() or proxy.memory("VmHWM") - before < 16 * MIB


def test_each_event_arrives_before_the_next_is_written(pairing):
    def open_stream(request):
        request.start(200, {"Content-Type": "text/event-stream"})
        origin.stopped.wait()

    origin = pairing.origin(open_stream)
    response = pairing.serve([origin.endpoint(provider="api")]).client().open("GET", origin.url(), end=True)
    assert response.status == 200
    for count in range(1, 6):
        origin.only_request().send(EVENT)
        assert response.read_at_least(count * len(EVENT)) == count * EVENT
    origin.only_request().end()
    assert response.body == 5 * EVENT


def test_both_directions_flow_at_once(pairing):
    origin = pairing.origin(echo)
    response = pairing.serve([origin.endpoint(provider="api")]).client().open("POST", origin.url())
    assert response.status == 200
    for count in range(1, 4):
        response.send(EVENT)
        assert response.read_at_least(count * len(EVENT)) == count * EVENT
    upload = in_background(lambda: (response.send(BLOCK * 32), response.end()))
    assert response.body == 3 * EVENT + BLOCK * 32
    upload.result()


def test_a_client_that_stops_reading_holds_back_the_origin(pairing):
    flood = Flood()
    origin = pairing.origin(flood.as_response)
    proxy = pairing.serve([origin.endpoint(provider="api")], limits=SMALL_WINDOWS)
    before = proxy.memory()
    response = proxy.client().open("GET", origin.url(), end=True)
    flood.wait_until_held_back()
    flood.enough.set()
    assert response.discard() == flood.sent
    assert_flat(proxy, before)


def test_an_origin_that_stops_reading_holds_back_the_client(pairing):
    flood = Flood()
    origin = pairing.origin(
        lambda request: flood.enough.wait() and request.respond(200, str(request.discard()))
    )
    proxy = pairing.serve([origin.endpoint(provider="api")], limits=SMALL_WINDOWS)
    before = proxy.memory()
    response = proxy.client().open("PUT", origin.url())
    upload = in_background(flood.into, response)
    flood.wait_until_held_back()
    flood.enough.set()
    upload.result()
    assert int(response.body) == flood.sent
    assert_flat(proxy, before)


def test_a_download_past_two_gibibytes_has_no_cap_and_flat_memory(lab):
    blocks = (2 << 30) // len(BLOCK) + 1

    def download(request):
        request.start(200, {"Content-Length": str(blocks * len(BLOCK))})
        for _ in range(blocks):
            request.send(BLOCK)
        request.end()

    origin = lab.origin(download, tls=False)
    proxy = lab.serve([origin.endpoint()])
    before = proxy.memory()
    assert proxy.client().open("GET", origin.url(), end=True).discard() == blocks * len(BLOCK)
    assert proxy.only_record()["bytes_down"] == blocks * len(BLOCK)
    assert_flat(proxy, before)


def test_a_stalled_stream_holds_up_no_other_on_its_connections(each_origin):
    flood = Flood()
    origin = each_origin.origin(
        lambda request: (flood.as_response if request.path == "/big" else echo)(request)
    )
    client = each_origin.serve([origin.endpoint()]).client("h2")
    stalled = client.open("GET", origin.url("/big"), end=True)
    flood.wait_until_held_back()
    other = client.open("POST", origin.url("/echo"))
    in_background(lambda: (other.send(BLOCK * 64), other.end()))
    assert other.body == BLOCK * 64
    flood.enough.set()
    assert stalled.discard() == flood.sent
    assert len(client.connections) == 1


def test_a_stalled_upload_holds_up_no_other_on_its_connections(each_origin):
    flood = Flood()
    origin = each_origin.origin(
        lambda request: origin.stopped.wait() if request.path == "/deaf" else echo(request)
    )
    client = each_origin.serve([origin.endpoint()]).client("h2")
    in_background(flood.into, client.open("PUT", origin.url("/deaf")))
    flood.wait_until_held_back()
    other = client.open("POST", origin.url("/echo"))
    in_background(lambda: (other.send(BLOCK * 64), other.end()))
    assert other.body == BLOCK * 64


def test_a_stream_outlives_every_time_limit_as_long_as_it_is_not_silent(lab):
    """Thinking for minutes and then streaming for an hour, with the limits scaled down."""

    def think_then_stream(request):
        time.sleep(2.5)
        request.start(200)
        for _ in range(35):
            request.send(EVENT)
            time.sleep(0.1)
        request.end()

    origins = [lab.origin(think_then_stream, protocol=protocol) for protocol in ["h1", "h2"]]
    limits = {
        "handshake_timeout": "2s",
        "connect_timeout": "2s",
        "idle_timeout": "2s",
        "silence_timeout": "5500ms",
    }
    lab.env["SSL_CERT_FILE"] = str(lab.roots_file)  # the first dial waits until the system's roots are read
    proxy = lab.serve([origin.endpoint() for origin in origins], limits=limits)
    streams = [
        proxy.client(each).open("GET", origin.url(), end=True) for origin in origins for each in ["h1", "h2"]
    ]
    assert [stream.body for stream in streams] == [35 * EVENT] * 4


def test_a_client_that_leaves_cancels_the_work_at_the_origin(pairing):
    origin = pairing.origin(hang)
    proxy = pairing.serve([origin.endpoint()])
    response = proxy.client().open("GET", origin.url(), end=True)
    origin.wait_for_requests()
    response.reset()
    origin.wait_until_handled()
    assert proxy.only_record()["verdict"] == "allow"
    proxy.wait_for_metric("keyweir_open_requests", 0)


def test_a_client_that_leaves_in_mid_download_stops_the_origin(pairing):
    flood = Flood()
    origin = pairing.origin(flood.as_response)
    proxy = pairing.serve([origin.endpoint()])
    response = proxy.client().open("GET", origin.url(), end=True)
    response.read()
    response.stream.wire.reset()
    origin.wait_until_handled()
    assert origin.only_request().aborted
    proxy.wait_for_metric("keyweir_buffered_bytes", 0)
