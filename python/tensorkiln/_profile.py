"""Where an engine's time goes."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

from tensorkiln import _native
from tensorkiln._engine import Engine, expect_engine
from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, path_text
from tensorkiln._page import Report
from tensorkiln._runner import Runner
from tensorkiln._signature import example_arguments


@dataclasses.dataclass(frozen=True)
class Call:
    """A call in the user's program, or a node of a model file."""

    operator: str
    module: str
    file: str
    line: int


@dataclasses.dataclass(frozen=True)
class KernelProfile:
    """One kernel's share of a call. A kernel in a loop counts all its trips."""

    #: The calls whose work it does.
    calls: tuple[Call, ...]
    #: Its number in `engine.plan`.
    index: int
    #: Such as "conv+add+max".
    work: str
    result: str
    kernel: str
    microseconds: float
    #: Two for each multiply-add of a product; the rest is not counted.
    operations: float
    #: With each operand read once.
    bytes: float
    #: The nearer limit: "compute" or "memory".
    bound: str
    #: 1 at that limit. Data that stays in a cache can give more.
    efficiency: float


@dataclasses.dataclass(frozen=True, repr=False)
class Profile(Report):
    """The kernels in the order in which they run. It prints as a table, slowest first."""

    kernels: tuple[KernelProfile, ...]
    _table: str
    _json: bytes
    _chrome_trace: bytes

    @property
    def microseconds(self) -> float:
        return sum(kernel.microseconds for kernel in self.kernels)

    def save_chrome_trace(self, path: FilePath) -> None:
        """Writes the kernels, their modules and the memory alive to a file that Perfetto opens."""
        _native.write_atomically(os.fsencode(path_text("path", path)), self._chrome_trace)

    def _finding(self) -> tuple[str, object]:
        return "profile", json.loads(self._json)

    def __repr__(self) -> str:
        return self._table


def profile(
    engine: Engine, inputs: object, *, kwargs: Mapping[str, Any] | None = None, calls: int = 15
) -> Profile:
    """The median time of each kernel over that many calls of `engine(*inputs, **kwargs)`."""
    expect_engine(engine)
    if not isinstance(calls, int) or not 1 <= calls < 2**31:
        raise InputError(f"calls must be an integer of 1 or more; got {calls!r}")
    tensors = engine._signature.flatten(example_arguments(inputs), kwargs or {})
    execution = _native.Execution(engine._model)
    runner = Runner(engine._model, engine._signature.dense, execution)
    (table, stored), trace = _native.profile(execution, lambda: runner.run(tensors), calls)
    kernels = tuple(map(_parse_kernel, json.loads(stored)))
    return Profile(kernels, table.decode(errors="replace"), stored, trace)


def _parse_kernel(stored: Mapping[str, Any]) -> KernelProfile:
    fields = {field.name: stored[field.name] for field in dataclasses.fields(KernelProfile)}
    return KernelProfile(**{**fields, "calls": tuple(Call(**call) for call in stored["calls"])})
