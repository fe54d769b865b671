"""ONNX's backend suite. `make test-onnx` has the slow parts."""

import re

import numpy as np
import onnx
import onnx_suite
import pytest
from onnx_models import floats, ints, normal, parse

import tensorkiln as tk
from tensorkiln import onnx_backend


@pytest.mark.parametrize("backend", onnx_suite.BACKEND_PARAMETERS)
@pytest.mark.parametrize(
    ("kind", "count"),
    [("node", 1419), ("simple", 15), ("pytorch-converted", 82), ("pytorch-operator", 35)],
)
def test_every_case_that_is_not_left_out_passes(kind, count, backend):
    verdicts = {case.name: onnx_suite.judge(case, backend) for case in onnx_suite.cases(kind)}
    assert [name for name, verdict in verdicts.items() if verdict in ("wrong", "refused")] == []
    assert list(verdicts.values()).count("passed") == count


def left_out(*reasons):
    cases = onnx_suite.cases("node") + onnx_suite.cases("simple")
    return [case for case in cases if (case.reason_left_out() or "").startswith(reasons)]


def test_what_is_left_out_is_refused():
    for case in left_out("an input", "random", "about", "decodes", "decision"):
        # An engine takes bfloat16 tensors, which NumPy lacks, and an optional that holds a tensor.
        if re.search("BFLOAT16|test_optional_(has|get.*tensor)", case.name):
            continue
        with pytest.raises(tk.Error, match=r"cannot be compiled|out of training mode"):
            onnx_backend.prepare(case.model()).run(
                case.arrays(case.folder / "test_data_set_0", "input")
            )


def test_cases_whose_own_results_are_off():
    cases = left_out("the suite's result")
    assert len(cases) == 6
    for case in cases:
        model, ((inputs, _),) = case.model(), case.data_sets()
        if "dft" in case.name:
            exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
            expected = np.stack([exact.real, exact.imag], -1)
        else:
            a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(float) for x in inputs)
            steps = (a - a_zero) @ (b - b_zero) * (a_scale * b_scale / scale)
            expected = np.clip(np.rint(steps) + zero, -128, 127)
        (ours,) = onnx_backend.run_model(model, inputs)
        np.testing.assert_allclose(ours, expected, **case.tolerances())


def test_run_node_and_devices():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    outputs = onnx_backend.run_node(node, [floats(1, 5), np.float32(2)])
    assert outputs["y"].tolist() == outputs[0].tolist() == [1, 2]
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("TPU")
    assert not onnx_backend.is_compatible(
        parse("g (float[2] x) => (float[2] y) { y = Bernoulli(x) }")
    )


def test_axes_of_varying_number_get_an_engine_for_each_value():
    model = parse("g (float[2, 3] x, int64[n] axes) => (float y) { y = Unsqueeze(x, axes) }")
    with pytest.raises(tk.UnsupportedError, match=r"onnx::Unsqueeze at node 'y'\n.*axes varies"):
        tk.compile(model)
    prepared = onnx_backend.prepare(model)
    for axes in ((0,), (1, 3), (2,), (0,)):
        (y,) = prepared.run([normal(2, 3), ints(*axes)])
        np.testing.assert_array_equal(y, np.expand_dims(normal(2, 3), axes), strict=True)
    assert len(prepared._engines) == 3


def test_an_input_may_replace_an_initializer_and_need_not_state_its_rank():
    model = parse("g (float[] x, float[2] w) => (float[] y) { y = Mul(x, w) }", w=floats(2, 3))
    prepared = onnx_backend.prepare(model)
    assert prepared.run(floats(1, 1))[0].tolist() == [2, 3]
    assert prepared.run({"x": floats(1, 2)[None], "w": floats(5, 7)})[0].tolist() == [[5, 14]]
    with pytest.raises(tk.InputError, match=r"takes the inputs \['x'\]; got \['z'\]"):
        prepared.run({"z": floats(1, 1)})
