"""The time that ResNet-50 takes to get new weights, beside the time of a new build.

Each ends with a first call, so that work which is put off until then counts.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time

import torch
import torchvision
from timing import print_table, relative_error

import tensorkiln as tk

BOUNDS = {"fp32": 1e-3, "fp16": 1e-2}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=list(BOUNDS), default="fp32")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    models = [torchvision.models.resnet50().eval().to(options.device) for _ in range(2)]
    x = torch.randn(1, 3, 224, 224, device=options.device)
    with torch.no_grad():
        expected = [model(x).cpu() for model in models]

    with tempfile.TemporaryDirectory() as empty_cache:
        start = time.perf_counter()
        engine = tk.compile(
            models[0],
            torch.randn_like(x),
            precision=options.precision,
            check=False,
            cache_dir=empty_cache,
        )
        engine(x).cpu()
        build = time.perf_counter() - start
        times, errors, cpu_start = [], [], time.process_time()
        for run in range(1, options.runs + 1):
            start = time.perf_counter()
            engine.refit(models[run % 2])
            result = engine(x).cpu()
            times.append(time.perf_counter() - start)
            errors.append(relative_error(result, expected[run % 2]))

    cpu = (time.process_time() - cpu_start) / options.runs
    median = statistics.median(times)
    figures = [f"{build:.1f}", f"{median:.2f}", f"{cpu:.2f}", f"{build / median:.0f}x"]
    print_table(
        ["ResNet-50", "Build, s", "Refit, s", "Its CPU time, s", "Build / refit", "Worst error"],
        [[f"{options.device}, {options.precision}", *figures, f"{max(errors):.1e}"]],
    )
    return int(not all(error <= BOUNDS[options.precision] for error in errors))


if __name__ == "__main__":
    sys.exit(main())
