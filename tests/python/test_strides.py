"""`as_strided`, whose result depends on where PyTorch keeps a tensor's elements."""

import pytest
import torch
from backends import BACKENDS, Net

import tensorkiln as tk

CPU = BACKENDS[0]


def diagonals(x):
    return (x + 1).as_strided((2, 3), (1, 5))


def test_an_intermediate_is_read_in_pytorchs_layout(fp32_device):
    def model(x):
        last = x.contiguous(memory_format=torch.channels_last)
        return last.as_strided((4, 5), (7, 2), 3), x.permute(3, 1, 0, 2).exp().as_strided(
            (9,), (5,)
        )

    fp32_device.check(model, lambda: (torch.randn(2, 3, 4, 5),))


def test_a_write_through_it_reaches_the_base():
    def model(x):
        y = x.t() * 2
        y.as_strided((3,), (5,), 1).zero_()
        return y

    CPU.check(model, lambda: (torch.randn(4, 4),))


def test_windows_of_any_length():
    def model(x):
        return x.as_strided((x.shape[0] - 2, 3, 4), (4, 4, 1))

    engine = CPU.compile(model, torch.randn(6, 4), shapes={0: ((4, 30), 4)})
    for length in (4, 30):
        CPU.compare(engine, model, (torch.randn(length, 4),))


def test_a_program_exported_with_other_strides_is_refused():
    program = torch.export.export(Net(lambda _, x: diagonals(x)), (torch.randn(4, 4).t(),))
    with pytest.raises(tk.UnsupportedError, match="export it with contiguous ones"):
        tk.compile(program)


def test_the_callers_strides_are_checked():
    engine = CPU.compile(diagonals, torch.randn(4, 4).t())
    shifted = torch.randn(5, 4)[1:]
    assert torch.equal(engine(shifted), diagonals(shifted))
    with pytest.raises(tk.InputError, match=r"must be contiguous.*as_strided"):
        engine(torch.randn(4, 4).t())


@pytest.mark.parametrize(
    ("model", "example", "reason"),
    [
        (lambda x: x[1:].as_strided((2,), (1,), 0), torch.randn(4), "the caller's memory"),
        (
            lambda x: x.new_empty_strided((2,), (3,)).copy_(x).as_strided((2,), (1,)),
            torch.randn(2),
            "gaps",
        ),
    ],
)
def test_what_depends_on_unknown_memory_is_refused(model, example, reason):
    with pytest.raises(tk.UnsupportedError, match=reason):
        tk.compile(model, example)
