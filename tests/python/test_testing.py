"""`tk.testing` passes right converters, and fails each kind of wrong one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from custom_operators import custom
from onnx_models import parse
from tensorrt_checks import OnnxRuntime, installed

import tensorkiln as tk
from tensorkiln.testing import BACKENDS, Backend, Case, assert_close

CPU = BACKENDS[0]


def draw():
    return torch.randn(3, 17)


def swish_by(converter):
    key, swish = custom(lambda x: x * torch.sigmoid(x), "(Tensor x) -> Tensor")
    if converter is not None:
        tk.converter(key)(converter)
    return Case(key, lambda x: swish(x), draw)


def test_a_right_converter_passes_everywhere_and_counts_as_tested():
    case = swish_by(lambda graph, x: graph.mul(x, graph.sigmoid(x)))
    case.check()
    assert case.operators in tk.testing.untested([])
    assert case.operators not in tk.testing.untested([case])
    assert {each.precision for each in tk.testing.backends()} == {"fp32", "fp16", "bf16"}


def test_tensorrt_must_take_the_operator():
    """ONNX Runtime stands in for it."""
    backend = Backend("tensorrt", "tensorrt", "fp32", "cpu")
    with installed(OnnxRuntime("11.1")) as adapter:
        Case("aten::tanh", torch.tanh, draw).check(backend)
        assert len(adapter.jobs) == 1
        with pytest.raises(tk.UnsupportedError):
            Case("aten::lgamma", torch.lgamma, draw).check(backend)


def test_a_slightly_wrong_converter_fails():
    case = swish_by(lambda graph, x: graph.mul(x, graph.sigmoid(graph.mul(x, 1.001))))
    with pytest.raises(AssertionError, match=r"on cpu-fp32: result is wrong in \d+ of 51 elements"):
        case.check()


def test_the_results_are_compared_on_a_second_draw():
    draws = iter([torch.zeros(4), torch.ones(4)])
    case = swish_by(lambda graph, x: graph.neg(x))
    with pytest.raises(AssertionError, match="is wrong"):
        Case(case.operators, case.model, lambda: next(draws)).check(CPU)


def test_a_fallback_fails():
    case = swish_by(None)
    with pytest.raises(tk.UnsupportedError):
        case.check(CPU)
    with pytest.raises(AssertionError, match="a part runs on pytorch"):
        Case(case.operators, case.model, draw, options={"fallback": True}).check(CPU)


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (lambda x: x + torch.arange(17.0).tanh(), "does not run: it is folded into constants"),
        (lambda x: [x.tanh(), x.exp()][1], "does not reach the converter"),
        (lambda x: x.exp(), "does not reach the converter"),
    ],
    ids=["folded", "unused", "absent"],
)
def test_an_operator_that_does_not_run_fails(model, fault):
    with pytest.raises(AssertionError, match=fault):
        Case("aten::tanh", model, draw).check(CPU)


def test_an_operator_may_be_meant_to_vanish():
    def model(x):
        return x.clone().exp()

    with pytest.raises(AssertionError, match="aten::clone does not run: it is removed"):
        Case("aten::clone", model, draw).check(CPU)
    Case("aten::clone", model, draw, may_vanish=["aten::clone"]).check(CPU)


def test_an_onnx_model_is_compared_with_onnx_runtime(tmp_path):
    graph = "g (float[3, 17] x) => (float[3, 17] y) { y = Celu<alpha=77.0>(x) }"
    (tmp_path / "m.onnx").write_bytes(parse(graph).SerializeToString())
    cases = [Case("onnx::Celu", model, draw) for model in (parse(graph), tmp_path / "m.onnx")]
    for case in cases:
        case.check(CPU)

    @tk.converter("onnx::Celu")
    def wrong(graph, x, alpha=1):
        if alpha != 77:
            raise tk.Decline("not this test's")
        return graph.max(x, 0)

    with pytest.raises(AssertionError, match="is wrong"):
        cases[0].check(CPU)
    with pytest.raises(tk.InputError, match="needs a reference"):
        Case("mxnet::relu", tmp_path / "m-symbol.json", draw).check(CPU)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([1.0, 100.002], [1.0, 100.0]),
        ([1.0, np.nan], [1.0, 2.0]),
        ([1.0, 2.0], [1.0, np.nan]),
        ([5.0, np.inf], [1.0, np.inf]),
        ([1.0, -np.inf], [1.0, np.inf]),
        ([2**60 + 1], [2**60]),
        ([1], [1.0]),
        ([[1.0]], [1.0]),
        (1.0, 2.0),
    ],
)
def test_what_counts_as_different(actual, expected, convert):
    assert_close({"a": [convert(expected)]}, {"a": [convert(expected)]}, 0)
    with pytest.raises(AssertionError, match=r"result\['a'\]\[0\] is "):
        assert_close({"a": [convert(actual)]}, {"a": [convert(expected)]})


@pytest.mark.parametrize("actual", [[None, 1], (None,), (None, 2), (np.ones(1), 1), None])
def test_structures_must_be_equal(actual):
    with pytest.raises(AssertionError):
        assert_close(actual, (None, 1))


def test_it_needs_no_pytorch():
    program = (
        "import sys, tensorkiln as tk; tk.testing.backends(); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
