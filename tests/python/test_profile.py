"""`tk.profile` names each kernel's lines and work. Its times are only checked for being there."""

import pytest
import torch
from backends import Net
from torch import nn

import tensorkiln as tk


def body(net, x):
    y = net.conv(x).relu()
    return net.head(y.mean((2, 3)))


def test_each_kernel_has_its_lines_and_its_work(device):
    model = Net(body, conv=nn.Conv2d(8, 16, 3), head=nn.Linear(16, 5))
    shapes = {0: ((1, 8), 8, 12, 12)}
    engine = tk.compile(model, torch.randn(2, 8, 12, 12), target=device, shapes=shapes, check=False)
    x = torch.randn(3, 8, 12, 12, device=device)
    profile = tk.profile(engine, x, calls=3)

    assert [kernel.work for kernel in profile.kernels] == engine.plan.steps
    assert [kernel.kernel for kernel in profile.kernels] == engine.plan.kernels
    (conv,) = (kernel for kernel in profile.kernels if kernel.work.startswith("conv"))
    assert conv.operations == 2 * (3 * 16 * 10 * 10) * (8 * 3 * 3)
    assert conv.bytes == 4 * (3 * 8 * 12 * 12 + 16 * 8 * 3 * 3 + 16 + 3 * 16 * 10 * 10)
    assert conv.microseconds > 0
    assert conv.efficiency > 0
    line = body.__code__.co_firstlineno + 1
    assert [(call.module, call.file, call.line) for call in conv.calls] == [
        ("conv", __file__, line),
        ("", __file__, line),
    ]
    assert f"test_profile.py:{line}" in str(profile)
    torch.testing.assert_close(engine(x).cpu(), model(x.cpu()))


def test_a_loop_counts_every_trip(device):
    def repeat(x, count):
        return torch.while_loop(
            lambda i, y: i < count, lambda i, y: (i + 1, y @ x), (count * 0, -x)
        )

    engine = tk.compile(repeat, (torch.eye(4), torch.tensor(2)), target=device, check=False)
    inputs = torch.eye(4, device=device), torch.tensor(7, device=device)
    kernels = tk.profile(engine, inputs, calls=1).kernels
    assert sum(kernel.operations for kernel in kernels) == 7 * 2 * 4**3


def test_bad_arguments_are_named():
    engine = tk.compile(torch.neg, torch.ones(2), target="cpu")
    with pytest.raises(tk.InputError, match="calls must be"):
        tk.profile(engine, torch.ones(2), calls=0)
    with pytest.raises(tk.InputError, match=r"expected shape \[2\]"):
        tk.profile(engine, torch.ones(3))
