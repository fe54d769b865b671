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
    add_missing_trt_tensors,
    get_arg,
    make_int_wrapper,
    make_size_wrapper,
    set_layer_precision,
    tensorrt_converter,
    torch2trt,
    trt,
    trt_,
    trt_version,
    use_shape_wrapping,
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
    assert log.count("\n>   model = Net(lambda net, x: net.b(") == 3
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


def reshape_by_values(ctx):
    layer = ctx.network.add_shuffle(ctx.method_args[0]._trt)
    layer.set_input(1, ctx.method_args[0]._trt)
    ctx.method_return._trt = layer.get_output(0)


def freeze(ctx):
    ctx.method_return._trt = trt_(ctx.network, ctx.method_args[0] * 2)


def freeze_the_result(ctx):
    ctx.method_return._trt = trt_(ctx.network, ctx.method_return)


@pytest.mark.parametrize(
    ("converter", "message"),
    [
        (lambda ctx: None, "must set _trt"),
        (lambda ctx: ctx.network.add_plugin_v2([], None), "add_plugin_v2 is not supported"),
        (lambda ctx: ctx.network.add_identity(ctx.method_args[0]._trt).axis, "layer.axis is not"),
        (lambda ctx: ctx.network.add_identity(ctx.method_args[0]), "takes a tensor's _trt"),
        (reshape_by_values, "not from a tensor's values"),
        (freeze, "would freeze"),
        (freeze_the_result, "would freeze"),
    ],
)
def test_a_bad_converter_is_refused(converter, message):
    tensorrt_converter(torch.tanh)(converter)
    with pytest.raises(tk.UnsupportedError, match=f"(?s)converter of torch.tanh.*{message}"):
        torch2trt(nn.Tanh(), [torch.randn(3)])


def test_a_size_that_is_an_argument_follows_the_range(device, capsys):
    tensorrt_converter(Gate.forward)(convert_gate)
    model = Net(lambda net, x: net.gate(x, x.shape[0] * 2), gate=Gate()).to(device)
    converted = torch2trt(model, [torch.randn(2, 3, device=device)], max_batch_size=4)
    x = torch.randn(3, 3, device=device)
    assert_close(converted(x), run_pytorch(model, x))
    assert "disagree" not in capsys.readouterr().err


def test_wrapped_sizes_follow_the_range():
    @tensorrt_converter("torch.Tensor.reshape")
    def convert_reshape(ctx):
        x, *sizes = ctx.method_args
        assert x._trt.shape == (-1, 4, 6)
        with use_shape_wrapping(False):
            assert type(x.shape) is torch.Size
        layer = ctx.network.add_shuffle(x._trt)
        layer.set_input(1, make_size_wrapper(sizes)._trt)
        ctx.method_return._trt = layer.get_output(0)

    @tensorrt_converter(torch.chunk)
    def convert_halves(ctx):
        x = ctx.method_args[0]
        half = (3 * x.size(0) - x.shape[0] + make_int_wrapper(1)) // 4
        for start, piece in zip((0, half), ctx.method_return, strict=True):
            layer = ctx.network.add_slice(x._trt, [start, 0], [half, *x.shape[1:]], [1, 1])
            piece._trt = layer.get_output(0)

    model = Net(lambda net, x: torch.chunk(x.reshape(x.shape[0] * 4, 6), 2))
    converted = torch2trt(model, [torch.randn(2, 4, 6)], max_batch_size=5)
    for x in (torch.randn(1, 4, 6), torch.randn(3, 4, 6)):
        assert_close(converted(x), model(x))


def test_a_size_that_varies_is_not_frozen():
    @tensorrt_converter(torch.t_copy)
    def convert(ctx):
        turned = ctx.network.add_shuffle(ctx.method_args[0]._trt)
        turned.first_transpose = (1, 0)
        layer = ctx.network.add_slice(turned.get_output(0), (0, 0), ctx.method_return.shape, (1, 1))
        ctx.method_return._trt = layer.get_output(0)

    with pytest.raises(tk.UnsupportedError, match=r"freeze a size that varies.*\[4, 3\]"):
        torch2trt(Net(lambda net, x: torch.t_copy(x)), [torch.randn(1, 3)], max_batch_size=4)


def scaled(x, factor):
    return x * factor


