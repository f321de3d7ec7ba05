"""GraphQL and MCP rules, with gh and the official MCP SDK, and how a body that a rule reads is carried."""

import contextlib
import gzip
import json
import random
import threading
from urllib.parse import quote

import pytest

from harness import DEADLINE, JSON, Aborted, wait_until
from harness.clients.node import node_report
from harness.services.graphql import graphql_host

QUERIES = {"request": "GET|POST /graphql", "graphql": {"operation": "query"}}
SEARCH = {"request": "ANY /mcp", "mcp": {"tools": ["search_*"]}}
READ = json.dumps({"query": "{ viewer { login } }"})
WRITE = "mutation { deleteRepository(input: {}) { id } }"
REFUSED_STREAM = 7


def call(name, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": {}}}


def test_a_query_only_grant_passes_no_mutation(each_client):
    origin = each_client.origin()
    client = each_client.serve([origin.endpoint(QUERIES, provider="api")]).client()
    url = origin.url("/graphql")
    stored = {"persistedQuery": {"version": 1, "sha256Hash": "ab" * 32}}
    for body, code in [
        ({"query": "# query { a }\n" + WRITE}, "no_matching_rule"),
        ({"query": "query A { a } mutation B { b }", "operationName": "B"}, "no_matching_rule"),
        ([{"query": "{ a }"}, {"query": WRITE}], "no_matching_rule"),
        ({"extensions": stored}, "unreadable_body"),
        ({"query": "{ a }", "extensions": stored}, "unreadable_body"),
        ({"query": "{ a }", "Query": WRITE}, "unreadable_body"),
    ]:
        assert client.post(url, json.dumps(body), JSON).outcome == (403, code), body
    assert client.attempt("GET", f"{url}?query={quote(WRITE)}") == "no_matching_rule"
    assert client.attempt("POST", f"{url}?query={quote(WRITE)}", JSON, READ) == "unreadable_body"
    packed = gzip.compress(json.dumps({"query": WRITE}).encode())
    assert client.attempt("POST", url, {**JSON, "Content-Encoding": "gzip"}, packed) == "no_matching_rule"
    assert not origin.connections

    assert client.attempt("POST", url, JSON, READ) == client.attempt("GET", url + "?query=%7B+a+%7D") == 200
    assert origin.requests[0].body == READ.encode()
    assert origin.requests[0].headers["authorization"] == f"Bearer {each_client.secret()}"


def large_call():
    message = call("search_code")
    message["params"]["arguments"] = {"text": random.Random(1).randbytes(1_900_000).hex()}
    return json.dumps(message).encode()


def test_a_large_judged_body_that_is_refused_midway_is_sent_again_from_its_start(lab):
    def refuse_once(request):
        if len(origin.requests) > 1:
            return request.respond(200, request.body)
        request.read()
        request.stream.reset(REFUSED_STREAM)

    origin, body = lab.origin(refuse_once, protocol="h2"), large_call()
    client = lab.serve([origin.endpoint(SEARCH, provider="api")]).client("h2")
    assert client.post(origin.url("/mcp"), body, JSON).body == body
    assert len(origin.requests) == 2


def test_operation_name_picks_what_is_judged_unless_a_server_could_run_another(lab):
    origin = lab.origin()
    client = lab.serve([origin.endpoint(QUERIES)]).client()
    both = "mutation B { b } query A { ...F } fragment F on T { a }"

    def attempt(document, *names, query=""):
        batch = [{"query": document, "operationName": name} for name in names]
        body = json.dumps(batch if len(batch) > 1 else batch[0])
        return client.attempt("POST", origin.url("/graphql" + query), JSON, body)

    for names in [["B"], [None], [""], ["a"], ["C"], ["F"], ["A "], ["A\0"], [["A"]], ["A", "B"]]:
        assert attempt(both, *names) == "no_matching_rule", names
    for other in ["mutation A { b }", "mutation a { b }", "mutation { b }"]:
        for document in [other + " query A { a }", "query A { a } " + other]:
            assert attempt(document, "A") == "no_matching_rule", document
    assert attempt(both, "A", query="?batchOperations=[A,B]") == "no_matching_rule"
    assert not origin.connections
    assert attempt(both, "A") == attempt(both, "A", "A") == 200


def test_a_client_that_leaves_while_its_body_is_read_is_recorded_with_a_code(lab):
    lab.client_protocol = "h2"
    origin = lab.origin()
    proxy = lab.serve([origin.endpoint(QUERIES)])
    client = proxy.client()
    assert (
        client.open("POST", origin.url("/graphql"), {**JSON, "Expect": "100-continue"}).next_status() == 100
    )
    client.close()
    record = proxy.only_record()
    assert (record["verdict"], record["code"], record["status"]) == ("deny", "unreadable_body", None)


def test_a_body_that_is_read_arrives_as_it_was_sent(pairing):
    origin = pairing.origin()
    proxy = pairing.serve([origin.endpoint(QUERIES, provider="api")])
    response = proxy.client().open(
        "POST", origin.url("/graphql"), {**JSON, "Expect": "100-continue", "Trailer": "X-Sum"}
    )
    assert response.next_status() == 100 and not origin.connections
    for character in READ:
        response.send(character)
    response.end({"X-Sum": "1", "Authorization": "Bearer other"})
    assert response.body == b"ok"
    request = origin.only_request()
    assert request.body == READ.encode() and "expect" not in request.headers
    assert [(name.lower(), value) for name, value in request.trailers.fields] == [("x-sum", "1")]
    assert proxy.only_record()["actions"] == ["graphql query viewer"]


def test_only_bodies_that_a_rule_needs_have_a_limit(each_client):
    origin = each_client.origin()
    wide = [{**QUERIES, "request": "POST /wide"}, "POST /wide"]
    client = each_client.serve([origin.endpoint(QUERIES, *wide)], limits={"body_bytes": 2048}).client()
    url = origin.url("/graphql")
    assert client.attempt("POST", url, JSON, READ.ljust(2048)) == 200
    assert client.attempt("POST", url, JSON, READ.ljust(2049)) == "unreadable_body"
    unsent = client.open("POST", url, {**JSON, "Content-Length": "2049", "Expect": "100-continue"})
    assert unsent.next_status() == 403
    client.close()
    endless = client.open("POST", url, JSON)
    endless.send(READ.ljust(2049))
    assert endless.outcome == (403, "unreadable_body")
    client.close()

    streamed = client.open("POST", origin.url("/wide"))
    streamed.send("x" * 3000)
    assert origin.wait_for_requests(2)[1].target == "/wide"
    streamed.end()
    assert streamed.status == 200


def test_an_unreadable_body_loses_only_what_the_body_rule_gave(pairing):
    origin = pairing.origin()
    endpoints = [origin.endpoint(QUERIES, provider="api"), origin.endpoint("POST /graphql")]
    client = pairing.serve(endpoints, limits={"body_bytes": 2048}).client()
    large = READ.ljust(300_000)
    response = client.open("POST", origin.url("/graphql"), JSON)
    response.send(large, end=True)
    assert response.body == b"ok" and client.attempt("POST", origin.url("/graphql"), JSON, READ) == 200
    assert origin.requests[0].body == large.encode()
    assert ["authorization" in request.headers for request in origin.requests] == [False, True]


@pytest.mark.parametrize(
    "rules",
    [
        {"allow": [SEARCH]},
        {"allow": ["ANY /**"], "deny": [{"request": "POST /mcp", "graphql": {"operation": "mutation"}}]},
    ],
)
def test_no_websocket_on_a_path_with_a_body_rule(lab, rules):
    origin = lab.origin()
    client = lab.serve([{**origin.endpoint(), **rules}]).client()
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert client.attempt("GET", origin.url("/mcp"), upgrade) == "unreadable_body"
    assert not origin.connections


def test_a_refused_tool_is_a_json_rpc_error_for_each_id(lab):
    origin = lab.origin()
    client = lab.serve([origin.endpoint({**SEARCH, "limit": "1/hour"})]).client()

    def post(message):
        return client.post(origin.url("/mcp"), json.dumps(message), JSON)

    single = post(call("drop", 'a"é'))
    assert single.outcome == (200, "no_matching_rule") and single.json()["id"] == 'a"é'
    assert single.json()["error"]["data"]["hint"] == "{request: POST /mcp, mcp: {tools: [drop]}}"
    batch = post(
        [call("search_a", 1), {"jsonrpc": "2.0", "method": "notifications/progress"}, call("drop", 2)]
    )
    assert [(each["id"], "error" in each) for each in batch.json()] == [(1, True), (2, True)]
    assert post({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "drop"}}).status == 403
    assert not origin.connections

    assert (
        post(call("search_a")).outcome
        == post({"jsonrpc": "2.0", "id": 1, "method": "ping"}).outcome
        == (200, None)
    )
    limited = post(call("search_b", 7))
    assert limited.outcome == (429, "limit_reached") and limited.json()["id"] == 7


