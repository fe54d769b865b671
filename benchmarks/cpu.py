"""TensorKiln against eager PyTorch on the CPU, in FP32, with the same threads.

Exits with 1 if a result is outside the accuracy bound.
"""

from __future__ import annotations

import argparse
import copy
import sys
import time
from collections.abc import Callable

import torch
import workloads
from timing import median_milliseconds, print_table, relative_error

import tensorkiln as tk

BOUND = 1e-3


def cpu_time(call: Callable[[], object]) -> float:
    time.sleep(0.5)  # The last peer's threads spin for a while.
    return median_milliseconds(call, lambda: None, warmup=3, runs=15)


@torch.no_grad()
def measure(name: str, batch: int) -> tuple[float, float, float]:
    """Eager's time in its faster layout, our time, and our error."""
    model = workloads.model(name)
    engine = tk.compile(
        model, workloads.inputs(name, batch), threads=torch.get_num_threads(), fallback=False
    )
    (x,) = workloads.inputs(name, batch)
    last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    last_x = x.contiguous(memory_format=torch.channels_last)
    eager = min(cpu_time(lambda: model(x)), cpu_time(lambda: last(last_x)))
    return eager, cpu_time(lambda: engine(x)), relative_error(engine(x), model(x))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["resnet18", "resnet50", "densenet121"])
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()

    results = {name: measure(name, options.batch) for name in options.models}
    print(f"{torch.get_num_threads()} threads, PyTorch {torch.__version__}, FP32, milliseconds\n")
    rows = [
        [name, str(options.batch), f"{eager:.1f}", f"{ours:.1f}", f"{eager / ours:.2f}", f"{e:.1e}"]
        for name, (eager, ours, e) in results.items()
    ]
    print_table(["Model", "Batch", "Eager", "TensorKiln", "Speed-up", "Our error"], rows)
    return 0 if all(error <= BOUND for _, _, error in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
