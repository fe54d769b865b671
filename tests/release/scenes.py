"""What the manual's snippets take for granted: a model, its inputs, and files of each kind."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import tensorkiln as tk

TEXT_MODEL = """
<ir_version: 8, opset_import: ["": 17]>
text (int64[n, s] input_ids, int64[n, s] attention_mask, int64[n, s] token_type_ids)
    => (int64[n, s] y) {
  sum = Add(input_ids, token_type_ids)
  y = Mul(sum, attention_mask)
}
"""


@torch.library.custom_op("mylib::swish", mutates_args=())
def swish(x: torch.Tensor) -> torch.Tensor:
    return x * x.sigmoid()


swish.register_fake(torch.empty_like)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 2, stride=32)
        self.encoder = nn.Module()
        self.encoder.block = nn.Sequential(*[nn.Tanh() for _ in range(5)], nn.Linear(8, 8))
        self.head = nn.Linear(8, 1000)

    def forward(self, x):
        return self.head(self.encoder.block(self.stem(x).mean((2, 3)).cumsum(1)))


def images(count=2):
    return torch.randn(count, 3, 224, 224)


def write_files(folder: Path) -> nn.Module:
    """Gives the model that net.onnx and net.kiln hold."""
    model, x = Classifier().eval().requires_grad_(False), images()
    batch = {"x": {0: "batch"}, "output": {0: "batch"}}
    names = {"input_names": ["x"], "output_names": ["output"], "dynamic_axes": batch}
    torch.onnx.export(model, (x,), folder / "net.onnx", dynamo=False, **names)
    tk.compile(folder / "net.onnx", shapes={"x": "1..32,3,224,224"}).save(folder / "net.kiln")
    np.save(folder / "x.npy", x)
    np.save(folder / "images.npy", x)
    np.savez(folder / "test.npz", x=x, labels=model(x).argmax(1))
    np.savez(folder / "outputs.npz", output=model(x))
    for name in ("cat", "dog"):
        (folder / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (300, 260), (len(name), ord(name[0]), 200)).save(
            folder / "photos" / name / "0.png"
        )
    onnx.save(onnx.parser.parse_model(TEXT_MODEL), folder / "model.onnx")
    _write_mxnet_files(folder, x.numpy())
    return model


def _write_mxnet_files(folder, x):
    pool = {"global_pool": "True", "pool_type": "avg", "kernel": "(1, 1)"}
    nodes = [
        {"op": "null", "name": "data", "inputs": []},
        {"op": "Pooling", "name": "pool", "attrs": pool, "inputs": [[0, 0, 0]]},
        {"op": "null", "name": "weight", "inputs": []},
        {"op": "broadcast_mul", "name": "scale", "inputs": [[1, 0, 0], [2, 0, 0]]},
    ]
    symbol = folder / "resnet-symbol.json"
    symbol.write_text(json.dumps({"nodes": nodes, "arg_nodes": [0, 2], "heads": [[3, 0, 0]]}))
    np.savez(folder / "weights.npz", weight=np.float32([2]))
    shutil.move(folder / "weights.npz", folder / "resnet-0000.params")
    tk.compile(symbol, x).save(folder / "resnet.kiln")
    np.savez(folder / "recording.npz", data=x, arr_0=2 * x.mean((2, 3), keepdims=True))


def variables(page: str, model: nn.Module) -> dict:
    x, tokens = images(), np.ones((2, 5), np.int64)
    common = {
        "np": np,
        "pytest": pytest,
        "tk": tk,
        "torch": torch,
        "DataLoader": DataLoader,
        "model": model,
        "x": x,
        "images": x.numpy(),
        "photo": torch.randn(1, 3, 640, 640),
        "samples": [images()],
        "loader": [images()],
        "test_set": TensorDataset(x, model(x).argmax(1)),
        "ids": tokens,
        "mask": tokens,
        "types": tokens,
    }
    if page in NEED_AN_ENGINE:
        common["engine"] = tk.compile(model, (x,))
    if page == "onnx.md":
        common |= {"onnx_model": onnx.load("net.onnx"), "inputs": [x.numpy()]}
    return common


NEED_AN_ENGINE = {"pages.md", "profile.md", "verify.md"}
