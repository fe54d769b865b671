"""Integer kernels, reached through quantized ONNX models and held to ONNX Runtime's results.

The scales are powers of two, so every sum is exact on both sides, ties are frequent, and the
results must be equal.
"""

import numpy as np
import onnx
import pytest
from backends import BACKENDS, assert_kernels_compile
from onnx import helper
from onnx_models import oracle

import tensorkiln as tk


class Graph:
    """An ONNX model under construction, in the QDQ form."""

    def __init__(self, *shape):
        self.shape, self.nodes, self.weights = shape, [], []
        self.random = np.random.default_rng(shape)

    def constant(self, array):
        self.weights.append(
            onnx.numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}")
        )
        return self.weights[-1].name

    def op(self, kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def rounded(self, x, scale, zero=0, dtype=np.int8):
        grid = np.float32(scale), dtype(zero)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *grid), *grid)

    def quantized(self, x, scale, zero=0):
        return self.op("QuantizeLinear", x, np.float32(scale), np.int8(zero))

    def filters(self, *shape, axis=0, dtype=np.int8, zeros=False):
        """One is all the largest number and one all the smallest, to overflow 16 bits."""
        limits = np.iinfo(dtype)
        numbers = self.random.integers(limits.min, limits.max + 1, shape).astype(dtype)
        numbers.swapaxes(0, axis)[0], numbers.swapaxes(0, axis)[-1] = limits.max, limits.min
        count = shape[axis]
        scale = np.exp2(self.random.integers(-10, -7, count)).astype(np.float32)
        zero = limits.min + 128 + self.random.integers(-9, 10, count) * zeros
        return self.op("DequantizeLinear", numbers, scale, zero.astype(dtype), axis=axis)

    def conv(self, x, *shape, weights=None, **attributes):
        bias = (self.random.integers(-64, 64, shape[0]) / 32).astype(np.float32)
        return self.op("Conv", x, self.filters(*shape, **weights or {}), bias, **attributes)

    def model(self, result):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        y = helper.make_empty_tensor_value_info(result)
        graph = helper.make_graph(self.nodes, "g", [x], [y], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)

    def feed(self):
        return {"x": (self.random.integers(-300, 300, self.shape) / 64).astype(np.float32)}


def signed(g):
    return g.rounded("x", 1 / 32)


def rectified(g):
    """oneDNN takes these on any processor."""
    return g.rounded(g.op("Relu", "x"), 1 / 32)


def asymmetric(g):
    return g.rounded("x", 1 / 32, 77, np.uint8)


def layer(*shape, **attributes):
    return lambda g, x: g.quantized(g.conv(x, *shape, **attributes), 1 / 4)


def residual(g, x):
    total = g.op("Add", g.conv(x, 32, 32, 3, 3, pads=[1] * 4), x)
    return g.quantized(g.op("Relu", total), 1 / 8)


