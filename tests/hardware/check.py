#!/usr/bin/env python3
"""Holds otop against CUDA's events and nvidia-smi, on a real NVIDIA GPU that is otherwise idle.

It needs the otop binary and PyTorch, and takes under five minutes. It prints a verdict a line,
keeps what otop said in a folder, and ends with 1 if any check failed. Only the checks of --cuda
need root.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
LOADS = Path(__file__).with_name("loads.py")
MIB = 1 << 20
LONGEST_STEP_SECONDS = 90
TICKS = 5


@dataclass
class Bench:
    otop: str
    folder: Path
    # The GPU that the loads run on.
    uuid: str
    failures: int = 0

    def say(self, word: str, text: str) -> None:
        line = f"{word:<5} {text}"
        print(line, flush=True)
        with (self.folder / "verdicts.txt").open("a") as file:
            print(line, file=file)

    def verdict(self, is_right: bool, text: str) -> None:
        self.failures += not is_right
        self.say("ok" if is_right else "FAIL", text)

    def near(self, what: str, found: float | None, truth: float, tolerance: float) -> None:
        shown = "unknown" if found is None else f"{found:.6g}"
        is_right = found is not None and abs(found - truth) <= tolerance
        self.verdict(is_right, f"{what}: {shown}, and truly {truth:.6g} (within {tolerance:.3g})")

    def ask(self, name: str, arguments: str) -> list[Json]:
        """Runs otop on the GPU, and keeps the lines of JSON that it prints."""
        output = run([self.otop, *arguments.split(), "--format", "json", "--device", self.uuid])
        (self.folder / f"{name}.json").write_text(output)
        return [json.loads(line) for line in output.splitlines()]

    def stat(self, name: str, options: str, command: list[str]) -> tuple[Json, Json]:
        """Returns otop's report, and the load's own account."""
        otop = [self.otop, "stat", *options.split(), "--format", "json", "--device", self.uuid]
        result = finished([*otop, "--", *command])
        report = result.stderr.splitlines()[-1]
        (self.folder / f"{name}.json").write_text(report)
        return json.loads(report), last_json(result.stdout)

    @contextmanager
    def recording(self, name: str) -> Iterator[None]:
        path = self.folder / f"{name}.otop"
        recorder = subprocess.Popen([self.otop, "record", "-o", path], stderr=subprocess.DEVNULL)
        try:
            yield
        finally:
            recorder.terminate()
            recorder.wait(LONGEST_STEP_SECONDS)

    def smi(self, *fields: str) -> list[float | None]:
        query = [f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
        cells = run(["nvidia-smi", "--id", self.uuid, *query]).split(",")
        return [None if "N/A" in cell else float(cell) for cell in cells]


def finished(command: list[str]) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, capture_output=True, text=True, timeout=LONGEST_STEP_SECONDS)
    if result.returncode != 0:
        said = result.stderr.strip()[-300:]
        raise RuntimeError(f"{shlex.join(command)} ended with {result.returncode}: {said}")
    return result


def run(command: list[str]) -> str:
    return finished(command).stdout


def last_json(output: str) -> Json:
    return json.loads(output.splitlines()[-1])


def load(name: str, seconds: float) -> list[str]:
    return [sys.executable, str(LOADS), name, str(seconds)]


@contextmanager
def running(name: str, count: int = 1) -> Iterator[list[int]]:
    """Gives the pids of some processes, once each has been running the load for a second."""
    command = load(name, LONGEST_STEP_SECONDS)
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    try:
        for process in processes:
            if process.stdout is None or "__LOAD__" not in process.stdout.readline():
                raise RuntimeError(f"the load {name} did not start")
        time.sleep(1)
        yield [process.pid for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def load_phase(report: Json) -> Json:
    return next(phase for phase in report["phases"] if phase["name"] == "LOAD")


def sm_seconds(window: Json) -> float | None:
    busy_ns = window["engines"].get("sm", {}).get("busy_ns")
    return None if busy_ns is None else busy_ns / 1e9


def percent_of(tick: Json, pid: int) -> float | None:
    return next((row["busy_percent"] for row in tick["processes"] if row["pid"] == pid), None)


def mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.mean(known) if len(known) == len(values) else None


def steady_load(bench: Bench) -> None:
    with bench.recording("steady"), running("steady") as (pid,):
        ticks = bench.ask("steady-list", f"list --count {TICKS}")
        truths = bench.smi("utilization.gpu", "memory.used", "power.draw", "temperature.gpu")
        busy = bench.ask("steady-busy", f"busy --exclude-pid {pid} --interval 2s")[0]["devices"][0]
        fast_ticks = bench.ask("steady-fast-list", "list --interval 50ms --count 40")

    device = ticks[-1]["devices"][0]
    used_bytes = device["memory_used_bytes"]
    for what, found, truth, tolerance in [
        ("load in %", device["busy_percent"], truths[0], 5),
        ("memory in MiB", None if used_bytes is None else used_bytes / MIB, truths[1], 16),
        ("power in W", device["power_watts"], truths[2], 0.1 * (truths[2] or 0)),
        ("temperature in C", device["temperature_celsius"], truths[3], 3),
    ]:
        if truth is None:
            bench.say("skip", f"list, {what}: nvidia-smi has none")
        else:
            bench.near(f"list, {what}", found, truth, tolerance)
    if any(row["host_pid"] for row in ticks[-1]["processes"]):
        bench.say("note", "this driver gives a container the host's pids, so processes have no name")
    own_percent = mean([percent_of(tick, pid) for tick in ticks])
    bench.near("list, the process's load in %", own_percent, truths[0] or 100, 5)
    # The first ticks may come before the driver's first sample.
    in_ticks = sum((percent_of(tick, pid) or 0) > 80 for tick in fast_ticks[10:])
    bench.near("list at 50 ms, ticks with the process's load", in_ticks, len(fast_ticks) - 10, 0)
    bench.near("busy, my own load in %", busy["mine_percent"], truths[0] or 100, 10)
    bench.near("busy, the others' load in %", busy["others_percent"], 0, 5)


def two_processes(bench: Bench) -> None:
    with bench.recording("two"), running("steady", count=2) as pids:
        ticks = bench.ask("two-list", f"list --count {TICKS}")
    for pid in pids:
        percent = mean([percent_of(tick, pid) for tick in ticks])
        bench.near("list, the load of one of two processes in %", percent, 50, 20)
    excesses = []
    for tick in ticks:
        together = sum(percent_of(tick, pid) or 0 for pid in pids)
        excesses.append(max(0, together - tick["devices"][0]["busy_percent"]))
    bench.near("list, by how much two processes exceed their GPU in %", max(excesses), 0, 0.1)


def totals(bench: Bench) -> None:
    for name, interval in [("steady", "50ms"), ("duty", "100ms"), ("duty", "2s")]:
        report, truth = bench.stat(f"{name}-{interval}", f"--interval {interval}", load(name, 8))
        what = f"stat at {interval}, seconds of the load {name}"
        seconds = truth["busy_seconds"]
        bench.near(what, sm_seconds(load_phase(report)), seconds, 0.1 * seconds + 0.2)


def kernels(bench: Bench) -> None:
    for name in ["duty", "graphs"]:
        report, truth = bench.stat(f"{name}-kernels", "--kernels", load(name, 4))
        phase = load_phase(report)
        if phase["kernels"] is None:
            bench.verdict(False, f"--kernels gave none: {report['notes']}")
            return
        top = phase["kernels"][0]
        seconds = truth["busy_seconds"]
        gap_seconds = phase["kernel_summary"]["gap_ns"] / 1e9
        bench.verdict("sin" in top["name"], f"--kernels, {name}, the top name: {top['name'][:70]}")
        bench.near(f"--kernels, {name}, kernels", top["count"], truth["kernels"], 0)
        bench.near(f"--kernels, {name}, seconds", sm_seconds(phase), seconds, 0.05 * seconds)
        bench.near(f"--kernels, {name}, idle seconds", gap_seconds, truth["seconds"] - seconds, 0.3)
        bench.verdict(report["complete"], f"--kernels, {name}, is complete; {report['notes']}")


def brief_processes(bench: Bench) -> None:
    path = str(bench.folder / "brief.otop")
    three = ["sh", "-c", 'for run in 1 2 3; do "$@"; done', "sh", *load("steady", 0.1)]
    output = run([bench.otop, "record", "--kernels", "-o", path, "--", *three])
    rows = bench.ask("brief-list", f"list --from {path}")[0]["processes"]
    truths = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    traced = [row["pid"] for row in rows if (row["jobs"] or 0) >= truths[0]["kernels"] / 2]
    seen = sum(truth["pid"] in traced for truth in truths)
    bench.near("record --kernels, brief processes", seen, 3, 0)


def another_profiler(bench: Bench) -> None:
    report, truth = bench.stat("profiled", "--kernels", load("profiled", 5))
    seen = sum(kernel["count"] for kernel in load_phase(report)["kernels"] or [])
    is_honest = seen == truth["kernels"] or not report["kernel_summary"]["complete"]
    text = f"{seen} of {truth['kernels']} kernels; {report['notes']}"
    bench.verdict(is_honest, f"--kernels beside torch.profiler has all or says why not: {text}")


def calls(bench: Bench) -> None:
    if os.geteuid() != 0:
        bench.say("skip", "--cuda: it needs root")
        return
    report, truth = bench.stat("starved-cuda", "--cuda", load("starved", 4))
    api = load_phase(report)["api"]
    if api is None:
        bench.say("skip", f"--cuda: it does not work here: {report['notes']}")
        return
    bench.near("--cuda, launches", api["launches"], truth["kernels"], 0)
    bench.verdict(api["verdict"] == "host", f"--cuda, a starved GPU: {api['verdict']}")
    report, truth = bench.stat("graphs-cuda", "--cuda", load("graphs", 4))
    api = load_phase(report)["api"]
    bench.near("--cuda, graph launches", api["graph_launches"], truth["graph_launches"], 0)
    bench.verdict(api["verdict"] == "gpu", f"--cuda, a full GPU: {api['verdict']}")


def costs(bench: Bench) -> None:
    def microseconds(truth: Json) -> float:
        return 1e6 * truth["seconds"] / truth["kernels"]

    alone = microseconds(last_json(run(load("launches", 2))))
    for option in ["--kernels", "--cuda"] if os.geteuid() == 0 else ["--kernels"]:
        traced = microseconds(bench.stat(f"cost{option[1:]}", option, load("launches", 2))[1])
        bench.say("note", f"{option}: a launch takes {traced:.2f} us, and {alone:.2f} us without")


CHECKS: list[Callable[[Bench], None]] = [
    steady_load,
    two_processes,
    totals,
    kernels,
    brief_processes,
    another_profiler,
    calls,
    costs,
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("otop", help="the otop binary")
    parser.add_argument("--gpu", default="0", help="the GPU's index in nvidia-smi (default: 0)")
    parser.add_argument("--keep", type=Path, help="a new folder for the results")
    arguments = parser.parse_args()
    if shutil.which(arguments.otop) is None:
        parser.error(f"{arguments.otop} is no program: give the path of otop's binary")
    if shutil.which("nvidia-smi") is None:
        parser.error("nvidia-smi is missing: this needs an NVIDIA GPU and its driver")
    try:
        query = ["--query-gpu=uuid,name,driver_version", "--format=csv,noheader"]
        description = run(["nvidia-smi", "--id", arguments.gpu, *query]).strip()
        uuid = description.split(",")[0]
        os.environ["CUDA_VISIBLE_DEVICES"] = uuid
        run([sys.executable, "-c", "import torch; torch.ones(1, device='cuda')"])
        folder = arguments.keep or Path(time.strftime("otop-check-%Y%m%d-%H%M%S"))
        folder.mkdir(parents=True)
    except (OSError, RuntimeError) as error:
        parser.error(f"this needs a GPU, PyTorch with CUDA, and a new folder: {error}")

    bench = Bench(arguments.otop, folder, uuid)
    bench.say("note", f"{description}; {run([bench.otop, '--version']).strip()}")
    for check in CHECKS:
        try:
            check(bench)
        # One check that breaks must not cost the others.
        except Exception as error:
            bench.verdict(False, f"{check.__name__} broke off: {error!r}")
    print(f"{bench.failures} failed. The recordings and reports are in {folder}.")
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
