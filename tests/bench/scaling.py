"""The workloads that compare keyweir with itself as something grows, or with a fixed target."""

import socket
import ssl
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection

from client import Entrance, Load
from comparisons import HTTP1, HTTP2, MODEL_CALLS, RECONNECTING
from origins import EVENTS_PATH, SECRETS, SECRETS_PATH, UNANSWERED_PATH
from proxies import HAPROXY, KEYWEIR, Job, Proxy, haproxy, keyweir
from stage import HOST, BenchError, cpu_seconds, cpu_seconds_by_thread, free_port, memory_bytes
from table import MIB, MICROSECONDS, MILLISECONDS, PERCENT, Row, Unit, paired_ratios
from turns import Bench, Runner

FLAT = 1.1
EVEN = 0.55
STREAMS = [100, 1_000, 5_000]
STREAMS_PER_CONNECTION = 50

Start = Callable[[Bench, int], AbstractContextManager[Runner]]


def own_row(label: str, unit: Unit, figures: list[float], target: float) -> Row:
    return Row(label, unit, {KEYWEIR.name: figures}, target)


def cost_by_size(noun: str, sizes: list[int], start: Start, bench: Bench) -> Iterator[Row]:
    """One keyweir for each size; each is compared with the first."""
    rounds = []
    for _ in range(bench.rounds):
        with ExitStack() as stack:
            runners = [stack.enter_context(start(bench, size)) for size in sizes]
            rounds.append(bench.growth(runners, cpu_seconds))
    least, *others = [list(costs) for costs in zip(*rounds)]
    for size, costs in zip(sizes[1:], others):
        label = f"CPU per request, {size:,} {noun} against {sizes[0]}"
        yield Row(label, MICROSECONDS, {KEYWEIR.name: costs}, FLAT, paired_ratios(costs, least))


