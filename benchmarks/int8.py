"""INT8 against TensorKiln's own FP16 on a GPU, or its own FP32 on the CPU.

Seeded networks magnify rounding far more than trained ones, whose accuracy is in docs/precision.md.
Exits with 1 if the error is above twice that of PyTorch with each layer's operands rounded to INT8.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import sys
from pathlib import Path

import torch
import workloads
from timing import median_milliseconds, print_table, relative_error

import tensorkiln as tk

ROUNDS = 5


def processor() -> str:
    """Its instructions for 8-bit products decide the ratio."""
    words = set(Path("/proc/cpuinfo").read_text().split())
    found = sorted(words & {"avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm"})
    return f"CPU with {', '.join(found) or 'no VNNI or dot-product instructions'}"


def simulated(model: torch.nn.Module) -> torch.nn.Module:
    def rounded(x: torch.Tensor, largest: torch.Tensor) -> torch.Tensor:
        step = largest.clamp(min=1e-30) / 127
        return (x / step).round() * step

    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            weight = layer.weight
            weight.copy_(rounded(weight, weight.abs().amax(tuple(range(1, weight.dim())), True)))
            layer.register_forward_pre_hook(lambda _, args: rounded(args[0], args[0].abs().max()))
    return model


def times_of(engines: list[tk.Engine], x: torch.Tensor) -> list[float]:
    """The engines take turns, so that a change in the machine's speed reaches both."""
    wait = torch.cuda.synchronize if x.is_cuda else lambda: None
    warmup, runs = (20, 100) if x.is_cuda else (1, 3)

    def time(engine: tk.Engine) -> float:
        return median_milliseconds(lambda: engine(x), wait, warmup, runs)

    rounds = [[time(engine) for engine in engines] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--models", nargs="+", default=["resnet50"])
    parser.add_argument("--batch", type=int, help="by default 32 on a GPU and 1 on the CPU")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--plans", action="store_true", help="print each INT8 engine's plan")
    options = parser.parse_args()
    on_gpu = options.target == "cuda"
    batch = options.batch or (32 if on_gpu else 1)
    baseline = "fp16" if on_gpu else "fp32"

    rows, is_right = [], True
    for name in options.models:
        model = workloads.model(name)
        settings = {"target": options.target, "threads": options.threads, "check": False}
        example = workloads.inputs(name, batch)
        samples = [workloads.inputs(name, 8) for _ in range(4)]
        engines = [
            tk.compile(model, example, precision=baseline, **settings),
            tk.compile(model, example, precision="int8", calibration=samples, **settings),
        ]
        if options.plans:
            print(engines[1].plan)
        (x,) = workloads.inputs(name, batch)
        before, after = times_of(engines, x.to(options.target))
        expected = model(x)
        error = relative_error(engines[1](x.to(options.target)).cpu(), expected)
        pytorch_error = relative_error(simulated(model)(x), expected)
        is_right &= error <= 2 * pytorch_error
        times = [f"{before:.3f}", f"{after:.3f}", f"{before / after:.2f}"]
        rows.append([name, str(batch), *times, f"{error:.1e}", f"{pytorch_error:.1e}"])

    print(f"{torch.cuda.get_device_name() if on_gpu else processor()}, milliseconds\n")
    header = [
        "Model",
        "Batch",
        baseline.upper(),
        "INT8",
        "Speed-up",
        "Our error",
        "Simulated error",
    ]
    print_table(header, rows)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
