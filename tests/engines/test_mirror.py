"""The mirror keeps secrets out and planted code in, under each isolator."""

import pytest
from engines import IMAGE
from harness.box import GIT_IDENTITY, Workspace
from harness.mirror_cases import CASES, a_worktree_beside_the_workspace_lasts_or_fails_at_once

each_adapter = pytest.mark.parametrize("adapter", ["bwrap", "docker", "podman", "srt"], indirect=True)


def repository_under(lab, adapter, name="work"):
    box = Workspace(lab, name).with_repository()
    box.files += ["--with", adapter] + ["--image", IMAGE] * (adapter in ["docker", "podman"])
    return box


@each_adapter
@pytest.mark.parametrize("case", CASES)
def test_the_mirror_holds(lab, adapter, case):
    case(repository_under(lab, adapter))


@each_adapter
def test_outside_the_home_folder_nothing_is_written_beside_the_workspace(lab, adapter):
    lab.env["HOME"] = str(lab.path / "home")
    lab.write("home/.gitconfig", GIT_IDENTITY)
    box = repository_under(lab, adapter, "projects/work")
    a_worktree_beside_the_workspace_lasts_or_fails_at_once(box)
    assert not box.succeeding("mkdir ../other")


@each_adapter
def test_a_shared_folder_is_the_hosts_own(lab, adapter):
    box = repository_under(lab, adapter)
    box.write(".gitignore", "data/\n")
    box.write("data/rows", "one\n")
    box.write("data/.env", f"KEY={lab.secret()}")
    box.grant(share=["work/data"])
    box.run("sh", "-c", "echo two >>data/rows; cat data/.env; true", flags=["--review"])
    assert box.read("data/rows") == "one\ntwo\n" and not (box.mirror() / "data/rows").exists()