def test_a_reload_judges_an_open_request_by_the_body_that_was_read(lab):
    origin = lab.origin(lambda request: (request.body, request.start(200), request.stream.wait_for_abort()))
    proxy = lab.serve([origin.endpoint(SEARCH)])
    for name in ["search_a", "search_b"]:
        response = proxy.client().open("POST", origin.url("/mcp"), JSON)
        response.send(json.dumps(call(name)), end=True)
        assert response.status == 200
    proxy.reload([origin.endpoint({**SEARCH, "mcp": {"tools": ["search_b"]}})])
    record = proxy.only_record()
    assert (record["code"], record["actions"]) == ("no_matching_rule", ["mcp search_a"])


def test_a_request_with_many_actions_outlives_one_reload_and_is_cut_by_the_next(each_client):
    def echo(request):
        request.body
        request.start(200)
        reloaded.wait(DEADLINE)
        request.send(b"more")
        request.stream.wait_for_abort()

    reloaded = threading.Event()
    origin = each_client.origin(echo)
    proxy = each_client.serve([origin.endpoint(SEARCH)])
    response = proxy.client().open("POST", origin.url("/mcp"), JSON)
    response.send(json.dumps([call(f"search_{i}", i) for i in range(200)]), end=True)
    assert response.status == 200
    proxy.reload([origin.endpoint(SEARCH, "GET /")])
    reloaded.set()
    assert response.read(4) == b"more"
    proxy.reload([origin.endpoint({**SEARCH, "mcp": {"tools": ["search_1*"]}})])
    assert proxy.only_record()["code"] == "no_matching_rule"


