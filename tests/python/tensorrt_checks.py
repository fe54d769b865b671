"""Runs TensorRT's partitions in ONNX Runtime, which checks all of the target but TensorRT."""

import contextlib
import ctypes
import functools
import importlib.util
import json
import math
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from backends import assert_close, run_pytorch
from mxnet_draws import draw_all
from onnx_cases import ONLY_IN_FP32, RUNTIME_DEPARTS
from onnx_models import oracle, reference_oracle
from test_mxnet_operators import CASES as MXNET_CASES
from test_mxnet_operators import recorded

import tensorkiln as tk
from tensorkiln import _native, _tensorrt

#: Each release at which what is written may differ, and the highest opset that it reads.
OPSETS = {
    **{"5.1": 9, "6.0": 10, "7.0": 11, "8.0": 13, "8.2": 13, "8.4": 17, "8.5": 17, "8.6": 17},
    **{"9.0": 19, "10.0": 20, "11.1": 24, "rtx-1.7": 24},
}
BOUNDS = {"fp32": 1e-5, "fp16": 5e-3}
NO_GPU = {"device": 9999}

HAS_RTX = importlib.util.find_spec("tensorrt_rtx") is not None
needs_rtx = pytest.mark.skipif(not HAS_RTX, reason="needs tensorrt-rtx")


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


@functools.cache
def operators_of(release):
    return {row.name for row in tk.operators("onnx", f"tensorrt:{release}")}


@functools.lru_cache(64)
def _session(contents, by_reference):
    model = onnx.load_from_string(contents)
    onnx.checker.check_model(model, full_check=True)
    return (reference_oracle if by_reference else oracle)(model)


def _array_at(address, shape, dtype):
    memory = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype).reshape(shape)


class OnnxRuntime:
    """An adapter whose plan is the ONNX itself, once that has passed for its release."""

    def __init__(self, release, by_reference=False):
        self._release, self._by_reference = release, by_reference
        self.jobs, self.models = [], []

    def release(self):
        return self._release

    def obstacle(self, gpu):
        return ""

    def identity(self, gpu):
        return f"a stand-in for {self._release}"

    def parse(self, job):
        return []

    def build(self, job):
        with job.onnx_file() as path:
            contents = Path(path).read_bytes()
        model = onnx.load_from_string(contents)
        assert model.opset_import[0].version <= OPSETS[self._release]
        used = {f"onnx::{node.op_type}" for node in nodes_in(model.graph)}
        assert used <= operators_of(self._release)
        self.jobs.append(job)
        self.models.append(model)
        return contents

    def load(self, job, plan):
        session = _session(bytes(plan), self._by_reference)

        def run(inputs, outputs, stream):
            feed = {}
            for (name, dtype), (address, shape), (least, _, most) in zip(
                job.inputs, inputs, job.profiles, strict=True
            ):
                assert all(a <= b <= c for a, b, c in zip(least, shape, most, strict=True))
                feed[name] = self.read(address, shape, dtype, stream)
            for (_, dtype), (address, shape), result in zip(
                job.outputs, outputs, session(feed), strict=True
            ):
                assert (result.dtype, list(result.shape)) == (dtype, shape)
                self.write(address, result, stream)

        return run

    def read(self, address, shape, dtype, stream):
        return _array_at(address, shape, dtype).copy()

    def write(self, address, array, stream):
        _array_at(address, array.shape, array.dtype)[...] = array


@contextlib.contextmanager
def installed(adapter):
    """With None, no TensorRT is installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_tensorrt, "find_adapter", lambda prefers_rtx: adapter)
        yield adapter


def on_cpu(engine):
    """The CPU runs the CUDA plans between the partitions."""
    return tk.Engine(_native.run_plan_on_cpu(engine._model), engine._signature)


def targets(plan):
    return [partition.target for partition in plan.partitions]


def check_model(model, make_inputs, release, bound=1e-5, **options):
    """Gives the plan, and the stand-in with the ONNX that it was handed."""
    with installed(OnnxRuntime(release)) as adapter:
        engine = tk.compile(model, make_inputs(), target="tensorrt", **NO_GPU, **options)
        inputs = make_inputs()
        expected = run_pytorch(model, *inputs)  # First, since the engine may write to its inputs.
        assert_close(on_cpu(engine)(*inputs), expected, bound)
    return engine.plan, adapter


class Row:
    """One of PyTorch's operator cases."""

    precisions = tuple(BOUNDS)

    def __init__(self, case):
        self.name, self._case = case.name, case
        self.by_reference = case.name == "neg-special"  # ONNX Runtime's Erf loses NaN.

    def prepare(self, folder):
        """Gives the model, its examples and its options."""
        model, examples = self._case.make_model(), self._case.inputs()
        self._inputs = self._case.inputs()
        self.expected = run_pytorch(model, *self._inputs)
        return model, examples, {}

    def run(self, engine):
        return engine(*(x.clone() for x in self._inputs))


