"""What a range of shapes costs: against a fixed engine, for each new shape, and in memory.

FP16 on CUDA and FP32 on the CPU. Exits with 1 if a result at a new shape is outside the bound.
"""

from __future__ import annotations

import argparse
import random
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import workloads
from timing import median_milliseconds, print_table, relative_error

import tensorkiln as tk

RANGES = {
    "resnet50": {0: "1..{batch},3,h=96..320,w=96..320"},
    "bert_base": dict.fromkeys((0, 1), "n=1..{batch},tokens=8..256"),
}


def random_inputs(name: str, largest_batch: int, draw: random.Random) -> tuple[torch.Tensor, ...]:
    batch = draw.randint(1, largest_batch)
    if name == "bert_base":
        ids = torch.randint(1000, 30000, (batch, draw.randint(8, 256)))
        return ids, torch.ones_like(ids)
    return (torch.randn(batch, 3, draw.randint(96, 320), draw.randint(96, 320)),)


def megabytes_in_use(device: str) -> float:
    """The process's resident memory, and the GPU's besides PyTorch's own."""
    used = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
    if device == "cuda":
        free, total = torch.cuda.mem_get_info()
        used += total - free - torch.cuda.memory_reserved()
    return used / 1e6


@torch.no_grad()
def measure(name: str, options: argparse.Namespace) -> tuple[list[str], bool]:
    device, on_gpu = options.target, options.target == "cuda"
    wait: Callable[[], object] = torch.cuda.synchronize if on_gpu else lambda: None
    model = workloads.model(name).to(device)
    example = tuple(x.to(device) for x in workloads.inputs(name, options.batch))
    largest = 4 * options.batch
    shapes = {key: text.format(batch=largest) for key, text in RANGES[name].items()}
    common = {"precision": "fp16" if on_gpu else "fp32", "fallback": False, "check": False}
    fixed = tk.compile(model, example, **common)
    ranged = tk.compile(model, example, shapes=shapes, **common)

    def timed(engine: tk.Engine, inputs: tuple[torch.Tensor, ...], runs: int = 1) -> float:
        return median_milliseconds(lambda: engine(*inputs), wait, warmup=runs // 5, runs=runs)

    # In turns, so that both meet the same load on the machine.
    turns = [
        [timed(each, example, 50 if on_gpu else 5) for each in (fixed, ranged)] for _ in range(5)
    ]
    fixed_ms, ranged_ms = (statistics.median(times) for times in zip(*turns, strict=True))

    draw = random.Random(0)
    seen, costs, memory = {example[0].shape}, [], []
    while len(costs) < options.shapes:
        inputs = tuple(x.to(device) for x in random_inputs(name, largest, draw))
        if inputs[0].shape not in seen:
            seen.add(inputs[0].shape)
            costs.append(timed(ranged, inputs) - timed(ranged, inputs))
            memory.append(megabytes_in_use(device))

    exact = model(*inputs)
    bound = 1e-3
    if on_gpu:
        halves = (x.half() if x.is_floating_point() else x for x in inputs)
        bound = 2 * relative_error(model.half()(*halves), exact)
    half = len(memory) // 2
    row = [
        name,
        f"{fixed_ms:.3f}",
        f"{ranged_ms / fixed_ms:.2f}",
        f"{statistics.median(costs):.1f}",
        f"{statistics.quantiles(costs, n=20)[-1]:.1f}",
        f"{max(memory[:half]):.0f}, {max(memory[half:]):.0f}",
    ]
    return row, relative_error(ranged(*inputs), exact) <= bound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--models", nargs="+", choices=RANGES, default=list(RANGES))
    parser.add_argument("--batch", type=int, default=1, help="the batch that is tuned for")
    parser.add_argument("--shapes", type=int, default=100, help="how many new shapes to run")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False  # The reference is true FP32.

    results = [measure(name, options) for name in options.models]
    print(f"{options.target}, tuned for batch {options.batch}, {options.shapes} new shapes\n")
    header = ["Model", "Fixed, ms", "Range / fixed", "New shape, ms: median", "95th percentile"]
    print_table([*header, "Peak MB in each half"], [row for row, _ in results])
    return 0 if all(is_right for _, is_right in results) else 1


if __name__ == "__main__":
    sys.exit(main())
