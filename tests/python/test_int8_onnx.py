"""Models that ONNX Runtime's quantizer wrote, in each of its forms."""

import numpy as np
import onnx
import pytest
import torch
from backends import Net, relative_error
from onnx_models import oracle
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from test_int8_kernels import products
from torch import nn
from torch.nn import functional

import tensorkiln as tk


def body(net, x):
    x = functional.max_pool2d(net.stem(x).relu(), 2)
    x = net.residual(x) + x
    x = torch.cat([functional.leaky_relu(net.left(x), 0.1), x * net.gate(x).sigmoid()], 1)
    return net.last(net.head(functional.adaptive_avg_pool2d(x, 1).flatten(1)).relu())


def images():
    return {"x": torch.randn(8, 3, 12, 12).numpy()}


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter([images() for _ in range(4)])

    def get_next(self):
        return next(self.left, None)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    torch.manual_seed(0)
    model = Net(
        body,
        stem=nn.Conv2d(3, 16, 3, padding=1),
        residual=nn.Conv2d(16, 16, 3, padding=1),
        left=nn.Conv2d(16, 8, 1),
        gate=nn.Conv2d(16, 16, 3, padding=1, groups=16),
        head=nn.Linear(24, 32),
        last=nn.Linear(32, 20, bias=False),
    )
    path = tmp_path_factory.mktemp("quantized") / "float.onnx"
    torch.onnx.export(model, (torch.randn(8, 3, 12, 12),), path, input_names=["x"], dynamo=False)
    return path


SIGNED = {"activation_type": QuantType.QInt8, "weight_type": QuantType.QInt8}
UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
FORMS = {
    "qdq": SIGNED | {"per_channel": True},
    "qdq symmetric": SIGNED | {"extra_options": {"ActivationSymmetric": True}},
    "qdq unsigned": UNSIGNED,
    # Without VNNI, ONNX Runtime's own sums saturate unless these weights have 7 bits.
    "qlinear": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "per_channel": True,
        "reduce_range": True,
    },
    "qlinear unsigned": UNSIGNED | {"quant_format": QuantFormat.QOperator},
}


@pytest.mark.parametrize("form", FORMS)
def test_quantized_models_reach_the_integer_kernels(form, source, backend):
    path = source.with_name(f"{form}.onnx")
    quantization.quantize_static(source, path, Samples(), **FORMS[form])
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert ({"QLinearConv", "QLinearMatMul", "QLinearAdd", "QGemm"} <= kinds) == ("qlinear" in form)

    engine, feed = backend.compile(path, None), images()
    assert set(products(engine.plan)) == {"int8"}
    (expected,) = oracle(path)(feed)
    step = np.diff(np.unique(expected)).min()
    differences = np.abs(engine(feed["x"]) - expected) / step
    # A tie may fall the other way, and moves a result by one step.
    assert differences.max() < 1.01
    assert (differences > 0.5).mean() < (0.1 if backend.precision == "fp16" else 0.02)


def test_a_file_is_calibrated_by_name_and_needs_none_once_quantized(source, tmp_path, capfd):
    feed = images()
    samples = [images() | {"label": "unused"} for _ in range(8)]
    engine = tk.compile(source, images(), target="cpu", precision="int8", calibration=samples)
    assert "disagree" not in capfd.readouterr().err
    (expected,) = oracle(source)(feed)
    assert products(engine.plan) == ["float32"] + ["int8"] * 5
    assert relative_error(torch.tensor(engine(feed["x"])), torch.tensor(expected)) < 0.04
    tk.export_onnx(engine, tmp_path / "int8.onnx")
    again = tk.inspect(tmp_path / "int8.onnx", target="cuda", precision="int8")
    assert products(again) == ["float16"] + ["int8"] * 5
