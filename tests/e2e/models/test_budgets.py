"""`budget`, and the tokens in records, summaries and metrics."""

import base64
import gzip
import json
import struct

import pytest

from harness import JSON, hang
from harness.vendor import Vendor, send_events
from harness.websocket import CLOSE, acceptance, echo_frames, frame, read_frame

MESSAGES, RESPONSES, CHAT = "/v1/messages", "/v1/responses", "/v1/chat/completions"
CALL = {"model": "asked", "max_tokens": 700}
CACHED = {"input_tokens": 10, "cache_creation_input_tokens": 90, "cache_read_input_tokens": 300}
START = {"type": "message_start", "message": {"model": "m", "usage": {**CACHED, "output_tokens": 1}}}
DELTA = {"type": "message_delta", "usage": {"output_tokens": 50}}
USAGE = {"input_tokens": 400, "input_tokens_details": {"cached_tokens": 300}, "output_tokens": 50}
COMPLETED = {"type": "response.completed", "response": {"model": "m", "usage": USAGE}}
THOUGHT = {"promptTokenCount": 400, "candidatesTokenCount": 20, "thoughtsTokenCount": 30}
CHUNKS = [
    {"candidates": [{}], "usageMetadata": {"promptTokenCount": 400}},
    {"candidates": [{"finishReason": "STOP"}], "usageMetadata": THOUGHT, "modelVersion": "m"},
]


def whole(document, encode=bytes, headers=()):
    return lambda request: request.respond(200, encode(json.dumps(document).encode()), headers)


def streamed(*events):
    return lambda request: (send_events(request, *events), request.end())


def aws_event(document):
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(document).encode()).decode()}, separators=",:")
    return struct.pack(">III", len(payload) + 16, 0, 0) + payload.encode() + bytes(4)


def answering(answer):
    return lambda request: (request.body, answer(request))


def tokens_of(record):
    return record.get("model"), record.get("tokens_in"), record.get("tokens_out")


def test_each_form_of_usage_is_counted(lab):
    message = {"model": "m", "usage": {**CACHED, "output_tokens": 50}}
    iterations = [{"input_tokens": 390, "output_tokens": 45}, {"input_tokens": 10, "output_tokens": 5}]
    answers = [
        whole({**message, "content": [{"input": {"usage": {"input_tokens": 9999}, "model": "x"}}]}),
        whole(message, gzip.compress, {"Content-Encoding": "gzip"}),
        whole({"model": "m", "usage": {**iterations[1], "iterations": iterations}}),
        streamed(START, DELTA),
        streamed({"type": "response.created", "response": {"usage": None}}, COMPLETED),
        streamed(
            {"model": "m", "choices": [], "usage": {"prompt_tokens": 400, "completion_tokens": 50}}, "[DONE]"
        ),
        streamed(*CHUNKS),
        whole(CHUNKS),
        lambda request: request.respond(
            200, aws_event(START) + aws_event(DELTA), {"Content-Type": "application/vnd.amazon.eventstream"}
        ),
    ]
    vendor = Vendor(
        lab, "anthropic", answering(lambda request: answers[len(vendor.origin.requests) - 1](request))
    )
    assert {vendor.post(MESSAGES, CALL).status for _ in answers} == {200}
    assert [tokens_of(record) for record in vendor.proxy.records(9)] == [("m", 400, 50)] * 9
    vendor.proxy.wait_for_metric("keyweir_tokens_total", 3600, model="m", direction="in")
    assert "m: 3600 tokens in, 450 out" in lab.keyweir("log", vendor.proxy.audit_file).stdout
    assert "m  400 tokens in, 50 out" in lab.keyweir("log", "--each", vendor.proxy.audit_file).stdout
    [group] = json.loads(lab.keyweir("log", "--json", vendor.proxy.audit_file).stdout)
    assert group["models"] == [{"model": "m", "tokens_in": 3600, "tokens_out": 450}]


