"""What it costs to scrub the kinds of text that agents download, and to look for awkward secrets."""

import gzip
import json
import random
import resource
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from client import Load
from comparisons import Comparison
from origins import FILES_PATH, GZIP_PATH
from proxies import HAPROXY, KEYWEIR, Proxy, keyweir
from stage import HOST, BenchError
from table import Row, Unit, paired_ratios
from turns import Bench

TEXT_BYTES = 4 << 20
SECONDS_PER_GIB = Unit("s", TEXT_BYTES / (1 << 30))
DOWNLOADS = 64
TLS_RECORD_BYTES = 16 << 10
ROOT = Path(__file__).resolve().parents[2]


def source_files() -> list[str]:
    return [file.read_text() for file in sorted(ROOT.glob("pro*/*/*.cpp"))]


def issues() -> str:
    """As a code host lists them, with prose, line ends and URLs."""
    dice = random.Random(1)
    words = " ".join(file.read_text() for file in sorted(ROOT.glob("docs/*.md"))).split()
    return json.dumps(
        [
            {
                "url": f"https://{HOST}/repos/acme/widget/issues/{number}",
                "node_id": dice.randbytes(16).hex(),
                "title": " ".join(dice.choices(words, k=8)),
                "body": "\r\n".join(" ".join(dice.choices(words, k=12)) for _ in range(5)),
            }
            for number in range(2000)
        ]
    )


def escaped_chinese() -> str:
    dice = random.Random(1)
    letters = [chr(code) for code in range(0x4E00, 0x9000)]
    return json.dumps([{"text": "".join(dice.choices(letters, k=dice.randrange(100)))} for _ in range(2000)])


def filled(text: str) -> bytes:
    return (text.encode() * (TEXT_BYTES // len(text) + 1))[:TEXT_BYTES]


def compare(bench: Bench, words: str, path: str, size: int, target: float, **options: Any) -> Row:
    ours = Proxy(KEYWEIR.name, partial(keyweir, **options))
    load = Load(4, path=path, response_bytes=size)
    comparison = Comparison(f"CPU per GiB of {words}", SECONDS_PER_GIB, load, DOWNLOADS, 8, target=target)
    return next(comparison(replace(bench, proxies=[ours, HAPROXY])))


def texts(bench: Bench) -> Iterator[Row]:
    listing, code = issues(), source_files()
    cases: list[tuple[str, str, float, dict[str, Any]]] = [
        ("JSON", listing, 1.0, {}),
        ("source code", "".join(code), 1.0, {}),
        ("source code in JSON", json.dumps(code), 1.0, {}),
        ("JSON full of `\\u` escapes", escaped_chinese(), 1.5, {}),
        ("JSON, with a short password", listing, 1.3, {"providers": 2, "last_secret": "hunter2x"}),
        (
            "JSON, with a spaced password",
            listing,
            1.3,
            {"providers": 2, "last_secret": "made up horse battery"},
        ),
        ("JSON, with GitHub's profile", listing, 1.3, {"profile": "github"}),
    ]
    for number, (words, text, target, options) in enumerate(cases):
        (bench.stage.files / f"text{number}").write_bytes(filled(text))
        yield compare(bench, words, f"{FILES_PATH}text{number}", TEXT_BYTES, target, **options)


def inflating_seconds(bench: Bench, file: Path) -> float:
    """By ISA-L's own program, which only checks the file."""
    copies = max(1, round(DOWNLOADS * bench.scale))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with bench.stage.running(
        ["igzip", "-t", *[file] * copies], bench.stage.proxy_cpus, stdin=subprocess.DEVNULL
    ) as igzip:
        if igzip.wait() != 0:
            raise BenchError("igzip failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / copies


def in_whole_records(packed: bytes) -> bytes:
    """Adds a member of spaces. HAProxy 2.6 stalls now and then on a body whose last TLS record is large."""
    spaces = -(len(packed) + len(gzip.compress(b"", 0))) % TLS_RECORD_BYTES
    return packed + gzip.compress(b" " * spaces, 0)


def compressed(bench: Bench) -> Iterator[Row]:
    file = bench.stage.files / "text.gz"
    size = file.write_bytes(in_whole_records(gzip.compress(filled(issues()), 6)))
    row = compare(bench, "gzip's text, against ISA-L plus HAProxy", GZIP_PATH, size, 1.2)
    floors = [copy + inflating_seconds(bench, file) for copy in row.figures[HAPROXY.name]]
    ours = row.figures[KEYWEIR.name]
    yield replace(row, figures={KEYWEIR.name: ours}, ratios=paired_ratios(ours, floors))


TEXTS = {"texts": texts, "gzip": compressed}
