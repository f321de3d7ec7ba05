"""The webhook's server, with a stand-in for the API. cluster/ has it under the real one."""

import base64
import http.client
import json
import signal
import ssl
import subprocess
import threading

import pytest
from harness import DEADLINE, Authority, in_background, program, trusted_authority
from harness.stores import running
from manifests import ACCOUNT, container, github_config_map, mounts, pod, variables


class Webhook:
    def __init__(self, lab):
        self.lab = lab
        self.released = threading.Event()
        self.api = lab.origin(self.answer_as_api, host="127.0.0.1")
        lab.write("account/token", lab.secret())
        lab.write("account/ca.crt", trusted_authority().certificate)
        self.use_certificate_from(trusted_authority())

    def answer_as_api(self, request):
        assert request.headers["authorization"] == f"Bearer {self.lab.secret()}"
        name = request.target.removeprefix("/api/v1/namespaces/team/configmaps/")
        if name == "slow":
            self.released.wait(DEADLINE)
        request.respond({"absent": 404, "forbidden": 403}.get(name, 200), json.dumps(github_config_map()))

    def use_certificate_from(self, authority):
        identity = authority.issue("127.0.0.1")
        self.lab.write("tls.crt", identity.certificate)
        self.lab.write("tls.key", identity.key)
        self.tls = ssl.create_default_context(cadata=authority.certificate)

    def post(self, path, body):
        connection = http.client.HTTPSConnection(self.address, context=self.tls, timeout=DEADLINE)
        connection.request("POST", path, body)
        response = connection.getresponse()
        return response.status, response.read()

    def review(self, path, new, **more):
        request = {"uid": "u1", "namespace": "team", "operation": "CREATE", "object": new, **more}
        status, body = self.post(f"{path}?timeout=15s", json.dumps({"request": request}))
        response = json.loads(body)["response"]
        assert (status, response["uid"]) == (200, "u1")
        return response

    def mutated(self, new, **more):
        response = self.review("/mutate", new, **more)
        assert response["allowed"], response
        [patch] = json.loads(base64.b64decode(response["patch"]))
        assert (patch["op"], patch["path"]) == ("replace", "/spec")
        return {**new, "spec": patch["value"]}

    def refusal(self, path, new, **more):
        response = self.review(path, new, **more)
        assert response["allowed"] is False and "patch" not in response
        return response["status"]["message"]


@pytest.fixture
def webhook(lab):
    made = Webhook(lab)
    flags = ["--listen=127.0.0.1:0", "--certificate=tls.crt", "--key=tls.key", "--account=account"]
    with running(
        lab, program(), "webhook", *flags, f"--api={made.api.url()}", stderr=subprocess.PIPE
    ) as process:
        made.process, made.address = process, process.stderr.readline().decode().split()[-1]
        yield made
        process.terminate()
        lab.assert_clean(process.communicate(timeout=DEADLINE)[1].decode())
        assert process.returncode == 0


def named(config_map):
    return pod(mode="sidecar", annotations={"keyweir/config-map": config_map})


def test_a_pod_loses_its_token_gets_placeholders_and_keeps_all_else(webhook):
    token = {"name": "kube-api-access-x", "projected": {"sources": [{"serviceAccountToken": {}}]}}
    app = {
        "volumeMounts": [{"name": token["name"], "mountPath": ACCOUNT}],
        "args": ["1", "true", "é\n", "e1"],
    }
    unknown = {"large": 2**62, "half": 0.5, "none": None, "empty": {}}
    once = webhook.mutated(pod(mode="sidecar", app=app, volumes=[token], future=unknown))
    [found] = once["spec"]["containers"]
    assert token not in once["spec"]["volumes"] and mounts(found)[ACCOUNT] == "keyweir-account"
    assert (found["args"], once["spec"]["future"]) == (app["args"], unknown)
    assert variables(found)["GH_TOKEN"].startswith("gho_")
    assert webhook.mutated(once) == once and webhook.review("/validate", once)["allowed"]


def test_whatever_fails_refuses_the_pod(webhook):
    assert "make it first" in webhook.refusal("/mutate", named("absent"))
    assert "answered 403" in webhook.refusal("/mutate", named("forbidden"))
    assert "is not a name" in webhook.refusal("/mutate", named("../secrets/x"))
    assert "hostNetwork" in webhook.refusal("/mutate", pod(mode="gateway", hostNetwork=True))
    assert "sidecar or gateway" in webhook.refusal("/mutate", None)
    assert "first init containers" in webhook.refusal("/validate", pod(mode="sidecar"))
    webhook.api.stop()
    assert "cannot read the ConfigMap" in webhook.refusal("/mutate", named("keyweir"))


def test_a_container_that_another_webhook_adds_later_is_noticed(webhook):
    changed = webhook.mutated(pod(mode="sidecar"))
    changed["spec"]["containers"].append(container("late"))
    assert "container late: it must drop the capability NET_RAW" in webhook.refusal("/validate", changed)


def test_only_a_new_ephemeral_container_is_changed(webhook):
    old = webhook.mutated(pod(mode="sidecar", ephemeralContainers=[container("old")]))
    del old["spec"]["ephemeralContainers"][0]["env"]
    [kept] = old["spec"]["ephemeralContainers"]
    new = {**old, "spec": {**old["spec"], "ephemeralContainers": [kept, container("new")]}}
    update = {"operation": "UPDATE", "subResource": "ephemeralcontainers", "oldObject": old}
    first, second = webhook.mutated(new, **update)["spec"]["ephemeralContainers"]
    assert first == kept and second == {**old["spec"]["containers"][0], "name": "new"}


def test_a_slow_review_holds_up_no_other_and_is_answered_before_the_end(webhook):
    slow = in_background(webhook.mutated, named("slow"))
    webhook.api.wait_for_requests(1)
    webhook.mutated(named("keyweir"))
    webhook.process.send_signal(signal.SIGTERM)
    webhook.released.set()
    assert slow.result(DEADLINE) and webhook.process.wait(DEADLINE) == 0


def test_what_is_no_review_gets_an_error(webhook):
    for path, body, status in [
        ("/mutate", "{", 400),
        ("/validate", "{}", 400),
        ("/other", "{}", 404),
        ("/mutate", " " * 2**23, 400),
        ("/mutate", " " * (2**23 + 1), 413),
    ]:
        assert webhook.post(path, body)[0] == status


def test_a_renewed_certificate_needs_no_restart(webhook):
    webhook.use_certificate_from(Authority("Renewed"))
    assert webhook.post("/healthz", "") == (200, b"ok\n")