@pytest.mark.parametrize("profile", ["anthropic", None])
def test_a_budget_ends_in_429_and_survives_a_restart(lab, profile):
    vendor = Vendor(lab, profile, answering(streamed(START, DELTA)), budget="900 tokens/hour")
    assert vendor.post(MESSAGES, CALL).status == 200
    vendor.proxy.stop()
    vendor.start()
    assert vendor.post(MESSAGES, CALL).status == 200
    refused = vendor.post(MESSAGES, CALL)
    assert refused.outcome == (429, "limit_reached") and 3500 < int(refused.headers["retry-after"]) <= 3636
    assert len(vendor.origin.requests) == 2

    vendor.allow({"request": "ANY /**", "budget": "901 tokens/hour"})
    assert [vendor.post(MESSAGES, CALL).status for _ in range(2)] == [200, 429]

    [account] = (lab.state / "budgets").iterdir()
    account.write_text("keyweir budget 2\n")
    assert vendor.post(MESSAGES, CALL).refusal == "overloaded"
    vendor.proxy.wait_for_lines(".* from a later keyweir.*")


def test_a_call_in_flight_or_cut_short_counts_for_all_it_might_use(lab):
    def stall(request):
        send_events(request, START)
        hang(request)

    vendor = Vendor(lab, "anthropic", answering(stall), budget="600 tokens/day")
    response = vendor.proxy.client().open("POST", vendor.origin.url(MESSAGES))
    response.send(json.dumps(CALL), end=True)
    response.read_at_least(len(json.dumps(START)) + 29)
    assert vendor.post(MESSAGES, CALL).headers["retry-after"] == "1"
    response.reset()
    [cut] = [record for record in vendor.proxy.records(2) if record["verdict"] == "allow"]
    assert tokens_of(cut) == ("m", 400, 700) and cut["tokens_estimated"]
    assert int(vendor.post(MESSAGES, CALL).headers["retry-after"]) > 80_000


def test_a_call_is_settled_by_its_last_byte_though_the_origin_has_yet_to_end_it(lab):
    answer = json.dumps(CHUNKS[0])  # which does not say that its usage is final

    def end_late(request):
        request.start(200, {**JSON, "Content-Length": str(len(answer))})
        request.send(answer)
        hang(request)

    lab.origin_protocol = "h2"
    vendor = Vendor(lab, "anthropic", answering(end_late), budget="600 tokens/day")
    assert [vendor.post(MESSAGES, CALL).status for _ in range(3)] == [200, 200, 429]


def test_calls_that_start_together_cannot_all_finish(lab):
    vendor = Vendor(
        lab,
        "anthropic",
        answering(lambda request: (send_events(request), hang(request))),
        budget="1000 tokens/day",
    )
    calls = [vendor.proxy.client().open("POST", vendor.origin.url(MESSAGES)) for _ in range(4)]
    for call in calls:
        call.send(json.dumps(CALL)[:-1])
    vendor.origin.wait_for_requests(4)
    assert [(call.send("}", end=True), call.status)[1] for call in calls] == [200, 200, 429, 429]


def test_what_reports_nothing_is_estimated_unless_it_is_free(lab):
    vendor = Vendor(
        lab,
        "anthropic",
        answering(lambda request: request.respond(int(request.headers["x-status"]), "{}")),
        budget="1500 tokens/day",
    )
    batch = {"requests": [{"params": {**CALL, "messages": []}}] * 3}
    calls = [
        (MESSAGES + "/count_tokens", CALL, 200),
        (MESSAGES, CALL, 529),
        (MESSAGES + "/batches", batch, 200),
    ]
    for path, call, status in calls:
        assert vendor.post(path, call, {"X-Status": str(status)}).status == status
    assert [record.get("tokens_out") for record in vendor.proxy.records(3)] == [None, None, 2100]
    assert vendor.post(MESSAGES, CALL).refusal == "limit_reached"


