"""TensorKiln against ONNX Runtime, OpenVINO and eager PyTorch on the CPU, with the same threads.

Exits with 1 if one of our results is outside the accuracy bound.
"""

from __future__ import annotations

import argparse
import copy
import dataclasses
import functools
import importlib.metadata
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import cpu_peers
import numpy as np
import torch
import workloads
from timing import median_milliseconds, print_table, relative_error

import tensorkiln as tk

BOUND = 1e-3
PEERS = ("Eager", "ONNX Runtime", "OpenVINO")
Calls = dict[str, Callable[[], object]]


@dataclasses.dataclass
class Case:
    model: str
    batch: int
    milliseconds: dict[str, float]
    errors: dict[str, float]
    megabytes: dict[str, float]

    def ratio(self, slower: str, faster: str) -> float:
        return self.milliseconds[slower] / self.milliseconds[faster]

    @property
    def speed_up(self) -> float:
        return min(self.ratio(peer, "Ours") for peer in PEERS)

    @property
    def is_accurate(self) -> bool:
        errors = self.errors
        return errors["Ours"] <= BOUND and errors["BF16"] <= 2 * errors["Eager BF16"]


def in_turns(calls: Calls, rounds: int) -> dict[str, float]:
    """Milliseconds. The calls take turns, so that a busy minute falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(rounds):
        for name, call in calls.items():
            time.sleep(0.1)  # The last peer's threads spin for a while.
            first = median_milliseconds(call, lambda: None, warmup=int(turn == 0), runs=1)
            runs = min(15, int(300 / first))
            times[name].append(median_milliseconds(call, lambda: None, 0, runs) if runs else first)
    return {name: statistics.median(each) for name, each in times.items()}


def export_onnx(model: torch.nn.Module, inputs: Sequence[torch.Tensor], path: Path) -> None:
    # With gradients on, attention is traced as operators that ONNX has.
    with torch.enable_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, tuple(inputs), path, opset_version=20, dynamo=False)


def peak_megabytes(model: Path, inputs: Path, threads: int) -> float:
    command = [sys.executable, cpu_peers.__file__, str(model), str(inputs), str(threads)]
    return float(subprocess.check_output(command))


def eager_calls(model: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> Calls:
    calls: Calls = {"Eager": lambda: model(*inputs)}
    if sum(isinstance(layer, torch.nn.Conv2d) for layer in model.modules()) > 1:
        last = copy.deepcopy(model).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        image = inputs[0].contiguous(memory_format=torch.channels_last)
        calls["Channels last"] = lambda: last(image)
    return calls


def product_calls(threads: int) -> Calls:
    """The yardstick for scaling: PyTorch's product of two large matrices."""
    matrix = torch.randn(1536, 1536)

    def multiply(count: int) -> None:
        torch.set_num_threads(count)
        matrix @ matrix
        torch.set_num_threads(threads)

    return {"Product": lambda: multiply(threads), "Product, one": lambda: multiply(1)}


@torch.no_grad()
def measure(name: str, batch: int, threads: int, rounds: int, folder: Path) -> Case:
    model = workloads.model(name)
    examples, inputs = workloads.inputs(name, batch), workloads.inputs(name, batch)
    arrays = [each.numpy() for each in inputs]
    kiln, onnx, npz = (folder / f"model.{suffix}" for suffix in ("kiln", "onnx", "npz"))
    build = functools.partial(tk.compile, model, examples, fallback=False, check=False)
    build(target="cpu", threads=threads).save(kiln)
    halves = build(target="cpu", threads=threads, precision="bf16")
    export_onnx(model, examples, onnx)
    np.savez(npz, *arrays)
    runtimes = {
        "ONNX Runtime": cpu_peers.onnx_runtime(onnx, threads),
        "OpenVINO": cpu_peers.openvino(onnx, threads),
        "Ours": cpu_peers.tensorkiln(kiln, threads),
        "BF16": lambda given: halves(*given),
    }
    expected = model(*inputs)
    errors = {
        label: relative_error(torch.from_numpy(call(arrays)), expected)
        for label, call in runtimes.items()
    }
    narrow = [each.bfloat16() if each.is_floating_point() else each for each in inputs]
    errors["Eager BF16"] = relative_error(copy.deepcopy(model).bfloat16()(*narrow), expected)

    calls = eager_calls(model, inputs)
    if batch == 1:
        runtimes["Ours, one"] = cpu_peers.tensorkiln(kiln, 1)
        calls |= product_calls(threads)
    calls |= {label: functools.partial(call, arrays) for label, call in runtimes.items()}
    times = in_turns(calls, rounds)
    times["Eager"] = min(times["Eager"], times.get("Channels last", times["Eager"]))
    files = {"ONNX Runtime": onnx, "Ours": kiln}
    memory = {label: peak_megabytes(path, npz, threads) for label, path in files.items()}
    return Case(name, batch, times, errors, memory)