def multiplexed(streams: int) -> Load:
    return Load(streams // STREAMS_PER_CONNECTION, "h2", STREAMS_PER_CONNECTION)


@contextmanager
def beside_open_streams(bench: Bench, streams: int) -> Iterator[Runner]:
    waiting = replace(multiplexed(streams), path=UNANSWERED_PATH, patience_ms=3_600_000)
    expected = bench.origins.requests_under_way() + streams
    with bench.through(replace(KEYWEIR, name=f"keyweir-{streams}"), HTTP2, 20_000, 25) as runner:
        with bench.connect(runner.client.name, runner.entrance, waiting) as holder:
            holder.send(streams)
            await_requests_under_way(bench, expected)
            runner.client.run(runner.slice_requests)
            yield runner
            await_requests_under_way(bench, expected)
    await_requests_under_way(bench, expected - streams)


def await_requests_under_way(bench: Bench, expected: int) -> None:
    deadline = time.monotonic() + 60
    while (found := bench.origins.requests_under_way()) != expected:
        if time.monotonic() > deadline:
            raise BenchError(f"the origin has {found} open streams, not {expected}")
        time.sleep(0.02)


def with_busy_streams(bench: Bench, streams: int) -> AbstractContextManager[Runner]:
    return bench.through(replace(KEYWEIR, name=f"keyweir-{streams}"), multiplexed(streams), 40_000, 4)


@contextmanager
def with_providers(bench: Bench, providers: int) -> Iterator[Runner]:
    proxy = Proxy(f"keyweir-{providers}", partial(keyweir, providers=providers))
    with bench.through(proxy, HTTP1, 20_000, 25) as runner:
        yield runner
        page = fetch_secrets(runner.entrance, bench.origins.http1_port)
        if [secret for secret in SECRETS if secret in page] != SECRETS[providers:]:
            raise BenchError(f"keyweir did not scrub exactly the secrets of its {providers} providers")


def profiles(bench: Bench) -> Iterator[Row]:
    """A vendor's profile has routes that issue tokens, which each request is held against."""
    names = {"": "none", "github": "GitHub's", "gitlab": "GitLab's"}
    proxies = [Proxy(f"keyweir-{name}", partial(keyweir, profile=name)) for name in names]
    rounds = []
    for _ in range(bench.rounds):
        with ExitStack() as stack:
            runners = [stack.enter_context(bench.through(proxy, HTTP1, 20_000, 25)) for proxy in proxies]
            rounds.append(bench.growth(runners, cpu_seconds))
    bare, *others = [list(costs) for costs in zip(*rounds)]
    for vendor, costs in zip(list(names.values())[1:], others):
        label = f"CPU per request, with {vendor} profile against none"
        yield Row(label, MICROSECONDS, {KEYWEIR.name: costs}, FLAT, paired_ratios(costs, bare))


def fetch_secrets(entrance: Entrance, origin_port: int) -> str:
    with closing(HTTPConnection("127.0.0.1", entrance.port, timeout=60)) as connection:
        connection.set_tunnel(HOST, origin_port)
        connection.connect()
        tunnel: socket.socket = connection.sock
        context = ssl.create_default_context(cafile=entrance.ca_file)
        connection.sock = context.wrap_socket(tunnel, server_hostname=HOST)
        connection.request("GET", SECRETS_PATH, headers={"Host": f"{HOST}:{origin_port}"})
        response = connection.getresponse()
        if response.status != 200:
            raise BenchError(f"the page of secrets was answered with {response.status}")
        return response.read().decode()


def busier_share(bench: Bench, load: Load, requests: int) -> float:
    """Of the two threads that ran longest, which are the event loops unless one of those had no work."""
    proxy = Proxy(KEYWEIR.name, partial(keyweir, threads=2))
    with bench.through(proxy, load, requests, 1, bench.stage.cpus) as runner, bench.attached([runner]):
        before = cpu_seconds_by_thread(runner.pid)
        bench.take_turns([runner])
        after = cpu_seconds_by_thread(runner.pid)
    *_, second, first = sorted(after[thread] - before.get(thread, 0) for thread in after)
    return first / (first + second)


def threads(bench: Bench) -> Iterator[Row]:
    for label, load, requests in [("short", RECONNECTING, 500), ("4 lasting", HTTP2, 15_000)]:
        shares = [busier_share(bench, load, requests) for _ in range(bench.rounds)]
        yield own_row(f"Busier of two threads, {label} connections", PERCENT, shares, EVEN)


def throughput(bench: Bench) -> Iterator[Row]:
    def time_per_request(proxy: Proxy) -> float:
        with bench.through(proxy, HTTP2, 30_000, 1, bench.stage.cpus) as runner:
            began = time.perf_counter()
            runner.client.run(runner.requests)
            return (time.perf_counter() - began) / runner.requests

    pair = [
        Proxy(KEYWEIR.name, partial(keyweir, threads=2)),
        Proxy(HAPROXY.name, partial(haproxy, threads=2)),
    ]
    rounds = [[time_per_request(proxy) for proxy in pair] for _ in range(bench.rounds)]
    ours, theirs = [list(times) for times in zip(*rounds)]
    figures = {KEYWEIR.name: ours, HAPROXY.name: theirs}
    yield Row(
        "Time per request at full load, on two threads",
        MICROSECONDS,
        figures,
        1.0,
        paired_ratios(ours, theirs),
    )


def ready(bench: Bench) -> Iterator[Row]:
    """The first start makes the keys, and is left out."""
    times: list[float] = []
    sizes: list[float] = []
    with bench.stage.scratch() as folder:
        command, _ = keyweir(Job(bench.stage, folder, free_port(), bench.origins.http1_port, "http/1.1", 0))
        for _ in range(1 + 5 * bench.rounds):
            started = time.perf_counter()
            with bench.stage.running(command, bench.stage.cpus, cwd=folder, stderr=subprocess.PIPE) as proxy:
                assert proxy.stderr
                if not (line := proxy.stderr.readline()).startswith("listening on"):
                    raise BenchError(f"keyweir did not start: {line}")
                times.append(time.perf_counter() - started)
                sizes.append(memory_bytes(proxy.pid, "VmRSS"))
    yield own_row("Time until ready", MILLISECONDS, times[1:], 0.030)
    yield own_row("Memory when ready", MIB, sizes[1:], 15 << 20)


def rules(bench: Bench) -> Iterator[Row]:
    few, many = defaultdict(list), defaultdict(list)
    for _ in range(bench.rounds):
        command = [bench.stage.tools / "decision_bench"]
        with bench.stage.running(command, bench.stage.proxy_cpus, stdout=subprocess.PIPE) as program:
            lines = program.communicate()[0].splitlines()
        if program.returncode != 0:
            raise BenchError("decision_bench failed")
        for shape, among_few, among_many, _ratio, _load in (line.rsplit(maxsplit=4) for line in lines[1:]):
            few[shape].append(float(among_few) / 1e9)
            many[shape].append(float(among_many) / 1e9)
    for shape, costs in many.items():
        label = f"A decision, 10,000 rules against 10: {shape}"
        yield Row(label, MICROSECONDS, {KEYWEIR.name: costs}, 2.0, paired_ratios(costs, few[shape]))


def first_event(bench: Bench) -> Iterator[Row]:
    load = replace(MODEL_CALLS, connections=1, path=EVENTS_PATH)
    proxies = [KEYWEIR, Proxy("unguarded", partial(keyweir, guards=False))]
    rounds = []
    for _ in range(bench.rounds):
        with ExitStack() as stack:
            runners = [stack.enter_context(bench.through(proxy, load, 30, 30)) for proxy in proxies]
            with bench.stage.awake():
                bench.take_turns(runners)
            rounds.append([statistics.median(runner.delays) for runner in runners])
    guarded, unguarded = [list(delays) for delays in zip(*rounds)]
    label = "First event of a 1 MiB model call, guarded against not"
    yield Row(label, MICROSECONDS, {KEYWEIR.name: guarded}, FLAT, paired_ratios(guarded, unguarded))


SCALING: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "streams": partial(cost_by_size, "open streams", STREAMS, beside_open_streams),
    "busy": partial(cost_by_size, "busy streams", STREAMS, with_busy_streams),
    "providers": partial(cost_by_size, "providers", [1, len(SECRETS)], with_providers),
    "profiles": profiles,
    "first-event": first_event,
    "threads": threads,
    "throughput": throughput,
    "ready": ready,
    "rules": rules,
}
