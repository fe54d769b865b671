"""Models whose exports assume something about sizes that vary."""

import math

import pytest
import torch
import torch.nn.functional as F
from backends import Net, assert_close, run_pytorch
from torch import nn

import tensorkiln as tk


def build(model, example, shape):
    x = torch.randn(example)
    return tk.compile(model, x, shapes={0: shape}, fallback=False, check=False, tune="none")


def check(model, example, shape, *others):
    engine = build(model, example, shape)
    for other in others:
        x = torch.randn(other)
        assert_close(engine(x), run_pytorch(model, x))


def test_tables_are_cut_to_a_length_that_may_be_one():
    def body(net, x):
        n = x.size(1)
        x = x + net.places[:, :n] + net.places[0, 0:n] + net.places[:, -n:]
        y = x.new_zeros(x.size(0), 12, 4)
        y[:, :n] = x[:, : 2**63 - 1]
        return (x @ x.mT).masked_fill(net.mask[:n, :n] == 0, -9), y

    model = Net(body, places=nn.Parameter(torch.randn(1, 12, 4)), mask=torch.ones(12, 12).tril())
    check(model, (2, 8, 4), "2,1..12,4", (2, 12, 4), (2, 1, 4), (2, 5, 4))


def test_a_tensor_made_from_sizes():
    def model(x):
        return x * torch.tensor([[x.shape[0], 0.1]]), torch.tensor(x.shape[0]) + torch.tensor([3])

    check(model, (2, 2), "1..4,2", (1, 2), (3, 2))


@pytest.mark.parametrize(
    ("is_special", "where"),
    [
        (lambda b, n: b == 1 and n % 2 == 1, r"x_0=1, x_1=\d*[13579] "),
        (lambda b, n: b == 3 and n == 11, "x_0=3, x_1=11 "),
        (lambda b, n: b == 1 and isinstance(n, int), "x_0=1"),
    ],
    ids=["one and odd", "two exceptions", "a number"],
)
def test_a_branch_on_two_sizes_is_refused(is_special, where):
    with pytest.raises(tk.UnsupportedError, match=f"something else for {where}.*is_special"):
        build(lambda x: x * 2 if is_special(*x.shape) else x + 1, (2, 8), "1..4,2..16")


def test_sizes_that_agree_only_where_they_were_exported_are_refused():
    def model(x):
        return x * (8 if x.shape[0] == 1 else x.shape[1])

    with pytest.raises(tk.UnsupportedError, match="something else for x_0=1"):
        build(model, (2, 8), "1..4,2..16")


def pad_and_crop(x):
    width = x.shape[-1]
    return F.pad(x, (0, -width % 8)).flip(-1)[..., :width]


@pytest.mark.parametrize(
    ("example", "join"),
    [(32, torch.add), pytest.param(27, torch.logaddexp2, marks=pytest.mark.thorough)],
    ids=["multiple", "decomposed"],
)
def test_padding_to_a_multiple_and_cropping_back(example, join):
    others = (3, 16), (3, 17), (3, 127), (3, 128)
    check(lambda x: join(pad_and_crop(x), x), (3, example), "3,16..128", *others)


def test_a_slice_that_is_kept_within_the_size():
    check(lambda x: x[:, : min(x.shape[1], 4)] * 2, (2, 8), "2,1..9", (2, 1), (2, 3), (2, 9))


def test_a_branch_on_being_a_multiple_is_refused_with_its_line():
    def model(x):
        y = pad_and_crop(x)
        return y * 2 if x.shape[-1] % 8 == 0 else y

    with pytest.raises(tk.UnsupportedError, match=r"(?s)fails for x_1=.*test_size_conditions.py"):
        build(model, (3, 27), "3,16..128")


def test_a_crop_that_only_its_branch_keeps_from_being_empty_is_refused():
    def model(x):
        pad = -x.shape[1] % 4
        y = F.pad(x, (0, pad)).flip(1)
        return y[:, :-pad] if pad else y

    with pytest.raises(tk.UnsupportedError, match=r"something else for x_1=[48] "):
        build(model, (2, 5), "2,2..9")


def test_a_write_that_only_some_sizes_share_is_refused():
    def model(x):
        y = F.pad(x, (0, -x.shape[1] % 8))[:, : x.shape[1]]
        y.reshape(-1).add_(1)
        return y

    with pytest.raises(tk.UnsupportedError, match="fails for x_1="):
        build(model, (3, 27), "3,16..128")


