"""Values that leave FP16's range on the way to a result that is inside it."""

import pytest
import torch
from backends import Net
from torch import nn
from torch.nn import functional

LOWEST = torch.finfo(torch.float32).min


def image(scale):
    return lambda: (torch.randn(1, 8, 4, 4) * scale,)


def scores_and(make_mask):
    def draw():
        keep = (torch.rand(2, 5, 5) < 0.7).float()
        keep[0, 1] = 0
        return torch.randn(2, 5, 8) / 2, torch.randn(2, 8, 5) / 2, make_mask(keep)

    return draw


def share_of_exponentials(net, x):
    powers = (net.linear(x) / 8 + 15).exp()
    return powers / powers.sum(-1, keepdim=True)


CASES = {
    "added mask": (lambda _, q, k, m: (q @ k + m).softmax(-1), scores_and(lambda m: (m - 1) * 1e9)),
    "made mask": (lambda _, q, k, m: (q @ k + (1 - m) * LOWEST).softmax(-1), scores_and(torch.abs)),
    "exponentials": (share_of_exponentials, image(1)),
    "dot product": (lambda net, x: (net.linear(x) * x).sum(-1) / 1000, image(500)),
    "response norm": (lambda _, x: functional.local_response_norm(x, 3), image(300)),
    "pooled squares": (lambda _, x: functional.avg_pool2d(x * x, 2).sqrt(), image(300)),
    "joined squares": (lambda _, x: torch.cat([x * x, x * x + 1], 1).mean(1), image(300)),
    "tiny factor": (lambda net, x: net.conv(x) * 1e-6, image(1000)),
    "close keys": (lambda _, x: (x + 100).flatten().argsort(stable=True), image(1)),
    "running sum": (lambda _, x: x.abs().flatten().cumsum(0).flip(0) / 100, image(1000)),
    "counts": (
        lambda _, x: torch.cat([x.float(), x.float() + 1]).long(),
        lambda: (torch.randint(5000, 90000, (6,)),),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_wide_values_survive(name, backend):
    body, draw = CASES[name]
    backend.check(Net(body, linear=nn.Linear(4, 4), conv=nn.Conv2d(8, 8, 1)), draw, long_sums=True)


def test_an_infinite_factor_is_not_folded_into_weights(fp32_backend):
    factor = torch.tensor([1, torch.inf, 2]).view(3, 1, 1)
    fp32_backend.check(Net(lambda net, x: net.conv(x) * factor, conv=nn.Conv2d(8, 3, 1)), image(1))
