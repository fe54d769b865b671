"""The operator table: which converters a row covers, a model, and how to draw its inputs."""

# ruff: noqa: E501

import dataclasses
import itertools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
import torchvision
from backends import Net, randomized
from torch import nn

import tensorkiln as tk

aten = torch.ops.aten

#: They give back their input, or what is known when the engine is built.
_VANISHING = """clone contiguous detach alias lift_fresh_copy dropout feature_dropout
    alpha_dropout native_dropout hann_window hamming_window blackman_window bartlett_window
    fft_fftfreq fft_rfftfreq full full_like new_full scalar_tensor ones ones_like new_ones zeros
    zeros_like new_zeros empty empty_like new_empty empty_strided new_empty_strided empty_permuted
    tril_indices triu_indices arange"""
VANISHING = [f"aten::{name}" for name in _VANISHING.split()]


@dataclasses.dataclass
class Case:
    name: str
    covers: list[str]
    make_model: Callable
    draws: tuple[Callable, ...]

    def inputs(self):
        return tuple(draw() for draw in self.draws)

    def case(self):
        keys = [key if "::" in key else f"aten::{key}" for key in self.covers]
        return tk.testing.Case(keys, self.make_model(), self.inputs, may_vanish=VANISHING)


CASES = []


def row(covers, function, *draws, name=""):
    layer(covers, lambda: function, *draws, name=name)


def layer(covers, make_model, *draws, name=""):
    """Weights are made in the test, after it has seeded the generator."""
    keys = covers.split()
    CASES.append(Case("-".join(filter(None, [*keys[:1], name])), keys, make_model, draws))


def each(names):
    """Applies the functions of those names, from `torch` or else its `functional`."""
    functions = [getattr(torch, name, None) or getattr(F, name) for name in names.split()]
    return lambda *inputs: [function(*inputs) for function in functions]


def f(*shape, dtype=torch.float32):
    return lambda: torch.randn(shape).to(dtype)


def between(low, high, *shape):
    return lambda: torch.rand(shape) * (high - low) + low


def i(*shape, dtype=torch.int64, low=-9, high=10):
    return lambda: torch.randint(low, high, shape).to(dtype)


def nonzero(*shape):
    return lambda: torch.randint(1, 6, shape) * (torch.randint(0, 2, shape) * 2 - 1)


def b(*shape):
    return lambda: torch.rand(shape) > 0.5


def special(rows=4):
    """Rows of NaN, infinities, zeros and ties in rounding, in random order."""
    values = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 0.5, 1.5, -2.5, 3.0])
    return lambda: torch.stack([values[torch.randperm(9)] for _ in range(rows)])


def wide_integers():
    return torch.randint(2**60, 2**61, (7,))


def written(write):
    """A model that writes into a copy of its first input, and returns the copy."""

    def model(x, *others):
        y = x * 2
        write(y, *others)
        return y

    return model


def assign(index):
    return written(lambda y, value: y.__setitem__(index, value))


