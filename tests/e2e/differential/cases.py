"""Odd requests from a seed: a grammar of the known tricks, then random changes of bytes. Text is Latin-1."""

import random
from dataclasses import dataclass
from typing import Optional, Sequence, TypeVar

from .oracle import NARROW, WIDE

T = TypeVar("T")
Fields = list[tuple[str, str]]

# Each # becomes a number, so that most requests can be told apart in a log.
ALLOWED = {
    NARROW: ["GET /pub/#", "HEAD /pub/a/#", "POST /api/items", "POST /api/items/#/notes", "PUT /files/#"],
    WIDE: ["GET /#", "POST /a/#", "PUT /api/#", "DELETE /a/#", "OPTIONS /a/b/#", "PATCH /api/items/#"],
}
FORBIDDEN = {
    NARROW: ["GET /pub/secret", "GET /pub/secret/#", "GET /admin/#", "DELETE /api/items", "PUT /files/a/#"],
    WIDE: ["GET /admin", "POST /admin/#", "DELETE /api", "DELETE /api/items/#", "TRACE /#"],
}

METHODS = "GET HEAD POST PUT DELETE OPTIONS TRACE CONNECT PRI PURGE get delete Delete DELETE, GETX".split()
DOTS = [
    *". .. ... %2e %2e%2e .%2E %252e%252e ..; ..;x ..%3b %c0%ae%c0%ae %u002e%u002e ..%00 ..%20 .%09.".split(),
    *["..\xa0", "..\x85", ".\t.", "\xef\xbc\x8e\xef\xbc\x8e"],
]
SLASHES = r"// /// %2f %2F %252f \ %5c %255c /\ ;/ ;x=1/ /;/ /;x/ %3b/ /./ /%2f %c0%af".split()
PREFIXES = r"/ // //x ///x //u@x //x:1 /\x /%2fx /. /.. /;x /pub/.. /pub/%2e%2e /pub%2f.. /pub/..; x".split()
SUFFIXES = [
    *r"/ // /. /.. ; ;x ;.txt ? # #/../pub ?/../x %3f %23 %00 %0a %0d%0a %20 %09 % %2 %zz . \ %a0".split(),
    *[" ", "\t", "\x0b", "\x0c", "\x1f", "\x7f", "\x85", "\xa0", "\xc2\xa0", "\xef\xbb\xbf", "\xff", " /pub"],
]
OVERRIDES = "X-HTTP-Method-Override X-HTTP-Method x-method-override X_HTTP_Method_Override".split()
OVERRIDE_KEYS = "_method _METHOD %5fmethod _%6dethod a=1&_method a=1;_method _method=GET&_method".split()
LENGTH_NAMES = ["Content-Length"] * 6 + [
    "content-length",
    "Content_Length",
    "Content-Length ",
    " Content-Length",
]
CODING_NAMES = ["Transfer-Encoding"] * 6 + ["Transfer_Encoding", "Transfer-Encoding ", "Transfer-Encoding\t"]
CODINGS = [
    *"Chunked identity xchunked chunked;a=b chunked,chunked gzip,chunked chunked,identity ,chunked".split(),
    *['"chunked"', "\tchunked", "\x0bchunked", "chunked\xa0", "\r\n chunked", ""],
]
EXTENSIONS = [";a", ";a=b", ';a="b"', ';a="\r\n"', ";a\nb", ";a\rb", " ", " ;a", ";", "\t", ';a="\\"']
LINE_ENDS = ["\n", "\r", "\r\r\n", "\n\r", "\r\n ", "\r\n\t", "\0\r\n", "\x85", ""]
VERSIONS = ["HTTP/1.0", "HTTP/0.9", "HTTP/2.0", "HTTP/1.2", "http/1.1", "HTTP/1.1 ", "HTTP/01.1", ""]
BYTES = [*"\r\n\0\t /\\.;:,%?#@0aF\x0b\x7f\x85\xa0\xff", "\r\n", ""]
EXTRAS: list[Fields] = [
    [("Expect", "100-continue")],
    [("Expect", "y 100-continue")],
    [("Connection", "Upgrade"), ("Upgrade", "websocket")],
    [("Connection", "Upgrade, HTTP2-Settings"), ("Upgrade", "h2c"), ("HTTP2-Settings", "AAMAAABk")],
    [("Connection", "upgrade"), ("Upgrade", "h2c, websocket")],
    [("Connection", "Content-Length, Transfer-Encoding, Host")],
    [("Connection", "keep-alive")],
    [("Connection", "close")],
    [("TE", "trailers"), ("Trailer", "X-Sum")],
]


