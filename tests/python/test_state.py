"""Models that write their own attributes."""

import collections
import copy

import numpy as np
import pytest
import torch
from backends import Net, assert_close, run_pytorch
from torch import nn

import tensorkiln as tk


class Memory:
    def __init__(self):
        self.items = []


def recur(net, x):
    net.last = net.cell(x, net.last)
    return net.last


def average(net, x):
    """The same input twice gives the same result."""
    net.last = x if net.last is None else (net.last + x) / 2
    return net.last + 0


def count(net, x):
    net.calls += 1
    return x * net.calls


def count_in_numpy(net, x):
    net.array[1] += 1
    return x * float(net.array[1])


def accumulate(net, x):
    net.history.append(x)
    return sum(net.history)


def remember_in_an_object(net, x):
    net.memory.items.append(x)
    return x - net.memory.items[0]


def keep_in_a_dict(net, x):
    table = net.tables.setdefault("rows", torch.zeros(2, 2, 4))
    result = table[0] + x
    net.tables["rows"] = torch.stack([x, x])
    return result


def fill_a_placeholder(net, x):
    net.past = torch.cat([net.past, x]) if len(net.past) else x
    return net.past.sum(0)


def write_from_the_second_call(net, x):
    net.calls += 1
    return x + (net.total.add_(x) if net.calls > 1 else 0)


def delay_by_two_calls(net, x):
    result = x + net.tables.get("older", 0)
    net.tables.update(older=net.tables.get("newer", 0), newer=x)
    return result


def overwrite_a_part(net, x):
    if net.last is None:
        net.last = x.clone()
    net.last[0].copy_(x[0])
    return net.last * 0


def stateful(body):
    empty = {"last": None, "calls": 0, "history": collections.deque(maxlen=3), "tables": {}}
    tensors = {"past": nn.Buffer(torch.empty(0)), "total": nn.Buffer(torch.zeros(2, 4))}
    return Net(body, cell=nn.GRUCell(4, 4), memory=Memory(), array=np.zeros(2), **tensors, **empty)


def assert_unchanged(net):
    assert (net.last, net.calls, net.tables) == (None, 0, {})
    assert not net.history
    assert not net.array.any()
    assert not len(net.past)
    assert not net.total.any()
    assert not net.memory.items


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (recur, "last"),
        (average, "last"),
        (count, "calls"),
        (count_in_numpy, "array"),
        (accumulate, "history"),
        (remember_in_an_object, "memory"),
        (keep_in_a_dict, "tables"),
        (fill_a_placeholder, "past"),
        (write_from_the_second_call, "calls"),
        (delay_by_two_calls, "tables"),
        (overwrite_a_part, "last"),
    ],
)
def test_state_that_starts_as_no_tensor_is_refused(body, name):
    model = stateful(body)
    with pytest.raises(tk.UnsupportedError, match=f"keeps state.*the model's '{name}'"):
        tk.compile(model, torch.zeros(2, 4))
    assert_unchanged(model)


def test_caches_and_records_are_no_state(capfd):
    def body(net, x):
        if "angles" not in net.tables:
            net.tables["angles"] = torch.arange(8).to(x).type_as(x).cos() + x.new_ones(8)
        net.last = net.cell(x * net.tables["angles"][:4])
        net.memory.items[:] = [net.last]
        return net.last + 1

    model, x = stateful(body), torch.randn(2, 4)
    engine = tk.compile(model, torch.randn(2, 4))
    assert_unchanged(model)
    assert_close(engine(x), run_pytorch(copy.deepcopy(model), x))
    assert not capfd.readouterr().err


def test_a_workspace_that_every_call_overwrites_is_no_state():
    def body(net, x):
        if not net.tables:
            net.tables.update(ones=torch.ones_like(input=x), work=torch.zeros(2, 4))
            net.tables["twos"] = x.clone().fill_(2)
        return net.tables["work"].copy_(x) * net.tables["twos"] + net.tables["ones"]

    model, x = stateful(body), torch.randn(2, 4)
    engine = tk.compile(model, torch.randn(2, 4))
    assert_unchanged(model)
    assert_close(engine(x), run_pytorch(model, x))


def test_a_long_delay_gets_a_warning(capfd):
    def body(net, x):
        net.line.append(x)
        return x + net.line.pop(0)

    tk.compile(Net(body, line=[0] * 20), torch.randn(2, 4))
    assert "Every call changes the model's 'line'" in capfd.readouterr().err


def test_a_count_that_may_matter_later_gets_a_warning(capfd):
    def body(net, x):
        net.calls += 1
        net.history.append(x)
        return x * 2 if net.calls < 100 else x

    model = stateful(body)
    tk.compile(model, torch.randn(2, 4))
    assert_unchanged(model)
    assert "Every call changes the model's 'calls', 'history'" in capfd.readouterr().err


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_copy_can_be_the_reference():
    model, x = nn.Sequential(nn.Linear(4, 3)).eval(), torch.randn(2, 4)
    engine = tk.compile(model, x)
    assert tk.evaluate(engine, torch.jit.trace(model, x), [(x, torch.tensor([0, 1]))]).ok
