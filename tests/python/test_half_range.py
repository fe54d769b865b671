"""Values that leave FP16's range on the way to a result that is inside it."""

import itertools

import pytest
import torch
from backends import Net, run_pytorch
from torch import nn
from torch.nn import functional
from transformer_cases import CASES as TRANSFORMERS
from whole_models import Reference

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


def of_a_layer(function):
    """The layer's results reach 30,000, as T5's do, and so are stored in FP16."""
    return lambda net, x: function(net.conv(x)), image(15000)


def spelled_layer_norm(x):
    centred = x - x.mean(1, keepdim=True)
    return centred / (centred.pow(2).mean(1, keepdim=True) + 1e-5).sqrt()


CASES = {
    "layer norm": of_a_layer(lambda x: functional.layer_norm(x, [8, 4, 4])),
    "group norm": of_a_layer(lambda x: functional.group_norm(x, 2)),
    "instance norm": of_a_layer(functional.instance_norm),
    "rms norm": of_a_layer(lambda x: functional.rms_norm(x, [4, 4], eps=1e-6)),
    "unit vectors": of_a_layer(functional.normalize),
    "spelled layer norm": of_a_layer(spelled_layer_norm),
    "spelled rms norm": of_a_layer(lambda x: x * (x.pow(2).mean(1, True) + 1e-6).rsqrt()),
    "variance by moments": of_a_layer(lambda x: x / ((x * x).mean() - x.mean() ** 2).sqrt()),
    "deviation": of_a_layer(lambda x: x / x.std((2, 3), keepdim=True)),
    "long sum": of_a_layer(lambda x: x.abs() / x.abs().sum()),
    "mean": of_a_layer(lambda x: functional.adaptive_avg_pool2d(x.abs(), 1)),
    "log softmax": of_a_layer(lambda x: (x * 8).log_softmax(1) / 8),
    "large scores": (lambda net, x: (x @ net.linear(x)).log_softmax(-1) / 100, image(400)),
    "softmax": (lambda _, x: (x * 1e5 + 1e6).softmax(1), image(1)),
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


#: The largest results of the trained models' feed-forward blocks: the ending of their first layers'
#: names, which of them come near it, and the value.
TRAINED_PEAKS = {
    "t5": ("DenseReluDense.wi", slice(None), 28_800),
    "bert": ("intermediate.dense", slice(-1, None), 906),
}


@pytest.mark.parametrize("small", [True, pytest.param(False, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("name", TRAINED_PEAKS)
def test_seeded_transformers_with_trained_ranges_give_no_nan(name, small, half_backend):
    """As in the trained models, a unit that fires for one token writes the large value.

    It is firmly off for the others. Were their values sums of large terms that cancel, the
    rounding of one number would decide the whole error, PyTorch's as well as ours.
    """
    seeded = TRANSFORMERS[name].reference(small)
    ending, chosen, peak = TRAINED_PEAKS[name]
    linears = [each for each in seeded.model.named_modules() if isinstance(each[1], nn.Linear)]
    blocks = {a: b for (path, a), (_, b) in itertools.pairwise(linears) if path.endswith(ending)}
    layers = list(blocks)

    def enlarge(layer, args):
        unit = layers.index(layer)
        tokens = args[0].flatten(0, 1)
        wanted = torch.tensor([10.0] + [-10.0] * (len(tokens) - 1))
        layer.weight[unit] = torch.linalg.pinv(tokens) @ wanted
        blocks[layer].weight[unit, unit] = peak / layer.forward(tokens)[:, unit].max()

    hooks = [layer.register_forward_pre_hook(enlarge) for layer in layers[chosen]]
    run_pytorch(seeded.model, *seeded.inputs)
    for hook in hooks:
        hook.remove()
    assert hooks
    reference = Reference(seeded.model, seeded.examples, seeded.inputs)
    result, _ = reference.check(half_backend, reference.compile(half_backend))
    assert result.logits.isfinite().all()
