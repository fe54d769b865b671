"""ONNX's own backend suite, from the data in the `onnx` package. Run it to print the counts."""

import argparse
import collections
import dataclasses
import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tensorkiln as tk
from tensorkiln import _native, onnx_backend
from tensorkiln._options import find_cuda_libraries

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")
BACKENDS = ("cpu", "plan-fp32", "cuda-fp32")
BACKEND_PARAMETERS = [*BACKENDS[:2], pytest.param(BACKENDS[2], marks=pytest.mark.gpu)]

NUMPY_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(code)) for code in "?BHIQbhiqefd"}

#: Besides these, a case is left out if an input or an output is not a tensor of one of NumPy's
#: number types: strings, sequences, optionals, bfloat16, and the types of 8 bits or fewer.
LEFT_OUT = {
    r"test_bernoulli|test_training_dropout(_default)?(_mask)?$": "random",
    r"test_(adagrad|adam|momentum|nesterov_momentum|gradient_of)": "about training",
    r"test_image_decoder": "decodes image files",
    r"test_ai_onnx_ml_tree_ensemble": "decision trees have no converter",
    # test_onnx_suite.py checks these against the right values.
    r"test_qlinearmatmul_.D_int8": "the suite's result wraps, where the operator must saturate",
    r"test_dft_inverse(_opset19)?$": "the suite's result has 1.9e-7 for 0, beyond its tolerance",
}


@dataclasses.dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def name(self):
        return self.folder.name

    def model(self):
        return onnx.load(self.folder / "model.onnx")

    def reason_left_out(self):
        graph = self.model().graph
        ports = [*graph.input, *graph.output]
        if any(port.type.tensor_type.elem_type not in NUMPY_TYPES for port in ports):
            return "an input or an output is not a tensor of ordinary numbers"
        return next((why for names, why in LEFT_OUT.items() if re.match(names, self.name)), None)

    @staticmethod
    def arrays(folder, stem):
        count = len(list(folder.glob(f"{stem}_*.pb")))
        paths = [folder / f"{stem}_{i}.pb" for i in range(count)]
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    def data_sets(self):
        folders = sorted(self.folder.glob("test_data_set_*"))
        return [(self.arrays(each, "input"), self.arrays(each, "output")) for each in folders]

    def tolerances(self):
        """Those of the suite's own runner."""
        own = self.folder / "data.json"
        return {"rtol": 1e-3, "atol": 1e-7, **(json.loads(own.read_text()) if own.exists() else {})}


def cases(kind):
    return [Case(folder) for folder in sorted((DATA / kind).glob("test_*"))]


def on_backend(engine, backend):
    if backend != "plan-fp32":
        return engine
    return tk.Engine(_native.run_plan_on_cpu(engine._model), engine._signature)


def options_for(backend):
    target = {"target": "cpu"} if backend == "cpu" else {"target": "cuda", "tune": "none"}
    return {**target, "check": False}


class Prepared(onnx_backend.BackendRep):
    def __init__(self, model, backend):
        self.backend = backend
        super().__init__(model, {**options_for(backend), "log_level": "error"})

    def _engine_for(self, arrays):
        return on_backend(super()._engine_for(arrays), self.backend)


def check(case, backend):
    prepared = Prepared(case.model(), backend)
    data_sets = case.data_sets()
    assert data_sets
    for inputs, expected in data_sets:
        for ours, theirs in zip(prepared.run(inputs), expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if theirs.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, **case.tolerances())
            else:
                np.testing.assert_array_equal(ours, theirs)


def compile_kernels(case):
    """With NVRTC, which needs no GPU."""
    find_cuda_libraries()
    prepared = onnx_backend.prepare(case.model(), "CUDA", tune="none", log_level="error")
    engine = prepared._engine_for(prepared._by_name(case.data_sets()[0][0]))
    _native.compile_cuda_kernels(engine._model, 90)


def judge(case, backend):
    if reason := case.reason_left_out():
        return f"left out: {reason}"
    try:
        compile_kernels(case) if backend == "nvrtc" else check(case, backend)
    except (AssertionError, tk.Error) as error:
        print(f"{case.name}: {type(error).__name__}: {error}", file=sys.stderr, flush=True)
        return "wrong" if isinstance(error, AssertionError) else "refused"
    return "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the cases' names")
    parser.add_argument("--backend", choices=[*BACKENDS, "nvrtc"], default="cpu")
    options = parser.parse_args()
    failures = 0
    for kind in KINDS:
        chosen = [case for case in cases(kind) if re.search(options.pattern, case.name)]
        counts = collections.Counter(judge(case, options.backend) for case in chosen)
        failures += counts["wrong"] + counts["refused"]
        for verdict, count in sorted(counts.items()):
            print(f"{kind}: {count} {verdict}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
