"""The manual page and the completions, which the program writes from its own commands."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import DEADLINE
from harness.commands import every_command


def ask_bash(lab, script, line):
    words = " ".join(f"'{word}'" for word in line.split(" "))
    setup = f'. {script}; COMP_WORDS=({words}); COMP_CWORD={line.count(" ")}'
    return lab.run("bash", "-c", f'{setup}; _keyweir; echo "${{COMPREPLY[@]}}"').stdout.split()


def ask_fish(lab, script, line):
    offers = lab.run("fish", "--no-config", "-c", f"source {script}; complete -C '{line}'").stdout
    return [offer.split("\t")[0] for offer in offers.splitlines()]


def ask_zsh(lab, script, line):
    """zsh completes only at a terminal. The line is then printed in place of being run."""
    setup = f"fpath=({script.parent} $fpath); autoload compinit; compinit -uD"
    lab.write(".zshrc", setup + "\nkeyweir() { echo got $@[-1]; exit }\n")
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        ["setsid", "--ctty", "zsh", "-i"], cwd=lab.path, env={**lab.env, "TERM": "dumb"}, **terminal
    ) as shell:
        os.write(ours, f"{line}\t\n".encode())
        seen = b""
        while not (answer := re.search(rb"got (\S+)\r", seen)) and select.select([ours], [], [], DEADLINE)[0]:
            seen += os.read(ours, 4096)
        shell.kill()
    os.close(ours)
    os.close(theirs)
    assert answer, seen
    return [answer[1].decode()]


@pytest.mark.rig("zsh", "fish")
@pytest.mark.parametrize("shell, ask", [("bash", ask_bash), ("zsh", ask_zsh), ("fish", ask_fish)])
def test_each_shell_completes_commands_flags_choices_and_files(lab, shell, ask):
    script = lab.write("completions/_keyweir", lab.keyweir("completion", shell).stdout)
    lab.write("unique.yaml", "")
    for line, wanted in {
        "keyweir serv": "serve",
        "keyweir secret imp": "import",
        "keyweir secret list --conf": "--config",
        "keyweir serve --watch --allow-r": "--allow-remote",
        "keyweir env --format dot": "dotenv",
        "keyweir check --policy uniq": "unique.yaml",
    }.items():
        assert ask(lab, script, line) == [wanted]


@pytest.mark.rig("mandoc")
def test_the_manual_has_every_command_and_flag(lab):
    page = lab.write("keyweir.1", lab.keyweir("manual").stdout)
    lab.run("mandoc", "-T", "lint", "-W", "error", page)
    text = re.sub(".\b", "", lab.run("mandoc", "-T", "ascii", "-O", "width=300", page).stdout)
    usages = every_command(lab)
    assert len(usages) > 10
    for command, usage in usages.items():
        flags = re.findall(r"^ +(--[\w-]+)", usage.partition("Examples:")[0], re.MULTILINE)
        assert not [word for word in [command, *flags] if word not in text]
