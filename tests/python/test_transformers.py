"""Transformer layers give the right values in few kernels, however they spell their reshapes."""

import torch
from backends import Net
from torch import nn
from torch.nn import functional


def tokens():
    return (torch.randn(3, 37, 64),)


def test_multihead_attention_needs_no_copies(backend):
    def body(net, x):
        y = net.first(x)
        x = x + net.attention(y, y, y, need_weights=False)[0]
        return net.second(x)

    attention = nn.MultiheadAttention(64, 2, batch_first=True)
    nn.init.normal_(attention.in_proj_bias)
    model = Net(body, first=nn.LayerNorm(64), attention=attention, second=nn.LayerNorm(64))
    engine = backend.check(model, tokens)
    if backend.precision == "fp16":
        assert engine.plan.steps == [
            "normalize+mul+add",
            "matmul+add",
            "attention",
            "matmul+add+add",
            "normalize+mul+add",
        ]


def test_projections_of_one_input_are_one_matmul(backend):
    def body(net, x):
        x = x.tanh()
        q, k, v = (layer(x).view(3, 37, 4, 16).transpose(1, 2) for layer in (net.q, net.k, net.v))
        mixed = functional.scaled_dot_product_attention(q, k, v)
        return net.out(mixed.transpose(1, 2).reshape(3, 37, 64))

    model = Net(body, **{name: nn.Linear(64, 64) for name in ("q", "k", "v", "out")})
    engine = backend.check(model, tokens)
    if backend.precision == "fp16":
        assert engine.plan.steps == ["tanh", "matmul+add", "attention", "matmul+add"]


def test_projections_of_unequal_width_keep_their_own_columns(backend):
    def body(net, x):
        return net.a(x).transpose(0, 1), net.b(x)[:, 1:], net.c(x).flatten(), net.d(x).flatten(1)

    widths = {"a": 8, "b": 5, "c": 24, "d": 3}
    layers = {name: nn.Linear(64, width, bias=name in "ab") for name, width in widths.items()}
    engine = backend.check(Net(body, **layers), tokens)
    assert sum("matmul" in step for step in engine.plan.steps) == 2


def test_arithmetic_after_a_permuted_linear_layer_is_fused_with_it(backend):
    def body(net, x):
        x = x.tanh()
        y = net.linear(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return (net.scale * y + x).amax(2)

    model = Net(body, linear=nn.Linear(16, 16), scale=nn.Parameter(torch.randn(16, 1, 1)))
    engine = backend.check(model, lambda: (torch.randn(2, 16, 5, 7),))
    assert "matmul+add+mul+add" in engine.plan.steps


def test_a_padding_mask_is_not_written_out_for_each_query(backend):
    def model(x, keep):
        mask = (torch.arange(37) >= 0)[:, None] & keep[:, None, None]
        return functional.scaled_dot_product_attention(x, x, x, mask)

    engine = backend.check(model, lambda: (torch.randn(3, 2, 37, 16), torch.rand(3, 37) > 0.3))
    assert not any("bit_and" in step for step in engine.plan.steps)


def test_nor_is_one_of_any_length(backend):
    def model(x, keep):
        places = torch.arange(x.shape[2])
        mask = (places >= 0)[:, None] & keep[:, None, None]
        near_misses = places >= 1, places > 0, places <= 0, -places >= 0, places - 2 >= 0
        return functional.scaled_dot_product_attention(x, x, x, mask), *near_misses

    def draw(length):
        return torch.randn(3, 2, length, 16), torch.rand(3, length) > 0.3

    engine = backend.compile(model, draw(9), shapes={0: "3,2,n=4..99,16", 1: "3,n=4..99"})
    backend.compare(engine, model, draw(71))
    assert not any("bit_and" in step for step in engine.plan.steps)
