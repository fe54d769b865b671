"""Each pass, seen through the plan that it leaves and the values that come out."""

import re

import pytest
import torch
import torch.nn.functional as F
from backends import Net, randomized
from torch import nn

import tensorkiln as tk


def images(channels=8):
    return lambda: (torch.randn(2, channels, 6, 6),)


def conv(inputs=8, outputs=8, **options):
    return nn.Conv2d(inputs, outputs, 3, padding=1, **options)


def work(engine):
    """The steps that compute something."""
    return [step for step in engine.plan.steps if step != "copy"]


def test_constants_are_folded(backend):
    model = Net(lambda net, x: x + (net.w.exp() * 2).t(), w=nn.Parameter(torch.randn(6, 6)))
    assert backend.check(model, images()).plan.steps == ["add"]


def test_a_common_subexpression_is_computed_once(backend):
    model = Net(lambda net, x: net.conv(x).sin() + net.conv(x).cos(), conv=conv())
    assert "".join(backend.check(model, images()).plan.steps).count("conv") == 1


def test_layers_with_equal_shapes_are_not_merged(backend):
    backend.check(Net(lambda net, x: net.a(x) - net.b(x), a=conv(), b=conv()), images())


@pytest.mark.parametrize("is_shared", [False, True])
def test_only_the_rows_that_are_read_are_computed(backend, is_shared):
    def body(net, x):
        hidden = x + net.down(F.gelu(net.up(net.norm(x))))
        last = net.head(net.norm(hidden))[:, -1]
        return (last, hidden) if is_shared else last

    layers = {"up": nn.Linear(16, 24), "down": nn.Linear(24, 16), "head": nn.Linear(16, 40)}
    model = randomized(Net(body, norm=nn.LayerNorm(16), **layers))
    engine = backend.compile(model, torch.randn(3, 7, 16), shapes={0: "3,1..9,16"})
    for length in (1, 2, 9):
        x = torch.randn(3, length, 16)
        tk.testing.assert_close(backend.run(engine, x), model(x), backend.bound())
    assert ("[3, 1, 24]" in str(engine.plan)) != is_shared
    assert "[3, 7, 40]" not in str(engine.plan)


def test_dead_code_is_removed(backend):
    model = Net(lambda net, x: [net.conv(x), torch.fft.fft(x), x.exp()][2], conv=conv())
    assert backend.check(model, images()).plan.steps == ["exp"]


def test_what_does_nothing_is_removed(backend):
    def model(x):
        y = F.dropout(x.clone(), training=False).transpose(1, 2).transpose(1, 2)
        return y.flatten().view(x.shape)[:].float().exp()

    assert backend.check(model, images()).plan.steps == ["exp"]


@pytest.mark.parametrize("bias", [False, True])
def test_a_norm_is_folded_into_the_convolution(backend, bias):
    model = randomized(nn.Sequential(conv(bias=bias), nn.BatchNorm2d(8), nn.ReLU()))
    assert work(backend.check(model, images())) == ["conv+add+max"]


def test_a_norm_is_folded_into_the_matmul(backend):
    model = randomized(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU()))
    assert work(backend.check(model, lambda: (torch.randn(8, 8),))) == ["matmul+add+max"]


def test_a_norm_on_another_axis_than_the_features_is_not_folded(backend):
    model = randomized(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)))
    backend.check(model, lambda: (torch.randn(8, 8, 8),))


def test_a_norm_is_not_folded_across_padding(backend):
    backend.check(randomized(nn.Sequential(nn.BatchNorm2d(8), conv())), images())


def test_folding_leaves_a_shared_weight_alone(backend):
    model = Net(
        lambda net, x: (net.a(net.conv(x)), net.b(net.conv(-x)), net.conv(x * x)),
        conv=conv(),
        a=nn.BatchNorm2d(8),
        b=nn.BatchNorm2d(8),
    )
    backend.check(model, images())


def test_an_intermediate_that_is_an_output_keeps_its_value(backend):
    def body(net, x):
        before = net.conv(x)
        after = net.norm(before)
        return before, after, after.relu()

    backend.check(Net(body, conv=conv(), norm=nn.BatchNorm2d(8)), images())


def test_bias_residual_and_activation_are_fused(backend):
    model = Net(lambda net, x: (net.b(y := net.a(x).relu()) + y).relu(), a=conv(), b=conv())
    assert work(backend.check(model, images())) == ["conv+add+max", "conv+add+add+max"]


def test_an_elementwise_chain_is_one_kernel(backend):
    engine = backend.check(lambda x: (x.sin() * x + 2).tanh().clamp(0, 0.9), images())
    assert len(engine.plan.steps) == 1


def test_the_layout_changes_only_at_the_ends(backend):
    model = nn.Sequential(
        conv(), nn.MaxPool2d(2), conv(), nn.Tanh(), conv(), nn.AvgPool2d(1), conv()
    )
    assert "copy" not in backend.check(model, images()).plan.steps[1:-1]


def test_concatenation_is_written_in_place(backend):
    def body(net, x):
        y = net.stem(x)
        return net.head(torch.cat([net.a(y), net.b(y).relu()], 1))

    model = Net(body, stem=conv(), a=conv(), b=conv(), head=conv(16))
    assert "copy" not in backend.check(model, images()).plan.steps[1:-1]


def test_a_growing_concatenation_is_one_buffer(backend):
    def body(net, x):
        features = [net.stem(x)]
        for layer in net.layers:
            features.append(layer(torch.cat(features, 1).relu()))
        return torch.cat(features, 1).mean((2, 3))

    model = Net(body, stem=conv(), layers=nn.ModuleList(conv(8 * n) for n in (1, 2, 3)))
    assert "copy" not in backend.check(model, images()).plan.steps[1:-1]


def test_buffers_are_reused(backend):
    def memory(depth):
        model = nn.Sequential(*(conv() for _ in range(depth)))
        return backend.check(model, images()).plan.activation_bytes

    assert 0 < memory(8) == memory(4)


def test_debug_shows_the_graph_after_each_pass_that_changed_it(capfd):
    def passes(model):
        tk.compile(model, images()(), log_level="debug")
        return re.findall(r"^Graph after (\w+)", capfd.readouterr().err, re.M)

    with_norm = passes(randomized(nn.Sequential(conv(), nn.BatchNorm2d(8))))
    assert {"fold_constants", "fold_norms"} <= set(with_norm)
    assert "fold_norms" not in passes(torch.exp)
