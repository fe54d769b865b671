"""What an FP16 engine costs on a GPU besides its kernels: building, loading and calling.

Each figure comes from a new process, in which PyTorch and CUDA are already initialised.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
import workloads
from timing import print_table

import tensorkiln as tk

T = TypeVar("T")


def build_seconds(name: str, batch: int, folder: Path) -> float:
    model = workloads.model(name).cuda().half()
    example = workloads.half_on_gpu(workloads.inputs(name, batch))
    start = time.perf_counter()
    engine = tk.compile(model, example, cache_dir=folder)
    seconds = time.perf_counter() - start
    engine.save(folder / "model.kiln")
    return seconds


def load_and_call_seconds(name: str, batch: int, folder: Path) -> tuple[float, float]:
    """Until the first result, and the host's time for a call that it does not wait for."""
    x = workloads.half_on_gpu(workloads.inputs(name, batch))
    torch.cuda.synchronize()
    start = time.perf_counter()
    engine = tk.load(folder / "model.kiln", cache_dir=folder)
    engine(*x)
    torch.cuda.synchronize()
    loading = time.perf_counter() - start

    calls = []
    for _ in range(300):
        start = time.perf_counter()
        engine(*x)
        calls.append(time.perf_counter() - start)
        torch.cuda.synchronize()
    return loading, statistics.median(calls)


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["resnet50", "bert_base"])
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no GPU here")

    rows = []
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            case = name, options.batch, Path(folder)
            cold, warm = (in_new_process(build_seconds, *case) for _ in range(2))
            loading, call = in_new_process(load_and_call_seconds, *case)
        rows.append([name, f"{cold:.1f}", f"{warm:.1f}", f"{loading:.2f}", f"{call * 1e6:.1f}"])
    header = ["Build, empty cache, s", "Build, warm cache, s", "Load and first result, s"]
    print_table(["Model", *header, "Host time of a call, us"], rows)


if __name__ == "__main__":
    main()
