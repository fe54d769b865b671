"""TensorKiln against eager PyTorch and torch.compile on a GPU, in FP16.

Each case has a process of its own. They compile side by side, and then take turns at the GPU.
Exits with 1 if a result is outside the accuracy bound.
"""

from __future__ import annotations

import argparse
import copy
import dataclasses
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier, Lock

os.environ["TORCHINDUCTOR_FREEZING"] = "1"
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")

import torch
import workloads
from timing import median_milliseconds, print_table, relative_error

import tensorkiln as tk


@dataclasses.dataclass
class Result:
    milliseconds: dict[str, float]
    error: float
    pytorch_error: float
    tuning_seconds: float
    plan: str


def gpu_time(call: Callable[[], object]) -> float:
    return median_milliseconds(call, torch.cuda.synchronize, warmup=20, runs=200)


def on_gpu(inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(x.cuda().half() if x.is_floating_point() else x.cuda() for x in inputs)


@torch.no_grad()
def measure(name: str, batch: int, options: argparse.Namespace, turn: Lock) -> Result:
    torch.set_num_threads(2)  # The processes share the cores.
    torch.backends.cudnn.allow_tf32 = False  # The reference is true FP32.
    exact = workloads.model(name).cuda()
    half = copy.deepcopy(exact).half()
    example, x = (on_gpu(workloads.inputs(name, batch)) for _ in range(2))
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
        if "compile" in peers:
            # cuDNN's timing, which needs a quiet GPU, is remembered from this call.
            with turn:
                peer(*peer_x)
                torch.cuda.synchronize()
            peers["compile"](*peer_x)
        torch.cuda.synchronize()
        options.all_compiled.wait()

        with turn:
            start = time.perf_counter()
            engine = tk.load(path, tune=options.tune)
            tuning_seconds = time.perf_counter() - start
            times = {label: gpu_time(lambda p=p: p(*peer_x)) for label, p in peers.items()}
            times["ours"] = gpu_time(lambda: engine(*x))
            errors = (relative_error(y, expected) for y in (engine(*x), peer(*peer_x)))
            return Result(times, *errors, tuning_seconds, str(engine.plan))


def run_case(name: str, batch: int, options: argparse.Namespace, turn: Lock) -> Result:
    barrier: Barrier = options.all_compiled
    try:
        return measure(name, batch, options, turn)
    except BaseException:
        barrier.abort()  # Or the others would wait for ever.
        raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=workloads.MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--tune", choices=["none", "auto", "full"], default="auto")
    parser.add_argument("--without-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--plans", type=Path, help="write each engine's plan to this file")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no GPU here; benchmarks/cpu.py measures the CPU")

    cases = [(name, batch) for name in options.models for batch in options.batches]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        options.all_compiled, turn = manager.Barrier(len(cases)), manager.Lock()
        futures = [pool.submit(run_case, *case, options, turn) for case in cases]
        results = [future.result() for future in futures]

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, FP16, milliseconds\n")
    rows = []
    for (name, batch), result in zip(cases, results, strict=True):
        times = result.milliseconds
        compiled = times.get("compile")
        speeds = [
            f"{times[key]:.3f}" if key in times else "-" for key in ("eager", "compile", "ours")
        ]
        ratio = f"{compiled / times['ours']:.2f}" if compiled else "-"
        errors = [f"{error:.1e}" for error in (result.error, result.pytorch_error)]
        rows.append([name, str(batch), *speeds, ratio, *errors, f"{result.tuning_seconds:.1f}"])
    header = ["Model", "Batch", "Eager", "torch.compile", "TensorKiln", "Speed-up"]
    print_table([*header, "Our error", "PyTorch's error", "Tuning, s"], rows)
    if options.plans:
        options.plans.write_text("\n\n".join(result.plan for result in results) + "\n")
    return 0 if all(result.error <= 2 * result.pytorch_error for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
