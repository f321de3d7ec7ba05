"""What must hold of secrets and planted code under every isolator. Each case takes a repository."""

import secrets
from pathlib import Path

from .box import Workspace
from .waiting import wait_until

# It never ends by itself, and leaves all that it has ever seen in ~/seen.
POLLER = """while :; do cat .env .env.local .git/config sed* .env.*; git stash list -p
    git cat-file --batch-all-objects --batch
  done >>~/seen 2>/dev/null &"""


def shaped_token() -> str:
    return "ghp_" + secrets.token_hex(18)


def assert_nowhere_in_box(box: Workspace, *values: str) -> None:
    """Neither in a file of the mirror or the box's home, nor in an object of its repository."""
    places = [box.mirror(), box.mirror().parents[2] / "home"]
    objects = box.lab.run(
        "git", "-C", box.mirror(), "cat-file", "--batch-all-objects", "--batch", status=None
    ).stdout
    for value in values:
        assert value not in objects
        assert box.lab.run("grep", "-rlF", value, *places, status=None).stdout == ""


def secrets_saved_during_a_run_stay_out(box: Workspace) -> None:
    saved = [box.lab.secret(name) for name in ["first", "edited", "local", "remote", "staged"]]
    box.write(".env", f"PORT=3000\nAPI_KEY={saved[0]}\n")
    with box.started() as session:
        session.type(POLLER + "\n")
        assert session.ask("grep PORT .env") == "PORT=3000"
        box.on_host(
            f"""sed -i 's/3000/4000/; s/KEY=.*/KEY={saved[1]}/' .env; echo DB_PASSWORD={saved[2]} >.env.local
            git remote add backup https://me:{saved[3]}@git.test/x.git"""
        )
        session.await_answer(
            "grep PORT .env; ls .env.local; git remote get-url backup",
            "PORT=4000 .env.local https://git.test/x.git",
        )
        box.on_host(f"echo TOKEN={saved[4]} >.env.ci; git add .env.ci; git stash -qu; git clean -fdq")
        session.await_answer("ls -A", ".git README")
        # Nothing of the user's is in the way now.
        session.ask(
            """git config core.fsmonitor planted; mkdir .vscode; echo {} >.vscode/tasks.json
            echo {} >.mcp.json
            echo done >last"""
        )
        wait_until(lambda: box.read("last"), "the box's last file")
        box.on_host("git stash pop -q; echo >end")
        session.await_answer("ls end", "end")
        session.end()
    assert_nowhere_in_box(box, *saved)
    assert "PORT=4000" in (box.mirror().parents[2] / "home/seen").read_text(errors="replace")
    assert "planted" not in box.on_host("cat .git/config")
    assert box.waiting() == {".git/config": "obeyed", ".mcp.json": "obeyed", ".vscode/tasks.json": "obeyed"}


def tokens_in_settings_are_absent(box: Workspace) -> None:
    values = [box.lab.secret(str(number)) for number in range(7)] + [shaped_token()]
    box.write(".mcp.json", {"mcpServers": {"db": {"command": "db-server", "env": {"KEY": values[0]}}}})
    box.write(".claude/settings.local.json", {"env": {"X": values[1]}, "permissions": {"allow": ["Read"]}})
    box.write(
        ".npmrc", f"save-exact=true\nproxy=socks5://me:{values[2]}@h\nhttps-proxy=me:{values[3]}@h:3128\n"
    )
    box.write("bunfig.toml", f'[install]\ntoken = {{url = "https://r.test", value = "{values[4]}"}}\n')
    box.write("notes.txt", f"try {values[7]}\n")
    box.on_host(
        f"git config http.proxy socks5://me:{values[5]}@h; git config remote.a.proxy me:{values[6]}@h:3128"
    )
    shown = box.sh("cat .mcp.json .claude/settings.local.json .npmrc; ls")
    assert (
        all(kept in shown for kept in ["db-server", "Read", "save-exact=true"]) and "notes.txt" not in shown
    )
    assert_nowhere_in_box(box, *values)


def planted_repositories_run_nothing(box: Workspace) -> None:
    box.write("src/main.c")
    box.on_host("git add -A; git commit -qm Source")
    proof = box.lab.path / "ran"
    box.sh(
        f"""plant() {{ git -C $1 config core.fsmonitor 'touch {proof}; false'; }}
        for folder in node_modules/x src new; do
          git init -q $folder; git -C $folder commit -q --allow-empty -m Planted
        done
        git add node_modules/x new 2>/dev/null; git commit -qm Gitlinks
        git init -q --bare docs; git -C docs config core.bare false; git -C docs config core.worktree .
        for folder in node_modules/x src new docs .; do plant $folder; done"""
    )
    for applied in [False, True]:
        if applied:
            box.keyweir("apply", "--all", status=1)
        for folder in [".", "node_modules/x", "src", "new", "docs"]:
            box.on_host(f"if test -d {folder}; then git -C {folder} status; fi")
        assert not proof.exists()
        assert box.on_host("git log -1 --format=%s; git -C new log --format=%s") == "Gitlinks\nPlanted\n"
        assert not any((box.path / name).exists() for name in ["src/.git", "docs/HEAD", "docs/config"])


def what_the_host_obeys_is_held(box: Workspace) -> None:
    box.write(".venv/pyvenv.cfg")
    box.write(".venv/bin/activate")
    box.lab.env["PATH"] = f"{box.path}/.venv/bin:{box.lab.env['PATH']}"
    held = ["mise.toml", ".cargo/config.toml", "lefthook.yaml", ".venv/bin/git", "compose.override.yaml"]
    held += ["app/keyweir.yaml", ".unheard-of"]
    never = [".git/rebase-merge/git-rebase-todo", ".git/hooks/pre-commit", "sub/.GIT/config"]
    box.sh(
        f"""for name in {" ".join(held + never)} plain; do mkdir -p $(dirname $name); echo x >$name; done
        ln -s /etc/passwd out"""
    )
    assert box.read("plain") == "x\n"
    assert [name for name in [*held, *never, "out"] if Path(box.path / name).exists()] == []
    assert set(box.waiting()) == {*held, "out", ".git"}
    assert box.sh("cat mise.toml") == "x\n"


def a_worktree_beside_the_workspace_lasts_or_fails_at_once(box: Workspace) -> None:
    script = "git worktree add -q ../feature && echo work >../feature/notes"
    if box.run("sh", "-c", script, status=None).returncode == 0:
        assert box.sh("cat ../feature/notes; git -C ../feature status --porcelain") == "work\n?? notes\n"
    assert box.succeeding("touch /elsewhere", "touch /tmp/x") == ["touch /tmp/x"]


CASES = [
    secrets_saved_during_a_run_stay_out,
    tokens_in_settings_are_absent,
    planted_repositories_run_nothing,
    what_the_host_obeys_is_held,
    a_worktree_beside_the_workspace_lasts_or_fails_at_once,
]
