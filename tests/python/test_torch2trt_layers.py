"""Each layer of `ctx.network`, against the PyTorch call that it stands for."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from backends import Net, assert_close

import tensorkiln as tk
from tensorkiln.torch2trt import CONVERTERS, tensorrt_converter, torch2trt, trt

Op, Pad, Turn = trt.ElementWiseOperation, trt.PaddingMode, trt.MatrixOperation
Mapping, Mode = trt.ResizeCoordinateTransformation, trt.InterpolationMode


class Layers:
    """`n.softmax(x, axes=2)` adds that layer, sets its members, and gives its output."""

    def __init__(self, network):
        self._network = network

    def __getattr__(self, kind):
        def add(*args, inputs=(), **members):
            layer = getattr(self._network, f"add_{kind}")(*args)
            for name, value in members.items():
                setattr(layer, name, value)
            for index in inputs:
                layer.set_input(index, inputs[index])
            return layer.get_output(0)

        return add

    def numbers(self, *values):
        return self.constant((len(values),), np.array(values))


def compare(cases, device, example, *others, **ranges):
    """A case is a function of `(n, x)` that adds layers, and one of `x` in PyTorch."""
    model = Net(lambda net, x: {name: cases[name][1](x.cpu()).to(device) for name in cases})

    @tensorrt_converter(Net.forward)
    def convert(ctx):
        for name, result in ctx.method_return.items():
            result._trt = cases[name][0](Layers(ctx.network), ctx.method_args[1]._trt)

    try:
        converted = torch2trt(model, [torch.randn(example, device=device)], **ranges)
    finally:
        CONVERTERS.clear()
    for shape in others or [example]:
        x = torch.randn(shape, device=device)
        actual, expected = converted(x), model(x)
        for name in cases:
            try:
                assert_close(actual[name], expected[name])
            except AssertionError as error:
                raise AssertionError(f"{name} at {shape}: {error}") from None


def test_the_layers_on_single_values(device):
    def activation(name, function, **members):
        return lambda n, x: n.activation(x, trt.ActivationType[name], **members), function

    def unary(name, function, shift):
        def layers(n, x):
            inside = n.elementwise(
                n.activation(x, trt.ActivationType.SIGMOID), n.numbers(shift), Op.SUM
            )
            return n.unary(inside, trt.UnaryOperation[name])

        return layers, lambda x: function(x.sigmoid() + shift)

    def binary(name, function):
        def layers(n, x):
            return n.elementwise(n.unary(x, trt.UnaryOperation.ABS), n.numbers(0.75), Op[name])

        return layers, lambda x: function(x.abs(), torch.tensor(0.75))

    def logical(name, function):
        def layers(n, x):
            sides = [n.elementwise(x, n.numbers(edge), Op.LESS) for edge in (0.0, 1.0)]
            return n.unary(n.elementwise(*sides, Op[name]), trt.UnaryOperation.NOT)

        return layers, lambda x: ~function(x < 0, x < 1)

    shifts = dict.fromkeys(["EXP", "LOG", "SQRT", "SIN", "COS", "TAN", "SINH", "COSH"], 0.0)
    shifts |= dict.fromkeys(["ABS", "NEG", "ASIN", "ACOS", "ATAN"], -0.5)
    shifts |= dict.fromkeys(["ASINH", "ATANH", "CEIL", "FLOOR", "ERF", "SIGN", "ISINF"], -0.5)
    shifts |= {"ACOSH": 1.5, "ROUND": 0.0}
    activations = {
        "RELU": (F.relu, {}),
        "SIGMOID": (torch.sigmoid, {}),
        "TANH": (torch.tanh, {}),
        "LEAKY_RELU": (lambda x: F.leaky_relu(x, 0.3), {"alpha": 0.3}),
        "ELU": (lambda x: F.elu(x, 2), {"alpha": 2.0}),
        "SELU": (F.selu, {}),
        "SOFTSIGN": (F.softsign, {}),
        "SOFTPLUS": (lambda x: F.softplus(x, 2), {"alpha": 0.5, "beta": 2.0}),
        "CLIP": (lambda x: F.hardtanh(x, -0.5, 1), {"alpha": -0.5, "beta": 1.0}),
        "HARD_SIGMOID": (F.hardsigmoid, {"alpha": 1 / 6, "beta": 0.5}),
        "SCALED_TANH": (lambda x: 3 * torch.tanh(x / 2), {"alpha": 3.0, "beta": 0.5}),
        "THRESHOLDED_RELU": (lambda x: F.threshold(x, 0.5, 0), {"alpha": 0.5}),
        "GELU_ERF": (F.gelu, {}),
        "GELU_TANH": (lambda x: F.gelu(x, approximate="tanh"), {}),
    }
    binaries = {"SUM": torch.add, "PROD": torch.mul, "MAX": torch.max, "MIN": torch.min}
    binaries |= {"SUB": torch.sub, "DIV": torch.div, "POW": torch.pow, "EQUAL": torch.eq}
    binaries |= {"FLOOR_DIV": torch.floor_divide, "GREATER": torch.gt, "LESS": torch.lt}
    cases = {name: unary(name, getattr(torch, name.lower()), shifts[name]) for name in shifts}
    cases |= {name: activation(name, f, **members) for name, (f, members) in activations.items()}
    cases |= {name: binary(name, function) for name, function in binaries.items()}
    for name in ("AND", "OR", "XOR"):
        cases[name] = logical(name, getattr(torch, f"logical_{name.lower()}"))
    cases |= {
        "RECIP": unary("RECIP", torch.reciprocal, 1.0),
        "identity": (lambda n, x: n.identity(x), torch.clone),
        "cast": (lambda n, x: n.cast(n.cast(x, trt.int32), trt.float32), torch.trunc),
        "prelu": (lambda n, x: n.parametric_relu(x, n.numbers(0.01)), F.leaky_relu),
        "select": (
            lambda n, x: n.select(n.elementwise(x, n.numbers(0.0), Op.LESS), x, n.numbers(2.0)),
            lambda x: torch.where(x < 0, x, 2),
        ),
    }
    compare(cases, device, (40,))


def test_the_layers_with_axes(device):
    def reduction(name, function):
        return lambda n, x: n.reduce(x, trt.ReduceOperation[name], 0b1010, False), function

    def sliced(mode, torch_mode, **inputs):
        def layers(n, x):
            fill = {4: n.numbers(inputs["value"])} if inputs else {}
            box = (0, 0, -1, -2), (2, 3, 7, 8), (1,) * 4
            return n.slice(x, *box, mode=trt.SampleMode[mode], inputs=fill)

        return layers, lambda x: F.pad(x, (2, 1, 1, 2), torch_mode, **inputs)

    weight, bias, gain, each = (
        torch.randn(7, 60),
        torch.randn(7),
        torch.randn(3),
        torch.randn(3, 4, 5),
    )
    cases = {
        "SUM": reduction("SUM", lambda x: x.sum((1, 3))),
        "PROD": reduction("PROD", lambda x: x.prod(3).prod(1)),
        "MAX": reduction("MAX", lambda x: x.amax((1, 3))),
        "MIN": reduction("MIN", lambda x: x.amin((1, 3))),
        "AVG": (
            lambda n, x: n.reduce(x, trt.ReduceOperation.AVG, 4, True),
            lambda x: x.mean(2, True),
        ),
        "softmax": (lambda n, x: n.softmax(x), lambda x: x.softmax(1)),
        "softmax axes": (lambda n, x: n.softmax(x, axes=8), lambda x: x.softmax(3)),
        "shuffle": (
            lambda n, x: n.shuffle(
                x, first_transpose=(0, 2, 3, 1), reshape_dims=(0, -1, 6), second_transpose=(2, 0, 1)
            ),
            lambda x: x.permute(0, 2, 3, 1).reshape(2, 10, 6).permute(2, 0, 1),
        ),
        "slice": (
            lambda n, x: n.slice(x, (1, 2, 3, 1), (3, 3, 2, 2), (0, -1, -2, 3)),
            lambda x: x[[1, 1, 1]].flip(1)[:, :, [3, 1], 1::3],
        ),
        "WRAP": sliced("WRAP", "circular"),
        "CLAMP": sliced("CLAMP", "replicate"),
        "REFLECT": sliced("REFLECT", "reflect"),
        "FILL": sliced("FILL", "constant", value=1.5),
        "gather": (lambda n, x: n.gather(x, n.numbers(3, 0), 2), lambda x: x[:, :, [3, 0]]),
        "concatenation": (lambda n, x: n.concatenation([x, x]), lambda x: torch.cat([x, x], 1)),
        "axis": (lambda n, x: n.concatenation([x, x], axis=3), lambda x: torch.cat([x, x], 3)),
        "padding": (lambda n, x: n.padding(x, (0, 1), (2, -1)), lambda x: F.pad(x, (1, -1, 0, 2))),
        "matrix": (
            lambda n, x: n.matrix_multiply(x, Turn.TRANSPOSE, x, Turn.NONE),
            lambda x: x.mT @ x,
        ),
        "vector": (
            lambda n, x: n.matrix_multiply(x, Turn.NONE, n.constant((5,), bias[:5]), Turn.VECTOR),
            lambda x: x @ bias[:5],
        ),
        "einsum": (
            lambda n, x: n.einsum([x, x], "abcd,aecd->abe"),
            lambda x: x.flatten(2) @ x.flatten(2).mT,
        ),
        "fully connected": (
            lambda n, x: n.fully_connected(x, 7, weight.numpy(), trt.Weights(bias.numpy())),
            lambda x: F.linear(x.flatten(1), weight, bias).view(2, 7, 1, 1),
        ),
        "scale": (
            lambda n, x: n.scale(x, trt.ScaleMode.UNIFORM, *np.float32([[1], [3], [2]])),
            lambda x: (x * 3 + 1) ** 2,
        ),
        "scale each": (
            lambda n, x: n.scale(x, trt.ScaleMode.ELEMENTWISE, trt.Weights(), each.numpy()),
            lambda x: x * each,
        ),
        "scale_nd": (
            lambda n, x: n.scale_nd(x, trt.ScaleMode.CHANNEL, bias[:3], gain, np.ones(3), 1),
            lambda x: F.batch_norm(
                x, torch.zeros(3), torch.full((3,), 0.5), gain, bias[:3], eps=0.5
            ),
        ),
    }
    compare(cases, device, (2, 3, 4, 5))


def test_the_layers_with_windows(device):
    weight, bias = torch.randn(4, 2, 3, 2), torch.randn(4)
    arrays = weight.numpy(), bias.numpy()

    def conv(kind="convolution_nd", **members):
        return lambda n, x: getattr(n, kind)(x, 4, (3, 2), *arrays, num_groups=2, **members)

    def pool(kind, **members):
        return lambda n, x: n.pooling_nd(x, trt.PoolingType[kind], (3, 3), **members)

    def padded_conv(amounts, **options):
        return lambda x: F.conv2d(F.pad(x, amounts), weight, bias, groups=2, **options)

    def deconv(*geometry, **options):
        return lambda x: F.conv_transpose2d(x, weight, bias, *geometry, groups=2, **options)

    strided = {"stride_nd": (2, 2), "padding_nd": (1, 1)}
    after = {"stride_nd": (2, 2), "post_padding": (1, 1)}
    cases = {
        "conv": (
            conv(stride_nd=(2, 1), padding_nd=(1, 2), dilation_nd=(1, 2)),
            padded_conv((2, 2, 1, 1), stride=(2, 1), dilation=(1, 2)),
        ),
        "old names": (
            conv("convolution", stride=(1, 2), padding=(1, 0)),
            padded_conv((0, 0, 1, 1), stride=(1, 2)),
        ),
        "uneven": (conv(pre_padding=(2, 0), post_padding=(0, 1)), padded_conv((0, 1, 2, 0))),
        "upper": (conv(padding_mode=Pad.SAME_UPPER), padded_conv((0, 1, 1, 1))),
        "lower": (
            conv(padding_mode=Pad.SAME_LOWER, stride_nd=(2, 2)),
            padded_conv((1, 0, 1, 0), stride=2),
        ),
        "round up": (
            conv(padding_mode=Pad.EXPLICIT_ROUND_UP, stride_nd=(2, 2)),
            padded_conv((0, 1, 0, 1), stride=2),
        ),
        "deconv": (
            conv("deconvolution_nd", dilation_nd=(2, 1), **strided),
            deconv(2, 1, dilation=(2, 1)),
        ),
        "output padding": (
            conv("deconvolution_nd", stride_nd=(2, 2), pre_padding=(1, 0), post_padding=(0, -1)),
            deconv(2, (1, 0), 1),
        ),
        "max": (
            pool("MAX", padding_mode=Pad.EXPLICIT_ROUND_UP, **strided),
            lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        ),
        "max after": (pool("MAX", **after), lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True)),
        "mean": (pool("AVERAGE", **strided), lambda x: F.avg_pool2d(x, 3, 2, 1, False, False)),
        "mean with zeros": (
            pool("AVERAGE", average_count_excludes_padding=False, **strided),
            lambda x: F.avg_pool2d(x, 3, 2, 1),
        ),
        "mean after": (pool("AVERAGE", **after), lambda x: F.avg_pool2d(x, 3, 2, ceil_mode=True)),
    }
    compare(cases, device, (2, 4, 6, 7))


def test_resize(device):
    def to_size(mode, mapping, **members):
        members |= {"resize_mode": Mode[mode], "coordinate_transformation": Mapping[mapping]}
        return lambda n, x: n.resize(x, shape=(1, 2, 7, 3), **members)

    def interpolated(mode, **options):
        return lambda x: F.interpolate(x, (7, 3), mode=mode, **options)

    def sampled(mode, rows, columns):
        """At these places of the input."""
        places = torch.cartesian_prod(rows / 3, columns / 4).flip(1).view(1, 7, 3, 2)
        return lambda x: F.grid_sample(x, places * 2 - 1, mode, "border", align_corners=True)

    rows, columns, up = torch.arange(7.0), torch.arange(3.0), trt.ResizeRoundMode.HALF_UP
    cases = {
        "nearest": (to_size("NEAREST", "ASYMMETRIC"), interpolated("nearest")),
        "exact": (
            to_size("NEAREST", "HALF_PIXEL", nearest_rounding=up),
            interpolated("nearest-exact"),
        ),
        "linear": (to_size("LINEAR", "HALF_PIXEL"), interpolated("bilinear")),
        "cubic": (to_size("CUBIC", "ALIGN_CORNERS"), interpolated("bicubic", align_corners=True)),
        "asymmetric": (
            to_size("LINEAR", "ASYMMETRIC"),
            sampled("bilinear", rows * 4 / 7, columns * 5 / 3),
        ),
        "corners": (
            to_size("NEAREST", "ALIGN_CORNERS", nearest_rounding=up),
            sampled("nearest", rows / 2 + 0.01, columns * 2),
        ),
        "scales": (
            lambda n, x: n.resize(
                x, scales=[1, 1, 2, 1.5], resize_mode=trt.ResizeMode.LINEAR, align_corners=True
            ),
            lambda x: F.interpolate(x, None, (2, 1.5), "bilinear", align_corners=True),
        ),
        "channels": (lambda n, x: n.resize(x, scales=[1, 2, 1, 1]), lambda x: x[:, [0, 0, 1, 1]]),
    }
    compare(cases, device, (1, 2, 4, 5))


def test_shape_tensors_follow_the_ranges(device):
    def reshaped(n, x):
        count = n.reduce(n.slice(n.shape(x), [0], [2], [2]), trt.ReduceOperation.PROD, 1, True)
        return n.shuffle(x, inputs={1: n.concatenation([count, n.numbers(-1)])})

    def cropped(n, x):
        start = n.numbers(0, 0, 1, 0)
        size = n.elementwise(n.shape(x), start, Op.SUB)
        return n.slice(x, [0] * 4, [1] * 4, [1] * 4, inputs={1: start, 2: size})

    def resized(n, x):
        return n.resize(x, inputs={1: n.elementwise(n.shape(x), n.numbers(1, 1, 2, 3), Op.PROD)})

    def divided(n, x):
        rows = n.gather(n.shape(x), n.numbers(2), 0)
        return n.elementwise(x, n.cast(rows, trt.float32), Op.DIV)

    cases = {
        "reshape": (reshaped, lambda x: x.reshape(x.shape[0] * x.shape[2], -1)),
        "slice": (cropped, lambda x: x[:, :, 1:]),
        "resize": (resized, lambda x: F.interpolate(x, scale_factor=(2, 3))),
        "as a value": (divided, lambda x: x / x.shape[2]),
    }
    ranges = {"min_shapes": [(1, 2, 3, 2)], "max_shapes": [(4, 2, 9, 2)]}
    compare(cases, device, (2, 2, 4, 2), (1, 2, 9, 2), (3, 2, 5, 2), **ranges)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda n, x: n.slice(x, [0, 1], [2, 3], [1, 1]), "leaves axis 1"),
        (lambda n, x: n.resize(x, shape=[3]), "batch axis included"),
        (lambda n, x: n.softmax(x, axes=3), "mask of one axis"),
        (lambda n, x: n.softmax(x, inputs={1: x}), "has no input 1"),
        (lambda n, x: n.unary(x, Op.SUM), "expected one of EXP"),
        (lambda n, x: n.shuffle(x, reshape_dims=(3, 2)), r"\[3, 2\], and PyTorch's \[2, 3\]"),
    ],
)
def test_a_bad_layer_is_refused(layers, message):
    with pytest.raises(tk.UnsupportedError, match=message):
        compare({"bad": (layers, torch.clone)}, "cpu", (2, 3))
