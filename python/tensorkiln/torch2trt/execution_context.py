"""The `.context` of a `TRTModule`, which holds its profiler."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import torch

from tensorkiln._engine import Engine
from tensorkiln.torch2trt.refusal import absent


class ExecutionContext:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.profiler: Any = None

    def __getattr__(self, name: str) -> Any:
        raise absent("context", name)

    @contextlib.contextmanager
    def profiled(self) -> Iterator[None]:
        """Waits for what runs inside, and reports it as one layer."""
        self._wait()
        start = time.perf_counter()
        yield
        self._wait()
        self.profiler.report_layer_time("engine", (time.perf_counter() - start) * 1e3)

    def _wait(self) -> None:
        if self.engine.device != "cpu":
            torch.cuda.current_stream(self.engine.device).synchronize()
