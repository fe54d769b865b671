"""What `torch.export` alone would get wrong without a word."""

import pytest
import torch
import torch.nn.functional as F
from backends import Net, assert_close, run_pytorch
from torch import nn

import tensorkiln as tk


def channels_last():
    return torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)


def through_a_result(a):
    doubled = a * 2
    doubled.flatten().add_(1)
    return doubled


@pytest.mark.parametrize(
    "model",
    [
        lambda a: F.relu(a.contiguous(), inplace=True) + a,
        lambda a: a.reshape(-1).add_(1),
        through_a_result,
    ],
)
def test_a_write_that_depends_on_strides_needs_a_dense_input(model, tmp_path):
    tk.compile(model, channels_last(), check=False).save(tmp_path / "net.kiln")
    engine = tk.load(tmp_path / "net.kiln")
    ours = torch.randn(2, 3, 4, 5)
    theirs = ours.clone()
    assert_close((engine(ours), ours), (model(theirs), theirs))
    for strided in (channels_last(), channels_last().numpy()):
        with pytest.raises(tk.InputError, match="'a' must be contiguous"):
            engine(strided)


def test_a_write_that_nothing_else_sees_takes_any_strides():
    def model(a):
        return (a * 2).contiguous().flatten(1).relu_()

    x = channels_last()
    assert_close(tk.compile(model, torch.randn(2, 3, 4, 5))(x), model(x))


@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True}])
def test_an_lstm_gives_its_final_states(options):
    model = nn.LSTM(4, 5, **options).eval()
    engine = tk.compile(model, torch.randn(2, 3, 4), check=False)
    x = torch.randn(2, 3, 4)
    assert_close(engine(x), run_pytorch(model, x))


def test_a_refused_range_names_export_as_a_possible_cause():
    with pytest.raises(tk.UnsupportedError, match="export has specialised"):
        tk.compile(lambda a: a[:3], torch.randn(5, 2), shapes={0: "1..8,2"})


def test_assigning_to_data_is_refused():
    def count(net, x):
        net.calls.data = net.calls.data + 1
        return x + net.calls

    model = Net(count)
    model.register_buffer("calls", torch.zeros(2))
    with pytest.raises(tk.UnsupportedError, match=r"(?s)calls.data = .*writes the model's 'calls'"):
        tk.compile(model, torch.randn(2), check=False)
    assert not model.calls.any()

    def rebind(x):
        x.data = x * 2
        return x + 1

    with pytest.raises(tk.UnsupportedError, match=r"assignment to .data.*x.data = x \* 2"):
        tk.compile(rebind, torch.randn(2), check=False)


def test_vmap(fp32_backend):
    def model(x):
        rows = torch.vmap(lambda row: row.sin() * row.sum())(x)
        return torch.vmap(torch.vmap(torch.dot, (None, 0)), (0, None))(rows, x)

    fp32_backend.check(model, lambda: (torch.randn(3, 4),), fallback=False)
