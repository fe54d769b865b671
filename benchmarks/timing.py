"""How every benchmark times a call and judges a result."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence

import torch


def median_milliseconds(
    call: Callable[[], object], wait: Callable[[], object], warmup: int, runs: int
) -> float:
    """Wall time of one call from Python, with the device idle before and finished after."""
    for _ in range(warmup):
        call()
    times = []
    for _ in range(runs):
        wait()
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def relative_error(result: torch.Tensor, expected: torch.Tensor) -> float:
    return float((result.double() - expected.double()).norm() / expected.double().norm())


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """In Markdown, as the docs have it."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
