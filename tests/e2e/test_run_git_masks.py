"""git in a box, beside the files that are hidden or stripped."""

import pytest

from harness.box import Workspace

pytestmark = pytest.mark.rig("bwrap", "git")

INNER = "git init -q {0}; git -C {0} commit -q --allow-empty -m First"
MAKINGS = {
    "top": "true",
    "nested": INNER.format("'a [b]'"),
    "submodule": INNER.format("../part")
    + "; git -c protocol.file.allow=always submodule -q add ../part 'a [b]'",
    "worktree": "git worktree add -q -b topic 'a [b]'",
}


class Tree:
    """A work tree in the workspace, which tracks a hidden file and a stripped one."""

    def __init__(self, lab, kind):
        self.box = Workspace(lab).with_repository()
        self.box.on_host(MAKINGS[kind])
        self.folder = "." if kind == "top" else "a [b]"
        self.write("my app/.env.development", f"A={lab.secret()}\n")
        self.write(".npmrc", f"_authToken={lab.secret()}\nfund=false\n")
        self.write("main.c", "first\n")
        self.on_host("git add .; git commit -qm Second")

    def write(self, name, *content):
        self.box.write(f"{self.folder}/{name}", *content)

    def on_host(self, script):
        return self.box.on_host(f"cd '{self.folder}'; {script}")

    def in_box(self, script):
        result = self.box.run("sh", "-ec", f"cd '{self.folder}'; {script}")
        assert result.stderr == ""
        return result.stdout


@pytest.fixture(params=MAKINGS)
def tree(lab, request):
    return Tree(lab, request.param)


def test_git_neither_empties_nor_begins_to_track_a_hidden_file(lab, tree):
    tree.write(".env", lab.secret())
    tree.write(".npmrc", f"_authToken={lab.secret()}\nfund=true\n")
    assert tree.in_box("echo x >main.c; git add -A; git commit -qam Third; git status -s; cat .env") == ""
    assert tree.on_host("git show --name-only --format=; git status -s") == "main.c\n M .npmrc\n?? .env\n"


def test_git_resets_stashes_and_rebases_once_told_to_skip_the_tracked_masks(tree):
    work = """git update-index --skip-worktree .npmrc my*/.env.development
        echo x >main.c; git reset -q --hard
        echo z >main.c; git stash -q; git stash pop -q; git commit -qam Third
        git rebase -qf HEAD~1; cat .npmrc my*/.env.development"""
    assert tree.in_box(work).split() == ["fund=false"]
    assert tree.on_host("git show --name-only --format=; git diff") == "main.c\n"


def test_masks_are_not_staged_from_a_workspace_below_the_top(lab):
    whole, part = Workspace(lab).with_repository(), Workspace(lab, "work/part")
    part.write(".env.development", lab.secret())
    whole.on_host("git add .; git commit -qm Second")
    part.write(".env", lab.secret())
    part.grant(write=[f"{whole.path}/.git"])
    part.sh("touch new; git add -A .; git commit -qm Third")
    assert whole.on_host("git show --name-only --format=; git status -s") == "part/new\n?? part/.env\n"


def test_a_name_that_is_masked_in_one_repository_is_staged_in_another(lab):
    box = Workspace(lab).with_repository()
    box.grant(hide=["inner/a.json", "./b.json"])
    box.on_host("git init -q inner; touch a.json b.json inner/a.json inner/b.json")
    assert box.sh("git status -s '*.json'; git -C inner status -s") == "?? a.json\n?? b.json\n"


def test_a_login_in_a_submodules_url_is_stripped_and_not_committed(lab):
    box = Workspace(lab).with_repository()
    box.write(".gitmodules", f'[submodule "a"]\npath = a\nurl = https://u:{lab.secret()}@git.test/a\n')
    box.on_host("git add .; git commit -qm Second")
    assert (
        box.sh("git add -A; git status -s; git config -f .gitmodules submodule.a.url")
        == "https://git.test/a\n"
    )


def test_a_login_in_the_url_of_an_lfs_server_is_stripped(lab):
    box = Workspace(lab).with_repository()
    box.write(".lfsconfig", f"[lfs]\nurl = https://u:{lab.secret()}@lfs.test/a\n")
    assert box.sh("git config -f .lfsconfig lfs.url") == "https://lfs.test/a\n"