def one_operator(threads: int, folder: Path) -> dict[str, float]:
    """Microseconds for a call of a ReLU on 16 numbers."""
    model, x = torch.nn.ReLU().eval(), torch.randn(1, 16)
    array = x.numpy()
    engine = tk.compile(model, (x,), target="cpu", threads=threads)
    export_onnx(model, (x,), folder / "relu.onnx")
    peer = cpu_peers.onnx_runtime(folder / "relu.onnx", threads)
    calls: Calls = {
        "Ours, torch tensor": lambda: engine(x),
        "Ours, NumPy array": lambda: engine(array),
        "ONNX Runtime": lambda: peer([array]),
        "Eager": lambda: model(x),
    }
    return {
        name: statistics.median(timeit.repeat(call, number=2000, repeat=9)) / 2000 * 1e6
        for name, call in calls.items()
    }


def report(cases: Sequence[Case]) -> None:
    columns = (*PEERS, "Ours", "BF16")
    print_table(
        ["Model", "Batch", *columns, "Ours / best peer", "BF16 / ours"],
        [
            [
                case.model,
                str(case.batch),
                *(f"{case.milliseconds[each]:.1f}" for each in columns),
                f"{case.speed_up:.2f}",
                f"{case.ratio('Ours', 'BF16'):.2f}",
            ]
            for case in cases
        ],
    )
    speed_ups = [case.speed_up for case in cases]
    halves = statistics.geometric_mean(case.ratio("Ours", "BF16") for case in cases)
    print(
        f"\nGeometric mean {statistics.geometric_mean(speed_ups):.2f}, "
        f"worst {min(speed_ups):.2f}; BF16 {halves:.2f}\n"
    )
    errors = ("Ours", "ONNX Runtime", "OpenVINO", "BF16", "Eager BF16")
    print_table(
        ["Model", "Batch", *(f"Error: {each}" for each in errors), "MB: ours", "MB: ONNX Runtime"],
        [
            [case.model, str(case.batch), *(f"{case.errors[each]:.1e}" for each in errors)]
            + [f"{case.megabytes[each]:.0f}" for each in ("Ours", "ONNX Runtime")]
            for case in cases
        ],
    )
    print()
    scalings = {
        case.model: (case.ratio("Ours, one", "Ours"), case.ratio("Product, one", "Product"))
        for case in cases
        if case.batch == 1
    }
    print_table(
        ["Model, batch 1", "All threads / one", "A large product", "Share"],
        [[name, f"{a:.2f}", f"{b:.2f}", f"{a / b:.0%}"] for name, (a, b) in scalings.items()],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=workloads.MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ("torch", "onnxruntime", "openvino")
    versions = ", ".join(f"{each} {importlib.metadata.version(each)}" for each in packages)
    print(f"{''.join(processor[:1])}, {torch.backends.cpu.get_cpu_capability()}, ", end="")
    print(f"{options.threads} threads; {versions}; milliseconds\n")
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            measure(name, batch, options.threads, options.rounds, Path(folder))
            for name in options.models
            for batch in options.batches
        ]
        calls = one_operator(options.threads, Path(folder))
    report(cases)
    print()
    print_table(["One operator", "us"], [[name, f"{us:.1f}"] for name, us in calls.items()])
    return 0 if all(case.is_accurate for case in cases) else 1


if __name__ == "__main__":
    sys.exit(main())
