"""Branches, loops and recurrent layers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from backends import Net, assert_close, run_pytorch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

import tensorkiln as tk


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8).eval()

    def forward(self, x):
        def inner(y):
            return torch.cond(y.mean() < -2, torch.sin, lambda z: z * x.shape[0], (y,))

        return torch.cond(x.mean() > 0, lambda y: self.norm(self.conv(y)).relu(), inner, (x,)) + x


def test_cond(backend):
    model = Branches()
    shapes = {"x": "2..9,8,6,6"}
    engine = backend.compile(model, (torch.randn(3, 8, 6, 6),), shapes=shapes, fallback=False)
    for batch, shift in ((2, 1), (9, -1), (4, -3)):
        backend.compare(engine, model, (torch.randn(batch, 8, 6, 6) + shift,))
    assert any(step.startswith("conv") and step.endswith("max") for step in engine.plan.steps)


def test_cond_on_a_size_with_results_of_different_sizes(fp32_backend):
    def model(x):
        return torch.cond(x.shape[0] > 4, lambda: x[:2] * 2, lambda: x.repeat(2, 1), ()).exp()

    options = {"shapes": {"x": "3..8,3"}, "fallback": False}
    engine = fp32_backend.compile(model, (torch.randn(4, 3),), **options)
    for rows in (3, 4, 5, 8):
        fp32_backend.compare(engine, model, (torch.randn(rows, 3),))


def test_only_the_chosen_branch_runs(device):
    def model(x, place):
        return torch.cond(place.max() < 4, lambda: x[place], lambda: x[:1] * 0, ())

    x = torch.randn(4)
    engine = tk.compile(model, (x, torch.tensor([1])), target=device, fallback=False)
    assert engine(x.numpy(), torch.tensor([99]).numpy()) == 0
    with pytest.raises(tk.InputError, match="-9"):
        engine(x.numpy(), torch.tensor([-9]).numpy())


def halve(x, limit):
    def step(count, y, other):
        return count + 1, y / 2, other + y

    count, y, total = torch.while_loop(
        lambda count, y, _: y.abs().max() > limit, step, (0, x, torch.zeros_like(x))
    )
    return y * count, total, torch.arange(count)


def test_while_loop(backend):
    engine = backend.compile(halve, (torch.randn(3, 5), torch.tensor(0.1)), fallback=False)
    for limit in (100.0, 0.5, 0.001):
        backend.compare(engine, halve, (torch.randn(3, 5), torch.tensor(limit)))


@pytest.mark.parametrize("shapes", [None, {"x": "2..50,3"}])
def test_scan_and_map(fp32_backend, shapes):
    if shapes and torch.__version__ < "2.11":
        pytest.skip("this PyTorch's export fixes the length of a map")

    def model(x):
        last, all_ = scan(lambda s, row: ((s + row).tanh(), s * 2), torch.ones(3), x)
        return last, all_, map_rows(lambda row, y: row.flip(0) + y, x, last)

    engine = fp32_backend.compile(model, (torch.randn(5, 3),), shapes=shapes, fallback=False)
    fp32_backend.compare(engine, model, (torch.randn(41 if shapes else 5, 3),))


LAYERS = {
    "lstm": lambda: nn.LSTM(6, 10, 2, bidirectional=True, batch_first=True),
    "projected": lambda: nn.LSTM(6, 10, 2, bias=False, proj_size=3, dropout=0.5),
    "gru": lambda: nn.GRU(6, 7, 2, bidirectional=True),
    "tanh": lambda: nn.RNN(6, 8, batch_first=True),
    "relu": lambda: nn.RNN(6, 8, 2, nonlinearity="relu", bidirectional=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_recurrent_layers_take_any_length(backend, name):
    model = LAYERS[name]().eval()
    shapes = {0: "1..40,1..40,6"} if name == "lstm" else {0: "2..40,2..40,6"}
    engine = backend.compile(model, (torch.randn(3, 4, 6),), shapes=shapes, fallback=False)
    for sizes in ((1, 1), (40, 1)) * (name == "lstm") + ((2, 37), (35, 3)):
        backend.compare(engine, model, (torch.randn(*sizes, 6),))


@pytest.mark.parametrize("length", [5, 70])
def test_recurrent_layers_with_a_fixed_length_and_a_state(backend, length):
    def body(net, x, hidden, cell):
        y, (hidden, cell) = net.lstm(x, (hidden, cell))
        return net.gru(y, hidden), cell, net.cell(y[-1], (hidden[0], cell[0]))

    model = Net(body, lstm=nn.LSTM(6, 8), gru=nn.GRU(8, 8), cell=nn.LSTMCell(8, 8))
    backend.check(
        model,
        lambda: (torch.randn(length, 6), torch.randn(1, 8), torch.randn(1, 8)),
        fallback=False,
    )


def test_a_recurrent_layer_in_an_exported_program():
    model = Net(lambda net, x: net.lstm(x), lstm=nn.LSTM(6, 8, 2))
    engine = tk.compile(torch.export.export(model, (torch.randn(4, 2, 6),)), fallback=False)
    x = torch.randn(4, 2, 6)
    assert_close(engine(x), run_pytorch(model, x))


def test_a_half_model(device):
    model = Net(lambda net, x: net.branches(x), branches=Branches()).half()
    engine = tk.compile(model, (torch.randn(2, 8, 6, 6).half(),), target=device, fallback=False)
    for shift in (1, -1):
        x = torch.randn(2, 8, 6, 6).half() + shift
        assert_close(engine(x.to(device)), run_pytorch(model, x), 5e-3)


def test_saved_and_called_from_threads(device, tmp_path):
    def body(net, x):
        y = net.lstm(x)[0]
        return torch.cond(x.sum() > 0, net.head, lambda z: -z[..., :2], (y,))

    model = Net(body, lstm=nn.LSTM(6, 8), head=nn.Linear(8, 2))
    engine = tk.compile(model, (torch.randn(4, 3, 6),), target=device, shapes={0: "2..60,3,6"})
    engine.save(tmp_path / "loop.kiln")
    loaded = tk.load(tmp_path / "loop.kiln", threads=1)
    assert loaded.requires == ()
    inputs = [torch.randn(length, 3, 6) for length in range(2, 60, 3)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: loaded(x.to(device)), inputs))
    with torch.no_grad():
        for x, result in zip(inputs, results, strict=True):
            y = model.lstm(x)[0]
            assert_close(result, model.head(y) if x.sum() > 0 else -y[..., :2])


def test_the_plan_shows_the_line_of_a_branch():
    table = str(tk.inspect(Branches(), (torch.randn(3, 8, 6, 6),)))
    [outer, inner] = [line for line in table.splitlines() if line.split()[0] == "if"]
    assert "test_control_flow.py:" in outer
    assert inner.index("if") > outer.index("if")


def doubled_if_single(x):
    return x * 2 if x.shape[0] == 1 else x * 3


def three_times(step, x):
    return torch.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, step(y)), (0, x))[1]


def without_autocast(step, x):
    with torch.autocast("cpu", enabled=False):
        return step(x)


BODIES = {
    "cond": lambda step, x: torch.cond(x.sum() > 0, step, torch.cos, (x,)),
    "cond_on_a_size": lambda step, x: torch.cond(x.shape[0] < 3, step, torch.cos, (x,)),
    "while_loop": three_times,
    "autocast": without_autocast,
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_is_right_for_a_size_of_one(name):
    def compile_with(step):
        example = (torch.randn(4, 3),)
        return tk.compile(lambda x: BODIES[name](step, x), example, shapes={0: "1..4,3"})

    def scaled(x):
        return x * x.shape[0] + 1

    with pytest.raises(tk.UnsupportedError, match="does something else for"):
        compile_with(doubled_if_single)
    x = torch.rand(1, 3)
    assert_close(compile_with(scaled)(x), BODIES[name](scaled, x))


def test_a_branch_uses_a_size_that_is_checked_later():
    def model(x):
        marks = torch.cond(
            x.sum() > 0, lambda: torch.ones(x.shape[0]), lambda: -torch.ones(x.shape[0]), ()
        )
        result = torch.zeros_like(x)
        result[x == x.amax(1, keepdim=True)] = marks
        return result

    engine = tk.compile(model, (torch.randn(3, 5),), shapes={0: "2..9,5"}, fallback=False)
    x = torch.rand(7, 5)
    assert_close(engine(x), (x == x.amax(1, keepdim=True)).float())


def test_a_carried_value_outlives_the_stack_that_it_lies_in():
    def step(state, row):
        total = state + row
        return torch.cond(row[0] > -9, lambda: total.clone(), lambda: -total, ()), total.clone()

    def model(x):
        last, _ = scan(step, torch.zeros(16), x)
        scaled = x * last
        return scaled[scaled > 0].sum() + last

    engine = tk.compile(model, (torch.randn(40, 16),), fallback=False)
    x = torch.randn(40, 16)
    last = x.sum(0)
    assert_close(engine(x), (x * last).relu().sum() + last, 1e-4)
