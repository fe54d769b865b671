"""One engine for a range of shapes."""

import pytest
import torch
import torch.nn.functional as F
from backends import Net, assert_close, randomized
from torch import nn

import tensorkiln as tk


def classifier():
    features = (
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, ceil_mode=True),
    )
    head = nn.Conv2d(8, 8, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)
    return randomized(nn.Sequential(*features, *head))


@pytest.mark.parametrize("example", [1, 3])
def test_a_range_of_batches(backend, example):
    model = classifier()
    shapes = {"input": ((1, 5), 3, 12, 12)}
    engine = backend.compile(model, torch.randn(example, 3, 12, 12), shapes=shapes)
    assert engine.inputs[0].shape == ((1, 5), 3, 12, 12)
    assert engine.outputs[0].shape == ((1, 5), 5)
    for batch in (2, 1, 5, 2):
        backend.compare(engine, model, (torch.randn(batch, 3, 12, 12),))


def test_ranges_of_image_sizes(backend):
    model = classifier()
    engine = backend.compile(model, torch.randn(2, 3, 16, 20), shapes={0: "1..3,3,12..30,12..30"})
    for shape in ((1, 3, 12, 30), (3, 3, 17, 13), (2, 3, 30, 19)):
        backend.compare(engine, model, (torch.randn(shape),))


def test_sizes_in_arithmetic_slices_and_reshapes(fp32_backend):
    def model(x):
        n = x.shape[1]
        halves = torch.cat([x[:, n // 2 :], x[:, : n // 2] * n], 1)
        return (
            halves.reshape(-1) / (n - 1),
            x[:, -1],
            x[:, 1::2],
            x + torch.arange(n),
            x.argmax(1),
            x.var(1),
        )

    engine = fp32_backend.compile(model, torch.randn(2, 8), shapes={"x": (2, (6, 13))})
    for size in (6, 7, 13):
        fp32_backend.compare(engine, model, (torch.randn(2, size),))


def test_a_step_keeps_sizes_divisible(device, tmp_path):
    def model(x):
        return x + F.avg_pool2d(x, 2).repeat(1, 1, 2, 2)

    example, side = torch.randn(1, 2, 8, 8, device=device), tk.Dim("side", 4, 40, step=4, opt=12)
    with pytest.raises(tk.Error):
        tk.compile(model, example, shapes={"x": "1,2,side=4..40,side=4..40"})
    tk.compile(model, example, shapes={"x": (1, 2, side, side)}).save(tmp_path / "model.kiln")
    engine = tk.load(tmp_path / "model.kiln")
    x = torch.randn(1, 2, 20, 20, device=device)
    assert_close(engine(x), model(x))
    for shape in ((1, 2, 6, 6), (1, 2, 44, 44), (1, 2, 8, 12)):
        with pytest.raises(tk.InputError, match="input 'x': expected shape"):
            engine(torch.randn(shape, device=device))


@pytest.mark.parametrize("example", [1, 3])
def test_a_range_reaches_the_axes_that_must_equal_it(example):
    def model(x, y, unrelated):
        return torch.cat([x, y], 1) + unrelated.sum()

    engine = tk.compile(model, tuple(torch.randn(3, example, 3)), shapes={"x": ((1, 6), 3)})
    assert [port.shape for port in engine.inputs] == [((1, 6), 3), ((1, 6), 3), (example, 3)]
    inputs = torch.randn(5, 3), torch.randn(5, 3), torch.randn(example, 3)
    assert_close(engine(*inputs), model(*inputs))
    with pytest.raises(tk.InputError, match=r"input 'y'.*\[5, 3\].*\[4, 3\]"):
        engine(inputs[0], inputs[1][1:], inputs[2])


@pytest.mark.parametrize("example", [1, 3])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x + 1 if x.shape[0] == 1 else x + 2, "something else for x_0=1.*x.shape"),
        (lambda x: x + 1 if x.shape[0] == 7 else x + 2, "something else for x_0=7"),
        (lambda x: x.sin() if x.shape[0] > 9 else x.cos(), "needs x_0 <= 9"),
        (lambda x: x.squeeze(), "something else for x_0=1"),
        (lambda x: x * torch.tensor(x.shape[0] == 1), "something else for x_0=1"),
        (lambda x: sum(x), "the model fixes it"),
    ],
    ids=["one", "seven", "above", "squeeze", "constant", "loop"],
)
def test_a_model_that_depends_on_the_size_is_refused(model, message, example):
    with pytest.raises(tk.UnsupportedError, match=message):
        tk.compile(model, torch.randn(example, 3), shapes={"x": ((1, 32), 3)}, check=False)


def test_an_exported_program_brings_its_ranges():
    model = Net(lambda net, x: net.layer(x).flatten(), layer=nn.Linear(3, 2))
    batch = torch.export.Dim("batch", min=1, max=8)
    program = torch.export.export(model, (torch.randn(4, 3),), dynamic_shapes=(({0: batch},),))
    assert tk.compile(program, shapes={0: "2..5,3"}).inputs[0].shape == ((2, 5), 3)
    engine = tk.compile(program)
    for x in (torch.randn(1, 3), torch.randn(8, 3)):
        assert_close(engine(x), model(x))
    with pytest.raises(tk.InputError, match=r"exported for 1\.\.8"):
        tk.compile(program, shapes={0: "1..9,3"})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"y": (2, 3)}, r"inputs \['x'\]; got 'y'"),
        ({"x": (2,)}, "must have 2 axes"),
        ({"x": ((3, 9), 3)}, r"stated as x_0=3\.\.9; its example has 2"),
        ({"x": (2, 4)}, "stated as 4; its example has 3"),
        ({"x": ((0, 9), 3)}, "1 or more"),
        ({"x": "2..9/2,3"}, "whole steps"),
        ({"x": "n=1..9,n=1..9"}, "axes named 'n'"),
        ({"x": "1-9,3"}, "an axis must be"),
    ],
)
def test_bad_shapes(shapes, message):
    with pytest.raises(tk.InputError, match=message):
        tk.compile(lambda x: x + 1, torch.randn(2, 3), shapes=shapes)


def test_weights_may_be_cut_to_a_varying_size(backend):
    weights, bias = torch.randn(2, 8, 8), torch.randn(9, 8)

    def model(x):
        size = x.shape[0]
        return x @ weights, x[:, 0, 0, :].t() @ weights[0, :size], x @ weights[1] + bias[size]

    engine = backend.compile(model, torch.randn(3, 2, 4, 8), shapes={0: "2..7,2,4,8"})
    for size in (2, 7):
        backend.compare(engine, model, (torch.randn(size, 2, 4, 8),))
