"""Known loads for the first GPU, measured by CUDA's own events. check.py runs these.

usage: loads.py LOAD SECONDS

A load prints __LOAD__ when it begins and __REST__ when it ends, which `otop stat` takes as phases.
Its last line is its own account, as JSON.
"""

import json
import os
import sys
import time
from collections.abc import Callable

import torch

BURST_SECONDS = 0.02
DUTY = 0.3
KERNELS_IN_A_GRAPH = 20
# NVML's samples lag, so the load is set apart from what comes before and after it.
REST_SECONDS = 0.5


class Gpu:
    """Each call of `sin_` is exactly one kernel."""

    def __init__(self) -> None:
        self.large = torch.ones(32 << 20, device="cuda")
        self.small = torch.ones(1, device="cuda")
        self.small.sin_()
        self.large.sin_()
        self.kernels = 0
        self.graph_launches = 0
        self.busy_seconds = 0.0
        one_kernel_seconds = self.time_of(self.large.sin_, 20) / 20
        self.kernels_a_burst = max(1, round(BURST_SECONDS / one_kernel_seconds))

    def time_of(self, launch: Callable[[], object], count: int) -> float:
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(count):
            launch()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000

    def burst(self) -> None:
        self.busy_seconds += self.time_of(self.large.sin_, self.kernels_a_burst)
        self.kernels += self.kernels_a_burst


# A load prepares itself, and returns one step of its work.
Step = Callable[[], None]


def steady(gpu: Gpu) -> Step:
    return gpu.burst


def duty(gpu: Gpu) -> Step:
    def step() -> None:
        gpu.burst()
        time.sleep(BURST_SECONDS * (1 - DUTY) / DUTY)

    return step


def starved(gpu: Gpu) -> Step:
    def step() -> None:
        gpu.small.sin_()
        gpu.kernels += 1
        time.sleep(0.002)

    return step


def launches(gpu: Gpu) -> Step:
    """Launches as fast as the host can, which shows what tracing costs."""

    def step() -> None:
        for _ in range(1000):
            gpu.small.sin_()
        gpu.kernels += 1000

    return step


def graphs(gpu: Gpu) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(KERNELS_IN_A_GRAPH):
            gpu.large.sin_()
    graph.replay()

    def step() -> None:
        gpu.busy_seconds += gpu.time_of(graph.replay, 4)
        gpu.graph_launches += 4
        gpu.kernels += 4 * KERNELS_IN_A_GRAPH

    return step


def profiled(gpu: Gpu) -> Step:
    """torch.profiler takes CUPTI over."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        gpu.time_of(gpu.large.sin_, 20)
    return gpu.burst


LOADS = {load.__name__: load for load in [steady, duty, starved, launches, graphs, profiled]}


def mark(phase: str) -> None:
    """The rests keep each kernel well inside its phase."""
    torch.cuda.synchronize()
    time.sleep(REST_SECONDS)
    print(f"__{phase}__", flush=True)


def main() -> None:
    gpu = Gpu()
    step = LOADS[sys.argv[1]](gpu)
    mark("LOAD")
    time.sleep(0.1)
    start = time.monotonic()
    while time.monotonic() - start < float(sys.argv[2]):
        step()
    torch.cuda.synchronize()
    seconds = time.monotonic() - start
    mark("REST")
    account = {
        "pid": os.getpid(),
        "seconds": seconds,
        "busy_seconds": gpu.busy_seconds,
        "kernels": gpu.kernels,
        "graph_launches": gpu.graph_launches,
    }
    print(json.dumps(account), flush=True)


if __name__ == "__main__":
    main()