class MxnetRow:
    by_reference = False
    precisions = tuple(BOUNDS)

    def __init__(self, name):
        self.name, self._case = name, MXNET_CASES[name]

    def prepare(self, folder):
        case, symbol = self._case, folder / "case-symbol.json"
        symbol.write_text(json.dumps(case["symbol"]))
        self._inputs = draw_all(self.name, case["inputs"])
        self.expected = [recorded(*place) for place in case["results"]]
        options = {"params": draw_all(self.name, case["weights"]), "shapes": case["ranges"]}
        return symbol, draw_all("example", case["inputs"]), options

    def run(self, engine):
        feed = {port.name: torch.tensor(self._inputs[port.name]) for port in engine.inputs}
        return [torch.as_tensor(result) for result in engine.run(feed).values()]


class OnnxRow:
    def __init__(self, row):
        self._row = row
        self.by_reference = any(re.search(each, str(row)) for each in RUNTIME_DEPARTS)
        self.precisions = ("fp32",) if ONLY_IN_FP32.intersection(row.operators) else tuple(BOUNDS)

    def prepare(self, folder):
        case = self._row.case()
        self.expected = list(case.reference(**self._row.inputs))
        return case.model, self._row.inputs, {}

    def run(self, engine):
        return list(engine.run(self._row.inputs).values())


def saved(row, folder):
    """Gives its engine file and its bound, in FP32 and then in FP16.

    A file is planned again for each target, which spares a capture for each release.
    """
    model, examples, options = row.prepare(folder)
    # The CUDA target has the same graph, and with no fallback it notes no least partition.
    options |= {"target": "cuda", "tune": "none", "check": False, "fallback": False, **NO_GPU}
    for precision in row.precisions:
        path = folder / f"{precision}.kiln"
        tk.compile(model, examples, precision=precision, **options).save(path)
        yield path, BOUNDS[precision]


def run_for(releases, row, path, bound):
    """Gives the ONNX of each release's partitions."""
    written = {}
    for release in releases:
        with installed(OnnxRuntime(release, row.by_reference)) as adapter:
            engine = tk.load(path, target="tensorrt", log_level="error", **NO_GPU)
            try:
                assert_close(row.run(on_cpu(engine)), row.expected, bound)
            except Exception as error:
                raise AssertionError(f"{path.stem} for {release}: {error}") from error
        written[release] = [model.SerializeToString() for model in adapter.models]
    return written


def assert_real_parser_agrees(engine):
    """Nothing that the table let in was sent back by TensorRT."""
    reasons = "\n".join(partition.reason for partition in engine.plan.partitions)
    assert "parser rejects" not in reasons, reasons
    assert "cannot build" not in reasons, reasons


class RtxOnce:
    """The real TensorRT-RTX, which is not asked twice for the same ONNX and profile."""

    def __init__(self):
        self._real, self._plans = _tensorrt.find_adapter(prefers_rtx=True), {}

    def __getattr__(self, name):
        return getattr(self._real, name)

    def build(self, job):
        with job.onnx_file() as path:
            key = Path(path).read_bytes(), repr(job.profiles)
        if key not in self._plans:
            self._plans[key] = self._real.build(job)
        return self._plans[key]


class RtxParser(RtxOnce):
    """Parses for real, and builds nothing."""

    def build(self, job):
        return b"no plan"


def load_with(rtx, path):
    with installed(rtx):
        engine = tk.load(path, target="tensorrt:rtx", log_level="error", **NO_GPU)
    assert_real_parser_agrees(engine)
    return engine


def build_with_rtx(path, rtx):
    engine = load_with(rtx, path)
    if "tensorrt" in engine.requires:
        files = tk.export_tensorrt(engine, path.with_suffix(".plan"))
        assert {file.path.read_bytes()[1:4] for file in files} == {b"trt"}