def convert_scaled(ctx):
    x, factor = ctx.method_args
    values = factor.detach().cpu().numpy()
    layer = ctx.network.add_scale(x._trt, trt.ScaleMode.CHANNEL, scale=values)
    ctx.method_return._trt = layer.get_output(0)


def test_values_can_be_read_unless_they_depend_on_the_inputs():
    tensorrt_converter(scaled)(convert_scaled)
    model, x = Net(lambda net, x: scaled(x, net.gate.gain.exp()), gate=Gate()), torch.randn(3)
    assert_close(torch2trt(model, [torch.randn(3)])(x), run_pytorch(model, x))

    def through_a_view(net, x):
        factor = torch.ones(3)
        factor[1:].copy_(x[1:])
        return scaled(x, factor)

    for body in (through_a_view, lambda net, x: scaled(x, torch.full((3,), x[0].item()))):
        with pytest.raises(tk.UnsupportedError, match="would freeze values"):
            torch2trt(Net(body), [x])


def test_a_tensor_that_is_no_argument_is_not_frozen():
    @tensorrt_converter(Gate.forward)
    def convert(ctx):
        (ctx.method_return._trt,) = add_missing_trt_tensors(ctx.network, [ctx.method_args[0].kept])

    def body(net, x):
        net.gate.kept = x + 1
        return net.gate(x)

    with pytest.raises(tk.UnsupportedError, match="would freeze values"):
        torch2trt(Net(body, gate=Gate()), [torch.randn(3)])


class Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.from_numpy(x.numpy().copy())


def test_a_result_that_is_a_copy_does_not_share_later_writes():
    @tensorrt_converter(Copy.apply)
    def convert(ctx):
        ctx.method_return._trt = ctx.method_args[0]._trt

    def body(net, x):
        y = x * 2
        return Copy.apply(y).add_(1), y

    x = torch.randn(3)
    assert_close(torch2trt(Net(body), [torch.randn(3)])(x), (x * 2 + 1, x * 2))
    assert "apply" not in vars(Copy)


def test_the_context_tells_where_the_call_is():
    seen = []

    @tensorrt_converter("torch.nn.ReLU.forward", is_real=False)
    def observe(ctx):
        seen.append((ctx.method_str, ctx.current_module(), ctx.current_device_type()))

    @tensorrt_converter("torch.nn.functional.relu")
    def convert(ctx):
        layer = ctx.network.add_activation(ctx.method_args[0]._trt, trt.ActivationType.RELU)
        set_layer_precision(ctx, layer)
        seen.append((layer.name, ctx.current_module_name(), ctx.input_names, layer.precision))
        assert ctx.lock
        assert ctx.builder_config.get_flag(trt.BuilderFlag.FP16)
        assert ctx.logger.min_severity == trt.Logger.ERROR
        ctx.method_return._trt = layer.get_output(0)

    model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.ReLU()))
    with pytest.warns(UserWarning, match="DLA"):
        torch2trt(
            model, [torch.randn(3)], fp16_mode=True, device_types={model[1]: trt.DeviceType.DLA}
        )
    assert seen == [
        ("0:0:ACTIVATION:GPU", "0", ["input_0"], trt.float16),
        ("torch.nn.ReLU.forward", model[0], trt.DeviceType.GPU),
        ("1.0:0:ACTIVATION:GPU", "1.0", ["input_0"], trt.float16),
        ("torch.nn.ReLU.forward", model[1][0], trt.DeviceType.DLA),
    ]


class Swap(nn.Module):
    def forward(self, x, dense):
        return x.transpose(1, 2).contiguous() if dense else x.transpose(1, 2) * 1


def test_a_converted_call_keeps_the_strides_of_its_result():
    @tensorrt_converter(Swap.forward)
    def convert(ctx):
        layer = ctx.network.add_shuffle(ctx.method_args[1]._trt)
        layer.first_transpose = (0, 2, 1)
        ctx.method_return._trt = layer.get_output(0)

    def body(net, x):
        return net.swap(x, True).view(-1, 12), net.swap(x, False).transpose(1, 2).view(-1, 12)

    model, x = Net(body, swap=Swap()), torch.randn(3, 3, 4)
    converted = torch2trt(model, [torch.randn(2, 3, 4)], max_batch_size=3)
    assert_close(converted(x), run_pytorch(model, x))