def test_explain_takes_a_body_and_a_time(lab):
    merge = {"request": "POST /graphql", "graphql": {"operation": "mutation", "fields": ["merge*"]}}
    lab.configure(
        [{"host": "api.example.com", "allow": [{**QUERIES, "expires": "2100-01-01"}], "ask": [merge]}]
    )

    def explain(*more, status=1, **options):
        url = "https://api.example.com/graphql"
        return json.loads(
            lab.keyweir("explain", "POST", url, "--json", *more, status=status, **options).stdout
        )

    assert explain("--body", READ, status=0)["verdict"] == "allow"
    assert explain("--body-file", "-", input=json.dumps({"query": WRITE}))["code"] == "no_matching_rule"
    assert explain("--body-file", lab.write("b", {"query": "mutation { mergeBranch }"}))["verdict"] == "ask"
    assert (
        "expired at 2100-01-01T00:00:00"
        in explain("--body", READ, "--at", "2100-01-01T01:00:00+01:00")["message"]
    )
    assert "--body" in explain()["message"]
    for file in ["absent", "."]:
        assert (
            "cannot read"
            in lab.keyweir("explain", "GET", "https://a.example/", "--body-file", file, status=2).stderr
        )


@pytest.mark.rig("gh")
def test_gh_reads_under_a_query_only_grant(own_network, lab):
    origin = lab.origin(graphql_host, "forge.test", port=443)
    queries = {"request": "POST /api/graphql", "graphql": {"operation": "query"}}
    proxy = lab.serve([origin.endpoint(queries, provider="api")])
    env = proxy.box_env()
    env.update(
        GH_REPO="forge.test/acme/widget", GH_ENTERPRISE_TOKEN=env["API_TOKEN"], GH_NO_UPDATE_NOTIFIER="1"
    )

    assert "It leaks" in lab.run("gh", "issue", "list", env=env).stdout
    refused = lab.run("gh", "issue", "close", "1", env=env, status=1).stderr
    assert "No rule allows `graphql mutation closeIssue`" in refused
    assert not [request for request in origin.requests if b"mutation" in request.body]
    assert {request.headers["authorization"] for request in origin.requests} == {f"Bearer {lab.secret()}"}

    closing = {**queries, "graphql": {"operation": "mutation", "fields": ["closeIssue"]}}
    proxy.reload([origin.endpoint(queries, closing, provider="api")])
    lab.run("gh", "issue", "close", "1", env=env)
    assert b"closeIssue" in origin.requests[-1].body


