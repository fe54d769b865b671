"""Converters that were written for torch2trt."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from backends import Net, assert_close, run_pytorch
from torch import nn

import tensorkiln as tk
from tensorkiln.torch2trt import (
    CONVERTERS,
    get_arg,
    tensorrt_converter,
    torch2trt,
    trt,
    trt_,
    trt_version,
)


@pytest.fixture(autouse=True)
def _no_converters_left():
    yield
    CONVERTERS.clear()


class Gate(nn.Module):
    """Export cannot follow it into NumPy."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(3))

    def forward(self, x, shift=0.0):
        gated = np.tanh(x.cpu().numpy()) * self.gain.detach().cpu().numpy() + shift
        return torch.from_numpy(gated).to(x.device)


def convert_gate(ctx):
    gate, x = ctx.method_args[:2]
    gain, shift = trt_(ctx.network, gate.gain, get_arg(ctx, "shift", 2, 0.0))
    y = ctx.network.add_activation(input=x._trt, type=trt.ActivationType.TANH).get_output(0)
    y = ctx.network.add_elementwise(y, gain, trt.ElementWiseOperation.PROD).get_output(0)
    y = ctx.network.add_elementwise(y, shift, trt.ElementWiseOperation.SUM).get_output(0)
    ctx.method_return._trt = y


def test_a_converted_function_is_opaque(device, capsys):
    model = Net(lambda net, x: net.b(net.a(x) * 2, shift=0.5), a=Gate(), b=Gate()).to(device)
    examples, forward = [torch.randn(2, 3, device=device)], Gate.forward
    tensorrt_converter(Gate.forward, enabled=trt_version() < "7.0")(convert_gate)
    with pytest.raises(tk.UnsupportedError):
        torch2trt(model, examples)
    tensorrt_converter(Gate.forward, enabled=trt_version() >= "7.0")(convert_gate)
    converted = torch2trt(model, examples, max_batch_size=4, log_level=trt.Logger.VERBOSE)
    log = capsys.readouterr().err
    assert log.count("Gate.forward' (converter available)") == 2
    assert "disagree" not in log
    assert Gate.forward is forward
    for batch in (1, 4):
        x = torch.randn(batch, 3, device=device)
        assert_close(converted(x), run_pytorch(model, x))


def test_it_wins_over_ours_also_in_place_and_a_wrong_one_is_reported(capsys):
    @tensorrt_converter("torch.nn.ReLU.forward")
    @tensorrt_converter("torch.Tensor.sin")
    @tensorrt_converter("torch.nn.Absent.forward")
    def leak(ctx):
        layer = ctx.network.add_activation(ctx.method_args[-1]._trt, trt.ActivationType.LEAKY_RELU)
        layer.alpha = ctx.torch2trt_kwargs["slope"]
        ctx.method_return._trt = layer.get_output(0)

    def body(net, x):
        y = x * 2
        net.relu(y)
        return y, x.sin()

    converted = torch2trt(Net(body, relu=nn.ReLU(inplace=True)), [torch.randn(9)], slope=0.25)
    x = torch.randn(9)
    assert_close(converted(x), (F.leaky_relu(x * 2, 0.25), F.leaky_relu(x, 0.25)))
    assert "disagree" in capsys.readouterr().err
    assert "sin" not in vars(torch.Tensor)


def test_the_layers():
    def block(net, x):
        y = F.avg_pool2d(net.conv(F.pad(x, (1, 0, 0, 1))), 2, 1, 1, count_include_pad=False)
        y = (y[:, :, :2, ::2] * 2 + 1).permute(0, 2, 3, 1).flatten(2).softmax(2)
        return (y.transpose(1, 2) @ torch.cat([y, y.exp()], 2)).amax(1)

    @tensorrt_converter(Net.forward)
    def convert(ctx):
        (net, x), network = ctx.method_args, ctx.network

        def out(layer, **settings):
            for name, value in settings.items():
                setattr(layer, name, value)
            return layer.get_output(0)

        weights = [each.detach().cpu().numpy() for each in net.conv.parameters()]
        y = out(network.add_padding(x._trt, (0, 1), (1, 0)))
        y = out(network.add_convolution_nd(y, 4, (3, 3), *weights), stride_nd=(2, 2), num_groups=2)
        y = out(network.add_pooling_nd(y, trt.PoolingType.AVERAGE, (2, 2)), padding_nd=(1, 1))
        y = out(network.add_slice(y, (0, 0, 0, 0), (1, 4, 2, 2), (1, 1, 1, 2)))
        y = out(network.add_scale(y, trt.ScaleMode.UNIFORM, *np.float32([[1], [2], [1]])))
        y = out(network.add_shuffle(y), first_transpose=(0, 2, 3, 1), reshape_dims=(0, 0, -1))
        y = out(network.add_softmax(y), axes=1 << 2)
        both = [y, out(network.add_unary(y, trt.UnaryOperation.EXP))]
        both = out(network.add_concatenation(both), axis=2)
        turn = trt.MatrixOperation
        y = out(network.add_matrix_multiply(y, turn.TRANSPOSE, both, turn.NONE))
        ctx.method_return._trt = out(network.add_reduce(y, trt.ReduceOperation.MAX, 1 << 1, False))

    model, x = Net(block, conv=nn.Conv2d(2, 4, 3, 2, groups=2)), torch.randn(1, 2, 6, 6)
    assert_close(torch2trt(model, [torch.randn_like(x)])(x), run_pytorch(model, x))


def freeze(ctx):
    ctx.method_return._trt = trt_(ctx.network, ctx.method_args[0] * 2)


def freeze_the_result(ctx):
    ctx.method_return._trt = trt_(ctx.network, ctx.method_return)


@pytest.mark.parametrize(
    ("converter", "message"),
    [
        (lambda ctx: None, "must set _trt"),
        (lambda ctx: ctx.network.add_plugin_v2([], None), "add_plugin_v2 is not supported"),
        (freeze, "would freeze"),
        (freeze_the_result, "would freeze"),
    ],
)
def test_a_bad_converter_is_refused(converter, message):
    tensorrt_converter(torch.tanh)(converter)
    with pytest.raises(tk.UnsupportedError, match=f"(?s)converter of torch.tanh.*{message}"):
        torch2trt(nn.Tanh(), [torch.randn(3)])


def test_a_size_that_varies_is_not_frozen():
    tensorrt_converter(Gate.forward)(convert_gate)
    model = Net(lambda net, x: net.gate(x, x.shape[0]), gate=Gate())
    with pytest.raises(tk.UnsupportedError, match="would freeze a size that varies"):
        torch2trt(model, [torch.randn(2, 3)], max_batch_size=4)
