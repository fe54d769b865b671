"""Fashion-MNIST, and a small network that learns it in seconds.

The data set is Zalando Research's (Han Xiao, Kashif Rasul and Roland Vollgraf; MIT licence), as
Debian packages it: `scripts/install-packages dataset-fashion-mnist`.
"""

import gzip
import os
from pathlib import Path

import numpy as np
import torch
from torch import nn

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def load(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The float32 images [n, 1, 28, 28] in 0..1 and the int64 labels of "train" or "test"."""
    prefix = {"train": "train", "test": "t10k"}[split]
    images = _read(f"{prefix}-images-idx3-ubyte.gz", header=16).reshape(-1, 1, 28, 28)
    labels = _read(f"{prefix}-labels-idx1-ubyte.gz", header=8)
    return torch.tensor(images).float() / 255, torch.tensor(labels).long()


def _read(name: str, header: int) -> np.ndarray:
    if not (FOLDER / name).exists():
        raise FileNotFoundError(
            f"{FOLDER / name} is missing: install the package dataset-fashion-mnist, or set "
            "FASHION_MNIST to a folder that has the data set's four files"
        )
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = _convolution(1, 16, stride=2)
        self.widen = _convolution(16, 32)
        self.residual = _convolution(32, 32)
        self.hidden = nn.Linear(32 * 7 * 7, 64)
        self.classes = nn.Linear(64, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = nn.functional.max_pool2d(self.stem(images).relu(), 2)
        x = self.widen(x).relu()
        x = (x + self.residual(x)).relu()
        return self.classes(self.hidden(x.flatten(1)).relu())


def trained(steps: int = 400, batch: int = 64) -> Network:
    """The network after that many steps, in evaluation mode. The seed is its own."""
    images, labels = load("train")
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        network = Network()
        optimizer = torch.optim.Adam(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
        for chosen in torch.randint(len(images), (steps, batch)):
            loss = nn.functional.cross_entropy(network(images[chosen]), labels[chosen])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return network.eval().requires_grad_(False)
