"""Clients that read errors in a format of their own still show why a request was refused."""

import pytest

from box import Box

REASON = "Ask <an> administrator & wait."

SDK = """
import sys, {0}
try:
    {0}.{1}(api_key="placeholder", base_url=sys.argv[1]).models.list()
except {0}.PermissionDeniedError as error:
    print(error.message)
"""


pytestmark = pytest.mark.parametrize("lab", ["h1"], indirect=True)  # no origin is reached


def closed(lab):
    origin = lab.origin()
    return Box(lab, [origin.endpoint(deny=[{"request": "ANY /**", "reason": REASON}])]), origin.url("")


@pytest.mark.parametrize("size", [10, 100_000, 5_000_000])
def test_curl_over_http2_always_gets_the_refusal_of_a_post(lab, size):
    box, url = closed(lab)
    box.write("body", "x" * size)
    each = f"curl -sS --http2 -w ' %{{http_version}}\\n' --data-binary @body {url}"
    output = box.run("sh", "-ec", f"for turn in $(seq 12); do {each}; done")
    assert output.count(REASON) == output.count(" 2\n") == 12


def test_kubectl(lab):
    box, url = closed(lab)
    box.write("map.json", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
    kubectl = ["kubectl", "--server", url, "--token", "placeholder"]
    assert REASON in box.run(*kubectl, "create", "--raw", "/api/v1/configmaps", "-f", "map.json", status=1)
    assert REASON in box.run(*kubectl, "get", "pods", status=1)


@pytest.mark.parametrize("module, client", [("openai", "OpenAI"), ("anthropic", "Anthropic")])
def test_model_sdks(lab, module, client):
    box, url = closed(lab)
    assert REASON in box.run("python3", "-c", SDK.format(module, client), url)


def test_npm(lab):
    box, url = closed(lab)
    assert REASON in box.run("npm", "view", "left-pad", "--no-update-notifier", "--registry", url, status=1)


def test_aws_in_each_of_its_protocols(lab):
    box, url = closed(lab)
    box.env.update(
        AWS_ACCESS_KEY_ID="made-up", AWS_SECRET_ACCESS_KEY="made-up", AWS_DEFAULT_REGION="eu-west-1"
    )
    box.env.update(AWS_EC2_METADATA_DISABLED="true")
    for call in [
        "s3api list-buckets",
        "sts get-caller-identity",
        "ec2 describe-vpcs",
        "dynamodb list-tables",
    ]:
        output = box.run("aws", "--endpoint-url", url, *call.split(), status=254)
        assert "(denied_by_rule)" in output and REASON in output
