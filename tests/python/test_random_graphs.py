"""Random mixes of the operators whose layouts, fusion and buffers interact."""

import pytest
import torch
import torch.nn.functional as F
from backends import assert_close, run_pytorch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def weights(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def convolve(x, other, n):
    size, filters = (1, 3)[n % 2], (3, 8, x.shape[1])[n % 3]
    scale = (x.shape[1] * size * size) ** -0.5
    weight, bias = weights(n, filters, x.shape[1], size, size) * scale, weights(n + 1, filters)
    return lambda x, _: F.conv2d(x, weight, bias, 1 + (n % 5 == 4), size // 2)


def linear(x, other, n):
    weight = weights(n, (5, 8)[n % 2], x.shape[3]) * x.shape[3] ** -0.5
    return lambda x, _: F.linear(x, weight)


def normalize(x, other, n):
    mean, variance = weights(n, x.shape[1]), weights(n + 1, x.shape[1]).abs() + 1
    return lambda x, _: F.batch_norm(x, mean, variance)


def concatenate(x, other, n):
    axis = (1, 1, 0, 2, 3)[n % 5]
    fits = all(x.shape[i] == other.shape[i] for i in range(4) if i != axis)
    return lambda x, other: torch.cat([x, other if fits else x], axis)


def cut(x, other, n):
    axis = n % 4
    index = (slice(None),) * axis + (slice(n // 4 % x.shape[axis], None, 1 + (n % 3 == 0)),)
    return lambda x, _: x[index]


def combine(x, other, n):
    fits = all(a == b or 1 in (a, b) for a, b in zip(x.shape, other.shape, strict=True))
    function = (torch.add, torch.sub, torch.maximum, lambda a, b: a * b.sigmoid())[n % 4]
    return lambda x, other: function(x, other if fits else x.cos())


def transpose(x, other, n):
    return lambda x, _: x.transpose(n % 4, n // 4 % 4)


def simple(x, other, n):
    functions = [
        torch.relu,
        torch.tanh,
        lambda x: x * 0.5 + 1,
        lambda x: x.mean((2, 3), keepdim=True),
        lambda x: x.amax(1, keepdim=True),
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.avg_pool2d(x, 3, 1, 1),
        lambda x: F.pad(x, (1, 0, 0, 2)),
        lambda x: x.reshape(x.shape[0], x.shape[3], x.shape[1], x.shape[2]),
        lambda x: x[:1].expand(2, -1, -1, -1),
    ]
    return lambda x, _: functions[n % len(functions)](x)


MAKERS = [convolve, convolve, linear, normalize, concatenate, concatenate, cut, combine, combine]
MAKERS += [transpose, simple, simple]
# A maker, how far back its two operands are, and a number for its choices.
STEP = st.tuples(st.sampled_from(MAKERS), st.integers(0, 2), st.integers(0, 5), st.integers(0, 59))


def build(steps, example, returned):
    layers, values = [], [example]
    for maker, first, second, number in steps:
        operands = [-1 - back % len(values) for back in (first, second)]
        layer = maker(*(values[index] for index in operands), number)
        layers.append((layer, operands))
        values.append(layer(*(values[index] for index in operands)))

    def model(x):
        values = [x]
        for layer, operands in layers:
            values.append(layer(*(values[index] for index in operands)))
        return [values[-1 - back % len(values)] for back in (0, *returned)]

    return model


@pytest.mark.parity
@settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    steps=st.lists(STEP, min_size=4, max_size=12),
    shape=st.sampled_from([(1, 3, 5, 5), (2, 8, 4, 6), (4, 4, 4, 4), (2, 16, 3, 3)]),
    returned=st.lists(st.integers(0, 11), max_size=3),
)
def test_random_graph(backend, steps, shape, returned):
    example, x = weights(100, *shape), weights(101, *shape)
    model = build(steps, example, returned)
    results = backend.run(backend.compile(model, example), x)
    expected = run_pytorch(model, x)
    if backend.precision == "fp32":
        assert_close(results, expected, 1e-4)
    else:
        # A result may cancel to nearly nothing, so the scale is also that
        # of the input.
        for ours, theirs in zip(results, expected, strict=True):
            scale = max(theirs.abs().max(), x.abs().max())
            assert (ours - theirs).abs().max() <= 5e-3 * scale
