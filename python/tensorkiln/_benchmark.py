"""Latency and throughput of an engine."""

import contextlib
import dataclasses
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tensorkiln._engine import Engine, expect_engine
from tensorkiln._errors import InputError
from tensorkiln._page import Report
from tensorkiln._signature import example_arguments

_WARM_UP_CALLS = 3
_FEWEST_CALLS = 5


@dataclasses.dataclass(frozen=True)
class Benchmark(Report):
    """A latency runs from the call until its results are ready."""

    median_ms: float
    p90_ms: float
    p99_ms: float
    #: Calls a second, over all threads.
    throughput: float
    calls: int
    concurrency: int

    def _finding(self) -> tuple[str, object]:
        return "benchmark", dataclasses.asdict(self)

    def __str__(self) -> str:
        return (
            f"median {self.median_ms:.3f} ms, p90 {self.p90_ms:.3f} ms, p99 {self.p99_ms:.3f} ms; "
            f"{self.throughput:.1f} calls/s ({self.calls} calls, {self.concurrency} at a time)"
        )


@contextlib.contextmanager
def _own_stream(engine: Engine) -> Iterator[Callable[[], None]]:
    """Gives this thread a stream, and yields the function that waits for it."""
    torch = sys.modules.get("torch")
    if engine.device == "cpu" or torch is None or not torch.cuda.is_initialized():
        yield lambda: None  # With tensors in host memory, the call itself waits.
        return
    torch.cuda.synchronize(engine.device)
    stream = torch.cuda.Stream(engine.device)
    with torch.cuda.stream(stream):
        yield stream.synchronize


def benchmark(
    engine: Engine,
    inputs: object,
    concurrency: int = 1,
    *,
    kwargs: Mapping[str, Any] | None = None,
    seconds: float = 1.0,
) -> Benchmark:
    """Calls `engine(*inputs, **kwargs)` from `concurrency` threads for about `seconds`."""
    expect_engine(engine)
    if not isinstance(concurrency, int) or concurrency < 1:
        raise InputError(f"concurrency must be an integer of 1 or more; got {concurrency!r}")
    args, named = example_arguments(inputs), kwargs or {}
    warmed_up = threading.Barrier(concurrency)

    def measure() -> list[float]:
        """The times at which the first call started and each call ended."""
        with _own_stream(engine) as wait:
            try:
                for _ in range(_WARM_UP_CALLS):
                    engine(*args, **named)
                wait()
            finally:
                warmed_up.wait()
            times = [time.perf_counter()]
            while len(times) <= _FEWEST_CALLS or times[-1] - times[0] < seconds:
                engine(*args, **named)
                wait()
                times.append(time.perf_counter())
            return times

    with ThreadPoolExecutor(concurrency) as pool:
        runs = [run.result() for run in [pool.submit(measure) for _ in range(concurrency)]]
    latencies = np.concatenate([np.diff(times) for times in runs])
    elapsed = max(times[-1] for times in runs) - min(times[0] for times in runs)
    median, p90, p99 = map(float, np.percentile(latencies * 1e3, [50, 90, 99]))
    return Benchmark(median, p90, p99, len(latencies) / elapsed, len(latencies), concurrency)
