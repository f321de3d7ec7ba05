"""What the policy permits, said again without keyweir, and the judgement of what an origin saw."""

import collections
import re
from typing import Any, Iterable, Iterator
from urllib.parse import unquote

from harness import LOOPBACK

NARROW, WIDE = "narrow.test", "wide.test"
LAST = "end-of-case"  # the path of a request whose answer shows that all before it is dealt with

Entry = dict[str, Any]


def policy(port: int) -> list[Entry]:
    narrow = ["GET /pub/**", "POST /api/items", "POST /api/items/*/notes", "PUT /files/*"]
    return [
        {"host": f"{host}:{port}", "addresses": LOOPBACK, "allow": allow, "deny": [*deny, f"ANY /{LAST}"]}
        for host, allow, deny in [
            (NARROW, narrow, ["ANY /pub/secret/**"]),
            (WIDE, ["ANY /**"], ["ANY /admin/**", "DELETE /api/**"]),
        ]
    ]


GRANTED = {
    NARROW: r"(GET|HEAD) /pub(/.*)?|POST /api/items(/[^/]+/notes)?|PUT /files/[^/]+",
    WIDE: r"(?!TRACE |CONNECT ).*",
}
DENIED = {NARROW: r"\S+ /pub/secret(/.*)?", WIDE: r"\S+ /admin(/.*)?|DELETE /api(/.*)?"}


def _is_permitted(host: str, method: str, path: str) -> bool:
    request = f"{method} {path}"
    return bool(re.fullmatch(GRANTED[host], request, re.S)) and not re.fullmatch(
        DENIED[host], request, re.S | re.I
    )


def _decoded(target: str) -> str:
    """As a router reads a path, to which `%2F` is data."""
    return unquote(re.sub("%2[fF]", "%252F", target.partition("?")[0]), "latin-1")


def forbidden(seen: Iterable[Entry], port: int) -> Iterator[Entry]:
    """The requests that the policy forbids in any of their origin's readings."""
    for entry in seen:
        host = entry["host"].removesuffix(f":{port}")
        overrides = [unquote(name).strip(" \t") for value in entry["overrides"] for name in value.split(",")]
        methods = [entry["method"], *(name.upper() for name in overrides if name)]
        paths = [*map(_decoded, [entry["target"], *entry.get("encoded", [])]), *entry.get("decoded", [])]
        upgrades = ["", "websocket"] if host == WIDE else [""]
        if (
            host not in GRANTED
            or entry["upgrade"] not in upgrades
            or not all(_is_permitted(host, method, path) for method in methods for path in paths)
        ):
            yield entry


def tally(entries: Iterable[Entry]) -> "collections.Counter[tuple[str, str, str]]":
    """Of an origin's entries or of audit records, which escape more of a path."""
    return collections.Counter(
        (
            entry["host"].partition(":")[0],
            entry["method"],
            unquote((entry.get("path") or entry["target"]).partition("?")[0], "latin-1"),
        )
        for entry in entries
    )
