"""TensorKiln against eager PyTorch and torch.compile on a GPU, in FP16.

Each case has a process of its own. They compile side by side, and then take turns at the GPU.
Exits with 1 if a result is outside the accuracy bound.
"""

from __future__ import annotations

import argparse
import copy
import dataclasses
import importlib.util
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier, Lock

os.environ["TORCHINDUCTOR_FREEZING"] = "1"
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")

import torch
import workloads
from chart import bar_chart
from timing import median_milliseconds, print_table, relative_error

import tensorkiln as tk

LABELS = {"eager": "Eager", "compile": "torch.compile", "ours": "TensorKiln", "trt": "TensorRT"}


@dataclasses.dataclass
class Result:
    milliseconds: dict[str, float]
    error: float
    pytorch_error: float
    peak_bytes: dict[str, int]
    profile: str

    def speed(self, label: str) -> float:
        """As a multiple of torch.compile's, or without that, of eager PyTorch's."""
        times = self.milliseconds
        return times.get("compile", times["eager"]) / times[label]


def gpu_time(call: Callable[[], object]) -> float:
    return median_milliseconds(call, torch.cuda.synchronize, warmup=20, runs=200)


def pytorch_peak_bytes(model: torch.nn.Module, call: Callable[[], object]) -> int:
    """The weights, and what the allocator must keep once the model is compiled and recorded."""
    weights = sum(each.nbytes for each in model.state_dict().values())
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    for _ in range(3):
        call()
    torch.cuda.empty_cache()
    return weights + torch.cuda.memory_reserved() - before


def engine_peak_bytes(path: Path, x: tuple[torch.Tensor, ...]) -> int:
    """All that the driver gives to a tuned engine, and its result. The GPU must be quiet."""
    free = torch.cuda.mem_get_info()[0]
    engine = tk.load(path)
    result: torch.Tensor = engine(*x)
    return free - torch.cuda.mem_get_info()[0] + result.nbytes


@torch.no_grad()
def measure(name: str, batch: int, options: argparse.Namespace, turn: Lock) -> Result:
    torch.set_num_threads(2)  # The processes share the cores.
    torch.backends.cudnn.allow_tf32 = False  # The reference is true FP32.
    exact = workloads.model(name).cuda()
    half = copy.deepcopy(exact).half()
    example, x = (workloads.half_on_gpu(workloads.inputs(name, batch)) for _ in range(2))
    expected = exact(*(each.float() if each.is_floating_point() else each for each in x))

    # The peers get their best settings: channels last, and cuDNN's own timing.
    peer = copy.deepcopy(half).to(memory_format=torch.channels_last)
    peer_x = [t.contiguous(memory_format=torch.channels_last) if t.dim() == 4 else t for t in x]
    torch.backends.cudnn.benchmark = True
    peers = {"eager": peer}
    if not options.without_compile:
        peers["compile"] = torch.compile(peer, mode="reduce-overhead")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.kiln")
        tk.compile(half, example, tune="none", fallback=False, check=False).save(path)
        peaks = {}
        if "compile" in peers:
            # cuDNN's timing, which needs a quiet GPU, is remembered from this call.
            with turn:
                peer(*peer_x)
                torch.cuda.synchronize()
            peaks["compile"] = pytorch_peak_bytes(peer, lambda: peers["compile"](*peer_x))
        torch.cuda.synchronize()
        options.all_compiled.wait()

        with turn:
            engine = tk.load(path, tune=options.tune)
            times = {label: gpu_time(lambda p=p: p(*peer_x)) for label, p in peers.items()}
            times["ours"] = gpu_time(lambda: engine(*x))
            if importlib.util.find_spec("tensorrt"):
                rival = tk.compile(half, example, target="tensorrt", check=False)
                times["trt"] = gpu_time(lambda: rival(*x))
            ours, theirs = (relative_error(y, expected) for y in (engine(*x), peer(*peer_x)))
            profile = str(tk.profile(engine, x)) if options.profiles else ""
            peaks["ours"] = engine_peak_bytes(path, x)
            engine = rival = None  # Or their memory would be freed during another case's turn.
            return Result(times, ours, theirs, peaks, profile)


def run_case(name: str, batch: int, options: argparse.Namespace, turn: Lock) -> Result:
    barrier: Barrier = options.all_compiled
    try:
        return measure(name, batch, options, turn)
    except BaseException:
        barrier.abort()  # Or the others would wait for ever.
        raise


def report(results: dict[tuple[str, int], Result]) -> None:
    rows = []
    for (name, batch), result in results.items():
        times = [f"{time:.3f}" for time in result.milliseconds.values()]
        errors = [f"{error:.1e}" for error in (result.error, result.pytorch_error)]
        memory = " / ".join(f"{peak / 1e6:.0f}" for peak in reversed(result.peak_bytes.values()))
        rows.append([name, str(batch), *times, f"{result.speed('ours'):.2f}", *errors, memory])
    peers = [LABELS[key] for key in result.milliseconds]
    rest = ["Speed-up", "Our error", "PyTorch's error", "Peak MB, ours / compile"]
    print_table(["Model", "Batch", *peers, *rest], rows)
    for batch in sorted({batch for _, batch in results}):
        speeds = [each.speed("ours") for (_, n), each in results.items() if n == batch]
        print(f"\nGeometric mean at batch {batch}: {statistics.geometric_mean(speeds):.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=workloads.MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--tune", choices=["none", "auto", "full"], default="auto")
    parser.add_argument("--without-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--profiles", type=Path, help="write each engine's profile to this file")
    parser.add_argument("--chart", type=Path, help="draw the speeds in this SVG file")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no GPU here; benchmarks/cpu.py measures the CPU")

    cases = [(name, batch) for name in options.models for batch in options.batches]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        options.all_compiled, turn = manager.Barrier(len(cases)), manager.Lock()
        futures = [pool.submit(run_case, *case, options, turn) for case in cases]
        results = {case: future.result() for case, future in zip(cases, futures, strict=True)}

    machine = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, FP16"
    print(f"{machine}, milliseconds\n")
    report(results)
    if options.profiles:
        texts = [f"{name}, batch {n}\n{each.profile}\n" for (name, n), each in results.items()]
        options.profiles.write_text("\n".join(texts))
    if options.chart:
        panels: dict[str, dict[str, dict[str, float]]] = {}
        for (name, batch), result in results.items():
            speeds = {LABELS[key]: result.speed(key) for key in result.milliseconds}
            panels.setdefault(f"Batch {batch}", {})[name] = speeds
        options.chart.write_text(bar_chart(f"Relative speed: {machine}", panels))
    return 0 if all(each.error <= 2 * each.pytorch_error for each in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