def resized(*modes, **options):
    """Shrinks and enlarges the last one, two and three of five axes, each in its own mode."""
    targets = [{"size": size} for size in (1, 7, 22)]
    targets += [{"scale_factor": factor} for factor in (0.6, 1.1, 2, 2.1)]

    def model(x):
        by_rank = zip((x[:, :, 0, 0], x[:, :, 0], x), modes * (3 // len(modes)), strict=True)
        return [
            F.interpolate(part, mode=mode, **target, **options)
            for part, mode in by_rank
            for target in (targets if mode else ())
        ]

    return model


def shuffled(*shape):
    """Each line along the last axis is a permutation."""
    return lambda: torch.rand(shape).argsort()


def distinct(*shape):
    """No two are close, so that every precision orders them alike."""
    return lambda: (shuffled(math.prod(shape))() / 4 - 20).view(shape)


def sampled(*modes):
    return lambda x, grid: [
        F.grid_sample(x, grid, mode, padding, corners)
        for mode in modes
        for padding, corners in itertools.product(("zeros", "border", "reflection"), (False, True))
    ]


def regions():
    """On two images. Some are empty, and some reach outside."""
    corners = torch.rand(9, 2) * 26 - 6
    sizes = torch.rand(9, 2) * 24 * (torch.arange(9) > 0)[:, None]
    return torch.cat([torch.randint(2, (9, 1)), corners, corners + sizes], 1)


def aligned(*ratios):
    return lambda x, boxes: [
        torchvision.ops.roi_align(x, boxes, (3, 2), 0.5, ratio, is_aligned)
        for ratio in ratios
        for is_aligned in (False, True)
    ]


def bagged(weights, indices, scales):
    starts = torch.tensor([0, 3, 3, 4, 9])
    return [
        *(F.embedding_bag(indices, weights, starts, mode=mode) for mode in ("sum", "mean", "max")),
        *(F.embedding_bag(indices.view(3, 3), weights, mode=mode, padding_idx=1) for mode in ("mean", "max")),
        aten._embedding_bag(weights, indices, starts, False, 0, False, scales, True)[0],
        aten._embedding_bag_forward_only(weights, indices.int(), starts.int())[0],
    ]  # fmt: skip


def real(*results):
    return [torch.view_as_real(each.resolve_conj()) for each in results]


def grouped_product():
    import transformers.integrations.moe  # noqa: F401  It defines the operator.

    return lambda *inputs: torch.ops.transformers.grouped_mm_fallback(*inputs)


# fmt: off
# Convolutions
layer("conv1d", lambda: nn.Conv1d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2), f(2, 4, 17))
layer("conv2d", lambda: nn.Conv2d(5, 5, 3, padding=1), f(5, 5, 5, 5), name="equal-sizes")
layer("conv2d", lambda: nn.Conv2d(3, 7, (3, 2), (2, 1), (0, 2), (1, 3), bias=False), f(2, 3, 9, 8))
layer("conv2d", lambda: nn.Conv2d(8, 8, 3, 2, 1, groups=8), f(2, 8, 9, 9), name="depthwise")
layer("conv2d", lambda: nn.Conv2d(4, 12, 3, groups=4), f(2, 4, 6, 6), name="multiplier")
layer("conv2d", lambda: nn.Conv2d(16, 32, 3, groups=2), f(1, 16, 6, 7), name="groups")
layer("conv2d", lambda: nn.Conv2d(16, 9, 1, stride=2), f(3, 16, 5, 5), name="point")
layer("conv2d", lambda: nn.Conv2d(3, 16, 7, 2, 3), f(2, 3, 21, 20), name="stem")
layer("conv2d", lambda: nn.Conv2d(3, 4, 3), f(3, 6, 6), name="unbatched")
layer("conv2d", lambda: nn.Conv2d(3, 4, (4, 2), padding="same", dilation=(1, 3)), f(1, 3, 7, 7), name="same")
layer("conv2d", lambda: nn.Conv2d(3, 4, 3, padding="valid"), f(1, 3, 7, 7), name="valid")
row("conv2d", F.conv2d, f(2, 3, 6, 6), f(4, 3, 3, 3), f(4), name="run-time-weights")
layer("conv3d", lambda: nn.Conv3d(2, 4, (1, 3, 2), (1, 2, 1), (1, 1, 0)), f(2, 2, 4, 6, 5))
row("convolution", lambda x, w: aten.convolution(x, w, None, [2], [1], [1], False, [0], 1), f(1, 2, 6, 6), f(3, 2, 3, 3))
layer("conv_transpose1d", lambda: nn.ConvTranspose1d(4, 6, 5, 3, 4, 2, groups=2, dilation=2), f(2, 4, 9))
layer("conv_transpose2d", lambda: nn.ConvTranspose2d(16, 8, 2, 2), f(2, 16, 5, 6), name="doubling")
layer("conv_transpose2d", lambda: nn.ConvTranspose2d(8, 8, 4, 2, 1, groups=8, bias=False), f(8, 5, 5), name="depthwise-unbatched")
layer("conv_transpose2d", lambda: nn.ConvTranspose2d(3, 5, (3, 1), (1, 4), (7, 0), (1, 3), dilation=(2, 1)), f(2, 3, 14, 4), name="gaps-and-crops")
layer("conv_transpose3d", lambda: nn.ConvTranspose3d(2, 3, (2, 3, 3), (2, 1, 2), (0, 1, 1), (1, 0, 1)), f(1, 2, 3, 4, 5))
row("convolution", lambda x, w: aten.convolution(x, w, None, [2], [1], [1], True, [1], 1), f(1, 2, 6, 6), f(2, 3, 3, 3), name="transposed")

# Resampling
row("upsample_nearest1d upsample_nearest2d upsample_nearest3d", resized("nearest"), f(2, 8, 6, 7, 26))
row("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", resized("nearest-exact"), f(2, 3, 6, 7, 26))
row("upsample_nearest2d", lambda x: [F.interpolate(x, scale_factor=s) for s in (1.1, 2.1)], f(1, 2, 7, 200), name="large")
row("upsample_nearest2d", lambda u: F.interpolate(u, (5, 9)), i(1, 2, 3, 4, dtype=torch.uint8, low=0), name="bytes")
for corners in (False, True):
    row("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", resized("linear", "bilinear", "trilinear", align_corners=corners), f(2, 3, 6, 7, 26), name=f"corners-{corners}")
    row("upsample_bicubic2d", resized(None, "bicubic", None, align_corners=corners), f(2, 3, 1, 7, 26), name=f"corners-{corners}")
    row("_upsample_bilinear2d_aa", resized(None, "bilinear", None, align_corners=corners, antialias=True), f(2, 3, 1, 7, 26), name=f"corners-{corners}")
    row("_upsample_bicubic2d_aa", resized(None, "bicubic", None, align_corners=corners, antialias=True), f(2, 3, 1, 7, 26), name=f"corners-{corners}")
row("upsample_bilinear2d", lambda x: aten.upsample_bilinear2d(x, [5, 9], False, 1.7, None), f(1, 2, 3, 4, dtype=torch.float64), name="factor-by-axis")
row("grid_sampler", sampled("bilinear", "bicubic"), f(2, 3, 5, 7), between(-2.5, 2.5, 2, 4, 6, 2))
row("grid_sampler", lambda x, g: [F.grid_sample(x, g * 0.9, mode, align_corners=False) for mode in ("bilinear", "bicubic")], f(1, 2, 3, 700), between(-1, 1, 1, 4, 6, 2), name="one-grid-for-a-wide-image")
row("grid_sampler", sampled("nearest"), f(2, 3, 5, 8), lambda: i(2, 9, 6, 2, low=-24, high=25)() / 8, name="ties")
row("grid_sampler_2d grid_sampler_3d", lambda x, g: (aten.grid_sampler_3d(x, g, 0, 0, False), aten.grid_sampler_3d(x, g, 0, 2, True), aten.grid_sampler_2d(x[:, :, 0, :1], g[:, 0, ..., :2], 0, 2, True)), f(2, 3, 4, 5, 6), between(-1.5, 1.5, 2, 2, 3, 4, 3))
row("torchvision::roi_align", aligned(1, 2), f(2, 5, 9, 11), regions)
row("torchvision::roi_align", aligned(-1), f(2, 5, 9, 11), regions, name="adaptive")
row("torchvision::deform_conv2d", lambda x, o, w, c, m: (torchvision.ops.deform_conv2d(x, o, w, c, (2, 1), (1, 0), (1, 2), m), torchvision.ops.deform_conv2d(x[:, :2], o[:, :12], w, None, (2, 1), (1, 0), (1, 2))), f(2, 6, 7, 8), f(2, 24, 4, 6), f(9, 2, 3, 2), f(9), between(0, 1, 2, 12, 4, 6))

# Products
row("addmv addbmm bilinear", lambda m, v, w: (torch.addmv(v[:4], m, v, alpha=2), torch.addbmm(v, w, w.mT @ w, beta=0.5), F.bilinear(m[:, :4], m, w, v[:3])), f(4, 5), f(5), f(3, 4, 5))
layer("linear", lambda: nn.Linear(129, 7), f(3, 129))
layer("linear", lambda: nn.Linear(8, 8, bias=False), f(2, 8, 8), name="rank-3")
row("linear", lambda x, w, v: (F.linear(x, w), F.linear(w, v)), f(5), f(3, 5), f(5), name="vectors")
row("matmul", torch.matmul, f(2, 1, 3, 4), f(5, 4, 6), name="broadcast")
row("matmul", lambda v, m: (v @ m, m.mT @ v, v @ v), f(4), f(2, 4, 3), name="vectors")
row("matmul", torch.matmul, i(3, 4), i(4, 2), name="integers")
row("mm bmm", lambda x, y: (torch.mm(x[0], y[1]), torch.bmm(x, y)), f(2, 3, 5), f(2, 5, 4))
row("addmm", lambda c, x, y: (torch.addmm(c, x, y), torch.addmm(c, x, y, beta=0.5, alpha=-2)), f(4), f(4, 3), f(3, 4))
row("addmm", lambda c, x, y: torch.addmm(c, x, y, beta=0), special(), f(4, 3), f(3, 9), name="beta-0")
row("_grouped_mm", lambda x, w, n: torch._grouped_mm(x.bfloat16(), w.bfloat16(), n.cumsum(0).int()).float(), i(6, 16, low=-3, high=4), i(4, 16, 8, low=-3, high=4), shuffled(4))
layer("transformers::grouped_mm_fallback", grouped_product, f(7, 5), f(3, 5, 4), lambda: shuffled(3)().cumsum(0) * 2)
row("baddbmm", lambda c, x, y: torch.baddbmm(c, x, y, alpha=3), f(3, 1), f(2, 3, 5), f(2, 5, 4))
row("einsum", lambda x, y: [torch.einsum(e, x, y) for e in ("bij,bkj->bik", "bij,ckj->kcbi", "...ij, ...jk", "bij,bij->", "bij,ckl->li", "bii,bjA")], f(4, 4, 4), f(4, 4, 4))
row("einsum", lambda x, y, v: (torch.einsum("...ii->...i", x), torch.einsum("bij,bjk,k->ib", x, y, v), torch.einsum("i...j,...j->...i", x, y[0]), torch.einsum("bij,bjk", x[:1], y[:, :1]), torch.einsum("i,->i", v, v[0])), f(2, 3, 3), f(2, 3, 3), f(3), name="diagonals-and-broadcasts")

# Norms
layer("batch_norm", lambda: randomized(nn.BatchNorm2d(4, eps=0.1)), f(4, 4, 4, 4))
layer("batch_norm", lambda: randomized(nn.BatchNorm1d(5, affine=False)), f(5, 5), name="plain")
layer("batch_norm", lambda: randomized(nn.BatchNorm3d(3, track_running_stats=False)), f(2, 3, 2, 3, 4), name="no-statistics")
layer("_native_batch_norm_legit_no_training", lambda: Net(lambda n, x: n.norm(x).square(), norm=nn.BatchNorm1d(3)), f(2, 3, 5))
layer("_native_batch_norm_legit.no_stats", lambda: randomized(nn.InstanceNorm2d(3, affine=True)), f(2, 3, 5, 4))
row("layer_norm", lambda x, w, c: (F.layer_norm(x, (3, 5), w, c, 0.1), F.layer_norm(x, (5,))), f(2, 3, 5), f(3, 5), f(3, 5))
row("layer_norm", lambda x: F.layer_norm(x, (64,)), between(-900, 900, 3, 64), name="large-squares")
row("native_layer_norm", lambda x, w: aten.native_layer_norm(x, [5], w, None, 1e-5)[0], f(3, 5), f(5))
row("group_norm", lambda x, w, c: F.group_norm(x, 2, w, c), f(2, 6, 3, 6), f(6), f(6))
row("native_group_norm", lambda x: aten.native_group_norm(x, None, None, 2, 6, 5, 3, 1e-5)[0], f(2, 6, 5))
row("softmax.int log_softmax.int", lambda x: (x.softmax(0), x.softmax(-1), x.log_softmax(1), x[0, 0, 0].softmax(0)), f(3, 4, 33))
row("softmax.int", lambda x: x.softmax(1), special(), name="special")
row("softmax.int", lambda x, m: x.masked_fill(m, -1e9).softmax(-1), f(8, 2), b(8, 2), name="masked")
row("_softmax _log_softmax", lambda x: (aten._softmax(x, 1, False), aten._log_softmax(x, 0, False)), f(3, 4))
row("native_layer_norm", lambda x, v: (aten.native_layer_norm(x, [4], v, v, 1e-3), aten.native_group_norm(x, v, v, 2, 4, 4, 2, 1e-3), aten._native_batch_norm_legit.no_stats(x, v, v, True, 0.1, 1e-3)), f(2, 4, 4), f(4), name="statistics")
row("_native_batch_norm_legit_functional", lambda x, v: aten._native_batch_norm_legit(x, v, None, v + 1, v.exp(), False, 0.1, 1e-5), f(4, 3), f(3))

# Pools
row("max_pool1d avg_pool1d", lambda x: (F.max_pool1d(x, 3, 2, 1, 2), F.avg_pool1d(x, 3, 2, 1, True, False)), f(2, 3, 12))
row("max_pool2d", lambda x: (F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x[0], (2, 3), 1, 1, (2, 1))), f(2, 8, 9, 8))
row("max_pool2d", lambda x: (F.max_pool2d(x, 3, 2, ceil_mode=True), F.max_pool2d(x, 2, 3, 1, ceil_mode=True)), f(1, 3, 8, 5), name="ceil")
row("avg_pool2d", lambda x: [F.avg_pool2d(x, 3, 2, 1, ceil, pad) for ceil in (False, True) for pad in (False, True)], f(2, 3, 8, 7))
row("avg_pool2d", lambda x: F.avg_pool2d(x, (2, 3), padding=1, divisor_override=5), f(3, 8, 7), name="divisor")
row("max_pool3d avg_pool3d", lambda x: (F.max_pool3d(x, 2, 1, 1), F.avg_pool3d(x, (1, 2, 3), ceil_mode=True)), f(1, 2, 4, 5, 7))
row("max_pool2d_with_indices max_pool3d_with_indices", lambda x: (aten.max_pool2d_with_indices(x, [2])[0], aten.max_pool3d_with_indices(x, [2])[0]), f(2, 4, 4, 6))
row("adaptive_avg_pool2d", lambda x: [F.adaptive_avg_pool2d(x, size) for size in (1, (3, 2), (4, 5), (None, 3), 11, (6, 8))], f(2, 3, 6, 8))
row("adaptive_max_pool2d", lambda x: [F.adaptive_max_pool2d(x, size) for size in (1, 2, (4, 5))], f(3, 6, 8))
row("adaptive_avg_pool1d adaptive_max_pool1d", lambda x: (F.adaptive_avg_pool1d(x, 3), F.adaptive_max_pool1d(x, 4)), f(2, 3, 10))
row("adaptive_avg_pool3d adaptive_max_pool3d", lambda x: (F.adaptive_avg_pool3d(x, 2), F.adaptive_max_pool3d(x, (1, 2, 3))), f(1, 2, 3, 4, 5))
row("_adaptive_avg_pool2d _adaptive_avg_pool3d", lambda x: (aten._adaptive_avg_pool2d(x, [2, 2]), aten._adaptive_avg_pool3d(x, [2, 2, 2])), f(2, 3, 4, 5))
row("max_pool1d_with_indices", lambda x: (F.max_pool1d(x[0], 3, 2, 1, 2, True, True), F.max_pool2d(x, (3, 2), 2, 1, (2, 1), True, True), F.max_pool3d(x, 2, return_indices=True), F.adaptive_max_pool2d(x, (3, 7), True)), i(2, 3, 8, 5, dtype=torch.float32))
row("max_pool2d_with_indices", lambda x, n: (F.max_pool2d(x[None], 2, 1, 1, return_indices=True)[1], F.max_pool2d(n, 3, 2, 1)), special(), i(2, 5, 6, high=0), name="special")
row("max_unpool2d max_unpool3d", lambda x: (F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(4, 5)), F.max_unpool3d(*F.max_pool3d(x[..., :4], 2, return_indices=True), 2)), distinct(2, 2, 4, 5))
row("unfold im2col col2im", lambda x, c: (x.unfold(2, 3, 2), x.unfold(-1, 2, 2), F.unfold(x, (2, 3), (2, 1), 1, (1, 2)), F.unfold(x[0], 2), F.fold(c, (4, 5), (2, 3), 1, (1, 0), (2, 1)), F.fold(c[0], (4, 5), (2, 3))), f(2, 3, 6, 7), f(2, 12, 9))

