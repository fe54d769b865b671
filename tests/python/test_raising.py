"""Spelled-out attention, norms and GELU get the kernels of the whole operators."""

import math

import pytest
import torch
import torchvision
import transformers
from backends import Net, assert_close, randomized, run_pytorch
from torch.nn import functional

import tensorkiln as tk

pytestmark = pytest.mark.filterwarnings("ignore")  # The exporters' own.


def steps(model, inputs=None, **options):
    return tk.inspect(model, inputs, target="cuda", precision="fp16", **options).steps


def standardised(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5)


def shifted(x):
    return x - x.amax(-1, keepdim=True)


def total(x):
    return shifted(x).exp().sum(-1, keepdim=True)


def gate(x):
    return 1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x.pow(3)))


SPELLINGS = {
    "layer_norm": (standardised, lambda x: functional.layer_norm(x, (16,))),
    "softmax": (lambda x: shifted(x).exp() / total(x), lambda x: x.softmax(-1)),
    "log_softmax": (lambda x: shifted(x) - total(x).log(), lambda x: x.log_softmax(-1)),
    "gelu": (lambda x: x * (1 + (x / math.sqrt(2)).erf()) * 0.5, functional.gelu),
    "gelu_tanh": (lambda x: 0.5 * (gate(x) * x), lambda x: functional.gelu(x, approximate="tanh")),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_raised(name, fp32_backend):
    spelled, whole = SPELLINGS[name]
    x = torch.randn(4, 16)
    assert steps(spelled, x) == steps(whole, x)
    engine = fp32_backend.compile(spelled, x)
    x = torch.randn(4, 16)
    x[1, 3], x[2] = math.nan, -math.inf
    fp32_backend.compare(engine, spelled, (x,))


def test_what_only_looks_alike_keeps_its_result(fp32_backend):
    def model(x, y):
        centred = x - x.mean(1, keepdim=True)
        other = x - y.mean(1, keepdim=True)
        return (
            centred / (centred.pow(2).mean(0, keepdim=True) + 1).sqrt(),
            other / (other.pow(2).mean(1, keepdim=True) + 1).sqrt(),
            centred / (centred.pow(2).mean(1, keepdim=True) + 1).sqrt() + centred,
            shifted(x).exp() / total(y),
            shifted(x).exp() / shifted(x).exp().sum(0, keepdim=True),
            0.5 * y * gate(x),
            0.5 * x * (1 + (x * 0.7).erf()),
            0.4 * x * gate(x),
        )

    fp32_backend.check(model, lambda: tuple(torch.randn(2, 6, 6)))


def zeroed(p):
    return torch.where(p.isnan(), 0, p)


MASKINGS = {
    "none": lambda s, m: s.softmax(-1),
    "filled": lambda s, m: s.masked_fill(m, -math.inf).softmax(-1),
    "added": lambda s, m: (torch.where(m, -math.inf, 0.5) + s).softmax(-1),
    "finite": lambda s, m: (s + torch.where(m, -1e30, 0)).softmax(-1),
    "zeroed": lambda s, m: zeroed(torch.where(m, -math.inf, s).softmax(-1)),
}


def heads(*batch):
    """The mask hides every key from one query."""
    mask = torch.rand(5, 7) < 0.3
    mask[2] = True
    return torch.randn(*batch, 5, 16), torch.randn(*batch, 7, 16), torch.randn(*batch, 7, 16), mask


@pytest.mark.parametrize(
    ("name", "batch"), list(zip(MASKINGS, [(), (2,), (2, 3), (2, 1, 2), (2, 3)], strict=True))
)
def test_attention_is_raised_with_its_masked_rows(name, batch, backend):
    def model(q, k, v, m):
        return MASKINGS[name](q * 0.5 @ k.mT / 2, m) @ v

    assert "attention" in steps(model, heads(*batch))
    backend.check(model, lambda: heads(*batch))


def test_attention_stays_where_it_would_differ_or_be_computed_twice():
    def shown(q, k, v, m):
        return (p := (q @ k.mT).softmax(-1)) @ v, p

    def across(q, k, v, m):
        return (q @ k.mT).softmax(-2) @ v

    def guarded(q, k, v, m):
        return zeroed((q @ k.mT).softmax(-1)) @ v

    assert "attention" not in steps(shown, heads(2)) + steps(across, heads(2))
    inputs = heads(2)
    engine = tk.compile(guarded, inputs, strict_nan=True)
    inputs[0][0, 0, 0] = math.nan
    assert_close(engine(*inputs), guarded(*inputs))


def bert():
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    encoder = transformers.BertModel(config, add_pooling_layer=False)
    model = Net(lambda net, x, m: net.encoder(x, attention_mask=m)[0], encoder=encoder)
    return model, lambda: (
        torch.randint(50, (2, 8)),
        (torch.arange(8) < torch.randint(1, 8, (2, 1))).long(),
    )


def vit():
    model = torchvision.models.VisionTransformer(16, 8, 1, 2, 32, 64, num_classes=8)
    return model, lambda: (torch.randn(2, 3, 16, 16),)


def resnet():
    block = torchvision.models.resnet.BasicBlock
    model = torchvision.models.ResNet(block, [1, 1, 1, 1], num_classes=8)
    model.layer3 = model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(128, 8)
    return model, lambda: (torch.randn(2, 3, 32, 32),)


def check_same_kernels(make, exporter, folder):
    model, draw = make()
    for weight in randomized(model).parameters():
        weight.data += torch.randn_like(weight) * 0.05  # An exporter drops a bias of zeros.
    path = folder / "m.onnx"
    if exporter == "ours":
        tk.export_onnx(model, path, draw(), opset=14)
    else:
        options = (
            {"dynamo": True} if exporter == "dynamo" else {"dynamo": False, "opset_version": 14}
        )
        torch.onnx.export(model, draw(), path, verbose=False, **options)
    expected = steps(model, draw())
    if (make, exporter) == (bert, "dynamo"):
        # This exporter hides keys by a finite number, which is not the same as a boolean mask.
        expected[expected.index("bit_and")] = "bit_and+select"
    assert sorted(steps(path)) == sorted(expected)
    inputs = draw()
    assert_close(tk.compile(path, target="cpu")(*inputs), run_pytorch(model, *inputs), 1e-4)


# The newer exporter is slow, so sweep_onnx_export.py has it and the other pairs.
@pytest.mark.parametrize(
    ("make", "exporter"), [(bert, "script"), (vit, "script"), (vit, "ours"), (resnet, "script")]
)
def test_an_exported_model_has_the_same_kernels(make, exporter, tmp_path):
    check_same_kernels(make, exporter, tmp_path)