def test_a_squeeze_that_a_view_undoes():
    def model(x):
        return x.mean((2, 3), keepdim=True).squeeze().view(x.size(0), -1).softmax(1)

    check(model, (1, 3, 4, 4), "1..4,3,4,4", (1, 3, 4, 4), (3, 3, 4, 4))
    with pytest.raises(tk.UnsupportedError, match="something else for x_0=1"):
        build(lambda x: x.squeeze().softmax(0).view(x.shape), (2, 3), "1..4,3")


def test_max_pools_over_a_range_of_lengths():
    def model(x):
        return nn.MaxPool1d(2)(x), F.max_pool1d(x[0], 3, 2, 1, 2, True), torch.max_pool1d(x, [3])

    check(model, (2, 3, 16), "2,3,8..32", (2, 3, 8), (2, 3, 21))


def test_pools_whose_kernel_is_the_whole_size():
    def model(x):
        height, width = x.shape[2:]
        return (
            F.avg_pool2d(x, x.shape[2:]),
            F.max_pool2d(x, kernel_size=(height, 2)),
            F.avg_pool2d(x, (3, width), stride=1, padding=(1, 0)),
            F.max_pool1d(x[:, 0], width),
        )

    check(model, (2, 3, 8, 6), "2,3,4..12,4..12", (2, 3, 4, 11), (2, 3, 9, 4))


def test_linspace_and_roots_of_a_size():
    def model(x):
        n = x.shape[1]
        return x / math.sqrt(n) + torch.linspace(-1, 1, n), torch.linspace(0, n, steps=n + 1)

    sqrt = math.sqrt
    check(model, (2, 8), "2,1..16", (2, 1), (2, 5), (2, 16))
    assert math.sqrt is sqrt


def test_affine_grids_of_varying_sizes():
    def model(x):
        flat = F.affine_grid(x[:, :2, :3], (2, 1, 3, x.shape[2] - 3), align_corners=True)
        return flat, F.affine_grid(x[:, :, :4], (2, 1, 2, x.shape[2], 3), align_corners=False)

    check(model, (2, 3, 8), "2,3,5..12", (2, 3, 5), (2, 3, 11))


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x * math.log(x.shape[2]),
        lambda x: F.avg_pool1d(x, x.shape[2] - 7 + 1, x.shape[2]),
        lambda x: [x[..., index] for index in range(x.shape[2])],
    ],
    ids=["log", "pool", "loop"],
)
def test_the_line_that_fixes_a_size_is_named(model):
    with pytest.raises(tk.UnsupportedError, match=r"fixes it at 9, at .*py:\d+.*x\.shape\[2\]"):
        build(model, (2, 3, 9), "2,3,8..64")


def test_fractional_scale_factors():
    def model(x):
        return [
            F.interpolate(x, scale_factor=factor, mode=mode)
            for factor, mode in ((0.5, "nearest"), (0.25, "bilinear"), (1.5, "bilinear"))
        ]

    check(model, (1, 2, 16, 20), "1,2,16,8..40", (1, 2, 16, 31), (1, 2, 16, 14))


def test_sizes_that_are_rounded_from_floats():
    def model(x):
        n = x.shape[1]
        sizes = math.ceil(n / 8) * 8, math.floor(n * 0.75 + 0.5), round(n / 2), math.trunc(n / 3)
        return [F.pad(x, (0, size)) for size in sizes]

    check(model, (2, 13), "2,9..40", *((2, n) for n in (9, 11, 16, 17, 40)))


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(lambda x: F.interpolate(x, scale_factor=0.7), marks=pytest.mark.thorough),
        lambda x: F.pad(x, (0, math.floor(x.shape[2] * 0.7 * 10))),
    ],
    ids=["factor", "two factors"],
)
def test_a_size_that_a_floats_error_changes_is_refused(model):
    assert int(90 * 0.7) != 63
    with pytest.raises(
        tk.UnsupportedError, match=r"(?s)0\.7.*rounding error changes it for x_2=90"
    ):
        build(model, (1, 2, 88), "1,2,88..100")


def test_a_size_as_a_result_is_refused_by_name():
    with pytest.raises(tk.UnsupportedError, match=r"'output\.1' is a Python number that varies"):
        build(lambda x: (x + 1, x.shape[1]), (2, 8), "2,2..9")
    check(lambda x: (x + 1, torch.full((), x.shape[1])), (2, 8), "2,2..9", (2, 5))
