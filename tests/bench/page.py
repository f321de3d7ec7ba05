"""Puts a run's table between the markers of a Markdown page, and its plot beside the page."""

import platform
import re
import subprocess
from pathlib import Path

from plot import plot
from stage import BenchError, Command, write
from table import Row, markdown
from turns import Bench

BEGIN, END = "<!-- tests/bench/run --publish writes from here -->\n", "<!-- to here -->\n"


def split_page(page: Path) -> tuple[str, str]:
    """What stands before the figures, and after them."""
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError(f"{page} needs these lines around the place for the figures:\n{BEGIN}{END}")
    return before + BEGIN, END + after


def version(command: Command) -> str:
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    return str(re.findall(r"\d+(?:\.\d+)+", output)[0])


def describe(bench: Bench) -> str:
    ours = [str(bench.stage.keyweir), "--version"]
    versions = [f"{proxy.name} {version(proxy.version_command.split() or ours)}" for proxy in bench.proxies]
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    machine = f"{len(bench.stage.cpus)} cores ({models[0] if models else platform.machine()})"
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return (
        f"{', '.join(versions)}; OpenSSL {version(['openssl', 'version'])}.\n"
        f"{system} on {machine}; `--rounds {bench.rounds} --scale {bench.scale:g}`.\n"
    )


def replace_file(file: Path, text: str) -> None:
    write(file.with_name(f"{file.name}.new"), text).replace(file)


def publish(page: Path, rows: list[Row], bench: Bench) -> None:
    picture = page.with_suffix(".svg")
    link = f"![Each proxy's cost relative to HAProxy's, from the table below]({picture.name})\n"
    figures = "\n".join(["", link, markdown(rows), describe(bench), ""])
    before, after = split_page(page)
    replace_file(picture, plot(rows))
    replace_file(page, before + figures + after)
