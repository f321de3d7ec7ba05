"""deploy/compose on a real engine, with the image made from this build."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import DEADLINE, missing_rig, program, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
HOST_ADDRESS = "192.0.2.1"  # of a bridge in the rig's own network

pytestmark = pytest.mark.rig("dockerd", "docker", "docker-compose", "nft")


@pytest.fixture
def docker(lab):
    if "KEYWEIR_ENGINES" not in os.environ:
        missing_rig("runs only under tests/rigs/isolate --engines")
    lab.run("ip", "link", "add", "lan", "up", "type", "bridge")
    lab.run("ip", "address", "add", f"{HOST_ADDRESS}/24", "dev", "lan")
    with subprocess.Popen(["dockerd", "--log-level=error", "--shutdown-timeout=1"]) as daemon:
        try:
            wait_until(lambda: lab.run("docker", "ps", status=None).returncode == 0, "dockerd")
            yield
        finally:
            daemon.terminate()
            daemon.wait(DEADLINE)


def import_images(lab):
    """The last stage of the Containerfile, whose first needs a registry; and an agent that has only curl."""
    root = lab.path / "root"
    lab.run("install", "-D", "--strip", program(), root / "usr/bin/keyweir")
    lab.run(DEPLOY / "image/complete-root", root)
    last_stage = (DEPLOY / "image/Containerfile").read_text().split("FROM scratch")[1]
    changes = [
        f"--change={line}"
        for line in re.findall("^(?:ENV|WORKDIR|USER|ENTRYPOINT) .*", last_stage, re.MULTILINE)
    ]
    lab.run("tar", "-cf", "keyweir.tar", "-C", root, ".")
    lab.run("docker", "import", *changes, "keyweir.tar", "keyweir:local")
    libraries = re.findall(r"(/\S+) \(", lab.run("ldd", "/usr/bin/curl").stdout)
    lab.run("tar", "-chf", "agent.tar", "/usr/bin/curl", *libraries)
    lab.run("docker", "import", "--change=ENV PATH=/usr/bin", "agent.tar", "agent:local")


def test_the_agent_gets_its_answer_and_has_no_other_way_out(lab, docker):
    import_images(lab)
    origin = lab.origin(host="api.github.com", address=HOST_ADDRESS, port=443)
    example = shutil.copytree(DEPLOY / "compose", lab.path / "example")
    lab.write(example / "keyweir/roots.pem", lab.roots_file.read_text(), 0o644)
    with (example / "keyweir/config.yaml").open("a") as config:
        config.write(f"network: {{trust: [roots.pem], resolve: {{api.github.com: {HOST_ADDRESS}}}}}\n")
    with (example / "keyweir/keyweir.yaml").open("a") as policy:
        policy.write(f"    addresses: [{HOST_ADDRESS}]\n")

    def compose(*arguments, **options):
        env = {"GITHUB_TOKEN": lab.secret(), "AGENT_IMAGE": "agent:local"}
        return lab.run(
            "docker-compose", "--project-directory", example, *arguments, env=env, **options
        ).stdout

    variables = compose("run", "--rm", "-T", "environment")
    lab.assert_clean(variables)
    lab.write(example / "agent.env", variables)
    assert compose("run", "--rm", "-T", "agent") == "ok"
    assert lab.secret() in origin.only_request().headers["authorization"]
    direct = ["curl", "--noproxy", "*", "--insecure", "--max-time", "2", f"https://{HOST_ADDRESS}/"]
    assert lab.run("curl", *direct[1:], "--max-time", str(DEADLINE)).stdout == "ok"
    assert compose("run", "--rm", "-T", "agent", *direct, status=None) == ""
    assert len(origin.connections) == 2
    compose("down", "--volumes")
