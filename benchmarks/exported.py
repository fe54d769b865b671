"""A model that comes through an ONNX file, against the same model straight from PyTorch.

FP16 on CUDA and FP32 on the CPU. Exits with 1 if their results differ by more than rounding.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import workloads
from timing import median_milliseconds, print_table, relative_error

import tensorkiln as tk


@torch.no_grad()
def measure(name: str, options: argparse.Namespace) -> tuple[list[str], bool]:
    on_gpu = options.target == "cuda"
    wait: Callable[[], object] = torch.cuda.synchronize if on_gpu else lambda: None
    model, example = workloads.model(name), workloads.inputs(name, options.batch)
    common = {"target": options.target, "precision": "fp16" if on_gpu else "fp32", "check": False}
    engines = [tk.compile(model, example, fallback=False, **common)]
    for exporter in options.exporters:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            torch.onnx.export(model, example, path, dynamo=exporter == "dynamo", verbose=False)
            engines.append(tk.compile(path, **common))

    inputs = [x.to(options.target) for x in workloads.inputs(name, options.batch)]

    def timed(engine: tk.Engine) -> float:
        return median_milliseconds(lambda: engine(*inputs), wait, 3, 100 if on_gpu else 5)

    # In turns, so that all meet the same load on the machine.
    turns = [list(map(timed, engines)) for _ in range(5)]
    direct, *others = (statistics.median(times) for times in zip(*turns, strict=True))
    expected, *results = (engine(*inputs) for engine in engines)
    agree = all(relative_error(each, expected) <= (2e-2 if on_gpu else 1e-3) for each in results)
    return [name, f"{direct:.3f}", *(f"{each / direct:.2f}" for each in others)], agree


def main() -> int:
    exporters = ["torchscript", "dynamo"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--models", nargs="+", default=["resnet50", "vit_b_16", "bert_base"])
    parser.add_argument("--exporters", nargs="+", choices=exporters, default=exporters)
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()

    results = [measure(name, options) for name in options.models]
    header = ["Model", "From PyTorch, ms", *(f"{each} / that" for each in options.exporters)]
    print(f"{options.target}, batch {options.batch}\n")
    print_table(header, [row for row, _ in results])
    return 0 if all(agree for _, agree in results) else 1


if __name__ == "__main__":
    sys.exit(main())
