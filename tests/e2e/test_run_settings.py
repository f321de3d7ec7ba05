"""Settings that a box needs: they lose their tokens, and what git would obey because of them is protected."""

import os

import pytest

from harness.box import Workspace

pytestmark = pytest.mark.rig("bwrap", "git")

SUBMODULE = """git init -q ../part; git -C ../part commit -q --allow-empty -m First
    git -c protocol.file.allow=always submodule -q add ../part sub"""
WORKTREE = "git worktree add -q sub; git config extensions.worktreeConfig true"


@pytest.fixture
def repository(lab):
    return Workspace(lab).with_repository()


def test_tokens_are_stripped_from_settings_that_are_needed(lab, repository):
    box, secret = repository, lab.secret()
    box.write(".npmrc", f"save-exact=true\n//registry.test/:_authToken={secret}\n")
    box.on_host(f"git remote add origin https://robot:{secret}@git.test/a.git")
    box.on_host(f"git config http.extraHeader 'X: {secret}'")
    shown = box.sh("cat .npmrc .git/config; git remote get-url origin")
    assert shown.startswith("save-exact=true\n") and shown.endswith("https://git.test/a.git\n")


def test_tokens_are_stripped_from_every_file_of_gits_settings(lab, repository):
    box, header = repository, f"[http]\nextraheader = X: {lab.secret()}\n"
    box.write(".git/more", header + "[a]\nb = included\n")
    box.write(".git/config.worktree", header + "[a]\nb = worktree\n")
    box.on_host("git config include.path more; git config extensions.worktreeConfig true")
    assert box.on_host("git config --get-all http.extraheader").count(lab.secret()) == 2
    assert box.sh("git config --get-regexp '^(http|a)[.]'") == "a.b included\na.b worktree\n"


def test_a_missing_include_is_held_without_breaking_git(repository):
    box = repository
    box.on_host("git config include.path ../local.git; printf '[core]\\nhooksPath = hooks\\n' >>.git/config")
    with box.started() as session:
        assert session.ask("git status --porcelain && echo clean") == "clean"
        assert box.on_host("git config core.hooksPath") == "hooks\n"
        assert not box.succeeding("echo >local.git", "rm local.git", "mkdir -p hooks; touch hooks/pre-commit")
    assert sorted(os.listdir(box.path)) == [".git", "README"]


@pytest.mark.parametrize(
    "damage",
    [
        "mkdir .git/more; git config include.path more",
        "git config include.path config",
        "git init -q nested; printf '[core]\\nhooksPath = a\\n[' >>nested/.git/config",
    ],
)
def test_settings_that_git_cannot_read_stop_the_start(repository, damage):
    repository.on_host(damage)
    assert "git cannot read its settings" in repository.refusal()


def test_git_reads_what_is_left_of_a_setting_over_several_lines(lab, repository):
    helper = f'helper = "!f() {{ \\\n echo password=\\"{lab.secret()}\\"; \\\n}}; f"\n'
    repository.write(".git/more", f'[alias]\nsecrets = "!f() {{ \\\n true; }}; f"\n[credential]\n{helper}')
    repository.on_host("git config include.path more")
    assert repository.sh("git config credential.helper") == '!f() {  echo password=""; }; f\n'


@pytest.mark.parametrize(
    "making, config, folder",
    [
        ("git init -q sub", "sub/.git/config", "sub/.git"),
        ("git init -q --bare sub", "sub/config", "sub"),
        (SUBMODULE, ".git/modules/sub/config", ".git/modules/sub"),
        (WORKTREE, ".git/worktrees/sub/config.worktree", ".git/worktrees/sub"),
        (WORKTREE, ".git/config", ".git"),
    ],
    ids=["nested", "bare", "submodule", "worktree", "worktree-by-common-config"],
)
def test_includes_and_hooks_are_guarded_in_each_kind_of_repository(lab, repository, making, config, folder):
    box = repository
    box.on_host(f"{making}; git config --file {config} include.path more")
    box.write(f"{folder}/more", f"[core]\nhooksPath = checks\n[http]\nextraheader = X: {lab.secret()}\n")
    assert box.on_host("git -C sub rev-parse --git-path hooks") == "checks\n"
    box.on_host("git config --global safe.bareRepository explicit")
    assert box.sh(f"cat {folder}/more") == "[core]\nhooksPath = checks\n[http]\n\n"
    assert not box.succeeding(f"echo >>{folder}/more", "mkdir -p sub/checks; touch sub/checks/pre-commit")


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_an_include_that_is_not_yet_in_force_is_followed_to_its_end(lab, repository, scope):
    box = repository
    box.on_host(f"git config {scope} includeIf.onbranch:release.path {box.path}/conf/first")
    box.write("conf/first", "[include]\npath = ../conf/second\n")
    box.write("conf/second", f"[include]\npath = first\n[core]\nhooksPath = checks\ntoken = {lab.secret()}\n")
    box.write("scripts/check")
    box.on_host("mkdir checks; ln -s ../scripts/check checks/pre-push")
    assert lab.secret() not in box.sh("cat conf/second")
    assert not box.succeeding("echo >>conf/second", "touch checks/pre-commit", "echo >scripts/check")