def mcp_host(request):
    def event(**message):
        return f"event: message\ndata: {json.dumps({'jsonrpc': '2.0', **message})}\n\n"

    headers = {"Content-Type": "text/event-stream", "Mcp-Session-Id": "s1"}
    if request.method == "GET":
        request.start(200, headers)
        request.send(event(method="notifications/tools/list_changed"))
        return request.stream.wait_for_abort()
    if request.method == "DELETE" or "id" not in request.json():
        return request.respond(202)
    params = request.json().get("params", {})
    result = {
        "protocolVersion": params.get("protocolVersion"),
        "capabilities": {"tools": {"listChanged": True}},
        "serverInfo": {"name": "tools", "version": "1"},
        "tools": [
            {"name": name, "inputSchema": {"type": "object"}} for name in ["search_docs", "drop_table"]
        ],
        "content": [{"type": "text", "text": f"ran {params.get('name')}"}],
    }
    request.respond(200, event(id=request.json()["id"], result=result), headers)


@pytest.mark.rig
def test_the_mcp_sdk_calls_granted_tools_and_reads_why_it_cannot_call_others(lab):
    origin = lab.origin(mcp_host, "tools.test")
    proxy = lab.serve([origin.endpoint(SEARCH, provider="api")])
    tools = ["drop_table", "search_docs"]
    report = node_report(proxy, "@modelcontextprotocol/sdk", "mcp_client.cjs", origin.url("/mcp"), *tools)

    assert report["event"] == "notifications/tools/list_changed"
    assert report["tools"] == ["search_docs"] and report["search_docs"] == "ran search_docs"
    error = report["drop_table"]
    assert (error["kind"], error["data"]["code"]) == ("McpError", "no_matching_rule")
    assert "No rule allows `mcp drop_table`" in error["message"]
    assert {request.method for request in origin.requests} == {"GET", "POST", "DELETE"}
    assert not [request for request in origin.requests if b"drop_table" in request.body]


@pytest.mark.parametrize("large", ["head", "actions"])
def test_what_an_open_request_keeps_counts_toward_the_buffers(lab, large):
    lab.client_protocol = lab.origin_protocol = "h2"
    release = threading.Event()
    origin = lab.origin(lambda request: (request.start(200), release.wait(DEADLINE), request.end()))
    client = lab.serve([origin.endpoint(QUERIES)], limits={"buffered_bytes": "1MiB"}).client()
    headers = {**JSON, "X-Large": "x" * 50_000} if large == "head" else JSON
    many = "{...F}" * 50 + "fragment F on T {" + "a " * 50 + "}"
    body = READ if large == "head" else json.dumps({"query": many})

    def attempt():
        response = client.open("POST", origin.url("/graphql"), headers)
        with contextlib.suppress(Aborted):
            response.send(body, end=True)
        return response.refusal or response.status

    outcomes = [attempt() for _ in range(12)]
    assert outcomes[:4] == [200] * 4 and outcomes[-1] == "overloaded"
    release.set()
    wait_until(lambda: attempt() == 200)
