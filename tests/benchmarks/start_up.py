"""The CPU time of commands that do little but start, and how soon the MCP server answers."""

import json
import statistics
import subprocess
import time

from tests.benchmarks.measuring import SKILLTRIAL, Row, cost_of, median_cpu
from tests.support.suites import case, make_skill

_CLIENT = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
_OPENING = [
    {"id": 1, "method": "initialize", "params": _CLIENT},
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/list"},
    {"id": 3, "method": "ping"},
]


def seconds_to_each_answer():
    started, seconds = time.perf_counter(), []
    with subprocess.Popen([f"{SKILLTRIAL}-mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for message in _OPENING:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                assert "result" in json.loads(server.stdout.readline())
                seconds.append(time.perf_counter() - started)
    return seconds


def rows(folder, quick):
    skill = make_skill(folder, {f"case-{number}": case(f"Greet guest {number}.") for number in range(10)})
    assert cost_of(SKILLTRIAL, "validate", skill, "--json").json["cases"] == 10
    yield Row("`--help`, CPU", median_cpu(SKILLTRIAL, "--help"), "{:.2f} s", 0.2)
    yield Row("`claude plugin eval --help`, CPU", median_cpu("claude", "plugin", "eval", "--help"), "{:.2f} s")
    yield Row("`validate` of 10 cases, CPU", median_cpu(SKILLTRIAL, "validate", skill), "{:.2f} s", 0.7)
    initialized, listed, loaded = map(
        statistics.median, zip(*(seconds_to_each_answer() for _ in range(5)), strict=True)
    )
    yield Row("`skilltrial-mcp`, until it answers `initialize`", initialized, "{:.2f} s", 0.2)
    yield Row("The same, until it has listed its tools", listed, "{:.2f} s", 0.2)
    yield Row("The same, until it is ready for a call", loaded, "{:.2f} s")