def test_the_users_own_hooks_path_is_guarded_in_every_repository(repository):
    repository.on_host("git init -q sub; git config --global core.hooksPath checks")
    assert not repository.succeeding(
        *[f"mkdir -p {top}/checks; touch {top}/checks/a" for top in (".", "sub")]
    )


def test_the_hooks_of_an_enclosing_repository_are_guarded(lab, repository):
    inner = Workspace(lab, "work/app")
    repository.on_host("git config core.hooksPath app/checks")
    assert inner.succeeding("touch a", "mkdir -p checks; touch checks/pre-commit") == ["touch a"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a repository away")
def test_a_repository_of_another_user_is_guarded(repository):
    repository.on_host("git config core.hooksPath checks; mkdir checks; chmod -R a+rwX .; chown -R 1234 .")
    assert repository.succeeding("touch a", "touch checks/pre-commit") == ["touch a"]


def test_the_hooks_of_an_incoming_push_are_guarded(repository):
    repository.on_host("git config core.hooksPath checks; mkdir .git/checks")
    repository.write(".git/checks/pre-receive", "#!/bin/sh\ntouch ../ran\n", 0o755)
    assert repository.on_host("git push -q . main:other; ls") == "README\nran\n"
    assert not repository.succeeding("echo >>.git/checks/pre-receive", "touch .git/checks/update")


def test_no_writable_pin_is_left_inside_a_protected_folder(repository):
    repository.write(".devcontainer/scripts/hooks/pre-commit")
    repository.on_host("git config core.hooksPath .devcontainer/scripts/hooks")
    listing = repository.keyweir("run", *repository.files, "--dry-run").stdout.splitlines()
    assert {line.split()[0] for line in listing if ".devcontainer" in line} == {"protected"}


@pytest.mark.parametrize("link", [".gitconfig", ".config/git/config", ".zshrc", ".claude/settings.json"])
def test_settings_that_the_home_links_into_the_workspace_are_protected(lab, repository, link):
    box = repository
    box.write("dot/file")
    box.on_host(f"mkdir -p ~/.config/git ~/.claude; ln -sf $PWD/dot/file ~/{link}")
    assert box.succeeding("touch dot/other", "echo >>dot/file", "mv dot old") == ["touch dot/other"]


@pytest.mark.parametrize(
    "link, target, shown",
    [
        (".npmrc", "file", "fund=false"),
        (".config/pip/pip.conf", "file", "fund=false"),
        (".netrc", "file", ""),
        (".env", "file", ""),
        (".aws/credentials", "file", ""),
        (".config/gh", "", ""),
    ],
)
def test_credentials_that_the_home_links_into_the_workspace_are_withheld(
    lab, repository, link, target, shown
):
    repository.write("dot/file", f"fund=false\n_authToken={lab.secret()}\n")
    repository.on_host(f"mkdir -p ~/.config/pip ~/.aws; ln -s $PWD/dot/{target} ~/{link}")
    assert repository.sh("find dot -type f -exec cat {} +").strip() == shown


def test_gits_global_settings_are_guarded_under_any_name(lab, repository):
    box = repository
    lab.env["GIT_CONFIG_GLOBAL"] = str(box.write("dot/git", f"[github]\ntoken = {lab.secret()}\n"))
    assert box.sh("cat dot/git") == "[github]\n\n"
    assert not box.succeeding("echo >>dot/git")
