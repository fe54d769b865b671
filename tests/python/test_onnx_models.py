"""Whole ONNX models: what PyTorch's two exporters write, and a published one."""

import numpy as np
import pytest
import torch
from backends import Net, assert_close, run_pytorch
from onnx_models import build, integers, oracle, parse
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore")  # The exporters' own.


def export(model, inputs, path, dynamo, varying):
    """`varying` names axes of the only input."""
    sizes = {"dynamic_shapes": ((varying,),)} if dynamo else {"dynamic_axes": {"x": varying}}
    torch.onnx.export(model, inputs, path, input_names=["x"], dynamo=dynamo, verbose=False, **sizes)
    return path


def segmenter():
    def body(net, x):
        near = functional.silu(net.norm(net.stem(x)))
        far = net.up(
            net.groups(functional.max_pool2d(functional.pad(near, (1, 1, 1, 1), "reflect"), 3, 2))
        )
        far = functional.interpolate(far, near.shape[2:], mode="bilinear")
        gate = functional.hardsigmoid(functional.adaptive_avg_pool2d(near, 1))
        both = torch.cat([near * gate, far], 1)
        return functional.interpolate(both, scale_factor=2.0).softmax(1), both.flatten(2).amax(2)

    return Net(
        body,
        stem=nn.Conv2d(3, 8, 3, padding=1),
        norm=nn.BatchNorm2d(8),
        groups=nn.GroupNorm(2, 8),
        up=nn.ConvTranspose2d(8, 4, 2, 2),
    )


def encoder():
    def body(net, x):
        x = x + net.places(torch.arange(x.shape[1]))
        q, k, v = net.qkv(net.norm(x)).reshape(*x.shape[:2], 3, 2, 8).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return functional.gelu(x + mixed.transpose(1, 2).flatten(2))[:, -1]

    return Net(body, places=nn.Embedding(40, 16), norm=nn.LayerNorm(16), qkv=nn.Linear(16, 48))


def reader():
    layers = nn.LSTM(5, 4, num_layers=2, bidirectional=True, batch_first=True)
    return Net(lambda net, x: net.layers(x)[0].log_softmax(-1), layers=layers)


SHAPES = {
    segmenter: ({0: "n", 2: "h", 3: "w"}, [(2, 3, 12, 10), (1, 3, 9, 17)]),
    encoder: ({0: "n", 1: "length"}, [(2, 5, 16), (1, 1, 16), (3, 40, 16)]),
    reader: ({0: "n"}, [(2, 6, 5), (3, 6, 5)]),
}


def check_export(make, dynamo, tmp_path):
    varying, shapes = SHAPES[make]
    model = make()
    engine = build(export(model, (torch.randn(shapes[0]),), tmp_path / "m.onnx", dynamo, varying))
    assert "measure" not in str(engine.plan)
    for shape in shapes:
        x = torch.randn(shape)
        assert_close(engine(x), run_pytorch(model, x), 1e-4)


@pytest.mark.parametrize("make", SHAPES)
def test_exported_models(make, tmp_path):
    """The newer exporter is slow, so it is in sweep_onnx.py."""
    check_export(make, False, tmp_path)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_a_resize_to_a_fraction_of_a_pixel_means_what_pytorch_does(mode, align_corners, tmp_path):
    def body(net, x):
        how = {"mode": mode, "align_corners": align_corners}
        return tuple(functional.interpolate(x, scale_factor=s, **how) for s in (0.5, 1.5))

    model = Net(body)
    path = export(model, (torch.randn(1, 2, 7, 9),), tmp_path / "m.onnx", False, {2: "h"})
    engine = build(path, shapes={"x": "1,2,5..11,9"})
    for height in (5, 8, 11):
        x = torch.randn(1, 2, height, 9)
        assert_close(engine(x), run_pytorch(model, x))


def test_pytorchs_indices_count_in_the_unpooled_shape():
    window = "<kernel_shape=[2, 2], strides=[2, 2]>"
    nodes = f"p, i = MaxPool{window}(x) s = Shape(x) y = MaxUnpool{window}(p, i, s)"
    model = parse(f"g (float[2, 3, 5, 7] x) => (float[] y) {{ {nodes} }}")
    model.producer_name = "pytorch"
    x = torch.randn(2, 3, 5, 7)
    pooled = functional.max_pool2d(x, 2, return_indices=True)
    assert_close(build(model)(x), functional.max_unpool2d(*pooled, 2, output_size=(5, 7)))


def download(repository, name):
    import huggingface_hub

    try:
        return huggingface_hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"needs {repository}: {error}")


def sentences(batch, length):
    mask = np.arange(length) < integers(1, length + 1, batch, 1)
    return {
        "input_ids": integers(1000, 20000, batch, length),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": integers(0, 2, batch, length),
    }


def test_minilm_with_dynamic_batch_and_length(device):
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    engine, reference = build(path, "cpu" if device == "cpu" else "cuda-fp32"), oracle(path)
    assert [port.shape for port in engine.inputs] == [((1, 65536), (1, 512))] * 3
    for batch, length in ((1, 1), (3, 17), (1, 130)):
        feed = sentences(batch, length)
        (expected,) = reference(feed)
        assert np.linalg.norm(engine(**feed) - expected) < 1e-5 * np.linalg.norm(expected)
