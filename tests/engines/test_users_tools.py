"""The user's settings and the box's own addresses, under docker, podman and srt."""

import pytest
from engines import IMAGE, SLOW
from harness.box import Workspace

each_adapter = pytest.mark.parametrize("adapter", ["docker", "podman", "srt"], indirect=True)


@pytest.fixture
def box(lab, adapter):
    made = Workspace(lab)
    made.files += ["--with", adapter, *([] if adapter == "srt" else ["--image", IMAGE])]
    return made


@each_adapter
def test_safeguards_hooks_and_instructions_are_seeded(lab, box):
    lab.write(".npmrc", f"ignore-scripts=true\n_authToken={lab.secret()}\n")
    lab.write(".gitconfig", "[core]\nhooksPath = ~/hooks\n")
    lab.write("hooks/pre-commit", "#!/bin/sh\necho hook\n", 0o755)
    lab.write(".claude/CLAUDE.md", "brief\n")
    shown = box.sh("cd; cat .npmrc .claude/CLAUDE.md; hooks/pre-commit", timeout=SLOW)
    assert shown.split()[-3:] == ["ignore-scripts=true", "brief", "hook"]


def test_under_srt_a_version_file_above_the_workspace_is_found(lab, srt):
    lab.write("code/.nvmrc", "22\n")
    assert Workspace(lab, "code/work").sh("cat ../.nvmrc", flags=["--with", "srt"], timeout=SLOW) == "22\n"


@pytest.mark.parametrize("adapter", ["docker", "podman"], indirect=True)
def test_the_boxs_own_addresses_stay_in_the_box(box):
    box.write("index.html", "mine\n")
    script = "httpd -p 8123; curl -sS http://0.0.0.0:8123/ http://$(hostname):8123/"
    assert box.sh(script, timeout=SLOW) == "mine\nmine\n"
