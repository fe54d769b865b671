"""The longest that Ctrl-C can have to wait during a build.

A timer sends a signal every 10 ms, and the longest time between two runs of its handler is taken.
Processor time is that of the building thread, and so leaves out other users of the machine.
"""

from __future__ import annotations

import argparse
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import scale
import torch
import torchvision
from timing import print_table

import tensorkiln as tk


def longest_waits(work: Callable[..., object], *arguments: object, **options: Any) -> list[str]:
    """The whole time of the work, and the longest wait by the clock and by the processor."""
    moments = []

    def note(*_: object) -> None:
        moments.append((time.perf_counter(), time.thread_time()))

    previous = signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        note()
        kept = work(*arguments, **options)
        note()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    del kept
    waits = np.diff(moments, axis=0).max(0)
    return [f"{seconds:.2f}" for seconds in (moments[-1][0] - moments[0][0], *waits)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--gigabytes", type=float, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        chain, large = Path(folder, "chain.onnx"), Path(folder, "large.onnx")
        onnx.save(scale.chain(given.nodes), chain)
        scale.write_large_model(large, given.gigabytes)
        image = torch.randn(1, 3, 224, 224, device=given.device)
        models = {
            "ResNet-50, from PyTorch": (torchvision.models.resnet50().eval().to(image), image),
            f"A chain of {given.nodes:,} nodes": (chain,),
            f"{given.gigabytes:g} GB of weights": (large,),
        }
        options = {"target": given.device, "precision": given.precision, "cache_dir": folder}
        rows = [
            [name, *longest_waits(tk.compile, *model, **options)] for name, model in models.items()
        ]
    print_table(["Model", "Build, s", "Longest wait, s", "In processor time, s"], rows)


if __name__ == "__main__":
    main()
