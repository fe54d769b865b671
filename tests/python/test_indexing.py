"""Indices that are out of range, and places that depend on a size in a range."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from backends import assert_close, assert_kernels_compile

import tensorkiln as tk

#: Each takes five rows and three indices. The flag says whether -1 is the last row.
INDEXERS = {
    "embedding": (lambda x, n: F.embedding(n, x), False),
    "index_select": (lambda x, n: x.index_select(0, n), False),
    "gather": (lambda x, n: x.gather(0, n[None]), False),
    "index": (lambda x, n: x[n], True),
    "index_put": (lambda x, n: x.index_put((n,), x[:3]), True),
    "index_add": (lambda x, n: x.index_add(0, n, x[:3]), False),
    "scatter": (lambda x, n: x.scatter(0, n[None], x), False),
}


def compile_indexer(name, device):
    examples = torch.randn(5, 8), torch.tensor([0, 1, 2])
    return tk.compile(INDEXERS[name][0], examples, target=device, check=False)


@pytest.mark.parametrize("name", INDEXERS)
def test_an_index_out_of_range_is_an_error_of_the_call_that_returns_to_the_host(name, device):
    model, wraps = INDEXERS[name]
    engine = compile_indexer(name, device)
    x, good = torch.randn(5, 8), torch.tensor([4, 0, -5 if wraps else 3])
    for bad in (5, -6 if wraps else -1, 2**32, -(2**63)):
        with pytest.raises(tk.InputError, match=f"^the index {bad} is out of range .* size 5"):
            engine(x.numpy(), np.array([1, bad, 2]))
        assert_close(torch.from_numpy(engine(x.numpy(), good.numpy())), model(x, good))


@pytest.mark.gpu
def test_an_index_out_of_range_is_an_error_of_the_next_call_on_the_gpu():
    engine, other = compile_indexer("embedding", "cuda"), compile_indexer("embedding", "cuda")
    x, good = torch.randn(5, 8).cuda(), torch.tensor([4, 0, 3]).cuda()
    engine(x, torch.tensor([1, 7, 2]).cuda())
    torch.cuda.synchronize()
    assert_close(other(x, good), x[good])
    with pytest.raises(tk.InputError, match=r"earlier call.*the index 7 is out of range"):
        engine(x, good)
    assert_close(engine(x, good), x[good])


def places(x):
    rows, columns = x.shape[-2:]
    return (
        torch.arange(columns) * rows,
        torch.arange(rows, 3 * rows, 2),
        x[..., torch.arange(columns) // 2],
        x.flip(-1, -2),
        x.roll((1, -3), (2, 3)),
        x.tril(1),
        *(F.pad(x, (1, 2, 2, 0), mode) for mode in ("reflect", "replicate", "circular")),
    )


def resizes(x):
    return (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (13, 22)),
        F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
        F.interpolate(x[..., :3, :3], x.shape[2:], mode="bicubic"),
        F.interpolate(x, (5, 6), mode="bilinear", antialias=True),
        F.conv_transpose2d(x, torch.arange(144.0).sin().view(8, 2, 3, 3), None, 2, 1, 1),
    )


def lines(x):
    whole = x.long()
    order = whole.argsort(dim=-1, stable=True)
    return x.cumsum(-1), whole.cumsum(2), order, x.scatter_add(3, order // 2, x)


@pytest.mark.parametrize("model", [places, resizes, lines])
def test_sizes_in_a_range(model, backend):
    shapes = {0: (2, 8, (4, 40), (4, 300))}
    engine = backend.compile(model, (torch.randn(2, 8, 9, 12),), shapes=shapes)
    for sizes in ((4, 4), (7, 33), (40, 300)):
        backend.compare(engine, model, (torch.randn(2, 8, *sizes),))


def test_scattered_sums_are_the_same_on_every_run(device):
    def model(n, v):
        return torch.zeros(7, 3, device=v.device).index_add(0, n, v)

    inputs = torch.randint(0, 7, (20000,)).to(device), torch.randn(20000, 3).to(device)
    engine = tk.compile(model, inputs, check=False)
    first = engine(*inputs)
    assert all(torch.equal(engine(*inputs), first) for _ in range(5))


@pytest.mark.parametrize(("precision", "capability"), [("fp16", 90), ("fp32", 75)])
def test_cuda_kernels_compile(precision, capability):
    def model(x, n):
        gathered = x[:, n].relu(), (x > 0)[n, :, n], x.gather(2, n[None, None])
        scattered = x.index_put((n,), x[0], True).relu(), (x > 0).scatter(1, n[None, None], True)
        scanned = x.flatten().cumsum(0), x.cumprod(1), x.flatten().topk(3)
        return gathered, scattered, scanned, torch.arange(x.shape[0])

    engine = tk.compile(
        model,
        (torch.randn(4, 5, 16), torch.tensor([0, 1])),
        shapes={0: ((2, 9), 5, 16)},
        target="cuda",
        precision=precision,
        tune="none",
        check=False,
    )
    assert_kernels_compile(engine, capability)
