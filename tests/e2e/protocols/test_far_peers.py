"""Windows, and the choice of protocol for uploads, when a round trip takes long. No time is capped."""

import contextlib
import queue
import time

import pytest

from harness import LOOPBACK, Aborted, Wire, in_background, once_still, reply, wait_until

MIB = 1 << 20
FIRST_WINDOW = 128 << 10
ONE_WAY = 0.03
VERY_FAR = 0.15  # ample for the largest window, although the time in which the proxy is busy does not count
EXPECT = {"Expect": "100-continue"}


def carry_slowly(source, sink, one_way):
    pieces = queue.SimpleQueue()

    def deliver():
        with contextlib.suppress(Aborted):
            for due, piece in iter(pieces.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.send(piece)
        sink.close()

    delivering = in_background(deliver)
    with contextlib.suppress(Aborted):
        while piece := source.read():
            pieces.put((time.monotonic() + one_way, piece))
    pieces.put(None)
    delivering.result()


def relay_to(lab, address, one_way=ONE_WAY):
    def serve(near):
        try:
            far = Wire.dial(address)
        except ConnectionError:
            return  # the test is over, and the proxy tries again
        far.socket.settimeout(None)
        in_background(carry_slowly, far, near, one_way)
        carry_slowly(near, far, one_way)

    return lab.server(serve, host="api.test")


def serve_afar(lab, origin, one_way=ONE_WAY, **config):
    """A proxy, and the URL at which it finds the origin far away."""
    relay = relay_to(lab, f"127.0.0.1:{origin.port}", one_way)
    endpoint = {"host": relay.authority, "addresses": LOOPBACK, "allow": ["ANY /**"], "provider": "api"}
    return lab.serve([endpoint], **config), f"https://{relay.authority}/"


def window_of(stream):
    with stream.connection.changed:
        return stream.connection.state.local_flow_control_window(stream.id)


def protocols(origin):
    return ["h2" if request.connection.http2 else "h1" for request in origin.requests]


def test_a_far_origin_gets_a_large_window_before_it_answers_but_not_for_events(lab):
    origin = lab.origin(lambda request: origin.stopped.wait(), protocol="h2")
    proxy, url = serve_afar(lab, origin, VERY_FAR)
    client = proxy.client("h2")
    for count, accepted in enumerate(["*/*", "text/event-stream", "*/*"], 1):
        client.open("GET", url, {"Accept": accepted}, end=True)
        origin.wait_for_requests(count)
    first, events, second = origin.requests
    wait_until(lambda: window_of(second.stream) > 16 * MIB, "the window to open")
    assert window_of(first.stream) == 32 * MIB
    assert window_of(events.stream) == FIRST_WINDOW


def test_downloads_that_stall_with_their_windows_full_fit_in_the_buffers(lab):
    body = bytes(range(256)) * (3 * MIB // 256)
    origin = lab.origin(reply(body=body), protocol="h2")
    proxy, url = serve_afar(lab, origin, VERY_FAR, limits={"buffered_bytes": "8MiB"})
    client = proxy.client("h2")
    responses = [client.open("GET", url, end=True) for _ in range(6)]
    wait_until(lambda: proxy.metric("keyweir_buffered_bytes") > 3 * MIB, "the windows to fill")
    assert once_still(lambda: proxy.metric("keyweir_buffered_bytes")) < 6 * MIB
    assert responses[0].body == body
    for response in responses[1:]:
        assert response.read_at_least(FIRST_WINDOW) and not response.stream.aborted
        response.reset()
    proxy.wait_for_metric("keyweir_buffered_bytes", 0)


@pytest.mark.parametrize("protocol", ["h1", "h2"])
def test_a_wait_for_a_far_origins_window_does_not_pass_for_its_silence(lab, protocol):
    one_way, silence = 0.1, 0.1
    origin = lab.origin(lambda request: origin.stopped.wait(), protocol=protocol)
    proxy, url = serve_afar(lab, origin, one_way)
    response = proxy.client().open("GET", url, end=True)
    origin.wait_for_requests(1)
    origin.requests[0].start(200)
    sent = time.monotonic()
    origin.requests[0].send("word")
    assert response.read() == b"word"
    assert time.monotonic() - sent >= one_way + silence + 2 * one_way


@pytest.mark.parametrize("windows", [1, 2])
def test_an_origin_that_has_used_up_its_window_is_not_silent_however_long_it_waits(lab, windows):
    secret = lab.secret()

    def handle(request):
        request.start(200)
        for _ in range(windows - 1):
            request.send(" " * FIRST_WINDOW)
        request.send(secret[:-1].rjust(once_still(lambda: window_of(request.stream))))
        time.sleep(0.5)  # as if the next window were stuck behind an upload
        request.send(secret[-1], end=True)

    origin = lab.origin(handle, protocol="h2")
    client = lab.serve([origin.endpoint(provider="api")]).client()
    assert client.post(origin.url(), b"").body.strip() == b"*" * len(secret)


def test_a_far_box_that_uploads_gets_a_window_for_all_of_its_body(lab):
    origin = lab.origin(reply())
    proxy = lab.serve([origin.endpoint()])
    proxy.address = f"127.0.0.1:{relay_to(lab, proxy.address).port}"
    client = proxy.client("h2")
    connection = client.connection(origin.url())
    connection.wait(lambda: connection.has_settings)  # so the proxy is idle while it measures the round trip
    upload = client.open("PUT", origin.url(), {"Content-Length": str(8 * MIB)})
    upload.send(bytes(MIB))
    wait_until(lambda: window_of(upload.stream) >= 6 * MIB, "the window to open")
    upload.send(bytes(7 * MIB), end=True)
    assert upload.status == 200 and len(origin.only_request().body) == 8 * MIB


def test_a_large_body_stays_in_http1_where_http2_would_crawl(lab):
    origin = lab.origin(protocol="h2")  # with windows of 64 KiB, as Node has
    proxy, url = serve_afar(lab, origin, VERY_FAR)
    client = proxy.client("h1")
    sizes = [MIB, 0, MIB, 131_070, 131_071]
    assert [client.post(url, bytes(size)).status for size in sizes] == [200] * 5
    assert protocols(origin) == ["h1", "h2", "h1", "h2", "h1"]
    assert [len(request.body) for request in origin.requests] == sizes
    assert {request.headers["authorization"] for request in origin.requests} == {f"Bearer {lab.secret()}"}
    assert len(origin.connections) == 2


def test_a_far_origin_with_wide_windows_takes_a_large_body_in_http2(lab):
    origin = lab.origin(protocol="h2")
    proxy, url = serve_afar(lab, origin)
    client = proxy.client("h1")
    client.get(url)
    with origin.connections[0].http2.acting() as state:
        state.update_settings({4: MIB})
    client.get(url)  # whose answer follows the settings
    assert client.post(url, bytes(MIB)).status == 200
    assert protocols(origin) == ["h2"] * 3


def upload_when_asked(client, url):
    upload = client.open("PUT", url, {**EXPECT, "Content-Length": "4"})
    assert upload.next_status() == 100
    upload.send("body", end=True)
    assert (upload.status, len(upload.interim)) == (200, 1)


def test_expect_goes_in_http1_to_an_origin_that_answers_it_only_there(lab):
    def handle(request):
        if "expect" in request.headers and not request.connection.http2:
            request.start(100)
        request.respond(200, request.body)

    origin = lab.origin(handle, protocol="h2")
    client = lab.serve([origin.endpoint()]).client("h1")
    client.get(origin.url())
    upload_when_asked(client, origin.url())
    assert protocols(origin) == ["h2", "h1"]


@pytest.mark.parametrize("hangs_up", [False, True], ids=["chooses nothing", "hangs up"])
def test_expect_is_answered_for_an_origin_that_has_only_http2(lab, hangs_up):
    origin = lab.origin(protocol="h2")
    origin.tls.set_alpn_protocols(["h2"])
    if hangs_up:
        origin.tls.sni_callback = lambda *_: 120 if len(origin.connections) == 1 else None
    client = lab.serve([origin.endpoint()]).client("h1")
    for _ in range(3):
        upload_when_asked(client, origin.url())
    assert protocols(origin) == ["h2"] * 3 and len(origin.connections) <= 3
    assert [(request.body, "expect" in request.headers) for request in origin.requests] == [
        (b"body", False)
    ] * 3