def joined(g, x):
    pieces = [g.rounded(g.op("Relu", g.conv(x, count, 16, 1, 1)), 1 / 16) for count in (16, 5, 11)]
    whole = g.rounded(g.op("Concat", *pieces, axis=1), 1 / 16)
    pooled = g.op("MaxPool", whole, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return g.conv(g.rounded(pooled, 1 / 16), 8, 32, 1, 1)


def linear(depth, columns, **weights):
    return lambda g, x: g.op("MatMul", x, g.filters(depth, columns, axis=1, **weights))


def flattened(g, x):
    return g.op("Gemm", g.op("Flatten", x), g.filters(10, 72), np.ones(10, np.float32), transB=1)


def shifted_result(g, x):
    return g.quantized(g.conv(x, 24, 16, 3, 3, pads=[1] * 4), 1 / 8, -27)


def other_epilogue(g, x):
    return g.rounded(g.op("Abs", g.conv(x, 16, 16, 1, 1)), 1 / 16)


ZERO_POINTS = {"dtype": np.uint8, "zeros": True}
CASES = {
    "1x1": ((2, 64, 9, 7), layer(48, 64, 1, 1)),
    "3x3": ((3, 32, 11, 6), layer(64, 32, 3, 3, pads=[1] * 4)),
    "many filters": ((1, 16, 5, 5), layer(275, 16, 1, 1)),
    "odd sizes": ((1, 19, 8, 9), layer(13, 19, 3, 1, strides=[2, 1], pads=[2, 0, 0, 1])),
    "stem": ((2, 3, 21, 21), layer(16, 3, 7, 7, strides=[2, 2], pads=[3] * 4)),
    "dilated": ((1, 16, 9, 9), layer(16, 16, 3, 3, dilations=[2, 3], pads=[2] * 4)),
    "groups": ((2, 24, 6, 6), layer(12, 8, 3, 3, group=3)),
    "depthwise": ((2, 37, 7, 7), layer(37, 1, 3, 3, group=37, pads=[1] * 4, strides=[2, 2])),
    "one axis": ((2, 16, 30), layer(20, 16, 5, pads=[2, 2])),
    "three axes": ((1, 16, 4, 5, 6), layer(8, 16, 3, 2, 2, pads=[1] * 6)),
    "weight zero points": ((1, 16, 6, 6), layer(9, 16, 3, 3, pads=[1] * 4, weights=ZERO_POINTS)),
    "grouped zero points": ((1, 8, 5, 5), layer(6, 4, 3, 3, group=2, weights=ZERO_POINTS)),
    "shifted result": ((2, 16, 6, 6), shifted_result),
    "residual": ((2, 32, 7, 7), residual),
    "joined and pooled": ((2, 16, 9, 9), joined),
    "other epilogue": ((1, 16, 5, 5), other_epilogue),
    "matmul": ((3, 17, 96), linear(96, 80)),
    "odd matmul": ((1, 37), linear(37, 5)),
    "matmul zero points": ((7, 48), linear(48, 20, **ZERO_POINTS)),
    "flattened": ((4, 8, 3, 3), flattened),
}


def make(name, read):
    shape, body = CASES[name]
    graph = Graph(*shape)
    return graph, graph.model(body(graph, read(graph)))


def products(plan):
    """The precision of each convolution and matmul."""
    steps = zip(plan.steps, plan.precisions, strict=True)
    return [precision for work, precision in steps if {"conv", "matmul"} & {*work.split("+")}]


@pytest.mark.parametrize("read", [signed, rectified, asymmetric])
@pytest.mark.parametrize("name", CASES)
def test_integer_layers_are_exact(name, read, backend):
    graph, model = make(name, read)
    engine, feed = backend.compile(model, None), graph.feed()
    assert set(products(engine.plan)) == {"int8"}
    assert "reference" not in " ".join(engine.plan.kernels)
    (expected,) = oracle(model)(feed)
    assert len(np.unique(expected)) > 3
    np.testing.assert_array_equal(engine(feed["x"]), expected)


@pytest.mark.parametrize("name", ["residual", "joined and pooled"])
def test_activations_stay_integers_between_layers(name):
    plan = tk.inspect(make(name, rectified)[1], target="cuda", precision="fp16")
    assert set(plan.precisions) == {"int8"}
    assert len(plan.steps) == {"residual": 2, "joined and pooled": 6}[name]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["residual", "joined and pooled", "depthwise", "odd matmul"])
def test_cuda_kernels_compile(name):
    assert_kernels_compile(BACKENDS[2].compile(make(name, asymmetric)[1], None), 90)


def test_a_batch_may_vary():
    graph, model = make("residual", rectified)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    engine = tk.compile(model, target="cpu", shapes={"x": "1..5,32,7,7"})
    for batch in (1, 5):
        graph.shape = (batch, 32, 7, 7)
        feed = graph.feed()
        np.testing.assert_array_equal(engine(feed["x"]), oracle(model)(feed)[0])