def test_a_stream_that_does_not_ask_for_usage_is_counted_and_shows_none(pairing):
    def chat(request):
        usage = {"choices": [], "usage": {"prompt_tokens": 400, "completion_tokens": 50}}
        asks = request.json().get("stream_options", {}).get("include_usage")
        streamed({"model": "m", "choices": [{"delta": {}}]}, *([usage] if asks else []), "[DONE]")(request)

    vendor = Vendor(pairing, "openai", chat, budget="1300 tokens/day")
    for options in [
        {},
        {"stream_options": {"include_usage": False}},
        {"stream_options": {"include_usage": True}},
    ]:
        body = vendor.post(CHAT, {"stream": True, **options}).body
        assert body.endswith(b"}\n\ndata: [DONE]\n\n") and (b"usage" in body) == ("True" in str(options))
    assert [tokens_of(record) for record in vendor.proxy.records(3)] == [("m", 400, 50)] * 3
    assert vendor.post(CHAT, {}).refusal == "limit_reached"


def test_each_call_on_a_websocket_is_counted(lab):
    def converse(request):
        request.wire.send(acceptance(request))
        while True:
            if b"unanswered" not in read_frame(request.wire).payload:
                request.wire.send(frame(json.dumps(COMPLETED)))
            else:
                request.wire.send(frame('{"type": "response.created"}'))

    vendor = Vendor(lab, "openai", converse, budget="1500 tokens/day")

    def answer(wire, **call):
        wire.send(
            frame(json.dumps({"type": "response.create", "max_output_tokens": 300, **call}), from_client=True)
        )
        return json.loads(read_frame(wire).payload)

    wire = vendor.websocket(RESPONSES)
    assert answer(wire) == COMPLETED and answer(wire, input="unanswered")["type"] == "response.created"
    wire.close()
    assert vendor.proxy.only_record()["tokens_out"] == 350

    wire = vendor.websocket(RESPONSES)
    assert [answer(wire).get("status") for _ in range(3)] == [None, None, 429]
    assert read_frame(wire).opcode == CLOSE


def test_a_websocket_has_only_so_many_unanswered_calls(lab):
    vendor = Vendor(lab, "openai", echo_frames, budget="1000000 tokens/day")
    wire = vendor.websocket(RESPONSES)
    call = b'{"type": "response.create", "max_output_tokens": 1}'
    wire.send(frame(call, from_client=True) * 256)
    assert {read_frame(wire).payload for _ in range(256)} == {call}
    wire.send(frame(call, from_client=True))
    assert json.loads(read_frame(wire).payload)["status"] == 429


def test_models_past_a_hundred_count_as_other(lab):
    record = {"event": "done", "verdict": "allow", "tokens_in": 1}
    lines = "".join(json.dumps({**record, "model": f"m{number}"}) + "\n" for number in [*range(102), 0])
    [group] = json.loads(lab.keyweir("log", "--json", lab.write("audit.jsonl", lines)).stdout)
    sums = {each["model"]: each["tokens_in"] for each in group["models"]}
    assert len(sums) == 101 and (sums["m0"], sums["m99"], sums["other"]) == (2, 1, 2)


def test_one_rule_binds_the_model_the_tools_and_the_tokens(lab):
    rule = {"body": {"model": "claude-haiku-*"}, "hosted": ["web_fetch"], "budget": "400 tokens/day"}
    vendor = Vendor(lab, "anthropic", answering(streamed(START, DELTA)), **rule)

    def call(model, tool):
        body = {"model": model, "max_tokens": 9, "tools": [{"type": tool, "name": "tool"}]}
        return vendor.post(MESSAGES, body, JSON)

    other = call("claude-opus-4", "web_fetch_20250910")
    assert other.refusal == "no_matching_rule" and "budget: 400 tokens/day" in other.json()["hint"]
    assert call("claude-haiku-4", "code_execution_20250825").refusal == "hosted_tool"
    assert [call("claude-haiku-4", "web_fetch_20250910").status for _ in range(2)] == [200, 429]