# Activations
ACTIVATIONS = "relu relu6 hardtanh leaky_relu elu softplus hardsigmoid hardswish silu gelu tanh"
row(ACTIVATIONS, each(ACTIVATIONS), between(-8, 8, 3, 43))
row("sigmoid", torch.sigmoid, between(-8, 8, 3, 43))
row("relu", each("relu relu6 hardtanh leaky_relu elu softplus hardsigmoid sigmoid tanh"), special(), name="special")
row("hardtanh", lambda x: (F.hardtanh(x, -2, 0.5), F.leaky_relu(x, 3.0), F.elu(x, 0.3), F.softplus(x, 2, 3), F.gelu(x, approximate="tanh")), between(-4, 4, 99), name="arguments")
row("relu", torch.relu, i(9), name="integers")
row("elu", each("selu celu mish logsigmoid softsign tanhshrink glu"), f(4, 6), name="decomposed")
layer("where.self", lambda: nn.PReLU(3), f(3, 3, 3), name="prelu")

# Arithmetic
ANYWHERE = "neg abs exp expm1 sin cos atan sinh cosh asinh erf floor ceil round trunc sign"
row(ANYWHERE, each(ANYWHERE), between(-3, 3, 5, 13))
row("neg", each(ANYWHERE + " sqrt log rsqrt reciprocal"), special(), name="special")
row("neg", each("neg abs sign floor round exp sigmoid"), i(12), name="integers")
row("sqrt rsqrt log log1p log2 log10 reciprocal acosh", each("sqrt rsqrt log log1p log2 log10 reciprocal acosh"), between(1.1, 9, 33))
row("tan asin acos atanh", each("tan asin acos atanh"), between(-0.9, 0.9, 33))
row("add sub mul div atan2 minimum maximum", each("add sub mul div atan2 minimum maximum"), f(3, 1, 5), between(0.5, 2, 4, 1))
row("minimum", each("add mul minimum maximum"), special(), special(), name="special")
row("rsub", lambda x, y: (torch.add(x, y, alpha=3), torch.sub(x, 2, alpha=0.5), torch.rsub(x, y, alpha=2), 1 - x), f(4), f(4))
row("add", lambda n, x, u, d: (n + 1.5, n * x, u + n, u * 3, x + d, n / 2, u + True), i(5, dtype=torch.int8), f(5), i(5, dtype=torch.uint8, low=0, high=255), f(dtype=torch.float64), name="promotion")
row("add", lambda p, q: (p + q, p * q, p + 1, torch.maximum(p, q)), b(16), b(16), name="booleans")
row("add", lambda n: (n + (2**60 + 1), n - 1, n // 3, n % 7, n == n + 1), wide_integers, name="wide-integers")
row("add", lambda x, y: (x + y, x * x + x), f(), f(0, 3), name="rank-0-and-empty")
row("add", lambda x, y: (x + y, x / 3), f(5, dtype=torch.float64), f(5), name="float64")
DIVISIONS = lambda x, y: (x // y, x % y, torch.fmod(-x, y), x.div(y, rounding_mode="floor"), x.div(y, rounding_mode="trunc"), x // -2, 7 % y)  # noqa: E731
row("floor_divide remainder fmod", DIVISIONS, i(40), nonzero(40), name="integers")
row("floor_divide", DIVISIONS, between(-9, 9, 40), nonzero(40), name="floats")
row("floor_divide", lambda x: (x // 0.1, x // 0.0), lambda: i(40)().float(), name="near-whole")
row("pow", lambda x, y: (x**2, x**3, x**0.5, x**-0.5, x**-1, x**1.7, x**y, 2**y, (-x) ** 4), between(0.5, 2, 9), f(9))
row("pow", lambda n: (n**0, n**2, n**5, n**0.5), i(9), name="integers")
row("clamp clamp_min clamp_max", lambda x, y: (x.clamp(-0.5, 0.2), x.clamp(max=0), x.clamp(1, -1), x.clamp(y), x.clamp_min(0.1), x.clamp_max(y)), f(4, 9), f(9))
row("clamp", lambda x, n: (x.clamp(-1, 1), n.clamp(-2, 3), n.clamp(0.5)), special(), i(9), name="special")
row("pow", lambda n, e: (n**e, 2 ** e.abs(), n.to(torch.uint8) ** e.abs().to(torch.uint8)), i(60, low=-3, high=4), i(60, low=-3, high=70), name="integer-exponents")
row("erfc lgamma exp2 hypot ldexp round.decimals", lambda x, n: (x.erfc(), (x + 5).erfc(), x.lgamma(), x.exp2(), x.hypot(x[0]), x.ldexp(n), x.round(decimals=1), (x * 30).round(decimals=-1)), between(-3, 3, 33), i(33))
row("fmin fmax copysign signbit angle", lambda x, y: (x.fmin(y), x.fmax(y), y.copysign(x), y.signbit(), x.angle(), x.hypot(y)), special(), special())

# Logic
row("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__", lambda n, s: [(m << k, m >> k, m.bitwise_left_shift(3), torch.bitwise_right_shift(~m, k)) for m, k in ((n, s), (n.char(), s.char()), (n.byte(), s.byte()))], i(90), i(90, low=-2, high=67))
row("eq ne lt le gt ge", each("eq ne lt le gt ge"), special(), special())
row("eq", lambda n, x, u: (n > 0.5, n == x, u < n, n >= 2, u == u[0], (n > 0) == 1), i(30, dtype=torch.int8), lambda: i(30)().float(), i(30, dtype=torch.uint8, low=0, high=255), name="promotion")
row("logical_and logical_or logical_xor logical_not", lambda x, n: (*each("logical_and logical_or logical_xor")(x, n), x.logical_not()), special(), i(9, low=0, high=3))
row("__and__ __or__ __xor__ bitwise_not", lambda n, p: (n & 6, n | p, n ^ n[0], ~n, ~p, p & (n > 0)), i(9), b(9))
row("bitwise_and bitwise_or bitwise_xor", lambda n, p: (n.bitwise_and(6), n.bitwise_or(p), n.bitwise_xor(n[0])), i(9), b(9))
row("isnan isinf", lambda x, n: (x.isnan(), x.isinf(), x.isfinite(), n.isinf(), n.isnan(), x.nan_to_num(1, 2, 3)), special(), i(3))
row("where.self masked_fill", lambda p, x, n: (torch.where(p, x, n), torch.where(p, 2.0, x), x.masked_fill(p, -math.inf)), b(3, 1), f(3, 4), i(4))
row("to type_as", lambda x, n: (x.long(), x.bool(), x.double(), n.float(), n.to(torch.uint8), (-n).type_as(x), x.half().float(), x.bfloat16().float()), between(-9, 9, 20), i(20))
row("_to_copy", lambda x: aten._to_copy(x, dtype=torch.int32), between(-9, 9, 20))

# Reductions
row("sum mean prod", lambda x: (x.sum(), x.sum((0, -1), keepdim=True), x.mean(), x.mean(1), x.prod(0), x[0, 0].prod(), x[0, 0, 0].sum(0)), between(0.5, 1.5, 3, 4, 5))
row("sum", lambda p, n: (p.sum(1), n.sum(), n.sum(0, dtype=torch.float32), n.mean(dtype=torch.float64)), b(3, 9), i(4, 5, dtype=torch.int8), name="types")
row("sum", lambda x: (x.sum(0), x.mean(0), x.sum(1), x.prod(0)), f(0, 3), name="empty")
row("sum", lambda x: (x.sum(1), x.mean(0)), between(0, 1, 3, 5001), name="long")
row("amax amin max.default min.default", lambda x: (x.amax(1), x.amin((0, 2), True), x.max(), x.min(), x.amax()), f(3, 4, 5))
row("amax", lambda x: (x.amax(0), x.amin(0), x.sum(0), x.argmax(0), x.argmin(1)), special(), name="special")
row("max.dim min.dim argmax argmin", lambda n: (n.max(1), n.min(-1, True), n.argmax(), n.argmin(0, True), n.argmax(keepdim=True)), i(3, 9, 4, low=0, high=4))
row("argmax", lambda x: (x.argmax(1), x.max(0).indices), lambda: 1 + f(40, 40)() * 1e-4, name="close-values")
row("any all", lambda p, x: (p.any(), p.all(1), p.any((0, 1), True), x.all(0), p.any(())), b(6, 2), special())
row("var.correction", lambda x: (x.var(), x.var(1, unbiased=False), x.std((0, 2), keepdim=True), x.var(0, correction=2)), f(4, 3, 5))
row("linalg_vector_norm", lambda x: (F.normalize(x), x.norm(), *(x.norm(p, 1) for p in (0, 1, 3, math.inf, -math.inf))), f(4, 3, 5))
row("var_mean.correction dist", lambda x: (torch.var_mean(x, (0, 2), correction=0, keepdim=True), torch.std_mean(x), aten.var.dim(x, [0], False, True), x.dist(x[0], 3)), f(4, 3, 5))
row("_cdist_forward _pdist_forward", lambda x, y: [(torch.cdist(x, y, p), F.pdist(y, p)) for p in (1, 2, 2.5, math.inf)], f(2, 4, 5), f(7, 5))
row("binary_cross_entropy_with_logits", lambda x, y, w: [F.binary_cross_entropy_with_logits(x * 30, y, w, reduction=kind, pos_weight=y[0]) for kind in ("none", "mean", "sum")], f(4, 3), between(0, 1, 4, 3), between(0, 2, 3))

# Views
row("as_strided as_strided_scatter", lambda x: (x.as_strided((2, 3, 2), (1, 4, 3)), x[1:, 2:].as_strided((3, 3), (1, 1)), (x.t() * 2)[1].as_strided((2, 4), (7, 2), 1), torch.as_strided_scatter(x, x[:2, :2], (2, 2), (1, 3))), f(4, 5))
row("view.default reshape flatten.using_ints unflatten.int _unsafe_view", lambda x: (x.view(-1, 4), x.transpose(1, 2).reshape(6, 4), x.flatten(1), x.unflatten(2, (2, 2)), aten._unsafe_view(x, [24])), f(2, 3, 4))
row("squeeze unsqueeze", lambda x: (x.squeeze(), x.squeeze(1), x.squeeze((0, -1)), x.squeeze(0), x.unsqueeze(-1)), f(1, 3, 1))
row("permute transpose.int t", lambda x: (x.permute(2, 0, -2), x.transpose(0, -1), x[0].t(), x[0, 0].t()), f(3, 3, 3))
row("expand repeat", lambda x: (x.expand(2, -1, 4), x.repeat(2, 2, 3), x.repeat(1, 1)), f(3, 1))
row("clone contiguous detach alias", lambda x: (x.clone(), x.t().contiguous(), x.detach(), x.data * 2, aten.alias(x)), f(3, 4))
row("lift_fresh_copy", lambda x: x * torch.tensor([1.0, 2.0, 3.0]), f(3, 3))
row("dropout feature_dropout alpha_dropout native_dropout", lambda x: (F.dropout(x, 0.5, False), F.dropout(x, 0.0), torch.feature_dropout(x, 0.5, False), torch.alpha_dropout(x, 0.5, False), aten.native_dropout(x, 0.5, False)[0]), f(2, 3, 4, 4))
row("slice.Tensor select.int", lambda x: (x[1:], x[:, -3:-1], x[..., ::3], x[:, 1:99:2], x[-99:2], x[3:1], x[-1], x[:, 2, 1]), f(4, 5, 7))
row("split split_with_sizes chunk unbind.int", lambda x: (x.split(3, 1), x.split([1, 0, 6], -1), x.chunk(4, 1), x.unbind()), f(2, 7))
row("cat", lambda x, y, n: (torch.cat([x, y, x], 1), torch.cat([y, n], -2), torch.cat([x]), torch.cat([x, torch.empty(0)], 1)), f(2, 3), f(2, 4), i(1, 4))
row("cat", lambda x: (torch.stack([x, -x], -1), x.narrow(1, 1, 2), x.movedim(0, 1), F.pixel_shuffle(x.view(1, 4, 3, 1), 2)), f(3, 4), name="decomposed")
row("constant_pad_nd", lambda x, n: (F.pad(x, (1, 2)), F.pad(x, (-1, 2, 3, -2), value=1.5), F.pad(x, (0, -1)), F.pad(n, (1, 1), value=7)), f(2, 4, 5), i(3))

# Indexing
layer("embedding", lambda: nn.Embedding(50, 24, padding_idx=3), i(2, 7, low=0, high=50))
row("embedding", lambda n, w, x: (F.embedding(n, w) + x, F.embedding(n[0], w[:, 1:]), F.embedding(n.int(), w.t()).relu()), i(5, low=0), f(11, 16), f(5, 16), name="run-time-table")
row("index_select", lambda x, n: (x.index_select(0, n), x.index_select(-1, n.int()), x.index_select(1, n[0]), x.index_select(1, n[:0]), x[0, 0, 0].index_select(0, n[0] * 0)), f(4, 4, 4), i(6, low=0, high=4))
row("index_select", lambda p, u, d, n: [x.index_select(0, n) for x in (p, u, u.short(), d, u.long())], b(4, 3), i(4, 16, dtype=torch.int8), f(4, 2, dtype=torch.float64), i(6, low=0, high=4), name="types")
row("gather", lambda x, n: (x.gather(0, n), x.gather(-1, n) * 2, x.gather(1, n[:1, :, :1]), x[0, 0, 0].gather(0, n[0, 0, 0] * 0)), f(4, 5, 300), i(3, 4, 300, low=0, high=4))
row("index.Tensor", lambda x, m, n: (x[m], x[:, n], x[m, n], x[:, m, n], x[m, :, n], x[:, n, :, m], x[n, n, n], x[..., n.int()], aten.index(x, [n[0], None, n[1]]), x[[0, -1]]), f(4, 4, 4, 4), i(2, 1, low=-4, high=4), i(3, low=-4, high=4))
row("take", lambda x, n: (x.t().take(n), x.take(n[0, 0])), f(3, 4), i(2, 5))
row("flip", lambda x: (x.flip(0), x.flip(-1, 1), x.flip(()), x[:1].flip(0), x[0, 0, 0].flip(0)), f(3, 4, 5))
row("roll", lambda x: (x.roll(2), x.roll((-1, 7), (2, 1)), x.roll((1, 1), (0, 0)), x[:0].roll(1, 0)), f(3, 4, 8))
row("reflection_pad1d reflection_pad2d reflection_pad3d", lambda x: [F.pad(x, pad, "reflect") for pad in ((2, 3, 0, 1), (-1, 4, 2, -2), (1, 0, 2, 2, 1, 2))] + [F.pad(x[0], (4, 1), "reflect")], f(2, 3, 4, 5))
row("replication_pad1d replication_pad2d replication_pad3d", lambda x: [F.pad(x, pad, "replicate") for pad in ((2, 9, 0, 1), (-1, 4, 2, -2), (1, 0, 2, 2, 1, 2))] + [F.pad(x[0], (4, 1), "replicate")], f(2, 3, 4, 5))
row("_pad_circular", lambda x: [F.pad(x, pad, "circular") for pad in ((2, 5, 0, 1), (-1, 3, 2, -2), (1, 0, 2, 2, 1, 2))], f(2, 3, 4, 5))
row("tril triu", lambda x, p: (x.tril(), x.triu(), x.tril(-1), x.triu(2), x.triu(-9), p.tril(1)), special(), b(2, 3, 4))
row("diagonal.default", lambda x: (x.diagonal(), x.diagonal(1, -1, 0), x.diagonal(-2, 1, 2), x.diagonal(9)), f(3, 4, 5))
row("_embedding_bag _embedding_bag_forward_only", bagged, f(4, 5), i(9, low=0, high=4), f(9))

# Scattering
row("masked_scatter put diagonal_scatter", lambda x, p, n, v: (x.masked_scatter(p, v), x.put(n, v[:5, 0], True), x.diagonal_scatter(v[:3, :3], 1, 2, 0)), f(4, 3, 3), b(3, 3), i(5), f(9, 4))
row("index_reduce", lambda x, n, v: [x.index_reduce(1, n, v, kind, include_self=own) for kind, own in (("prod", True), ("mean", False), ("amax", False))], f(3, 6), i(7, low=0, high=5), f(3, 7))
row("index_put", lambda x, m, n, v: (x.index_put((m,), v), x.index_put((m[:, None], n), v[:3], True), x.index_put((m.int(), m), v[0])), f(4, 4), lambda: shuffled(4)() - 4, i(3, low=-4, high=4), f(4))
row("index_put", written(lambda y, n, v: (y.__setitem__((slice(None), n), v), y.__setitem__((n, slice(None), n), v[:, 0]))), f(4, 4, 4), lambda: shuffled(4)()[:2], f(1, 1, 4), name="among-slices")
row("index_put", lambda x, p, v: (x.index_put((p,), v), x.index_put((p,), v[0], True), aten.index_put(x, [None, p[0]], v[:1])), f(3, 3, 4), b(3, 3), f(4), name="mask")
row("index_add", lambda x, n, v: (x.index_add(0, n, v), x.t().index_add(-1, n.int(), v.t(), alpha=-2).relu()), f(9, 40), i(300, low=0, high=9), f(300, 40))
row("index_copy index_fill", lambda x, n, v: (x.index_copy(1, n[:3], v), x.index_fill(-1, n[:2] - 5, 7), x.index_fill(0, n[0] * 0, v[0, 0])), f(2, 5), shuffled(5), f(2, 3))
row("scatter", lambda x, n, v: (x.scatter(1, n, v), x.scatter(-1, n[:2, :3], v), x.scatter(1, n[:, :1], 2.5), x.scatter(1, n // 2, 2.0, reduce="multiply"), (x > 0).scatter(1, n[:, :2], True)), f(3, 6), shuffled(3, 6), f(4, 7))
row("histc", lambda n, x: (n.float().histc(64, 0, 63), n.float().histc(5), n[0, 0].float().histc(3), x.histc(4, -2.5, 1.5), x[:0].histc(2, 0, 1)), i(9, 40, low=-3, high=70), special())
row("scatter_add", lambda x, n, v: (x.scatter_add(0, n, v), n[:4].scatter_add(0, n, n), x[0, 0].scatter_add(0, n[0, 0] * 0, v[0, 0])), f(4, 5), i(70, 5, low=0, high=4), f(70, 5))
row("scatter_reduce", lambda x, n, v: [x.scatter_reduce(1, n, v, kind, include_self=own) for kind in ("sum", "prod", "mean", "amax", "amin") for own in (False, True)], f(3, 6), i(2, 7, low=0, high=6), f(3, 7))
row("scatter_reduce", lambda x, n, v: [x.scatter_reduce(0, n, v, kind) for kind in ("amax", "amin")], special(), i(4, 9, low=0, high=4), special(), name="special")

# Scans and sorts
row("cumsum cumprod", lambda x: (x.cumsum(0), x.cumsum(-1) * 2, x.cumprod(1), x[0, 0, 0].cumsum(0), x[:0].cumsum(0)), between(0.5, 1.5, 3, 5, 67))
row("cumsum", lambda p, n, x: (p.cumsum(1), n.cumsum(0, dtype=torch.int8), n.cumsum(0, dtype=torch.float64), x.cumsum(1), x.cumprod(1)), b(3, 5001), i(99, low=0), special(), name="types")
row("sort argsort", lambda x: (x.sort(stable=True), x.sort(dim=0, descending=True, stable=True), x.argsort(dim=1, descending=True, stable=True), x[0, 0].sort()), special(20))
row("sort", lambda n: (n.sort(stable=True), n[:, :200].argsort(dim=-1, descending=True, stable=True) + 1, (n[0, :300] > 0).sort(stable=True)), i(3, 1025), name="long-with-ties")
row("topk", lambda x: (x.topk(5), x.topk(2, 0, largest=False), x.topk(0)), lambda: shuffled(3000)().view(3, 1000).float())
row("cummax cummin logcumsumexp", lambda x, y: (x.cummax(1), x.cummin(0), x.logcumsumexp(1), (y * 50).logcumsumexp(0)), special(), f(37, 2))
row("median nanmedian kthvalue mode", lambda x, y, n: (x.median(), x.median(1), x.kthvalue(3, 0, True), y.median(0), y.nanmedian(1).values, n.mode(1)), distinct(6, 8), special(), i(5, 11, low=0, high=4))
row("searchsorted bucketize", lambda s, x: (torch.searchsorted(s.sort().values, x), torch.searchsorted(s, x, side="right", sorter=s.argsort()), torch.bucketize(x, s[0].sort().values, right=True, out_int32=True), torch.bucketize(1 if torch.__version__ >= "2.11" else s[0, 0], s[0, :1])), i(4, 13, low=-3, high=4), special())

# Signals
row("_fft_r2c _fft_c2c _fft_c2r _neg_view", lambda x: (*real(torch.fft.rfft(x), torch.fft.fft2(x, norm="ortho"), torch.fft.ihfft(x, 9, 1)), torch.fft.irfft2(z := torch.view_as_complex(x[..., :2].contiguous()), (4, 7)), torch.fft.hfft(z), z.conj().imag), f(3, 5, 6))
row("hann_window hamming_window blackman_window bartlett_window", lambda x: [x[:n] * window(n, periodic=periodic) for window in (torch.hann_window, torch.hamming_window, torch.blackman_window, torch.bartlett_window) for n, periodic in ((8, True), (7, False), (1, True))], f(8))
row("fft_fftfreq fft_rfftfreq", lambda x: (x * torch.fft.fftfreq(5), torch.fft.fftfreq(4, 0.1), torch.fft.rfftfreq(7, 2.0)), f(5))

# Writes in place
row("slice_scatter copy", assign((slice(None), slice(1, 3))), f(3, 5), f(2))
row("slice_scatter", assign((slice(1, None, 2), slice(None, None, 3))), f(6, 7), i(3, 3), name="steps")
row("select_scatter", assign((-1, slice(2, None))), f(3, 5), f(3))
row("fill", written(lambda y: y[:, 1].fill_(3)), f(3, 5))
row("add", written(lambda y, z: y.t()[1:].add_(z)), f(3, 5), f(3), name="through-views")
row("relu", written(lambda y: y.view(-1).relu_()), f(3, 5), name="through-a-view")
row("mul", lambda x: [(y := x + 1)[0], y.mul_(2)], f(3, 5), name="seen-by-an-earlier-view")
row("relu", lambda x: [F.dropout(y := x + 1, training=False).relu_(), y], f(3, 5), name="through-dropout")
row("div", written(lambda y, d: y.div_(d)), f(5), f(5, dtype=torch.float64), name="in-place-mixed-types")

# Creation
row("full full_like new_full scalar_tensor", lambda x: (x + torch.full((3,), 2.5), torch.full_like(x, 7, dtype=torch.int32), x.new_full((2,), -1), x * torch.scalar_tensor(3)), f(2, 3))
row("ones ones_like new_ones", lambda x: (x + torch.ones(3), torch.ones_like(x, dtype=torch.bool), x.new_ones(())), f(2, 3))
row("zeros zeros_like new_zeros", lambda x: (x + torch.zeros(4, 1, 1), torch.zeros_like(x), x.new_zeros(2, 0)), f(2, 3))
row("empty empty_like new_empty", lambda x: (torch.empty(2, 3).copy_(x), torch.empty_like(x).fill_(2), x.new_empty(3).copy_(x[0])), f(2, 3))
row("empty_strided new_empty_strided empty_permuted", lambda x: (torch.empty_strided((2, 3), (1, 2)).copy_(x), x.new_empty_strided((3,), (1,)).fill_(2), torch.empty_permuted((2, 3), (1, 0)).copy_(x)), f(2, 3))
row("tril_indices triu_indices view_copy.default permute_copy", lambda x: (x[tuple(torch.tril_indices(3, 4, -1))], torch.triu_indices(5, 3, -1, dtype=torch.int32), torch.view_copy(x, (2, 6)), torch.permute_copy(x, (1, 0))), f(3, 4))
row("linspace", lambda x: (x + torch.linspace(-1, 2, 3), torch.linspace(4.3, 1, 50, dtype=torch.int64), torch.linspace(2, 5, 1), torch.linspace(x[0], 7, 6)), f(3))
row("arange", lambda x: (x + torch.arange(3), torch.arange(2, 11, 4), torch.arange(1, 0, -0.3)), f(3))


def attend(**options):
    return lambda *inputs: F.scaled_dot_product_attention(*inputs, **options)


def hides_a_query():
    mask = torch.rand(2, 1, 70, 131) < 0.7
    mask[0, 0, 3] = False
    mask[1, 0, 5, :64] = False
    return mask


ATTENTION = "scaled_dot_product_attention"
row(ATTENTION, attend(), f(2, 3, 197, 64), f(2, 3, 197, 64), f(2, 3, 197, 64))
row(ATTENTION, attend(scale=0.3), f(2, 3, 70, 32), f(2, 3, 131, 32), f(2, 3, 131, 32), hides_a_query, name="masked")
row(ATTENTION, attend(), f(3, 1, 48), f(3, 65, 48), f(3, 65, 48), f(1, 65), name="biased")
row(ATTENTION, lambda q, k, m: attend()(q, k, k, torch.zeros(9).masked_fill(m, -1e9)), f(4, 128), f(9, 128), b(9), name="large-mask")
row(ATTENTION, attend(is_causal=True, enable_gqa=True), f(1, 4, 19, 16), f(1, 2, 33, 16), f(1, 2, 33, 16), name="causal-grouped")
row(ATTENTION, attend(), f(2, 2, 3, 5, 7), f(2, 1, 3, 6, 7), f(2, 1, 3, 6, 10), name="odd")
row("layer_norm softmax.int", lambda x, w: (F.layer_norm(x, (4100,), w, w), x.softmax(1), x[:, 1:770].log_softmax(1)), f(5, 4100), f(4100), name="wide")

# Sizes that depend on data, and recurrent layers. Both also have test files of their own.
row("nonzero.default masked_select.default", lambda x, m: (m.nonzero(), x.masked_select(m)), f(4, 5), b(4, 5))
row("_unique2 unique_dim unique_consecutive", lambda n: (n.unique(), n.unique(dim=1), n.unique_consecutive(dim=0)), i(9, 3, low=0, high=2))
row("repeat_interleave.Tensor bincount", lambda n, x: (torch.repeat_interleave(n), n.bincount(x)), i(6, low=0), f(6))
row("_local_scalar_dense", lambda x: x * x[0].item(), f(5))
row("torchvision::nms tensorkiln::batched_nms", lambda r, s, n: (torchvision.ops.nms(r[:, 1:], s, 0.2), torchvision.ops.batched_nms(r[:, 1:], s, n, 0.2)), lambda: regions()[:6], distinct(6), i(6, low=0, high=2))
layer("lstm.input", lambda: nn.LSTM(3, 4), f(2, 5, 3))
layer("gru.input", lambda: nn.GRU(3, 4), f(2, 5, 3))
layer("rnn_tanh.input", lambda: nn.RNN(3, 4), f(2, 5, 3))
layer("rnn_relu.input", lambda: nn.RNN(3, 4, nonlinearity="relu"), f(2, 5, 3))
# fmt: on