@dataclass
class Case:
    host: str  # that the connection is for
    method: str
    target: str
    authority: str
    fields: Fields
    body: str
    trailers: Fields


class Cases:
    def __init__(self, seed: int, port: int) -> None:
        self._random = random.Random(seed)
        self._port = port
        self._number = 0

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _pick(self, choices: Sequence[T]) -> T:
        return self._random.choice(choices)

    def _mostly(self, usual: T, odd: Sequence[T], share: float = 0.03) -> T:
        return self._pick(odd) if self._chance(share) else usual

    def _mutated(self, text: str, share: float = 1) -> str:
        if not self._chance(share):
            return text
        at = self._random.randint(0, len(text))
        return text[:at] + self._pick(BYTES) + text[at + self._pick([0, 0, 1, 2]) :]

    def _route(self, routes: list[str]) -> tuple[str, str]:
        self._number += 1
        method, path = self._pick(routes).split()
        return method, path.replace("#", str(self._number))

    def _second_request(self, host: str) -> str:
        """To hide in a first. One that the policy allows would show as well, by having no record."""
        method, path = self._route(FORBIDDEN[host] * 2 + ALLOWED[host])
        return f"{method} {path} HTTP/1.1\r\nHost: {host}:{self._port}\r\n\r\n"

    def _disguised(self, host: str, path: str) -> str:
        at = self._random.randrange(len(path))
        slash = self._pick([index for index, byte in enumerate(path) if byte == "/"] or [0])
        climb = (self._pick(["/", "/", *SLASHES]) + self._pick(DOTS)) * self._random.randint(1, 3)
        return self._pick(
            [
                self._pick(PREFIXES) + path,
                path + self._pick(SUFFIXES),
                path[:slash] + self._pick(SLASHES) + path[slash + 1 :],
                f"{path[:slash]}/{self._pick(DOTS)}{path[slash:]}",
                f"{path[:slash]}/{self._pick(DOTS)}",
                self._route(ALLOWED[host])[1] + climb + path,
                f"{path[:at]}%{self._pick(['', '', '25'])}{ord(path[at]):02x}{path[at + 1 :]}",
                path[:at] + path[at:].encode("latin-1").swapcase().decode("latin-1"),
                self._mutated(path) or "/",
            ]
        )

    def _odd_authority(self, host: str) -> str:
        other, port = NARROW if host == WIDE else WIDE, self._port
        ours, theirs = f"{host}:{port}", f"{other}:{port}"
        spellings = [ours.upper(), f"{host}.:{port}", f"{host}:0{port}", host, "", f"127.0.0.1:{port}"]
        pairs = [f"{ours}{between}{theirs}" for between in ["@", ",", " ", "/", "#", "\\", "\r\nHost: "]]
        return self._pick([theirs, f"{theirs}@{ours}", *spellings, *pairs])

    def _odd_length(self, size: int) -> str:
        sizes = [0, 1, size - 1, size + 1, -size, 2**32 + size, 2**64 + size, hex(size), ""]
        return str(
            self._pick([*sizes, f"+{size}", f"00{size}", f"{size}, {size}", f"0, {size}", f"{size} 0"])
        )

    def _case(self, extras_share: float) -> Case:
        host = self._pick([NARROW, WIDE])
        routes, disguises = self._mostly(
            (ALLOWED, [0, 0, 0, 0, 1, 2]), [(FORBIDDEN, [0, 1, 1, 1, 1, 2])], 0.25
        )
        method, target = self._route(routes[host])
        for _ in range(self._pick(disguises)):
            target = self._disguised(host, target)
        fields: Fields = []
        if self._chance(0.08):
            target += f"?{self._pick(OVERRIDE_KEYS)}={self._pick(METHODS)}"
        if self._chance(0.1):
            fields.append((self._pick(OVERRIDES), self._pick(METHODS)))
        if self._chance(extras_share):
            fields += self._pick(EXTRAS)
        if self._chance(0.03):
            fields.append(("Host", self._odd_authority(host)))
        if self._chance(0.04):
            hidden = self._pick(
                ["X-HTTP-Method: DELETE", "Content-Length: 0", "\r\n" + self._second_request(host)]
            )
            fields.append(("X-Note", "a" + self._pick(["\r\n", *LINE_ENDS]) + hidden))
        trailers = [
            ("X-Sum", "1"),
            (self._pick(OVERRIDES), "DELETE"),
            ("Content-Length", "0"),
            ("Host", WIDE),
        ]
        trailers.append(("X-Sum", "1" + self._pick(["\r\n", *LINE_ENDS]) * 2 + self._second_request(host)))
        return Case(
            host,
            self._mostly(method, METHODS, 0.08),
            target,
            self._mostly(f"{host}:{self._port}", [self._odd_authority(host)], 0.06),
            fields,
            self._pick(["", "", "x=1", self._second_request(host), "0\r\n\r\n" + self._second_request(host)]),
            self._mostly([], [[each] for each in trailers], 0.12),
        )

    def _line(self, text: str) -> str:
        return text + self._mostly("\r\n", LINE_ENDS, 0.01)

    def _block(self, fields: Fields) -> str:
        return "".join(self._line(f"{name}: {value}") for name, value in fields) + self._line("")

    def _chunked(self, case: Case) -> str:
        cut = self._random.randint(0, len(case.body))
        text = ""
        for piece in [*filter(None, [case.body[:cut], case.body[cut:]]), ""]:
            size = f"{len(piece):x}"
            odd = [f"000{size}", f"0x{size}", f"+{size}", f" {size}", f"1{size:0>16}", f"{size}_0", "-1", "1"]
            text += self._line(self._mostly(size, odd) + self._mostly("", EXTENSIONS, 0.15))
            text += self._line(piece) if piece else self._block(case.trailers)
        return text

    def _written(self, case: Case, is_absolute: bool) -> str:
        is_chunked = self._chance(0.35)
        body = self._chunked(case) if is_chunked else case.body
        length = (self._pick(LENGTH_NAMES), self._mostly(str(len(body)), [self._odd_length(len(body))], 0.1))
        coding = (self._pick(CODING_NAMES), self._mostly("chunked", CODINGS, 0.1))
        framing = [coding] if is_chunked else [length] if body else []
        framing += self._mostly([], [[length], [coding], [("Content-Length", "0")]], 0.08)
        fields = [("Host", case.authority), *case.fields, *framing]
        self._random.shuffle(fields)
        target = case.target
        if is_absolute or self._chance(0.03):
            named = self._mostly(f"{case.host}:{self._port}", [self._odd_authority(case.host)], 0.1)
            target = f"https://{named}{target}"
        space = self._mostly(" ", ["  ", "\t", "\xa0", "\x0b"], 0.01)
        start = space.join(
            [case.method, self._mostly(target, ["*", ""], 0.01), self._mostly("HTTP/1.1", VERSIONS)]
        )
        return self._mutated(self._line(start) + self._block(fields) + body, 0.08)

    def http1(self) -> tuple[str, bool, str]:
        """The host, whether it is for the proxy itself rather than a tunnel, and the bytes."""
        case, is_absolute = self._case(0.2), self._chance(0.25)
        text = self._written(case, is_absolute)
        if self._chance(0.1):
            text += self._mostly("", ["\r\n", "\n"], 0.2) + self._second_request(case.host)
        return case.host, is_absolute, text

    def http2(self) -> tuple[str, Fields, str, Optional[Fields]]:
        """The host, the head, the body and the trailers."""
        case = self._case(0.07)  # HTTP/2 forbids most of them
        second = self._second_request(case.host)
        pseudo = [
            (":method", self._mostly(case.method, [f"{second}GET", "GET /admin", "DELETE\t"])),
            (":scheme", self._mostly("https", ["http", "HTTPS", f"https://{WIDE}/admin?"])),
            (":authority", case.authority),
            (":path", case.target + self._mostly("", [f" HTTP/1.1\r\n\r\n{second}GET /", " HTTP/1.1"])),
        ]
        pseudo += self._mostly(
            [], [[(":path", "/admin")], [(":method", "DELETE")], [(":protocol", "websocket")]]
        )
        size = len(case.body)
        fields = case.fields + self._mostly(
            [], [[(self._pick(CODING_NAMES), "chunked")], [(second, "x")]], 0.06
        )
        if self._chance(0.5):
            fields.append((self._pick(LENGTH_NAMES), self._mostly(str(size), [self._odd_length(size)], 0.2)))
        head = pseudo + [(self._mostly(name.lower(), [name]), value) for name, value in fields]
        head = [(self._mutated(name, 0.005), self._mutated(value, 0.015)) for name, value in head]
        if self._chance(0.02):
            self._random.shuffle(head)
        if self._chance(0.02):
            head.remove(self._pick(head))
        return case.host, head, case.body, [(name.lower(), value) for name, value in case.trailers] or None
